//! Answers the one request of a connection.

use std::io::{self, Write};
use std::sync::Arc;

use orbit_capture::Module;
use orbit_symbols::peer::Export;
use orbit_symbols::{Artifact, Search, Symbols};

use super::{State, record};
use crate::install::Installation;
use crate::link::{Broken, Inbox, Kind, Outbox, Reply, Request, Socket, Table};
use crate::{Error, Result, processes, symbols};

pub(super) fn serve(socket: &Socket, state: &State) {
    let (Ok(mut inbox), Ok(outbox)) = (Inbox::from_client(socket), Outbox::new(socket)) else {
        return;
    };
    let outbox = Arc::new(outbox);
    outbox.send(&Reply::Welcome(state.about.clone()));
    let answered = match inbox.message() {
        Ok(request) => answer(request, inbox, &outbox, state),
        Err(Broken::Closed) => return,
        Err(broken) => Err(Error::new(broken)),
    };
    if let Err(message) = answered {
        outbox.send(&Reply::Refused { message });
    }
    outbox.finish_and_linger();
}

fn answer(request: Request, inbox: Inbox, outbox: &Arc<Outbox>, state: &State) -> Result<()> {
    match request {
        Request::Processes { name } => {
            outbox.send(&Reply::Processes(processes::list(name.as_deref())))
        }
        Request::Modules { pid } => {
            let (access, images) = symbols::mapped_by(pid)?;
            let modules = images
                .iter()
                .map(|image| state.shelf.add(image, &access))
                .collect();
            outbox.send(&Reply::Modules { modules });
        }
        Request::Functions { module } => {
            let (image, access) = state.shelf.open(&module)?;
            let symbols = Symbols::load(image, &access, &Search::from_env(Vec::new()));
            Table::send(symbols.functions().symbols(), Reply::Functions, outbox);
        }
        Request::File { module, part } => send_part(&module, part.into(), outbox, state)?,
        Request::Install => {
            Installation::user(&state.dirs).install()?;
            outbox.send(&Reply::Done);
        }
        Request::Record(request) => record::serve(&request, inbox, outbox, state)?,
    }
    Ok(())
}

fn send_part(module: &Module, artifact: Artifact, outbox: &Outbox, state: &State) -> Result<()> {
    let (image, access) = state.shelf.open(module)?;
    let search = Search::from_env(Vec::new());
    let export = search.export(&image, &access, artifact);
    let export = export.ok_or_else(|| Error::new("it has no debug file there"))?;
    if let Export::Image(file) = &export
        && let Some(supplement) = search.supplement_of(file, &access)
    {
        state.shelf.add(&supplement, &access);
    }
    outbox.send(&Reply::File {
        size: export.size(),
        modified: export.modified(),
        name: None,
    });
    let copied = export.copy_to(&mut FileFrames(outbox));
    copied.map_err(|error| Error::new(format!("cannot read {}: {error}", module.path)))
}

/// Sends the bytes of a file as fast as the link takes them.
pub(super) struct FileFrames<'a>(pub(super) &'a Outbox);

impl Write for FileFrames<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send_bytes(Kind::File, bytes);
        let is_alive = self.0.wait_for_room();
        is_alive
            .then_some(bytes.len())
            .ok_or(io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

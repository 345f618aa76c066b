//! Answers the one request of a connection.

use std::sync::Arc;

use orbit_capture::Module;
use orbit_launch::install::Installation;
use orbit_recorder::processes;
use orbit_symbols::{Artifact, ExportedFile, Search, Symbols};
use orbit_user::{Error, Result};

use super::record;
use super::state::ServiceState;
use crate::link::{
    FileFrames, FunctionListPart, LinkError, LinkInbox, LinkOutbox, ServiceReply, ServiceRequest,
    Socket,
};

pub(super) fn serve(socket: &Socket, state: &ServiceState) {
    let (Ok(mut inbox), Ok(outbox)) = (LinkInbox::from_client(socket), LinkOutbox::new(socket))
    else {
        return;
    };
    let outbox = Arc::new(outbox);
    outbox.send(&ServiceReply::Welcome(state.about.clone()));
    let answered = match inbox.message() {
        Ok(request) => answer(request, inbox, &outbox, state),
        Err(LinkError::Closed) => return,
        Err(broken) => Err(Error::new(broken)),
    };
    if let Err(message) = answered {
        outbox.send(&ServiceReply::Refused { message });
    }
    outbox.finish_and_linger();
}

fn answer(
    request: ServiceRequest,
    inbox: LinkInbox,
    outbox: &Arc<LinkOutbox>,
    state: &ServiceState,
) -> Result<()> {
    match request {
        ServiceRequest::Processes { name } => {
            outbox.send(&ServiceReply::Processes(processes::list(name.as_deref())))
        }
        ServiceRequest::Modules { pid } => {
            let (access, images) = orbit_recorder::mapped_by(pid)?;
            let modules = images
                .iter()
                .map(|image| state.modules.add(image, &access))
                .collect();
            outbox.send(&ServiceReply::Modules { modules });
        }
        ServiceRequest::Functions { module } => {
            let (image, access) = state.modules.open(&module)?;
            let symbols = Symbols::load(image, &access, &Search::from_env(Vec::new()));
            FunctionListPart::send(
                symbols.functions().symbols(),
                ServiceReply::Functions,
                outbox,
            );
        }
        ServiceRequest::File { module, part } => send_part(&module, part.into(), outbox, state)?,
        ServiceRequest::Install => {
            Installation::user(&state.dirs).install()?;
            outbox.send(&ServiceReply::Done);
        }
        ServiceRequest::Record(request) => record::serve(&request, inbox, outbox, state)?,
    }
    Ok(())
}

fn send_part(
    module: &Module,
    artifact: Artifact,
    outbox: &LinkOutbox,
    state: &ServiceState,
) -> Result<()> {
    let (image, access) = state.modules.open(module)?;
    let search = Search::from_env(Vec::new());
    let export = search.export(&image, &access, artifact);
    let export = export.ok_or_else(|| Error::new("it has no debug file there"))?;
    if let ExportedFile::Image(file) = &export
        && let Some(supplement) = search.supplement_of(file, &access)
    {
        state.modules.add(&supplement, &access);
    }
    outbox.send(&ServiceReply::File {
        size: export.size(),
        modified: export.modified(),
        name: None,
    });
    let copied = export.copy_to(&mut FileFrames(outbox));
    copied.map_err(|error| Error::new(format!("cannot read {}: {error}", module.path)))
}

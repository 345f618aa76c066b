//! A client's side of a recording that a service makes.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Weak};

use crossbeam_channel::{Receiver, Sender};
use orbit_analysis::frames::LINK;
use orbit_capture::Module;
use orbit_symbols::{Quality, Search, Symbols};

use super::keeper::Keeper;
use super::{End, Order, Outcome, Request, Started, Subject};
use crate::error::spawn;
use crate::files::make_folder_for;
use crate::link::{self, Broken, Frame, Inbox, Kind, Outbox, Record, Remark, Reply, Table};
use crate::program::Exit;
use crate::remote::{Client, receive_file};
use crate::{Document, Error, Program, Result, symbols, write_file};

/// Pieces of the game's output that may wait for a slow terminal. Later ones are left out.
const MOST_OUTPUT_WAITING: usize = 1024;

/// What the launched program did, in order.
enum Deed {
    Wrote(Kind, Vec<u8>),
    Exited(Option<i32>),
}

struct Listener {
    client: Arc<Client>,
    inbox: Inbox,
    /// The connection lasts while the recording or its program has a use for it.
    outbox: Weak<Outbox>,
    search: Search,
    failed_unwinds: Option<PathBuf>,
    deeds: Sender<Deed>,
}

pub(super) fn start(request: &Request, client: &Arc<Client>) -> Result<Started> {
    let mut options = request.options.clone();
    let search = Search::from_env(std::mem::take(&mut options.symbols));
    let failed_unwinds = options.save_failed_unwinds.take();
    if let Some(folder) = &failed_unwinds {
        make_folder_for(&folder.join("file"))?;
    }
    let (pid, launch) = match &request.subject {
        Subject::Attach(pid) => (Some(*pid), None),
        Subject::Launch(launch) => (None, Some(client.adapt(launch).into())),
    };
    let is_launched = launch.is_some();
    let (inbox, outbox) = client.request(&link::Request::Record(Box::new(Record {
        pid,
        launch,
        options,
        duration_ms: request
            .duration
            .map(|it| it.as_millis().try_into().unwrap_or(u64::MAX)),
        live: request.live,
        has_symbols: !search.directories.is_empty(),
        send_failed_unwinds: failed_unwinds.is_some(),
    })))?;
    let (outbox, exit) = (Arc::new(outbox), Exit::default());
    let (deeds, done) = crossbeam_channel::bounded(MOST_OUTPUT_WAITING);
    let reported = exit.clone();
    spawn("orbit output", move || relay(&done, &reported))?;
    let mut listener = Listener {
        client: client.clone(),
        inbox,
        outbox: Arc::downgrade(&outbox),
        search,
        failed_unwinds,
        deeds,
    };
    let pid = listener.wait_for_start()?;
    let signals = outbox.clone();
    let signal = move |number| signals.send(&Remark::Signal { number });
    Ok(Started {
        program: is_launched.then(|| Program::elsewhere(pid, exit, signal)),
        order: Box::new(move |order| {
            outbox.send(&match order {
                Order::Stop => Remark::Stop,
                Order::SaveWindow => Remark::SaveWindow,
            })
        }),
        run: Box::new(move |keeper| listener.run(keeper)),
    })
}

/// Passes the program's output on to ours, and then its end.
fn relay(deeds: &Receiver<Deed>, exit: &Exit) {
    for deed in deeds {
        // Nobody has to be reading.
        let _ = match deed {
            Deed::Wrote(Kind::Stdout, bytes) => io::stdout()
                .write_all(&bytes)
                .and_then(|()| io::stdout().flush()),
            Deed::Wrote(_, bytes) => io::stderr().write_all(&bytes),
            Deed::Exited(status) => {
                exit.report(status);
                Ok(())
            }
        };
    }
    exit.report(None);
}

impl Listener {
    /// The next frame that is about the recording itself.
    fn next(&mut self) -> Result<Frame<Reply>, Broken> {
        loop {
            match self.inbox.next()? {
                Frame::Bytes(kind @ (Kind::Stdout | Kind::Stderr), bytes) => {
                    let _ = self.deeds.try_send(Deed::Wrote(kind, bytes));
                }
                Frame::Message(Reply::Exited { status }) => {
                    _ = self.deeds.send(Deed::Exited(status))
                }
                Frame::Message(Reply::WantFunctions { module }) => self.answer(module),
                frame => return Ok(frame),
            }
        }
    }

    /// Loading symbols can take long, and chunks keep coming.
    fn answer(&self, module: Module) {
        let Some(outbox) = self.outbox.upgrade() else {
            return;
        };
        let (search, answers) = (self.search.clone(), outbox.clone());
        let answering = spawn("orbit symbols", move || {
            let symbols = Symbols::find(&symbols::recorded(&module), &search);
            let is_useful = symbols.report().quality >= Quality::Names;
            let known = symbols.functions().symbols().filter(|_| is_useful);
            Table::send(known, Remark::Functions, &answers);
        });
        if answering.is_err() {
            outbox.send(&Remark::Functions(Table::default()));
        }
    }

    fn wait_for_start(&mut self) -> Result<u32> {
        loop {
            match self.next().map_err(|broken| self.client.lost(&broken))? {
                Frame::Message(Reply::Started { pid }) => return Ok(pid),
                Frame::Message(Reply::Refused { message }) => return Err(message),
                _ => {}
            }
        }
    }

    fn run(mut self, mut keeper: Keeper) -> Outcome {
        let end = self.listen(&mut keeper).unwrap_or_else(|error| {
            if let Some(outbox) = self.outbox.upgrade() {
                outbox.send(&Remark::Stop);
            }
            End::Failed(error)
        });
        let path = keeper.path().to_owned();
        let mut outcome = keeper.finish(end);
        if !self.search.directories.is_empty() {
            add_own_symbols(&mut outcome, &path, &self.search);
        }
        // A launched program can outlast its recording. Without a thread, its end is unknown.
        let _ = spawn("orbit listen", move || while self.next().is_ok() {});
        outcome
    }

    fn listen(&mut self, keeper: &mut Keeper) -> Result<End> {
        loop {
            let frame = self.next().map_err(|broken| {
                let error = self.client.lost(&broken);
                keeper.warn(LINK, &format!("the capture ends early: {error}"));
                error
            });
            match frame? {
                Frame::Bytes(Kind::Chunks, chunks) => keeper.append(&chunks)?,
                Frame::Message(Reply::Progress(tally)) => keeper.publish(tally),
                Frame::Message(Reply::File { size, name, .. }) => {
                    self.save_failed_unwind(name, size)?
                }
                Frame::Message(Reply::Ended { end }) => return Ok(end),
                Frame::Message(Reply::Refused { message }) => return Err(message),
                _ => {}
            }
        }
    }

    /// The service chooses the name, which must lead to a new file within the user's folder.
    fn save_failed_unwind(&mut self, name: Option<String>, size: u64) -> Result<()> {
        let name = PathBuf::from(name.unwrap_or_default());
        let is_plain = name
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        let folder = self.failed_unwinds.as_ref().filter(|_| is_plain);
        let path = folder
            .map(|folder| folder.join(&name))
            .filter(|path| path.symlink_metadata().is_err());
        let path =
            path.ok_or_else(|| Error::new("the service sent a file that was not asked for"))?;
        make_folder_for(&path)?;
        write_file(&path, |out| receive_file(&mut self.inbox, size, out))
    }
}

/// Adds the lines and inlined functions that only this machine's files have.
fn add_own_symbols(outcome: &mut Outcome, path: &Path, search: &Search) {
    let is_live = outcome.document.is_some();
    let opened = || path.is_file().then(|| Document::open(path).ok())?;
    let Some(mut document) = outcome.document.take().or_else(opened) else {
        return;
    };
    let capture = document.capture.clone();
    if let Err(error) = document.amend(|writer| drop(symbols::add(&capture, search, writer))) {
        outcome.status.notices.push(orbit_capture::Notice {
            source: "symbols".into(),
            message: error.to_string(),
            ..Default::default()
        });
    }
    outcome.document = is_live.then_some(document);
}

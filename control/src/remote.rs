//! A client's side of a recording that a service makes.

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::RecvTimeoutError;
use orbit_annotate::symbols;
use orbit_capture::Module;
use orbit_files::Document;
use orbit_launch::{ExitReport, LaunchedProgram, SignalScope};
use orbit_recorder::{EndReason, RecorderCommand, RecordingSubject};
use orbit_service::client::{ServiceClient, receive_file};
use orbit_service::link::{
    ClientMessage, FunctionListPart, LinkError, LinkFrame, LinkFrameKind, LinkInbox, LinkOutbox,
    RecordParameters, ServiceReply, ServiceRequest,
};
use orbit_symbols::{Quality, Search, Symbols};
use orbit_user::output::{OwnFile, claim_free_name, make_folder_for, write_file};
use orbit_user::{Error, Result, as_caller, spawn};

use crate::output_relay::OutputRelay;
use crate::request::{RecordingRequest, StartedRecording};
use crate::saver::{CaptureSaver, RecordingOutcome};

struct RemoteRecording {
    client: Arc<ServiceClient>,
    inbox: LinkInbox,
    /// The connection lasts while the recording or its program has a use for it.
    outbox: Weak<LinkOutbox>,
    search: Search,
    /// The folder of `--save-failed-unwinds`, and this recording's own folder within it.
    failed_unwinds: Option<PathBuf>,
    own_unwinds_folder: Option<PathBuf>,
    relay: OutputRelay,
}

pub(crate) fn start(
    request: &RecordingRequest,
    client: &Arc<ServiceClient>,
    is_cancelled: &(dyn Fn() -> bool + Sync),
) -> Result<StartedRecording> {
    let mut options = request.options.clone();
    let search = Search::from_env(std::mem::take(&mut options.symbols));
    let failed_unwinds = options.save_failed_unwinds.take();
    if let Some(folder) = &failed_unwinds {
        make_folder_for(&folder.join("file"))?;
    }
    let (pid, launch) = match &request.subject {
        RecordingSubject::Attach(pid) => (Some(*pid), None),
        RecordingSubject::Launch(launch) => (None, Some(client.adapt(launch).into())),
    };
    let is_launched = launch.is_some();
    let (inbox, outbox) = client.request(&ServiceRequest::Record(Box::new(RecordParameters {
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
    let (outbox, exit) = (Arc::new(outbox), ExitReport::default());
    let mut remote = RemoteRecording {
        client: client.clone(),
        inbox,
        outbox: Arc::downgrade(&outbox),
        search,
        failed_unwinds,
        own_unwinds_folder: None,
        relay: OutputRelay::start(exit.clone())?,
    };
    let pid = std::thread::scope(|scope| {
        let (_waiting, over) = crossbeam_channel::bounded::<()>(0);
        let outbox = &outbox;
        scope.spawn(move || {
            while over.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
                is_cancelled().then(|| outbox.cut());
            }
        });
        remote.wait_for_start()
    });
    if is_cancelled() {
        return Err(Error::new("the recording was cancelled before it began"));
    }
    let pid = pid?;
    let signals = outbox.clone();
    let signal = move |number, scope| {
        let group = scope != SignalScope::Program;
        signals.send(&ClientMessage::Signal { number, group });
        // If the program itself has exited, nothing keeps the client from leaving at once.
        if scope == SignalScope::WithChildren {
            signals.flush();
        }
    };
    Ok(StartedRecording {
        program: is_launched.then(|| LaunchedProgram::new(pid, exit, signal)),
        send_command: Box::new(move |command| match command {
            RecorderCommand::Stop => outbox.send(&ClientMessage::Stop),
            RecorderCommand::SaveWindow => outbox.send(&ClientMessage::SaveWindow),
            RecorderCommand::Abandon => outbox.cut(),
        }),
        run: Box::new(move |saver| remote.run(saver)),
    })
}

impl RemoteRecording {
    /// The next frame that is about the recording itself. The program's output and exit, and
    /// requests for functions, are handled on the way.
    fn next(&mut self) -> Result<LinkFrame<ServiceReply>, LinkError> {
        loop {
            match self.inbox.receive()? {
                LinkFrame::Bytes(kind @ (LinkFrameKind::Stdout | LinkFrameKind::Stderr), bytes) => {
                    self.relay.write(kind, &bytes);
                }
                LinkFrame::Message(ServiceReply::Exited { status }) => self.relay.exited(status),
                LinkFrame::Message(ServiceReply::WantFunctions { module }) => self.answer(module),
                frame => return Ok(frame),
            }
        }
    }

    /// Sends the service a module's functions. It uses a thread, since loading symbols can take
    /// long and chunks keep coming.
    fn answer(&self, module: Module) {
        let Some(outbox) = self.outbox.upgrade() else {
            return;
        };
        let (search, answers) = (self.search.clone(), outbox.clone());
        let answering = spawn("orbit symbols", move || {
            let symbols = Symbols::find(&symbols::recorded(&module), &search);
            let is_useful = symbols.report().quality >= Quality::Names;
            let known = symbols.functions().symbols().filter(|_| is_useful);
            FunctionListPart::send(known, ClientMessage::Functions, &answers);
        });
        if answering.is_err() {
            outbox.send(&ClientMessage::Functions(FunctionListPart::default()));
        }
    }

    fn wait_for_start(&mut self) -> Result<u32> {
        loop {
            match self.next().map_err(|broken| self.client.lost(&broken))? {
                LinkFrame::Message(ServiceReply::Started { pid }) => return Ok(pid),
                LinkFrame::Message(ServiceReply::Refused { message }) => return Err(message),
                _ => {}
            }
        }
    }

    fn run(mut self, mut saver: CaptureSaver) -> RecordingOutcome {
        let end = self.listen(&mut saver).unwrap_or_else(|error| {
            if let Some(outbox) = self.outbox.upgrade() {
                outbox.send(&ClientMessage::Stop);
            }
            EndReason::Failed(error)
        });
        let path = saver.path().to_owned();
        let mut outcome = saver.finish(end);
        if !self.search.directories.is_empty() {
            add_own_symbols(&mut outcome, &path, &self.search);
        }
        self.relay.flush();
        // A launched program can outlast its recording, so its output and its exit are still read.
        // If no thread starts, its status is unknown.
        let _ = spawn("orbit listen", move || while self.next().is_ok() {});
        outcome
    }

    fn listen(&mut self, saver: &mut CaptureSaver) -> Result<EndReason> {
        loop {
            let frame = self.next().map_err(|broken| {
                self.outbox.upgrade().inspect(|outbox| outbox.cut());
                let error = self.client.lost(&broken);
                saver.warn("link", &format!("the capture ends early: {error}"));
                error
            });
            match frame? {
                LinkFrame::Bytes(LinkFrameKind::Chunks, chunks) => {
                    // The service may be of a release that does not mask credentials.
                    saver.append(&orbit_capture::mask_chunks(&chunks))?
                }
                LinkFrame::Message(ServiceReply::Progress(progress)) => saver.publish(progress),
                LinkFrame::Message(ServiceReply::File { size, name, .. }) => {
                    self.save_failed_unwind(name, size)?
                }
                LinkFrame::Message(ServiceReply::Ended { end }) => return Ok(end),
                LinkFrame::Message(ServiceReply::Refused { message }) => return Err(message),
                _ => {}
            }
        }
    }

    /// The service names the file, within a folder that is named after the time. That folder is made
    /// anew for each recording, so no earlier file can be in the way.
    fn save_failed_unwind(&mut self, name: Option<String>, size: u64) -> Result<()> {
        let name = PathBuf::from(name.unwrap_or_default());
        let is_plain = name
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        let mut parts = name.components();
        let (Some(chosen), Some(top), true) = (&self.failed_unwinds, parts.next(), is_plain) else {
            return Err(Error::new("the service sent a file that was not asked for"));
        };
        let folder = match self.own_unwinds_folder.take() {
            Some(folder) => folder,
            None => as_caller(|| claim_free_name(&chosen.join(top), |it| std::fs::create_dir(it)))
                .map_err(|error| Error::writing(chosen, &error))?,
        };
        let path = self.own_unwinds_folder.insert(folder).join(parts);
        make_folder_for(&path)?;
        write_file(&path, &OwnFile, |out| {
            receive_file(&mut self.inbox, size, out)
        })
        .map(drop)
    }
}

/// Adds the lines and inlined functions that only this machine's files have.
fn add_own_symbols(outcome: &mut RecordingOutcome, path: &Path, search: &Search) {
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

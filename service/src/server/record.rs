//! A recording for a client. It ends, with its hooks removed, when the client does.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use orbit_launch::LaunchedProgram;
use orbit_recorder::{
    ChunkSink, ClientOptions, EndReason, Recorder, RecordingProgress, RecordingSubject,
};
use orbit_symbols::peer::{Client, Symbol};
use orbit_symbols::{Access, Image, Quality};
use orbit_user::{Error, Result};
use parking_lot::Mutex;

use super::client_reader::ClientReader;
use super::known_modules::KnownModules;
use super::launched;
use super::program_output::ProgramOutput;
use super::state::ServiceState;
use crate::link::{
    FileFrames, FunctionListPart, LinkFrameKind, LinkInbox, LinkOutbox, RecordParameters,
    ServiceReply, check_options,
};

/// The link counts as behind once the oldest unsent chunk has waited this long, or all take this
/// many bytes. Events are then left out.
const BEHIND: (Duration, usize) = (Duration::from_secs(3), 64 << 20);
/// Definitions cannot be left out, so a link that cannot even carry those ends the recording.
const MOST_BACKLOG_BYTES: usize = 512 << 20;
/// Small chunks are sent together, in frames of about this size.
const FRAME_BYTES: usize = 64 << 10;
const POLL: Duration = Duration::from_millis(20);

pub(super) fn serve(
    request: &RecordParameters,
    inbox: LinkInbox,
    outbox: &Arc<LinkOutbox>,
    state: &ServiceState,
) -> Result<()> {
    let mut subject = request
        .subject()
        .ok_or_else(|| Error::new("give either `pid` or `launch`"))?;
    check_options(&request.options)?;
    let reader = ClientReader::start(inbox, outbox)?;
    let claim = state.recordings.claim(request.pid, &reader.handle)?;

    let mut options = request.options.clone();
    let failed_unwinds = request
        .send_failed_unwinds
        .then(private_folder)
        .transpose()?;
    options.save_failed_unwinds = failed_unwinds
        .as_ref()
        .map(|folder| folder.path().to_owned());
    let mut for_client = ClientOptions {
        client: Some(Arc::new(ClientSymbols {
            modules: state.modules.clone(),
            client: request
                .has_symbols
                .then(|| (outbox.clone(), Mutex::new(reader.function_lists.clone()))),
        })),
        streams: None,
    };
    let mut streams = None;
    if let RecordingSubject::Launch(launch) = &mut subject {
        launched::complete(launch)?;
        (streams, for_client.streams) = Some(ProgramOutput::new()?).unzip();
    }
    let recorder = Recorder::start(&subject, options, for_client, &state.dirs)?;
    let program = recorder
        .program()
        .map(|it| reader.handle.program.get_or_init(|| it.clone()).clone());
    let pid = program
        .as_ref()
        .map(LaunchedProgram::pid)
        .or(request.pid)
        .unwrap_or(0);
    claim.set_process(Some(pid));
    outbox.send(&ServiceReply::Started { pid });
    (state.log)(&format!("recording process {pid}"));

    let mut sink = ClientSink {
        outbox,
        launched: program.zip(streams),
    };
    let mut end = recorder.run(
        &mut sink,
        request.live,
        request.duration(),
        &reader.commands,
    );
    claim.set_process(None);
    (state.log)(&format!("finished recording process {pid}"));
    if state.is_closing() {
        end = EndReason::Failed(Error::new("the service was stopped"));
    }
    if let Some(folder) = &failed_unwinds {
        let sent = send_folder(folder.path(), &orbit_files::library::local_time(), outbox);
        sent.map_err(|error| Error::failed("send the failed unwinds", &error))?;
    }
    sink.flush_output();
    outbox.send(&ServiceReply::Ended { end });
    // The connection stays for as long as a launched program runs: the client gets its output and
    // its status, and may send it a signal.
    while !state.is_closing() && sink.flush_output() {
        if reader.gone.recv_timeout(POLL) != Err(RecvTimeoutError::Timeout) {
            break;
        }
    }
    outbox.finish();
    let _ = reader
        .gone
        .recv_timeout(Duration::from_secs(if state.is_closing() { 2 } else { 20 }));
    Ok(())
}

fn private_folder() -> Result<tempfile::TempDir> {
    let made = tempfile::Builder::new()
        .prefix("orbit-unwinds-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir();
    made.map_err(|error| Error::failed("make a folder for failed unwinds", &error))
}

/// Sends the files below `folder`, each with its path from there, after `name`.
fn send_folder(folder: &Path, name: &str, outbox: &LinkOutbox) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{name}/{}", entry.file_name().display());
        let metadata = entry.metadata()?;
        if metadata.is_dir() {
            send_folder(&entry.path(), &name, outbox)?;
        } else if metadata.is_file() {
            let (size, modified, name) = (metadata.len(), None, Some(name));
            outbox.send(&ServiceReply::File {
                size,
                modified,
                name,
            });
            io::copy(&mut File::open(entry.path())?, &mut FileFrames(outbox))?;
        }
    }
    Ok(())
}

/// Remembers each module that the recording meets, so that the client can fetch it, and asks the
/// client for the functions of a module that has no symbols on this machine.
struct ClientSymbols {
    modules: Arc<KnownModules>,
    /// `None` if the client has no symbols. Answers do not name their module, so the lock keeps one
    /// question open at a time.
    client: Option<(Arc<LinkOutbox>, Mutex<Receiver<FunctionListPart>>)>,
}

impl Client for ClientSymbols {
    fn consult(&self, image: &Image, access: &Access, known: Quality) -> Vec<Symbol> {
        let module = self.modules.add(image, access);
        let Some((outbox, function_lists)) =
            self.client.as_ref().filter(|_| known < Quality::Names)
        else {
            return Vec::new();
        };
        let function_lists = function_lists.lock();
        // Anything that is still in the channel answers an earlier question.
        function_lists.try_iter().for_each(drop);
        outbox.send(&ServiceReply::WantFunctions { module });
        FunctionListPart::gather(|| function_lists.recv()).unwrap_or_default()
    }
}

struct ClientSink<'a> {
    outbox: &'a LinkOutbox,
    launched: Option<(LaunchedProgram, ProgramOutput)>,
}

impl ClientSink<'_> {
    /// True while the end of a launched program has yet to be sent.
    fn flush_output(&mut self) -> bool {
        let launched = self.launched.as_mut();
        launched.is_some_and(|(program, streams)| streams.flush(program, self.outbox))
    }
}

impl ChunkSink for ClientSink<'_> {
    fn is_behind(&self) -> bool {
        let (age, bytes) = self.outbox.backlog();
        age > BEHIND.0 || bytes > BEHIND.1
    }

    fn deliver(&mut self, chunks: &[u8], progress: RecordingProgress) -> Result<()> {
        let (age, bytes) = self.outbox.backlog();
        if bytes > MOST_BACKLOG_BYTES {
            return Err(Error::new(
                "the connection is too slow even for the capture's names and frames",
            ));
        }
        let mut frame = Vec::new();
        for chunk in orbit_capture::chunks(chunks) {
            frame.extend_from_slice(chunk.bytes());
            if frame.len() >= FRAME_BYTES {
                self.outbox
                    .send_bytes(LinkFrameKind::Chunks, &std::mem::take(&mut frame));
            }
        }
        if !frame.is_empty() {
            self.outbox.send_bytes(LinkFrameKind::Chunks, &frame);
        }
        self.outbox.send(&ServiceReply::Progress(progress));
        // On a slow link the capture has priority, so the program's output waits.
        if let Some((_, streams)) = self.launched.as_ref().filter(|_| age < BEHIND.0 / 4) {
            streams.forward(self.outbox);
        }
        Ok(())
    }
}

//! One recording, from the launch or attach to the closed file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crossbeam_channel::Receiver;
use orbit_capture::Capture;
use orbit_launch::LaunchedProgram;
use orbit_recorder::{ClientOptions, EndReason, Recorder, RecorderCommand};
use orbit_user::{Dirs, Error, Result, spawn};

use crate::capture_file::ReservedCaptureFile;
use crate::machine::Machine;
use crate::request::{RecordingRequest, StartedRecording};
use crate::saver::{CaptureSaver, RecordingOutcome, RecordingStatus, SharedProgress};

/// A recording in progress. Dropping it stops it and closes its file; the game runs on.
pub struct Recording {
    path: PathBuf,
    earlier: Option<PathBuf>,
    program: Option<LaunchedProgram>,
    shared: Arc<SharedProgress>,
    send_command: Box<dyn Fn(RecorderCommand) + Send>,
    outcome: Receiver<RecordingOutcome>,
}

impl Recording {
    /// Returns once `machine` is recording, which can take a moment if there are hooks to place.
    /// `wake` is called, from another thread, whenever there is news. `is_cancelled` ends the wait
    /// for a service.
    pub fn start(
        request: RecordingRequest,
        machine: &Machine,
        dirs: &Dirs,
        wake: impl Fn() + Send + Sync + 'static,
        is_cancelled: impl Fn() -> bool + Sync,
    ) -> Result<Self> {
        let reserved = ReservedCaptureFile::new(&request.output)?;
        let StartedRecording {
            program,
            send_command,
            run,
        } = match machine.client() {
            Some(client) => crate::remote::start(&request, client, &is_cancelled)?,
            None => start_here(&request, dirs)?,
        };
        let shared = SharedProgress::new(wake);
        let file = reserved.publish()?;
        let (path, earlier) = (file.path.clone(), file.earlier.clone());
        let saver = CaptureSaver::new(file, request.live, shared.clone());
        let (report, outcome) = crossbeam_channel::bounded(1);
        let ending = shared.clone().end_on_drop();
        spawn("orbit write", move || {
            let _ending = ending;
            let _ = report.send(run(saver));
        })?;
        orbit_files::library::remember(dirs, &path);
        Ok(Self {
            path,
            earlier,
            program,
            shared,
            send_command,
            outcome,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the capture that was at [`Self::path`] before has been moved.
    pub fn earlier_capture(&self) -> Option<&Path> {
        self.earlier.as_deref()
    }

    /// The program, if it was launched for this recording.
    pub fn program(&self) -> Option<&LaunchedProgram> {
        self.program.as_ref()
    }

    pub fn status(&self) -> RecordingStatus {
        self.shared.status()
    }

    /// The capture so far, if the recording is live. It is the same `Arc` until there is news.
    pub fn snapshot(&self) -> Arc<Capture> {
        self.shared.snapshot()
    }

    /// Marks a stutter, around which a flight recorder saves its window.
    pub fn save_window(&self) {
        (self.send_command)(RecorderCommand::SaveWindow);
    }

    /// Asks it to end, without waiting.
    pub fn stop(&self) {
        (self.send_command)(RecorderCommand::Stop);
    }

    /// Ends it with what has arrived, instead of waiting for a service to send the rest.
    pub fn abandon(&self) {
        (self.send_command)(RecorderCommand::Abandon);
    }

    /// Whether [`Self::finish`] would return at once.
    pub fn has_ended(&self) -> bool {
        self.shared.has_ended()
    }

    /// Stops it, and waits until its file is closed.
    pub fn finish(self) -> RecordingOutcome {
        self.join().unwrap_or_else(|| RecordingOutcome {
            end: EndReason::Failed(Error::new(
                "the recorder stopped on an internal error; please report this",
            )),
            status: self.status(),
            document: None,
        })
    }

    fn join(&self) -> Option<RecordingOutcome> {
        self.stop();
        self.outcome.recv().ok()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.join();
    }
}

fn start_here(request: &RecordingRequest, dirs: &Dirs) -> Result<StartedRecording> {
    let options = request.options.clone();
    let recorder = Recorder::start(&request.subject, options, ClientOptions::default(), dirs)?;
    let (commands, received) = crossbeam_channel::unbounded();
    let (duration, live) = (request.duration, request.live);
    Ok(StartedRecording {
        program: recorder.program().cloned(),
        send_command: Box::new(move |command| _ = commands.send(command)),
        run: Box::new(move |mut saver| {
            let end = recorder.run(&mut saver, live, duration, &received);
            saver.finish(end)
        }),
    })
}

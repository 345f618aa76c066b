//! The request for a recording, and the result of starting one here or through a service.

use std::time::Duration;

use orbit_collector::Options;
use orbit_launch::LaunchedProgram;
use orbit_recorder::{RecorderCommand, RecordingSubject};

use crate::capture_file::CapturePath;
use crate::saver::{CaptureSaver, RecordingOutcome};

#[derive(Clone, Debug)]
pub struct RecordingRequest {
    pub subject: RecordingSubject,
    pub options: Options,
    pub output: CapturePath,
    /// The recording stops by itself after this long. The game runs on.
    pub duration: Option<Duration>,
    /// Whether to keep the capture in memory too, for [`Recording::snapshot`].
    pub live: bool,
}

/// A recording that has begun, wherever it runs, and has no file yet.
pub(crate) struct StartedRecording {
    pub(crate) program: Option<LaunchedProgram>,
    pub(crate) send_command: Box<dyn Fn(RecorderCommand) + Send>,
    /// Feeds the saver until the recording is over.
    pub(crate) run: Box<dyn FnOnce(CaptureSaver) -> RecordingOutcome + Send>,
}

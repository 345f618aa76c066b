//! What a recording is asked to be, and what starting it gives, wherever it runs.

use std::time::Duration;

use orbit_launch::LaunchedProgram;
use orbit_recorder::{RecorderCommand, RecordingSubject};

use crate::Options;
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

/// What is left of starting a recording, wherever it runs.
pub(crate) struct StartedRecording {
    pub(crate) program: Option<LaunchedProgram>,
    pub(crate) order: Box<dyn Fn(RecorderCommand) + Send>,
    /// Feeds the saver until the recording is over.
    pub(crate) run: Box<dyn FnOnce(CaptureSaver) -> RecordingOutcome + Send>,
}

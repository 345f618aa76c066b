//! Why something cannot be recorded.

use super::tracefs::TracefsError;
use crate::perf::PerfError;

/// A cause and its remedy, in words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct SourceUnavailable(pub String);

impl From<TracefsError> for SourceUnavailable {
    fn from(error: TracefsError) -> Self {
        Self(format!("{error}; {}", error.remedy()))
    }
}

impl From<PerfError> for SourceUnavailable {
    fn from(error: PerfError) -> Self {
        Self(format!("{error}; {}", error.remedy()))
    }
}

/// The notice for a recording without GPU jobs.
pub(super) fn no_jobs(why: &SourceUnavailable) -> String {
    format!("GPU jobs are not recorded: {why}")
}

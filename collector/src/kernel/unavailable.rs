//! Why something cannot be recorded.

use super::tracefs::TracefsError;
use crate::perf;

/// A cause and its remedy, in words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unavailable(pub String);

impl From<TracefsError> for Unavailable {
    fn from(error: TracefsError) -> Self {
        Self(format!("{error}; {}", error.remedy()))
    }
}

impl From<perf::Error> for Unavailable {
    fn from(error: perf::Error) -> Self {
        Self(format!("{error}; {}", error.remedy()))
    }
}

/// The notice for a recording without GPU jobs.
pub(super) fn no_jobs(why: &Unavailable) -> String {
    format!("GPU jobs are not recorded: {why}")
}

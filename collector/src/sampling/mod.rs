//! Samples call stacks.

use crate::perf::{self, Event, Kind};
use crate::{Context, StartError, Worker};

/// What this user can sample, or why they cannot and the remedy.
pub fn check() -> Result<String, String> {
    let explain = |error: perf::Error| format!("{error}; {}", error.remedy());
    perf::check(&Event::new(Kind::CpuClock)).map_err(explain)?;
    Ok("call stacks can be sampled".into())
}

pub(crate) fn start(_: &Context) -> Result<Option<Worker>, StartError> {
    Ok(None)
}

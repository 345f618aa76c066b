//! Opens perf events for a process tree or the whole machine, and reads them in time order.
//!
//! A [`PerfSession`] has one ring per CPU for each of its [`PerfBuffer`]s. Records are parsed where they
//! lie in the ring, so the merge needs no memory of its own.

mod copies;
mod coverage;
mod error;
mod event;
pub(crate) mod fuzzing;
mod latecomers;
mod locked_memory;
mod open;
mod record;
mod ring;
mod session;
#[cfg(test)]
mod tests;

use orbit_capture::Level;

use crate::Context;
pub(crate) use copies::CopiedRecords;
pub(crate) use error::{PerfError, Shortfall};
pub(crate) use event::{PerfBuffer, PerfEvent, PerfEventKind, PerfTarget, UNWIND_REGISTERS};
pub(crate) use latecomers::LateAttacher;
pub(crate) use locked_memory::RingSizes;
pub(crate) use open::check;
pub(crate) use record::{PerfData, PerfRecord, PerfSample};
pub(crate) use session::PerfSession;

const SOURCE: &str = "perf";

/// Whether perf events are refused altogether. Each source that asks gives the same notice, so the
/// user sees it once.
pub(crate) fn is_refused(context: &Context) -> bool {
    let Err(error) = check(&PerfEvent::new(PerfEventKind::Dummy)) else {
        return false;
    };
    let remedy = error.remedy();
    let message =
        format!("no samples, scheduling or thread states are recorded: {error}; {remedy}");
    context.notice(Level::Warning, SOURCE, &message);
    true
}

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

pub(crate) use copies::CopiedRecords;
pub(crate) use error::{PerfError, Shortfall};
pub(crate) use event::{PerfBuffer, PerfEvent, PerfEventKind, PerfTarget, UNWIND_REGISTERS};
pub(crate) use latecomers::LateAttacher;
pub(crate) use locked_memory::RingSizes;
pub(crate) use open::check;
pub(crate) use record::{PerfData, PerfRecord, PerfSample};
pub(crate) use session::PerfSession;

const SOURCE: &str = "perf";

/// Why perf events are refused altogether, if they are.
pub(crate) fn refusal() -> Option<PerfError> {
    check(&PerfEvent::new(PerfEventKind::Dummy)).err()
}

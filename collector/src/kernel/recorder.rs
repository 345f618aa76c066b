//! What the two ways of recording the scheduler have in common.

use orbit_capture::{Loss, TimeRange, Writer};
use orbit_tracepoints::SOURCE;

use crate::Context;
use crate::perf::{PerfRecord, PerfSession};

/// Turns a perf session's records into slices and thread states.
pub(super) trait SchedulingRecorder: Send + 'static {
    fn record(&mut self, record: &PerfRecord<'_>, out: &mut Writer);
    /// Every record up to `time` has been handed over. The writer is not locked.
    fn caught_up(&mut self, time: u64, context: &Context);
    /// A chance to change the session's events, once it has been drained up to `time`.
    fn steer(&mut self, session: &mut PerfSession, time: u64, context: &Context);
    /// Turns the events of context switches and wake-ups on or off. Those of new processes stay on.
    fn set_enabled(&mut self, session: &mut PerfSession, is_on: bool);
    /// Takes in a record from a time at which they were off.
    fn record_while_paused(&mut self, record: &PerfRecord<'_>, out: &mut Writer);
    /// They were off during `pause`, and are on again.
    fn resume(&mut self, pause: TimeRange, context: &Context);
    fn finish(self, time: u64, context: &Context);
}

pub(super) fn count_loss(what: &str, count: u64, during: TimeRange, out: &mut Writer) {
    out.loss(Loss {
        source: SOURCE.into(),
        cause: format!("the kernel's buffer of {what} was full"),
        count,
        start: during.start,
        end: during.end,
        ..Loss::default()
    });
}

//! Turns the scheduler's events off in ordinary frames, when a game switches threads so often that
//! recording every switch would slow it.

use orbit_capture::{Time, Writer};
use orbit_shared_mem::now_ns;

use super::recorder::SchedulingRecorder;
use crate::Context;
use crate::perf::{PerfData, PerfRecord, PerfSession};
use crate::thinning::{ThinnedSource, Thinning, ThreadStopwatch};

/// The CPU time that the kernel takes from the game to write one record.
const RECORD_COST_NS: u64 = 400;

pub(super) struct SchedulingPauses {
    thinning: Thinning,
    stopwatch: ThreadStopwatch,
    paused_since: Option<Time>,
    /// Events are turned on one by one, so records from before this moment have holes.
    resumed_at: Time,
}

impl SchedulingPauses {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            thinning: Thinning::new(context, ThinnedSource::Scheduling),
            stopwatch: ThreadStopwatch::default(),
            paused_since: None,
            resumed_at: 0,
        }
    }

    #[inline]
    pub(super) fn pass(
        &mut self,
        record: &PerfRecord<'_>,
        recorder: &mut impl SchedulingRecorder,
        out: &mut Writer,
    ) {
        self.thinning.spend(RECORD_COST_NS);
        let is_paused = record.time < self.resumed_at
            || self.paused_since.is_some_and(|since| record.time >= since);
        match record.data {
            PerfData::Lost { .. } => recorder.record(record, out),
            _ if is_paused => recorder.record_while_paused(record, out),
            _ => recorder.record(record, out),
        }
    }

    /// To be called after each drain.
    pub(super) fn steer(
        &mut self,
        session: &mut PerfSession,
        recorder: &mut impl SchedulingRecorder,
        context: &Context,
    ) {
        self.thinning.spend(self.stopwatch.lap());
        let now = now_ns();
        let Some(is_on) = self.thinning.decide(now) else {
            return;
        };
        recorder.set_enabled(session, is_on);
        if !is_on {
            self.paused_since = Some(now);
        } else if let Some(since) = self.paused_since.take() {
            self.resumed_at = now_ns();
            recorder.resume(since..self.resumed_at, context);
            // Reading the threads' states is no part of what ordinary frames cost.
            self.stopwatch.lap();
        }
    }

    /// Returns the last moment at which the states are known, if the recording ends at `end`.
    pub(super) fn finish(mut self, end: Time) -> Time {
        self.thinning.report(end);
        self.paused_since.unwrap_or(end)
    }
}

//! Empties the kernel's rings, and keeps the stacks of waits to their budget.
//!
//! An ordinary user's rings may hold only 21 samples each, and they fill fastest in a
//! hitch, when the game wants every core. So this thread only copies. It takes no lock, reads
//! nothing of the game's, and reuses its memory.

use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use orbit_capture::Time;

use super::plan::{self, SamplingPlan};
use super::rate_limit::RateLimiter;
use crate::perf::{CopiedRecords, LateAttacher, PerfData, PerfRecord, PerfSession};
use crate::{Context, Stop, wake_promptly};

/// Stacks of waits and wake-ups that the kernel may copy each second.
const WAIT_STACKS_A_SECOND: u64 = 2000;
/// While the batcher is busy, records pile up to this size. Beyond it the reader waits, the rings
/// fill, and the kernel counts losses.
const MOST_BACKLOG_BYTES: usize = 64 << 20;
/// The memory of a backlog larger than this is freed, not reused.
const MOST_REUSED_BYTES: usize = 8 << 20;

/// What one or more drains of the rings gave.
#[derive(Default)]
pub(super) struct DrainedRecords {
    pub records: CopiedRecords,
    /// The time that the records reach.
    pub until: Time,
    /// Running processes whose records begin after these.
    pub attached: Vec<u32>,
}

pub(super) struct SampleReader {
    period: Duration,
    late_attacher: LateAttacher,
    wait_stacks: RateLimiter,
    drained: DrainedRecords,
    batcher: Sender<DrainedRecords>,
    /// What the batcher has finished with.
    spent: Receiver<CopiedRecords>,
}

impl SampleReader {
    pub(super) fn new(
        context: &Context,
        plan: &SamplingPlan,
        batcher: Sender<DrainedRecords>,
        spent: Receiver<CopiedRecords>,
    ) -> Self {
        Self {
            // Without root, a wait is only seen by looking while it lasts.
            period: Duration::from_millis(if plan.wait_stacks { 4 } else { 10 }),
            late_attacher: LateAttacher::new(context),
            wait_stacks: RateLimiter::per_second(WAIT_STACKS_A_SECOND),
            drained: DrainedRecords::default(),
            batcher,
            spent,
        }
    }

    pub(super) fn run(mut self, mut session: PerfSession, stop: &Stop) {
        wake_promptly();
        let mut paused = false;
        while !stop.is_requested() {
            session.wait(self.period);
            let until = session.drain(|record| self.copy(record));
            self.drained.until = until;
            self.drained.attached = self.late_attacher.attach(&mut session, until);

            // Resuming only with some savings keeps a wait together with its wake-up.
            let reserve = if paused { 0.2 } else { 0.0 };
            if paused != (self.wait_stacks.fullness(until) <= reserve) {
                paused = !paused;
                session.pause(plan::WAITS, paused);
            }
            if !self.batcher.is_full()
                || !self.drained.attached.is_empty()
                || self.drained.records.size() > MOST_BACKLOG_BYTES
            {
                self.send();
            }
        }
        session.finish(|record| self.copy(record));
        self.send();
        self.late_attacher.finish();
    }

    fn copy(&mut self, record: PerfRecord<'_>) {
        if record.buffer == plan::WAITS && matches!(record.data, PerfData::Sample(_)) {
            self.wait_stacks.spend(record.time);
        }
        self.drained.records.push(record);
    }

    fn send(&mut self) {
        let mut spent = self.spent.try_iter();
        let mut records = (spent.find(|it| it.size() <= MOST_REUSED_BYTES)).unwrap_or_default();
        records.clear();
        let next = DrainedRecords {
            records,
            ..DrainedRecords::default()
        };
        // If the batcher has failed, the user has been told.
        let _ = (self.batcher).send(std::mem::replace(&mut self.drained, next));
    }
}

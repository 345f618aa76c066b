//! Empties the kernel's rings.
//!
//! An ordinary user's rings may hold only 21 samples each, and they fill fastest in a hitch, when
//! the game wants every core. So this thread does little but copy. It reads nothing of the game's,
//! and reuses its memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use orbit_capture::Time;

use super::kernel_coverage::KernelCoverage;
use super::plan::{self, SamplingPlan};
use super::wait_stacks::WaitStackBudget;
use crate::pace::{FramePace, OverdueDoorbell};
use crate::perf::{CopiedRecords, LateAttacher, PerfData, PerfRecord, PerfSession};
use crate::{Context, Stop, wake_promptly};

/// How long records wait in the kernel: while the watcher needs to know who is being sampled, while
/// the batcher has things to read before they change, and otherwise.
const OVERDUE_PERIOD: Duration = Duration::from_millis(2);
const PROMPT_PERIOD: Duration = Duration::from_millis(10);
const STEADY_PERIOD: Duration = Duration::from_millis(100);
/// Records go to the batcher sooner than that if they are this large.
const BATCH_BYTES: usize = 1 << 20;
/// While the batcher is busy, records pile up to this size. Beyond it the reader waits, the rings
/// fill, and the kernel counts losses.
const MOST_BACKLOG_BYTES: usize = 64 << 20;
/// The memory of a backlog larger than this is freed, not reused.
const MOST_REUSED_BYTES: usize = 4 << 20;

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
    pace: Arc<FramePace>,
    has_wine: Arc<AtomicBool>,
    /// `None` if time in the kernel is sampled, so that the watcher need not know.
    coverage: Option<Arc<KernelCoverage>>,
    late_attacher: LateAttacher,
    wait_stacks: WaitStackBudget,
    drained: DrainedRecords,
    batcher: Sender<DrainedRecords>,
    /// Memory that the unwinder has finished with.
    spent: Receiver<Vec<u8>>,
}

impl SampleReader {
    pub(super) fn new(
        context: &Context,
        plan: &SamplingPlan,
        coverage: Arc<KernelCoverage>,
        has_wine: Arc<AtomicBool>,
        batcher: Sender<DrainedRecords>,
        spent: Receiver<Vec<u8>>,
    ) -> Self {
        Self {
            pace: context.pace.clone(),
            has_wine,
            late_attacher: LateAttacher::new(context),
            wait_stacks: WaitStackBudget::new(context, plan.tracepoint_events(), coverage.clone()),
            coverage: (!plan.in_kernel).then_some(coverage),
            drained: DrainedRecords::default(),
            batcher,
            spent,
        }
    }

    pub(super) fn run(mut self, mut session: PerfSession, doorbell: &OverdueDoorbell, stop: &Stop) {
        wake_promptly();
        let mut sent_until = 0;
        while !stop.is_requested() {
            session.wait(doorbell, self.period());
            let until = session.drain(|record| self.copy(record));
            self.drained.until = until;
            self.drained.attached = self.late_attacher.attach(&mut session, until);
            self.wait_stacks.steer(&mut session, until);
            // Small rings wake this thread often, and the later stages need not follow it.
            let is_due = self.drained.records.size() > BATCH_BYTES
                || Duration::from_nanos(until.saturating_sub(sent_until))
                    > self.period().max(PROMPT_PERIOD) * 3 / 4;
            if is_due && !self.batcher.is_full()
                || !self.drained.attached.is_empty()
                || self.drained.records.size() > MOST_BACKLOG_BYTES
            {
                sent_until = until;
                self.send();
            }
        }
        session.finish(|record| self.copy(record));
        self.send();
        self.wait_stacks.finish();
        self.late_attacher.finish();
    }

    fn period(&self) -> Duration {
        let is_steady =
            self.pace.typical_frame().is_some() && !self.has_wine.load(Ordering::Relaxed);
        match self.pace.overdue() {
            Some(_) if self.coverage.is_some() => OVERDUE_PERIOD,
            None if is_steady => STEADY_PERIOD,
            _ => PROMPT_PERIOD,
        }
    }

    fn copy(&mut self, record: PerfRecord<'_>) {
        self.wait_stacks.count(&record);
        if let (Some(coverage), PerfData::Sample(sample)) = (&self.coverage, record.data)
            && sample.event == plan::CPU_CLOCK
        {
            coverage.sampled(record.tid, record.time);
        }
        self.drained.records.push(record);
    }

    fn send(&mut self) {
        let mut spent = self.spent.try_iter();
        let bytes = spent.find(|it| it.capacity() <= MOST_REUSED_BYTES);
        let records = CopiedRecords::reusing(bytes.unwrap_or_default());
        let next = DrainedRecords {
            records,
            ..DrainedRecords::default()
        };
        // If the batcher has failed, the user has been told.
        let _ = (self.batcher).send(std::mem::replace(&mut self.drained, next));
    }
}

//! Turns perf's records into batches for the unwinder, and puts the watcher's stacks among them. It
//! also copies the Windows side of calls into Wine, which has to be read from the game while it lasts.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_channel::{Receiver, Sender};
use orbit_capture::{Loss, Time, TrackKind};
use orbit_process::{ProcessTree, ThreadDir};
use orbit_shared_mem::now_ns;
use orbit_symbols::MapEntry;

use super::SOURCE;
use super::batch::{ItemKind, RawStack, UnwindBatch};
use super::major_faults::MajorFaults;
use super::plan::{self, SamplingPlan};
use super::reader::DrainedRecords;
use super::wakers::WakeFilter;
use super::windows_stacks::WindowsStackReader;
use crate::perf::{CopiedRecords, PerfData, PerfRecord, PerfSample};
use crate::{Context, Target, wake_promptly};

/// The longest tick of the kernel's clock, at which it lifts a throttle.
const TICK_NS: u64 = 10_000_000;

pub(super) struct Batcher {
    context: Context,
    plan: SamplingPlan,
    wakes: WakeFilter,
    faults: MajorFaults,
    watcher: Receiver<UnwindBatch>,
    /// What the watcher has sent, until perf's records reach its time.
    watched: VecDeque<UnwindBatch>,
    batch: UnwindBatch,
    windows_stacks: WindowsStackReader,
    has_wine: Arc<AtomicBool>,
    unwinder: Sender<UnwindBatch>,
}

impl Batcher {
    pub(super) fn new(
        context: &Context,
        plan: SamplingPlan,
        watcher: Receiver<UnwindBatch>,
        unwinder: Sender<UnwindBatch>,
        has_wine: Arc<AtomicBool>,
    ) -> Self {
        let mut wakes = WakeFilter::default();
        if let Target::Running(root) = context.target {
            for pid in ProcessTree::new(root).list() {
                wakes.attach(pid);
            }
        }
        Self {
            context: context.clone(),
            plan,
            wakes,
            faults: MajorFaults::new(context.writer.clone()),
            watcher,
            watched: VecDeque::new(),
            batch: UnwindBatch::default(),
            has_wine,
            windows_stacks: WindowsStackReader::new(),
            unwinder,
        }
    }

    /// Makes a batch of each drain, until the reader hangs up.
    pub(super) fn run(mut self, reader: &Receiver<DrainedRecords>) {
        wake_promptly();
        for drained in reader {
            self.send(drained);
        }
        self.send(DrainedRecords {
            until: now_ns(),
            ..DrainedRecords::default()
        });
    }

    fn send(&mut self, drained: DrainedRecords) {
        let DrainedRecords {
            records,
            until,
            attached,
        } = drained;
        // The time of each item.
        let mut times = Vec::new();
        for record in records.iter() {
            self.take(record, &records);
            times.resize(self.batch.items.len(), record.time);
        }
        for pid in attached {
            self.wakes.attach(pid);
            self.batch.push(pid, pid, ItemKind::Attached);
        }
        let mut batch = std::mem::take(&mut self.batch);
        // Copying stacks is much of what the recorder does, so they stay where the reader put them.
        (batch.bytes, batch.until) = (records.into_bytes(), until);
        if self.has_wine.load(Ordering::Relaxed) {
            self.windows_stacks.add_to(&mut batch);
        }
        // The watcher's stacks must follow the mappings that they need, and precede their exits.
        self.watched.extend(self.watcher.try_iter());
        let due = self.watched.partition_point(|it| it.until <= until);
        for watched in self.watched.drain(..due).rev() {
            batch.insert(
                times.partition_point(|time| *time <= watched.until),
                watched,
            );
        }
        if !batch.items.is_empty() {
            // If the unwinder has failed, the user has been told.
            let _ = self.unwinder.send(batch);
        }
    }

    fn take(&mut self, record: PerfRecord<'_>, all: &CopiedRecords) {
        let PerfRecord { time, pid, tid, .. } = record;
        if matches!(&record.data, PerfData::Mapping(it) if it.path.ends_with(b"/ntdll.so")) {
            self.has_wine.store(true, Ordering::Relaxed);
        }
        let what = match record.data {
            PerfData::Sample(sample) => return self.sample(&record, &sample, all),
            PerfData::Switch { .. } => return,
            PerfData::Lost { count, since } => return self.lost(record.buffer, count, since..time),
            PerfData::Throttled { since } => {
                let count = (time.saturating_sub(since).min(TICK_NS) / self.plan.period_ns).max(1);
                let cause = "the kernel throttled sampling; lower --frequency";
                return self.count_loss(cause, count, since..time, false);
            }
            PerfData::Fork {
                parent_pid,
                parent_tid,
            } => {
                self.wakes.born(pid, tid);
                ItemKind::Born {
                    parent_pid,
                    parent_tid,
                }
            }
            PerfData::Exit => {
                self.wakes.exited(pid, tid);
                self.faults.exited(tid);
                ItemKind::Exit
            }
            PerfData::Comm { name, exec } => {
                let name = String::from_utf8_lossy(name).into_owned();
                if exec {
                    ItemKind::Exec(name)
                } else {
                    ItemKind::Named(name)
                }
            }
            PerfData::Mapping(mapping) => ItemKind::Mapped(MapEntry {
                start: mapping.start,
                end: mapping.start.saturating_add(mapping.len),
                offset: mapping.offset,
                inode: mapping.inode,
                executable: true,
                path: OsStr::from_bytes(mapping.path).into(),
                build_id: None,
            }),
        };
        self.batch.push(pid, tid, what);
    }

    fn sample(&mut self, record: &PerfRecord<'_>, sample: &PerfSample<'_>, all: &CopiedRecords) {
        let Some(track) = self.plan.tracks[sample.event] else {
            return;
        };
        let mut woken = None;
        match (track, self.plan.tracepoints) {
            (TrackKind::FileAccesses, _) => {
                let PerfRecord { pid, tid, time, .. } = *record;
                return self
                    .faults
                    .faulted(ThreadDir { pid, tid }, time, sample.address);
            }
            (TrackKind::WaitStacks, Some(by)) => self.wakes.blocked(record, sample.raw, by),
            (TrackKind::WakeStacks, Some(by)) => match self.wakes.woken(record, sample.raw, by) {
                Some(tid) => woken = Some(tid.into()),
                None => return,
            },
            _ => {}
        }
        let bytes = all.range_of(sample.stack);
        if let Some(mut stack) = RawStack::of_sample(track, record.time, sample, bytes) {
            stack.detail = woken;
            let what = ItemKind::Stack(Box::new(stack));
            self.batch.push(record.pid, record.tid, what);
        }
    }

    fn lost(&mut self, buffer: usize, count: u64, during: std::ops::Range<Time>) {
        let cause = match buffer {
            plan::WAITS => "stacks of waits and wake-ups were beyond their budget",
            plan::CHANGES => {
                self.batch.push(0, 0, ItemKind::ChangesLost);
                "the kernel's buffer of new threads and mappings was full"
            }
            _ => "the kernel's buffer of samples was full; lower --frequency or --stack-size",
        };
        self.count_loss(cause, count, during, buffer == plan::WAITS);
    }

    fn count_loss(&self, cause: &str, count: u64, during: std::ops::Range<Time>, omitted: bool) {
        self.context.writer.lock().loss(Loss {
            source: SOURCE.into(),
            cause: cause.into(),
            count,
            start: during.start,
            end: during.end,
            tid: None,
            omitted,
        });
    }
}

//! Turns perf's records into batches for the unwinder, and adds the stacks that have to be read
//! from the game while they last: those of long waits, and the Windows side of calls into Wine.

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
use super::batch::{ItemKind, UnwindBatch};
use super::files::FileWatcher;
use super::plan::{self, SamplingPlan};
use super::reader::DrainedRecords;
use super::waits::WaitTracker;
use super::windows_stacks::WindowsStackReader;
use crate::perf::{CopiedRecords, PerfData, PerfRecord, PerfSample};
use crate::{Context, Target, wake_promptly};

/// A batch is sent when it is this large or this old.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_NS: u64 = 20_000_000;

/// The longest tick of the kernel's clock, at which it lifts a throttle.
const TICK_NS: u64 = 10_000_000;

/// The bit of `sched_switch`'s `prev_state` for a wait that no signal ends, such as a disk's.
const UNINTERRUPTIBLE: u64 = 2;

pub(super) struct Batcher {
    context: Context,
    plan: SamplingPlan,
    waits: WaitTracker,
    files: FileWatcher,
    batch: UnwindBatch,
    /// The batch has news of a process or a mapping, and is sent at once: a short-lived program's
    /// files can be opened only while it runs.
    is_urgent: bool,
    windows_stacks: WindowsStackReader,
    has_wine: Arc<AtomicBool>,
    sent_at: Time,
    unwinder: Sender<UnwindBatch>,
}

impl Batcher {
    pub(super) fn new(
        context: &Context,
        plan: SamplingPlan,
        unwinder: Sender<UnwindBatch>,
        has_wine: Arc<AtomicBool>,
    ) -> Self {
        let mut waits = WaitTracker::new(&plan, context.writer.clone());
        if let (Target::Running(root), true) = (context.target, plan.wait_stacks) {
            for pid in ProcessTree::new(root).list() {
                waits.attach(pid);
            }
        }
        Self {
            context: context.clone(),
            plan,
            waits,
            files: FileWatcher::new(context),
            batch: UnwindBatch::default(),
            is_urgent: false,
            has_wine,
            windows_stacks: WindowsStackReader::new(),
            sent_at: 0,
            unwinder,
        }
    }

    /// Runs until the reader hangs up. The memory of its records goes back through `spent`.
    pub(super) fn run(mut self, reader: &Receiver<DrainedRecords>, spent: &Sender<CopiedRecords>) {
        wake_promptly();
        for drained in reader {
            drained.records.iter().for_each(|record| self.take(record));
            // If the reader has enough to reuse, this memory is freed.
            let _ = spent.try_send(drained.records);
            for pid in drained.attached {
                if self.plan.wait_stacks {
                    self.waits.attach(pid);
                }
                self.batch.push(pid, pid, ItemKind::Attached);
                self.is_urgent = true;
            }
            self.waits
                .look_at_long_waits(drained.until, &mut self.batch);
            self.files.look(drained.until);
            self.read_windows_stacks();
            if self.is_urgent || drained.until > self.sent_at + BATCH_NS {
                self.send();
            }
        }
        self.waits.confirm(Time::MAX, &mut self.batch);
        self.send();
    }

    fn read_windows_stacks(&mut self) {
        if self.has_wine.load(Ordering::Relaxed) {
            self.windows_stacks.add_to(&mut self.batch);
        }
    }

    fn send(&mut self) {
        (self.is_urgent, self.sent_at) = (false, now_ns());
        self.read_windows_stacks();
        if !self.batch.items.is_empty() {
            // If the unwinder has failed, the user has been told.
            let _ = self.unwinder.send(std::mem::take(&mut self.batch));
        }
    }

    fn take(&mut self, record: PerfRecord<'_>) {
        let PerfRecord { time, pid, tid, .. } = record;
        if matches!(&record.data, PerfData::Mapping(it) if it.path.ends_with(b"/ntdll.so")) {
            self.has_wine.store(true, Ordering::Relaxed);
        }
        let what = match record.data {
            PerfData::Sample(sample) => return self.sample(&record, &sample),
            PerfData::Switch { out, preempted, .. } => {
                let blocked = out && !preempted;
                self.files.switched(pid, tid, time, blocked);
                return self
                    .waits
                    .switched(pid, tid, time, blocked, &mut self.batch);
            }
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
                self.waits.born(pid);
                ItemKind::Born {
                    parent_pid,
                    parent_tid,
                }
            }
            PerfData::Exit => {
                self.waits.exited(pid, tid);
                self.files.exited(tid);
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
        self.is_urgent = true;
        self.batch.push(pid, tid, what);
    }

    fn sample(&mut self, record: &PerfRecord<'_>, sample: &PerfSample<'_>) {
        let Some(track) = self.plan.tracks[sample.event] else {
            return;
        };
        let mut woken = None;
        match track {
            TrackKind::FileAccesses => {
                let PerfRecord { pid, tid, time, .. } = *record;
                return self
                    .files
                    .faulted(ThreadDir { pid, tid }, time, sample.address);
            }
            TrackKind::WaitStacks => {
                self.waits.sampled(record, sample.raw);
                let state = self
                    .plan
                    .tracepoints
                    .and_then(|it| it.state.int(sample.raw));
                self.files.about_to_wait(
                    record.tid,
                    state.is_some_and(|it| it & UNINTERRUPTIBLE != 0),
                );
            }
            TrackKind::WakeStacks => match self.waits.woke(record, sample.raw) {
                Some(tid) => woken = Some(tid.into()),
                None => return,
            },
            _ => {}
        }
        if let Some(mut stack) = self.batch.copy_of(track, record.time, sample) {
            stack.detail = woken;
            let what = ItemKind::Stack(Box::new(stack));
            self.batch.push(record.pid, record.tid, what);
        }
        if self.batch.bytes.len() >= BATCH_BYTES {
            self.send();
        }
    }

    fn lost(&mut self, buffer: usize, count: u64, during: std::ops::Range<Time>) {
        let cause = match buffer {
            plan::SWITCHES => return self.waits.forget(),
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

//! Empties the kernel's rings, and keeps the stacks of waits to their budget.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::Sender;
use orbit_capture::{Loss, Time, TrackKind};
use orbit_shared_mem::now_ns;
use orbit_symbols::MapEntry;

use super::SOURCE;
use super::batch::{Batch, What};
use super::budget::Budget;
use super::glimpses::Glimpser;
use super::plan::{self, Plan};
use super::waits::Waits;
use crate::perf::{self, Data, Record, Session};
use crate::{Context, Stop, Target};

/// Stacks of waits and wake-ups that the kernel may copy each second.
const WAIT_STACKS_A_SECOND: u64 = 2000;

/// A batch is sent when it is this large or this old.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_NS: u64 = 20_000_000;

/// The longest tick of the kernel's clock, at which it lifts a throttle.
const TICK_NS: u64 = 10_000_000;

pub(super) struct Reader {
    context: Context,
    plan: Plan,
    waits: Waits,
    budget: Budget,
    batch: Batch,
    /// A program that exits soon must be looked at while it runs.
    is_urgent: bool,
    glimpser: Glimpser,
    has_wine: Arc<AtomicBool>,
    sent_at: Time,
    unwinder: Sender<Batch>,
}

impl Reader {
    pub(super) fn new(
        context: &Context,
        plan: Plan,
        unwinder: Sender<Batch>,
        has_wine: Arc<AtomicBool>,
    ) -> Self {
        let mut waits = Waits::new(&plan);
        if let (Target::Running(root), true) = (context.target, plan.wait_stacks) {
            waits.attach(root);
        }
        Self {
            context: context.clone(),
            plan,
            waits,
            budget: Budget::per_second(WAIT_STACKS_A_SECOND),
            batch: Batch::default(),
            is_urgent: false,
            has_wine,
            glimpser: Glimpser::new(),
            sent_at: 0,
            unwinder,
        }
    }

    pub(super) fn run(mut self, mut session: Session, stop: &Stop) {
        // Where we may, get ahead of a game that fills every core. On Linux it is for this thread.
        let _ = rustix::process::setpriority_process(None, -10);
        // A wait is only seen by looking while it lasts.
        let period = Duration::from_millis(if self.plan.wait_stacks { 4 } else { 10 });
        let mut paused = false;
        while !stop.is_requested() {
            session.wait(period);
            let until = session.drain(|record| self.take(record));
            self.waits.look_at_long_waits(until, &mut self.batch);
            self.glimpse();

            // Resuming only with some savings keeps a wait together with its wake-up.
            let reserve = if paused { 0.2 } else { 0.0 };
            if paused != (self.budget.fullness(until) <= reserve) {
                paused = !paused;
                session.pause(plan::WAITS, paused);
            }
            if self.is_urgent || until > self.sent_at + BATCH_NS {
                self.send();
            }
        }
        session.finish(|record| self.take(record));
        self.waits.confirm(Time::MAX, &mut self.batch);
        self.send();
    }

    fn glimpse(&mut self) {
        if self.has_wine.load(Ordering::Relaxed) {
            self.glimpser.add_to(&mut self.batch);
        }
    }

    fn send(&mut self) {
        (self.is_urgent, self.sent_at) = (false, now_ns());
        self.glimpse();
        if !self.batch.items.is_empty() {
            // If the unwinder has failed, the user has been told.
            let _ = self.unwinder.send(std::mem::take(&mut self.batch));
        }
    }

    fn take(&mut self, record: Record<'_>) {
        let Record { time, pid, tid, .. } = record;
        if matches!(&record.data, Data::Mapping(it) if it.path.ends_with(b"/ntdll.so")) {
            self.has_wine.store(true, Ordering::Relaxed);
        }
        let what = match record.data {
            Data::Sample(sample) => return self.sample(&record, &sample),
            Data::Switch { out, preempted, .. } => {
                let blocked = out && !preempted;
                return self
                    .waits
                    .switched(pid, tid, time, blocked, &mut self.batch);
            }
            Data::Lost { count, since } => return self.lost(record.buffer, count, since..time),
            Data::Throttled { since } => {
                let count = (time.saturating_sub(since).min(TICK_NS) / self.plan.period_ns).max(1);
                let cause = "the kernel throttled sampling; lower --frequency";
                return self.count_loss(cause, count, since..time, false);
            }
            Data::Fork {
                parent_pid,
                parent_tid,
            } => {
                self.waits.born(pid);
                What::Born {
                    parent_pid,
                    parent_tid,
                }
            }
            Data::Exit => {
                self.waits.exited(pid, tid);
                What::Exit
            }
            Data::Comm { name, exec } => {
                let name = String::from_utf8_lossy(name).into_owned();
                if exec {
                    What::Exec(name)
                } else {
                    What::Named(name)
                }
            }
            Data::Mapping(mapping) => What::Mapped(MapEntry {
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

    fn sample(&mut self, record: &Record<'_>, sample: &perf::Sample<'_>) {
        let Some(track) = self.plan.tracks[sample.event] else {
            return;
        };
        if record.buffer == plan::WAITS {
            self.budget.spend(record.time);
        }
        let mut woken = None;
        match track {
            TrackKind::WaitStacks => self.waits.sampled(record, sample.raw),
            TrackKind::WakeStacks => match self.waits.woke(record, sample.raw) {
                Some(tid) => woken = Some(tid.into()),
                None => return,
            },
            _ => {}
        }
        if let Some(mut stack) = self.batch.copy_of(track, record.time, sample) {
            stack.detail = woken;
            let what = What::Stack(Box::new(stack));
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
                self.batch.push(0, 0, What::ChangesLost);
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

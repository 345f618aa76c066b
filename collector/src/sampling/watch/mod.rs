//! Watches the game's threads through `/proc`, and most closely while a frame is overdue.
//!
//! This gives an ordinary user what the kernel's tracepoints give root: where a thread waits, and on
//! what. Where perf events are refused altogether, it also gives the thread states, the mappings and,
//! through timers in the game, the CPU samples. Nothing here stops a thread.
//!
//! | module | does |
//! |---|---|
//! | `threads` | finds the threads, and reads how much each has run |
//! | `schedule` | decides how often to do that, and whose waits to look at first |
//! | `look`, `arguments` | read a blocked thread's stack, and what its system call waits for |
//! | `timers` | has the game sample running threads |
//! | `states`, `mappings` | stand in for perf's records of context switches and of mapped code |

mod arguments;
mod look;
mod mappings;
mod schedule;
mod states;
mod threads;
mod timers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::Sender;
use orbit_capture::{CoreDelay, Time, TrackKind};
use orbit_shared_mem::now_ns;

use self::look::WaitReader;
use self::mappings::MappingPoller;
use self::schedule::{Attention, WatchSchedule};
use self::states::PolledStates;
use self::threads::WatchedThreads;
use self::timers::StackTimers;
pub(super) use self::timers::{are_harmless as timers_are_harmless, tick_ns};
use super::batch::UnwindBatch;
use super::kernel_coverage::KernelCoverage;
use super::windows_stacks::WindowsStackReader;
use crate::pace::OverdueDoorbell;
use crate::thinning::ThreadStopwatch;
use crate::{Context, Stop, wake_promptly};

/// Without perf events, stacks go to the unwinder this often.
const SEND_PERIOD_NS: u64 = 100_000_000;
const TIMERS_LINGER_NS: u64 = 50_000_000;
/// A shorter wait for a core is the scheduler's ordinary latency.
const SHORTEST_CORE_DELAY_NS: u64 = 1_000_000;

/// What perf events give in this recording, which decides what the watcher must add.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PerfAccess {
    Kernel,
    UserOnly,
    Refused,
}

pub(super) struct Watcher {
    context: Context,
    access: PerfAccess,
    coverage: Arc<KernelCoverage>,
    threads: WatchedThreads,
    schedule: WatchSchedule,
    waits: WaitReader,
    timers: StackTimers,
    states: PolledStates,
    mappings: MappingPoller,
    has_wine: Arc<AtomicBool>,
    windows_stacks: WindowsStackReader,
    batch: UnwindBatch,
    sent_at: Time,
    output: Sender<UnwindBatch>,
}

impl Watcher {
    pub(super) fn new(
        context: &Context,
        access: PerfAccess,
        period_ns: u64,
        coverage: Arc<KernelCoverage>,
        has_wine: Arc<AtomicBool>,
        output: Sender<UnwindBatch>,
    ) -> Self {
        Self {
            context: context.clone(),
            access,
            coverage,
            threads: WatchedThreads::new(context),
            schedule: WatchSchedule::new(context, access == PerfAccess::Refused),
            waits: WaitReader::new(context),
            timers: StackTimers::new(context, period_ns),
            states: PolledStates::default(),
            mappings: MappingPoller::default(),
            has_wine,
            windows_stacks: WindowsStackReader::new(),
            batch: UnwindBatch::default(),
            sent_at: 0,
            output,
        }
    }

    pub(super) fn run(mut self, doorbell: &OverdueDoorbell, stop: &Stop) {
        wake_promptly();
        let mut stopwatch = ThreadStopwatch::default();
        while !stop.is_requested() {
            let attention = self.schedule.attention(now_ns());
            self.round(attention);
            let has_wait_stacks = self.coverage.has_waits_after(now_ns());
            let pause = (self.schedule).pause(attention, stopwatch.lap(), has_wait_stacks);
            doorbell.wait(Duration::from_nanos(pause));
        }
        if self.access == PerfAccess::Refused {
            self.round(Attention::Unpaced);
            self.states.finish(now_ns(), &self.context.writer);
            self.timers.finish();
        }
        self.send();
    }

    fn round(&mut self, attention: Attention) {
        let (now, options) = (now_ns(), self.context.options.clone());
        let is_overdue = matches!(attention, Attention::Overdue(_));
        let stands_in = self.access == PerfAccess::Refused;
        self.threads.discover(now, is_overdue || stands_in);
        self.threads.poll(now, is_overdue);

        if options.wait_stacks && options.thread_states {
            for tid in self.schedule.choose(attention, &self.threads, now) {
                let wants_stack = !self.coverage.has_waits_after(self.threads[tid].ran_after);
                let outcome = self
                    .waits
                    .look(&self.threads, tid, wants_stack, &mut self.batch);
                self.threads[tid].note_look(outcome, now);
            }
        }
        match (self.access, attention) {
            (PerfAccess::Refused, _) => self.timers.sample_all(&self.threads, now),
            (PerfAccess::UserOnly, Attention::Overdue(_)) => {
                (self.timers).sample_unseen(&self.threads, &self.coverage, now)
            }
            // The call that held the frame up may return only after the frame has ended.
            _ if self
                .context
                .pace
                .was_late_during(&(now - TIMERS_LINGER_NS..now)) => {}
            _ => self.timers.rest(),
        }
        self.timers.collect(!stands_in, &mut self.batch);
        if self.has_wine.load(Ordering::Relaxed) {
            self.windows_stacks.add_to(&mut self.batch);
        }
        match self.access {
            PerfAccess::Refused => self.states.update(&self.context, &self.threads, now),
            PerfAccess::UserOnly if options.thread_states => self.write_core_delays(now),
            _ => {}
        }
        if stands_in {
            self.mappings.note_exits(&self.threads, &mut self.batch);
        }
        if !stands_in || now >= self.sent_at + SEND_PERIOD_NS {
            self.send();
        }
    }

    fn write_core_delays(&self, now: Time) {
        for (thread, change) in self.threads.changes() {
            let (start, end, delay) = (thread.ran_after, now, change.runnable_ns);
            if delay >= SHORTEST_CORE_DELAY_NS.max((end - start) / 4) {
                let mut writer = self.context.writer.lock();
                let dir = thread.dir;
                let track = writer.thread_track(TrackKind::CoreDelays, dir.pid, dir.tid);
                writer.push(track, CoreDelay { start, end, delay });
            }
        }
    }

    fn send(&mut self) {
        self.sent_at = now_ns();
        if self.batch.items.is_empty() {
            return;
        }
        let mut batch = std::mem::take(&mut self.batch);
        if self.access == PerfAccess::Refused {
            let has_wine = self.mappings.add_to(&mut batch, self.sent_at);
            self.has_wine.fetch_or(has_wine, Ordering::Relaxed);
        }
        batch.until = self.sent_at;
        // If the next stage has failed, the user has been told.
        let _ = self.output.send(batch);
    }
}

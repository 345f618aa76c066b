//! Follows which threads are blocked, so that the stack of a long wait can be read through `/proc`
//! where the kernel copied none: without root, or beyond the budget of the scheduler's tracepoints.

use orbit_capture::{SharedWriter, Time};
use orbit_process::{ProcessDir, ThreadDir};
use orbit_shared_mem::now_ns;
use rustc_hash::{FxHashMap, FxHashSet};

use super::batch::UnwindBatch;
use super::blocked_stacks::{BlockedStack, BlockedStackReader};
use super::plan::{SamplingPlan, WaitTracepoints};
use super::rate_limit::RateLimiter;
use crate::perf::PerfRecord;

const READS_A_SECOND: u64 = 400;
/// A wait is looked at once it is this old.
const LONG_NS: u64 = 2_000_000;
/// Half of the budget is kept for waits this old, which can spoil a frame.
const VERY_LONG_NS: u64 = 12_000_000;

/// What has been seen of a thread since its last context switch.
#[derive(Default)]
struct WaitFlags {
    /// The kernel copied its stack on the way into the wait that is about to begin.
    sampled: bool,
    /// It was woken, and has not run since.
    woken: bool,
}

pub(super) struct WaitTracker {
    threads: FxHashMap<u32, WaitFlags>,
    /// The waits without a stack, by thread: the process, and when the wait began.
    bare: FxHashMap<u32, (u32, Time)>,
    /// Stacks that have been read, and are kept only once the context switches show that the thread
    /// stayed blocked during the read.
    unconfirmed: FxHashMap<u32, BlockedStack>,
    /// The processes of the recording. A wake-up from any other gets no stack.
    recorded: FxHashSet<u32>,
    /// From a tracepoint's thread ids to ours, where we run in a PID namespace.
    our_tids: FxHashMap<u32, u32>,
    tracepoints: Option<WaitTracepoints>,
    blocked_stacks: BlockedStackReader,
    budget: RateLimiter,
}

impl WaitTracker {
    pub(super) fn new(plan: &SamplingPlan, writer: SharedWriter) -> Self {
        Self {
            threads: FxHashMap::default(),
            bare: FxHashMap::default(),
            unconfirmed: FxHashMap::default(),
            recorded: FxHashSet::default(),
            our_tids: FxHashMap::default(),
            tracepoints: plan.tracepoints,
            blocked_stacks: BlockedStackReader::new(writer),
            budget: RateLimiter::per_second(READS_A_SECOND),
        }
    }

    /// Starts to follow a running process, any of whose threads may be in a wait already.
    pub(super) fn attach(&mut self, pid: u32) {
        let now = now_ns();
        self.born(pid);
        for ThreadDir { tid, .. } in ProcessDir::new(pid).threads() {
            self.threads.entry(tid).or_default();
            self.bare.insert(tid, (pid, now));
        }
    }

    pub(super) fn born(&mut self, pid: u32) {
        self.recorded.insert(pid);
    }

    pub(super) fn exited(&mut self, pid: u32, tid: u32) {
        self.threads.remove(&tid);
        self.bare.remove(&tid);
        self.our_tids.retain(|_, ours| *ours != tid);
        if pid == tid {
            self.recorded.remove(&pid);
            self.blocked_stacks.forget(pid);
        }
    }

    /// After a loss of context switches, nothing is known of who waits.
    pub(super) fn forget(&mut self) {
        self.bare.clear();
        self.unconfirmed.clear();
        (self.threads.values_mut()).for_each(|thread| *thread = WaitFlags::default());
    }

    pub(super) fn switched(
        &mut self,
        pid: u32,
        tid: u32,
        time: Time,
        blocked: bool,
        batch: &mut UnwindBatch,
    ) {
        if let Some(stack) = self
            .unconfirmed
            .remove(&tid)
            .filter(|stack| stack.ended < time)
        {
            stack.add_to(batch);
        }
        let thread = std::mem::take(self.threads.entry(tid).or_default());
        if blocked && !thread.sampled {
            self.bare.insert(tid, (pid, time));
        } else {
            self.bare.remove(&tid);
        }
        self.recorded.insert(pid);
    }

    /// Takes in a sample of `sched_switch`.
    pub(super) fn sampled(&mut self, record: &PerfRecord<'_>, fields: &[u8]) {
        self.threads.entry(record.tid).or_default().sampled = true;
        let global = self.tracepoints.and_then(|it| it.current.int(fields));
        if let Some(global) = global.filter(|&global| global != u64::from(record.tid)) {
            self.our_tids.insert(global as u32, record.tid);
        }
    }

    /// The thread that a sample of `sched_waking` woke, if both threads are the game's. The kernel
    /// reports such a wake-up twice, to the events of each of them.
    pub(super) fn woke(&mut self, record: &PerfRecord<'_>, fields: &[u8]) -> Option<u32> {
        let tracepoints = self.tracepoints?;
        let mut tid = tracepoints.woken.int(fields)? as u32;
        if tracepoints.current.int(fields)? != u64::from(record.tid) {
            tid = *self.our_tids.get(&tid)?;
        }
        let thread = self.threads.get_mut(&tid)?;
        let is_news =
            self.recorded.contains(&record.pid) && !std::mem::replace(&mut thread.woken, true);
        is_news.then_some(tid)
    }

    /// Accepts the stacks of the threads that had not moved by `until`.
    pub(super) fn confirm(&mut self, until: Time, batch: &mut UnwindBatch) {
        for (_, stack) in self.unconfirmed.extract_if(|_, stack| stack.ended < until) {
            stack.add_to(batch);
        }
    }

    /// `until` is how far the context switches have been read.
    pub(super) fn look_at_long_waits(&mut self, until: Time, batch: &mut UnwindBatch) {
        self.confirm(until, batch);
        self.bare.retain(|&tid, &mut (pid, since)| {
            let least_fullness = match until.saturating_sub(since) {
                VERY_LONG_NS.. => 0.0,
                LONG_NS.. => 0.5,
                _ => return true,
            };
            if self.budget.fullness(until) <= least_fullness {
                return true;
            }
            self.budget.spend(until);
            self.unconfirmed
                .extend(self.blocked_stacks.read(pid, tid).map(|stack| (tid, stack)));
            false
        });
    }
}

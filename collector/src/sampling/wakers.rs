//! Picks out the wake-ups in which one thread of the game woke another.

use orbit_process::ProcessDir;
use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::WaitTracepoints;
use crate::perf::PerfRecord;

/// The kernel reports such a wake-up twice within this long, to the events of each thread.
const REPEAT_NS: u64 = 50_000;

#[derive(Default)]
pub(super) struct WakeFilter {
    /// The threads of the recording, each with its last wake-up's time and waker.
    threads: FxHashMap<u32, (u64, u32)>,
    /// Its processes. A wake-up from any other gets no stack.
    processes: FxHashSet<u32>,
    /// From a tracepoint's thread ids to ours, where we run in a PID namespace.
    our_tids: FxHashMap<u32, u32>,
}

impl WakeFilter {
    /// Starts to follow a running process.
    pub(super) fn attach(&mut self, pid: u32) {
        (ProcessDir::new(pid).threads().iter()).for_each(|thread| self.born(pid, thread.tid));
    }

    pub(super) fn born(&mut self, pid: u32, tid: u32) {
        self.processes.insert(pid);
        self.threads.entry(tid).or_default();
    }

    pub(super) fn exited(&mut self, pid: u32, tid: u32) {
        self.threads.remove(&tid);
        self.our_tids.retain(|_, ours| *ours != tid);
        if pid == tid {
            self.processes.remove(&pid);
        }
    }

    /// Takes in a sample of `sched_switch`.
    pub(super) fn blocked(&mut self, record: &PerfRecord<'_>, fields: &[u8], by: WaitTracepoints) {
        self.born(record.pid, record.tid);
        self.threads.insert(record.tid, Default::default());
        let global = by.current.int(fields);
        if let Some(global) = global.filter(|&global| global != u64::from(record.tid)) {
            self.our_tids.insert(global as u32, record.tid);
        }
    }

    /// The thread that a sample of `sched_waking` woke, if both threads are the game's and this is
    /// the first report.
    pub(super) fn woken(
        &mut self,
        record: &PerfRecord<'_>,
        fields: &[u8],
        by: WaitTracepoints,
    ) -> Option<u32> {
        let mut tid = by.woken.int(fields)? as u32;
        if by.current.int(fields)? != u64::from(record.tid) {
            tid = *self.our_tids.get(&tid)?;
        }
        let last = self.threads.get_mut(&tid)?;
        let (time, waker) = std::mem::replace(last, (record.time, record.tid));
        let is_repeat = waker == record.tid && record.time <= time + REPEAT_NS;
        (self.processes.contains(&record.pid) && !is_repeat).then_some(tid)
    }
}

//! Translates the thread ids of a game in a container to ours.

use std::sync::atomic::{AtomicU32, Ordering};

use rustc_hash::FxHashMap;

/// Above every id that the kernel gives out.
const FIRST_INVENTED_ID: u32 = 1 << 30;

/// A thread's id in each PID namespace from ours inwards. Empty if it is gone.
pub(super) fn namespace_ids(pid: u32, tid: u32) -> Vec<u32> {
    let status = std::fs::read(format!("/proc/{pid}/task/{tid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let ids = status
        .lines()
        .find_map(|line| line.strip_prefix("NSpid:"))
        .unwrap_or_default();
    // A thread that is being reaped shows zeros.
    ids.split_whitespace()
        .filter_map(|id| id.parse().ok())
        .filter(|id| *id != 0)
        .collect()
}

pub(super) struct ThreadIds {
    pid: u32,
    /// None if the process shares our namespace.
    own_pid: Option<u32>,
    ours_from_its: FxHashMap<u32, u32>,
    its_from_ours: FxHashMap<u32, u32>,
}

impl ThreadIds {
    pub(super) fn new(pid: u32, own_pid: u32) -> Self {
        let is_contained = own_pid != pid || namespace_ids(pid, pid).len() > 1;
        Self {
            pid,
            own_pid: is_contained.then_some(own_pid),
            ours_from_its: FxHashMap::default(),
            its_from_ours: FxHashMap::default(),
        }
    }

    pub(super) fn is_contained(&self) -> bool {
        self.own_pid.is_some()
    }

    /// Our id for a thread. One that exited before we could look it up gets an invented id.
    pub(super) fn translate(&mut self, tid: u32) -> u32 {
        static NEXT_INVENTED: AtomicU32 = AtomicU32::new(FIRST_INVENTED_ID);
        match self.own_pid {
            None => return tid,
            Some(own_pid) if own_pid == tid => return self.pid,
            Some(_) if !self.ours_from_its.contains_key(&tid) => self.look_at_new_threads(),
            Some(_) => {}
        }
        let invent = || NEXT_INVENTED.fetch_add(1, Ordering::Relaxed);
        *self.ours_from_its.entry(tid).or_insert_with(invent)
    }

    pub(super) fn is_invented(tid: u32) -> bool {
        tid >= FIRST_INVENTED_ID
    }

    /// The thread has exited, and its ids may be used again.
    pub(super) fn forget(&mut self, tid: u32) {
        if let Some(ours) = self.ours_from_its.remove(&tid) {
            self.its_from_ours.remove(&ours);
        }
    }

    fn look_at_new_threads(&mut self) {
        for ours in crate::perf::threads_of(self.pid) {
            if !self.its_from_ours.contains_key(&ours)
                && let Some(&its) = namespace_ids(self.pid, ours).last()
            {
                self.its_from_ours.insert(ours, its);
                self.ours_from_its.insert(its, ours);
            }
        }
    }
}

//! Translates the thread ids of a game in a container to ours.

use std::sync::atomic::{AtomicU32, Ordering};

use orbit_process::ProcessDir;
use rustc_hash::FxHashMap;

/// Above every id that the kernel gives out.
const FIRST_INVENTED_ID: u32 = 1 << 30;

pub(super) struct ThreadIds {
    pid: u32,
    /// None if the process shares our namespace.
    own_pid: Option<u32>,
    ours_from_its: FxHashMap<u32, u32>,
    its_from_ours: FxHashMap<u32, u32>,
}

impl ThreadIds {
    pub(super) fn new(pid: u32, own_pid: u32) -> Self {
        let is_contained =
            own_pid != pid || ProcessDir::new(pid).thread(pid).namespace_ids().len() > 1;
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
        for thread in ProcessDir::new(self.pid).threads() {
            let ours = thread.tid;
            if !self.its_from_ours.contains_key(&ours)
                && let Some(&its) = thread.namespace_ids().last()
            {
                self.its_from_ours.insert(ours, its);
                self.ours_from_its.insert(its, ours);
            }
        }
    }
}

//! Which processes have a session's events, going by its records of forks, programs and exits.

use orbit_process::ThreadDir;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{PerfData, PerfRecord};

#[derive(Default)]
pub(super) struct CoveredProcesses {
    /// By process, the threads that have the events. No set is empty.
    threads: FxHashMap<u32, FxHashSet<u32>>,
    /// Records were lost, so a process that is not listed may have the events all the same.
    pub has_gaps: bool,
}

impl CoveredProcesses {
    pub(super) fn covers(&self, pid: u32) -> bool {
        self.threads.contains_key(&pid)
    }

    /// Returns whether the thread is new.
    pub(super) fn add(&mut self, ThreadDir { pid, tid }: ThreadDir) -> bool {
        self.threads.entry(pid).or_default().insert(tid)
    }

    /// Takes in a record of a buffer that reports tasks. Returns whether it shows that a thread
    /// has the events twice: we attached to it in the instant before its fork was reported.
    pub(super) fn update(&mut self, record: &PerfRecord<'_>) -> bool {
        let &PerfRecord { pid, tid, .. } = record;
        match record.data {
            PerfData::Fork { .. } => return !self.add(ThreadDir { pid, tid }),
            // Whichever thread runs a new program becomes the first and only one.
            PerfData::Comm { exec: true, .. } => {
                _ = self.threads.insert(pid, FxHashSet::from_iter([tid]))
            }
            // The kernel also reports an exit when it ends the events of a privileged program.
            PerfData::Exit => {
                let threads = self.threads.get_mut(&pid);
                if threads.is_some_and(|threads| threads.remove(&tid) && threads.is_empty()) {
                    self.threads.remove(&pid);
                }
            }
            PerfData::Lost { .. } => self.has_gaps = true,
            _ => {}
        }
        false
    }
}

//! What the kernel's samples have shown already, so that the watcher adds only what they lack.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use orbit_capture::Time;
use parking_lot::Mutex;

/// Enough to reach back over the start of an overdue frame on a machine with many cores.
const MOST_RECENT_SAMPLES: usize = 4096;

#[derive(Default)]
pub(super) struct KernelCoverage {
    /// Since when the kernel has copied the stack of every wait. 0 if it does not now.
    copies_waits_since: AtomicU64,
    /// The thread and the time of the latest CPU samples.
    recent_samples: Mutex<VecDeque<(u32, Time)>>,
}

impl KernelCoverage {
    pub(super) fn set_copies_waits(&self, since: Option<Time>) {
        self.copies_waits_since.store(since.unwrap_or(0), Relaxed);
    }

    /// Whether a wait that began after `time` has a stack.
    pub(super) fn has_waits_after(&self, time: Time) -> bool {
        (1..=time).contains(&self.copies_waits_since.load(Relaxed))
    }

    pub(super) fn sampled(&self, tid: u32, time: Time) {
        let mut recent = self.recent_samples.lock();
        if recent.len() == MOST_RECENT_SAMPLES {
            recent.pop_front();
        }
        recent.push_back((tid, time));
    }

    pub(super) fn samples_since(&self, tid: u32, since: Time) -> u64 {
        let recent = self.recent_samples.lock();
        let later = recent.iter().rev().take_while(|(_, time)| *time >= since);
        later.filter(|(sampled, _)| *sampled == tid).count() as u64
    }
}

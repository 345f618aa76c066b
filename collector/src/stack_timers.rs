//! Passes the stack timers of each game from `rings`, which finds them, to `sampling`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use orbit_shared_mem::stack_timer::StackTimerReader;
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct StackTimerHandoff {
    is_wanted: AtomicBool,
    offered: Mutex<Vec<(u32, StackTimerReader)>>,
}

impl StackTimerHandoff {
    /// Until this is called, no game starts the thread that makes timers.
    pub(crate) fn want(&self) {
        self.is_wanted.store(true, Relaxed);
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed)
    }

    pub(crate) fn offer(&self, pid: u32, timers: StackTimerReader) {
        self.offered.lock().push((pid, timers));
    }

    pub(crate) fn take(&self) -> Vec<(u32, StackTimerReader)> {
        std::mem::take(&mut self.offered.lock())
    }
}

//! The collector's side: it asks for timers, and takes their samples.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::memory::RingMapping;
use crate::timer_area::{
    FREE, STACK_BYTES, StackTimerArea, StackTimerState, TimerSampleHeader, WRITTEN,
};

/// The timers of one process. Dropping it ends them.
pub struct StackTimerReader {
    /// It keeps `area` mapped.
    _mapping: Arc<RingMapping>,
    area: *const StackTimerArea,
    dropped: u32,
}

// SAFETY: the area is shared memory that any thread may use, and the mapping moves with the pointer.
unsafe impl Send for StackTimerReader {}

impl StackTimerReader {
    pub(crate) fn new(mapping: Arc<RingMapping>) -> io::Result<Self> {
        let area = mapping.stack_timer_area()?;
        Ok(Self {
            dropped: area.dropped.load(Relaxed),
            area,
            _mapping: mapping,
        })
    }

    fn area(&self) -> &StackTimerArea {
        // SAFETY: we hold the mapping, and any bytes are valid for the area.
        unsafe { &*self.area }
    }

    pub fn state(&self) -> StackTimerState {
        use StackTimerState::*;
        let word = self.area().state.load(Acquire);
        let mut known = [Serving, SignalInUse].into_iter();
        known.find(|it| *it as u32 == word).unwrap_or(NotStarted)
    }

    /// Replaces the list of threads that have timers. Those beyond the first 256 get none.
    pub fn request(&self, period_ns: u32, threads: impl IntoIterator<Item = u32>) {
        let area = self.area();
        area.period_ns.store(period_ns, Relaxed);
        let padded = threads.into_iter().chain(std::iter::repeat(0));
        for (place, tid) in area.threads.iter().zip(padded) {
            place.store(tid, Relaxed);
        }
        area.requests.fetch_add(1, Release);
        // SAFETY: waking reads and writes no memory.
        unsafe { libc::syscall(libc::SYS_futex, area.requests.as_ptr(), libc::FUTEX_WAKE, 1) };
    }

    /// Hands over each new sample, with its stack and whether that may go on beyond the copy. They
    /// come in no order, and nothing in them has been checked.
    pub fn drain(&self, mut visit: impl FnMut(TimerSampleHeader, Vec<u8>, bool)) {
        let slots = self.area().slots.iter();
        for slot in slots.filter(|slot| slot.state.load(Acquire) == WRITTEN) {
            // SAFETY: both lie in the mapping, and any bytes are valid for them. If the game breaks
            // the protocol and writes there meanwhile, we get wrong bytes.
            let (header, stack) = unsafe {
                let header = slot.header.get().read_volatile();
                let mut stack = vec![0; STACK_BYTES.min(header.stack_len as usize)];
                let from = slot.stack.get().cast::<u8>();
                from.copy_to_nonoverlapping(stack.as_mut_ptr(), stack.len());
                (header, stack)
            };
            slot.state.store(FREE, Release);
            let is_cut = stack.len() == STACK_BYTES;
            visit(header, stack, is_cut);
        }
    }

    /// How many samples found no free slot since the last call.
    pub fn take_dropped(&mut self) -> u32 {
        let total = self.area().dropped.load(Relaxed);
        total.wrapping_sub(std::mem::replace(&mut self.dropped, total))
    }
}

impl Drop for StackTimerReader {
    fn drop(&mut self) {
        self.request(0, []);
    }
}

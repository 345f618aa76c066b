//! The part of a ring through which [stack timers](crate::stack_timer) are asked for, and their samples
//! return.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::sync::atomic::AtomicU32;

/// By default it is ignored, so one that arrives after the handler has gone does no harm. Wine does
/// not use it, and debuggers pass it on without stopping.
pub const SIGNAL: c_int = libc::SIGURG;

/// The most threads of a process that have a timer at once.
pub(crate) const MOST_TIMERS: usize = 256;
/// The collector empties the slots every few milliseconds, and each core fills one a tick at most.
const SLOTS: usize = 64;
pub(crate) const STACK_BYTES: usize = (64 << 10) - 256;

/// The values of [`SampleSlot::state`].
pub(crate) const FREE: u32 = 0;
pub(crate) const WRITING: u32 = 1;
pub(crate) const WRITTEN: u32 = 2;

/// Whether a game takes requests for timers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackTimerState {
    /// It begins to at its first present.
    NotStarted = 0,
    Serving = 1,
    /// The game has a use of its own for [`SIGNAL`].
    SignalInUse = 2,
}

#[repr(C)]
pub(crate) struct StackTimerArea {
    /// Raised by the collector after it has changed `threads`. The game waits on it as a futex.
    pub(crate) requests: AtomicU32,
    /// Written by the collector: the CPU time between two samples of a thread.
    pub(crate) period_ns: AtomicU32,
    /// Written by the game: a [`StackTimerState`].
    pub(crate) state: AtomicU32,
    /// Written by the game: the samples that found no free slot.
    pub(crate) dropped: AtomicU32,
    /// Written by the collector: the threads that are to have timers, by the game's own ids, and
    /// zeros.
    pub(crate) threads: [AtomicU32; MOST_TIMERS],
    pub(crate) slots: [SampleSlot; SLOTS],
}

#[repr(C, align(8))]
pub(crate) struct SampleSlot {
    pub(crate) state: AtomicU32,
    _padding: u32,
    pub(crate) header: UnsafeCell<TimerSampleHeader>,
    pub(crate) stack: UnsafeCell<[u8; STACK_BYTES]>,
}

/// One sample, apart from the bytes of its stack.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct TimerSampleHeader {
    pub time_ns: u64,
    /// The thread's totals so far: its time in the kernel, as the ticks found it, and its page faults.
    pub kernel_ns: u64,
    pub page_faults: u64,
    /// In the game's own PID namespace.
    pub tid: u32,
    /// How many periods of CPU time have passed since the thread's last sample.
    pub periods: u32,
    pub is_32_bit: u32,
    pub(crate) stack_len: u32,
    /// In perf's order: ax, bx, cx, dx, si, di, bp, sp, ip, and r8 to r15.
    pub registers: [u64; 17],
}

// The layout is the same for 32- and 64-bit games.
const _: () = assert!(size_of::<TimerSampleHeader>() == 176);
const _: () = assert!(size_of::<StackTimerArea>() == 1040 + SLOTS * (184 + STACK_BYTES));

//! The caps on memory and CPU time. Both count the whole process, so tests take turns.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{panic, process, thread};

use parking_lot::{Mutex, MutexGuard};
use rustix::time::{ClockId, clock_gettime};

/// What one input may add to the heap. The inputs are small.
const MOST_BYTES: usize = 128 << 20;
/// Allocations fail from here on, which ends the process.
const MOST_BYTES_AT_ALL: usize = 2 << 30;
/// For one input, in an unoptimised build. Most take milliseconds.
const MOST_CPU_SECONDS: u64 = 10;

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static ROUND: AtomicU64 = AtomicU64::new(0);
/// In seconds of the process's CPU time.
static DEADLINE: AtomicU64 = AtomicU64::new(u64::MAX);
static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

// SAFETY: it passes each call on to the system's allocator, or reports a failure.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let held = HELD.fetch_add(layout.size(), Relaxed) + layout.size();
        PEAK.fetch_max(held, Relaxed);
        if held > MOST_BYTES_AT_ALL {
            give_up("asks for gigabytes");
        }
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the block came from `alloc`, and so from the system's allocator.
        unsafe { System.dealloc(block, layout) }
    }
}

fn give_up(why: &str) -> ! {
    // Not `eprintln!`, whose text the test runner would take with it.
    _ = writeln!(std::io::stderr(), "round {} {why}", ROUND.load(Relaxed));
    process::abort()
}

fn cpu_seconds() -> u64 {
    clock_gettime(ClockId::ProcessCPUTime).tv_sec as u64
}

pub(crate) fn last_panic() -> String {
    LAST_PANIC.lock().clone()
}

pub(crate) fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    static WATCH: Once = Once::new();
    WATCH.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let place = info.location().map(ToString::to_string);
            *LAST_PANIC.lock() = place.unwrap_or_default();
            print(info);
        }));
        thread::spawn(|| {
            while cpu_seconds() <= DEADLINE.load(Relaxed) {
                thread::sleep(Duration::from_millis(200));
            }
            give_up("takes too long");
        });
    });
    TURN.lock()
}

#[track_caller]
pub(crate) fn measure<T>(round: u64, work: impl FnOnce() -> T) -> T {
    struct ClearsDeadline;
    impl Drop for ClearsDeadline {
        fn drop(&mut self) {
            DEADLINE.store(u64::MAX, Relaxed);
        }
    }

    let (before, _watched) = (HELD.load(Relaxed), ClearsDeadline);
    PEAK.store(before, Relaxed);
    ROUND.store(round, Relaxed);
    DEADLINE.store(cpu_seconds() + MOST_CPU_SECONDS, Relaxed);
    let result = work();
    let added = PEAK.load(Relaxed) - before;
    assert!(added <= MOST_BYTES, "it took {} MiB", added >> 20);
    result
}

/// Runs a test's whole body, and fails it if it takes too much memory or CPU time.
#[track_caller]
pub fn within_caps<T>(work: impl FnOnce() -> T) -> T {
    let _turn = take_turn();
    measure(0, work)
}

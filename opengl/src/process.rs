//! What the whole process shares: the ring, the count of frames, and the switch that turns the
//! library off.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use orbit_shared_mem::opengl::kind;
use orbit_shared_mem::{Ring, RingKind, RingSetting};

static RING: OnceLock<Option<&'static Ring>> = OnceLock::new();
static HAS_FAULTED: AtomicBool = AtomicBool::new(false);
static SWAPS: AtomicU32 = AtomicU32::new(0);

/// Called once the game has a context, so that a program that draws nothing gets no ring.
pub(crate) fn create_ring() {
    RING.get_or_init(|| {
        // The library has its own copy of `std`, so this leaves a Rust game's hook alone.
        panic::set_hook(Box::new(|info| {
            if let Some(ring) = listener() {
                ring.write_reserved(kind::FAULT, &(), info.to_string().as_bytes());
            }
        }));
        Ring::create(RingKind::OpenGl).ok()
    });
}

/// The ring, if somebody is reading it.
#[inline]
pub(crate) fn listener() -> Option<&'static Ring> {
    RING.get()?.filter(|ring| ring.is_listening())
}

/// The ring, if its reader wants GPU times at present.
pub(crate) fn timing_listener() -> Option<&'static Ring> {
    listener().filter(|ring| ring.option(RingSetting::GpuTimingPaused).is_none())
}

/// Runs the library's own work. After a panic, which never reaches the game, it runs no more.
///
/// It is never inlined, so that the hooks that call it need no landing pads. A game's debug callback
/// may throw through them, with another unwinder than the one that is linked in here.
#[inline(never)]
pub(crate) fn contain<R>(work: impl FnOnce() -> Option<R>) -> Option<R> {
    if HAS_FAULTED.load(Relaxed) {
        return None;
    }
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        HAS_FAULTED.store(true, Relaxed);
        None
    })
}

/// The number of the frame that the game is drawing: 0 until its first swap.
pub(crate) fn frame() -> u32 {
    SWAPS.load(Relaxed)
}

pub(crate) fn count_swap() {
    SWAPS.fetch_add(1, Relaxed);
}

/// No lock is held during a call of the game's, so a thread waits only for a few instructions.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Remembers which reader has been told something that each needs to hear once.
pub(crate) struct OncePerReader(AtomicU32);

impl OncePerReader {
    pub(crate) const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    pub(crate) fn is_due(&self, ring: &Ring) -> bool {
        let reader = ring.generation();
        self.0.load(Relaxed) != reader && self.0.swap(reader, Relaxed) != reader
    }
}

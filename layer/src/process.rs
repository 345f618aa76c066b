//! What the whole process shares: the ring, and the switches that turn the layer off.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};

use orbit_shared_mem::vulkan::kind;
use orbit_shared_mem::{Ring, RingKind, RingSetting, now_ns};

static RING: OnceLock<Option<&'static Ring>> = OnceLock::new();
static FORKS: AtomicU32 = AtomicU32::new(0);
static FAULTED: AtomicBool = AtomicBool::new(false);
static FAULT: OnceLock<String> = OnceLock::new();

/// Prepares for faults and forks. The loader negotiates again for each instance.
pub(crate) fn prepare() {
    extern "C" fn forked() {
        FORKS.fetch_add(1, Relaxed);
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // The library has its own copy of `std`, so this leaves a Rust game's hook alone.
        panic::set_hook(Box::new(|info| drop(FAULT.set(info.to_string()))));
        // SAFETY: the handler is async-signal-safe, and the library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(forked)) };
    });
}

/// Called for the first device, not when the layer is loaded: under Wine, many processes load it
/// and never draw.
pub(crate) fn create_ring() {
    RING.get_or_init(|| Ring::create(RingKind::Vulkan).ok());
}

/// The ring, if somebody is reading it.
#[inline]
pub(crate) fn listener() -> Option<&'static Ring> {
    let ring = RING.get()?.filter(|ring| ring.is_listening())?;
    if has_faulted() {
        report_fault(ring);
        return None;
    }
    Some(ring)
}

/// Whether the reader of `ring` wants GPU work timed at present.
#[inline]
pub(crate) fn wants_gpu_times(ring: &&Ring) -> bool {
    ring.option(RingSetting::GpuTimingPaused).is_none()
}

#[cold]
fn report_fault(ring: &Ring) {
    static TOLD: AtomicU32 = AtomicU32::new(0);
    if TOLD.swap(ring.generation(), Relaxed) != ring.generation() {
        let reason = FAULT.get().map_or("", String::as_str);
        let reason = &reason.as_bytes()[..reason.len().min(1024)];
        ring.write_reserved(kind::FAULT, &now_ns(), reason);
    }
}

/// Differs between a process and the children that it forks.
#[inline]
pub(crate) fn forks() -> u32 {
    FORKS.load(Relaxed)
}

/// After a fault the layer measures and publishes nothing more. It still follows command buffers,
/// because the timestamps already recorded in them need a reset before each submit.
#[inline]
pub(crate) fn has_faulted() -> bool {
    FAULTED.load(Relaxed)
}

/// Runs the layer's own work, so that a panic switches the layer off and never reaches the game.
#[inline]
pub(crate) fn contain<R>(work: impl FnOnce() -> R) -> Option<R> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    outcome.inspect_err(|_| FAULTED.store(true, Relaxed)).ok()
}

/// Locks a mutex, even one that a fault has poisoned. The layer keeps to `std`'s mutex:
/// `parking_lot`'s shares a global table of waiters, which a fork in the game could leave locked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use orbit_shared_mem::{LaneEvent, ReadFrom, RingReader, RingSettings};

    use super::*;

    #[test]
    fn a_panic_switches_the_layer_off_and_each_reader_is_told_once() {
        create_ring();
        let ring = RING.get().unwrap().unwrap();
        let mut reader =
            RingReader::open(ring.fd(), ReadFrom::Now, &RingSettings::default()).unwrap();
        assert!(listener().is_some());

        let mutex = Mutex::new(1);
        let faulty = || assert_eq!(*lock(&mutex), 2, "a deliberate fault");
        assert_eq!(contain(faulty), None);
        assert!(listener().is_none() && listener().is_none());
        assert_eq!(contain(|| *lock(&mutex)), Some(1));

        let mut kinds = Vec::new();
        reader.drain(|_, event| {
            if let LaneEvent::Record(record) = event {
                kinds.push(record.kind);
            }
        });
        assert_eq!(kinds, [kind::FAULT]);
    }
}

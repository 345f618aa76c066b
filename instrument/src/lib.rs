//! Internal to Orbit, with no stable API: the in-game back end of Orbit.h and of user-space hooks.

#![allow(non_snake_case, reason = "the crate is named after its library file")]

mod api;
mod google;
mod hooks;

use std::sync::atomic::{AtomicPtr, Ordering};

use orbit_shared_mem::{Ring, RingKind};

static RING: AtomicPtr<Ring> = AtomicPtr::new(std::ptr::null_mut());

/// This library's ring, unless it could not be made.
#[inline(always)]
fn ring() -> Option<&'static Ring> {
    // SAFETY: the pointer is null or came from a `&'static Ring`.
    unsafe { RING.load(Ordering::Acquire).as_ref() }
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = library_loads;

extern "C" fn library_loads() {
    if ring().is_none()
        && let Ok(Ok(ring)) = std::panic::catch_unwind(|| Ring::create(RingKind::Instrument))
    {
        RING.store(std::ptr::from_ref(ring).cast_mut(), Ordering::Release);
        google::on_load();
        hooks::on_load();
    }
}

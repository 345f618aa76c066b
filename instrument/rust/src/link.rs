//! The connection to the back end. It has the layout and the section of the one in `Orbit.h`.

use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering};

use crate::Label;

#[derive(Clone, Copy, Debug)]
pub(crate) enum BackEndCall {
    StartAsync = 1,
    StopAsync,
    AsyncString,
    Signed,
    Unsigned,
    Real,
}

#[repr(C)]
pub(crate) struct BackEndFunctions {
    start: unsafe extern "C" fn(*const u8, usize, u32, u64),
    stop: extern "C" fn(),
    note: unsafe extern "C" fn(*const u8, usize, u32, u64, u32),
}

#[repr(C)]
struct BackEndLink {
    state: AtomicU64,
    listening: AtomicPtr<AtomicU32>,
    functions: AtomicPtr<BackEndFunctions>,
    nobody: AtomicU32,
}

#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = "orbit_link_v1"))]
static LINK: BackEndLink = BackEndLink {
    state: AtomicU64::new(0),
    listening: AtomicPtr::new((&raw const LINK.nobody).cast_mut()),
    functions: AtomicPtr::new(ptr::null_mut()),
    nobody: AtomicU32::new(0),
};

/// The back end's functions, while somebody records.
#[inline]
pub(crate) fn functions() -> Option<&'static BackEndFunctions> {
    // SAFETY: it points into `LINK`, or into the back end's ring, which is never unmapped.
    let listening = unsafe { &*LINK.listening.load(Ordering::Acquire) };
    // SAFETY: the back end, which is never unloaded, sets this before it changes `listening`.
    let functions = || unsafe { &*LINK.functions.load(Ordering::Relaxed) };
    (listening.load(Ordering::Relaxed) & 0x3fff_ffff != 0).then(functions)
}

/// Returns whether anybody records.
#[inline]
pub(crate) fn start(Label { text, color }: Label<'_>, group: u64) -> bool {
    let Some(functions) = functions() else {
        return false;
    };
    // SAFETY: the text is valid for its length.
    unsafe { (functions.start)(text.as_ptr(), text.len(), color.0, group) };
    true
}

#[inline]
pub(crate) fn stop() {
    if let Some(functions) = functions() {
        (functions.stop)();
    }
}

#[inline]
pub(crate) fn note(note: BackEndCall, Label { text, color }: Label<'_>, number: u64) {
    if let Some(functions) = functions() {
        // SAFETY: the text is valid for its length.
        unsafe { (functions.note)(text.as_ptr(), text.len(), color.0, number, note as u32) };
    }
}

#[cfg(all(target_os = "linux", not(target_feature = "crt-static"), not(miri)))]
mod constructor {
    use std::ffi::{c_char, c_int, c_void};

    use super::{BackEndLink, LINK, Ordering};

    const LAZY_BINDING: c_int = 1;

    unsafe extern "C" {
        fn secure_getenv(name: *const c_char) -> *const c_char;
        fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
        fn dlsym(library: *mut c_void, name: *const c_char) -> Option<extern "C" fn(&BackEndLink)>;
        safe fn dlerror() -> *const c_char;
    }

    #[used]
    #[unsafe(link_section = ".init_array.00101")]
    static CONSTRUCTOR: extern "C" fn() = connect;

    /// Loads the back end if the environment names it, as it does under `orbit record`.
    extern "C" fn connect() {
        // SAFETY: each string is a C string, and the back end's function has the declared type.
        unsafe {
            let path = secure_getenv(c"ORBIT_INSTRUMENT_LIBRARY".as_ptr());
            if !path.is_null() && *path != 0 {
                let library = Some(dlopen(path, LAZY_BINDING)).filter(|library| !library.is_null());
                match library.and_then(|library| dlsym(library, c"orbit_connect_v1".as_ptr())) {
                    Some(connect) => connect(&LINK),
                    None => _ = dlerror(),
                }
            }
        }
        LINK.state
            .store(u64::from_le_bytes(*b"OrbitLnk"), Ordering::Release);
    }
}

//! Serves programs that were built with the header of Google's Orbit. Each of their modules has a
//! table of functions for the profiler to fill in, and a function that returns its address.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicU32, Ordering};

use orbit_shared_mem::scopes::{GOOGLE_TABLES_VARIABLE, MAX_NAME, google_table_prefix};

use crate::api::{self, ApiCall};

type CText = *const c_char;
type GetTable = unsafe extern "C" fn() -> *mut GoogleApiTable;

#[repr(C)]
struct GoogleApiTable {
    enabled: AtomicU32,
    initialized: AtomicU32,
    functions: GoogleApiFunctions,
}

#[repr(C)]
struct GoogleApiFunctions {
    start: unsafe extern "C" fn(CText, u32, u64, u64),
    stop: extern "C" fn(),
    start_async: unsafe extern "C" fn(CText, u64, u32, u64),
    stop_async: extern "C" fn(u64),
    async_string: unsafe extern "C" fn(CText, u64, u32),
    track_int: unsafe extern "C" fn(CText, i32, u32),
    track_int64: unsafe extern "C" fn(CText, i64, u32),
    track_uint: unsafe extern "C" fn(CText, u32, u32),
    track_uint64: unsafe extern "C" fn(CText, u64, u32),
    track_float: unsafe extern "C" fn(CText, f32, u32),
    track_double: unsafe extern "C" fn(CText, f64, u32),
}

const _: () = assert!(size_of::<GoogleApiTable>() == 8 + 11 * size_of::<usize>());

/// The table stays enabled from now on: each function returns at once while nobody records.
///
/// # Safety
/// `get_table` is a module's `orbit_api_get_function_table_address_v2`.
#[unsafe(no_mangle)]
unsafe extern "C" fn orbit_connect_google_v2(get_table: GetTable) {
    // SAFETY: the caller's promise. The module calls no function until `initialized` is set.
    unsafe {
        let table = get_table();
        if (*table).initialized.load(Ordering::Acquire) == 0 {
            (&raw mut (*table).functions).write(GoogleApiFunctions {
                start,
                stop: api::stop,
                start_async,
                stop_async,
                async_string,
                track_int,
                track_int64,
                track_uint,
                track_uint64,
                track_float,
                track_double,
            });
            (*table).enabled.store(1, Ordering::Release);
            (*table).initialized.store(1, Ordering::Release);
        }
    }
}

/// Connects the modules that the launching recorder has named, before the program's `main`.
pub(crate) fn on_load() {
    // SAFETY: the call only reads the auxiliary vector.
    let is_setuid = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    if let Some(mut list) = std::env::var(GOOGLE_TABLES_VARIABLE)
        .ok()
        .filter(|_| !is_setuid)
    {
        // SAFETY: the callback expects a `String`, which outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(connect_if_listed), (&raw mut list).cast()) };
    }
}

unsafe extern "C" fn connect_if_listed(
    module: *mut libc::dl_phdr_info,
    _: usize,
    list: *mut c_void,
) -> c_int {
    // SAFETY: libc describes a loaded module, and passes on what `on_load` gave it.
    let (module, list) = unsafe { (&*module, &*list.cast::<String>()) };
    // SAFETY: the name is a C string, which is empty for the executable.
    let path = match unsafe { CStr::from_ptr(module.dlpi_name) }.to_bytes() {
        b"" => b"/proc/self/exe",
        path => path,
    };
    let Ok(file) = std::fs::metadata(OsStr::from_bytes(path)) else {
        return 0;
    };
    let prefix = google_table_prefix(&file);
    if let Some(address) = list
        .split(',')
        .find_map(|entry| entry.strip_prefix(&prefix)?.parse().ok())
    {
        let function = (module.dlpi_addr as usize).wrapping_add(address);
        // SAFETY: the recorder found the function at this address in this very file.
        unsafe { orbit_connect_google_v2(std::mem::transmute::<usize, GetTable>(function)) };
    }
    0
}

/// None while nobody records.
///
/// # Safety
/// `text` is null or a C string, as it is for every function below.
unsafe fn length(text: CText) -> Option<usize> {
    crate::ring().filter(|ring| ring.is_listening())?;
    Some(if text.is_null() {
        0
    } else {
        // SAFETY: the caller's promise.
        unsafe { libc::strnlen(text, MAX_NAME) }
    })
}

unsafe extern "C" fn start(name: CText, color: u32, group: u64, _caller: u64) {
    // SAFETY: the name is null or a C string of that length.
    unsafe { length(name).map(|length| api::start(name, length, color, group)) };
}

unsafe fn note(note: ApiCall, text: CText, color: u32, number: u64) {
    // SAFETY: the text is null or a C string of that length.
    unsafe { length(text).map(|length| api::note(text, length, color, number, note as u32)) };
}

unsafe extern "C" fn start_async(name: CText, id: u64, color: u32, _caller: u64) {
    // SAFETY: the name is null or a C string.
    unsafe { note(ApiCall::StartAsync, name, color, id) }
}

extern "C" fn stop_async(id: u64) {
    // SAFETY: the text is null.
    unsafe { note(ApiCall::StopAsync, std::ptr::null(), 0, id) }
}

macro_rules! notes {
    ($($function:ident($type:ty): $note:ident, $bits:expr;)*) => {$(
        unsafe extern "C" fn $function(text: CText, number: $type, color: u32) {
            let bits: fn($type) -> u64 = $bits;
            // SAFETY: the text is null or a C string.
            unsafe { note(ApiCall::$note, text, color, bits(number)) }
        }
    )*};
}

notes! {
    async_string(u64): AsyncString, u64::from;
    track_int(i32): Signed, |value| i64::from(value) as u64;
    track_int64(i64): Signed, i64::cast_unsigned;
    track_uint(u32): Unsigned, u64::from;
    track_uint64(u64): Unsigned, u64::from;
    track_float(f32): Real, |value| f64::from(value).to_bits();
    track_double(f64): Real, f64::to_bits;
}

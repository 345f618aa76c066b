//! The back end of `Orbit.h` and of the Rust crate.

use std::ffi::c_char;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use orbit_shared_mem::scopes::{self as records, MAX_NAME, ScopeGap, TimedId};
use orbit_shared_mem::{Ring, WriterLane, cycle_count};

/// `orbit_detail_functions` of the header.
#[repr(C)]
struct ApiFunctions {
    start: unsafe extern "C" fn(*const c_char, usize, u32, u64),
    stop: extern "C" fn(),
    note: unsafe extern "C" fn(*const c_char, usize, u32, u64, u32),
}

/// The start of the header's `orbit_detail_link`.
#[repr(C)]
struct ApiLink {
    _state: AtomicU64,
    listening: AtomicPtr<AtomicU32>,
    functions: AtomicPtr<ApiFunctions>,
}

/// The header's numbers for the calls that go through [`note`].
#[derive(Clone, Copy)]
pub(crate) enum ApiCall {
    StartAsync = 1,
    StopAsync,
    AsyncString,
    Signed,
    Unsigned,
    Real,
}

/// Connects one module. It is called by the module's constructor, or for a recorder that attaches.
#[unsafe(no_mangle)]
extern "C" fn orbit_connect_v1(link: &ApiLink) {
    static QUICK: ApiFunctions = ApiFunctions {
        start: start_quickly,
        stop: stop_quickly,
        note,
    };
    static PLAIN: ApiFunctions = ApiFunctions { start, stop, note };
    if let Some(ring) = crate::ring().filter(|_| link.functions.load(Relaxed).is_null()) {
        let functions = if ring.ticks_are_cycles() {
            &QUICK
        } else {
            &PLAIN
        };
        link.functions
            .store(ptr::from_ref(functions).cast_mut(), Release);
        link.listening
            .store(ptr::from_ref(ring.lease_word()).cast_mut(), Release);
    }
}

/// # Safety
/// `text` is null or valid for `length` bytes.
#[inline(always)]
unsafe fn bytes<'a>(text: *const c_char, length: usize) -> &'a [u8] {
    if text.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(text.cast(), length.min(MAX_NAME)) }
}

/// As [`start`], for a ring whose ticks are cycles. It needs no stack frame.
unsafe extern "C" fn start_quickly(name: *const c_char, length: usize, color: u32, group: u64) {
    if group == 0 && !name.is_null() {
        // SAFETY: the name is valid for its length.
        let text = unsafe { std::slice::from_raw_parts(name.cast(), length) };
        if WriterLane::try_write_quickly(records::START, color, cycle_count(), text) {
            return;
        }
    }
    // SAFETY: the name is null or valid for its length.
    unsafe { start(name, length, color, group) }
}

extern "C" fn stop_quickly() {
    if !WriterLane::try_write_quickly(records::STOP, 0, cycle_count(), &[]) {
        stop();
    }
}

/// # Safety
/// `name` is null or valid for `length` bytes.
#[inline(never)]
pub(crate) unsafe extern "C" fn start(name: *const c_char, length: usize, color: u32, group: u64) {
    let Some(ring) = crate::ring() else { return };
    let Some(lane) = ring.lane() else { return };
    // SAFETY: the caller's promise.
    let name = unsafe { bytes(name, length) };
    if group != 0 || lane.scratch().load(Relaxed) != 0 {
        return start_slowly(ring, lane, name, color, group);
    }
    if !lane.write_tagged(records::START, color, &ring.ticks(), name) {
        widen_gap(ring, lane, |gap| gap.opened += 1);
    }
}

#[inline(never)]
fn start_slowly(ring: &Ring, lane: WriterLane<'_>, name: &[u8], color: u32, id: u64) {
    let written = report_gap(ring, lane, |gap| lane.write(records::GAP, gap, &[]))
        && lane.write_tagged(
            records::START_IN_GROUP,
            color,
            &TimedId {
                ticks: ring.ticks(),
                id,
            },
            name,
        );
    if !written {
        widen_gap(ring, lane, |gap| gap.opened += 1);
    }
}

/// A stop may use the lane's reserved room, so that a scope whose start was recorded almost always
/// has its end recorded too.
#[inline(never)]
pub(crate) extern "C" fn stop() {
    let Some(ring) = crate::ring() else { return };
    let Some(lane) = ring.lane() else { return };
    if lane.scratch().load(Relaxed) != 0 {
        return stop_in_gap(ring, lane);
    }
    if !lane.write_reserved(records::STOP, &ring.ticks(), &[]) {
        widen_gap(ring, lane, |gap| gap.closed += 1);
    }
}

#[cold]
#[inline(never)]
fn stop_in_gap(ring: &Ring, lane: WriterLane<'_>) {
    if gap_of(ring, lane.scratch().load(Relaxed)).opened > 0 {
        // Its start was dropped, and the scope was counted as lost then.
        return widen_gap(ring, lane, |gap| gap.opened -= 1);
    }
    let written = report_gap(ring, lane, |gap| {
        lane.write_reserved(records::GAP, gap, &[])
    }) && lane.write_reserved(records::STOP, &ring.ticks(), &[]);
    if !written {
        widen_gap(ring, lane, |gap| gap.closed += 1);
    }
}

/// # Safety
/// `text` is null or valid for `length` bytes.
pub(crate) unsafe extern "C" fn note(
    text: *const c_char,
    length: usize,
    color: u32,
    id: u64,
    note: u32,
) {
    let Some(ring) = crate::ring() else { return };
    let Some(lane) = ring.lane() else { return };
    // SAFETY: the caller's promise.
    let text = unsafe { bytes(text, length) };
    let body = TimedId {
        ticks: ring.ticks(),
        id,
    };
    let kind = match note {
        _ if note == ApiCall::StopAsync as u32 => {
            lane.write_reserved(records::STOP_ASYNC, &body, &[]);
            return;
        }
        _ if note == ApiCall::StartAsync as u32 => records::START_ASYNC,
        _ if note == ApiCall::AsyncString as u32 => records::ASYNC_STRING,
        _ if note == ApiCall::Signed as u32 => records::VALUE_SIGNED,
        _ if note == ApiCall::Unsigned as u32 => records::VALUE_UNSIGNED,
        _ if note == ApiCall::Real as u32 => records::VALUE_REAL,
        // From a later header.
        _ => return,
    };
    lane.write_tagged(kind, color, &body, text);
}

/// A gap belongs to one reader. A later one never saw the scopes that it closes, so for that reader
/// it is empty.
fn gap_of(ring: &Ring, word: u64) -> ScopeGap {
    let word = if (word >> 32) as u32 == ring.generation() {
        word
    } else {
        0
    };
    ScopeGap {
        closed: (word >> 16) as u16 as u32,
        opened: word as u16 as u32,
    }
}

#[cold]
#[inline(never)]
fn widen_gap(ring: &Ring, lane: WriterLane<'_>, change: fn(&mut ScopeGap)) {
    let mut gap = gap_of(ring, lane.scratch().load(Relaxed));
    change(&mut gap);
    let counts = u64::from(gap.closed.min(0xffff) << 16 | gap.opened.min(0xffff));
    let word = if counts == 0 {
        0
    } else {
        u64::from(ring.generation()) << 32 | counts
    };
    lane.scratch().store(word, Relaxed);
}

/// Returns whether the reader now knows of the gap, if there is one.
fn report_gap(ring: &Ring, lane: WriterLane<'_>, write: impl FnOnce(&ScopeGap) -> bool) -> bool {
    if lane.scratch().load(Relaxed) == 0 {
        return true;
    }
    // Taken out first, so that a signal handler does not report it as well.
    let word = lane.scratch().swap(0, Relaxed);
    let gap = gap_of(ring, word);
    let is_known = gap == ScopeGap::default() || write(&gap);
    if !is_known {
        lane.scratch().store(word, Relaxed);
    }
    is_known
}

//! Times the calls that cause hitches, on the thread that makes them.

use std::cell::Cell;
use std::ffi::c_char;
use std::hint::black_box;
use std::slice;

use orbit_shared_mem::opengl::{CallRecord, Operand, SHORT_CALLS_PER_FRAME, SLOW_CALL_NS, kind};
use orbit_shared_mem::vulkan::MAX_TEXT;
use orbit_shared_mem::{Ring, now_ns};

use crate::process::{self, OncePerReader, contain, listener};
use crate::stubs::Invocation;

fn write(ring: &Ring, kind: u16, record: &CallRecord, call: &Invocation) {
    contain(|| Some(ring.write(kind, record, call.hook.names[0].to_bytes())));
}

/// Makes and records a call. Its start is published first, so that a capture shows one that hangs.
pub(crate) fn record(ring: &Ring, call: &Invocation, record: &mut CallRecord) -> u64 {
    write(ring, kind::CALL_ENTERED, record, call);
    let result = call.forward();
    record.end_ns = now_ns();
    write(ring, kind::CALL, record, call);
    result
}

/// For a call that a game makes seldom. With nobody listening, it does not even read the clock.
pub(crate) fn always(call: &Invocation, operand: Operand) -> u64 {
    match listener() {
        Some(ring) => record(ring, call, &mut CallRecord::new(now_ns(), operand)),
        None => call.forward(),
    }
}

fn if_slow_or(call: &Invocation, operand: Operand, is_wanted: fn(&Ring) -> bool) -> u64 {
    let Some(ring) = listener() else {
        return call.forward();
    };
    let mut record = CallRecord::new(now_ns(), operand);
    let result = call.forward();
    record.end_ns = now_ns();
    if record.end_ns.wrapping_sub(record.start_ns) >= SLOW_CALL_NS || is_wanted(ring) {
        write(ring, kind::CALL, &record, call);
    }
    result
}

/// For a question that is answered at once, unless it has to wait for a compiler or for the GPU.
pub(crate) fn if_slow(call: &Invocation, operand: Operand) -> u64 {
    if_slow_or(call, operand, |_| false)
}

/// For an upload or a map, of which some games make thousands in a frame.
pub(crate) fn frequent(call: &Invocation, operand: Operand) -> u64 {
    thread_local! {
        /// A frame, and the thread's short calls in it.
        static SHORT_CALLS: Cell<(u32, u32)> = const { Cell::new((0, 0)) };
    }
    static LEFT_OUT: OncePerReader = OncePerReader::new();
    if_slow_or(call, operand, |ring| {
        let ((frame, calls), now) = (SHORT_CALLS.get(), process::frame());
        let earlier = if frame == now { calls } else { 0 };
        SHORT_CALLS.set((now, earlier.saturating_add(1)));
        if earlier == SHORT_CALLS_PER_FRAME && LEFT_OUT.is_due(ring) {
            contain(|| Some(ring.write(kind::CALLS_LEFT_OUT, &(), &[])));
        }
        earlier < SHORT_CALLS_PER_FRAME
    })
}

/// For a call that asks whether the GPU is done, without waiting. `explain` knows a loop that spins
/// on such calls by this function's name in its samples, so it must stay on the stack.
#[inline(never)]
pub(crate) fn poll_gpu_status(call: &Invocation) -> u64 {
    black_box(if_slow(call, Operand::None))
}

/// The start of a text of `KHR_debug`, where a negative length means that it is terminated.
///
/// # Safety
/// A non-null `text` must be such a text, and live for `'a`.
pub(crate) unsafe fn debug_text<'a>(length: u32, text: usize) -> &'a [u8] {
    let text = text as *const c_char;
    if text.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise. As an unsigned number, a negative length is above the limit.
    unsafe { slice::from_raw_parts(text.cast(), libc::strnlen(text, MAX_TEXT.min(length as _))) }
}

fn publish_label(object: u32, label: &[u8]) {
    contain(|| Some(listener()?.write(kind::LABEL, &object, label)));
}

/// `glObjectLabel(type, object, length, text)`.
pub(crate) fn label(call: &Invocation) -> u64 {
    const SHADER_AND_PROGRAM: [u32; 2] = [0x82E1, 0x82E2];
    if SHADER_AND_PROGRAM.contains(&call.int(0)) {
        // SAFETY: these are the label's length and text.
        publish_label(call.int(1), unsafe {
            debug_text(call.int(2), call.words[3])
        });
    }
    call.forward()
}

/// `glCreateProgram` or `glCreateShader`, which may give out the name of a deleted object again.
pub(crate) fn create_object(call: &Invocation) -> u64 {
    let object = call.forward();
    publish_label(object as u32, &[]);
    object
}

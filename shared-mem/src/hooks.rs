//! What the collector and the in-game half of user-space hooks agree on.
//!
//! ```text
//! function:   jmp trampoline            written over its first five bytes
//! trampoline: call [entry]              records ENTER, and swaps the return address for a stub's
//!             the displaced instructions
//!             jmp function + their length
//! stub:       call exit                 records RETURN
//!             jmp [original]
//! ```
//!
//! Each distinct return address gets a stub of its own, for good. Returning therefore depends on no
//! per-thread state that `longjmp`, an exception, a fibre or a fork could put out of step.
//!
//! A *slot* is the stack address of a call's return address, and identifies the call.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// A hooked function was called. Tag: its [`Trampoline::tag`]. Words: ticks, slot, return address.
pub const ENTER: u16 = 0x100;
/// As [`ENTER`], by a jump from the hooked function that holds the slot.
pub const TAIL_ENTER: u16 = 0x101;
/// Every call that holds the slot returned. Words: ticks, slot.
pub const RETURN: u16 = 0x102;
/// `longjmp` or an exception moves the stack pointer. Words: ticks, from, to.
pub const LANDING: u16 = 0x103;
/// A call went untimed because no stub was free. No words.
pub const UNTIMED: u16 = 0x104;

/// Values of [`Trampoline::tag`].
pub mod tag {
    /// The trampoline records nothing.
    pub const OFF: u32 = 0;
    /// The dynamic loader has changed the set of libraries.
    pub const LOADER: u32 = 1;
    /// The next instruction is `mov rsp, rcx`.
    pub const LANDING_RCX: u32 = 2;
    /// The next instruction is `mov rsp, r8`.
    pub const LANDING_R8: u32 = 3;
    /// This and higher values stand for functions.
    pub const FIRST_FUNCTION: u32 = 16;
    /// Set for a function of the C library, which writing a record may itself call.
    pub const IN_LIBC: u32 = 1 << 31;
}

/// The number of return stubs, and so of places from which hooked functions can be called.
pub const STUBS: usize = 1 << 15;
pub const STUB_BYTES: usize = 16;

/// The exported `extern "C" fn() -> *mut Directory`, which is null where hooks cannot work.
pub const PREPARE: &std::ffi::CStr = c"orbit_hooks_prepare_v1";

/// The name of the memfd in [`HookDirectory::originals_fd`].
pub const ORIGINALS: &std::ffi::CStr = c"orbit-return-addresses";

/// Names the abstract socket to which a launched program connects. It sends [`GATE_STARTED`] or
/// [`GATE_LOADED`], and goes on once the collector closes the connection.
pub const GATE_VARIABLE: &std::ffi::CStr = c"ORBIT_HOOKS_GATE";
pub const GATE_STARTED: u8 = b'S';
pub const GATE_LOADED: u8 = b'L';

/// Lives in the game, where it outlasts each collector.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct HookDirectory {
    /// What trampolines call. The game writes this and the next four.
    pub entry: u64,
    /// The first stub.
    pub stubs: u64,
    /// The return address of each stub, as a `u64`; 0 for a free one.
    pub originals: u64,
    /// A memfd that holds the same table, and that a collector can read after the game has exited.
    pub originals_fd: u64,
    /// Whether a collector was reading the ring at the last [`PREPARE`].
    pub is_heard: u64,
    /// The gate's name, padded with zeros. Either side writes it.
    pub gate: [u8; 64],
    /// The arrays of [`Trampoline`]s that collectors have mapped, up to the first 0.
    pub arenas: [u64; 243],
}

/// Only collectors write a trampoline, and never change its code: a thread may rest in it for any
/// length of time.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, Immutable, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Trampoline {
    /// The patched address; 0 for a free trampoline.
    pub site: u64,
    /// [`HookDirectory::entry`].
    pub entry: u64,
    pub tag: u32,
    /// The bytes that the jump replaces.
    pub original: [u8; 5],
    pub padding: [u8; 7],
    /// Begins with `call [entry]`.
    pub code: [u8; 96],
}

impl Trampoline {
    /// The length of `call [entry]`.
    const CALL_BYTES: usize = 6;
    /// Where in the trampoline that call returns to.
    pub const RETURN_OFFSET: usize = std::mem::offset_of!(Self, code) + Self::CALL_BYTES;
}

const _: () = assert!(size_of::<HookDirectory>() == 2048 && size_of::<Trampoline>() == 128);

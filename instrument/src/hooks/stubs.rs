//! The table of return stubs, and the link to the assembly in `stubs.s`.

use std::arch::{asm, global_asm};
use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use orbit_shared_mem::hooks::{self as protocol, STUB_BYTES, STUBS, Trampoline};
use orbit_shared_mem::{Ring, raw};

use super::{HookThreadState, on_entry, on_return};

/// The start of the registers that the assembly saves.
#[repr(C)]
pub(super) struct SavedRegisters {
    pub(super) rcx: u64,
    pub(super) r8: u64,
}

#[repr(C, align(4096))]
struct Originals([AtomicU64; STUBS]);

/// Where each stub jumps to. An entry is written once.
static ORIGINALS: Originals = Originals([const { AtomicU64::new(0) }; STUBS]);

/// How many entries a look-up tries before it gives the table up as full.
const PROBES: usize = 64;

/// Set before any hook is in place.
static mut SHORTCUT: raw::Shortcut = raw::Shortcut {
    lease: ptr::null(),
    news: ptr::null(),
    offset_mask: 0,
};

const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
const HASH_SHIFT: u32 = 64 - STUBS.ilog2();

global_asm!(
    include_str!("stubs.s"),
    on_entry = sym on_entry,
    on_return = sym on_return,
    originals = sym ORIGINALS,
    shortcut = sym SHORTCUT,
    lease = const offset_of!(raw::Shortcut, lease),
    reader = const offset_of!(raw::Shortcut, news),
    offset_mask = const offset_of!(raw::Shortcut, offset_mask),
    lease_mask = const raw::LEASE_MASK,
    published = const raw::PUBLISHED,
    records = const raw::RECORDS,
    head = const raw::HEAD,
    limit = const raw::LIMIT,
    news = const raw::NEWS,
    is_writing = const raw::IS_WRITING,
    enter = const protocol::ENTER,
    leave = const protocol::RETURN,
    link_to_tag = const Trampoline::RETURN_OFFSET - offset_of!(Trampoline, tag),
    first_function = const protocol::tag::FIRST_FUNCTION,
    hash_factor = const HASH_FACTOR,
    hash_shift = const HASH_SHIFT,
    probes = const PROBES,
    stubs = const STUBS,
    stub_bytes = const STUB_BYTES,
    activity = const offset_of!(HookThreadState, activity),
    thread_bytes = const size_of::<HookThreadState>(),
    options(att_syntax),
);

unsafe extern "C" {
    fn orbit_hook_entry();
    fn orbit_hook_stubs();
}

/// The address that trampolines call.
///
/// # Safety
/// No thread may be in a hook yet.
pub(super) unsafe fn entry(ring: &Ring) -> u64 {
    // SAFETY: only hooks read it.
    unsafe { SHORTCUT = ring.shortcut() };
    orbit_hook_entry as *const () as u64
}

pub(super) fn first() -> u64 {
    orbit_hook_stubs as *const () as u64
}

pub(super) fn originals() -> u64 {
    &raw const ORIGINALS as u64
}

/// `thread_local!` goes through `__tls_get_addr`, which may call a hooked `malloc`.
pub(super) fn thread_state<'thread>() -> &'thread HookThreadState {
    let state: *const HookThreadState;
    // SAFETY: this is the ABI's sequence for an initial-exec variable, whose zeros are a valid
    // `HookThreadState`. That type is not `Sync`, so the reference stays on this thread.
    unsafe {
        asm!(
            "mov {0}, qword ptr fs:0",
            "add {0}, qword ptr [rip + orbit_hook_thread@gottpoff]",
            out(reg) state,
            options(nostack, pure, readonly),
        );
        &*state
    }
}

pub(super) fn contains(address: u64) -> bool {
    address.wrapping_sub(first()) < (STUBS * STUB_BYTES) as u64
}

/// The stub that returns to `caller`, which is assigned on first use.
pub(super) fn returning_to(caller: u64) -> Option<u64> {
    // Fibre libraries start a fibre with a return address of 0, which marks a free entry here.
    if caller == 0 {
        return None;
    }
    let home = (caller.wrapping_mul(HASH_FACTOR) >> HASH_SHIFT) as usize;
    let index = (home..home + PROBES).map(|at| at % STUBS).find(|&index| {
        let original = &ORIGINALS.0[index];
        match original.load(Relaxed) {
            0 => original
                .compare_exchange(0, caller, Relaxed, Relaxed)
                .err()
                .is_none_or(|won| won == caller),
            taken => taken == caller,
        }
    })?;
    Some(first() + (index * STUB_BYTES) as u64)
}

/// Moves the table, while it is still empty, into a memfd. A forked child goes on sharing it, which
/// is harmless: an entry says nothing about the process that wrote it.
pub(super) fn share_originals() -> Option<libc::c_int> {
    const BYTES: usize = size_of::<Originals>();
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // SAFETY: the mapping replaces exactly the pages of `ORIGINALS`, zeros with zeros, and the seals
    // keep it from shrinking. The descriptor is ours.
    unsafe {
        let fd = libc::memfd_create(protocol::ORIGINALS.as_ptr(), flags);
        if fd < 0 {
            return None;
        }
        let shared = libc::ftruncate(fd, BYTES as libc::off_t) == 0
            && libc::fcntl(
                fd,
                libc::F_ADD_SEALS,
                libc::F_SEAL_SHRINK | libc::F_SEAL_SEAL,
            ) == 0
            && libc::mmap(
                originals() as *mut libc::c_void,
                BYTES,
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_SHARED | libc::MAP_FIXED,
                fd,
                0,
            ) != libc::MAP_FAILED;
        if !shared {
            libc::close(fd);
        }
        shared.then_some(fd)
    }
}

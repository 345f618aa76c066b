//! The assembly between the game and the handlers, and the table of return stubs.

use std::arch::{asm, global_asm};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use orbit_shared_mem::hooks::{self as protocol, STUB_BYTES, STUBS};

use super::{ThreadState, on_entry, on_return};

/// The start of the registers that the assembly saves.
#[repr(C)]
pub(super) struct Saved {
    pub(super) rcx: u64,
    pub(super) r8: u64,
}

#[repr(C, align(4096))]
struct Originals([AtomicU64; STUBS]);

/// Where each stub jumps to. An entry is written once.
static ORIGINALS: Originals = Originals([const { AtomicU64::new(0) }; STUBS]);

/// How many entries a look-up tries before it gives the table up as full.
const PROBES: usize = 64;

// Every register is kept, not just those of arguments and results: gcc's callers rely on whichever
// ones they can see the callee leave alone (-fipa-ra), and Windows code has another convention.
// The handlers use only SSE, which leaves x87 and the upper halves of vector registers as they are.
global_asm!(
    r"
    .macro orbit_hook_bridge name, quick, thorough
    .p2align 4
    .globl \name
    .hidden \name
    .type \name, @function
    \name:
    .cfi_startproc
        push %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov %rsp, %rbp
        .cfi_def_cfa_register %rbp
        .irp register, rax, rdx, rsi, rdi, r9, r10, r11, r8, rcx
            push %\register
        .endr
        sub $256, %rsp
        and $-16, %rsp
        .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
            movaps %xmm\n, 16 * \n(%rsp)
        .endr
        lea -72(%rbp), %rdi
        lea 8(%rbp), %rsi
        call \quick
        test %al, %al
        jnz 3f
    2:  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
            movaps 16 * \n(%rsp), %xmm\n
        .endr
        lea -72(%rbp), %rsp
        .irp register, rcx, r8, r11, r10, r9, rdi, rsi, rdx, rax
            pop %\register
        .endr
        .cfi_remember_state
        pop %rbp
        .cfi_def_cfa %rsp, 8
        .cfi_restore %rbp
        ret
    3:  .cfi_restore_state
        # x87, SSE, AVX and AVX-512 state takes 2688 bytes, and its header must start as zeros.
        sub $2688, %rsp
        and $-64, %rsp
        .irp n, 0, 1, 2, 3, 4, 5, 6, 7
            movq $0, 512 + 8 * \n(%rsp)
        .endr
        mov $0xe7, %eax
        xor %edx, %edx
        xsave64 (%rsp)
        lea -72(%rbp), %rdi
        lea 8(%rbp), %rsi
        call \thorough
        mov $0xe7, %eax
        xor %edx, %edx
        xrstor64 (%rsp)
        lea -328(%rbp), %rsp
        and $-16, %rsp
        jmp 2b
    .cfi_endproc
    .size \name, . - \name
    .endm

    .pushsection .text
    orbit_hook_bridge orbit_hook_entry, {enter}, {enter_thoroughly}
    orbit_hook_bridge orbit_hook_return, {leave}, {leave_thoroughly}

    # To an unwinder a stub is a frame of no size, whose return address is its jump's target.
    .p2align 4
    .cfi_startproc simple
    # libgcc tells frames apart by their CFA, so a stub's must differ from its callee's.
    .cfi_def_cfa %rsp, 4
    # rsp = rsp + 0
    .cfi_escape 0x16, 7, 2, 0x77, 0
    # stub = rip & -16; rip = *(stub + 11 + *(u32 *)(stub + 7))
    .cfi_escape 0x16, 16, 14, 0x80, 0, 0x09, 0xf0, 0x1a, 0x12, 0x23, 7, 0x94, 4, 0x22, 0x23, 11, 0x06
    # Unwinders look up the byte before a return address.
    .fill {stub_bytes}, 1, 0xcc
    .globl orbit_hook_stubs
    .hidden orbit_hook_stubs
    .type orbit_hook_stubs, @function
    orbit_hook_stubs:
    .set .Lorbit_stub, 0
    .rept {stubs}
        call orbit_hook_return
        jmp *{originals} + 8 * .Lorbit_stub(%rip)
        .fill {stub_bytes} - 11, 1, 0xcc
        .set .Lorbit_stub, .Lorbit_stub + 1
    .endr
    .cfi_endproc
    .size orbit_hook_stubs, . - orbit_hook_stubs
    .popsection

    .pushsection .tbss
    .p2align 3
    .globl orbit_hook_thread
    .hidden orbit_hook_thread
    orbit_hook_thread: .zero {thread_bytes}
    .popsection
    ",
    enter = sym on_entry::<false>,
    enter_thoroughly = sym on_entry::<true>,
    leave = sym on_return::<false>,
    leave_thoroughly = sym on_return::<true>,
    originals = sym ORIGINALS,
    stubs = const STUBS,
    stub_bytes = const STUB_BYTES,
    thread_bytes = const size_of::<ThreadState>(),
    options(att_syntax),
);

unsafe extern "C" {
    fn orbit_hook_entry();
    fn orbit_hook_stubs();
}

pub(super) fn entry() -> u64 {
    orbit_hook_entry as *const () as u64
}

pub(super) fn first() -> u64 {
    orbit_hook_stubs as *const () as u64
}

pub(super) fn originals() -> u64 {
    &raw const ORIGINALS as u64
}

/// `thread_local!` goes through `__tls_get_addr`, which may call a hooked `malloc`.
#[inline(always)]
pub(super) fn thread_state<'thread>() -> &'thread ThreadState {
    let state: *const ThreadState;
    // SAFETY: this is the ABI's sequence for an initial-exec variable, whose zeros are a valid
    // `ThreadState`. That type is not `Sync`, so the reference stays on this thread.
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

#[inline(always)]
pub(super) fn contains(address: u64) -> bool {
    address.wrapping_sub(first()) < (STUBS * STUB_BYTES) as u64
}

/// The stub that returns to `caller`, which is assigned on first use.
#[inline(always)]
pub(super) fn returning_to(caller: u64) -> Option<u64> {
    // Fibre libraries start a fibre with a return address of 0, which marks a free entry here.
    if caller == 0 {
        return None;
    }
    let home = (caller.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - STUBS.ilog2())) as usize;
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

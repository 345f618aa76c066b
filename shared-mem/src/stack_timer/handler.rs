//! The signal handler, which may run at any instruction of any thread of the game.

use std::ffi::{c_int, c_long, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::timer_area::{FREE, STACK_BYTES, StackTimerArea, TimerSampleHeader, WRITING, WRITTEN};

/// Where samples go. It is set before the handler is installed.
pub(super) static AREA: AtomicPtr<StackTimerArea> = AtomicPtr::new(std::ptr::null_mut());

/// The start of a `siginfo_t` that a timer sent. The `libc` crate has no access to its overrun.
#[repr(C)]
struct TimerSignal {
    number: c_int,
    error: c_int,
    code: c_int,
    /// It is aligned as the union in `siginfo_t` is.
    timer: TimerFields,
}

#[repr(C)]
struct TimerFields {
    id: c_int,
    overrun: c_int,
    /// We give each timer the address of the area.
    value: *mut StackTimerArea,
}

const STACK_POINTER: usize = 7;
/// The calling thread's CPU clocks that count whole ticks, by what the thread was running at each.
const USER_AND_KERNEL_TICKS: libc::clockid_t = -4;
const USER_TICKS: libc::clockid_t = -3;

pub(super) unsafe extern "C" fn take_sample(
    _: c_int,
    signal: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: with `SA_SIGINFO`, the kernel passes both. `TimerSignal` is the start of the first.
    let (signal, context) = unsafe { (&*signal.cast::<TimerSignal>(), &*context.cast()) };
    let area = AREA.load(Acquire);
    if signal.code != libc::SI_TIMER || signal.timer.value != area {
        return;
    }
    // SAFETY: the area is part of a ring, and the game never unmaps one.
    let area = unsafe { &*area };
    let mut slots = area.slots.iter();
    let Some(slot) = slots.find(|it| {
        let claimed = it.state.compare_exchange(FREE, WRITING, Acquire, Relaxed);
        claimed.is_ok()
    }) else {
        area.dropped.fetch_add(1, Relaxed);
        return;
    };

    let registers = registers(context);
    let span = |start: *mut c_void| libc::iovec {
        iov_base: start,
        iov_len: STACK_BYTES,
    };
    let (to, from) = (
        span(slot.stack.get().cast()),
        span(registers[STACK_POINTER] as usize as *mut c_void),
    );
    // SAFETY: `rusage` is plain integers, for which zero is valid. The kernel writes only to it and to
    // the slot, which is ours until it is marked as written. Unlike `memcpy`, `process_vm_readv` stops
    // without a fault where the stack ends.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        let thread = libc::RUSAGE_THREAD as usize;
        system_call(libc::SYS_getrusage, [thread, &raw mut usage as _, 0, 0, 0]);
        let tid = system_call(libc::SYS_gettid, [0; 5]);
        let arguments = [tid as _, &raw const to as _, 1, &raw const from as _, 1];
        let copied = system_call(libc::SYS_process_vm_readv, arguments);
        slot.header.get().write(TimerSampleHeader {
            time_ns: read_clock(libc::CLOCK_MONOTONIC),
            kernel_ns: read_clock(USER_AND_KERNEL_TICKS).saturating_sub(read_clock(USER_TICKS)),
            page_faults: usage.ru_minflt as u64 + usage.ru_majflt as u64,
            tid: tid as u32,
            periods: signal.timer.overrun as u32 + 1,
            is_32_bit: (usize::BITS == 32).into(),
            stack_len: copied.max(0) as u32,
            registers,
        });
    }
    slot.state.store(WRITTEN, Release);
}

fn read_clock(clock: libc::clockid_t) -> u64 {
    // SAFETY: `timespec` is plain integers, for which zero is valid, and the kernel writes only to it.
    unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        system_call(
            libc::SYS_clock_gettime,
            [clock as _, &raw mut time as _, 0, 0, 0],
        );
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }
}

#[cfg(target_arch = "x86_64")]
fn registers(context: &libc::ucontext_t) -> [u64; 17] {
    use libc::*;
    let order = [
        REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_RIP, REG_R8,
        REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
    ];
    order.map(|index| context.uc_mcontext.gregs[index as usize] as u64)
}

#[cfg(target_arch = "x86")]
fn registers(context: &libc::ucontext_t) -> [u64; 17] {
    use libc::*;
    let order = [
        REG_EAX, REG_EBX, REG_ECX, REG_EDX, REG_ESI, REG_EDI, REG_EBP, REG_ESP, REG_EIP,
    ];
    let value = |index: &c_int| context.uc_mcontext.gregs[*index as usize] as u32;
    std::array::from_fn(|register| order.get(register).map_or(0, value).into())
}

/// A system call whose sixth argument is 0. It does without libc, whose `errno` is out of reach
/// while Wine has the thread pointer aimed at a 32-bit Windows program's data.
///
/// # Safety
/// The arguments must be valid for the call.
#[cfg(target_arch = "x86_64")]
unsafe fn system_call(number: c_long, [a, b, c, d, e]: [usize; 5]) -> c_long {
    let result;
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the arguments.
    unsafe {
        std::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") 0_usize,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// A system call whose sixth argument is 0.
///
/// # Safety
/// The arguments must be valid for the call.
#[cfg(target_arch = "x86")]
unsafe fn system_call(number: c_long, [a, b, c, d, e]: [usize; 5]) -> c_long {
    let _errno = crate::memory::KeepErrno::new();
    // SAFETY: the caller's promise.
    unsafe { libc::syscall(number, a, b, c, d, e, 0_usize) }
}

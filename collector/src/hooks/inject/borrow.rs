//! Makes a thread of another process run system calls and functions for us.
//!
//! Whatever it runs ends in `rt_sigreturn` on a signal frame that holds the thread's own state. We
//! normally step in before that; if we die first, the thread still finds its way back.

use std::ops::Range;
use std::time::{Duration, Instant};

use libc::user_regs_struct;
use orbit_symbols::MapEntry;
use zerocopy::IntoBytes;

use super::process::RemoteProcess;
use super::ptrace::{self, StoppedThread};
use crate::hooks::HookError;
use crate::hooks::libraries::{file_name, is_library, libraries};

const PAGE: u64 = 4096;
const RED_ZONE: u64 = 128;
const STACK_BYTES: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

const SYSCALL_RET: [u8; 3] = [0x0f, 0x05, 0xc3];
/// `mov rax, 15; syscall`
const SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];
/// `mov rbx, rsp; mov rsp, r10; call r11; mov rsp, rbx; mov rdi, rax`, on a stack of our own since
/// the thread's may be a fibre's small one.
const CALL: [u8; 15] = [
    0x48, 0x89, 0xe3, 0x4c, 0x89, 0xd4, 0x41, 0xff, 0xd3, 0x48, 0x89, 0xdc, 0x48, 0x89, 0xc7,
];

/// What the borrowed thread is to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::hooks) enum InjectedWork {
    /// Only what a signal handler could, so any thread will do.
    SignalSafe,
    /// Code that may allocate and take libc's locks.
    Anything,
}

/// Lends a thread to `job` while the others run on.
pub(in crate::hooks) fn borrow_thread<T: Send>(
    process: &RemoteProcess,
    work: InjectedWork,
    job: impl FnOnce(&mut BorrowedThread) -> Result<T, HookError> + Send,
) -> Result<T, HookError> {
    ptrace::as_tracer(|| {
        let maps = process.maps()?;
        let gadgets = Gadgets::find(process, &maps)?;
        let tracee = pick_thread(process, &maps, work)?;
        process.check_unchanged()?;
        let mut thread = BorrowedThread::new(process, tracee, gadgets)?;
        let result = job(&mut thread);
        // After a timeout the thread is still running our call, and restores itself.
        if !matches!(result, Err(HookError::Timeout(_))) {
            thread.give_back()?;
        }
        result
    })
}

fn pick_thread<'a>(
    process: &'a RemoteProcess,
    maps: &[MapEntry],
    work: InjectedWork,
) -> Result<StoppedThread<'a>, HookError> {
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        let mut alive = false;
        // The newest thread is tried first, since the main thread is the likeliest to be making a
        // frame.
        for thread in process.threads().into_iter().rev() {
            let tracee = match StoppedThread::stop(process, thread) {
                Err(HookError::Gone) => continue,
                other => other?,
            };
            alive = true;
            // Neither the allocator nor the loader makes a timed wait.
            if work == InjectedWork::SignalSafe
                || tracee.is_in_timed_wait()
                || holds_no_lock(&tracee.registers()?, maps)
            {
                return Ok(tracee);
            }
        }
        if !alive {
            return Err(HookError::Gone);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Err(HookError::Timeout("a thread to come out of the C library"))
}

/// Whether the thread is at a point where it cannot be inside the allocator or the loader.
fn holds_no_lock(registers: &user_regs_struct, maps: &[MapEntry]) -> bool {
    use libc::*;
    let Some(mapping) = maps
        .iter()
        .find(|entry| (entry.start..entry.end).contains(&registers.rip))
    else {
        return false;
    };
    let name = file_name(mapping);
    if is_library(&name, "ld") {
        return false;
    }
    let call = registers.orig_rax as i64;
    if call == SYS_futex {
        // libc's own locks use FUTEX_WAIT with no timeout. Condition variables, semaphores and joins
        // use FUTEX_WAIT_BITSET.
        let operation = registers.rsi as i32 & 0x7f;
        let has_timeout = operation == FUTEX_WAIT && registers.r10 != 0;
        return operation == FUTEX_WAIT_BITSET || has_timeout || !is_library(&name, "libc");
    }
    let sleeps = [
        SYS_nanosleep,
        SYS_clock_nanosleep,
        SYS_restart_syscall,
        SYS_pause,
        SYS_sched_yield,
    ];
    let polls = [
        SYS_poll,
        SYS_ppoll,
        SYS_select,
        SYS_pselect6,
        SYS_epoll_wait,
        SYS_epoll_pwait,
    ];
    let transfers = [
        SYS_read,
        SYS_write,
        SYS_recvfrom,
        SYS_recvmsg,
        SYS_accept,
        SYS_accept4,
        SYS_ioctl,
    ];
    let waits = [
        SYS_wait4,
        SYS_waitid,
        SYS_rt_sigsuspend,
        SYS_rt_sigtimedwait,
    ];
    let is_blocked = [&sleeps[..], &polls, &transfers, &waits]
        .concat()
        .contains(&call);
    // Code in anonymous memory may be a hook's trampoline, reached from the middle of `malloc`.
    let may_allocate = name.is_empty()
        || name.contains("alloc")
        || ["libc", "libpthread", "libdl"]
            .iter()
            .any(|stem| is_library(&name, stem));
    is_blocked || !may_allocate
}

/// The addresses of two instruction sequences in the process's C library. With them a thread can
/// make system calls for us before we have any code of our own in the process.
struct Gadgets {
    syscall_ret: u64,
    sigreturn: u64,
}

impl Gadgets {
    fn find(process: &RemoteProcess, maps: &[MapEntry]) -> Result<Self, HookError> {
        let search = |code: Range<u64>| {
            let bytes =
                process.read_up_to(code.start, (code.end - code.start).min(8 << 20) as usize);
            let find = |wanted: &[u8]| {
                memchr::memmem::find(&bytes, wanted).map(|at| code.start + at as u64)
            };
            Some(Self {
                syscall_ret: find(&SYSCALL_RET)?,
                sigreturn: find(&SIGRETURN)?,
            })
        };
        let found =
            libraries(maps, |name| is_library(name, "libc")).find_map(|(_, code)| search(code));
        found.ok_or_else(needs_glibc)
    }
}

pub(super) fn needs_glibc() -> HookError {
    HookError::Unsupported(
        "the program is not a 64-bit one that is dynamically linked with glibc".into(),
    )
}

pub(in crate::hooks) struct BorrowedThread<'a> {
    process: &'a RemoteProcess,
    tracee: StoppedThread<'a>,
    gadgets: Gadgets,
    registers: user_regs_struct,
    vector_state: Vec<u8>,
    blocked_signals: u64,
    /// The address of the signal frame's `ucontext`.
    context: u64,
    /// A page of code, then a stack with strings at its bottom.
    scratch: Option<u64>,
}

impl<'a> BorrowedThread<'a> {
    fn new(
        process: &'a RemoteProcess,
        tracee: StoppedThread<'a>,
        gadgets: Gadgets,
    ) -> Result<Self, HookError> {
        let mut thread = Self {
            process,
            gadgets,
            registers: tracee.registers()?,
            vector_state: tracee.vector_state()?,
            blocked_signals: tracee.blocked_signals()?,
            tracee,
            context: 0,
            scratch: None,
        };
        thread.write_signal_frame()?;
        Ok(thread)
    }

    /// Lays out the kernel's `rt_sigframe` under the red zone, where a signal would put it.
    fn write_signal_frame(&mut self) -> Result<(), HookError> {
        const SOFTWARE_BYTES: usize = 464;
        // Up to the protection keys; a frame that claims room for AMX tiles would be rejected.
        let mut vectors = self.vector_state[..self.vector_state.len().min(2696)].to_vec();
        let len = vectors.len() as u32;
        let features =
            u32::from(vectors[SOFTWARE_BYTES]) | u32::from(vectors[SOFTWARE_BYTES + 1] & 2) << 8;
        vectors[SOFTWARE_BYTES..][..20]
            .copy_from_slice([0x4650_5853, len + 4, features, 0, len].as_bytes());
        vectors.extend(0x4650_5845_u32.to_le_bytes());

        let mut r = self.registers;
        // `rt_sigreturn` restarts no system call, so the frame points at the instruction again.
        if r.orig_rax as i64 >= 0 && (-516..=-512).contains(&(r.rax as i64)) {
            (r.rax, r.rip) = (r.orig_rax, r.rip - 2);
        }
        let vectors_at = r.rsp.wrapping_sub(RED_ZONE + vectors.len() as u64) & !63;
        let (has_xstate, invalid_stack_flags) = (1, 0x7f);
        let frame = [
            &[
                self.gadgets.sigreturn,
                has_xstate,
                0,
                0,
                invalid_stack_flags,
                0,
            ][..],
            &[
                r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rdi, r.rsi, r.rbp, r.rbx,
            ],
            &[
                r.rdx,
                r.rax,
                r.rcx,
                r.rsp,
                r.rip,
                r.eflags,
                r.cs | r.ss << 48,
                0,
                0,
                0,
                0,
                vectors_at,
            ],
            &[0; 8],
            &[self.blocked_signals],
        ]
        .concat();
        self.context = vectors_at.wrapping_sub(512);
        self.process.write(vectors_at, &vectors)?;
        self.process
            .write(self.context.wrapping_sub(8), frame.as_bytes())
    }

    /// Points the thread at `registers`, and holds back signals, whose handlers belong to the code
    /// that was interrupted.
    fn start(&self, mut registers: user_regs_struct) -> Result<Instant, HookError> {
        const DIRECTION_FLAG: u64 = 1 << 10;
        registers.orig_rax = u64::MAX;
        registers.eflags &= !DIRECTION_FLAG;
        self.tracee.set_registers(&registers)?;
        self.tracee.block_signals(u64::MAX)?;
        Ok(Instant::now() + TIMEOUT)
    }

    pub(in crate::hooks) fn system_call(
        &self,
        number: i64,
        arguments: [u64; 6],
    ) -> Result<std::io::Result<u64>, HookError> {
        let mut r = self.registers;
        [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9] = arguments;
        (r.rax, r.rip, r.rsp) = (number as u64, self.gadgets.syscall_ret, self.context - 8);
        let deadline = self.start(r)?;
        self.tracee.run_to_system_call(deadline)?;
        let result = self.tracee.run_to_system_call(deadline)?.rax;
        self.tracee.leave_system_call()?;
        Ok(match result as i64 {
            error @ -4095..0 => Err(std::io::Error::from_raw_os_error(-error as i32)),
            _ => Ok(result),
        })
    }

    /// Maps zeros at `address`, or anywhere for 0.
    pub(in crate::hooks) fn map(
        &self,
        address: u64,
        len: u64,
        protection: i32,
    ) -> Result<u64, HookError> {
        let placement = if address == 0 {
            0
        } else {
            libc::MAP_FIXED_NOREPLACE
        };
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | placement;
        self.system_call(
            libc::SYS_mmap,
            [address, len, protection as u64, flags as u64, u64::MAX, 0],
        )?
        .map_err(|error| HookError::Io("map memory in the process", error))
    }

    fn scratch(&mut self) -> Result<u64, HookError> {
        if let Some(scratch) = self.scratch {
            return Ok(scratch);
        }
        let scratch = self.map(0, PAGE + STACK_BYTES, libc::PROT_READ | libc::PROT_WRITE)?;
        self.scratch = Some(scratch);
        self.process
            .write(scratch, &[&CALL[..], &SIGRETURN].concat())?;
        let executable = (libc::PROT_READ | libc::PROT_EXEC) as u64;
        self.system_call(libc::SYS_mprotect, [scratch, PAGE, executable, 0, 0, 0])?
            .map_err(|error| HookError::Io("make code executable in the process", error))?;
        Ok(scratch)
    }

    /// Copies a string into the process, where it lasts until the next one.
    pub(super) fn put_text(&mut self, text: &str) -> Result<u64, HookError> {
        let address = self.scratch()? + PAGE;
        self.process
            .write(address, &[text.as_bytes(), &[0]].concat())?;
        Ok(address)
    }

    /// Calls a function with up to six integer arguments.
    pub(in crate::hooks) fn call(
        &mut self,
        function: u64,
        arguments: &[u64],
    ) -> Result<u64, HookError> {
        let scratch = self.scratch()?;
        let mut r = self.registers;
        [r.rdi, r.rsi, r.rdx, r.rcx, r.r8, r.r9] =
            std::array::from_fn(|n| arguments.get(n).copied().unwrap_or(0));
        (r.rip, r.rsp, r.rax) = (scratch, self.context, 0);
        (r.r10, r.r11) = (scratch + PAGE + STACK_BYTES, function);
        let deadline = self.start(r)?;
        let end = scratch + (CALL.len() + SIGRETURN.len()) as u64;
        loop {
            r = self.tracee.run_to_system_call(deadline)?;
            if r.rip == end {
                break;
            }
        }
        // Skips this `rt_sigreturn`, leaving the thread about to make another.
        (r.orig_rax, r.rip) = (u64::MAX, self.gadgets.sigreturn);
        self.tracee.set_registers(&r)?;
        self.tracee.leave_system_call()?;
        Ok(r.rdi)
    }

    fn give_back(mut self) -> Result<(), HookError> {
        if let Some(scratch) = self.scratch {
            let _ =
                self.system_call(libc::SYS_munmap, [scratch, PAGE + STACK_BYTES, 0, 0, 0, 0])?;
        }
        self.tracee.set_vector_state(&mut self.vector_state)?;
        self.tracee.block_signals(self.blocked_signals)?;
        self.tracee.set_registers(&self.registers)
    }
}

//! Stops the threads of another process, as a debugger does.
//!
//! Stops are polled for, never waited for: a launched program is our own child, and `waitpid` here
//! could swallow the exit status that another thread is waiting for.

use std::collections::HashSet;
use std::mem::MaybeUninit;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io, panic, ptr, thread};

use libc::{c_int, c_uint, c_void, user_regs_struct};

use crate::hooks::Error;

const NT_X86_XSTATE: usize = 0x202;
const SYSCALL_STOP: c_int = libc::SIGTRAP | 0x80;
/// The kernel's "restart this system call, unless a signal handler runs".
const ERESTARTNOHAND: i64 = 514;
/// A thread that waits for a slow disk stops only when that is over.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs `work`, which may stop threads, on a thread of its own. A thread has only one tracer at a
/// time, and one that has not stopped can be let go only by its tracer's exit.
pub(in crate::hooks) fn as_tracer<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static TRACING: Mutex<()> = Mutex::new(());
    let _turn = TRACING.lock().unwrap_or_else(PoisonError::into_inner);
    thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|cause| panic::resume_unwind(cause))
}

pub(super) fn threads(pid: u32) -> Result<Vec<u32>, Error> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).map_err(Error::io("list threads"))?;
    Ok(entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect())
}

/// Stops every thread, those that start meanwhile included.
pub(in crate::hooks) fn stop_all(pid: u32) -> Result<Vec<Tracee>, Error> {
    let (mut stopped, mut seen) = (Vec::new(), HashSet::new());
    loop {
        let new: Vec<u32> = threads(pid)?
            .into_iter()
            .filter(|&tid| seen.insert(tid))
            .collect();
        if new.is_empty() {
            return if stopped.is_empty() {
                Err(Error::Gone)
            } else {
                Ok(stopped)
            };
        }
        // All are interrupted before any is waited for, so that the pause is that of the slowest.
        let interrupted: Vec<_> = new
            .into_iter()
            .map(|tid| Tracee::interrupt(pid, tid))
            .collect();
        for tracee in interrupted {
            match tracee.and_then(Tracee::settle) {
                Ok(tracee) => stopped.push(tracee),
                Err(Error::Gone) => {}
                Err(error) => return Err(error),
            }
        }
    }
}

/// A stopped thread, which runs on when this is dropped.
pub(in crate::hooks) struct Tracee {
    pid: u32,
    tid: u32,
}

enum Stop {
    Interrupt,
    SystemCall,
    Signal(c_int),
}

impl Tracee {
    pub(super) fn stop(pid: u32, tid: u32) -> Result<Self, Error> {
        Self::interrupt(pid, tid)?.settle()
    }

    fn interrupt(pid: u32, tid: u32) -> Result<Self, Error> {
        let tracee = Self { pid, tid };
        // The tracer before us may still be on its way out.
        for _ in 0..20 {
            match tracee.command(libc::PTRACE_SEIZE, libc::PTRACE_O_TRACESYSGOOD) {
                Ok(()) => return tracee.command(libc::PTRACE_INTERRUPT, 0).map(|()| tracee),
                Err(_) if tracee.has_exited() => return Err(Error::Gone),
                Err(_) => thread::sleep(Duration::from_millis(5)),
            }
        }
        Err(Error::Denied(pid))
    }

    fn settle(self) -> Result<Self, Error> {
        self.wait_for_interrupt()?;
        // A stop makes `epoll_wait`, `sigtimedwait` and a few others fail as if a signal had come.
        let mut registers = self.registers()?;
        let call = registers.orig_rax as i64;
        if registers.rax as i64 == -i64::from(libc::EINTR)
            && call >= 0
            && ![libc::SYS_close, libc::SYS_connect].contains(&call)
        {
            registers.rax = -ERESTARTNOHAND as u64;
            self.set_registers(&registers)?;
        }
        Ok(self)
    }

    fn wait_for_interrupt(&self) -> Result<(), Error> {
        let deadline = Instant::now() + STOP_TIMEOUT;
        loop {
            match self.wait(deadline, "a thread to stop")? {
                Stop::Interrupt => return Ok(()),
                Stop::SystemCall => self.resume_into_interrupt(0)?,
                Stop::Signal(signal) => self.resume_into_interrupt(signal)?,
            }
        }
    }

    fn resume_into_interrupt(&self, signal: c_int) -> Result<(), Error> {
        self.command(libc::PTRACE_INTERRUPT, 0)?;
        self.command(libc::PTRACE_CONT, signal)
    }

    /// Goes from a system-call stop to an interrupt stop. Only from there does the kernel restart
    /// the system call that the thread was in when it was first stopped.
    pub(super) fn leave_system_call(&self) -> Result<(), Error> {
        self.resume_into_interrupt(0)?;
        self.wait_for_interrupt()
    }

    /// Runs to the next entry into, or exit from, a system call.
    pub(super) fn run_to_system_call(&self, deadline: Instant) -> Result<user_regs_struct, Error> {
        let mut signal = 0;
        loop {
            self.command(libc::PTRACE_SYSCALL, signal)?;
            signal = match self.wait(deadline, "a call in the process to return")? {
                Stop::SystemCall => return self.registers(),
                Stop::Interrupt => 0,
                Stop::Signal(signal) => signal,
            };
        }
    }

    fn wait(&self, deadline: Instant, what: &'static str) -> Result<Stop, Error> {
        let mut pause = Duration::from_micros(10);
        loop {
            // SAFETY: this request fills in a `siginfo_t`.
            if let Ok(info) = unsafe { self.get::<libc::siginfo_t>(libc::PTRACE_GETSIGINFO, 0) } {
                return Ok(match info.si_code {
                    SYSCALL_STOP if info.si_signo == libc::SIGTRAP => Stop::SystemCall,
                    code if code >> 8 == libc::PTRACE_EVENT_STOP => Stop::Interrupt,
                    _ => Stop::Signal(info.si_signo),
                });
            }
            if self.has_exited() {
                return Err(Error::Gone);
            }
            if Instant::now() > deadline {
                return Err(Error::Timeout(what));
            }
            thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_micros(500));
        }
    }

    fn has_exited(&self) -> bool {
        let stat =
            fs::read(format!("/proc/{}/task/{}/stat", self.pid, self.tid)).unwrap_or_default();
        let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
        matches!(after_name.get(1), None | Some(b'Z' | b'X'))
    }

    pub(in crate::hooks) fn registers(&self) -> Result<user_regs_struct, Error> {
        // SAFETY: this request fills in a `user_regs_struct`.
        unsafe { self.get(libc::PTRACE_GETREGS, 0) }
    }

    pub(in crate::hooks) fn set_registers(
        &self,
        registers: &user_regs_struct,
    ) -> Result<(), Error> {
        // SAFETY: this request reads a `user_regs_struct`.
        unsafe {
            self.request(
                libc::PTRACE_SETREGS,
                0,
                ptr::from_ref(registers).cast_mut().cast(),
            )
        }
    }

    pub(super) fn blocked_signals(&self) -> Result<u64, Error> {
        // SAFETY: this request fills in the 8 bytes that it is told of.
        unsafe { self.get(libc::PTRACE_GETSIGMASK, 8) }
    }

    pub(super) fn block_signals(&self, mut mask: u64) -> Result<(), Error> {
        // SAFETY: this request reads the 8 bytes that it is told of.
        unsafe { self.request(libc::PTRACE_SETSIGMASK, 8, (&raw mut mask).cast()) }
    }

    /// The floating-point and vector registers, as `xsave` lays them out.
    pub(super) fn vector_state(&self) -> Result<Vec<u8>, Error> {
        let mut state = vec![0; 1 << 15];
        let len = self.transfer_vector_state(libc::PTRACE_GETREGSET, &mut state)?;
        state.truncate(len);
        Ok(state)
    }

    pub(super) fn set_vector_state(&self, state: &mut [u8]) -> Result<(), Error> {
        self.transfer_vector_state(libc::PTRACE_SETREGSET, state)
            .map(drop)
    }

    fn transfer_vector_state(&self, request: c_uint, state: &mut [u8]) -> Result<usize, Error> {
        let mut span = libc::iovec {
            iov_base: state.as_mut_ptr().cast(),
            iov_len: state.len(),
        };
        // SAFETY: both requests stay within the `iovec`, which describes `state`.
        unsafe { self.request(request, NT_X86_XSTATE, (&raw mut span).cast())? };
        Ok(span.iov_len)
    }

    /// A request whose argument is a number.
    fn command(&self, request: c_uint, number: c_int) -> Result<(), Error> {
        // SAFETY: callers name only requests that do not follow the pointer.
        unsafe { self.request(request, 0, number as usize as *mut c_void) }
    }

    /// # Safety
    /// `request` must write at most one `T`, for which zeros must be valid.
    unsafe fn get<T>(&self, request: c_uint, address: usize) -> Result<T, Error> {
        let mut value = MaybeUninit::<T>::zeroed();
        // SAFETY: the caller's promise.
        unsafe {
            self.request(request, address, value.as_mut_ptr().cast())?;
            Ok(value.assume_init())
        }
    }

    /// # Safety
    /// `data` must be valid for what `request` does with it.
    unsafe fn request(
        &self,
        request: c_uint,
        address: usize,
        data: *mut c_void,
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        match unsafe { libc::ptrace(request, self.tid, address, data) } {
            -1 => Err(Error::io("control a thread")(io::Error::last_os_error())),
            _ => Ok(()),
        }
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        // If the thread is not stopped, the end of `as_tracer` lets it go.
        let _ = self.command(libc::PTRACE_DETACH, 0);
    }
}

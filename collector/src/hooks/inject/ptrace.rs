//! Stops the threads of another process, as a debugger does.
//!
//! Stops are polled for, never waited for: a launched program is our own child, and `waitpid` here
//! could swallow the exit status that another thread is waiting for.

use std::collections::HashSet;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};
use std::{io, panic, ptr, thread};

use libc::{c_int, c_uint, c_void, user_regs_struct};
use orbit_process::ThreadDir;
use parking_lot::Mutex;

use super::process::RemoteProcess;
use super::sleep::ThreadSleep;
use super::timeouts::{TimedWait, undo_eintr};
use crate::hooks::HookError;

const NT_X86_XSTATE: usize = 0x202;
const SYSCALL_STOP: c_int = libc::SIGTRAP | 0x80;
/// A thread that waits for a slow disk stops only when that is over.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs `work`, which may stop threads, on a thread of its own. A thread has only one tracer at a
/// time, and one that has not stopped can be let go only by its tracer's exit.
pub(in crate::hooks) fn as_tracer<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static TRACING: Mutex<()> = Mutex::new(());
    let _turn = TRACING.lock();
    thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|cause| panic::resume_unwind(cause))
}

/// Stops every thread, those that start meanwhile included.
pub(in crate::hooks) fn stop_all(
    process: &RemoteProcess,
) -> Result<Vec<StoppedThread<'_>>, HookError> {
    let (mut stopped, mut seen) = (Vec::<StoppedThread>::new(), HashSet::new());
    loop {
        let new: Vec<_> = process
            .threads()
            .into_iter()
            .filter(|thread| seen.insert(thread.tid))
            .map(|thread| (thread, ThreadSleep::of(thread)))
            .collect();
        if new.is_empty() {
            // They go on in this order, and it takes a moment to send one back into a timed wait.
            stopped.sort_by_key(StoppedThread::is_in_timed_wait);
            return if stopped.is_empty() {
                Err(HookError::Gone)
            } else {
                Ok(stopped)
            };
        }
        // All are interrupted before any is waited for, so that the pause is that of the slowest.
        let interrupted: Vec<_> = new
            .into_iter()
            .map(|(thread, sleep)| (StoppedThread::interrupt(process, thread), sleep))
            .collect();
        for (tracee, sleep) in interrupted {
            match tracee.and_then(|tracee| tracee.settle(sleep)) {
                Ok(tracee) => stopped.push(tracee),
                Err(HookError::Gone) => {}
                Err(error) => return Err(error),
            }
        }
    }
}

/// A stopped thread, which runs on when this is dropped. One that was in a timed wait stays traced
/// until [`as_tracer`] ends, which must therefore follow soon.
pub(in crate::hooks) struct StoppedThread<'a> {
    process: &'a RemoteProcess,
    thread: ThreadDir,
    timed_wait: Option<TimedWait>,
}

enum PtraceStop {
    Interrupt,
    SystemCall,
    Signal(c_int),
}

impl<'a> StoppedThread<'a> {
    pub(super) fn stop(process: &'a RemoteProcess, thread: ThreadDir) -> Result<Self, HookError> {
        let sleep = ThreadSleep::of(thread);
        Self::interrupt(process, thread)?.settle(sleep)
    }

    fn interrupt(process: &'a RemoteProcess, thread: ThreadDir) -> Result<Self, HookError> {
        let tracee = Self {
            process,
            thread,
            timed_wait: None,
        };
        // The thread that traced it last may still be exiting, and holds the tracee until it has.
        for _ in 0..20 {
            match tracee.command(libc::PTRACE_SEIZE, libc::PTRACE_O_TRACESYSGOOD) {
                Ok(()) => return tracee.command(libc::PTRACE_INTERRUPT, 0).map(|()| tracee),
                Err(_) if thread.has_exited() => return Err(HookError::Gone),
                Err(_) => thread::sleep(Duration::from_millis(5)),
            }
        }
        Err(HookError::Denied(process.pid))
    }

    /// Waits for the stop. `sleep` is what the thread was doing just before it was interrupted.
    fn settle(mut self, sleep: Option<ThreadSleep>) -> Result<Self, HookError> {
        self.wait_for_interrupt()?;
        let mut registers = self.registers()?;
        if undo_eintr(&mut registers) {
            self.set_registers(&registers)?;
        }
        self.timed_wait = TimedWait::of(self.process, self.thread, &registers, sleep);
        Ok(self)
    }

    pub(super) fn is_in_timed_wait(&self) -> bool {
        self.timed_wait.is_some()
    }

    /// Sends the thread back into its wait, for the time that is left of it.
    fn resume_wait(&self, wait: &TimedWait) -> Result<(), HookError> {
        let mut registers = self.registers()?;
        let Some(deadline) = wait
            .deadline(self.thread.tid)
            .filter(|_| wait.is_at(&registers))
        else {
            return Ok(());
        };
        if wait.counts_down() {
            wait.shorten(self.process, &mut registers, deadline);
            return Ok(());
        }
        // Once it has entered the call, none of the game's code runs on it and sees our timeout.
        let give_up = Instant::now() + STOP_TIMEOUT;
        registers = self.run_to_system_call(give_up)?;
        if !wait.is_at(&registers) {
            return Ok(());
        }
        wait.shorten(self.process, &mut registers, deadline);
        let sleep = self.run_until_asleep(&registers, give_up).ok().flatten();
        wait.restore(self.process, self.thread.tid, sleep, deadline);
        Ok(())
    }

    /// Lets the system call at whose entry the thread is stopped go ahead. `None` if it returns at once.
    fn run_until_asleep(
        &self,
        registers: &user_regs_struct,
        deadline: Instant,
    ) -> Result<Option<ThreadSleep>, HookError> {
        self.set_registers(registers)?;
        self.command(libc::PTRACE_SYSCALL, 0)?;
        let is_over = || self.is_asleep() || self.stop_reason().is_some();
        self.poll(deadline, "a thread to wait again", || {
            is_over().then_some(())
        })?;
        Ok(ThreadSleep::of(self.thread))
    }

    fn wait_for_interrupt(&self) -> Result<(), HookError> {
        let deadline = Instant::now() + STOP_TIMEOUT;
        loop {
            match self.wait(deadline, "a thread to stop")? {
                PtraceStop::Interrupt => return Ok(()),
                PtraceStop::SystemCall => self.resume_into_interrupt(0)?,
                PtraceStop::Signal(signal) => self.resume_into_interrupt(signal)?,
            }
        }
    }

    fn resume_into_interrupt(&self, signal: c_int) -> Result<(), HookError> {
        self.command(libc::PTRACE_INTERRUPT, 0)?;
        self.command(libc::PTRACE_CONT, signal)
    }

    /// Goes from a system-call stop to an interrupt stop. Only from there does the kernel restart
    /// the system call that the thread was in when it was first stopped.
    pub(super) fn leave_system_call(&self) -> Result<(), HookError> {
        self.resume_into_interrupt(0)?;
        self.wait_for_interrupt()
    }

    /// Runs to the next entry into, or exit from, a system call.
    pub(super) fn run_to_system_call(
        &self,
        deadline: Instant,
    ) -> Result<user_regs_struct, HookError> {
        let mut signal = 0;
        loop {
            self.command(libc::PTRACE_SYSCALL, signal)?;
            signal = match self.wait(deadline, "a call in the process to return")? {
                PtraceStop::SystemCall => return self.registers(),
                PtraceStop::Interrupt => 0,
                PtraceStop::Signal(signal) => signal,
            };
        }
    }

    fn wait(&self, deadline: Instant, what: &'static str) -> Result<PtraceStop, HookError> {
        self.poll(deadline, what, || self.stop_reason())
    }

    /// `None` if the thread is not stopped.
    fn stop_reason(&self) -> Option<PtraceStop> {
        // SAFETY: this request fills in a `siginfo_t`.
        let info = unsafe { self.get::<libc::siginfo_t>(libc::PTRACE_GETSIGINFO, 0) }.ok()?;
        Some(match info.si_code {
            SYSCALL_STOP if info.si_signo == libc::SIGTRAP => PtraceStop::SystemCall,
            code if code >> 8 == libc::PTRACE_EVENT_STOP => PtraceStop::Interrupt,
            _ => PtraceStop::Signal(info.si_signo),
        })
    }

    /// Repeats `look` until it finds something. `what` completes "timed out waiting for …".
    fn poll<T>(
        &self,
        deadline: Instant,
        what: &'static str,
        look: impl Fn() -> Option<T>,
    ) -> Result<T, HookError> {
        let mut pause = Duration::from_micros(10);
        loop {
            if let Some(found) = look() {
                return Ok(found);
            }
            if self.thread.has_exited() {
                return Err(HookError::Gone);
            }
            if Instant::now() > deadline {
                return Err(HookError::Timeout(what));
            }
            thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_micros(500));
        }
    }

    fn is_asleep(&self) -> bool {
        self.thread.stat().is_some_and(|stat| stat.state == 'S')
    }

    pub(in crate::hooks) fn registers(&self) -> Result<user_regs_struct, HookError> {
        // SAFETY: this request fills in a `user_regs_struct`.
        unsafe { self.get(libc::PTRACE_GETREGS, 0) }
    }

    pub(in crate::hooks) fn set_registers(
        &self,
        registers: &user_regs_struct,
    ) -> Result<(), HookError> {
        // SAFETY: this request reads a `user_regs_struct`.
        unsafe {
            self.request(
                libc::PTRACE_SETREGS,
                0,
                ptr::from_ref(registers).cast_mut().cast(),
            )
        }
    }

    pub(super) fn blocked_signals(&self) -> Result<u64, HookError> {
        // SAFETY: this request fills in the 8 bytes that it is told of.
        unsafe { self.get(libc::PTRACE_GETSIGMASK, 8) }
    }

    pub(super) fn block_signals(&self, mut mask: u64) -> Result<(), HookError> {
        // SAFETY: this request reads the 8 bytes that it is told of.
        unsafe { self.request(libc::PTRACE_SETSIGMASK, 8, (&raw mut mask).cast()) }
    }

    /// The floating-point and vector registers, as `xsave` lays them out.
    pub(super) fn vector_state(&self) -> Result<Vec<u8>, HookError> {
        let mut state = vec![0; 1 << 15];
        let len = self.transfer_vector_state(libc::PTRACE_GETREGSET, &mut state)?;
        state.truncate(len);
        Ok(state)
    }

    pub(super) fn set_vector_state(&self, state: &mut [u8]) -> Result<(), HookError> {
        self.transfer_vector_state(libc::PTRACE_SETREGSET, state)
            .map(drop)
    }

    fn transfer_vector_state(&self, request: c_uint, state: &mut [u8]) -> Result<usize, HookError> {
        let mut span = libc::iovec {
            iov_base: state.as_mut_ptr().cast(),
            iov_len: state.len(),
        };
        // SAFETY: both requests stay within the `iovec`, which describes `state`.
        unsafe { self.request(request, NT_X86_XSTATE, (&raw mut span).cast())? };
        Ok(span.iov_len)
    }

    /// A request whose argument is a number.
    fn command(&self, request: c_uint, number: c_int) -> Result<(), HookError> {
        // SAFETY: callers name only requests that do not follow the pointer.
        unsafe { self.request(request, 0, number as usize as *mut c_void) }
    }

    /// # Safety
    /// `request` must write at most one `T`, for which zeros must be valid.
    unsafe fn get<T>(&self, request: c_uint, address: usize) -> Result<T, HookError> {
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
    ) -> Result<(), HookError> {
        // SAFETY: the caller's promise.
        match unsafe { libc::ptrace(request, self.thread.tid, address, data) } {
            -1 => Err(HookError::io("control a thread")(io::Error::last_os_error())),
            _ => Ok(()),
        }
    }
}

impl Drop for StoppedThread<'_> {
    fn drop(&mut self) {
        if let Some(wait) = self.timed_wait.take() {
            // If this fails, the kernel still makes the call again, with its whole timeout.
            let _ = self.resume_wait(&wait);
        }
        // If the thread is not stopped, the end of `as_tracer` lets it go.
        let _ = self.command(libc::PTRACE_DETACH, 0);
    }
}

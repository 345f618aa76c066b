//! Keeps the deadline of a wait that we interrupt.
//!
//! Stopping a thread ends the system call that it is blocked in, and the call is made again when the
//! thread goes on. For `nanosleep`, `poll` and `futex` the kernel remembers the deadline. For
//! `epoll_wait`, `sigtimedwait`, a socket's timeout and a few others it does not, so a wait of 300 ms
//! that we stop after 200 would take 500. Such a call is made again with the time that is left, and
//! the game's own timeout is put back as soon as the kernel has read ours.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use iced_x86::{FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, Register};
use libc::user_regs_struct;
use orbit_process::ThreadDir;
use parking_lot::Mutex;
use rustix::net::sockopt;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use zerocopy::IntoBytes;

use super::process::RemoteProcess;
use super::sleep::ThreadSleep;
use crate::hooks::code::{branch_target, decode};

/// The kernel's "restart this system call, unless a signal handler runs".
const ERESTARTNOHAND: i64 = 514;
const SYS_IO_PGETEVENTS: i64 = 333;

/// The deadlines of the waits that we have shortened, by thread and [`ThreadSleep::number`]. Hooking stops
/// a thread several times, and by the next stop its timeout reads as it did before we shortened it.
static DEADLINES: Mutex<BTreeMap<(u32, u64), Instant>> = Mutex::new(BTreeMap::new());

/// A stop makes `epoll_wait` and others fail with `EINTR`, as if a signal had come. This has the
/// kernel make the call again instead, and returns whether it changed the registers.
pub(super) fn undo_eintr(registers: &mut user_regs_struct) -> bool {
    let call = registers.orig_rax as i64;
    // `close` has released its descriptor even if it fails.
    let has_failed = registers.rax as i64 == -i64::from(libc::EINTR) && call >= 0;
    if has_failed && call != libc::SYS_close {
        registers.rax = -ERESTARTNOHAND as u64;
        return true;
    }
    false
}

/// Where a system call takes its timeout from.
enum TimeoutLocation {
    /// The fourth argument, as for `epoll_wait`.
    MillisecondsInR10,
    /// The `timespec` at this address.
    Timespec(u64),
    /// `SO_RCVTIMEO` or `SO_SNDTIMEO`.
    Socket(OwnedFd, sockopt::Timeout),
    /// A `timespec` or `timeval` in which the kernel has already written the time that is left, as
    /// for `select`. Only the time for which we hold the thread has to come off.
    Countdown { address: u64, unit_ns: u32 },
}

/// A wait with a timeout, in which we have stopped a thread.
pub(super) struct TimedWait {
    timeout: TimeoutLocation,
    length: Duration,
    /// The registers at the stop.
    call: user_regs_struct,
    stopped: Instant,
    /// `None` if the wait began just before the stop, or if the kernel does not tell.
    sleep: Option<ThreadSleep>,
}

impl TimedWait {
    /// The wait of a stopped thread, if the kernel would not keep its deadline and we can. `sleep`
    /// is what the thread was doing just before it was interrupted.
    pub(super) fn of(
        process: &RemoteProcess,
        thread: ThreadDir,
        call: &user_regs_struct,
        sleep: Option<ThreadSleep>,
    ) -> Option<Self> {
        if call.rax as i64 != -ERESTARTNOHAND {
            return None;
        }
        let timeout = TimeoutLocation::of(process, thread, call)?;
        let read = |address: u64, unit_ns: u32| {
            let [seconds, fraction] = process.read::<[u64; 2]>(address).ok()?;
            let fraction = Duration::from_nanos(fraction.checked_mul(unit_ns.into())?);
            Duration::from_secs(seconds).checked_add(fraction)
        };
        let length = match &timeout {
            TimeoutLocation::MillisecondsInR10 => {
                Duration::from_millis((call.r10 as i32).try_into().ok()?)
            }
            TimeoutLocation::Timespec(address) => read(*address, 1)?,
            TimeoutLocation::Socket(socket, option) => {
                sockopt::socket_timeout(socket, *option).ok()??
            }
            TimeoutLocation::Countdown { address, unit_ns } => read(*address, *unit_ns)?,
        };
        let counts_down = matches!(timeout, TimeoutLocation::Countdown { .. });
        Some(Self {
            timeout,
            length,
            call: *call,
            stopped: Instant::now(),
            sleep: sleep.filter(|it| !counts_down && it.lasted_until_stop(thread)),
        })
    }

    /// Whether the thread is still at this call, and not in a signal handler or in code of ours.
    pub(super) fn is_at(&self, now: &user_regs_struct) -> bool {
        (now.orig_rax, now.rip, now.rsp) == (self.call.orig_rax, self.call.rip, self.call.rsp)
    }

    /// Whether the kernel itself overwrites the timeout, so that there is nothing to restore.
    pub(super) fn counts_down(&self) -> bool {
        matches!(self.timeout, TimeoutLocation::Countdown { .. })
    }

    /// `None` for a timeout so long that it means "never".
    pub(super) fn deadline(&self, tid: u32) -> Option<Instant> {
        let known = |sleep: &ThreadSleep| DEADLINES.lock().remove(&(tid, sleep.number));
        let began = || self.sleep.as_ref()?.began();
        (self.sleep.as_ref().and_then(known))
            .or_else(|| began().unwrap_or(self.stopped).checked_add(self.length))
    }

    /// Makes the call end at `deadline`, by a change to the process or to `registers`.
    pub(super) fn shorten(
        &self,
        process: &RemoteProcess,
        registers: &mut user_regs_struct,
        deadline: Instant,
    ) {
        // To a socket, a timeout of zero means none.
        let left = deadline.saturating_duration_since(Instant::now());
        let left = left.min(self.length).max(Duration::from_micros(1));
        if let TimeoutLocation::MillisecondsInR10 = self.timeout {
            registers.r10 = left.as_micros().div_ceil(1000) as u64;
        }
        self.store(process, left);
    }

    /// Puts the game's own timeout back, once the thread has gone to `sleep` or left the call.
    pub(super) fn restore(
        &self,
        process: &RemoteProcess,
        tid: u32,
        sleep: Option<ThreadSleep>,
        deadline: Instant,
    ) {
        self.store(process, self.length);
        let (mut deadlines, now) = (DEADLINES.lock(), Instant::now());
        deadlines.retain(|_, deadline| *deadline > now);
        deadlines.extend(sleep.map(|sleep| ((tid, sleep.number), deadline)));
    }

    /// A failure means that the process has gone.
    fn store(&self, process: &RemoteProcess, length: Duration) {
        let write = |address: u64, unit_ns: u32| {
            let words = [length.as_secs(), (length.subsec_nanos() / unit_ns).into()];
            _ = process.write(address, words.as_bytes());
        };
        match &self.timeout {
            TimeoutLocation::MillisecondsInR10 => {}
            TimeoutLocation::Timespec(address) => write(*address, 1),
            TimeoutLocation::Countdown { address, unit_ns } => write(*address, *unit_ns),
            TimeoutLocation::Socket(socket, option) => {
                _ = sockopt::set_socket_timeout(socket, *option, Some(length));
            }
        }
    }
}

impl TimeoutLocation {
    /// A null address is let through, since reading it fails.
    #[expect(non_upper_case_globals, reason = "libc's names of system calls")]
    fn of(process: &RemoteProcess, thread: ThreadDir, call: &user_regs_struct) -> Option<Self> {
        use libc::*;
        let countdown = |address, unit_ns| Self::Countdown { address, unit_ns };
        let socket = |option| Some(Self::Socket(descriptor(thread, call.rdi)?, option));
        Some(match call.orig_rax as i64 {
            SYS_epoll_wait | SYS_epoll_pwait if is_r10_dead(process, call.rip) => {
                Self::MillisecondsInR10
            }
            SYS_rt_sigtimedwait => Self::Timespec(call.rdx),
            SYS_epoll_pwait2 | SYS_semtimedop => Self::Timespec(call.r10),
            SYS_io_getevents | SYS_IO_PGETEVENTS => Self::Timespec(call.r8),
            SYS_io_uring_enter => Self::Timespec(io_uring_timespec(process, call)?),
            SYS_select => countdown(call.r8, 1000),
            SYS_pselect6 => countdown(call.r8, 1),
            SYS_ppoll => countdown(call.rdx, 1),
            SYS_read | SYS_readv | SYS_preadv2 | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg
            | SYS_accept | SYS_accept4 => socket(sockopt::Timeout::Recv)?,
            SYS_write | SYS_writev | SYS_pwritev2 | SYS_sendto | SYS_sendmsg | SYS_sendmmsg
            | SYS_sendfile | SYS_connect => socket(sockopt::Timeout::Send)?,
            _ => return None,
        })
    }
}

/// A copy of one of a thread's descriptors. It takes Linux 5.6, or 6.9 once `main` has exited.
fn descriptor(thread: ThreadDir, fd: u64) -> Option<OwnedFd> {
    let of_thread = PidfdFlags::from_bits_retain(libc::PIDFD_THREAD);
    let open = |id: u32, flags| pidfd_open(Pid::from_raw(id as i32)?, flags).ok();
    let owner = open(thread.tid, of_thread).or_else(|| open(thread.pid, PidfdFlags::empty()))?;
    pidfd_getfd(owner, fd as i32, PidfdGetfdFlags::empty()).ok()
}

/// The last field of `io_uring_getevents_arg`, if the call has one and the time is relative.
fn io_uring_timespec(process: &RemoteProcess, call: &user_regs_struct) -> Option<u64> {
    const EXT_ARG: u64 = 1 << 3;
    const ABS_TIMER: u64 = 1 << 5;
    const EXT_ARG_REG: u64 = 1 << 6;
    let has_one = call.r10 & (EXT_ARG | ABS_TIMER | EXT_ARG_REG) == EXT_ARG;
    let [_, _, timespec] = process.read::<[u64; 3]>(call.r8).ok().filter(|_| has_one)?;
    Some(timespec)
}

/// Whether the code from `start` on never reads the value that `r10` has there.
///
/// A register cannot be put back while its thread is blocked. The C library's wrappers do not look at
/// it again, but a system call leaves it as it was, so a loop around an inlined one may.
fn is_r10_dead(process: &RemoteProcess, start: u64) -> bool {
    const MOST_INSTRUCTIONS: usize = 256;
    const LONGEST_INSTRUCTION: usize = 15;
    let (mut pending, mut seen) = (vec![start], BTreeSet::new());
    let mut factory = InstructionInfoFactory::new();
    while let Some(address) = pending.pop() {
        if !seen.insert(address) {
            continue;
        }
        let code = decode(&process.read_up_to(address, LONGEST_INSTRUCTION), address);
        let Some(instruction) = code.first().filter(|it| !it.is_invalid()) else {
            return false;
        };
        let uses = factory.info(instruction).used_registers().iter();
        let uses = Vec::from_iter(uses.filter(|it| it.register().full_register() == Register::R10));
        let only_overwrites =
            (uses.iter()).all(|it| it.access() == OpAccess::Write && it.register().size() >= 4);
        let enters_kernel = instruction.mnemonic() == Mnemonic::Syscall;
        if !only_overwrites || enters_kernel || seen.len() > MOST_INSTRUCTIONS {
            return false;
        }
        let (next, target) = (instruction.next_ip(), branch_target(instruction));
        match instruction.flow_control() {
            _ if !uses.is_empty() => {}
            // No caller expects `r10` to survive a function that loads it.
            FlowControl::Return | FlowControl::Exception | FlowControl::Interrupt => {}
            FlowControl::IndirectBranch => return false,
            FlowControl::UnconditionalBranch => pending.extend(target),
            FlowControl::ConditionalBranch => pending.extend(target.into_iter().chain([next])),
            _ => pending.push(next),
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn r10_is_changed_only_where_nothing_reads_it_again() {
        let process = RemoteProcess::open(std::process::id()).unwrap();
        let is_dead = |code: &[u8]| is_r10_dead(&process, code.as_ptr() as u64);
        // js +1; ret; neg eax; ret
        assert!(is_dead(&[0x78, 1, 0xc3, 0xf7, 0xd8, 0xc3]));
        // mov r10d, 300; syscall
        assert!(is_dead(&[0x41, 0xba, 0x2c, 1, 0, 0, 0x0f, 0x05]));
        // js +1; ret; syscall
        assert!(!is_dead(&[0x78, 1, 0xc3, 0x0f, 0x05]));
        // mov r10b, 1; ret
        assert!(!is_dead(&[0x41, 0xb2, 1, 0xc3]));
        // add eax, r10d; ret
        assert!(!is_dead(&[0x44, 0x01, 0xd0, 0xc3]));
    }
}

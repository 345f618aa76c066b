//! The thread in the game that makes the timers, which only a process itself can do.
//!
//! It sleeps until the collector asks for something. The signal has our handler only while some
//! thread has a timer, and never if the game has given it one of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::handler;
use crate::memory::{BlockedSignals, KeepErrno};
use crate::timer_area::{SIGNAL, StackTimerArea, StackTimerState};
use crate::{Ring, RingSetting};

/// How soon the thread notices that the collector has gone, or that the game has taken the signal.
const CHECK_PERIOD: libc::timespec = libc::timespec {
    tv_sec: 0,
    tv_nsec: 250_000_000,
};

/// Starts the thread, if the ring's reader wants one and has none yet. Call it at each present.
pub fn serve(ring: &'static Ring) {
    static STARTED_FOR: AtomicU32 = AtomicU32::new(0);
    let generation = ring.generation();
    if ring.option(RingSetting::StackTimer).is_none()
        || STARTED_FOR.swap(generation, Relaxed) == generation
    {
        return;
    }
    let _errno = KeepErrno::new();
    // The thread inherits the mask, so that it takes none of the game's signals.
    let _signals = BlockedSignals::new();
    let thread = std::thread::Builder::new().name("orbit timers".into());
    // Without the thread the state stays `NotStarted`, which the collector reports.
    let _ = thread.spawn(move || run(ring, generation));
}

fn run(ring: &Ring, generation: u32) {
    let Ok(area) = ring.mapping.stack_timer_area() else {
        return;
    };
    handler::AREA.store(ptr::from_ref(area).cast_mut(), Release);
    let set_state = |state: StackTimerState| area.state.store(state as u32, Release);
    set_state(StackTimerState::Serving);
    let mut timers = BTreeMap::new();
    while ring.is_listening() && ring.generation() == generation {
        let requests = area.requests.load(Acquire);
        let threads = area.threads.iter().map(|tid| tid.load(Relaxed));
        let wanted = BTreeSet::from_iter(threads.filter(|&tid| tid != 0));
        let had_timers = !timers.is_empty();
        timers.retain(|tid, _| wanted.contains(tid));
        if wanted.is_empty() {
            if had_timers {
                replace_handler(our_handler(), libc::SIG_DFL);
            }
        } else if replace_handler(libc::SIG_DFL, our_handler()) {
            for tid in wanted {
                (timers.entry(tid)).or_insert_with(|| CpuTimer::start(tid, area));
            }
        } else {
            return set_state(StackTimerState::SignalInUse);
        }
        let (word, timeout) = (area.requests.as_ptr(), ptr::from_ref(&CHECK_PERIOD));
        // SAFETY: the kernel only reads the word and the timeout.
        unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, requests, timeout) };
    }
    drop(timers);
    replace_handler(our_handler(), libc::SIG_DFL);
}

fn our_handler() -> libc::sighandler_t {
    handler::take_sample as *const () as libc::sighandler_t
}

/// Gives the signal the handler `new` if it has `old`. Returns whether it has `new` afterwards.
fn replace_handler(old: libc::sighandler_t, new: libc::sighandler_t) -> bool {
    // SAFETY: `sigaction` is plain integers, for which zero is valid, and each call is given valid
    // ones. Our handler is async-signal-safe, and its library is never unloaded.
    unsafe {
        let [mut found, mut wanted]: [libc::sigaction; 2] = std::mem::zeroed();
        libc::sigaction(SIGNAL, ptr::null(), &mut found);
        if found.sa_sigaction != old {
            return found.sa_sigaction == new;
        }
        wanted.sa_sigaction = new;
        // Wine and Go run code on stacks that they do not let a handler use.
        wanted.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        // Otherwise one of the game's handlers could interrupt ours, and mistake it for the game.
        libc::sigfillset(&mut wanted.sa_mask);
        libc::sigaction(SIGNAL, &wanted, &mut found);
        // The game set a handler of its own between our two calls.
        if found.sa_sigaction != old {
            libc::sigaction(SIGNAL, &found, ptr::null_mut());
        }
        found.sa_sigaction == old
    }
}

/// A timer that signals one thread each time that it has run for a period. It is made by system
/// calls, because before glibc 2.34 their wrappers were in a library that the game may not have.
struct CpuTimer(c_int);

impl CpuTimer {
    /// `None` if the thread has exited.
    fn start(tid: u32, area: &StackTimerArea) -> Option<Self> {
        // The clock's id, as `pthread_getcpuclockid` makes it.
        let clock = (!(tid as c_int) << 3) | 6;
        let period = libc::timespec {
            tv_sec: 0,
            tv_nsec: area.period_ns.load(Relaxed) as _,
        };
        let setting = [period; 2];
        let mut id: c_int = 0;
        // SAFETY: `sigevent` is plain integers, for which zero is valid. The kernel reads it and
        // `setting`, which has the layout of an `itimerspec`, and writes only `id`.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, SIGNAL);
            event.sigev_notify_thread_id = tid as c_int;
            event.sigev_value.sival_ptr = ptr::from_ref(area).cast_mut().cast();
            if libc::syscall(libc::SYS_timer_create, clock, &raw const event, &raw mut id) != 0 {
                return None;
            }
            libc::syscall(libc::SYS_timer_settime, id, 0, setting.as_ptr(), 0_usize);
        }
        Some(Self(id))
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours, and the call takes no pointer.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}

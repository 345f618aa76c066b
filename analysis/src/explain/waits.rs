//! What is known of one wait, from the thread's states and from the looks that were taken at it.

use std::rc::Rc;

use orbit_capture::{
    Capture, CoreDelay, State, ThreadState, TimeRange, TrackKind, WaitTarget, Wakeup,
};

use super::thresholds::{POLLED_TIME_ERROR, TIMER_ERROR};
use crate::call_stack::{CallStack, CallStacks};
use crate::samples::wait_stack;
use crate::selection::length;
use crate::system_calls::KernelReason;

/// What ended a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WaitEnd {
    Thread(u32),
    Timer,
    /// A device, such as a disk or a GPU. Packets over loopback arrive as interrupts too.
    Interrupt,
    /// A managed runtime, which had been collecting garbage or compiling.
    Runtime,
    /// The kernel did not say, as is always so without root.
    Unknown,
    /// The wait outlasted the window.
    Never,
}

#[derive(Clone, Debug)]
pub(super) struct Wait {
    pub(super) end: WaitEnd,
    /// The kernel would not have let a signal interrupt it, as with a disk or a lock of its own.
    pub(super) is_uninterruptible: bool,
    pub(super) stack: Option<Rc<CallStack>>,
    /// The thread that held its mutex, or whose exit it awaited.
    pub(super) awaited: Option<u32>,
    /// How long its system call was to wait at most.
    pub(super) timeout: Option<u64>,
}

impl Wait {
    /// `state` is a wait of thread `tid`, and `next` is the state after it.
    pub(super) fn read(
        capture: &Capture,
        stacks: &CallStacks<'_>,
        tid: u32,
        (state, next): (&ThreadState, Option<&ThreadState>),
        window: &TimeRange,
    ) -> Self {
        let targets = capture.thread_track(TrackKind::WaitTargets, tid);
        let target = targets.and_then(|it| it.last_until::<WaitTarget>(state.end));
        // The look may have come a moment before thinned states resumed.
        let stack = wait_stack(capture, tid, state);
        let earliest = stack.map_or(state.start, |it| it.time.min(state.start));
        let target = target.filter(|it| it.time >= earliest);
        let woken = next.filter(|next| next.start == state.end && next.state == State::Runnable);
        let end = match woken.map(|it| (it.wakeup, it.waker)) {
            _ if state.end >= window.end => WaitEnd::Never,
            Some((Wakeup::Thread, Some(waker))) if waker != tid => WaitEnd::Thread(waker),
            Some((Wakeup::Timer, _)) => WaitEnd::Timer,
            Some((Wakeup::Interrupt, _)) => WaitEnd::Interrupt,
            _ if target.is_some_and(|it| timed_out(state, next, &it)) => WaitEnd::Timer,
            _ => WaitEnd::Unknown,
        };
        Self {
            end,
            is_uninterruptible: state.state == State::Uninterruptible
                || target.is_some_and(|it| it.is_uninterruptible),
            stack: stack.map(|it| stacks.get(it.stack)),
            awaited: target.and_then(|it| it.awaited_tid),
            timeout: target.and_then(|it| it.timeout),
        }
    }

    pub(super) fn is_for_disk(&self) -> bool {
        use KernelReason::{File, PageFault};
        self.is_uninterruptible || matches!(self.reason(), Some(File | PageFault))
    }

    pub(super) fn reason(&self) -> Option<KernelReason> {
        self.stack.as_ref()?.kernel
    }
}

/// Whether a wait lasted for as long as its system call allowed.
fn timed_out(wait: &ThreadState, next: Option<&ThreadState>, target: &WaitTarget) -> bool {
    // A state that was polled, rather than recorded at a context switch, names no core.
    let is_polled = next.is_none_or(|next| next.state != State::Running || next.cpu.is_none());
    let error = |length: u64| match is_polled {
        true => POLLED_TIME_ERROR.min(length / 3),
        false => TIMER_ERROR,
    };
    let by_length = target.timeout.map(|it| wait.start.saturating_add(it));
    let deadline = target.deadline.or(by_length);
    deadline.is_some_and(|it| wait.end >= it.saturating_sub(error(it.saturating_sub(wait.start))))
}

/// Without root, a thread counts as blocked until it has a core again. This moves the end of such
/// waits back to their wake-ups, by the scheduler's own count of the time spent waiting for a core.
pub(super) fn split_off_core_delays(states: &mut Vec<ThreadState>, delays: &[CoreDelay]) {
    for delay in delays {
        let first = states.partition_point(|state| state.end <= delay.start);
        let ended = first
            ..states
                .partition_point(|state| state.end <= delay.end)
                .max(first);
        let of_state = |wanted| {
            ended
                .clone()
                .filter(|it| states[*it].state == wanted)
                .collect()
        };
        let (preempted, blocked): (Vec<_>, Vec<_>) =
            (of_state(State::Runnable), of_state(State::Blocked));
        let span = |index: &usize| length(&(states[*index].start..states[*index].end));
        let unshown = delay.delay.saturating_sub(preempted.iter().map(span).sum());
        // Which of several waits it followed is not known, but only a long one can hold a long delay.
        let Some(index) = blocked.into_iter().max_by_key(span).filter(|_| unshown > 0) else {
            continue;
        };
        let (wait, woken_at) = (states[index], states[index].end - unshown.min(span(&index)));
        states[index].end = woken_at;
        let runnable = ThreadState {
            start: woken_at,
            state: State::Runnable,
            ..wait
        };
        states.insert(index + 1, runnable);
    }
}

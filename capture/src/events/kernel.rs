//! What the kernel's scheduler and GPU drivers report.

use super::{event, labelled_enum};
use crate::Time;

/// A thread's stay on a core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slice {
    pub start: Time,
    pub end: Time,
    /// 0 if unknown.
    pub pid: u32,
    pub tid: u32,
}
event!(Slice(start, end): pid, tid);

labelled_enum! {
    /// What a thread is doing, as the scheduler sees it.
    State {
        Running = "running",
        Runnable = "runnable",
        Sleeping = "sleeping",
        Uninterruptible = "uninterruptible",
        Stopped = "stopped",
        Traced = "traced",
        Dead = "dead",
        Zombie = "zombie",
        Parked = "parked",
        Idle = "idle",
        /// Off its core and not preempted. Without tracepoints, that is all that is known, and it
        /// includes the wait for a core after the wake-up.
        #[default]
        Blocked = "blocked",
    }
}

labelled_enum! {
    /// What made a thread runnable.
    Wakeup {
        #[default]
        Unknown = "unknown",
        /// It had been running, and lost its core.
        Preempted = "preempted",
        /// The waker's own system call.
        Thread = "thread",
        /// Any other interrupt; whichever thread it interrupted had no part in it.
        Interrupt = "interrupt",
        /// A timer that ran out.
        Timer = "timer",
        /// The waker created it.
        Created = "created",
    }
}

/// A stretch of a thread's life in one state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ThreadState {
    pub start: Time,
    pub end: Time,
    pub state: State,
    /// For [`State::Runnable`].
    pub wakeup: Wakeup,
    /// For [`State::Runnable`], the thread that woke it.
    pub waker: Option<u32>,
    /// The core that it ran on, or waited for.
    pub cpu: Option<u32>,
}
event!(ThreadState(start, end): state, wakeup, waker, cpu);

/// One job of a GPU driver. `start` and `end` span the stages that are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuJob {
    pub start: Time,
    pub end: Time,
    /// Of its fence. 0 where events do not give it, and `seqno` is then the scheduler's job number.
    pub context: u64,
    pub seqno: u64,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    /// It entered the software queue.
    pub submitted: Option<Time>,
    /// It entered the hardware queue.
    pub scheduled: Option<Time>,
    /// The hardware began on it.
    pub started: Option<Time>,
    pub finished: Option<Time>,
}
event!(GpuJob(start, end): context, seqno, pid, tid, submitted, scheduled, started, finished);

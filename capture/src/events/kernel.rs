//! What the kernel's scheduler and GPU drivers report.

use super::columns::{ChosenColumns, columns, known};
use super::field::labelled_enum;
use super::layout::event;
use crate::Time;
use crate::definitions::NameId;

event! {
    /// A thread's stay on a core.
    #[derive(Eq)]
    pub struct Slice: Span {
        /// 0 if unknown.
        pid: u32,
        tid: u32 as Thread,
    }
}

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

event! {
    /// A stretch of a thread's life in one state.
    #[derive(Eq)]
    pub struct ThreadState: Span {
        state: State,
        /// For [`State::Runnable`].
        wakeup: Wakeup,
        /// For [`State::Runnable`], the thread that woke it.
        waker: Option<u32> as Thread,
        /// The core that it ran on, or waited for.
        cpu: Option<u32>,
    }
}

event! {
    /// One job of a GPU driver. `start` and `end` span the stages that are known.
    #[derive(Eq)]
    pub struct GpuJob: Span {
        /// Of its fence. 0 where events do not give it, and `seqno` is then the scheduler's job number.
        context: u64,
        seqno: u64,
        pid: Option<u32>,
        tid: Option<u32> as Thread,
        /// It entered the software queue.
        submitted: Option<Time> as Timestamp,
        /// It entered the hardware queue.
        scheduled: Option<Time> as Timestamp,
        /// The hardware began on it.
        started: Option<Time> as Timestamp,
        finished: Option<Time> as Timestamp,
    }
}

event! {
    /// The file that a thread was blocked on at a moment.
    pub struct FileAccess: Moment {
        /// What the thread was doing with it, such as `read` or `fsync`.
        operation: NameId,
        path: NameId,
    }
}

event! {
    /// What a blocked thread was waiting for at a moment, going by the arguments of its system call.
    pub struct WaitTarget: Moment {
        /// The address of the futex, or the inode of the pipe, socket or file.
        object: Option<u64>,
        /// The thread that held the mutex, or whose exit it awaited.
        awaited_tid: Option<u32> as Thread,
        /// How long the call waits at most, if it was given a length of time.
        timeout: Option<u64> as Duration,
        /// When the call gives up, if it was given a moment.
        deadline: Option<Time> as Timestamp,
        /// No signal could have ended the wait, as is so of one for a disk.
        is_uninterruptible: bool,
        /// The kernel's function in which it stood.
        kernel_function: NameId,
    }
}

event! {
    /// A stretch in which a thread got a core after it had waited for one. Without root, this is
    /// what tells a thread that was woken late from one that was woken and could not run.
    pub struct CoreDelay: Span {
        /// The sum of the waits that ended in the stretch.
        delay: u64 as Duration,
    }
}

pub(super) const SLICE_COLUMNS: ChosenColumns<Slice> = columns!(|core, slice| {
    cpu: Integer = core.id,
    pid: Integer = known(slice.pid),
    tid: Thread = slice.tid,
    start_ns: Timestamp = slice.start,
    duration_ns: Duration = slice.end - slice.start,
});

pub(super) const THREAD_STATE_COLUMNS: ChosenColumns<ThreadState> = columns!(|track, state| {
    tid: Thread = track.tid,
    state: Text = state.state.label(),
    start_ns: Timestamp = state.start,
    duration_ns: Duration = state.end - state.start,
    waker_tid: Thread = state.waker,
    wakeup: Text = known(state.wakeup).map(Wakeup::label),
    cpu: Integer = state.cpu,
});

pub(super) const GPU_JOB_COLUMNS: ChosenColumns<GpuJob> = columns!(|timeline, job| {
    timeline: Text = timeline.name,
    context: Integer = known(job.context),
    seqno: Integer = job.seqno,
    tid: Thread = job.tid,
    submit_ns: Timestamp = job.submitted,
    scheduled_ns: Timestamp = job.scheduled,
    start_ns: Timestamp = job.started,
    finish_ns: Timestamp = job.finished,
    pid: Integer = job.pid,
});

//! Call stacks at a moment.

use super::columns::{ChosenColumns, columns, known};
use super::field::labelled_enum;
use super::layout::event;
use crate::definitions::StackId;

labelled_enum! {
    /// Whether a stack reaches its thread's root and, if it does not, why.
    StackStatus {
        Complete = "complete",
        #[default]
        DwarfError = "dwarf-error",
        FramePointerError = "frame-pointer-error",
        StackTooSmall = "stack-too-small",
        InnermostDwarfError = "innermost-dwarf-error",
        InUprobe = "in-uprobe",
        InHook = "in-hook",
        PatchingFailed = "patching-failed",
        UnusualRoot = "unusual-root",
        UnknownWindowsCallers = "unknown-windows-callers",
        GuessedWindowsCallers = "guessed-windows-callers",
    }
}

/// The module of the frame that stands where a stack's Windows callers are unknown.
pub const WINE_GAP_MODULE: &str = "[wine]";

event! {
    /// A thread's stack at a moment. Its track says why it was taken.
    ///
    /// If the thread was in the kernel, the innermost frame is in the module `[kernel]` and names the
    /// reason, such as `sys_futex` or `[page fault]`.
    #[derive(Eq)]
    pub struct Sample: Moment {
        stack: StackId,
        status: StackStatus,
        /// What it stands for: nanoseconds of CPU time, or a number of page faults. 0 if unknown.
        weight: u64,
        /// For a wake-up, the thread that was woken.
        detail: Option<u64>,
        /// The thread was in a loop that only waits: it had just executed `pause`, or no register
        /// had changed since its previous sample.
        is_spinning: bool,
    }
}

pub(super) const STACK_COLUMNS: ChosenColumns<Sample> = columns!(|track, sample| {
    time_ns: Timestamp = sample.time,
    tid: Thread = track.tid,
    status: Text = sample.status.label(),
    stack: Text = sample.stack,
});

pub(super) const PAGE_FAULT_COLUMNS: ChosenColumns<Sample> = columns!(|track, sample| {
    time_ns: Timestamp = sample.time,
    tid: Thread = track.tid,
    status: Text = sample.status.label(),
    stack: Text = sample.stack,
    faults: Integer = known(sample.weight),
});

pub(super) const WAKE_STACK_COLUMNS: ChosenColumns<Sample> = columns!(|track, sample| {
    time_ns: Timestamp = sample.time,
    tid: Thread = track.tid,
    status: Text = sample.status.label(),
    stack: Text = sample.stack,
    woken_tid: Thread = sample.detail,
});

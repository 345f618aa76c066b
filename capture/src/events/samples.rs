//! Call stacks at a moment.

use super::{event, labelled_enum};
use crate::{StackId, Time};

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

/// A thread's stack at a moment. Its track says why it was taken.
///
/// If the thread was in the kernel, the innermost frame is in the module `[kernel]` and names the
/// reason, such as `sys_futex` or `[page fault]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub time: Time,
    pub stack: StackId,
    pub status: StackStatus,
    /// What it stands for: nanoseconds of CPU time, or a number of page faults. 0 if unknown.
    pub weight: u64,
    /// For a wake-up, the thread that was woken.
    pub detail: Option<u64>,
}
event!(Sample(time): stack, status, weight, detail);

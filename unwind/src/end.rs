//! How a walk ended.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnwindStatus {
    /// The outermost frame is the root of the thread.
    Complete,
    DwarfError,
    DwarfErrorInInnermost,
    FramePointerError,
    StackTooSmall,
    InUprobe,
    InUserHook,
    /// A hook replaced a return address, and the original is unknown.
    PatchFailed,
    /// The walk reached the end of Wine's Unix stack.
    UnknownWindowsCallers,
}

impl UnwindStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::DwarfError => "dwarf-error",
            Self::DwarfErrorInInnermost => "innermost-dwarf-error",
            Self::FramePointerError => "frame-pointer-error",
            Self::StackTooSmall => "stack-too-small",
            Self::InUprobe => "in-uprobe",
            Self::InUserHook => "in-hook",
            Self::PatchFailed => "patching-failed",
            Self::UnknownWindowsCallers => "unknown-windows-callers",
        }
    }
}

/// What kept the walk from leaving its last frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Root,
    /// Wine runs the Unix side of a call on another stack, and only one stack can be copied.
    WindowsBoundary,
    /// The same, and the Windows registers are in a record at this address.
    WindowsRecord(u64),
    /// The stack was needed at this address, shortly after the end of the copy.
    PastStackCopy(u64),
    /// The stack was needed at this address, which is nowhere near the copy.
    OutsideStackCopy(u64),
    UnknownRegister,
    DamagedTables,
    NoTables,
    NoFramePointer,
    NotCode(u64),
    NoProgress,
    TooDeep,
    InHook,
    HijackedReturn,
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => write!(f, "it is the root of the thread"),
            Self::WindowsBoundary | Self::WindowsRecord(_) => {
                write!(f, "its Windows callers are on another stack")
            }
            Self::PastStackCopy(at) => write!(
                f,
                "the copy of the stack ends before {at:#x}; record with a larger --stack-size"
            ),
            Self::OutsideStackCopy(at) => write!(
                f,
                "its caller is recorded at {at:#x}, on a stack that was not copied"
            ),
            Self::UnknownRegister => write!(
                f,
                "its unwind table needs a register whose value is unknown"
            ),
            Self::DamagedTables => write!(f, "its unwind table is damaged"),
            Self::NoTables => write!(
                f,
                "it has neither an unwind table nor a usable frame pointer"
            ),
            Self::NoFramePointer => write!(
                f,
                "the chain of frame pointers ends there; build with -fno-omit-frame-pointer, or record with --unwind dwarf"
            ),
            Self::NotCode(at) => {
                write!(f, "its return address, {at:#x}, is not in any mapped code")
            }
            Self::NoProgress => write!(f, "its caller's frame would not lie above its own"),
            Self::TooDeep => write!(
                f,
                "the stack is more than {} frames deep",
                crate::walk::DEEPEST
            ),
            Self::InHook => write!(f, "it is the code of a hook"),
            Self::HijackedReturn => write!(
                f,
                "a hook replaced its return address, and the original is unknown"
            ),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnwindEnd {
    pub status: UnwindStatus,
    pub reason: StopReason,
}

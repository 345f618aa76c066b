//! What a row or a node stands for, and its words.

use std::borrow::Cow;

use orbit_capture::{Capture, FunctionId, LocationId, StackStatus};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StackLabel {
    /// The root of a tree.
    All,
    Thread(u32),
    /// Stands where the callers of a stack that could not be unwound would be.
    Failed(StackStatus),
    /// Waits whose stack was not taken.
    NoStack,
    /// Whether it was called or inlined.
    Function(FunctionId),
    /// Code that has no name yet.
    Address(LocationId),
}

impl StackLabel {
    pub fn name(self, capture: &Capture) -> Cow<'_, str> {
        match self {
            Self::All => "all threads".into(),
            Self::Thread(tid) => match capture.thread(tid) {
                Some(thread) if !thread.name.is_empty() => {
                    format!("{} [{tid}]", thread.name).into()
                }
                _ => format!("thread [{tid}]").into(),
            },
            Self::Failed(status) => format!("[incomplete: {}]", failure_name(status)).into(),
            Self::NoStack => "[no stack]".into(),
            Self::Function(function) => capture.function_name(function).into(),
            Self::Address(location) => capture.location_names(location).next().unwrap_or_default(),
        }
    }

    /// The name for people to read: a function's is without template arguments and parameters.
    pub fn short_name(self, capture: &Capture) -> Cow<'_, str> {
        match self {
            Self::Function(function) => orbit_symbols::short_name(capture.function_name(function)),
            _ => self.name(capture),
        }
    }

    /// The file name of the module, for a label of code.
    pub fn module(self, capture: &Capture) -> Option<&str> {
        let module = match self {
            Self::Function(function) => capture.function(function).module,
            Self::Address(location) => capture.location(location).module,
            _ => return None,
        };
        Some(capture.module(module).name())
    }
}

/// A few words for why a stack stops short.
pub fn failure_name(status: StackStatus) -> &'static str {
    match status {
        StackStatus::Complete => "complete",
        StackStatus::DwarfError => "DWARF error",
        StackStatus::FramePointerError => "frame-pointer error",
        StackStatus::StackTooSmall => "stack copy too small",
        StackStatus::InnermostDwarfError => "DWARF error in the innermost frame",
        StackStatus::InUprobe => "inside a uprobe",
        StackStatus::InHook => "inside a user-space hook",
        StackStatus::PatchingFailed => "return address not restored",
        StackStatus::UnusualRoot => "unusual outermost frame",
        StackStatus::UnknownWindowsCallers => "unknown Windows callers",
        StackStatus::GuessedWindowsCallers => "guessed Windows callers",
    }
}

/// What the user can do to get such stacks whole, or else why they are not.
pub fn failure_advice(status: StackStatus) -> &'static str {
    match status {
        StackStatus::Complete => "",
        StackStatus::DwarfError | StackStatus::InnermostDwarfError => {
            "some code has no usable unwind table; build it with -fasynchronous-unwind-tables"
        }
        StackStatus::FramePointerError => {
            "some code keeps no frame pointer; build it with -fno-omit-frame-pointer, \
             or record with --unwind dwarf"
        }
        StackStatus::StackTooSmall => {
            "record with a larger --stack-size (up to 65528); for deeper stacks and large local \
             arrays, build with -fno-omit-frame-pointer"
        }
        StackStatus::InUprobe | StackStatus::InHook | StackStatus::PatchingFailed => {
            "a hook hid the callers; hook fewer functions, or ones that are called less often"
        }
        StackStatus::UnusualRoot => {
            "the stack does not end where its thread began: a fibre, or a wrong unwind table"
        }
        StackStatus::UnknownWindowsCallers => {
            "Wine's Unix code runs on a stack of its own, and the Windows one could not be read \
             in time; launch the game with `orbit record`, or collect as root (--sudo)"
        }
        StackStatus::GuessedWindowsCallers => {
            "the call into Wine was too short to read its Windows callers, so they are those of \
             other calls from the same place and stack depth"
        }
    }
}

//! Spans of a thread's time: Vulkan calls, scopes and hooked functions.

use super::{event, labelled_enum};
use crate::{NameId, Time};

labelled_enum! {
    /// How a [`Call`] was recorded.
    CallSource {
        #[default]
        Scope = "scope",
        Hook = "hook",
        Async = "async",
        Vulkan = "vulkan",
    }
}

labelled_enum! {
    /// How a [`Call`] ended.
    Ending {
        #[default]
        Returned = "returned",
        /// It was left by `longjmp` or an exception, no later than its end.
        Unwound = "unwound",
        /// It was still running at its end, which is the last that is known of it.
        Unfinished = "unfinished",
    }
}

/// One call of a function, or one scope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Call {
    pub start: Time,
    pub end: Time,
    /// How many calls of its thread enclose it.
    pub depth: u16,
    pub name: NameId,
    pub source: CallSource,
    pub ending: Ending,
    /// For a Vulkan submit, its id; for a Vulkan wait, the id of the last submit that it waited
    /// for; for a scope, its group; for an async span, its id. 0 for none.
    pub link: u64,
    /// Text for the tooltip, such as what a wait waited for.
    pub detail: NameId,
    /// The return value's bits; a `VkResult` is sign-extended.
    pub result: Option<u64>,
}
event!(Call(start, end; depth): name, source, ending, link, detail, result);

/// The integer argument registers of the hooked call that starts at `time` on the same thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallArguments {
    pub time: Time,
    pub values: [u64; 6],
}
event!(CallArguments(time): values);

//! Spans of a thread's time: Vulkan and OpenGL calls, scopes and hooked functions.

use super::columns::{ChosenColumns, columns, known};
use super::field::labelled_enum;
use super::layout::event;
use crate::definitions::NameId;

labelled_enum! {
    /// How a [`Call`] was recorded.
    CallSource {
        #[default]
        Scope = "scope",
        Hook = "hook",
        Async = "async",
        Vulkan = "vulkan",
        OpenGl = "opengl",
    }
}

impl CallSource {
    /// Whether it is a call of a graphics API, rather than something that the game or the user named.
    pub fn is_graphics(self) -> bool {
        matches!(self, Self::Vulkan | Self::OpenGl)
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

event! {
    /// One call of a function, or one scope.
    #[derive(Eq)]
    pub struct Call: NestedSpan {
        name: NameId,
        source: CallSource,
        ending: Ending,
        /// For a Vulkan submit, its id; for a Vulkan wait, the id of the last submit that it waited
        /// for; for a scope, its group; for an async span, its id. 0 for none.
        link: u64,
        /// Text for the tooltip, such as what a wait waited for.
        detail: NameId,
        /// The return value's bits; a `VkResult` is sign-extended.
        result: Option<u64>,
    }
}

event! {
    /// The integer argument registers of the hooked call that starts at `time` on the same thread.
    #[derive(Eq)]
    pub struct CallArguments: Moment {
        values: [u64; 6],
    }
}

pub(super) const CALL_COLUMNS: ChosenColumns<Call> = columns!(|track, call| {
    source: Text = call.source.label(),
    name: Text = call.name,
    tid: Thread = track.tid,
    depth: Integer = call.depth,
    start_ns: Timestamp = call.start,
    duration_ns: Duration = (call.ending != Ending::Unfinished).then(|| call.end - call.start),
    ending: Text = call.ending.label(),
    detail: Text = known(call.detail),
});

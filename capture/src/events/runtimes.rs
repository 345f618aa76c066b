//! What managed runtimes do on the game's behalf: collections and compiles.

use super::layout::event;
use crate::Time;
use crate::definitions::NameId;

event! {
    /// A garbage collector held the game's threads still.
    #[derive(Eq)]
    pub struct GcPause: Span {
        /// The runtime's name for this sort of collection, or `garbage collection`.
        collector: NameId,
        /// The runtime's reason for it, if it gives one.
        reason: NameId,
        /// Whether the runtime timed it. Otherwise it spans the samples of the collector at work.
        exact: bool,
    }
}

event! {
    /// A runtime had compiled a method by this time.
    #[derive(Eq)]
    pub struct JitCompile: Moment {
        method: NameId,
        /// The size of its machine code.
        code: u64 as Bytes,
        /// It had not been compiled at this time. 0 if unknown.
        after: Time as Timestamp,
    }
}

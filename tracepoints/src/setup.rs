//! What the caller says about a stream of records before handing it over.

/// The source of this part's notices and losses.
pub const SOURCE: &str = "kernel";

/// How a stream of records was made, and what is wanted of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct TraceSetup<'a> {
    /// For a live recording, the time from which it has every event.
    pub watched_since: Option<u64>,
    /// The processes whose threads' states are written, with their later children. `None` for all.
    pub followed: Option<&'a [u32]>,
    pub thread_states: bool,
    /// Whether the capture's thread ids are those of another PID namespace than the records'.
    pub in_container: bool,
    /// Whether records are stamped with `CLOCK_MONOTONIC`.
    pub monotonic: bool,
}

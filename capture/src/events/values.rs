//! Numbers over time, and moments.

use super::columns::{ChosenColumns, Value, columns};
use super::layout::event;
use crate::definitions::NameId;

event! {
    /// A value that holds from `time` until the track's next one.
    pub struct Counter: Moment {
        value: Value,
    }
}

/// The name of the track of instants at which the user marked a stutter.
pub const USER_MARKS: &str = "Marked by you";

event! {
    /// Something that happened at a moment.
    #[derive(Eq)]
    pub struct Instant: Moment {
        name: NameId,
        /// A sequence number, or the id of the async span that the text belongs to.
        link: u64,
    }
}

pub(super) const COUNTER_COLUMNS: ChosenColumns<Counter> = columns!(|track, counter| {
    name: Text = track.name,
    time_ns: Timestamp = counter.time,
    value: Number = counter.value,
});

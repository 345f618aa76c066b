//! What happened on the machine around the game. Its sensors are counters: see `sensors.rs`.

use super::field::labelled_enum;
use super::layout::event;
use crate::definitions::NameId;

event! {
    /// What one process used between two looks at it.
    #[derive(Eq)]
    pub struct ProcessUsage: Span {
        process: NameId,
        process_id: u32,
        /// The time that its threads spent on cores.
        cpu: u64 as Duration,
        /// What it read from disks and wrote to them. Unknown for another user's process.
        disk: Option<u64> as Bytes,
        /// Where `disk` is unknown: whether it was in an uninterruptible wait at the end.
        waits_for_disk: bool,
        /// The time that the game's GPU worked for it.
        gpu: Option<u64> as Duration,
    }
}

labelled_enum! {
    /// What held the game up, or may have.
    HoldupKind {
        #[default]
        Unknown = "unknown",
        /// The game was stopped by a signal.
        Stopped = "stopped",
        /// The game was stopped by a process that traces it, such as a debugger.
        Traced = "traced",
        /// Orbit read the GPU's sensors and that took long, perhaps with a lock that the game needs.
        SensorRead = "sensor-read",
    }
}

event! {
    /// A time during which the game was seen to be held up. It may have begun earlier and ended later.
    #[derive(Eq)]
    pub struct Holdup: Span {
        kind: HoldupKind,
        /// The process that did it, if that is known.
        by: NameId,
    }
}

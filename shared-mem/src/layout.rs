//! The bytes that game and collector share. They are the same for 32- and 64-bit games.
//!
//! ```text
//! Control, padded to 4 KiB | a LaneHeader per lane, padded to 64 KiB | each lane's records | StackTimerArea
//! ```

use std::ffi::CStr;
use std::mem::offset_of;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::cursors::Cursors;
use crate::timer_area::StackTimerArea;

pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"OrbitRng");
/// Covers this layout and every record. Raise it when any of them changes.
pub const VERSION: u32 = 2;

const CONTROL_BYTES: usize = 4096;
/// The largest page size in use, so that a lane can always be protected on its own.
const PAGE_BYTES: usize = 64 << 10;
const SETTING_SLOTS: usize = 16;

/// Which library writes to a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RingKind {
    Vulkan = 1,
    Instrument = 2,
    OpenGl = 3,
}

impl RingKind {
    pub const ALL: [Self; 3] = [Self::Vulkan, Self::Instrument, Self::OpenGl];

    /// The name of the memfd, by which a collector finds it in `/proc/PID/fd`.
    pub fn file_name(self) -> &'static CStr {
        match self {
            Self::Vulkan => c"orbit-ring-vulkan",
            Self::Instrument => c"orbit-ring-instrument",
            Self::OpenGl => c"orbit-ring-opengl",
        }
    }
}

/// An option that the reader sets and the game's library obeys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RingSetting {
    /// How many levels of GPU markers to time.
    MarkerDepth = 0,
    /// Set if the reader may ask for [samples of the game's stacks](crate::stack_timer).
    StackTimer = 1,
    /// Set while GPU work is not to be timed, because frames are too short to bear the cost.
    GpuTimingPaused = 2,
}

/// A value for each [`RingSetting`]; by default none is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RingSettings(pub(crate) [u32; SETTING_SLOTS]);

impl RingSettings {
    pub fn set(&mut self, setting: RingSetting, value: Option<u32>) {
        self.0[setting as usize] = value.map_or(0, |value| value.saturating_add(1));
    }
}

/// How many lanes a ring has, and how large each is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub lanes: u32,
    /// A power of two.
    pub lane_bytes: u32,
}

impl Geometry {
    const MAX_LANES: u32 = 4096;
    const MIN_LANE_BYTES: u32 = 128 << 10;
    const MAX_FILE_BYTES: u64 = 8 << 30;

    /// Large lanes. Only the pages that are written take memory, so the limit is address space,
    /// which a 32-bit game is short of.
    pub(crate) fn roomy(kind: RingKind) -> Self {
        let (lanes, lane_bytes) = match kind {
            _ if usize::BITS < 64 => return Self::modest(),
            RingKind::Vulkan | RingKind::OpenGl => (1024, 2 << 20),
            RingKind::Instrument => (512, 16 << 20),
        };
        Self { lanes, lane_bytes }
    }

    pub(crate) fn modest() -> Self {
        Self {
            lanes: 256,
            lane_bytes: 256 << 10,
        }
    }

    pub(crate) fn is_valid(self) -> bool {
        (1..=Self::MAX_LANES).contains(&self.lanes)
            && self.lane_bytes.is_power_of_two()
            && self.lane_bytes >= Self::MIN_LANE_BYTES
            && u64::from(self.lanes) * u64::from(self.lane_bytes)
                <= Self::MAX_FILE_BYTES.min(isize::MAX as u64 / 2)
    }

    pub(crate) fn header_offset(lane: usize) -> usize {
        CONTROL_BYTES + lane * size_of::<LaneHeader>()
    }

    pub(crate) fn records_offset(self, lane: usize) -> usize {
        Self::header_offset(self.lanes as usize).next_multiple_of(PAGE_BYTES)
            + lane * self.lane_bytes as usize
    }

    pub(crate) fn stack_timer_offset(self) -> usize {
        self.records_offset(self.lanes as usize)
    }

    pub(crate) fn file_bytes(self) -> usize {
        self.stack_timer_offset() + size_of::<StackTimerArea>().next_multiple_of(PAGE_BYTES)
    }
}

/// The start of the ring, which the game writes once. `magic` and `version` have the same place in
/// every version.
#[derive(zerocopy::FromBytes, zerocopy::Immutable, zerocopy::IntoBytes)]
#[repr(C)]
pub(crate) struct RingIdentity {
    pub magic: u64,
    pub version: u32,
    pub kind: u32,
    pub lanes: u32,
    pub lane_bytes: u32,
    /// Whether ticks are cycle counts rather than nanoseconds.
    pub ticks_are_cycles: u32,
    /// In the game's own PID namespace.
    pub pid: u32,
}

#[repr(C)]
pub(crate) struct ControlPage {
    _identity: [AtomicU32; 16],
    /// See [`crate::lease`].
    pub lease: AtomicU32,
    /// Raised by each new reader.
    pub generation: AtomicU32,
    /// Written by the reader, to tell a second one who is there.
    pub reader_pid: AtomicU32,
    /// Raised by the reader when it arrives, and after each round in which it read something. A
    /// writer that sees a change looks at its lane afresh.
    pub news: AtomicU32,
    _own_cache_line: [AtomicU32; 12],
    /// Written by the reader: 0 for unset, else the value plus one.
    pub settings: [AtomicU32; SETTING_SLOTS],
    /// Written by the game: records of threads that found no free lane.
    pub dropped_without_lane: AtomicU64,
    /// Written by the game: no lane from this index on has been used.
    pub lanes_used: AtomicU32,
}

impl ControlPage {
    pub(crate) fn apply(&self, settings: &RingSettings) {
        for (slot, value) in self.settings.iter().zip(settings.0) {
            slot.store(value, Relaxed);
        }
    }
}

#[repr(C)]
pub(crate) struct LaneHeader {
    pub cursors: Cursors<AtomicU64>,
    /// Written by the game: every record that this lane has had to drop.
    pub dropped: AtomicU64,
    /// Written by the game: when the latest run of drops began.
    pub dropping_since_ns: AtomicU64,
    _own_cache_lines: [AtomicU64; 14],
}

const _: () = {
    assert!(size_of::<RingIdentity>() == 32);
    assert!(offset_of!(ControlPage, lease) == 64);
    assert!(offset_of!(ControlPage, settings) == 128);
    assert!(offset_of!(ControlPage, dropped_without_lane) == 192);
    assert!(offset_of!(ControlPage, lanes_used) == 200);
    assert!(offset_of!(LaneHeader, dropped) == 128);
    assert!(offset_of!(LaneHeader, dropping_since_ns) == 136);
    assert!(size_of::<LaneHeader>() == 256 && align_of::<LaneHeader>() == 8);
    assert!(size_of::<ControlPage>() == 208 && align_of::<ControlPage>() == 8);
};

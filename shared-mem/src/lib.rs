//! Internal to Orbit, with no stable API: the ring between a game and the collector.
//!
//! A library inside the game makes a [`Ring`] and writes to it from any thread. The collector opens
//! the same memory as a [`RingReader`]. `docs/internals/ring.md` describes the protocol.

mod clock;
mod cursors;
pub mod display;
pub mod handover;
pub mod hooks;
mod lane;
mod layout;
mod lease;
mod memory;
pub mod opengl;
pub mod pipelines;
mod reader;
mod record;
mod ring;
pub mod scopes;
pub mod stack_timer;
mod thread_slot;
mod timer_area;
pub mod vulkan;

pub use clock::{cycle_count, now_ns};
pub use lane::{WriterLane, raw};
pub use layout::{Geometry, RingKind, RingSetting, RingSettings, VERSION};
pub use reader::{LaneEvent, OpenError, ReadFrom, RingDescription, RingReader};
pub use record::{MAX_PAYLOAD, MalformedRecord, RingRecord};
pub use ring::Ring;

//! Internal to Orbit, with no stable API: the ring between a game and the collector.
//!
//! A library inside the game makes a [`Ring`] and writes to it from any thread. The collector opens
//! the same memory as a [`Reader`]. `docs/internals/ring.md` describes the protocol.

mod clock;
mod cursors;
pub mod handover;
pub mod hooks;
mod lane;
mod layout;
mod lease;
mod memory;
mod reader;
mod record;
mod ring;
pub mod scopes;
mod thread_slot;
pub mod vulkan;

pub use clock::{cycle_count, now_ns};
pub use lane::{Lane, raw};
pub use layout::{Geometry, Kind, Setting, Settings, VERSION};
pub use reader::{Description, Event, OpenError, Reader, Start};
pub use record::{MAX_PAYLOAD, Malformed, Record};
pub use ring::Ring;

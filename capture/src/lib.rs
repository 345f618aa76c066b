//! Internal to Orbit, with no stable API: the data model and its file.
//!
//! Producers push events into a [`Writer`], whose batches become chunks. The same chunks go to a
//! file or into a [`Builder`], whose snapshots are [`Capture`]s. The bytes are
//! specified in `docs/internals/capture-format.md`.

#![forbid(unsafe_code)]

mod copy;
mod definitions;
mod events;
mod file;
mod interner;
pub mod limits;
mod loss;
mod notes;
mod rows;
pub mod secrets;
mod sensors;
mod store;
mod track_info;
mod writer;

pub use copy::{Excerpt, copy, copy_excerpt};
pub use definitions::*;
pub use events::*;
pub use file::{Batch, Chunk, FILE_HEADER, ReadError, chunks, is_capture, mask_chunks};
pub use loss::{Loss, LossSource};
pub use notes::*;
pub use sensors::{Sensor, setup_facts};
pub use store::{Bucket, Builder, Capture, Lane, LoadProgress, Track, read, read_in_steps};
pub use track_info::{FrameSource, TrackInfo};
pub use writer::{SharedWriter, Writer};

/// `CLOCK_MONOTONIC` nanoseconds.
pub type Time = u64;

/// A stretch of time that includes its start and excludes its end.
pub type TimeRange = std::ops::Range<Time>;

/// The range that holds every event.
pub const ALL_TIME: TimeRange = 0..Time::MAX;

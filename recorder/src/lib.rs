//! Internal to Orbit, with no stable API: records a process on this machine, as a stream of chunks.

mod flight;
mod lifetime;
mod modules;
pub mod processes;
mod recorder;
mod streamer;

pub use modules::mapped_by;
pub use recorder::{ClientOptions, Recorder, RecordingSubject};
pub use streamer::{ChunkSink, EndReason, RecorderCommand, RecordingProgress};

//! Internal to Orbit, with no stable API: kernel records to GPU jobs and thread states.
//!
//! ```text
//! format files ─► Decoder ─► Event ─► Kernel ─┬► slices and thread states ─► Writer
//! raw records ──────┘                         └► GPU jobs and vblanks ───────┘
//! ```
//!
//! A live recording and a `trace.dat` take the same path. Nothing here does I/O.

#![forbid(unsafe_code)]

mod decoder;
mod event;
mod format;
mod jobs;
mod kernel;
mod memory;
mod prev_state;
mod scheduler;
mod threads;

pub use decoder::Decoder;
pub use format::{Field, Format, FormatError};
pub use kernel::{Kernel, Record, SOURCE, Setup};
pub use memory::{CgroupMemory, Faults, MemorySample, MemoryTracks, ProcessMemory, SystemMemory};
pub use scheduler::Scheduler;
pub use threads::Ids;

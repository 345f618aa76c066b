//! Internal to Orbit, with no stable API: kernel records to GPU jobs and thread states.
//!
//! ```text
//! format files ─► TracepointDecoder ─► KernelEvent ─► TraceInterpreter ─┬► Scheduler ──► Writer
//! raw records ───────────┘                                              └► JobMatcher ─────┘
//! ```
//!
//! A live recording and a `trace.dat` take the same path. Nothing here does I/O.

#![forbid(unsafe_code)]

mod decoder;
mod event;
mod format;
mod interpreter;
mod jobs;
mod memory;
mod prev_state;
mod scheduler;
mod setup;
mod threads;

pub use decoder::Decoder;
pub use format::{Field, Format, FormatError};
pub use interpreter::{Kernel, Record};
pub use memory::{CgroupMemory, Faults, MemorySample, MemoryTracks, ProcessMemory, SystemMemory};
pub use scheduler::Scheduler;
pub use setup::{SOURCE, Setup};
pub use threads::Ids;

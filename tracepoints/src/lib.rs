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

pub use decoder::TracepointDecoder;
pub use format::{FormatError, TracepointField, TracepointFormat};
pub use interpreter::{TraceInterpreter, TracepointRecord};
pub use memory::{
    CgroupMemorySample, MemorySample, MemoryTracks, PageFaultCounts, ProcessMemorySample,
    SystemMemorySample,
};
pub use scheduler::Scheduler;
pub use setup::{SOURCE, TraceSetup};
pub use threads::TaskIds;

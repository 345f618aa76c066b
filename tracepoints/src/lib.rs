//! Internal to Orbit, with no stable API: kernel records to GPU jobs and thread states.

#![forbid(unsafe_code)]

mod format;

pub use format::{Field, Format, FormatError};

//! Internal to Orbit, with no stable API: frames, call trees and statistics. It does no I/O.

#![forbid(unsafe_code)]

pub mod breakdown;
pub mod caveats;
pub mod compare;
pub mod frames;
pub mod gaps;
pub mod hitches;
pub mod kernel;
pub mod samples;
mod selection;
pub mod spans;
pub mod stats;
pub mod units;
pub mod vulkan;

pub use selection::Selection;

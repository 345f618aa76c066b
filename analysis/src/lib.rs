//! Internal to Orbit, with no stable API: frames, call trees and statistics. It does no I/O.

#![forbid(unsafe_code)]

pub mod breakdown;
mod call_stack;
pub mod caveats;
mod code;
pub mod compare;
pub mod explain;
pub mod frames;
mod game_thread;
pub mod gaps;
pub mod kernel;
pub mod names;
pub mod own_code;
pub mod roles;
pub mod samples;
mod selection;
pub mod spans;
pub mod stats;
mod system_calls;
pub mod units;
pub mod vulkan;

pub use selection::Selection;

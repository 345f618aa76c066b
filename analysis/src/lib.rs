//! Internal to Orbit, with no stable API: frames, call trees and statistics.

#![forbid(unsafe_code)]

pub mod kernel;
pub mod samples;

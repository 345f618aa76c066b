//! Internal to Orbit, with no stable API: ties a finished capture to its code: symbols, source and disassembly.

mod annotation;
mod disassembly;
mod heat;
mod listing;
mod source;
pub mod symbols;
mod target;

pub use annotation::*;
pub use listing::{FunctionListing, ListingOptions};
pub use orbit_symbols::PathMapping;
pub use target::{TargetFunction, find};

//! Internal to Orbit, with no stable API: other tools' files, in and out.

#![forbid(unsafe_code)]

pub mod export;
pub mod google_orbit;
mod import;
pub mod mangohud;
pub mod text;
pub mod trace_dat;

pub use import::{Importer, importer};

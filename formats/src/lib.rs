//! Internal to Orbit, with no stable API: other tools' files, in and out.

#![forbid(unsafe_code)]

pub mod export;
pub mod google_orbit;
mod import;
pub mod mangohud;
mod presentmon;
mod spreadsheet;
pub mod trace_dat;
mod unsupported;

pub use import::{Importer, importer};
pub use unsupported::what_it_is_instead;

//! Internal to Orbit, with no stable API: other tools' files, in and out.

#![forbid(unsafe_code)]

pub mod folded;
pub mod google_orbit;
pub mod mangohud;
pub mod trace_dat;

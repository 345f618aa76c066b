//! Internal to Orbit, with no stable API: what a user does: install, launch, attach, open.

pub mod annotate;
pub mod presets;
pub mod symbols;

//! Names for people to read. Full names belong in JSON and tooltips.

pub use orbit_symbols::short_name;

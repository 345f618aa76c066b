//! Each parser of ours on damaged input, and on input beyond the limits of `docs/limits.md`.

mod capture;
mod google_orbit;
mod limits;
mod seeds;

//! Internal to Orbit, with no stable API: end-to-end tests through the orbit binary.

//! Internal to Orbit, with no stable API: registers and stack bytes to frames.

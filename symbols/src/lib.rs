//! Internal to Orbit, with no stable API: addresses to functions, inline chains and lines.

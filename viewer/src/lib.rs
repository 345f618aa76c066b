//! Internal to Orbit, with no stable API: the window.

//! Internal to Orbit, with no stable API: kernel records to GPU jobs and thread states.

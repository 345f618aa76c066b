//! Internal to Orbit, with no stable API: the data model and its file.

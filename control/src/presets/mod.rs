//! Saved sets of hooks and frame tracks.

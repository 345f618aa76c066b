//! Adds symbols to a capture.

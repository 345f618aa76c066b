//! Polls memory use.

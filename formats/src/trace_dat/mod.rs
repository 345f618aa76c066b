//! Reads trace-cmd's files.

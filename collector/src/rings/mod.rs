//! Finds the rings of the recorded processes and drains them.

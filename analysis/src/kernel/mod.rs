//! Summaries of the kernel's events.

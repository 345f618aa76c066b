//! What the kernel knows: scheduling, thread states and GPU jobs.

mod tracefs;

pub(crate) use tracefs::{Tracefs, TracefsError};

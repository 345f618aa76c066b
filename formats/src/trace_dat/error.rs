//! Why a trace.dat cannot be opened.

use thiserror::Error;

#[derive(Debug, Error, PartialEq, Eq)]
pub enum TraceDatError {
    #[error(
        "this trace.dat has version {0:?}; convert it with `trace-cmd convert --file-version 7`"
    )]
    Version(String),
    #[error("this trace.dat comes from a big-endian machine, which is not supported")]
    BigEndian,
    #[error(
        "this trace.dat is compressed with {0:?}; convert it with `trace-cmd convert --compression zstd`"
    )]
    Compression(String),
    #[error(
        "this trace.dat holds a latency tracer's text and no events; record with `trace-cmd record -e`"
    )]
    Latency,
    #[error(
        "this trace.dat is timed by the {0:?} clock, which does not count nanoseconds; record with `-C mono`"
    )]
    Clock(String),
    #[error(
        "this trace.dat is cut short or damaged in its {0}, before any event; copy or record it again"
    )]
    Damaged(&'static str),
    #[error(
        "this trace.dat has only events that Orbit does not use: {0}; record `sched:sched_switch`, `sched:sched_waking` and `gpu_scheduler`, or read it with `trace-cmd report`"
    )]
    OnlyOtherEvents(String),
}

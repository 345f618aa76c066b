//! What a sample really did, as CSV, on the clock that captures use.

use std::fs::File;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde::Serialize;

/// A CSV file that threads append rows to. Without a path, rows are discarded.
pub struct TruthLog(Option<Mutex<csv::Writer<File>>>);

impl TruthLog {
    pub fn create(path: Option<&Path>) -> Result<Self> {
        let open = |path| {
            csv::Writer::from_path(path).with_context(|| format!("cannot write the log {path:?}"))
        };
        Ok(Self(path.map(open).transpose()?.map(Mutex::new)))
    }

    /// Appends a row, and flushes it so that it survives an abrupt exit.
    pub fn write(&self, row: impl Serialize) -> Result<()> {
        if let Some(writer) = &self.0 {
            let mut writer = writer.lock().expect("no writer has panicked");
            writer.serialize(row)?;
            writer.flush()?;
        }
        Ok(())
    }
}

pub fn monotonic_ns() -> u64 {
    nanoseconds(libc::CLOCK_MONOTONIC)
}

pub fn thread_cpu_ns() -> u64 {
    nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID)
}

fn nanoseconds(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn thread_id() -> i32 {
    // SAFETY: the call has no preconditions.
    unsafe { libc::gettid() }
}

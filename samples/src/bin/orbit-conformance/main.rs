//! Uses Vulkan in every way that is hard to time, one case a run, and logs what a profiler must see.
//!
//! The program takes timestamps of its own between pieces of work. Lavapipe runs a queue in order
//! and counts `CLOCK_MONOTONIC` nanoseconds, so each edge of a span must lie between the timestamps
//! on either side of it, and within its submit and the wait for that submit.

#![expect(deprecated, reason = "engines still use VK_EXT_debug_marker")]

mod cases;
mod commands;
mod device;
mod expected;
mod queue;
mod setup;

use std::ffi::CString;
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use orbit_samples::TruthLog;

use crate::setup::CaseSetup;

/// Runs one case of Orbit's Vulkan conformance tests on lavapipe.
#[derive(Parser)]
struct ConformanceArgs {
    case: cases::ConformanceCase,
    /// Write the expected spans, calls and presents to this CSV file
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Enable an explicit layer, below those named before it (repeatable)
    #[arg(long = "layer", value_name = "NAME")]
    layers: Vec<String>,
    /// Ask for Vulkan 1.X
    #[arg(long, value_name = "X", default_value_t = 3)]
    minor_version: u32,
}

fn main() -> Result<()> {
    let options = ConformanceArgs::parse();
    let layers = options.layers.into_iter().map(CString::new);
    options.case.run(&CaseSetup {
        log: TruthLog::create(options.log.as_deref())?,
        layers: layers.collect::<Result<_, _>>()?,
        minor_version: options.minor_version,
    })
}

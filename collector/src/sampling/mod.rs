//! Call stacks: of running threads, of page faults, and of waits and wake-ups.
//!
//! ```text
//! kernel rings ─► reader ─► batcher ─► unwinder ─► new locations ─► symbolizer
//!                                          └──────────► Writer ◄──────┘
//! ```
//!
//! Each stage has a thread, and may be later than the one before it. The reader must come within
//! milliseconds or samples are lost, the batcher while a wait lasts, and the others at any time.

mod batch;
mod batcher;
mod blocked_stacks;
mod files;
mod game_memory;
mod jit;
mod kernel_entry;
mod plan;
mod processes;
mod rate_limit;
mod reader;
mod roots;
mod snapshots;
mod spin;
mod symbolizer;
mod unwinder;
mod waits;
mod windows_callers;
mod windows_stacks;

use orbit_capture::Level;

use self::batcher::Batcher;
use self::plan::SamplingPlan;
pub use self::processes::module_of;
use self::reader::SampleReader;
use self::symbolizer::LiveSymbolizer;
pub use self::symbolizer::{write_resolved, write_status};
use self::unwinder::Unwinder;
use crate::perf::{self, PerfError, PerfEvent, PerfEventKind};
use crate::{Context, StartError, Worker};

const SOURCE: &str = "sampling";

/// Batches that may wait for the unwinder. Beyond them the rings fill, and the kernel counts losses.
const QUEUED_BATCHES: usize = 256;

/// Drains that may wait for the batcher. Beyond them the reader adds to the next.
const QUEUED_DRAINS: usize = 2;

/// What this user can sample, or why they cannot and the remedy.
pub fn check() -> Result<String, String> {
    perf::check(&PerfEvent::new(PerfEventKind::CpuClock)).map_err(refusal)?;
    Ok(match plan::may_sample_kernel() {
        true => "call stacks can be sampled, with time in system calls".into(),
        false => "call stacks can be sampled; root would add time in system calls".into(),
    })
}

fn refusal(error: PerfError) -> String {
    format!("cannot sample call stacks: {error}; {}", error.remedy())
}

pub(crate) fn start(context: &Context) -> Result<Option<Worker>, StartError> {
    if context.options.frequency == 0 || perf::is_refused(context) {
        return Ok(None);
    }
    let (session, plan) = match SamplingPlan::open(context) {
        Ok(opened) => opened,
        Err(error) => {
            context.notice(Level::Warning, SOURCE, &refusal(error));
            return Ok(None);
        }
    };
    let (to_symbolizer, requests) = crossbeam_channel::unbounded();
    let (to_unwinder, batches) = crossbeam_channel::bounded(QUEUED_BATCHES);
    let (is_ready, ready) = crossbeam_channel::bounded(0);
    let mut unwinder = Unwinder::new(context, to_symbolizer)?;
    let (to_batcher, drained) = crossbeam_channel::bounded(QUEUED_DRAINS);
    let (to_reader, spent) = crossbeam_channel::bounded(QUEUED_DRAINS + 1);
    let reader = SampleReader::new(context, &plan, to_batcher, spent);
    let batcher = Batcher::new(context, plan, to_unwinder, unwinder.has_wine());

    // Each stage runs until the one before it drops its sender. That earlier stage owns its worker,
    // so stopping the reader joins them all in order.
    let symbolizer = Worker::spawn(context, "symbols", move |context, _| {
        LiveSymbolizer::new(context).serve(&requests);
    })?;
    let unwinding = Worker::spawn(context, "unwinding", move |_, _| {
        unwinder.serve(&batches, is_ready);
        drop(unwinder);
        drop(symbolizer);
    })?;
    let batching = Worker::spawn(context, "batching", move |_, _| {
        batcher.run(&drained, &to_reader);
        drop(unwinding);
    })?;
    let reading = Worker::spawn(context, SOURCE, move |_, stop| {
        reader.run(session, stop);
        drop(batching);
    })?;
    let _hung_up = ready.recv();
    Ok(Some(reading))
}

//! Call stacks: of running threads, of page faults, and of waits and wake-ups.
//!
//! ```text
//! kernel rings ─► reader ─► batcher ─► unwinder ─► new locations ─► symbolizer
//!                             ▲            └──────────► Writer ◄──────┘
//! /proc ────────► watcher ────┘
//! ```
//!
//! Each stage has a thread, and may be later than the one before it. The reader must come within
//! milliseconds or samples are lost, the watcher while a wait lasts, and the others at any time.
//! Where perf events are refused there is no reader and no batcher, and the watcher does their work.

mod batch;
mod batcher;
mod game_memory;
mod jit;
mod kernel_coverage;
mod kernel_entry;
mod major_faults;
mod plan;
mod processes;
mod reader;
mod roots;
mod sieve;
mod snapshots;
mod spin;
mod symbolizer;
mod system_calls;
mod unwinder;
mod wait_stacks;
mod wakers;
mod watch;
mod windows_callers;
mod windows_stacks;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crossbeam_channel::Sender;
use orbit_capture::Level;

use self::batch::UnwindBatch;
use self::batcher::Batcher;
use self::kernel_coverage::KernelCoverage;
use self::plan::SamplingPlan;
pub use self::processes::module_of;
use self::reader::SampleReader;
use self::sieve::StackSieve;
use self::symbolizer::LiveSymbolizer;
pub use self::symbolizer::{write_resolved, write_status};
use self::unwinder::Unwinder;
use self::watch::{PerfAccess, Watcher};
use crate::perf::{self, PerfError, PerfEvent, PerfEventKind, PerfSession};
use crate::{Context, StartError, Worker, wake_patiently};

const SOURCE: &str = "sampling";

/// Batches that may wait for the unwinder. Beyond them the rings fill, and the kernel counts losses.
const QUEUED_BATCHES: usize = 256;

/// Drains that may wait for the batcher. Beyond them the reader adds to the next.
const QUEUED_DRAINS: usize = 2;

/// What this user can sample, or what they cannot and the remedy.
pub fn check() -> Result<String, String> {
    perf::check(&PerfEvent::new(PerfEventKind::CpuClock)).map_err(|it| without_perf(&it))?;
    Ok(match plan::may_sample_kernel() {
        true => "call stacks can be sampled, with time in system calls".into(),
        false => "call stacks can be sampled; root would add all time in system calls".into(),
    })
}

fn without_perf(error: &PerfError) -> String {
    format!(
        "samples are thinner and leave out drivers' threads, thread states are less exact, and page \
         faults are not seen, because {error}; {}",
        error.remedy()
    )
}

pub(crate) fn start(context: &Context) -> Result<Option<Worker>, StartError> {
    let refusal = perf::refusal();
    if context.options.frequency == 0 {
        if let Some(error) = refusal {
            let message = format!("no thread states are recorded: {error}; {}", error.remedy());
            context.notice(Level::Warning, SOURCE, &message);
        }
        return Ok(None);
    }
    let worker = match refusal {
        Some(error) => start_without_perf(context, &error)?,
        None => match SamplingPlan::open(context) {
            Ok((session, plan)) => start_with_perf(context, session, plan)?,
            Err(error) => {
                let message = format!("cannot sample call stacks: {error}; {}", error.remedy());
                context.notice(Level::Warning, SOURCE, &message);
                return Ok(None);
            }
        },
    };
    Ok(Some(worker))
}

/// The unwinder and the symbolizer, running.
struct UnwindingStages {
    worker: Worker,
    batches: Sender<UnwindBatch>,
    has_wine: Arc<AtomicBool>,
    /// The memory of the batches that have been unwound.
    spent: crossbeam_channel::Receiver<Vec<u8>>,
    /// It hangs up once a running target's mappings have been read.
    ready: crossbeam_channel::Receiver<()>,
}

/// Each stage runs until the one before it drops its sender. That earlier stage owns its worker, so
/// stopping the first joins them all in order.
fn start_unwinding(context: &Context) -> Result<UnwindingStages, StartError> {
    let (to_symbolizer, requests) = crossbeam_channel::unbounded();
    let (batches, received) = crossbeam_channel::bounded(QUEUED_BATCHES);
    let (is_ready, ready) = crossbeam_channel::bounded(0);
    let (to_reader, spent) = crossbeam_channel::bounded(QUEUED_DRAINS);
    let mut unwinder = Unwinder::new(context, to_symbolizer)?;
    let has_wine = unwinder.has_wine();
    let symbolizer = Worker::spawn(context, "symbols", move |context, _| {
        wake_patiently();
        LiveSymbolizer::new(context).serve(&requests);
    })?;
    let worker = Worker::spawn(context, "unwinding", move |context, _| {
        wake_patiently();
        unwinder.serve(
            &mut StackSieve::new(context, received),
            &to_reader,
            is_ready,
        );
        drop(unwinder);
        drop(symbolizer);
    })?;
    Ok(UnwindingStages {
        worker,
        batches,
        has_wine,
        spent,
        ready,
    })
}

fn start_with_perf(
    context: &Context,
    session: PerfSession,
    plan: SamplingPlan,
) -> Result<Worker, StartError> {
    let doorbell = || context.pace.doorbell().map_err(StartError::new);
    let (readers_bell, watchers_bell) = (doorbell()?, doorbell()?);
    let access = match plan.in_kernel {
        true => PerfAccess::Kernel,
        false => PerfAccess::UserOnly,
    };
    if access == PerfAccess::UserOnly && watch::timers_are_harmless() {
        context.stack_timers.want();
    }
    let UnwindingStages {
        worker: unwinding,
        batches,
        has_wine,
        spent,
        ready,
    } = start_unwinding(context)?;
    let (to_batcher, drained) = crossbeam_channel::bounded(QUEUED_DRAINS);
    let (from_watcher, watched) = crossbeam_channel::bounded(QUEUED_BATCHES);
    let coverage = Arc::new(KernelCoverage::default());
    let (period_ns, wine) = (plan.period_ns, || has_wine.clone());
    let reader = SampleReader::new(context, &plan, coverage.clone(), wine(), to_batcher, spent);
    let watcher = Watcher::new(context, access, period_ns, coverage, wine(), from_watcher);
    let batcher = Batcher::new(context, plan, watched, batches, wine());

    let watching = Worker::spawn(context, "watcher", move |_, stop| {
        watcher.run(&watchers_bell, stop);
    })?;
    let batching = Worker::spawn(context, "batching", move |_, _| {
        batcher.run(&drained);
        drop(watching);
        drop(unwinding);
    })?;
    let reading = Worker::spawn(context, SOURCE, move |_, stop| {
        reader.run(session, &readers_bell, stop);
        drop(batching);
    })?;
    let _hung_up = ready.recv();
    Ok(reading)
}

fn start_without_perf(context: &Context, refusal: &PerfError) -> Result<Worker, StartError> {
    context.notice(Level::Warning, SOURCE, &without_perf(refusal));
    if watch::timers_are_harmless() {
        context.stack_timers.want();
    }
    let period_ns = (1_000_000_000 / u64::from(context.options.frequency)).max(watch::tick_ns());
    for (key, value) in [
        ("sampling-period-ns", &*period_ns.to_string()),
        ("sampling-unwind", "dwarf"),
        ("sampling-covers", "user and system calls"),
        ("sampling-method", "timers"),
    ] {
        context.writer.lock().fact(key, value);
    }
    let doorbell = context.pace.doorbell().map_err(StartError::new)?;
    let UnwindingStages {
        worker: unwinding,
        batches,
        has_wine,
        ready,
        ..
    } = start_unwinding(context)?;
    let access = PerfAccess::Refused;
    let watcher = Watcher::new(
        context,
        access,
        period_ns,
        Arc::default(),
        has_wine,
        batches,
    );
    let watching = Worker::spawn(context, "watcher", move |_, stop| {
        watcher.run(&doorbell, stop);
        drop(unwinding);
    })?;
    let _hung_up = ready.recv();
    Ok(watching)
}

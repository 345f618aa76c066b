//! Records the scheduler and the GPU driver's tracepoints.
//!
//! With privilege, [`all_cores`] sees every core, each wake-up and all GPU jobs. Without it, [`own_threads`]
//! sees when the game's threads run, and whether they left a core by choice.

mod all_cores;
mod catalog;
mod first_waits;
mod missed_switches;
mod own_threads;
mod pauses;
mod recorder;
mod tracefs;
mod unavailable;

use std::time::Duration;

use orbit_capture::Level;
use orbit_shared_mem::now_ns;
use orbit_tracepoints::SOURCE;

use crate::pace::OverdueDoorbell;
use crate::perf::{self, PerfData, PerfSession};
use crate::{Context, StartError, Stop, Worker, wake_promptly};
use catalog::TracepointCatalog;
use pauses::SchedulingPauses;
use recorder::SchedulingRecorder;
pub(crate) use tracefs::Tracefs;
use unavailable::{SourceUnavailable, no_jobs};

/// How long events wait in the kernel at most, and so how long a stop takes to be noticed.
const DRAIN_PERIOD: Duration = Duration::from_millis(100);

pub(crate) fn start(context: &Context) -> Result<Option<Worker>, StartError> {
    // The sampler then makes thread states from `/proc`, and tells the user.
    if perf::refusal().is_some() {
        return Ok(None);
    }
    let without_tracepoints = match all_cores::open(context) {
        Ok((session, recorder)) => return spawn(context, session, recorder),
        Err(unavailable) => unavailable,
    };
    match own_threads::open(context) {
        Ok((session, recorder)) => {
            context.notice(
                Level::Info,
                SOURCE,
                &only_own_switches(&without_tracepoints),
            );
            spawn(context, session, recorder)
        }
        Err(unavailable) => {
            context.notice(Level::Warning, SOURCE, &nothing(&unavailable));
            Ok(None)
        }
    }
}

/// For `doctor`: what is known of the scheduler, or why not all of it is and the remedy.
pub fn check() -> Result<String, String> {
    let with_tracepoints = || -> Result<(), SourceUnavailable> {
        TracepointCatalog::scheduler(&Tracefs::open()?, true)?.check()
    };
    match with_tracepoints() {
        Ok(()) => Ok("every core's threads, thread states and wakers".to_owned()),
        Err(unavailable) => Err(match perf::check(&own_threads::event()) {
            Ok(()) => only_own_switches(&unavailable),
            Err(error) => format!(
                "thread states are polled, and wakers and GPU jobs are not recorded: {}",
                SourceUnavailable::from(error)
            ),
        }),
    }
}

/// For `doctor`: which of the GPU drivers' events can be recorded, or why none can and the remedy.
pub fn check_gpu() -> Result<String, String> {
    let families = || -> Result<String, SourceUnavailable> {
        let tracefs = Tracefs::open()?;
        let mut catalog = TracepointCatalog::scheduler(&tracefs, false)?;
        catalog.check()?;
        Ok(catalog.add_gpu(&tracefs)?.join(", "))
    };
    families()
        .map(|families| format!("GPU jobs from {families}"))
        .map_err(|why| no_jobs(&why))
}

fn only_own_switches(why: &SourceUnavailable) -> String {
    format!("wakers, kinds of wait, other processes and GPU jobs are not recorded: {why}")
}

fn nothing(why: &SourceUnavailable) -> String {
    format!("scheduling, thread states and GPU jobs are not recorded: {why}")
}

fn spawn(
    context: &Context,
    session: PerfSession,
    recorder: impl SchedulingRecorder,
) -> Result<Option<Worker>, StartError> {
    for shortfall in session.shortfalls() {
        context.notice(
            Level::Info,
            SOURCE,
            &format!("{shortfall}; {}", shortfall.remedy()),
        );
    }
    let doorbell = context.pace.doorbell().map_err(StartError::new)?;
    Worker::spawn(context, SOURCE, move |context, stop| {
        run(session, recorder, &doorbell, context, stop)
    })
    .map(Some)
}

fn run(
    mut session: PerfSession,
    mut recorder: impl SchedulingRecorder,
    doorbell: &OverdueDoorbell,
    context: &Context,
    stop: &Stop,
) {
    wake_promptly();
    let mut pauses = SchedulingPauses::new(context);
    while !stop.is_requested() {
        session.wait(doorbell, DRAIN_PERIOD);
        let mut out = context.writer.lock();
        let time = session.drain(|record| pauses.pass(&record, &mut recorder, &mut out));
        drop(out);
        recorder.caught_up(time, context);
        recorder.steer(&mut session, time, context);
        pauses.steer(&mut session, &mut recorder, context);
    }
    // Events are turned off one by one, so what comes after this moment is not all there is.
    let end = now_ns();
    // Closing a tracepoint waits for the kernel, which must not hold up the other sources.
    session.finish(|record| {
        if record.time <= end || matches!(record.data, PerfData::Lost { .. }) {
            pauses.pass(&record, &mut recorder, &mut context.writer.lock());
        }
    });
    recorder.caught_up(end, context);
    recorder.finish(pauses.finish(end), context);
}

//! Records the scheduler and the GPU driver's tracepoints.
//!
//! With privilege, [`system`] sees every core, each wake-up and all GPU jobs. Without it, [`own`]
//! sees when the game's threads run, and whether they left a core by choice.

mod catalog;
mod cross_check;
mod first_waits;
mod own;
mod system;
mod tracefs;

use std::time::Duration;

use orbit_capture::{Level, Loss, TimeRange, Writer};
use orbit_shared_mem::now_ns;
use orbit_tracepoints::SOURCE;

use crate::perf::{self, Record, Session};
use crate::{Context, StartError, Stop, Worker, wake_promptly};
use catalog::Catalog;
pub(crate) use tracefs::{Tracefs, TracefsError};

/// How long events wait in the kernel at most, and so how long a stop takes to be noticed.
const DRAIN_PERIOD: Duration = Duration::from_millis(50);

/// A cause and its remedy, in words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unavailable(String);

impl From<TracefsError> for Unavailable {
    fn from(error: TracefsError) -> Self {
        Self(format!("{error}; {}", error.remedy()))
    }
}

impl From<perf::Error> for Unavailable {
    fn from(error: perf::Error) -> Self {
        Self(format!("{error}; {}", error.remedy()))
    }
}

/// What becomes of a session's records.
trait Recorder: Send + 'static {
    fn record(&mut self, record: &Record<'_>, out: &mut Writer);
    /// Every record up to `time` has been handed over. The writer is not locked.
    fn caught_up(&mut self, time: u64, context: &Context);
    /// A chance to change the session's events, once it has been drained up to `time`.
    fn steer(&mut self, session: &mut Session, time: u64, context: &Context);
    fn finish(self, time: u64, context: &Context);
}

pub(crate) fn start(context: &Context) -> Result<Option<Worker>, StartError> {
    if crate::perf::is_refused(context) {
        return Ok(None);
    }
    let without_tracepoints = match system::open(context) {
        Ok((session, recorder)) => return spawn(context, session, recorder),
        Err(unavailable) => unavailable,
    };
    match own::open(context) {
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
    let with_tracepoints =
        || -> Result<(), Unavailable> { Catalog::scheduler(&Tracefs::open()?, true)?.check() };
    match with_tracepoints() {
        Ok(()) => Ok("every core's threads, thread states and wakers".to_owned()),
        Err(unavailable) => Err(match perf::check(&own::event()) {
            Ok(()) => only_own_switches(&unavailable),
            Err(error) => nothing(&error.into()),
        }),
    }
}

/// For `doctor`: which of the GPU drivers' events can be recorded, or why none can and the remedy.
pub fn check_gpu() -> Result<String, String> {
    let families = || -> Result<String, Unavailable> {
        let tracefs = Tracefs::open()?;
        let mut catalog = Catalog::scheduler(&tracefs, false)?;
        catalog.check()?;
        Ok(catalog.add_gpu(&tracefs)?.join(", "))
    };
    families()
        .map(|families| format!("GPU jobs from {families}"))
        .map_err(|why| no_jobs(&why))
}

fn only_own_switches(why: &Unavailable) -> String {
    format!("wakers, kinds of wait, other processes and GPU jobs are not recorded: {why}")
}

fn nothing(why: &Unavailable) -> String {
    format!("scheduling, thread states and GPU jobs are not recorded: {why}")
}

fn no_jobs(why: &Unavailable) -> String {
    format!("GPU jobs are not recorded: {why}")
}

fn spawn(
    context: &Context,
    session: Session,
    recorder: impl Recorder,
) -> Result<Option<Worker>, StartError> {
    for shortfall in session.shortfalls() {
        context.notice(
            Level::Info,
            SOURCE,
            &format!("{shortfall}; {}", shortfall.remedy()),
        );
    }
    Worker::spawn(context, SOURCE, |context, stop| {
        run(session, recorder, context, stop)
    })
    .map(Some)
}

fn run(mut session: Session, mut recorder: impl Recorder, context: &Context, stop: &Stop) {
    wake_promptly();
    while !stop.is_requested() {
        session.wait(DRAIN_PERIOD);
        let mut out = context.writer.lock();
        let time = session.drain(|record| recorder.record(&record, &mut out));
        drop(out);
        recorder.caught_up(time, context);
        recorder.steer(&mut session, time, context);
    }
    // Events are turned off one by one, so what comes after this moment is not all there is.
    let end = now_ns();
    // Closing a tracepoint waits for the kernel, which must not hold up the other sources.
    session.finish(|record| {
        if record.time <= end || matches!(record.data, perf::Data::Lost { .. }) {
            recorder.record(&record, &mut context.writer.lock());
        }
    });
    recorder.caught_up(end, context);
    recorder.finish(end, context);
}

fn count_loss(what: &str, count: u64, during: TimeRange, out: &mut Writer) {
    out.loss(Loss {
        source: SOURCE.into(),
        cause: format!("the kernel's buffer of {what} was full"),
        count,
        start: during.start,
        end: during.end,
        ..Loss::default()
    });
}

//! Moves what the collector finds into the file and the live view.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use orbit_capture::{Batch, Builder, Capture, EventKind, Level, Notice, SharedWriter, Time};
use orbit_collector::Session;

use super::flight::Flight;
use super::lifetime::Lifetime;
use super::output::Output;
use super::{End, Outcome, Request, Status};
use crate::{Document, Result};

const TICK: Duration = Duration::from_millis(25);
/// Longer periods compress better; a killed recorder loses this much, plus its sources' delay.
const FLUSH_PERIOD: Duration = Duration::from_millis(400);
const LIVE_PERIOD: Duration = Duration::from_millis(90);
/// About 2 GB. Beyond it only the file grows.
const MOST_LIVE_EVENTS: u64 = 150_000_000;

/// What other threads see of a recording.
#[derive(Default)]
pub(super) struct Shared {
    latest: Mutex<(Status, Arc<Capture>)>,
    ended: AtomicBool,
    save_requested: AtomicBool,
}

impl Shared {
    fn latest(&self) -> std::sync::MutexGuard<'_, (Status, Arc<Capture>)> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn status(&self) -> Status {
        self.latest().0.clone()
    }

    pub(super) fn snapshot(&self) -> Arc<Capture> {
        self.latest().1.clone()
    }

    pub(super) fn request_save(&self) {
        self.save_requested.store(true, Ordering::Relaxed);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Acquire)
    }
}

pub(super) struct Pump {
    writer: SharedWriter,
    output: Output,
    live: Option<Builder>,
    flight: Option<Flight>,
    now: Time,
    status: Status,
    started: Instant,
    shared: Arc<Shared>,
    wake: Box<dyn Fn() + Send>,
}

impl Pump {
    pub(super) fn new(
        session: &Session,
        output: Output,
        request: &Request,
        wake: Box<dyn Fn() + Send>,
    ) -> Self {
        let options = &request.options;
        let flight = |flight| Flight::new(flight, &options.frame_tracks, session.writer());
        Self {
            writer: session.writer(),
            output,
            live: request.live.then(Builder::new),
            flight: options.flight_recorder.map(flight),
            now: session.mark_time(),
            status: Status::default(),
            started: Instant::now(),
            shared: Arc::default(),
            wake,
        }
    }

    pub(super) fn shared(&self) -> Arc<Shared> {
        self.shared.clone()
    }

    pub(super) fn run(
        mut self,
        session: Session,
        mut lifetime: Lifetime,
        duration: Option<Duration>,
        stop: &Receiver<()>,
    ) -> Outcome {
        let mut written = self.flush(false);
        let mut flushed = Instant::now();
        let end = loop {
            if let Err(error) = &written {
                break End::Failed(error.clone());
            } else if stop.recv_timeout(TICK) == Err(RecvTimeoutError::Disconnected) {
                break End::Stopped;
            } else if duration.is_some_and(|duration| self.started.elapsed() >= duration) {
                break End::TimeUp;
            } else if lifetime.is_over(|| session.processes()) {
                break End::Exited;
            }
            let period = self.live.as_ref().map_or(FLUSH_PERIOD, |_| LIVE_PERIOD);
            if flushed.elapsed() >= period {
                flushed = Instant::now();
                self.now = session.mark_time();
                written = self.flush(false);
            }
        };
        // The sources' last work, such as finding symbols, can take a while; the file keeps up.
        std::thread::scope(|scope| {
            let (stopping, stopped) = crossbeam_channel::bounded::<()>(0);
            scope.spawn(move || drop((session, stopping)));
            while stopped.recv_timeout(FLUSH_PERIOD) == Err(RecvTimeoutError::Timeout) {
                written = written.clone().and_then(|()| self.flush(false));
            }
        });
        let written = written.and_then(|()| self.flush(true));
        let length = written.is_ok().then_some(self.output.length);
        let path = self.output.path.clone();
        Outcome {
            end: written.map_or_else(End::Failed, |()| end),
            status: self.status.clone(),
            document: (self.live.take())
                .map(|live| Document::recorded(live.finish(), path, length)),
        }
    }

    fn flush(&mut self, is_last: bool) -> Result<()> {
        let batch = self.writer.lock().take();
        let mut chunks = Vec::new();
        batch.encode(&mut chunks);
        if let Some(flight) = &mut self.flight {
            let save = is_last || self.shared.save_requested.swap(false, Ordering::Relaxed);
            chunks = flight.filter(&batch, &chunks, self.now, save);
        }
        if is_last {
            // What the flight recorder has just said about itself.
            self.writer.lock().take().encode(&mut chunks);
            Batch::encode_end(&mut chunks);
        }
        let written = self.output.append(&chunks);
        self.count(&batch);
        let in_file = orbit_capture::chunks(&chunks).filter(|chunk| chunk.event_kind().is_some());
        self.status.events_in_file += in_file.map(|chunk| chunk.count() as u64).sum::<u64>();
        if self.status.events_in_file > MOST_LIVE_EVENTS && self.live.take().is_some() {
            self.status.notices.push(Notice {
                level: Level::Warning,
                source: "viewer".into(),
                message: "the live view has reached its memory budget and stands still; the file is still being recorded".into(),
            });
        }
        let snapshot = self.live.as_mut().map(|live| {
            match self.flight {
                Some(_) => live.add_bytes(&chunks),
                None => live.add_batch(batch),
            }
            Arc::new(live.snapshot())
        });
        let mut latest = self.shared.latest();
        latest.0 = self.status.clone();
        latest.1 = snapshot.unwrap_or_else(|| latest.1.clone());
        drop(latest);
        (self.wake)();
        written
    }

    fn count(&mut self, batch: &Batch) {
        let status = &mut self.status;
        status.elapsed = self.started.elapsed();
        status.bytes = self.output.length;
        status.presents += batch.count(|kind| kind == EventKind::Present);
        status.events += batch.count(|_| true);
        let lost = batch.losses().iter().filter(|loss| !loss.omitted);
        status.lost_events = lost.fold(status.lost_events, |sum, loss| {
            sum.saturating_add(loss.count)
        });
        status.notices.extend(batch.notices().cloned());
    }
}

/// Also when the thread panics, so that nobody waits for it in vain.
impl Drop for Pump {
    fn drop(&mut self) {
        self.shared.ended.store(true, Ordering::Release);
        (self.wake)();
    }
}

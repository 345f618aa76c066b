//! Turns what the collector finds into chunks, a few times a second.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use orbit_analysis::frames::LINK;
use orbit_capture::{Batch, EventKind, Loss, Notice, SharedWriter, Time};
use orbit_collector::Session;
use serde::{Deserialize, Serialize};

use super::End;
use super::flight::Flight;
use super::lifetime::Lifetime;
use crate::{Options, Result};

const TICK: Duration = Duration::from_millis(25);
/// Longer periods compress better; a killed recorder loses this much, plus its sources' delay.
const FLUSH_PERIOD: Duration = Duration::from_millis(400);
const LIVE_PERIOD: Duration = Duration::from_millis(70);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Stop,
    /// Stop, without waiting for a link to bring the rest.
    Abandon,
    SaveWindow,
}

/// What has been collected so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tally {
    pub(super) elapsed_ns: u64,
    pub(super) presents: u64,
    pub(super) events: u64,
    pub(super) lost_events: u64,
    /// Only those since the last tally.
    pub(super) notices: Vec<Notice>,
}

/// Where chunks go.
pub(crate) trait Sink {
    /// Whether it has so much waiting that events must be left out.
    fn is_behind(&self) -> bool {
        false
    }

    fn deliver(&mut self, chunks: &[u8], tally: Tally) -> Result<()>;
}

pub(super) struct Pump<'a> {
    writer: SharedWriter,
    sink: &'a mut dyn Sink,
    period: Duration,
    flight: Option<Flight>,
    wants_window: bool,
    now: Time,
    tally: Tally,
    started: Instant,
}

impl<'a> Pump<'a> {
    pub(super) fn new(
        session: &Session,
        options: &Options,
        live: bool,
        sink: &'a mut dyn Sink,
    ) -> Self {
        let flight = |flight| Flight::new(flight, &options.frame_tracks, session.writer());
        Self {
            writer: session.writer(),
            sink,
            period: if live { LIVE_PERIOD } else { FLUSH_PERIOD },
            flight: options.flight_recorder.map(flight),
            wants_window: false,
            now: session.mark_time(),
            tally: Tally::default(),
            started: Instant::now(),
        }
    }

    pub(super) fn run(
        mut self,
        session: Session,
        mut lifetime: Lifetime,
        duration: Option<Duration>,
        orders: &Receiver<Order>,
    ) -> End {
        let mut written = self.flush(false);
        let mut flushed = Instant::now();
        let end = loop {
            if let Err(error) = &written {
                break End::Failed(error.clone());
            }
            match orders.recv_timeout(TICK) {
                Ok(Order::Stop | Order::Abandon) | Err(RecvTimeoutError::Disconnected) => {
                    break End::Stopped;
                }
                Ok(Order::SaveWindow) => self.wants_window = true,
                Err(RecvTimeoutError::Timeout) => {}
            }
            if duration.is_some_and(|duration| self.started.elapsed() >= duration) {
                break End::TimeUp;
            } else if lifetime.is_over(|| session.processes()) {
                break End::Exited;
            }
            if flushed.elapsed() >= self.period {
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
        written.map_or_else(End::Failed, |()| end)
    }

    fn flush(&mut self, is_last: bool) -> Result<()> {
        let batch = self.writer.lock().take();
        let mut chunks = Vec::new();
        batch.encode(&mut chunks);
        self.count(&batch);
        if let Some(flight) = &mut self.flight {
            let save = is_last || std::mem::take(&mut self.wants_window);
            chunks = flight.filter(&batch, &chunks, self.now, save);
        } else if self.sink.is_behind() && !is_last {
            // A flight recorder's windows are few, bounded and the point of it, so they wait instead.
            chunks = self.thinned(&chunks);
        }
        if is_last {
            // What the flight recorder has just said about itself.
            self.writer.lock().take().encode(&mut chunks);
            Batch::encode_end(&mut chunks);
        }
        let tally = self.tally.clone();
        self.tally.notices.clear();
        self.sink.deliver(&chunks, tally)
    }

    /// Keeps definitions and presents, and counts the other events as lost.
    fn thinned(&mut self, chunks: &[u8]) -> Vec<u8> {
        let mut kept = Vec::new();
        let mut writer = orbit_capture::Writer::new();
        for chunk in orbit_capture::chunks(chunks) {
            if chunk
                .event_kind()
                .is_none_or(|kind| kind == EventKind::Present)
            {
                kept.extend_from_slice(chunk.bytes());
                continue;
            }
            self.tally.lost_events = self.tally.lost_events.saturating_add(chunk.count() as u64);
            writer.loss(Loss {
                source: LINK.into(),
                cause: "the connection was too slow; lower --frequency, or hook less".into(),
                count: chunk.count() as u64,
                start: chunk.range().start,
                end: chunk.range().end,
                ..Loss::default()
            });
        }
        // With the chunks that it is about, since no later one is sure to arrive.
        writer.take().encode(&mut kept);
        kept
    }

    fn count(&mut self, batch: &Batch) {
        let tally = &mut self.tally;
        tally.elapsed_ns = self.started.elapsed().as_nanos() as u64;
        tally.presents += batch.count(|kind| kind == EventKind::Present);
        tally.events += batch.count(|_| true);
        let lost = batch.losses().iter().filter(|loss| !loss.omitted);
        tally.lost_events = lost.fold(tally.lost_events, |sum, loss| {
            sum.saturating_add(loss.count)
        });
        tally.notices.extend(batch.notices().cloned());
    }
}

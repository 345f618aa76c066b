//! Turns what the collector finds into chunks, a few times a second.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use orbit_analysis::frames::CallStartCopier;
use orbit_capture::{Batch, EventKind, Loss, Notice, SharedWriter, Time, TrackKind, USER_MARKS};
use orbit_collector::{Options, Session};
use orbit_user::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::flight::FlightRecorder;
use crate::lifetime::RecordingLifetime;

const TICK: Duration = Duration::from_millis(35);
/// Each wake-up counts in a recording that is always on.
const FLIGHT_TICK: Duration = Duration::from_millis(135);
/// How often chunks are delivered. Longer periods compress better, but a recorder that is killed
/// loses one period, plus what its sources had not yet handed over.
const FLUSH_PERIOD: Duration = Duration::from_millis(400);
const LIVE_PERIOD: Duration = Duration::from_millis(70);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecorderCommand {
    Stop,
    /// Stop, without waiting for a link to bring the rest.
    Abandon,
    SaveWindow,
}

/// Why a recording ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EndReason {
    Stopped,
    TimeUp,
    /// The recorded program exited.
    Exited,
    /// What was written before this is still readable.
    Failed(Error),
}

/// What has been collected so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordingProgress {
    pub elapsed_ns: u64,
    pub presents: u64,
    pub events: u64,
    pub lost_events: u64,
    /// Only the notices that are new since the last report.
    pub notices: Vec<Notice>,
}

/// Takes a recording's chunks: a file here, or the link to a client.
pub trait ChunkSink {
    /// Whether it has so much waiting that events must be left out.
    fn is_behind(&self) -> bool {
        false
    }

    fn deliver(&mut self, chunks: &[u8], progress: RecordingProgress) -> Result<()>;
}

pub(crate) struct ChunkStreamer<'a> {
    writer: SharedWriter,
    sink: &'a mut dyn ChunkSink,
    period: Duration,
    flight: Option<FlightRecorder>,
    /// Keeps the frames of hooks and scopes when the sink is behind.
    call_starts: CallStartCopier,
    wants_window: bool,
    now: Time,
    progress: RecordingProgress,
    started: Instant,
}

impl<'a> ChunkStreamer<'a> {
    pub(crate) fn new(
        session: &Session,
        options: &Options,
        live: bool,
        sink: &'a mut dyn ChunkSink,
    ) -> Self {
        let flight = |flight| FlightRecorder::new(flight, &options.frame_tracks, session.writer());
        Self {
            writer: session.writer(),
            sink,
            period: if live { LIVE_PERIOD } else { FLUSH_PERIOD },
            flight: options.flight_recorder.map(flight),
            call_starts: CallStartCopier::new(&options.frame_tracks),
            wants_window: false,
            now: session.mark_time(),
            progress: RecordingProgress::default(),
            started: Instant::now(),
        }
    }

    pub(crate) fn run(
        mut self,
        session: Session,
        mut lifetime: RecordingLifetime,
        duration: Option<Duration>,
        commands: &Receiver<RecorderCommand>,
    ) -> EndReason {
        let mut written = self.flush(false);
        let mut flushed = Instant::now();
        let tick = if self.flight.is_some() {
            FLIGHT_TICK
        } else {
            TICK
        };
        let end = loop {
            if let Err(error) = &written {
                break EndReason::Failed(error.clone());
            }
            match commands.recv_timeout(tick) {
                Ok(RecorderCommand::Stop | RecorderCommand::Abandon)
                | Err(RecvTimeoutError::Disconnected) => {
                    break EndReason::Stopped;
                }
                Ok(RecorderCommand::SaveWindow) => self.mark_stutter(session.mark_time()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if duration.is_some_and(|duration| self.started.elapsed() >= duration) {
                break EndReason::TimeUp;
            } else if lifetime.is_over(|| session.processes()) {
                break EndReason::Exited;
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
        written.map_or_else(EndReason::Failed, |()| end)
    }

    fn mark_stutter(&mut self, time: Time) {
        self.wants_window = true;
        let mut writer = self.writer.lock();
        let track = writer.track(TrackKind::Instants, 0, 0, USER_MARKS);
        let name = writer.name("stutter");
        writer.push(
            track,
            orbit_capture::Instant {
                time,
                name,
                link: 0,
            },
        );
    }

    fn flush(&mut self, is_last: bool) -> Result<()> {
        let batch = self.writer.lock().take();
        let mut chunks = Vec::new();
        batch.encode(&mut chunks);
        self.count(&batch);
        self.call_starts.learn(&batch);
        if let Some(flight) = &mut self.flight {
            let save = is_last || std::mem::take(&mut self.wants_window);
            chunks = flight.filter(&batch, &chunks, self.now, save);
        } else if self.sink.is_behind() && !is_last {
            // A flight recorder's chunks are never thinned. Its windows are few and bounded, and
            // they are what the user asked for, so they wait for the link.
            chunks = self.thinned(&chunks);
            self.call_starts.copy(&batch, &mut self.writer.lock());
        }
        if is_last {
            // The flight recorder may have added notices and losses while it filtered this batch.
            self.writer.lock().take().encode(&mut chunks);
            Batch::encode_end(&mut chunks);
        }
        let progress = self.progress.clone();
        self.progress.notices.clear();
        self.sink.deliver(&chunks, progress)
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
            self.progress.lost_events = self
                .progress
                .lost_events
                .saturating_add(chunk.count() as u64);
            writer.loss(Loss {
                source: orbit_capture::LossSource::Link,
                cause: "the connection was too slow; lower --frequency, or hook less".into(),
                count: chunk.count() as u64,
                start: chunk.range().start,
                end: chunk.range().end,
                ..Loss::default()
            });
        }
        // The losses go out with this delivery, since a later one may never arrive.
        writer.take().encode(&mut kept);
        kept
    }

    fn count(&mut self, batch: &Batch) {
        let progress = &mut self.progress;
        progress.elapsed_ns = self.started.elapsed().as_nanos() as u64;
        progress.presents += batch.count(|kind| kind == EventKind::Present);
        progress.events += batch.count(|_| true);
        let lost = batch.losses().iter().filter(|loss| !loss.omitted);
        progress.lost_events = lost.fold(progress.lost_events, |sum, loss| {
            sum.saturating_add(loss.count)
        });
        progress.notices.extend(batch.notices().cloned());
    }
}

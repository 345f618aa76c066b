//! Keeps the chunks of a recording: in its file, and in the live view.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use orbit_capture::{Builder, Capture, Level, Notice, Writer, limits};

use super::output::Output;
use super::{End, Outcome, Sink, Status, Tally};
use crate::{Document, Result};

/// About 2 GB. Beyond it only the file grows.
const MOST_LIVE_EVENTS: u64 = 150_000_000;

/// What other threads see of a recording.
pub(super) struct Shared {
    latest: Mutex<(Status, Arc<Capture>)>,
    ended: AtomicBool,
    wake: Box<dyn Fn() + Send + Sync>,
}

/// Marks the end also when the thread panics, so that nobody waits for it in vain.
pub(super) struct Ending(Arc<Shared>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.ended.store(true, Ordering::Release);
        (self.0.wake)();
    }
}

impl Shared {
    pub(super) fn new(wake: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            latest: Mutex::default(),
            ended: AtomicBool::new(false),
            wake: Box::new(wake),
        })
    }

    pub(super) fn end_on_drop(self: Arc<Self>) -> Ending {
        Ending(self)
    }

    fn latest(&self) -> MutexGuard<'_, (Status, Arc<Capture>)> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn status(&self) -> Status {
        self.latest().0.clone()
    }

    pub(super) fn snapshot(&self) -> Arc<Capture> {
        self.latest().1.clone()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Acquire)
    }
}

pub(super) struct Keeper {
    output: Output,
    live: Option<Builder>,
    status: Status,
    /// Whether the file has all that the live view has.
    is_saved: bool,
    shared: Arc<Shared>,
}

impl Keeper {
    pub(super) fn new(output: Output, live: bool, shared: Arc<Shared>) -> Self {
        Self {
            output,
            live: live.then(Builder::new),
            status: Status::default(),
            is_saved: true,
            shared,
        }
    }

    pub(super) fn path(&self) -> &std::path::Path {
        &self.output.path
    }

    pub(super) fn append(&mut self, chunks: &[u8]) -> Result<()> {
        let written = self.output.append(chunks);
        self.is_saved &= written.is_ok();
        self.status.bytes = self.output.length;
        let events = orbit_capture::chunks(chunks).filter(|chunk| chunk.event_kind().is_some());
        self.status.events_in_file += events.map(|chunk| chunk.count() as u64).sum::<u64>();
        if self.status.events_in_file > MOST_LIVE_EVENTS && self.live.take().is_some() {
            self.status.notices.push(Notice {
                level: Level::Warning,
                source: "viewer".into(),
                message: "the live view has reached its memory budget and stands still; the file is still being recorded".into(),
            });
        }
        if let Some(live) = &mut self.live {
            live.add_bytes(chunks);
        }
        written
    }

    /// Leaves a warning in the capture, for whoever opens it later.
    pub(super) fn warn(&mut self, source: &str, message: &str) {
        let (mut writer, mut chunks) = (Writer::new(), Vec::new());
        writer.warn(source, message);
        writer.take().encode(&mut chunks);
        // The recording's end says the same.
        let _ = self.append(&chunks);
    }

    /// Lets other threads see what has been appended.
    pub(super) fn publish(&mut self, tally: Tally) {
        let status = &mut self.status;
        status.elapsed = Duration::from_nanos(tally.elapsed_ns);
        (status.presents, status.events) = (tally.presents, tally.events);
        status.lost_events = tally.lost_events;
        let room = limits::NOTICES.saturating_sub(status.notices.len());
        status.notices.extend(tally.notices.into_iter().take(room));
        let snapshot = self.live.as_mut().map(|live| Arc::new(live.snapshot()));
        let mut latest = self.shared.latest();
        latest.0 = self.status.clone();
        latest.1 = snapshot.unwrap_or_else(|| latest.1.clone());
        drop(latest);
        (self.shared.wake)();
    }

    /// Closes the file.
    pub(super) fn finish(self, end: End) -> Outcome {
        let length = self.is_saved.then_some(self.output.length);
        let path = self.output.path.clone();
        let document = |mut live: Builder| Document::recorded(live.snapshot(), path, length);
        Outcome {
            end,
            status: self.status,
            document: self.live.map(document),
        }
    }
}

impl Sink for Keeper {
    fn deliver(&mut self, chunks: &[u8], tally: Tally) -> Result<()> {
        let written = self.append(chunks);
        self.publish(tally);
        written
    }
}

#[cfg(test)]
mod tests {
    use orbit_capture::{Batch, Sample, TrackKind};

    use super::*;
    use crate::recording::output::Reserved;

    #[test]
    fn past_its_budget_the_live_view_stands_still_and_says_so_and_the_file_gets_everything() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("capture");
        let (shared, output) = (
            Shared::new(|| {}),
            Reserved::new(&path).unwrap().publish().unwrap(),
        );
        let mut keeper = Keeper::new(output, true, shared.clone());
        keeper.status.events_in_file = MOST_LIVE_EVENTS - 2;
        let mut writer = Writer::new();
        let track = writer.thread_track(TrackKind::Samples, 1, 1);
        for time in 1..=5 {
            let mut chunks = Vec::new();
            writer.push(
                track,
                Sample {
                    time,
                    ..Sample::default()
                },
            );
            writer.take().encode(&mut chunks);
            (time == 5).then(|| Batch::encode_end(&mut chunks));
            keeper.deliver(&chunks, Tally::default()).unwrap();
        }
        assert_eq!(shared.snapshot().event_count(), 2);
        assert!(
            matches!(&shared.status().notices[..], [only] if only.message.contains("stands still"))
        );
        assert!(keeper.finish(End::Stopped).document.is_none());
        let saved = Document::open(&path).unwrap().capture;
        assert_eq!((saved.event_count(), saved.is_complete()), (5, true));
    }
}

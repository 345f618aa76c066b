//! Saves the chunks of a recording to its file, and adds them to the live view.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use orbit_capture::{Builder, Capture, Level, Notice, Writer, limits};
use orbit_files::Document;
use orbit_recorder::{ChunkSink, EndReason, RecordingProgress};
use orbit_user::Result;
use parking_lot::Mutex;

use crate::capture_file::CaptureFile;

/// The most events in the live view, which take about 2 GB. Beyond that only the file grows.
const MOST_LIVE_EVENTS: u64 = 150_000_000;

/// How a recording is going.
#[derive(Clone, Debug, Default)]
pub struct RecordingStatus {
    pub elapsed: Duration,
    pub presents: u64,
    pub events: u64,
    /// Fewer than `events` with a flight recorder.
    pub events_in_file: u64,
    pub lost_events: u64,
    /// The size of the file.
    pub bytes: u64,
    /// All the notices so far, oldest first.
    pub notices: Vec<Notice>,
}

pub struct RecordingOutcome {
    pub end: EndReason,
    pub status: RecordingStatus,
    /// The whole capture, if the recording was live to its end.
    pub document: Option<Document>,
}

/// What other threads see of a recording.
pub(crate) struct SharedProgress {
    latest: Mutex<(RecordingStatus, Arc<Capture>)>,
    ended: AtomicBool,
    wake: Box<dyn Fn() + Send + Sync>,
}

/// Marks the recording as ended when it is dropped. That also happens if the recording's thread
/// panics, so nobody waits for it for ever.
pub(crate) struct EndGuard(Arc<SharedProgress>);

impl Drop for EndGuard {
    fn drop(&mut self) {
        self.0.ended.store(true, Ordering::Release);
        (self.0.wake)();
    }
}

impl SharedProgress {
    pub(crate) fn new(wake: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            latest: Mutex::default(),
            ended: AtomicBool::new(false),
            wake: Box::new(wake),
        })
    }

    pub(crate) fn end_on_drop(self: Arc<Self>) -> EndGuard {
        EndGuard(self)
    }

    pub(crate) fn status(&self) -> RecordingStatus {
        self.latest.lock().0.clone()
    }

    pub(crate) fn snapshot(&self) -> Arc<Capture> {
        self.latest.lock().1.clone()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Acquire)
    }
}

pub(crate) struct CaptureSaver {
    output: CaptureFile,
    live: Option<Builder>,
    status: RecordingStatus,
    /// Whether the file has all that the live view has.
    is_saved: bool,
    shared: Arc<SharedProgress>,
}

impl CaptureSaver {
    pub(crate) fn new(output: CaptureFile, live: bool, shared: Arc<SharedProgress>) -> Self {
        Self {
            output,
            live: live.then(Builder::new),
            status: RecordingStatus::default(),
            is_saved: true,
            shared,
        }
    }

    pub(crate) fn path(&self) -> &std::path::Path {
        &self.output.path
    }

    pub(crate) fn append(&mut self, chunks: &[u8]) -> Result<()> {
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
    pub(crate) fn warn(&mut self, source: &str, message: &str) {
        let (mut writer, mut chunks) = (Writer::new(), Vec::new());
        writer.warn(source, message);
        writer.take().encode(&mut chunks);
        // If this cannot be written, the user still sees the same reason as the recording's end.
        let _ = self.append(&chunks);
    }

    /// Lets other threads see what has been appended.
    pub(crate) fn publish(&mut self, progress: RecordingProgress) {
        let status = &mut self.status;
        status.elapsed = Duration::from_nanos(progress.elapsed_ns);
        (status.presents, status.events) = (progress.presents, progress.events);
        status.lost_events = progress.lost_events;
        let room = limits::NOTICES.saturating_sub(status.notices.len());
        status
            .notices
            .extend(progress.notices.into_iter().take(room));
        let snapshot = self.live.as_mut().map(|live| Arc::new(live.snapshot()));
        let mut latest = self.shared.latest.lock();
        latest.0 = self.status.clone();
        latest.1 = snapshot.unwrap_or_else(|| latest.1.clone());
        drop(latest);
        (self.shared.wake)();
    }

    /// Closes the file.
    pub(crate) fn finish(self, end: EndReason) -> RecordingOutcome {
        let length = self.is_saved.then_some(self.output.length);
        let path = self.output.path.clone();
        let document = |mut live: Builder| Document::recorded(live.snapshot(), path, length);
        RecordingOutcome {
            end,
            status: self.status,
            document: self.live.map(document),
        }
    }
}

impl ChunkSink for CaptureSaver {
    fn deliver(&mut self, chunks: &[u8], progress: RecordingProgress) -> Result<()> {
        let written = self.append(chunks);
        self.publish(progress);
        written
    }
}

#[cfg(test)]
mod tests {
    use orbit_capture::{Batch, Sample, TrackKind};

    use super::*;
    use crate::capture_file::{CapturePath, ReservedCaptureFile};

    #[test]
    fn past_its_budget_the_live_view_stands_still_and_says_so_and_the_file_gets_everything() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("capture");
        let (shared, output) = (
            SharedProgress::new(|| {}),
            ReservedCaptureFile::new(&CapturePath::Given(path.clone()))
                .unwrap()
                .publish()
                .unwrap(),
        );
        let mut saver = CaptureSaver::new(output, true, shared.clone());
        saver.status.events_in_file = MOST_LIVE_EVENTS - 2;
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
            saver
                .deliver(&chunks, RecordingProgress::default())
                .unwrap();
        }
        assert_eq!(shared.snapshot().event_count(), 2);
        assert!(
            matches!(&shared.status().notices[..], [only] if only.message.contains("stands still"))
        );
        assert!(saver.finish(EndReason::Stopped).document.is_none());
        let saved = Document::open(&path).unwrap().capture;
        assert_eq!((saved.event_count(), saved.is_complete()), (5, true));
    }
}

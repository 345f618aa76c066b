//! Where snapshots come from: a file that is being read, a recording, or a document that is simply open.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::time::{Duration, Instant};

use orbit_capture::Capture;
use orbit_control::{CapturePath, Machine, Options, Recording, RecordingRequest};
use orbit_files::{Document, library};
use orbit_recorder::EndReason;
use orbit_user::{Dirs, Error};

use super::target::CaptureTarget;
use crate::jobs::JobRunner;
use crate::selection::DocumentChange;
use crate::workspace::Phase;

/// How often a file that is being read shows what it has so far.
const PREVIEW_PERIOD: Duration = Duration::from_millis(250);
const INTERNAL_ERROR: &str = "The work stopped on an internal error; please report this.";

type PendingResult<T> = Receiver<orbit_user::Result<T>>;

#[derive(Default)]
pub(super) enum CaptureSource {
    #[default]
    Nothing,
    Opening {
        path: PathBuf,
        /// From 0 to 1.
        share: f32,
        previews: Receiver<(f32, Capture)>,
        /// Reading stops when this is dropped.
        wanted: Option<Sender<()>>,
        document: PendingResult<Document>,
    },
    /// With the flag that calls it off.
    Starting(PendingResult<(Recording, CaptureTarget)>, Arc<AtomicBool>),
    Recording {
        recording: Recording,
        shown: Arc<Capture>,
        is_stopping: bool,
    },
    /// A document that is being amended or saved.
    Changing(PathBuf, Receiver<(Document, Result<(), String>)>),
    Open(Box<Document>),
}

/// What has happened since the last pass.
#[derive(Default)]
pub(super) struct SourceUpdate {
    pub(super) snapshot: Option<(Capture, Phase)>,
    pub(super) problem: Option<String>,
    pub(super) remark: Option<String>,
    /// What a recording that has just started is of.
    pub(super) target: Option<CaptureTarget>,
}

impl CaptureSource {
    pub(super) fn open(path: PathBuf, workers: &JobRunner, dirs: &Dirs) -> Self {
        let ((preview, previews), (wanted, still_wanted)) = (channel(), channel());
        let (file, waker, dirs) = (path.clone(), workers.clone(), dirs.clone());
        let document = workers.spawn(move || {
            let mut previewed: Option<Instant> = None;
            let document = Document::open_in_steps(&file, |mut progress| {
                if previewed.is_none_or(|time| time.elapsed() > PREVIEW_PERIOD) {
                    let _ = preview.send((progress.share, progress.snapshot()));
                    previewed = Some(Instant::now());
                    waker.wake();
                }
                match still_wanted.try_recv() {
                    Err(TryRecvError::Disconnected) => ControlFlow::Break(()),
                    _ => ControlFlow::Continue(()),
                }
            });
            document.inspect(|_| library::remember(&dirs, &file))
        });
        Self::Opening {
            path,
            share: 0.0,
            previews,
            wanted: Some(wanted),
            document,
        }
    }

    pub(super) fn record(
        target: CaptureTarget,
        options: Options,
        machine: &Machine,
        workers: &JobRunner,
        dirs: &Dirs,
    ) -> Self {
        let (waker, machine, dirs) = (workers.clone(), machine.clone(), dirs.clone());
        let cancelled = Arc::new(AtomicBool::new(false));
        let flag = cancelled.clone();
        let started = workers.spawn(move || {
            let is_cancelled = || flag.load(Ordering::Relaxed);
            let mut target = target.refreshed(&machine)?;
            if is_cancelled() {
                return Err(Error::new("the start was cancelled"));
            }
            let subject = target.subject(&machine).map_err(Error::new)?;
            let request = RecordingRequest {
                output: CapturePath::Suggested(library::new_capture(
                    &dirs,
                    &machine.name_of(&subject),
                )?),
                subject,
                options,
                duration: None,
                live: true,
            };
            let recording = Recording::start(
                request,
                &machine,
                &dirs,
                move || waker.wake_at_pace(),
                is_cancelled,
            )?;
            if let CaptureTarget::Command { program, .. } = &mut target {
                *program = recording.program().cloned().or(program.take());
            }
            Ok((recording, target))
        });
        Self::Starting(started, cancelled)
    }

    /// Gives up on a recording that is starting, and says whether there was one. If it starts all the
    /// same, nobody receives it, which stops it.
    pub(super) fn cancel_start(&mut self) -> bool {
        let Self::Starting(_, cancelled) = self else {
            return false;
        };
        cancelled.store(true, Ordering::Relaxed);
        *self = Self::Nothing;
        true
    }

    /// Applies `change` to an open document, in the background.
    pub(super) fn change(&mut self, change: DocumentChange, workers: &JobRunner) {
        if let Self::Open(document) = self {
            let mut document = Document::clone(document);
            let path = document.path.clone();
            let changed = workers.spawn(move || {
                let result = change(&mut document);
                (document, result)
            });
            *self = Self::Changing(path, changed);
        }
    }

    /// Ends a recording, or the reading of a file, and keeps what there is.
    pub(super) fn stop(&mut self) {
        match self {
            Self::Opening { wanted, .. } => *wanted = None,
            Self::Recording {
                recording,
                is_stopping,
                ..
            } => {
                recording.stop();
                *is_stopping = true;
            }
            _ => {}
        }
    }

    pub(super) fn is_recording(&self) -> bool {
        matches!(self, Self::Starting(..) | Self::Recording { .. })
    }

    pub(super) fn document(&self) -> Option<&Document> {
        match self {
            Self::Open(document) => Some(document),
            _ => None,
        }
    }

    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::Opening { path, .. } | Self::Changing(path, _) => Some(path),
            Self::Recording { recording, .. } => Some(recording.path()),
            Self::Open(document) => Some(&document.path),
            Self::Nothing | Self::Starting(..) => None,
        }
    }

    /// Waits for a change that is being written, so that the process can exit.
    pub(super) fn finish_writing(&self) {
        if let Self::Changing(_, changed) = self {
            let _ = changed.recv();
        }
    }

    pub(super) fn poll(&mut self, workers: &JobRunner, dirs: &Dirs) -> SourceUpdate {
        let mut news = SourceUpdate::default();
        let document = match self {
            Self::Nothing | Self::Open(_) => None,
            Self::Opening {
                share,
                previews,
                document,
                ..
            } => {
                if let Some((latest, capture)) = previews.try_iter().last() {
                    (*share, news.snapshot) = (latest, Some((capture, Phase::Loading)));
                }
                arrived(document)
            }
            Self::Starting(recording, _) => match arrived(recording) {
                Some(Ok((recording, target))) => {
                    news.snapshot = Some((Capture::default(), Phase::Live));
                    news.target = Some(target);
                    *self = Self::Recording {
                        recording,
                        shown: Arc::default(),
                        is_stopping: false,
                    };
                    workers.wake();
                    None
                }
                Some(Err(problem)) => Some(Err(problem)),
                None => None,
            },
            Self::Recording { recording, .. } if recording.has_ended() => {
                self.close_recording(&mut news, workers, dirs)
            }
            Self::Recording {
                recording,
                shown,
                is_stopping,
            } => {
                // Whoever has pressed Stop should not have to wait for the pace of a live view.
                if *is_stopping {
                    workers.wake();
                }
                let latest = recording.snapshot();
                if !Arc::ptr_eq(&latest, shown) {
                    news.snapshot = Some((Capture::clone(&latest), Phase::Live));
                    *shown = latest;
                } else {
                    // A live view that has reached its limit gets no more snapshots, so the notice
                    // that says so has to come from the recording itself.
                    let mut notices = recording.status().notices.into_iter();
                    let stall = notices.rfind(|notice| notice.source == "viewer");
                    news.remark = stall.map(|notice| notice.message);
                }
                None
            }
            Self::Changing(_, changed) => match changed.try_recv() {
                Ok((document, result)) => {
                    news.problem = result.err();
                    Some(Ok(document))
                }
                Err(TryRecvError::Empty) => None,
                Err(TryRecvError::Disconnected) => Some(Err(INTERNAL_ERROR.into())),
            },
        };
        match document {
            Some(Ok(document)) => {
                news.snapshot = Some((document.capture.clone(), Phase::Whole));
                *self = Self::Open(Box::new(document));
            }
            Some(Err(problem)) => (news.problem, *self) = (Some(problem), Self::Nothing),
            None => {}
        }
        news
    }

    fn close_recording(
        &mut self,
        news: &mut SourceUpdate,
        workers: &JobRunner,
        dirs: &Dirs,
    ) -> Option<Result<Document, String>> {
        let Self::Recording { recording, .. } = std::mem::take(self) else {
            return None;
        };
        let path = recording.path().to_owned();
        let outcome = recording.finish();
        match outcome.end {
            EndReason::Failed(error) => news.problem = Some(error.to_string()),
            EndReason::Exited => {
                news.remark = Some("The program exited. Its capture is saved.".into())
            }
            EndReason::Stopped | EndReason::TimeUp => {}
        }
        // The live view gave up before the end, so only the file has everything.
        if outcome.document.is_none() {
            *self = Self::open(path, workers, dirs);
        }
        outcome.document.map(Ok)
    }
}

/// The outcome of background work, once there is one.
pub(super) fn arrived<T>(outcome: &PendingResult<T>) -> Option<Result<T, String>> {
    match outcome.try_recv() {
        Ok(result) => Some(result.map_err(|error| error.to_string())),
        Err(TryRecvError::Empty) => None,
        Err(TryRecvError::Disconnected) => Some(Err(INTERNAL_ERROR.into())),
    }
}

//! What the user has chosen, and what every view may ask for.

use std::sync::Arc;

use egui::Color32;
use orbit_analysis::explain::{Cause, CauseKind, Evidence, EvidenceTrack};
use orbit_analysis::samples::StackLabel;
use orbit_analysis::spans::{self, SpanOrigin};
use orbit_annotate::TargetFunction;
use orbit_capture::{
    Call, Capture, DynEvent, Event, GpuJob, GpuSpan, Instant, Lane, Sample, Slice, ThreadState,
    Time, TimeRange, TrackId, TrackKind,
};
use orbit_files::{Document, Settings};
use orbit_formats::export::Format;

/// An event of any type that the timeline draws.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AnyEvent {
    Call(Call),
    Gpu(GpuSpan),
    Job(GpuJob),
    Slice(Slice),
    State(ThreadState),
    Sample(Sample),
    Instant(Instant),
    /// Of a kind of track that is drawn in the default way.
    Declared(DynEvent),
}

/// One event of the capture.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PickedEvent {
    pub(crate) track: TrackId,
    pub(crate) range: TimeRange,
    pub(crate) depth: u16,
    pub(crate) event: AnyEvent,
}

impl PickedEvent {
    pub(crate) fn new<E: Event>(track: TrackId, event: E, any: fn(E) -> AnyEvent) -> Self {
        Self {
            track,
            range: event.start()..event.end(),
            depth: event.depth(),
            event: any(event),
        }
    }

    /// The event in `row` of a lane of `track`.
    pub(crate) fn read(capture: &Capture, track: TrackId, lane: &Lane, row: usize) -> Option<Self> {
        use TrackKind::*;
        let event = match capture.track(track).kind() {
            Calls | Async => AnyEvent::Call(lane.get(row)),
            GpuCommandBuffers | GpuMarkers => AnyEvent::Gpu(lane.get(row)),
            GpuJobs => AnyEvent::Job(lane.get(row)),
            Cpu => AnyEvent::Slice(lane.get(row)),
            ThreadStates => AnyEvent::State(lane.get(row)),
            Samples | PageFaults | WaitStacks | WakeStacks => AnyEvent::Sample(lane.get(row)),
            Instants => AnyEvent::Instant(lane.get(row)),
            kind => kind
                .drawn_by_default()
                .map(|_| AnyEvent::Declared(lane.get_dyn(row)))?,
        };
        Some(Self {
            track,
            range: lane.start(row)..lane.end(row),
            depth: lane.depth(),
            event,
        })
    }

    /// The shallowest event of `track` that starts at `start` and that `accept` takes.
    pub(crate) fn find(
        capture: &Capture,
        track: TrackId,
        start: Time,
        accept: impl Fn(&Self) -> bool,
    ) -> Option<Self> {
        let at = start..start.saturating_add(1);
        capture.track(track).lanes().iter().find_map(|lane| {
            let rows = lane.rows_starting_in(&at);
            rows.filter_map(|row| Self::read(capture, track, lane, row))
                .find(&accept)
        })
    }

    /// The index of its lane, and its row. Both can change while a capture grows.
    fn locate(&self, capture: &Capture) -> Option<(usize, usize)> {
        let at = self.range.start..self.range.start.saturating_add(1);
        let lanes = capture.track(self.track).lanes().iter().enumerate();
        let mut lanes = lanes.filter(|(_, lane)| lane.depth() == self.depth);
        lanes.find_map(|(index, lane)| {
            let mut rows = lane.rows_starting_in(&at);
            Some((index, rows.find(|&row| lane.end(row) == self.range.end)?))
        })
    }

    /// The event `step` rows along in the same lane.
    pub(crate) fn neighbour(&self, capture: &Capture, step: isize) -> Option<Self> {
        let (lane, row) = self.locate(capture)?;
        let lane = &capture.track(self.track).lanes()[lane];
        let row = row
            .checked_add_signed(step)
            .filter(|&row| row < lane.len())?;
        Self::read(capture, self.track, lane, row)
    }

    pub(crate) fn of_instance(capture: &Capture, instance: &spans::SpanInstance) -> Option<Self> {
        Self::find(capture, instance.track, instance.start, |picked| {
            (picked.depth, picked.range.end) == (instance.depth, instance.end)
        })
    }

    /// What it is an instance of, if it is a call or GPU work.
    pub(crate) fn subject(&self, capture: &Capture) -> Option<spans::SpanSubject> {
        let (origin, name) = match self.event {
            AnyEvent::Call(call) => (SpanOrigin::Cpu(call.source), call.name),
            AnyEvent::Gpu(span) => (SpanOrigin::Gpu(span.kind), span.name),
            _ => return None,
        };
        let name = capture.text(name).into();
        Some(spans::SpanSubject { origin, name })
    }

    /// Where the timeline draws it.
    pub(crate) fn mark(&self, capture: &Capture) -> Mark {
        let lane = self.locate(capture).map_or(0, |(lane, _)| lane);
        Mark {
            place: TimelineRows::Lane(self.track, lane),
            range: self.range.clone(),
        }
    }
}

/// One frame of a frame track.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FrameRef {
    pub(crate) track: Arc<str>,
    pub(crate) index: usize,
    pub(crate) range: TimeRange,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ViewSelection {
    /// A dragged range. Choosing a frame clears it, and the other way round.
    pub(crate) range: Option<TimeRange>,
    pub(crate) frame: Option<FrameRef>,
    pub(crate) thread: Option<u32>,
    pub(crate) event: Option<PickedEvent>,
    /// The function whose source is shown.
    pub(crate) source: Option<SourceRequest>,
    /// The function whose callers the Bottom-up tab shows.
    pub(crate) callee: Option<StackLabel>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SourceRequest {
    pub(crate) function: TargetFunction,
    /// The file and the line to open at. `None` is the hottest.
    pub(crate) line: Option<(String, u32)>,
    /// Counts the requests, so that asking again goes back to the line.
    pub(crate) serial: u64,
}

impl ViewSelection {
    /// The time that reports should cover: the dragged range or the frame. `None` means all of it.
    pub(crate) fn time(&self) -> Option<TimeRange> {
        let frame = self.frame.as_ref().map(|frame| frame.range.clone());
        self.range.clone().or(frame)
    }
}

/// Some rows of the timeline.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TimelineRows {
    /// All rows of a thread.
    Thread(u32),
    /// All lanes of a track.
    Track(TrackId),
    /// One lane of a track, by index.
    Lane(TrackId, usize),
    /// A frame track, by name.
    Frames(Arc<str>),
}

/// A box on the timeline.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mark {
    pub(crate) place: TimelineRows,
    pub(crate) range: TimeRange,
}

/// Boxes and arrows drawn over the tracks.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Highlight {
    pub(crate) marks: Vec<Mark>,
    /// From a cause to its effect.
    pub(crate) arrows: Vec<[(TimelineRows, Time); 2]>,
}

/// The way from a slow frame's thread to a cause. The timeline puts its rows first.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CriticalPath {
    pub(crate) kind: CauseKind,
    /// The time of the frame, or of the episode.
    pub(crate) range: TimeRange,
    /// The frame's own thread first.
    pub(crate) rows: Vec<TimelineRows>,
    pub(crate) highlight: Highlight,
}

impl CriticalPath {
    /// It has an arrow from each step to the one that waited for it.
    pub(crate) fn of(cause: &Cause, range: TimeRange) -> Self {
        let mark_of = |evidence: &Evidence| Mark {
            place: match evidence.track {
                EvidenceTrack::Thread(tid) => TimelineRows::Thread(tid),
                EvidenceTrack::GpuQueue(track) => TimelineRows::Track(track),
            },
            range: evidence.range.clone(),
        };
        let marks = Vec::from_iter(cause.evidence.iter().map(mark_of));
        let hops = marks
            .windows(2)
            .filter(|pair| pair[0].place != pair[1].place);
        let arrows =
            hops.map(|pair| [&pair[1], &pair[0]].map(|mark| (mark.place.clone(), mark.range.end)));
        let arrows = arrows.collect();
        let rows = marks.iter().map(|mark| mark.place.clone());
        Self {
            kind: cause.kind,
            range,
            rows: rows
                .chain(
                    cause
                        .tid
                        .filter(|_| marks.is_empty())
                        .map(TimelineRows::Thread),
                )
                .collect(),
            highlight: Highlight { marks, arrows },
        }
    }
}

/// What an iterator steps through.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum IteratorSubject {
    /// The frames of a frame track.
    Frames(Arc<str>),
    /// The calls, scopes or GPU work of one name.
    Spans(spans::SpanSubject),
    /// The stretches in which samples found the function of this name.
    Sampled(String),
    /// The hitches whose largest cause has this title.
    Cause(String),
}

/// Where an iterator rests.
pub(crate) struct IteratorStop {
    pub(crate) name: String,
    pub(crate) color: Color32,
    pub(crate) mark: Mark,
}

/// Work on the open document, which runs in the background. Its error is shown to the user.
pub(crate) type DocumentChange = Box<dyn FnOnce(&mut Document) -> Result<(), String> + Send>;

/// A request from a view, carried out after the pass.
pub(crate) enum ViewAction {
    /// Fits the timeline to a range.
    ZoomTo(TimeRange),
    /// Scrolls a box into view, and zooms only if it must.
    Reveal(Mark),
    FitSelection,
    SelectRange(Option<TimeRange>),
    SelectThread(Option<u32>),
    SelectFrame(FrameRef),
    SelectEvent(Option<PickedEvent>),
    /// Selects a frame of the frame graph's track, by its number, and zooms to it.
    GoToFrame(usize),
    /// Goes to the previous (-1) or the next (1) hitch.
    StepHitch(isize),
    GoToWorstHitch,
    /// Goes to the previous (-1) or the next (1) frame, or slow frame.
    StepFrame {
        step: isize,
        slow: bool,
    },
    /// Shows this frame track in the frame graph.
    UseFrameTrack(Arc<str>),
    /// For this game, in nanoseconds a frame.
    SetBudget(u64),
    /// For the games that have no budget of their own.
    SetDefaultBudget(u64),
    /// It starts on the selection if that is one of its instances and in view, or else on the
    /// instance nearest to the centre of the view.
    AddIterator(IteratorSubject),
    StepIterators(isize),
    /// Shows frames that run from start to start of the calls or markers with this name. That is
    /// remembered for the game, and changes no capture.
    AddFrameTrack(String),
    RemoveFrameTrack(String),
    /// Types a text into the search box.
    Search(String),
    /// Draws this path in place of the last. Esc clears it.
    ShowPath(CriticalPath),
    /// Brings the tab with this title to the front.
    ShowTab(&'static str),
    /// Opens the Source tab on a function, at a file's line or else at its hottest.
    ShowSource(TargetFunction, Option<(String, u32)>),
    /// Opens the Bottom-up tab on the callers of a function, or with `None` on all functions.
    ShowCallers(Option<StackLabel>),
    /// Opens the dialog that exports.
    Export(Format),
    /// Puts the short form of the report on the clipboard.
    CopyReport,
    /// The change is saved.
    EditSettings(Box<dyn FnOnce(&mut Settings)>),
    /// Changes the open document, as soon as it is neither being recorded nor loaded.
    Change(DocumentChange),
    /// Shows a problem under the toolbar.
    Report(String),
    /// Shows news there.
    Remark(String),
}

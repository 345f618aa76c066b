//! One open capture: its views, what is selected in it, and what the views ask of one another.

use std::cell::RefCell;
use std::sync::Arc;

use egui::Ui;
use orbit_analysis::spans::nearest;
use orbit_capture::{ALL_TIME, Capture, TimeRange};

use crate::context::{AppState, ViewContext};
use crate::frame_strip::FrameStrip;
use crate::frames::{FrameGrade, FrameSet, FrameSets};
use crate::iterators::Iterators;
use crate::jobs::{BackgroundJob, JobRunner};
use crate::keys::KeyCommand;
use crate::links::EventLinks;
use crate::search::SearchBox;
use crate::selection::{
    FrameTints, Highlight, IteratorSubject, PickedEvent, TimelineRows, ViewAction, ViewSelection,
};
use crate::tabs::{self, TabBar};
use crate::timeline::TimelineView;
use crate::{theme, widgets};

/// What Space shows, in nanoseconds.
const RECENT: u64 = 2_000_000_000;
/// The room on each side of what is zoomed to, as a share of its length.
const MARGIN: f64 = 0.15;

/// Whether more snapshots of a capture will follow, and why.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    Live,
    Loading,
    Whole,
}

pub(crate) struct Workspace {
    capture: Capture,
    version: u64,
    phase: Phase,
    workers: JobRunner,
    frames: FrameSets,
    frames_view: FrameStrip,
    timeline: TimelineView,
    /// Whether the timeline has been moved to where the capture opens: its slowest frame, or its live end.
    is_aimed: bool,
    selection: ViewSelection,
    chain: BackgroundJob<PickedEvent, EventLinks>,
    highlight: Highlight,
    tints: Arc<FrameTints>,
    iterators: Iterators,
    pub(crate) search: SearchBox,
    pub(crate) tabs: TabBar,
}

impl Workspace {
    /// It opens on the tab that was in front in the `previous` workspace.
    pub(crate) fn new(workers: &JobRunner, previous: Option<&Self>) -> Self {
        let mut tabs = TabBar::new(tabs::all(), tabs::hitches::TITLE);
        if let Some(previous) = previous {
            tabs.follow(&previous.tabs);
        }
        Self {
            capture: Capture::default(),
            version: 0,
            phase: Phase::Whole,
            workers: workers.clone(),
            frames: FrameSets::default(),
            frames_view: FrameStrip::default(),
            timeline: TimelineView::new(),
            is_aimed: false,
            selection: ViewSelection::default(),
            chain: BackgroundJob::default(),
            highlight: Highlight::default(),
            tints: Arc::default(),
            iterators: Iterators::default(),
            search: SearchBox::default(),
            tabs,
        }
    }

    pub(crate) fn capture(&self) -> &Capture {
        &self.capture
    }

    pub(crate) fn selection(&self) -> &ViewSelection {
        &self.selection
    }

    /// The frame tracks on screen that were added in the viewer.
    pub(crate) fn added_frame_tracks(&self) -> Vec<String> {
        let shown = self.frames.sets().iter().map(|set| set.name().to_string());
        shown
            .filter(|name| self.frames.added().contains(name))
            .collect()
    }

    pub(crate) fn frame_count(&self) -> usize {
        let set = self.frames.active();
        set.map_or(0, |set| set.track().numbers_in(&ALL_TIME).len())
    }

    pub(crate) fn is_moving(&self) -> bool {
        self.timeline.viewport.is_jumping()
    }

    /// Takes a later snapshot of the same capture.
    pub(crate) fn set_capture(&mut self, capture: Capture, phase: Phase) {
        let viewport = &mut self.timeline.viewport;
        if self.capture.range().is_empty() {
            *viewport = crate::viewport::Viewport::new(capture.range());
        }
        viewport.set_bounds(capture.range());
        if phase == Phase::Live && !self.is_aimed && !capture.range().is_empty() {
            viewport.show_last(RECENT);
            viewport.arrive();
            self.is_aimed = true;
        }
        viewport.follows_end &= phase == Phase::Live;
        (self.capture, self.phase) = (capture, phase);
        self.version += 1;
        self.workers = (self.workers).for_snapshot(self.version, phase != Phase::Whole);
    }

    /// Fills `ui`, and returns the actions that concern the capture's file or the settings.
    /// `when_empty` is a heading and a hint, which stand in for a timeline that has no events.
    pub(crate) fn ui(
        &mut self,
        ui: &mut Ui,
        app: AppState<'_>,
        budget: u64,
        commands: &[KeyCommand],
        when_empty: (&str, &str),
    ) -> Vec<ViewAction> {
        let mut actions = Vec::new();
        self.update(&app.settings.game(app.game).viewer_frame_tracks);
        for &command in commands {
            self.obey(command, &mut actions);
        }

        let no_chain = EventLinks::default();
        let chain = self
            .chain
            .value()
            .filter(|_| self.chain.key() == self.selection.event.as_ref());
        let stops = self.iterators.stops(&self.capture, self.frames.sets());
        let context = ViewContext {
            app,
            workers: &self.workers,
            capture: &self.capture,
            version: self.version,
            is_live: self.phase == Phase::Live,
            frame_sets: self.frames.sets(),
            frames_version: self.frames.version(),
            frames: self.frames.active(),
            breakdowns: self.frames.breakdowns().cloned().unwrap_or_default(),
            breakdowns_version: self.frames.breakdowns_version(),
            added_frame_tracks: self.frames.added(),
            budget,
            tints: &self.tints,
            selection: &self.selection,
            chain: chain.unwrap_or(&no_chain),
            highlight: &self.highlight,
            matches: self.search.matches(),
            iterators: &stops,
            actions: RefCell::new(actions),
        };
        let strip = egui::Frame::new().fill(theme::PANEL);
        let strip = strip.inner_margin(egui::Margin::symmetric(8, 5));
        if context.frames.is_some() {
            let height = (ui.available_height() * 0.15).max(136.0);
            let panel = egui::Panel::top("frames").frame(strip).resizable(true);
            panel
                .default_size(height)
                .size_range(136.0..=600.0)
                .show(ui, |ui| {
                    let in_timeline = self.timeline.viewport.range();
                    self.frames_view.ui(ui, &context, &in_timeline);
                });
        }
        self.tabs.ui(ui, &context);
        if !self.iterators.is_empty() {
            let strip = strip.inner_margin(egui::Margin::symmetric(8, 3));
            egui::Panel::top("iterators").frame(strip).show(ui, |ui| {
                self.iterators.ui(ui, &context);
            });
        }
        // The window is cleared to the colour of the canvas.
        egui::CentralPanel::no_frame().show(ui, |ui| {
            if context.capture.event_count() == 0 {
                widgets::empty_state(ui, when_empty.0, when_empty.1);
            } else {
                self.timeline.ui(ui, &context);
            }
        });

        let actions = context.actions.into_inner();
        if !actions.is_empty() {
            ui.ctx().request_repaint();
        }
        let actions = actions.into_iter();
        actions
            .filter_map(|action| self.perform(action, budget))
            .collect()
    }

    /// Collects the results of background work, and starts what is due.
    fn update(&mut self, added_frame_tracks: &[String]) {
        let (workers, capture) = (&self.workers, &self.capture);
        self.frames.update(workers, capture, added_frame_tracks);
        self.iterators.update(workers, capture, self.frames.sets());
        let viewport = &mut self.timeline.viewport;
        if !self.is_aimed
            && self.phase != Phase::Live
            && let Some(set) = self.frames.active()
        {
            viewport.show(&around_the_slowest(set), 0.0);
            viewport.arrive();
            self.is_aimed = true;
        }
        if let Some(found) = self.search.update(workers, capture, viewport.centre()) {
            self.timeline.reveal(found.mark(capture));
            self.selection.event = Some(found);
            self.tabs
                .replace(tabs::hitches::TITLE, tabs::selection::TITLE);
        }
        if let Some(picked) = &self.selection.event {
            self.chain.update(workers, picked.clone(), || {
                let (capture, picked) = (capture.clone(), picked.clone());
                move || EventLinks::of(&capture, &picked)
            });
        }
    }

    fn obey(&mut self, command: KeyCommand, actions: &mut Vec<ViewAction>) {
        let (capture, selection) = (&self.capture, &mut self.selection);
        match command {
            KeyCommand::Search => self.search.wants_focus = true,
            KeyCommand::StepMatch(step) => self.search.step(step),
            KeyCommand::StepFrame(step) => {
                actions.push(ViewAction::StepFrame { step, slow: false })
            }
            KeyCommand::StepSlowFrame(step) => {
                actions.push(ViewAction::StepFrame { step, slow: true })
            }
            KeyCommand::StepIterators(step) => actions.push(ViewAction::StepIterators(step)),
            KeyCommand::StepNeighbour(step) => {
                if let Some(next) =
                    (selection.event.as_ref()).and_then(|e| e.neighbour(capture, step))
                {
                    self.timeline.reveal(next.mark(capture));
                    selection.event = Some(next);
                }
            }
            KeyCommand::AddIterator => {
                let event = selection
                    .event
                    .as_ref()
                    .and_then(|event| event.subject(capture));
                let frame = selection.frame.as_ref().map(|frame| &frame.track);
                let track = frame.or(self.frames.active().map(FrameSet::name)).cloned();
                let subject = event
                    .map(IteratorSubject::Spans)
                    .or(track.map(IteratorSubject::Frames));
                actions.extend(subject.map(ViewAction::AddIterator));
            }
            KeyCommand::FitSelection => {
                let event = selection.event.as_ref().map(|event| event.range.clone());
                let range = event.filter(|range| !range.is_empty()).or(selection.time());
                actions.extend(range.map(ViewAction::ZoomTo));
            }
            KeyCommand::ShowAll => self.timeline.viewport.show_all(),
            KeyCommand::ShowEnd => {
                self.timeline.viewport.show_last(RECENT);
                self.timeline.viewport.follows_end = self.phase == Phase::Live;
            }
            KeyCommand::TogglePanel => self.tabs.toggle(),
            KeyCommand::Deselect => {
                // The Source tab keeps its function.
                let function = selection.function.take();
                (*selection, self.highlight) = Default::default();
                selection.function = function;
            }
            KeyCommand::ToggleCapture | KeyCommand::Open | KeyCommand::Help => {}
        }
    }

    /// Carries out an action, or returns it if that is for the app to do.
    fn perform(&mut self, action: ViewAction, budget: u64) -> Option<ViewAction> {
        let (selection, viewport) = (&mut self.selection, &mut self.timeline.viewport);
        match action {
            ViewAction::ZoomTo(range) if range == self.capture.range() => viewport.show_all(),
            ViewAction::ZoomTo(range) => viewport.show(&range, MARGIN),
            ViewAction::Reveal(mark) => self.timeline.reveal(mark),
            ViewAction::FitSelection => viewport.show(&selection.time()?, MARGIN),
            ViewAction::SelectRange(range) => (selection.range, selection.frame) = (range, None),
            ViewAction::SelectThread(thread) => selection.thread = thread,
            ViewAction::SelectEvent(event) => {
                if event.is_some() {
                    self.tabs
                        .replace(tabs::hitches::TITLE, tabs::selection::TITLE);
                }
                selection.event = event;
            }
            ViewAction::SelectFrame(frame) => {
                self.frames.choose(frame.track.clone());
                (selection.frame, selection.range, selection.event) = (Some(frame), None, None);
            }
            ViewAction::StepFrame { step, slow } => self.step_frame(step, slow.then_some(budget)),
            ViewAction::UseFrameTrack(name) => {
                self.frames.choose(name);
                selection.frame = None;
            }
            ViewAction::AddIterator(subject) => self.add_iterator(subject),
            ViewAction::StepIterators(step) => {
                viewport.reveal(&self.iterators.step_all(self.frames.sets(), step)?);
            }
            ViewAction::Search(query) => self.search.query = query,
            ViewAction::Highlight(highlight) => self.highlight = highlight,
            ViewAction::TintFrames(tints) => self.tints = tints,
            ViewAction::OfferTab(title) => self.tabs.replace(tabs::selection::TITLE, title),
            ViewAction::ShowTab(title) => self.tabs.show(title),
            ViewAction::ShowSource(function) => {
                selection.function = Some(function);
                self.tabs.show(tabs::source::TITLE);
            }
            ViewAction::AddFrameTrack(ref name) => {
                self.frames.choose(name.as_str().into());
                selection.frame = None;
                self.timeline
                    .scroll_to(TimelineRows::Frames(name.as_str().into()));
                return Some(action);
            }
            ViewAction::RemoveFrameTrack(_) => {
                selection.frame = None;
                return Some(action);
            }
            ViewAction::SetBudget(_)
            | ViewAction::SetDefaultBudget(_)
            | ViewAction::EditSettings(_)
            | ViewAction::Change(_)
            | ViewAction::Report(_) => return Some(action),
        }
        None
    }

    /// Goes from the selected frame, or else from the centre of the view, to the next frame in a
    /// direction; with a `budget`, to the next slow one.
    fn step_frame(&mut self, step: isize, budget: Option<u64>) {
        let Some(set) = self.frames.active() else {
            return;
        };
        let viewport = &mut self.timeline.viewport;
        let selected = self
            .selection
            .frame
            .as_ref()
            .filter(|frame| frame.track == *set.name());
        let centre = viewport.centre();
        let from = match selected {
            Some(frame) => frame.index.checked_add_signed(step),
            None => (set.track().number_at(centre))
                .or_else(|| nearest(set.frames(), centre, |f| f.start)),
        };
        let onwards = std::iter::successors(from, |index| index.checked_add_signed(step));
        let is_wanted =
            |&index: &usize| budget.is_none_or(|b| set.grade(index, b) != FrameGrade::Good);
        let Some(index) = onwards
            .take_while(|&index| index < set.len())
            .find(is_wanted)
        else {
            return;
        };
        let frame = set.frame_ref(index);
        // A steady zoom makes neighbouring frames comparable.
        match selected {
            Some(_) if budget.is_none() => viewport.reveal(&frame.range),
            _ => viewport.show(&frame.range, MARGIN),
        }
        self.perform(ViewAction::SelectFrame(frame), 0);
    }

    fn add_iterator(&mut self, subject: IteratorSubject) {
        let (selection, viewport) = (&self.selection, &mut self.timeline.viewport);
        let selected = match &subject {
            IteratorSubject::Frames(track) => {
                let frame = selection
                    .frame
                    .as_ref()
                    .filter(|frame| frame.track == *track);
                frame.map(|frame| &frame.range)
            }
            IteratorSubject::Spans(spans) => {
                let is_one =
                    |event: &&PickedEvent| event.subject(&self.capture).as_ref() == Some(spans);
                selection
                    .event
                    .as_ref()
                    .filter(is_one)
                    .map(|event| &event.range)
            }
        };
        let view = viewport.range();
        let in_view = selected.filter(|range| range.start < view.end && range.end >= view.start);
        viewport.follows_end = false;
        (self.iterators).add(
            subject,
            in_view.map_or(viewport.centre(), |range| range.start),
        );
    }
}

/// Where a capture opens: its slowest frame, with a few on each side. The first frames are left
/// out of the running, since every game spends them starting up.
fn around_the_slowest(set: &FrameSet) -> TimeRange {
    let shown = set.track().numbers_in(&ALL_TIME);
    let after_start_up = (shown.len() / 2).min(5).max(shown.start);
    let slowest = set.longest(after_start_up..shown.end);
    let (first, last) = (slowest.saturating_sub(3), slowest + 3);
    set.frames()[first.max(shown.start)].start..set.frames()[last.min(shown.end - 1)].end
}

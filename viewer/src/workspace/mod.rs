//! One open capture: its views, what is selected in it, and what the views ask of one another.

mod navigation;

use std::cell::RefCell;

use egui::Ui;
use orbit_capture::{ALL_TIME, Capture};
use serde::{Deserialize, Serialize};

use self::navigation::{Destination, MARGIN, around_the_slowest};
use crate::context::{AppState, ViewContext};
use crate::export::Exporter;
use crate::frame_strip::FrameStrip;
use crate::frames::{FrameSet, FrameSets};
use crate::hitches::Hitches;
use crate::iterators::{Iterators, SavedIterator};
use crate::jobs::{BackgroundJob, JobRunner};
use crate::keys::KeyCommand;
use crate::links::EventLinks;
use crate::panels::{PanelHeight, PanelSizes};
use crate::search::{Match, SearchBox};
use crate::selection::{
    CriticalPath, FrameRef, IteratorSubject, Mark, PickedEvent, SourceRequest, TimelineRows,
    ViewAction, ViewSelection,
};
use crate::tabs::{self, TabBar};
use crate::timeline::{SavedTracks, TimelineView};
use crate::{theme, units, widgets};

/// What Space shows, in nanoseconds.
const RECENT: u64 = 2_000_000_000;
/// The least height of the frame strip, in points.
const STRIP_HEIGHT: f32 = 136.0;

/// What the user arranged for one game. The settings store it, so a field keeps its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct GameLayout {
    tracks: SavedTracks,
    iterators: Vec<SavedIterator>,
}

/// Whether more snapshots of a capture will follow, and why.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    Live,
    Loading,
    Whole,
}

/// Where the capture is to open, once it is whole and explained.
#[derive(PartialEq)]
enum Opening {
    OnTheAnswer,
    OnFrame(usize),
    Done,
    /// The frame that was asked for does not exist, as this says.
    Refused(String),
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
    hitches: Hitches,
    path: Option<CriticalPath>,
    /// The selected frame, once its path has been looked for.
    path_of: Option<FrameRef>,
    opening: Opening,
    /// What was asked for between passes.
    requests: Vec<ViewAction>,
    exporter: Exporter,
    strip_height: PanelHeight,
    iterators: Iterators,
    pub(crate) search: SearchBox,
    pub(crate) tabs: TabBar,
}

impl Workspace {
    /// It opens on `frame` or else on the worst hitch, and until then shows the tab that was in front in
    /// the `previous` workspace.
    pub(crate) fn new(
        workers: &JobRunner,
        previous: Option<&Self>,
        sizes: PanelSizes,
        frame: Option<usize>,
    ) -> Self {
        let front = previous.map_or(tabs::hitches::TITLE, |it| it.tabs.front());
        Self {
            capture: Capture::default(),
            version: 0,
            phase: Phase::Whole,
            workers: workers.clone(),
            frames: FrameSets::default(),
            frames_view: FrameStrip::default(),
            timeline: TimelineView::new(sizes.headers),
            is_aimed: false,
            selection: ViewSelection::default(),
            chain: BackgroundJob::default(),
            hitches: Hitches::default(),
            path: None,
            path_of: None,
            opening: frame.map_or(Opening::OnTheAnswer, Opening::OnFrame),
            requests: Vec::new(),
            exporter: Exporter::default(),
            strip_height: PanelHeight::new(sizes.frames),
            iterators: Iterators::default(),
            search: SearchBox::default(),
            tabs: TabBar::new(tabs::all(), front, sizes),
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

    pub(crate) fn panel_sizes(&self) -> PanelSizes {
        PanelSizes {
            frames: self.strip_height.chosen,
            tabs: self.tabs.height.chosen,
            headers: self.timeline.header_width,
            tabs_hidden: !self.tabs.is_open,
        }
    }

    pub(crate) fn layout(&mut self) -> GameLayout {
        GameLayout {
            tracks: self.timeline.saved_tracks().clone(),
            iterators: self.iterators.saved(),
        }
    }

    pub(crate) fn restore(&mut self, layout: GameLayout) {
        *self.timeline.saved_tracks() = layout.tracks;
        self.iterators.restore(&layout.iterators);
    }

    /// Asks for what a view could. It is carried out in the next pass.
    pub(crate) fn request(&mut self, action: ViewAction) {
        self.requests.push(action);
    }

    /// Why it could not open on the frame that was asked for.
    pub(crate) fn refusal(&self) -> Option<&str> {
        match &self.opening {
            Opening::Refused(why) => Some(why),
            _ => None,
        }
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

    /// One refresh of the display that the frame track in use was shown on.
    pub(crate) fn display_budget(&self) -> u64 {
        let track = self.frames.active().map(|set| set.track());
        track.map_or(orbit_analysis::frames::DEFAULT_BUDGET, |it| it.budget())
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
        self.update(&app.settings.game(app.game).viewer_frame_tracks);
        let mut actions = std::mem::take(&mut self.requests);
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
            explained: self.hitches.explained().map(|it| &**it),
            verdict: self.hitches.verdict(),
            selection: &self.selection,
            chain: chain.unwrap_or(&no_chain),
            path: self.path.as_ref(),
            matches: self.search.matches(),
            iterators: &stops,
            actions: RefCell::new(actions),
        };
        let strip = egui::Frame::new().fill(theme::PANEL);
        let strip = strip.inner_margin(egui::Margin::symmetric(8, 5));
        if context.frames.is_some() {
            // In a very low window the timeline and the verdict need the room more.
            let least = STRIP_HEIGHT.min(ui.available_height() * 0.25);
            let height = self
                .strip_height
                .chosen
                .unwrap_or(ui.available_height() * 0.15);
            let panel = egui::Panel::top("frames").frame(strip).resizable(true);
            let shown = panel
                .default_size(height.max(least))
                .size_range(least..=600.0)
                .show(ui, |ui| {
                    let in_timeline = self.timeline.viewport.range();
                    self.frames_view.ui(ui, &context, &in_timeline);
                });
            self.strip_height.follow(ui, shown.response.rect.height());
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

        self.exporter.ui(ui.ctx(), &context);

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
        // The game needs the cores, so a recording is explained only while somebody looks.
        let is_live = self.phase == Phase::Live;
        if !is_live || self.tabs.is_open && self.tabs.front() == tabs::hitches::TITLE {
            self.hitches.update(
                workers,
                capture,
                &self.frames,
                is_live,
                self.selection.frame.as_ref(),
            );
        }
        self.iterators
            .update(workers, capture, self.frames.sets(), &self.hitches);
        let viewport = &mut self.timeline.viewport;
        if !self.is_aimed
            && self.phase != Phase::Live
            && let Some(set) = self.frames.active()
        {
            viewport.show(&around_the_slowest(set), 0.0);
            viewport.arrive();
            self.is_aimed = true;
        }
        let found = (self.search).update(
            workers,
            capture,
            self.frames.active(),
            &self.hitches,
            viewport.centre(),
        );
        if let Some(picked) = &self.selection.event {
            self.chain.update(workers, picked.clone(), || {
                let (capture, picked) = (capture.clone(), picked.clone());
                move || EventLinks::of(&capture, &picked)
            });
        }
        found.into_iter().for_each(|found| self.go_to_match(found));
        self.open_on_the_answer();
        self.follow_selected_hitch();
    }

    fn go_to_match(&mut self, found: Match) {
        match found {
            Match::Span(instance) => {
                let picked = PickedEvent::of_instance(&self.capture, &instance);
                self.requests.extend(
                    picked
                        .as_ref()
                        .map(|it| ViewAction::Reveal(it.mark(&self.capture))),
                );
                self.requests.push(ViewAction::SelectEvent(picked));
            }
            Match::Sampled(instance) => {
                let place = TimelineRows::Thread(instance.tid);
                self.timeline.show_stacks_of(instance.tid);
                self.timeline.reveal(Mark {
                    place,
                    range: instance.start..instance.end,
                });
            }
            Match::Frame { number, .. } => self.requests.push(ViewAction::GoToFrame(number)),
        }
    }

    /// Once a capture is whole, goes to the frame that was asked for, or to what lost most time.
    fn open_on_the_answer(&mut self) {
        let is_ready = self.phase == Phase::Whole && self.version > 0 && self.frames.is_settled();
        let destination = match (&self.opening, self.hitches.explained()) {
            _ if !is_ready => return,
            (&Opening::OnFrame(number), _) => {
                let frames = self.frames.active().map_or(0, FrameSet::len);
                if number >= frames {
                    let frames = units::counted(frames as u64, "frame");
                    let why = format!(
                        "there is no frame {number}: the capture has {frames}, counted from 0"
                    );
                    self.requests.push(ViewAction::Report(why.clone()));
                    self.opening = Opening::Refused(why);
                    return;
                }
                Some(Destination::Frame(number))
            }
            // Whoever has chosen something meanwhile is not to be disturbed.
            (Opening::OnTheAnswer, _)
                if self.selection != ViewSelection::default() || self.frames.active().is_none() =>
            {
                None
            }
            (Opening::OnTheAnswer, Some(explained)) => Destination::answer(&explained.explanation),
            _ => return,
        };
        self.opening = Opening::Done;
        match destination {
            Some(Destination::Frame(number)) => self.go_to_frame(number),
            Some(Destination::Freeze(path)) => {
                self.timeline.viewport.show(&path.range, MARGIN);
                self.path = Some(path);
            }
            None => return,
        }
        self.timeline.viewport.arrive();
        self.tabs.show(tabs::hitches::TITLE);
        self.workers.wake();
    }

    /// Draws the path of a hitch that has just been selected. It stays while the user steps to the
    /// frames around it, so that the tracks keep their places.
    fn follow_selected_hitch(&mut self) {
        let (selected, Some(explained)) = (&self.selection.frame, self.hitches.explained()) else {
            return;
        };
        if self.path_of == *selected {
            return;
        }
        self.path_of.clone_from(selected);
        let frame = selected
            .as_ref()
            .filter(|it| *it.track == *explained.track.name);
        let cause = frame.and_then(|it| explained.explanation.hitch(it.index)?.causes.first());
        if let Some((frame, cause)) = frame.zip(cause) {
            self.path = Some(CriticalPath::of(cause, frame.range.clone()));
            self.tabs
                .replace(tabs::selection::TITLE, tabs::hitches::TITLE);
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
            KeyCommand::StepHitch(step) => actions.push(ViewAction::StepHitch(step)),
            KeyCommand::WorstHitch => actions.push(ViewAction::GoToWorstHitch),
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
                *selection = ViewSelection {
                    source: selection.source.take(),
                    ..ViewSelection::default()
                };
                self.path = None;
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
            ViewAction::GoToFrame(number) => self.go_to_frame(number),
            ViewAction::StepHitch(step) => {
                let explanation = &self.hitches.explained()?.explanation;
                let from = selection
                    .frame
                    .as_ref()
                    .map_or(viewport.centre(), |frame| frame.range.start);
                let number = navigation::next_hitch(explanation, from, step)?;
                self.go_to_frame(number);
            }
            ViewAction::GoToWorstHitch => {
                let number = self.hitches.explained()?.explanation.worst_hitch()?.frame;
                self.go_to_frame(number);
            }
            ViewAction::UseFrameTrack(name) => {
                self.frames.choose(name);
                selection.frame = None;
            }
            ViewAction::AddIterator(subject) => self.add_iterator(subject),
            ViewAction::StepIterators(step) => {
                viewport.reveal(&self.iterators.step_all(self.frames.sets(), step)?);
                let frame = self.frames.active()?.frame_ref(self.iterators.hitch()?);
                self.perform(ViewAction::SelectFrame(frame), budget);
            }
            ViewAction::Search(query) => self.search.query = query,
            ViewAction::ShowPath(path) => self.path = Some(path),
            ViewAction::ShowTab(title) => self.tabs.show(title),
            ViewAction::ShowSource(function, line) => {
                let serial = selection.source.as_ref().map_or(0, |it| it.serial) + 1;
                selection.source = Some(SourceRequest {
                    function,
                    line,
                    serial,
                });
                self.tabs.show(tabs::source::TITLE);
            }
            ViewAction::ShowCallers(callee) => {
                selection.callee = callee;
                self.tabs.show(tabs::trees::BOTTOM_UP);
            }
            ViewAction::Export(format) => self.exporter.wants_dialog = Some(format),
            ViewAction::CopyReport => self.exporter.wants_copy = true,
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
            | ViewAction::Remark(_)
            | ViewAction::Report(_) => return Some(action),
        }
        None
    }

    fn go_to_frame(&mut self, number: usize) {
        if let Some(set) = self.frames.active().filter(|set| number < set.len()) {
            let frame = set.frame_ref(number);
            self.timeline.viewport.show(&frame.range, MARGIN);
            self.perform(ViewAction::SelectFrame(frame), 0);
        }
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
        let from = selected.map(|frame| frame.index);
        let Some(index) = navigation::next_frame(set, from, viewport.centre(), step, budget) else {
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
            IteratorSubject::Sampled(_) | IteratorSubject::Cause(_) => {
                selection.frame.as_ref().map(|it| &it.range)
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

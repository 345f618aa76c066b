//! One open capture: its views, what is selected in it, and what the views ask of one another.

use std::sync::Arc;

use egui::Ui;
use orbit_analysis::spans::nearest;
use orbit_capture::{ALL_TIME, Capture, TimeRange};
use orbit_control::Machine;
use orbit_files::Settings;
use orbit_launch::GameId;
use orbit_user::Dirs;

use crate::frames::{FrameData, FrameSet, FramesView, Grade};
use crate::iterators::Iterators;
use crate::jobs::{Job, Workers};
use crate::keys::Command;
use crate::links::Chain;
use crate::scene::Scene;
use crate::search::Search;
use crate::selection::{Action, FrameTints, Highlight, Picked, Place, Selection, Subject};
use crate::tabs::{self, Tabs};
use crate::timeline::Timeline;
use crate::{panels, theme, widgets};

/// What Space shows, in nanoseconds.
const RECENT: u64 = 2_000_000_000;
/// The room on each side of what is zoomed to, as a share of its length.
const MARGIN: f64 = 0.15;

/// Why a snapshot may not be the last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    Live,
    Loading,
    Whole,
}

/// What the workspace takes from the app for one pass.
pub(crate) struct Surroundings<'a> {
    pub(crate) settings: &'a mut Settings,
    pub(crate) game: &'a GameId,
    pub(crate) dirs: &'a Dirs,
    pub(crate) machine: &'a Machine,
    /// In nanoseconds a frame.
    pub(crate) budget: u64,
    pub(crate) pid: Option<u32>,
    pub(crate) commands: &'a [Command],
    /// What to say while there are no events, and what to do about it.
    pub(crate) when_empty: (String, &'a str),
}

pub(crate) struct Workspace {
    capture: Capture,
    version: u64,
    phase: Phase,
    workers: Workers,
    frames: FrameData,
    frames_view: FramesView,
    timeline: Timeline,
    /// Whether the timeline has been given its first view.
    is_aimed: bool,
    selection: Selection,
    chain: Job<Picked, Chain>,
    highlight: Highlight,
    tints: Arc<FrameTints>,
    iterators: Iterators,
    pub(crate) search: Search,
    pub(crate) tabs: Tabs,
}

impl Workspace {
    pub(crate) fn new(workers: &Workers, tabs: Tabs) -> Self {
        Self {
            capture: Capture::default(),
            version: 0,
            phase: Phase::Whole,
            workers: workers.clone(),
            frames: FrameData::default(),
            frames_view: FramesView::default(),
            timeline: Timeline::new(),
            is_aimed: false,
            selection: Selection::default(),
            chain: Job::default(),
            highlight: Highlight::default(),
            tints: Arc::default(),
            iterators: Iterators::default(),
            search: Search::default(),
            tabs,
        }
    }

    pub(crate) fn capture(&self) -> &Capture {
        &self.capture
    }

    pub(crate) fn selection(&self) -> &Selection {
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
    pub(crate) fn ui(&mut self, ui: &mut Ui, around: Surroundings<'_>) -> Vec<Action> {
        let mut actions = Vec::new();
        let budget = around.budget;
        self.update(&around.settings.game(around.game).viewer_frame_tracks);
        for &command in around.commands {
            self.obey(command, &mut actions);
        }

        let no_chain = Chain::default();
        let chain = self
            .chain
            .value()
            .filter(|_| self.chain.key() == self.selection.event.as_ref());
        let stops = self.iterators.stops(&self.capture, self.frames.sets());
        let scene = Scene {
            capture: &self.capture,
            version: self.version,
            is_live: self.phase == Phase::Live,
            frame_sets: self.frames.sets(),
            frames_version: self.frames.version(),
            frames: self.frames.active(),
            breakdowns: self.frames.breakdowns().map_or(&[], |all| all),
            added_frame_tracks: self.frames.added(),
            budget,
            tints: &self.tints,
            selection: &self.selection,
            chain: chain.unwrap_or(&no_chain),
            highlight: &self.highlight,
            matches: self.search.matches(),
            iterators: &stops,
        };
        let strip = egui::Frame::new().fill(theme::PANEL);
        let strip = strip.inner_margin(egui::Margin::symmetric(8, 5));
        if scene.frames.is_some() {
            let height = (ui.available_height() * 0.15).max(136.0);
            let panel = egui::Panel::top("frames").frame(strip).resizable(true);
            panel
                .default_size(height)
                .size_range(136.0..=600.0)
                .show(ui, |ui| {
                    let (data, in_timeline) = (
                        (&self.frames, &self.workers),
                        self.timeline.viewport.range(),
                    );
                    (self.frames_view).ui(ui, &scene, data, &in_timeline, &mut actions);
                });
        }
        let mut context = panels::Context {
            capture: scene.capture,
            frames: scene.frames.map(FrameSet::track),
            frames_version: scene.frames_version,
            game: around.game,
            added_frame_tracks: scene.added_frame_tracks,
            dirs: around.dirs,
            machine: around.machine,
            is_live: scene.is_live,
            selection: scene.selection,
            pid: around.pid,
            settings: around.settings,
            workers: &self.workers,
            actions: &mut actions,
        };
        self.tabs.ui(ui, &scene, &mut context);
        if !self.iterators.is_empty() {
            let strip = strip.inner_margin(egui::Margin::symmetric(8, 3));
            egui::Panel::top("iterators").frame(strip).show(ui, |ui| {
                (self.iterators).ui(ui, scene.capture, scene.frame_sets, &mut actions);
            });
        }
        // The window is cleared to the colour of the canvas.
        egui::CentralPanel::no_frame().show(ui, |ui| {
            if scene.capture.event_count() == 0 {
                widgets::empty_state(ui, &around.when_empty.0, around.when_empty.1);
            } else {
                self.timeline.ui(ui, &scene, &mut actions);
            }
        });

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
            self.tabs.replace(panels::hitches::TITLE, tabs::SELECTION);
        }
        if let Some(picked) = &self.selection.event {
            self.chain.update(workers, picked.clone(), || {
                let (capture, picked) = (capture.clone(), picked.clone());
                move || Chain::of(&capture, &picked)
            });
        }
    }

    fn obey(&mut self, command: Command, actions: &mut Vec<Action>) {
        let (capture, selection) = (&self.capture, &mut self.selection);
        match command {
            Command::Search => self.search.wants_focus = true,
            Command::StepMatch(step) => self.search.step(step),
            Command::StepFrame(step) => actions.push(Action::StepFrame { step, slow: false }),
            Command::StepSlowFrame(step) => actions.push(Action::StepFrame { step, slow: true }),
            Command::StepIterators(step) => actions.push(Action::StepIterators(step)),
            Command::StepNeighbour(step) => {
                if let Some(next) =
                    (selection.event.as_ref()).and_then(|e| e.neighbour(capture, step))
                {
                    self.timeline.reveal(next.mark(capture));
                    selection.event = Some(next);
                }
            }
            Command::AddIterator => {
                let event = selection
                    .event
                    .as_ref()
                    .and_then(|event| event.subject(capture));
                let frame = selection.frame.as_ref().map(|frame| &frame.track);
                let track = frame.or(self.frames.active().map(FrameSet::name)).cloned();
                let subject = event.map(Subject::Spans).or(track.map(Subject::Frames));
                actions.extend(subject.map(Action::AddIterator));
            }
            Command::FitSelection => {
                let event = selection.event.as_ref().map(|event| event.range.clone());
                let range = event.filter(|range| !range.is_empty()).or(selection.time());
                actions.extend(range.map(Action::ZoomTo));
            }
            Command::ShowAll => self.timeline.viewport.show_all(),
            Command::ShowEnd => {
                self.timeline.viewport.show_last(RECENT);
                self.timeline.viewport.follows_end = self.phase == Phase::Live;
            }
            Command::TogglePanel => self.tabs.toggle(),
            Command::Deselect => (self.selection, self.highlight) = Default::default(),
            Command::ToggleCapture | Command::Open | Command::Help => {}
        }
    }

    /// Carries out an action, or returns it if that is for the app to do.
    fn perform(&mut self, action: Action, budget: u64) -> Option<Action> {
        let (selection, viewport) = (&mut self.selection, &mut self.timeline.viewport);
        match action {
            Action::ZoomTo(range) if range == self.capture.range() => viewport.show_all(),
            Action::ZoomTo(range) => viewport.show(&range, MARGIN),
            Action::Reveal(mark) => self.timeline.reveal(mark),
            Action::FitSelection => viewport.show(&selection.time()?, MARGIN),
            Action::SelectRange(range) => (selection.range, selection.frame) = (range, None),
            Action::SelectThread(thread) => selection.thread = thread,
            Action::SelectEvent(event) => {
                if event.is_some() {
                    self.tabs.replace(panels::hitches::TITLE, tabs::SELECTION);
                }
                selection.event = event;
            }
            Action::SelectFrame(frame) => {
                self.frames.choose(frame.track.clone());
                (selection.frame, selection.range, selection.event) = (Some(frame), None, None);
            }
            Action::StepFrame { step, slow } => self.step_frame(step, slow.then_some(budget)),
            Action::UseFrameTrack(name) => {
                self.frames.choose(name);
                selection.frame = None;
            }
            Action::AddIterator(subject) => self.add_iterator(subject),
            Action::StepIterators(step) => {
                viewport.reveal(&self.iterators.step_all(self.frames.sets(), step)?);
            }
            Action::Search(query) => self.search.query = query,
            Action::Highlight(highlight) => self.highlight = highlight,
            Action::TintFrames(tints) => self.tints = tints,
            Action::OfferTab(title) => self.tabs.replace(tabs::SELECTION, title),
            Action::ShowTab(title) => self.tabs.show(title),
            Action::AddFrameTrack(ref name) => {
                self.frames.choose(name.as_str().into());
                selection.frame = None;
                self.timeline.scroll_to(Place::Frames(name.as_str().into()));
                return Some(action);
            }
            Action::RemoveFrameTrack(_) => {
                selection.frame = None;
                return Some(action);
            }
            Action::SetBudget(_)
            | Action::SetDefaultBudget(_)
            | Action::Change(_)
            | Action::Report(_) => return Some(action),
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
        let is_wanted = |&index: &usize| budget.is_none_or(|b| set.grade(index, b) != Grade::Good);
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
        self.perform(Action::SelectFrame(frame), 0);
    }

    fn add_iterator(&mut self, subject: Subject) {
        let (selection, viewport) = (&self.selection, &mut self.timeline.viewport);
        let selected = match &subject {
            Subject::Frames(track) => {
                let frame = selection
                    .frame
                    .as_ref()
                    .filter(|frame| frame.track == *track);
                frame.map(|frame| &frame.range)
            }
            Subject::Spans(spans) => {
                let is_one = |event: &&Picked| event.subject(&self.capture).as_ref() == Some(spans);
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

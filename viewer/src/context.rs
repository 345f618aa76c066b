//! The one thing that every view is given: what there is to show, and a way to ask for changes.

use std::cell::RefCell;
use std::sync::Arc;

use egui::Color32;
use orbit_analysis::breakdown::Breakdown;
use orbit_analysis::frames::FrameTrack;
use orbit_capture::{ALL_TIME, Capture};
use orbit_control::Machine;
use orbit_files::{GameSettings, Settings};
use orbit_launch::GameId;
use orbit_user::Dirs;

use crate::frames::{FrameGrade, FrameSet};
use crate::jobs::JobRunner;
use crate::links::EventLinks;
use crate::search::Matches;
use crate::selection::{FrameRef, FrameTints, Highlight, IteratorStop, ViewAction, ViewSelection};

/// The part of a [`ViewContext`] that outlives any one capture.
#[derive(Clone, Copy)]
pub(crate) struct AppState<'a> {
    pub(crate) settings: &'a Settings,
    /// The game of the capture, or the one that has been picked.
    pub(crate) game: &'a GameId,
    /// The game's process, if it has been picked and is running.
    pub(crate) pid: Option<u32>,
    /// Where `pid` runs, and where modules can be fetched from. It may be across a network, so ask
    /// it only in a background job.
    pub(crate) machine: &'a Machine,
    pub(crate) dirs: &'a Dirs,
}

/// Lent to the frame strip, the timeline and the tabs for one pass. Views change nothing themselves:
/// they [`request`](Self::request) actions, which the workspace carries out after the pass.
pub(crate) struct ViewContext<'a> {
    pub(crate) app: AppState<'a>,
    /// The latest snapshot. It is empty while a game has been picked but not yet recorded.
    pub(crate) capture: &'a Capture,
    /// Changes with each snapshot.
    pub(crate) version: u64,
    /// Whether the capture is being recorded.
    pub(crate) is_live: bool,
    /// For background jobs, which run again by themselves when the capture changes.
    pub(crate) workers: &'a JobRunner,

    /// Every frame track that has frames.
    pub(crate) frame_sets: &'a [FrameSet],
    /// Changes with `frame_sets`, which follow the snapshots a little later.
    pub(crate) frames_version: u64,
    /// The frame track that the frame graph shows.
    pub(crate) frames: Option<&'a FrameSet>,
    /// Where each frame of that track spent its time. While the capture grows, the latest frames
    /// have none yet.
    pub(crate) breakdowns: Arc<[Breakdown]>,
    pub(crate) breakdowns_version: u64,
    /// The names of the frame tracks that the user added in the viewer.
    pub(crate) added_frame_tracks: &'a [String],
    /// In nanoseconds a frame.
    pub(crate) budget: u64,
    pub(crate) tints: &'a FrameTints,

    pub(crate) selection: &'a ViewSelection,
    /// What the selected event is linked to.
    pub(crate) chain: &'a EventLinks,
    /// What a tab has asked to point out.
    pub(crate) highlight: &'a Highlight,
    /// What the search box has found.
    pub(crate) matches: Option<&'a Matches>,
    /// Where the iterators rest, in time order.
    pub(crate) iterators: &'a [IteratorStop],

    pub(crate) actions: RefCell<Vec<ViewAction>>,
}

impl<'a> ViewContext<'a> {
    pub(crate) fn request(&self, action: ViewAction) {
        self.actions.borrow_mut().push(action);
    }

    pub(crate) fn request_all(&self, actions: impl IntoIterator<Item = ViewAction>) {
        actions.into_iter().for_each(|action| self.request(action));
    }

    pub(crate) fn game_settings(&self) -> &'a GameSettings {
        self.app.settings.game(self.app.game)
    }

    /// Changes what is remembered for this game, after the pass.
    pub(crate) fn edit_game_settings(&self, edit: impl FnOnce(&mut GameSettings) + 'static) {
        let game = self.app.game.clone();
        let edit = move |settings: &mut Settings| settings.edit_game(&game, edit);
        self.request(ViewAction::EditSettings(Box::new(edit)));
    }

    /// The part of the capture that the tabs cover.
    pub(crate) fn selected(&self) -> orbit_analysis::Selection {
        let selected = orbit_analysis::Selection {
            range: self.selection.time().unwrap_or(ALL_TIME),
            threads: self.selection.thread.map(|tid| vec![tid]),
            frame_track: None,
        };
        selected.within(self.capture)
    }

    /// [`Self::frames`], in the form that analyses and background jobs take.
    pub(crate) fn frame_track(&self) -> Option<&'a Arc<FrameTrack>> {
        self.frames.map(FrameSet::track)
    }

    /// Whether the capture's file is still being read.
    pub(crate) fn is_loading(&self) -> bool {
        self.workers.is_growing() && !self.is_live
    }

    /// Use this in place of `workers` for a costly job. During a recording the job then runs again
    /// only once a second, so that the game keeps its cores.
    pub(crate) fn unhurried(&self) -> JobRunner {
        let second = self.capture.range().end / 1_000_000_000;
        match self.is_live {
            true => self.workers.for_snapshot(second, true),
            false => self.workers.clone(),
        }
    }

    /// For the key of a costly job on frames. It is `frames_version`, or `None` during a recording,
    /// when that changes too often and [`Self::unhurried`] sets the pace instead.
    pub(crate) fn settled_version(&self) -> Option<u64> {
        (!self.is_live).then_some(self.frames_version)
    }

    /// The colour that a tab has given to a frame, and its meaning.
    pub(crate) fn tint(&self, track: &str, index: usize) -> Option<&(Color32, String)> {
        let tint = self.tints.frames.get(&index);
        tint.filter(|_| *self.tints.track == *track)
    }

    pub(crate) fn frame_fill(&self, set: &FrameSet, index: usize) -> Color32 {
        let by_grade = || set.grade(index, self.budget).color();
        self.tint(set.name(), index)
            .map_or_else(by_grade, |tint| tint.0)
    }

    pub(crate) fn grade(&self, frame: &FrameRef) -> FrameGrade {
        let mut sets = self.frame_sets.iter();
        let set = sets.find(|set| *set.name() == frame.track && frame.index < set.len());
        set.map_or(FrameGrade::Good, |set| set.grade(frame.index, self.budget))
    }

    /// Whether the capture shows where frames spent their time, going by the one in the middle.
    pub(crate) fn has_breakdowns(&self) -> bool {
        let middle = self.breakdowns.get(self.breakdowns.len() / 2);
        middle.is_some_and(|breakdown| *breakdown != Breakdown::default())
    }

    pub(crate) fn breakdown(&self, frame: &FrameRef) -> Option<&Breakdown> {
        let is_shown = self.frames.is_some_and(|set| *set.name() == frame.track);
        self.breakdowns.get(frame.index).filter(|_| is_shown)
    }
}

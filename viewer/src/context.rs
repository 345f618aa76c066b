//! The one thing that every view is given: what there is to show, and a way to ask for changes.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use egui::Color32;
use orbit_analysis::breakdown::Breakdown;
use orbit_analysis::explain::Hitch;
use orbit_analysis::frames::FrameTrack;
use orbit_capture::{ALL_TIME, Capture};
use orbit_control::Machine;
use orbit_files::{GameSettings, Settings};
use orbit_launch::GameId;
use orbit_user::Dirs;

use crate::frames::{FrameGrade, FrameSet};
use crate::hitches::{Explained, FrameVerdict};
use crate::jobs::JobRunner;
use crate::links::EventLinks;
use crate::search::Matches;
use crate::selection::{CriticalPath, FrameRef, IteratorStop, ViewAction, ViewSelection};
use crate::theme;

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
    /// The capture's file.
    pub(crate) file: Option<&'a Path>,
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
    /// The hitches of the frame graph's track, once they are known.
    pub(crate) explained: Option<&'a Explained>,
    /// The verdict on the selected frame, once it is known.
    pub(crate) verdict: Option<&'a FrameVerdict>,

    pub(crate) selection: &'a ViewSelection,
    /// What the selected event is linked to.
    pub(crate) chain: &'a EventLinks,
    /// That of the hitch that was selected last.
    pub(crate) path: Option<&'a CriticalPath>,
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

    /// Use this in place of `workers` for a costly job: see [`JobRunner::unhurried`].
    pub(crate) fn unhurried(&self) -> JobRunner {
        match self.is_live {
            true => self.workers.unhurried(self.capture.range().end),
            false => self.workers.clone(),
        }
    }

    /// For the key of a costly job on frames. It is `frames_version`, or `None` during a recording,
    /// when that changes too often and [`Self::unhurried`] sets the pace instead.
    pub(crate) fn settled_version(&self) -> Option<u64> {
        (!self.is_live).then_some(self.frames_version)
    }

    /// The hitch at a frame of the frame track with this name.
    pub(crate) fn hitch(&self, track: &str, index: usize) -> Option<&'a Hitch> {
        let explained = self.explained.filter(|it| it.track.name == track)?;
        explained.explanation.hitch(index)
    }

    pub(crate) fn frame_fill(&self, set: &FrameSet, index: usize) -> Color32 {
        match self.hitch(set.name(), index) {
            Some(hitch) => theme::cause_fill(hitch.kind()),
            None => set.grade(index, self.budget).color(),
        }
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

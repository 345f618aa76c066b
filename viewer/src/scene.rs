//! Everything that the views draw in one pass, lent to them by the workspace.

use egui::Color32;
use orbit_analysis::breakdown::Breakdown;
use orbit_capture::Capture;

use crate::frames::{FrameSet, Grade};
use crate::iterators::Stop;
use crate::links::Chain;
use crate::search::Matches;
use crate::selection::{FrameRef, FrameTints, Highlight, Selection};

pub(crate) struct Scene<'a> {
    pub(crate) capture: &'a Capture,
    /// Changes with each snapshot.
    pub(crate) version: u64,
    pub(crate) is_live: bool,
    pub(crate) frame_sets: &'a [FrameSet],
    /// Changes with `frame_sets`, which follow the snapshots a little later.
    pub(crate) frames_version: u64,
    /// The frame track that the frame graph shows.
    pub(crate) frames: Option<&'a FrameSet>,
    /// For the first frames of that track, or all of them.
    pub(crate) breakdowns: &'a [Breakdown],
    /// The names from which the user made frame tracks.
    pub(crate) added_frame_tracks: &'a [String],
    /// In nanoseconds a frame.
    pub(crate) budget: u64,
    pub(crate) tints: &'a FrameTints,
    pub(crate) selection: &'a Selection,
    /// What the selected event is linked to.
    pub(crate) chain: &'a Chain,
    /// What a tab has asked to point out.
    pub(crate) highlight: &'a Highlight,
    pub(crate) matches: Option<&'a Matches>,
    /// In time order.
    pub(crate) iterators: &'a [Stop],
}

impl Scene<'_> {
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

    pub(crate) fn grade(&self, frame: &FrameRef) -> Grade {
        let mut sets = self.frame_sets.iter();
        let set = sets.find(|set| *set.name() == frame.track && frame.index < set.len());
        set.map_or(Grade::Good, |set| set.grade(frame.index, self.budget))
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

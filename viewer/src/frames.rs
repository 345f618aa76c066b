//! The frame tracks of a capture, indexed for drawing and kept up to date as it grows.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use egui::Color32;
use orbit_analysis::breakdown::{Breakdown, breakdowns};
use orbit_analysis::frames::{Frame, FrameTrack, frame_tracks, named_track, over_budget};
use orbit_analysis::stats::Moments;
use orbit_capture::{ALL_TIME, Capture};

use crate::jobs::{BackgroundJob, JobRunner};
use crate::selection::FrameRef;
use crate::theme;

/// How a frame did against its budget.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FrameGrade {
    Good,
    /// Over budget, as [`over_budget`] decides.
    Slow,
}

impl FrameGrade {
    pub(crate) fn of(is_over: bool) -> Self {
        if is_over { Self::Slow } else { Self::Good }
    }

    pub(crate) fn color(self) -> Color32 {
        match self {
            Self::Good => theme::FRAME,
            Self::Slow => theme::SLOW_FRAME,
        }
    }
}

/// Finds the longest frame of any run in logarithmic time, so that a lone hitch shows at any zoom.
pub(crate) struct FrameSet {
    name: Arc<str>,
    track: Arc<FrameTrack>,
    mean: u64,
    /// The budget that was last asked about, and which frames are over it.
    over_budget: RefCell<Option<(u64, Vec<bool>)>>,
    /// A binary tree of the duration and the index of each node's longest frame. Node `i` has the children `2i` and `2i + 1`, and
    /// the leaves are the second half.
    tree: Vec<(u64, usize)>,
}

impl FrameSet {
    pub(crate) fn new(track: FrameTrack) -> Self {
        let len = track.frames.len();
        let durations = track.frames.iter().map(Frame::duration);
        let leaves = durations.clone().zip(0..);
        let mut tree = Vec::from_iter(leaves.clone().chain(leaves));
        for node in (1..len).rev() {
            tree[node] = tree[2 * node].max(tree[2 * node + 1]);
        }
        Self {
            name: track.name.as_str().into(),
            mean: Moments::from_iter(durations).mean().unwrap_or(0),
            track: Arc::new(track),
            over_budget: RefCell::default(),
            tree,
        }
    }

    /// The index of the longest frame of a run that is not empty.
    pub(crate) fn longest(&self, run: Range<usize>) -> usize {
        let (mut low, mut high) = (run.start + self.len(), run.end + self.len());
        let mut best = self.tree[low];
        while low < high {
            // The nodes at the two ends lie within the run, so taking one twice does no harm.
            best = best.max(self.tree[low]).max(self.tree[high - 1]);
            (low, high) = (low.div_ceil(2), high / 2);
        }
        best.1
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub(crate) fn track(&self) -> &Arc<FrameTrack> {
        &self.track
    }

    pub(crate) fn frames(&self) -> &[Frame] {
        &self.track.frames
    }

    pub(crate) fn len(&self) -> usize {
        self.frames().len()
    }

    pub(crate) fn mean(&self) -> u64 {
        self.mean
    }

    pub(crate) fn duration(&self, index: usize) -> u64 {
        self.frames()[index].duration()
    }

    pub(crate) fn grade(&self, index: usize, budget: u64) -> FrameGrade {
        let mut known = self.over_budget.borrow_mut();
        known.take_if(|(known, _)| *known != budget);
        let (_, over) = known.get_or_insert_with(|| (budget, over_budget(self.frames(), budget)));
        FrameGrade::of(over[index])
    }

    pub(crate) fn frame_ref(&self, index: usize) -> FrameRef {
        FrameRef {
            track: self.name.clone(),
            index,
            range: self.frames()[index].range(),
        }
    }
}

/// The frame tracks of the latest snapshot, and the breakdown of the one in use.
#[derive(Default)]
pub(crate) struct FrameSets {
    /// By the names of the frame tracks that were added in the viewer.
    sets: BackgroundJob<Vec<String>, Vec<FrameSet>>,
    chosen: Option<Arc<str>>,
    /// By the track's name and the version of the sets.
    breakdowns: BackgroundJob<(Arc<str>, u64), Arc<[Breakdown]>>,
}

impl FrameSets {
    /// The tracks named in `added` come after the capture's own, so that a capture opens on the track
    /// that `orbit explain` takes.
    pub(crate) fn update(&mut self, workers: &JobRunner, capture: &Capture, added: &[String]) {
        let is_new = |name: &&String| !capture.frame_tracks().contains(name);
        let added = Vec::from_iter(added.iter().filter(is_new).cloned());
        self.sets.update(workers, added.clone(), || {
            let capture = capture.clone();
            move || {
                let added = added.iter();
                let added = added.filter_map(|name| named_track(&capture, name));
                let tracks = frame_tracks(&capture).into_iter().chain(added);
                let tracks = tracks.filter(|track| !track.frames_in(&ALL_TIME).is_empty());
                tracks.map(FrameSet::new).collect()
            }
        });
        // The job nearly always ends within this time. Without the wait, the frames of a live capture
        // would be drawn one snapshot behind its events.
        if workers.is_growing() {
            self.sets.wait(workers.pace() / 30);
        }
        let Some(set) = self.active() else { return };
        let (name, track) = (set.name().clone(), set.track().clone());
        // While frames arrive, the job runs at its own pace; afterwards, once more for the last.
        let version = if workers.is_growing() {
            0
        } else {
            self.version()
        };
        self.breakdowns.update(workers, (name, version), || {
            let capture = capture.clone();
            move || breakdowns(&capture, &track, &track.frames).into()
        });
    }

    /// The names of the frame tracks that were added in the viewer, and that the capture lacks.
    pub(crate) fn added(&self) -> &[String] {
        self.sets.key().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn choose(&mut self, name: Arc<str>) {
        self.chosen = Some(name);
    }

    pub(crate) fn sets(&self) -> &[FrameSet] {
        self.sets.value().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn version(&self) -> u64 {
        self.sets.version()
    }

    /// Whether the sets are those of the latest snapshot.
    pub(crate) fn is_settled(&self) -> bool {
        !self.sets.is_running()
    }

    /// The track that the user chose, or else the first.
    pub(crate) fn active(&self) -> Option<&FrameSet> {
        let chosen = |set: &&FrameSet| Some(set.name()) == self.chosen.as_ref();
        self.sets().iter().find(chosen).or(self.sets().first())
    }

    /// Changes whenever [`Self::breakdowns`] do.
    pub(crate) fn breakdowns_version(&self) -> u64 {
        self.breakdowns.version()
    }

    pub(crate) fn breakdowns(&self) -> Option<&Arc<[Breakdown]>> {
        let is_current = self.breakdowns.key()?.0 == *self.active()?.name();
        self.breakdowns.value().filter(|_| is_current)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_frame_of_every_run_is_found() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in 1..40 {
            let frame = |_| Frame {
                start: 0,
                end: random.u64(..1000),
                tid: 0,
            };
            let set = FrameSet::new(FrameTrack {
                frames: (0..len).map(frame).collect(),
                ..FrameTrack::default()
            });
            for run in (0..len).flat_map(|start| (start + 1..=len).map(move |end| start..end)) {
                let found = set.longest(run.clone());
                assert!(run.contains(&found));
                assert_eq!(
                    Some(set.duration(found)),
                    run.map(|i| set.duration(i)).max()
                );
            }
        }
    }
}

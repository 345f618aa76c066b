//! The hitches of the frame track in use, and the verdict on the selected frame, kept up to date.

use std::cmp::Reverse;
use std::sync::Arc;

use orbit_analysis::explain::{Cause, Explainer, Explanation, Hitch};
use orbit_analysis::frames::FrameTrack;
use orbit_analysis::own_code::{OwnCode, SourcePlace};
use orbit_analysis::samples::Profile;
use orbit_annotate::symbols::has_file;
use orbit_capture::{ALL_TIME, Capture, Sample, TrackKind};
use rustc_hash::FxHashMap;

use crate::flame::{self, FlameBox};
use crate::frames::FrameSets;
use crate::jobs::{BackgroundJob, JobRunner};
use crate::selection::FrameRef;

/// While recording, a frame is judged this long after its end, when all its evidence has arrived.
const SETTLING_NS: u64 = 1_500_000_000;
/// The overview lists no more episodes than this, the costliest ones.
pub(crate) const MOST_EPISODES: usize = 20;

/// Where in the game's source a cause leads.
pub(crate) struct CausePlaces {
    pub(crate) culprit: Option<SourcePlace>,
    /// Where each thread of its chain waited.
    pub(crate) waits: Vec<Option<SourcePlace>>,
}

impl CausePlaces {
    /// One for each cause that is [worth showing](Cause::worth_showing).
    fn of(capture: &Capture, code: &OwnCode<'_>, causes: &[Cause]) -> Vec<Self> {
        // A JIT's function without lines has neither source nor instructions to show.
        let has_code = |it: &SourcePlace| {
            it.line.is_some() || has_file(capture.module(capture.function(it.function).module))
        };
        let places = Cause::worth_showing(causes).map(|(cause, _)| {
            let waits = cause.evidence.iter().take(cause.chain.len());
            Self {
                culprit: code.place_of_cause(cause).filter(has_code),
                waits: waits
                    .map(|it| code.place_of_wait(it).filter(has_code))
                    .collect(),
            }
        });
        places.collect()
    }
}

pub(crate) struct Explained {
    /// As it was when it was explained.
    pub(crate) track: Arc<FrameTrack>,
    pub(crate) explanation: Explanation,
    /// For each of the [`MOST_EPISODES`] costliest episodes.
    pub(crate) episode_places: Vec<Vec<CausePlaces>>,
    /// Indices of hitches.
    by_excess: Vec<usize>,
}

impl Explained {
    /// Judges the frames that ended by `settled`.
    fn new(capture: &Capture, track: Arc<FrameTrack>, settled: u64) -> Self {
        let judged = track.frames.partition_point(|frame| frame.end <= settled);
        let shown = track.numbers_in(&ALL_TIME);
        let explanation =
            Explainer::new(capture, &track, None).explain(shown.start..shown.end.min(judged));
        let mut by_excess = Vec::from_iter(0..explanation.hitches.len());
        by_excess.sort_by_key(|it| Reverse(explanation.hitches[*it].excess()));
        let (code, episodes) = (
            OwnCode::new(capture),
            explanation.costliest_episodes(MOST_EPISODES),
        );
        let episode_places = episodes
            .iter()
            .map(|it| CausePlaces::of(capture, &code, &it.causes))
            .collect();
        Self {
            track,
            explanation,
            episode_places,
            by_excess,
        }
    }

    pub(crate) fn worst_first(&self) -> impl Iterator<Item = &Hitch> {
        self.by_excess
            .iter()
            .map(|it| &self.explanation.hitches[*it])
    }

    fn has_judged(&self, frame: &FrameRef) -> bool {
        let first = self.track.numbers_in(&ALL_TIME).start;
        *frame.track == *self.track.name && frame.index < first + self.explanation.frames
    }
}

/// One frame against typical ones.
pub(crate) struct FrameVerdict {
    pub(crate) hitch: Hitch,
    pub(crate) places: Vec<CausePlaces>,
    /// The samples of the threads on its path, innermost first, the redder the more they exceed a
    /// typical frame's.
    pub(crate) flames: Vec<FlameBox>,
    /// The samples of a typical frame, by the key of a box.
    pub(crate) typical: FxHashMap<u64, f64>,
}

impl FrameVerdict {
    fn new(capture: &Capture, track: &FrameTrack, number: usize) -> Self {
        let hitch = Explainer::new(capture, track, None).explain_frame(number);
        let on_path = hitch.path_threads();
        let tree_of = |numbers: &[usize]| {
            let threads = capture
                .tracks_of(TrackKind::Samples)
                .map(|it| (it.info().tid().unwrap_or(0), it));
            let threads = threads.filter(|(tid, _)| on_path.is_empty() || on_path.contains(tid));
            let samples = threads.flat_map(|(tid, samples)| {
                let during = numbers
                    .iter()
                    .flat_map(|&n| samples.events::<Sample>(&track.frames[n].range()));
                during.map(move |sample| (tid, sample))
            });
            Profile::of_samples(capture, samples).bottom_up()
        };
        let mut flames = flame::blocks(&mut tree_of(&[number]), capture, &[]);
        let mut typical: FxHashMap<u64, f64> =
            flames.iter().map(|block| (block.key, 0.0)).collect();
        tree_of(&hitch.typical_frames).walk(|_, node| {
            let each = node.inclusive.samples as f64 / hitch.typical_frames.len().max(1) as f64;
            typical
                .get_mut(&node.key)
                .map(|known| *known = each)
                .is_some()
        });
        flames.retain(|block| block.cost.samples > 0);
        for block in &mut flames {
            block.fill = flame::change_fill(typical[&block.key], block.cost.samples as f64);
        }
        Self {
            places: CausePlaces::of(capture, &OwnCode::new(capture), &hitch.causes),
            hitch,
            flames,
            typical,
        }
    }
}

/// The version of the frame tracks, or `None` during a recording, and the name of the one in use.
type TrackKey = (Option<u64>, Arc<str>);

#[derive(Default)]
pub(crate) struct Hitches {
    /// What the views want. Values that were computed for anything else are not handed out.
    wanted: Option<TrackKey>,
    selected: Option<usize>,
    explained: BackgroundJob<TrackKey, Arc<Explained>>,
    verdict: BackgroundJob<(TrackKey, usize), FrameVerdict>,
}

impl Hitches {
    /// Does not explain a capture that still loads, where any frame may lack its evidence.
    pub(crate) fn update(
        &mut self,
        workers: &JobRunner,
        capture: &Capture,
        frames: &FrameSets,
        is_live: bool,
        selected: Option<&FrameRef>,
    ) {
        let is_ready = is_live || !workers.is_growing() && frames.is_settled();
        let set = frames.active().filter(|_| is_ready);
        self.wanted = set.map(|set| ((!is_live).then_some(frames.version()), set.name().clone()));
        let (Some(set), Some(key)) = (set, self.wanted.clone()) else {
            return;
        };
        let (pace, settled) = match is_live {
            true => (
                workers.unhurried(capture.range().end),
                capture.range().end.saturating_sub(SETTLING_NS),
            ),
            false => (workers.clone(), u64::MAX),
        };
        self.explained.update(&pace, key.clone(), || {
            let (capture, track) = (capture.clone(), set.track().clone());
            move || Arc::new(Explained::new(&capture, track, settled))
        });
        let Some(explained) = self.explained().cloned() else {
            return;
        };
        self.selected = selected
            .filter(|it| explained.has_judged(it))
            .map(|it| it.index);
        if let Some(number) = self.selected {
            self.verdict.update(&pace, (key, number), || {
                let capture = capture.clone();
                move || FrameVerdict::new(&capture, &explained.track, number)
            });
        }
    }

    pub(crate) fn explained(&self) -> Option<&Arc<Explained>> {
        (self.explained.value()).filter(|_| self.explained.key() == self.wanted.as_ref())
    }

    /// Changes whenever [`Self::explained`] gives a new value.
    pub(crate) fn version(&self) -> u64 {
        self.explained.version()
    }

    pub(crate) fn verdict(&self) -> Option<&FrameVerdict> {
        let wanted = self.wanted.clone().zip(self.selected)?;
        self.verdict
            .value()
            .filter(|_| self.verdict.key() == Some(&wanted))
    }
}

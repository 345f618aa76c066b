//! One recorded run, reduced to what a comparison needs of it.

use std::collections::BTreeSet;

use orbit_capture::Capture;

use super::figures::{Figure, Figures, Statistic};
use super::interval::Estimate;
use super::load::RunLoad;
use crate::caveats::caveats;
use crate::explain::{Explainer, HitchGroup};
use crate::frames::{Frame, FrameTrack};
use crate::selection::Selection;
use crate::stats::Sorted;

/// With only one run a side, the noise is estimated from this many stretches of that run. Single
/// frames would understate it, because consecutive frames resemble each other.
const STRETCHES: usize = 8;
/// Shorter stretches would still resemble their neighbours.
pub(super) const FEWEST_FRAMES: usize = STRETCHES * 10;

/// All that a comparison needs of one capture.
#[derive(Clone)]
pub struct ComparedRun {
    pub durations: Sorted,
    /// What limits this run's meaning. The comparison repeats each in its notes.
    pub caveats: Vec<String>,
    pub(super) whole: Figures,
    pub(super) stretches: Vec<Figures>,
    pub(super) hitch_groups: Vec<HitchGroup>,
    pub(super) own_functions: BTreeSet<String>,
    /// What must be the same for a comparison to be fair.
    pub(super) setting: [(&'static str, Option<String>); 4],
}

impl ComparedRun {
    pub fn new(capture: &Capture, track: &FrameTrack, selection: &Selection) -> Self {
        let frames = track.frames_in(&selection.range);
        let explanation =
            Explainer::new(capture, track, None).explain(track.numbers_in(&selection.range));
        let load = RunLoad::new(capture, track, selection, &explanation);
        let stretch = |index| {
            let part = index * frames.len() / STRETCHES..(index + 1) * frames.len() / STRETCHES;
            Figures::new(
                capture,
                &frames[part.clone()],
                &load.frames[part],
                selection,
            )
        };
        let count = if frames.len() < FEWEST_FRAMES {
            0
        } else {
            STRETCHES
        };
        let fact = |key| capture.facts().get(key).cloned();
        let program = capture.process(track.pid).map(|it| it.name.clone());
        let caveats = caveats(capture, &selection.range);
        Self {
            durations: frames.iter().map(Frame::duration).collect(),
            caveats: caveats.iter().map(ToString::to_string).collect(),
            whole: Figures::new(capture, frames, &load.frames, selection),
            stretches: (0..count).map(stretch).collect(),
            hitch_groups: explanation.groups,
            own_functions: load.own_functions,
            setting: [
                ("programs", program),
                ("GPUs", fact("gpu")),
                ("CPUs", fact("cpu")),
                ("sampling rights", fact("sampling-covers")),
            ],
        }
    }

    pub(super) fn has(&self, is_kind: impl Fn(&Figure) -> bool) -> bool {
        self.whole.values.keys().any(is_kind)
    }

    /// In nanoseconds. `None` if the capture does not show it.
    pub(super) fn statistic(&self, statistic: Statistic) -> Option<f64> {
        self.whole.get(&Figure::Overall(statistic))
    }
}

/// Runs differ by more than their own frames suggest, so with several, only their spread counts.
pub(super) fn estimate(runs: &[ComparedRun], figure: &Figure) -> Estimate {
    let value = |figures: &Figures| figures.get(figure);
    let values = Vec::from_iter(runs.iter().filter_map(|run| value(&run.whole)));
    let mean = values.iter().sum::<f64>() / values.len().max(1) as f64;
    match runs {
        [only] => Estimate::new(
            mean,
            &Vec::from_iter(only.stretches.iter().filter_map(value)),
        ),
        _ => Estimate::new(mean, &values),
    }
}

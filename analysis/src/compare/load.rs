//! What each frame of a run cost, apart from its duration.

use std::collections::BTreeSet;
use std::ops::Range;

use orbit_capture::{Capture, Sample, TrackKind};
use rustc_hash::FxHashSet;

use crate::breakdown::breakdowns;
use crate::call_stack::{CallStacks, Step};
use crate::code::{CodeOrigin, CodeOrigins};
use crate::explain::{EpisodeKind, Explanation};
use crate::frames::FrameTrack;
use crate::gaps::Gaps;
use crate::selection::Selection;

/// Nanoseconds, or `None` where the capture does not show them.
#[derive(Clone, Copy)]
pub(super) struct FrameLoad {
    pub(super) cpu_busy_ns: Option<u64>,
    pub(super) cpu_work_ns: Option<u64>,
    pub(super) gpu_busy_ns: Option<u64>,
    pub(super) lost_ns: u64,
}

pub(super) struct RunLoad {
    pub(super) frames: Vec<FrameLoad>,
    /// The names of the sampled functions that are the game's own.
    pub(super) own_functions: BTreeSet<String>,
}

impl RunLoad {
    /// `explanation` is that of the selected frames.
    pub(super) fn new(
        capture: &Capture,
        track: &FrameTrack,
        selection: &Selection,
        explanation: &Explanation,
    ) -> Self {
        let numbers = track.numbers_in(&selection.range);
        let frames = &track.frames[numbers.clone()];
        let has_samples = capture.tracks_of(TrackKind::Samples).next().is_some();
        let gaps = Gaps::of(capture, TrackKind::Samples);
        let loads = breakdowns(capture, track, frames).into_iter().zip(frames);
        let loads = loads.map(|(breakdown, frame)| FrameLoad {
            cpu_busy_ns: breakdown.cpu_busy_ns,
            cpu_work_ns: (has_samples && !gaps.touch(&frame.range())).then_some(0),
            gpu_busy_ns: breakdown.gpu_busy_ns,
            lost_ns: 0,
        });
        let mut run = Self {
            frames: loads.collect(),
            own_functions: BTreeSet::new(),
        };
        run.add_work(capture, track, selection, numbers.start);
        run.add_hitches(explanation, &numbers);
        run
    }

    fn add_work(
        &mut self,
        capture: &Capture,
        track: &FrameTrack,
        selection: &Selection,
        first: usize,
    ) {
        let origins = CodeOrigins::new(capture);
        let (stacks, mut seen) = (CallStacks::new(capture, &origins), FxHashSet::default());
        let threads = capture.tracks_of(TrackKind::Samples);
        let threads = threads.filter(|it| selection.has_thread(it.info().tid().unwrap_or(0)));
        for sample in threads.flat_map(|it| it.events::<Sample>(&selection.range)) {
            let stack = stacks.get(sample.stack);
            seen.insert(sample.stack);
            // A software GPU's threads count as the GPU.
            let is_gpu =
                stack.has(CodeOrigin::SoftwareGpu) && stack.innermost_game_step().is_none();
            let index = (track.number_at(sample.time)).and_then(|it| it.checked_sub(first));
            let work = index.and_then(|it| self.frames.get_mut(it)?.cpu_work_ns.as_mut());
            if let Some(work) =
                work.filter(|_| !is_gpu && !sample.is_spinning && stack.polling.is_none())
            {
                *work = work.saturating_add(sample.weight);
            }
        }
        let mut own = FxHashSet::default();
        for id in seen {
            own.extend(stacks.get(id).steps.iter().filter_map(|step| match step {
                Step::Function(function, CodeOrigin::Game) => Some(*function),
                _ => None,
            }));
        }
        self.own_functions = own
            .into_iter()
            .map(|id| capture.function_name(id).to_owned())
            .collect();
    }

    /// A slow stretch, such as a loading screen, is left out. It shows in the frame time, and how
    /// much it differs from run to run would hide the hitches.
    fn add_hitches(&mut self, explanation: &Explanation, numbers: &Range<usize>) {
        let hitches = explanation.hitches.iter().filter(|it| it.episode.is_none());
        let hitches = hitches.map(|it| (it.frame..it.frame + 1, it.excess()));
        let episodes = (explanation.episodes.iter())
            .filter(|it| matches!(it.kind, EpisodeKind::UnevenRhythm | EpisodeKind::Freeze))
            .map(|it| (it.first_frame..it.last_frame + 1, it.lost_ns));
        for (run, lost_ns) in hitches.chain(episodes) {
            let each = lost_ns / run.len() as u64;
            for number in run.filter(|it| numbers.contains(it)) {
                let lost = &mut self.frames[number - numbers.start].lost_ns;
                *lost = lost.saturating_add(each);
            }
        }
    }
}

//! Tells hitches and episodes from ordinary frames, by their durations alone.

use std::ops::Range;

use serde::Serialize;

use crate::frames::{Frame, over_budget};
use crate::stats::Sorted;

/// With fewer frames, none is typical.
pub const FEWEST_FRAMES: usize = 10;
/// A frame is compared with this many before it, and this many after.
const NEIGHBOURS: usize = 30;
/// No smaller excess is felt, even at 144 Hz.
const LEAST_EXCESS: u64 = 4_000_000;
/// This many slow frames in a row are one stretch.
const STRETCH: usize = 5;
/// This many hitches, each within `BEAT` frames of the last, are one rhythm.
const RHYTHM: usize = 8;
const BEAT: usize = 4;
const TYPICAL_FRAMES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum EpisodeKind {
    /// Every frame is slow, as on a loading screen or in a heavy scene.
    SlowStretch,
    /// Every few frames, one is slow.
    UnevenRhythm,
}

/// Many slow frames that make one finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Episode {
    pub kind: EpisodeKind,
    pub first_frame: usize,
    pub last_frame: usize,
    pub worst_frame: usize,
    pub start_ns: u64,
    pub duration_ns: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// The numbers of the lone slow frames, and of each episode's worst, in order.
    pub hitches: Vec<usize>,
    pub episodes: Vec<Episode>,
    typical: Vec<u64>,
    /// Slow against its neighbours, or against the budget.
    slow: Vec<bool>,
    in_episode: Vec<bool>,
}

impl Findings {
    /// Whether a frame belongs to an episode, and so may be left out of statistics.
    pub fn is_in_episode(&self, number: usize) -> bool {
        self.in_episode[number]
    }

    pub(super) fn is_ordinary(&self, number: usize) -> bool {
        !self.slow[number] && !self.in_episode[number]
    }

    pub(super) fn typical_duration(&self, number: usize) -> u64 {
        self.typical[number]
    }

    /// The nearest other frames that took about the typical time.
    pub(super) fn typical_frames(&self, frames: &[Frame], number: usize) -> Vec<usize> {
        let typical = self.typical[number];
        // The next frames may still be catching up, and the last one may hold the cause.
        let distances = (2..frames.len().min(20_000)).chain([1]);
        let around =
            distances.flat_map(|distance| [number.checked_sub(distance), Some(number + distance)]);
        let is_typical = |other: &usize| {
            let frame = frames.get(*other);
            frame.is_some_and(|frame| frame.duration().abs_diff(typical) <= typical / 4)
        };
        around
            .flatten()
            .filter(is_typical)
            .take(TYPICAL_FRAMES)
            .collect()
    }

    fn add_episode(&mut self, frames: &[Frame], kind: EpisodeKind, numbers: Range<usize>) -> usize {
        let worst = numbers
            .clone()
            .max_by_key(|number| frames[*number].duration());
        let (first, last) = (numbers.start, numbers.end - 1);
        self.in_episode[numbers].fill(true);
        self.episodes.push(Episode {
            kind,
            first_frame: first,
            last_frame: last,
            worst_frame: worst.unwrap_or(first),
            start_ns: frames[first].start,
            duration_ns: frames[last].end - frames[first].start,
        });
        worst.unwrap_or(first)
    }
}

/// The lower median, and the median distance from it.
fn middle_and_spread(values: &[u64]) -> (u64, u64) {
    let median = |values: &mut [u64]| *values.select_nth_unstable((values.len() - 1) / 2).1;
    let mut copy = values.to_vec();
    let middle = median(&mut copy);
    copy.iter_mut()
        .for_each(|value| *value = value.abs_diff(middle));
    (middle, median(&mut copy))
}

/// The typical duration near a frame, and the excess over it that makes a hitch.
fn expectation(durations: &[u64], number: usize) -> (u64, u64) {
    let before = &durations[number.saturating_sub(NEIGHBOURS)..number];
    let after = &durations[number + 1..durations.len().min(number + 1 + NEIGHBOURS)];
    // Where the pace changes, the slower side counts, so that the change itself is no hitch.
    let sides = [before, after]
        .into_iter()
        .filter(|side| side.len() >= FEWEST_FRAMES);
    let slower = sides.map(middle_and_spread).max();
    let (typical, spread) = slower.unwrap_or_else(|| middle_and_spread(durations));
    // Six median distances are four standard deviations of a normal spread.
    (
        typical,
        LEAST_EXCESS.max(typical / 3).max(spread.saturating_mul(6)),
    )
}

/// Runs of at least `least` of `numbers`, each within `step` of the last.
fn runs(numbers: &[usize], step: usize, least: usize) -> Vec<Range<usize>> {
    let runs = numbers
        .chunk_by(|a, b| b - a <= step)
        .filter(|run| run.len() >= least);
    runs.map(|run| run[0]..run[run.len() - 1] + 1).collect()
}

pub fn find(frames: &[Frame], budget: Option<u64>) -> Findings {
    let durations: Vec<u64> = frames.iter().map(Frame::duration).collect();
    let all = || 0..frames.len();
    let mut findings = Findings {
        in_episode: vec![false; frames.len()],
        ..Findings::default()
    };
    let over = budget.map(|budget| over_budget(frames, budget));
    for number in all() {
        let (typical, margin) = expectation(&durations, number);
        let stands_out =
            frames.len() >= FEWEST_FRAMES && durations[number] > typical.saturating_add(margin);
        findings.typical.push(typical);
        (findings.slow).push(over.as_ref().map_or(stands_out, |over| over[number]));
    }
    let Some(usual) = Sorted::from_iter(durations.iter().copied()).median() else {
        return findings;
    };

    // A long stretch is its own neighbourhood, so it is measured against the whole capture.
    let limit = match budget {
        Some(_) => u64::MAX,
        None => usual.saturating_add(LEAST_EXCESS.max(usual / 2)),
    };
    let heavy = Vec::from_iter(all().filter(|n| findings.slow[*n] || durations[*n] > limit));
    let mut stretches: Vec<Range<usize>> = Vec::new();
    for run in runs(&heavy, 1, STRETCH) {
        match stretches.last_mut() {
            Some(last) if run.start - last.end <= FEWEST_FRAMES => last.end = run.end,
            _ => stretches.push(run),
        }
    }
    let mut hitches = Vec::new();
    for stretch in stretches {
        let is_long = stretch.len() > 2 * NEIGHBOURS && budget.is_none();
        let worst = findings.add_episode(frames, EpisodeKind::SlowStretch, stretch.clone());
        if !(is_long && findings.slow[worst]) {
            findings.typical[worst] = findings.typical[worst].min(usual);
        }
        // A heavy scene has hitches of its own.
        hitches.extend(stretch.filter(|n| *n == worst || is_long && findings.slow[*n]));
    }

    hitches.extend(all().filter(|n| findings.slow[*n] && !findings.in_episode[*n]));
    hitches.sort_unstable();
    let mut is_hitch = vec![false; frames.len()];
    hitches.iter().for_each(|number| is_hitch[*number] = true);
    for rhythm in runs(&hitches, BEAT, RHYTHM) {
        let beats = Sorted::from_iter(
            rhythm
                .clone()
                .filter(|n| is_hitch[*n])
                .map(|n| durations[n]),
        );
        let beat = beats.median().unwrap_or(0);
        let worst = findings.add_episode(frames, EpisodeKind::UnevenRhythm, rhythm.clone());
        // What towers over the beat is still a hitch.
        rhythm.for_each(|n| is_hitch[n] &= n == worst || durations[n] > beat.saturating_mul(2));
    }
    findings.hitches = all().filter(|number| is_hitch[*number]).collect();
    findings.episodes.sort_by_key(|episode| episode.first_frame);
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(
        milliseconds: &[&[u64]],
        budget: Option<u64>,
    ) -> (Vec<usize>, Vec<(EpisodeKind, usize, usize)>) {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut end = 0;
        let frame = |ms: u64| {
            let start = end;
            end += ms * 1_000_000 + rng.u64(..500_000);
            Frame { start, end, tid: 1 }
        };
        let frames: Vec<Frame> = milliseconds.concat().into_iter().map(frame).collect();
        let findings = find(&frames, budget);
        let episodes = findings
            .episodes
            .iter()
            .map(|it| (it.kind, it.first_frame, it.last_frame));
        (findings.hitches.clone(), episodes.collect())
    }

    #[test]
    fn lone_slow_frames_are_found_at_any_place_and_pace() {
        let frames: [&[u64]; 6] = [&[90], &[8; 50], &[18, 30], &[8; 50], &[3; 200], &[14]];
        assert_eq!(found(&frames, None).0.last(), Some(&303));
        assert_eq!(found(&frames, None).0[..3], [0, 51, 52]);
        assert_eq!(found(&frames, Some(20_000_000)), (vec![0, 52], vec![]));
    }

    #[test]
    fn a_loading_screen_or_a_heavy_scene_is_one_finding() {
        for length in [6, 25, 150] {
            let (hitches, episodes) = found(&[&[8; 200], &vec![40; length], &[8; 200]], None);
            assert_eq!(episodes, [(EpisodeKind::SlowStretch, 200, 199 + length)]);
            assert_eq!(hitches.len(), 1);
        }
        assert_eq!(found(&[&[8; 100], &[16; 300]], None), (vec![], vec![]));
    }

    #[test]
    fn hitches_within_a_heavy_scene_or_a_rhythm_still_count() {
        let scene: [&[u64]; 6] = [&[8; 400], &[20; 60], &[70], &[20; 60], &[50], &[20; 60]];
        assert_eq!(found(&scene, None).0, [460, 521]);
        let beat = [8, 8, 20].repeat(40);
        let (hitches, episodes) = found(&[&beat, &[90], &beat, &[70], &beat], None);
        assert_eq!(
            (hitches, episodes),
            (vec![120, 241], vec![(EpisodeKind::UnevenRhythm, 2, 361)])
        );
    }

    #[test]
    fn too_few_frames_give_no_finding() {
        assert_eq!(found(&[&[8, 8, 90, 8]], None), (vec![], vec![]));
        assert_eq!(found(&[], None), (vec![], vec![]));
    }
}

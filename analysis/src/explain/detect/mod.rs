//! Tells hitches and episodes from ordinary frames, by their durations.

mod pace;
mod slowdowns;
#[cfg(test)]
mod tests;

use std::ops::Range;

use self::pace::{Expectation, is_episode_pace, is_slower, median};
use super::thresholds::*;
use super::verdict::EpisodeKind;
use crate::frames::{Frame, over_budget};

/// Many slow frames that make one finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct SlowEpisode {
    pub(super) kind: EpisodeKind,
    pub(super) frames: Range<usize>,
    pub(super) worst: usize,
    /// The duration of a good frame, and the number of a frame near which good ones are found.
    pub(super) good_ns: u64,
    pub(super) good_near: usize,
}

/// What is known about one frame.
#[derive(Clone, Copy, Debug, Default)]
struct FrameRating {
    /// The duration that it is compared with.
    typical_ns: u64,
    /// Whether it is slower than the frames around it, or over the budget.
    is_slow: bool,
    /// The innermost episode that it is part of.
    episode: Option<usize>,
    /// Whether it is slow even for that episode, and so a hitch with a cause of its own.
    stands_out: bool,
}

/// The slow frames of a track.
#[derive(Clone, Debug, Default)]
pub struct SlowFrames {
    /// The numbers of the hitches, and of each episode's worst frame, in order.
    pub hitches: Vec<usize>,
    pub(super) episodes: Vec<SlowEpisode>,
    ratings: Vec<FrameRating>,
}

/// Runs of at least `least` of `numbers`, each within `gap` of the last.
fn runs(numbers: &[usize], gap: usize, least: usize) -> Vec<Range<usize>> {
    let runs = numbers.chunk_by(|a, b| b - a <= gap);
    let long = runs.filter(|run| run.len() >= least);
    long.map(|run| run[0]..run[run.len() - 1] + 1).collect()
}

impl SlowFrames {
    /// Finds the frames that stand out from their neighbours, or those over `budget` if there is
    /// one. Slowdowns that take up most of a capture are left out: only samples tell those from
    /// play after a loading screen.
    pub fn find(frames: &[Frame], budget: Option<u64>) -> Self {
        Self::find_with_slowdowns(frames, budget, &|_, _| false)
    }

    /// `is_same_scene` says whether some good frames and some later, slower ones are both play.
    pub(super) fn find_with_slowdowns(
        frames: &[Frame],
        budget: Option<u64>,
        is_same_scene: &dyn Fn(&[Frame], &[Frame]) -> bool,
    ) -> Self {
        let durations = Vec::from_iter(frames.iter().map(Frame::duration));
        let over_budget = budget.map(|budget| over_budget(frames, budget));
        let rate = |number: usize| {
            let expected = Expectation::around(&durations, number);
            let stands_out =
                frames.len() >= FEWEST_FRAMES && expected.is_exceeded_by(durations[number]);
            FrameRating {
                typical_ns: expected.typical_ns,
                is_slow: over_budget.as_ref().map_or(stands_out, |it| it[number]),
                ..FrameRating::default()
            }
        };
        let mut found = Self {
            ratings: (0..frames.len()).map(rate).collect(),
            ..Self::default()
        };
        let blocks = pace::blocks(&durations);
        let Some(ordinary_ns) =
            pace::ordinary(&blocks).filter(|_| frames.len() >= FEWEST_FRAMES || budget.is_some())
        else {
            return found;
        };
        let mut episodes = found.stretches(&durations, ordinary_ns, budget.is_some());
        if budget.is_none() {
            let slowdowns = slowdowns::find(frames, &blocks, is_same_scene);
            episodes = slowdowns::merge(slowdowns, episodes);
        }
        for episode in episodes {
            found.add_stretch(&durations, episode);
        }
        found.add_rhythms(&durations);
        found.finish(&durations);
        found
    }

    /// Runs of frames that are slower than the ordinary pace, or than their neighbours.
    fn stretches(&self, durations: &[u64], ordinary_ns: u64, has_budget: bool) -> Vec<SlowEpisode> {
        let is_heavy = |number: &usize| {
            self.ratings[*number].is_slow
                || !has_budget && is_episode_pace(durations[*number], ordinary_ns)
        };
        let heavy = Vec::from_iter((0..durations.len()).filter(is_heavy));
        let mut stretches: Vec<Range<usize>> = Vec::new();
        for run in runs(&heavy, 1, STRETCH_FRAMES) {
            match stretches.last_mut() {
                Some(last) if run.start - last.end <= FEWEST_FRAMES => last.end = run.end,
                _ => stretches.push(run),
            }
        }
        let episode = |frames: Range<usize>| {
            let before = frames.start.saturating_sub(NEIGHBOURS)..frames.start;
            let after = frames.end..durations.len().min(frames.end + NEIGHBOURS);
            // Of the two sides, the one nearer to the ordinary pace: the other may be a menu.
            let sides = [before, after].into_iter().filter_map(|side| {
                Some((
                    median(&durations[side.clone()])?,
                    side.start.midpoint(side.end),
                ))
            });
            let good = sides.min_by_key(|(ns, _)| ns.abs_diff(ordinary_ns));
            let (good_ns, good_near) = good.unwrap_or((ordinary_ns, frames.start));
            SlowEpisode {
                kind: slowdowns::shape(durations, &frames, good_ns),
                worst: frames.start,
                frames,
                good_ns: good_ns.min(ordinary_ns),
                good_near,
            }
        };
        stretches.into_iter().map(episode).collect()
    }

    /// Adds an episode in which every frame is slow. Those that are slow even for it are hitches.
    fn add_stretch(&mut self, durations: &[u64], episode: SlowEpisode) {
        let own = &durations[episode.frames.clone()];
        for (index, rating) in self.ratings[episode.frames.clone()].iter_mut().enumerate() {
            let expected = Expectation::around(own, index);
            rating.episode = Some(self.episodes.len());
            rating.stands_out = expected.is_exceeded_by(own[index]);
            rating.typical_ns = if rating.stands_out {
                expected.typical_ns
            } else {
                episode.good_ns
            };
        }
        self.episodes.push(episode);
    }

    /// Makes one episode of hitches that come every few frames.
    fn add_rhythms(&mut self, durations: &[u64]) {
        let is_lone = |it: &FrameRating| it.is_slow && it.episode.is_none();
        let lone = Vec::from_iter((0..durations.len()).filter(|it| is_lone(&self.ratings[*it])));
        for frames in runs(&lone, RHYTHM_GAP, RHYTHM_HITCHES) {
            let beats = Vec::from_iter(frames.clone().filter(|it| self.ratings[*it].is_slow));
            let median_of = |value: &dyn Fn(usize) -> u64| {
                median(&Vec::from_iter(beats.iter().map(|it| value(*it)))).unwrap_or(0)
            };
            let (beat_ns, good_ns) = (
                median_of(&|it| durations[it]),
                median_of(&|it| self.ratings[it].typical_ns),
            );
            for number in frames.clone() {
                let rating = &mut self.ratings[number];
                rating.episode = Some(self.episodes.len());
                // What towers over the beat is still a hitch.
                rating.stands_out = durations[number] > beat_ns.saturating_mul(2);
            }
            self.episodes.push(SlowEpisode {
                kind: EpisodeKind::UnevenRhythm,
                worst: frames.start,
                good_near: frames.start,
                frames,
                good_ns,
            });
        }
    }

    fn finish(&mut self, durations: &[u64]) {
        for (index, episode) in self.episodes.iter_mut().enumerate() {
            let own = episode
                .frames
                .clone()
                .filter(|it| self.ratings[*it].episode == Some(index));
            episode.worst = own.max_by_key(|it| durations[*it]).unwrap_or(episode.worst);
        }
        let is_hitch = |number: &usize| match self.ratings[*number] {
            FrameRating {
                episode: Some(index),
                stands_out,
                ..
            } => stands_out || self.episodes[index].worst == *number,
            rating => rating.is_slow,
        };
        self.hitches = (0..durations.len()).filter(is_hitch).collect();
    }

    /// Takes the jitter of a thread that only presents out of the hitches: frames that are a little
    /// late, and that the next one makes up for.
    pub(super) fn drop_relay_jitter(
        &mut self,
        frames: &[Frame],
        is_relayed: impl Fn(&Frame) -> bool,
    ) {
        self.hitches.retain(|&number| {
            let (frame, rating) = (&frames[number], &mut self.ratings[number]);
            let next = frames.get(number + 1).filter(|it| it.start == frame.end);
            let regained = next.map_or(0, |it| rating.typical_ns.saturating_sub(it.duration()));
            let rest = frame.duration().saturating_sub(regained);
            let is_jitter = rating.episode.is_none()
                && is_relayed(frame)
                && frame.duration() < rating.typical_ns.saturating_add(LONGEST_RELAY_JITTER)
                && !is_slower(rest, rating.typical_ns, HITCH_RATIO);
            rating.is_slow &= !is_jitter;
            !is_jitter
        });
    }

    /// Whether a frame belongs to a loading screen or another episode, and so may be left out of
    /// statistics.
    pub fn is_in_episode(&self, number: usize) -> bool {
        self.ratings[number].episode.is_some()
    }

    pub(super) fn episode_of(&self, number: usize) -> Option<usize> {
        self.ratings[number].episode
    }

    pub(super) fn is_ordinary(&self, number: usize) -> bool {
        !self.ratings[number].is_slow && !self.is_in_episode(number)
    }

    /// The frames of episode `index` that are slow for the episode's reason, and those that stand out.
    pub(super) fn frames_of(&self, index: usize) -> (Vec<usize>, Vec<usize>) {
        let episode = &self.episodes[index];
        let is_its = |it: &usize| {
            let rating = self.ratings[*it];
            rating.episode == Some(index)
                && (rating.is_slow || episode.kind != EpisodeKind::UnevenRhythm)
        };
        (episode.frames.clone().filter(is_its)).partition(|it| !self.ratings[*it].stands_out)
    }

    /// The duration that a frame is compared with, and the number near which such frames lie.
    pub(super) fn typical(&self, number: usize) -> (u64, usize) {
        let rating = self.ratings[number];
        let episode = rating
            .episode
            .filter(|_| !rating.stands_out)
            .map(|it| &self.episodes[it]);
        let stretch = episode.filter(|it| it.kind != EpisodeKind::UnevenRhythm);
        (rating.typical_ns, stretch.map_or(number, |it| it.good_near))
    }
}

//! Finds where a game became slower than it had been, and stayed so.
//!
//! Such a slowdown can fill most of a capture, so the capture's own ordinary pace does not show it.
//! Each block of frames is compared with the better part of the play before it instead.

use std::collections::BTreeMap;
use std::ops::Range;

use super::super::thresholds::*;
use super::super::verdict::EpisodeKind;
use super::SlowEpisode;
use super::pace::{PaceBlock, is_episode_pace, is_slower, median, quantile};
use crate::frames::Frame;

/// A gradual decline drags the median along, so the reference is the pace of the best quarter.
const GOOD_SHARE: f64 = 0.25;
/// Paces are tallied in steps of this many nanoseconds, which keeps an hour's tally small.
const PACE_STEP: u64 = 100_000;
/// A decline began where the pace left the good one by this ratio.
const ONSET_RATIO: f64 = 1.1;

pub(super) fn find(
    frames: &[Frame],
    blocks: &[PaceBlock],
    is_same_scene: &dyn Fn(&[Frame], &[Frame]) -> bool,
) -> Vec<SlowEpisode> {
    let durations = Vec::from_iter(frames.iter().map(Frame::duration));
    // The blocks of the present scene that were in no slowdown: by pace, their weight and the latest.
    let mut history: BTreeMap<u64, (u64, usize)> = BTreeMap::new();
    let (mut found, mut index, mut earliest) = (Vec::new(), 0, 0);
    while let Some(block) = blocks.get(index) {
        let paces = || history.iter().map(|(pace, (weight, _))| (*pace, *weight));
        let reference = quantile(paces(), GOOD_SHARE).unwrap_or(u64::MAX);
        let is_slow = |block: &PaceBlock| is_slower(block.pace_ns, reference, HITCH_RATIO);
        let lasts = blocks.get(index + 1).is_some_and(is_slow);
        let good = quantile(paces(), GOOD_SHARE / 2.0).map(|pace| &blocks[history[&pace].1]);
        let Some(good) = good.filter(|_| is_slow(block) && lasts) else {
            let (weight, latest) = history
                .entry(block.pace_ns / PACE_STEP * PACE_STEP)
                .or_default();
            (*weight, *latest) = (*weight + block.weight(), index);
            index += 1;
            continue;
        };
        if !is_same_scene(
            &frames[good.frames.clone()],
            &frames[blocks[index + 1].frames.clone()],
        ) {
            history.clear();
            earliest = index;
            continue;
        }
        // One good block is a lull. Two end the slowdown.
        let recovers = |at: &usize| blocks[*at..].iter().take(2).all(|it| !is_slow(it));
        let end = (index..blocks.len()).find(recovers).unwrap_or(blocks.len());
        let good_time: u64 = history.values().map(|(weight, _)| weight).sum();
        let slow_time: u64 = blocks[index..end].iter().map(PaceBlock::weight).sum();
        if good_time < SURE_GOOD_PLAY.min(slow_time / SLOW_TO_GOOD_PLAY) {
            history.clear();
            earliest = index;
            continue;
        }
        let is_declining =
            |at: &usize| blocks[*at].pace_ns as f64 > ONSET_RATIO * good.pace_ns as f64;
        let start = (earliest..index)
            .rev()
            .take_while(is_declining)
            .last()
            .unwrap_or(index);
        if blocks[index..end]
            .iter()
            .any(|it| is_episode_pace(it.pace_ns, good.pace_ns))
        {
            let frames = exact_range(&durations, &blocks[start], &blocks[end - 1], good.pace_ns);
            found.push(SlowEpisode {
                kind: shape(&durations, &frames, good.pace_ns),
                worst: frames.start,
                frames,
                good_ns: good.pace_ns,
                good_near: good.frames.start.midpoint(good.frames.end),
            });
        }
        (index, earliest) = (end, end);
    }
    found
}

/// Moves the ends of a slowdown from the edges of blocks to the frames where the pace changed.
fn exact_range(
    durations: &[u64],
    first: &PaceBlock,
    last: &PaceBlock,
    good_ns: u64,
) -> Range<usize> {
    let is_slow =
        |block: &PaceBlock, number: usize| durations[number] > good_ns.midpoint(block.pace_ns);
    let start = first
        .frames
        .clone()
        .find(|it| is_slow(first, *it))
        .unwrap_or(first.frames.start);
    let end = last
        .frames
        .clone()
        .rfind(|it| is_slow(last, *it))
        .map_or(last.frames.end, |it| it + 1);
    let earlier = (0..start)
        .rev()
        .take_while(|it| is_slow(first, *it))
        .count();
    let later = (end..durations.len())
        .take_while(|it| is_slow(last, *it))
        .count();
    start - earlier..end + later
}

/// Tells a decline from a step by how soon the frames are slow, and a step from a stretch by
/// whether the game recovers.
pub(super) fn shape(durations: &[u64], frames: &Range<usize>, good_ns: u64) -> EpisodeKind {
    let own = &durations[frames.clone()];
    let part = (own.len() as f64 * GRADUAL_SHARE) as usize;
    let excess = |part: &[u64]| median(part).unwrap_or(0).saturating_sub(good_ns);
    let (early, late) = (excess(&own[..part]), excess(&own[own.len() - part..]));
    let is_long = own.len() >= NEIGHBOURS && frames.start >= FEWEST_FRAMES;
    let lasts = durations.len() - frames.end < FEWEST_FRAMES;
    let is_slow_going = lasts
        || own.iter().fold(0, |sum: u64, it| sum.saturating_add(*it)) >= SHORTEST_PASSING_DECLINE;
    if is_long && is_slow_going && early.saturating_mul(2) < late {
        EpisodeKind::GradualDecline
    } else if is_long && lasts {
        EpisodeKind::LastingSlowdown
    } else {
        EpisodeKind::SlowStretch
    }
}

/// Joins slowdowns with the stretches that were found against the ordinary pace, where both are the
/// same event. The result has each outer episode before those that lie inside it.
pub(super) fn merge(
    mut slowdowns: Vec<SlowEpisode>,
    mut stretches: Vec<SlowEpisode>,
) -> Vec<SlowEpisode> {
    let overlap =
        |a: &Range<usize>, b: &Range<usize>| a.end.min(b.end).saturating_sub(a.start.max(b.start));
    slowdowns.retain(|slowdown| {
        let covered: usize = stretches
            .iter()
            .map(|it| overlap(&it.frames, &slowdown.frames))
            .sum();
        (covered as f64) < MOST_OF_EXCESS * slowdown.frames.len() as f64
    });
    // The tail of a decline is no stretch of its own, but a loading screen in the middle of one is.
    stretches.retain(|stretch| {
        let mut touched = slowdowns
            .iter()
            .filter(|it| overlap(&it.frames, &stretch.frames) > 0);
        touched.all(|it| stretch.frames.end + FEWEST_FRAMES < it.frames.end)
    });
    slowdowns.append(&mut stretches);
    slowdowns.sort_by_key(|it| (it.frames.start, std::cmp::Reverse(it.frames.end)));
    slowdowns
}

//! The pace of a game: around one frame, block by block, and over a whole capture.

use std::ops::Range;

use super::super::thresholds::*;

/// The lower median.
pub(super) fn median(values: &[u64]) -> Option<u64> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.to_vec().select_nth_unstable(middle).1)
}

/// Whether frames of `slow_ns` are enough slower than frames of `good_ns` to make an episode.
pub(super) fn is_episode_pace(slow_ns: u64, good_ns: u64) -> bool {
    is_slower(slow_ns, good_ns, EPISODE_RATIO)
}

/// Whether `slow_ns` exceeds `good_ns` by `ratio`, and by enough to be felt.
pub(super) fn is_slower(slow_ns: u64, good_ns: u64, ratio: f64) -> bool {
    slow_ns as f64 > ratio * good_ns as f64
        && slow_ns > SHORTEST_SLOW_FRAME.max(good_ns.saturating_add(LEAST_EXCESS))
}

/// How long a frame is expected to take, from its neighbours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Expectation {
    pub(super) typical_ns: u64,
    /// The median distance of the neighbours from that.
    deviation_ns: u64,
}

impl Expectation {
    fn of(durations: &[u64]) -> Option<Self> {
        let typical_ns = median(durations)?;
        let distances = Vec::from_iter(durations.iter().map(|it| it.abs_diff(typical_ns)));
        Some(Self {
            typical_ns,
            deviation_ns: median(&distances)?,
        })
    }

    pub(super) fn around(durations: &[u64], number: usize) -> Self {
        let before = &durations[number.saturating_sub(NEIGHBOURS)..number];
        let after = &durations[number + 1..durations.len().min(number + 1 + NEIGHBOURS)];
        // Where the pace changes, the slower side counts, so that the change itself is no hitch.
        let sides = [before, after]
            .into_iter()
            .filter(|it| it.len() >= FEWEST_FRAMES);
        let slower = sides.filter_map(Self::of).max();
        slower.or_else(|| Self::of(durations)).unwrap_or_default()
    }

    pub(super) fn is_exceeded_by(self, duration: u64) -> bool {
        let jitter = self.deviation_ns.saturating_mul(HITCH_DEVIATIONS);
        is_slower(duration, self.typical_ns, HITCH_RATIO)
            && duration > self.typical_ns.saturating_add(jitter)
    }
}

/// Some frames in a row, with their median duration.
#[derive(Clone, Debug)]
pub(super) struct PaceBlock {
    pub(super) frames: Range<usize>,
    pub(super) pace_ns: u64,
}

impl PaceBlock {
    /// How much it counts in deciding what is ordinary: the time that its frames take at its pace.
    /// By count, the thousands of frames of a brief loading screen would outvote minutes of play.
    pub(super) fn weight(&self) -> u64 {
        self.frames.len() as u64 * self.pace_ns.min(LONGEST_VOTE)
    }
}

pub(super) fn blocks(durations: &[u64]) -> Vec<PaceBlock> {
    let (mut blocks, mut start, mut elapsed) = (Vec::new(), 0, 0u64);
    for (number, duration) in durations.iter().enumerate() {
        elapsed = elapsed.saturating_add(*duration);
        let frames = start..number + 1;
        let left = durations.len() - frames.end;
        if left == 0 || elapsed >= PACE_BLOCK && frames.len().min(left) >= FEWEST_FRAMES {
            let pace_ns = median(&durations[frames.clone()]).unwrap_or(0);
            (start, elapsed) = (frames.end, 0);
            blocks.push(PaceBlock { frames, pace_ns });
        }
    }
    blocks
}

/// The pace at or below which the game spends `share` of its time. `paces` are in ascending order,
/// each with its weight.
pub(super) fn quantile(paces: impl Iterator<Item = (u64, u64)> + Clone, share: f64) -> Option<u64> {
    let mut left = share * paces.clone().map(|(_, weight)| weight as f64).sum::<f64>();
    let mut reaching = paces.skip_while(|(_, weight)| {
        left -= *weight as f64;
        left > 0.0
    });
    Some(reaching.next()?.0)
}

/// The pace of the capture as a whole.
pub(super) fn ordinary(blocks: &[PaceBlock]) -> Option<u64> {
    let mut paces = Vec::from_iter(blocks.iter().map(|it| (it.pace_ns, it.weight())));
    paces.sort_unstable();
    quantile(paces.into_iter(), 0.5)
}

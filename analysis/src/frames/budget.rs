//! Decides which frames are over a budget. Everything that uses a budget asks here.
//!
//! A game that is locked at 60 FPS has frames of 16.2 and 17.1 ms, half of them longer than the
//! budget, and yet every refresh shows a new one. So a frame is not judged by its duration alone,
//! but by how far behind the display it leaves the game.

use super::track::Frame;

/// A pace within this share of the budget keeps up, since a "60 Hz" display may run at 59.94.
const CLOCK_TOLERANCE: f64 = 0.01;
/// A present that is about half a period late is as near to the next refresh as to its own.
const MISSES_A_REFRESH: f64 = 0.45;
/// No frame is over budget on its own for a smaller excess than this share.
const LEAST_EXCESS: f64 = 0.1;
/// The frames on each side that show whether a game is held to the budget's rate.
const NEIGHBOURS: usize = 8;

/// For each of consecutive frames, whether it is over a budget of `budget_ns`.
pub fn over_budget(frames: &[Frame], budget_ns: u64) -> Vec<bool> {
    let budget = budget_ns as f64;
    let excess = |frame: &Frame| frame.duration() as f64 / budget - 1.0 - CLOCK_TOLERANCE;
    let mut over = vec![false; frames.len()];
    // How many periods the game has fallen behind, over the frames from `behind_since` on.
    let (mut behind, mut behind_since) = (0.0, 0);
    // Whether the game missed a refresh by running slowly, and has had no quick frame since.
    let mut is_running_slowly = false;
    for (number, frame) in frames.iter().enumerate() {
        let own = excess(frame);
        is_running_slowly &= own > 0.0;
        behind += own;
        if is_running_slowly
            || own > MISSES_A_REFRESH
            || own > LEAST_EXCESS && !is_held_to_rate(frames, number, budget)
        {
            over[number] = true;
        } else if behind > MISSES_A_REFRESH {
            // No one frame is to blame, as at a steady 55 FPS: each that lost time is.
            (behind_since..=number).for_each(|it| over[it] = excess(&frames[it]) > 0.0);
            is_running_slowly = true;
        } else if behind > 0.0 {
            continue;
        }
        (behind, behind_since) = (0.0, number + 1);
    }
    over
}

/// Whether the frames around one take about the budget or more. If they are much quicker, no
/// limiter or display paces the game at that rate, and a long frame is not such pacing's jitter.
fn is_held_to_rate(frames: &[Frame], number: usize, budget: f64) -> bool {
    let around =
        &frames[number.saturating_sub(NEIGHBOURS)..frames.len().min(number + NEIGHBOURS + 1)];
    // One long hitch must not make quick frames look slow.
    let periods = |frame: &Frame| (frame.duration() as f64 / budget).min(1.0 + MISSES_A_REFRESH);
    around.iter().map(periods).sum::<f64>() / around.len() as f64 > 1.0 - LEAST_EXCESS
}

//! The causes of episodes: slow stretches, slowdowns, and a freeze at the end.

use std::collections::BTreeMap;

use orbit_capture::{Call, Sample, ThreadState, Time, TrackKind};

use super::causes;
use super::detect::SlowFrames;
use super::thresholds::*;
use super::timeline::thread_events;
use super::verdict::{Episode, EpisodeKind, Hitch};
use super::window::Subject;
use crate::call_stack::Step;
use crate::frames::Frame;
use crate::game_thread::spread_over_time;
use crate::gaps::Gaps;
use crate::stats::Sorted;
use crate::vulkan::destroys_swapchain;

fn median_duration(frames: &[Frame]) -> u64 {
    Sorted::from_iter(frames.iter().map(Frame::duration))
        .median()
        .unwrap_or(0)
}

/// Explains episode `index` from its frames against good ones. `hitches` are in order, and include
/// those of its frames that stand out even from it.
pub(super) fn explain(
    subject: &Subject<'_>,
    slow_frames: &SlowFrames,
    index: usize,
    hitches: &[Hitch],
) -> Episode {
    let (all, found) = (&subject.track.frames, &slow_frames.episodes[index]);
    let (regular, outstanding) = slow_frames.frames_of(index);
    let regular = Vec::from_iter(regular.into_iter().map(|number| all[number]));
    let excess = |frames: &[Frame]| {
        (frames.iter()).fold(0u64, |sum, it| {
            sum.saturating_add(it.duration().saturating_sub(found.good_ns))
        })
    };
    let lost_ns = outstanding
        .iter()
        .map(|it| excess(&[all[*it]]))
        .fold(excess(&regular), u64::saturating_add);

    // A frame that stands out has the episode's causes, and its own on top of them.
    let is_outstanding = |hitch: &&Hitch| outstanding.binary_search(&hitch.frame).is_ok();
    let own_causes = Vec::from_iter(
        hitches
            .iter()
            .filter(is_outstanding)
            .flat_map(|it| it.causes.clone()),
    );
    let above_episode = outstanding.iter().map(|it| {
        all[*it]
            .duration()
            .saturating_sub(slow_frames.typical(*it).0)
    });
    let shared_ns = above_episode.fold(lost_ns, u64::saturating_sub);

    let recorded = Vec::from_iter(
        regular
            .iter()
            .copied()
            .filter(|it| !subject.left_out.touch(&it.range())),
    );
    let sampled = Vec::from_iter(
        recorded
            .iter()
            .copied()
            .step_by(recorded.len().div_ceil(SAMPLED_FRAMES).max(1)),
    );
    let good = causes::typical_frames(subject, found.good_near, found.good_ns);
    let mut causes = causes::of_frames(subject, &sampled, &good, found.good_ns);
    let scale = shared_ns as f64 / excess(&sampled).max(1) as f64;
    causes
        .iter_mut()
        .for_each(|it| it.excess_ns = (it.excess_ns as f64 * scale) as u64);
    causes.extend(
        own_causes
            .into_iter()
            .filter(|it| it.tid.is_some() && !it.evidence.is_empty()),
    );

    let (first, last) = (all[found.frames.start], all[found.frames.end - 1]);
    Episode {
        kind: found.kind,
        first_frame: found.frames.start,
        last_frame: found.frames.end - 1,
        worst_frame: found.worst,
        start_ns: first.start,
        duration_ns: last.end - first.start,
        typical_ns: found.good_ns,
        slow_ns: median_duration(&regular),
        lost_ns,
        causes: causes::summed_up(subject, &all[found.worst], causes, lost_ns),
    }
}

/// The frame that never ended, if the game lived on after its last one.
pub(super) fn freeze(subject: &Subject<'_>, slow_frames: &SlowFrames) -> Option<Episode> {
    let (capture, track) = (subject.capture, subject.track);
    // A hooked function may simply not be called any more, as in a menu.
    let last = *track
        .frames
        .last()
        .filter(|_| track.source.is_window() && track.frames.len() >= FEWEST_FRAMES)?;
    // The presenting thread may only be waiting for the game's, and nothing ever ends that wait.
    let tid = subject.frame_threads.game_thread(&last);
    let alive: ThreadState = capture
        .thread_track(TrackKind::ThreadStates, tid)?
        .last_until(Time::MAX)?;
    let after = last.end..alive.end;
    let calls = capture
        .tracks_of(TrackKind::Calls)
        .filter(|it| it.info().pid == track.pid);
    let quit = calls.filter_map(|it| {
        it.events(&after)
            .find(|call: &Call| destroys_swapchain(capture, call))
    });
    let presents = capture
        .tracks_of(TrackKind::Presents)
        .filter(|it| it.info().pid == track.pid);
    let elsewhere = presents.filter_map(|it| {
        it.events::<orbit_capture::Present>(&(last.end.saturating_add(1)..alive.end))
            .next()
    });
    let end = quit
        .map(|call| call.start)
        .chain(elsewhere.map(|it| it.time))
        .fold(alive.end, Time::min);
    // Whatever killed the game also ended its last wait, and is no cause of the freeze.
    let frozen = Frame {
        start: last.end,
        end: end.saturating_sub(NOTICE_DELAY * 10).max(last.end),
        tid,
    };

    let number = track.frames.len() - 1;
    let (typical_ns, near) = slow_frames.typical(number);
    let duration_ns = end.saturating_sub(last.end);
    let is_long =
        duration_ns >= SHORTEST_FREEZE.max(typical_ns.saturating_mul(FEWEST_FRAMES as u64));
    if !is_long
        || Gaps::of_losses(capture, |it| it.affects(TrackKind::Presents)).touch(&frozen.range())
        || !capture.is_complete()
    {
        return None;
    }
    let found = causes::of_frames(
        subject,
        &[frozen],
        &causes::typical_frames(subject, near, typical_ns),
        typical_ns,
    );
    let lost_ns = duration_ns - typical_ns;
    Some(Episode {
        kind: EpisodeKind::Freeze,
        first_frame: number,
        last_frame: number,
        worst_frame: number,
        start_ns: last.end,
        duration_ns,
        typical_ns,
        slow_ns: duration_ns,
        lost_ns,
        causes: causes::summed_up(subject, &frozen, found, lost_ns),
    })
}

/// Whether `good` frames and later `slow` ones are both play. If the good ones are a menu or a
/// loading screen, the game has not slowed down: it has begun.
pub(super) fn is_same_scene(subject: &Subject<'_>, good: &[Frame], slow: &[Frame]) -> bool {
    let (good_work, slow_work) = (work_per_frame(subject, good), work_per_frame(subject, slow));
    let total: f64 = good_work.values().sum();
    if total == 0.0 && slow_work.is_empty() {
        // With frame times alone, only a step from a pace of play to over the budget is telling.
        let is_play = median_duration(good) >= LEAST_EXCESS;
        return is_play
            && median_duration(slow) as f64
                > crate::frames::DEFAULT_BUDGET as f64 * CLEARLY_OVER_BUDGET;
    }
    let kept = good_work
        .iter()
        .map(|(step, ns)| ns.min(2.0 * slow_work.get(step).unwrap_or(&0.0)));
    total >= LEAST_WORK_OF_PLAY as f64 && kept.sum::<f64>() >= total / 2.0
}

/// The game thread's CPU time in a frame, by the game's innermost named function. Code without
/// names counts as one, since its few samples at each address cannot be compared.
fn work_per_frame(subject: &Subject<'_>, frames: &[Frame]) -> BTreeMap<Option<Step>, f64> {
    let (stacks, frames) = (subject.stacks(), spread_over_time(frames, SAMPLED_FRAMES));
    let mut work = BTreeMap::new();
    for frame in &frames {
        let tid = subject.frame_threads.game_thread(frame);
        for sample in
            thread_events::<Sample>(subject.capture, TrackKind::Samples, tid, &frame.range())
        {
            let stack = stacks.get(sample.stack);
            if stack.owner() == Some(crate::code::CodeOrigin::Game) {
                let function = stack
                    .innermost_game_step()
                    .filter(|it| matches!(it, Step::Function(..)));
                *work.entry(function).or_default() += sample.weight as f64 / frames.len() as f64;
            }
        }
    }
    work
}

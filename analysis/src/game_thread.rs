//! Which thread makes a game's frames, when another one presents them.
//!
//! Under DXVK, vkd3d-proton and zink, and in engines with a render thread, the thread that presents
//! is only the last of a line of relays. It works for microseconds, so its time says nothing about
//! the game.

use std::collections::{BTreeMap, VecDeque};

use orbit_capture::{Capture, Sample, State, ThreadState, TrackKind, Wakeup};

use crate::call_stack::{CallStacks, Step};
use crate::code::CodeOrigins;
use crate::frames::{Frame, FrameTrack};
use crate::gaps::Gaps;

/// The threads are judged by this many frames, spread evenly over the track.
const FRAMES_LOOKED_AT: usize = 64;
/// A thread is part of making frames only if it runs in at least this share of them.
const REGULAR_SHARE: f64 = 0.7;
/// Two threads are neighbours in a line of relays if one wakes the other in this share of frames.
const HANDOVER_SHARE: f64 = 0.4;
/// Most engines simulate on the main thread, so its work counts this many times another thread's.
const MAIN_THREAD_WEIGHT: u64 = 4;

/// The threads through which each frame passes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FrameThreads {
    /// The thread that presents most frames.
    presenter: u32,
    /// The thread that does the game's own work for a frame. `None` if the presenting thread does.
    game: Option<u32>,
    /// The threads that pass its frames on to the presenting thread, and the main thread if it
    /// takes part in every frame.
    others: Vec<u32>,
}

/// What one thread did in the frames that were looked at.
#[derive(Default)]
struct ThreadUsage {
    frames_with_work: usize,
    /// The number of frames in which each other thread woke it.
    wakers: BTreeMap<u32, usize>,
    /// Samples in the game's code, by the game's innermost function.
    game_code: BTreeMap<Step, u64>,
}

impl ThreadUsage {
    fn read(capture: &Capture, stacks: &CallStacks<'_>, tid: u32, frames: &[Frame]) -> Self {
        let mut usage = Self::default();
        let track = |kind| capture.thread_track(kind, tid).into_iter();
        for range in frames.iter().map(Frame::range) {
            let states = track(TrackKind::ThreadStates).flat_map(|it| it.events_touching(&range));
            let states: Vec<ThreadState> = states.collect();
            usage.frames_with_work +=
                usize::from(states.iter().any(|it| it.state == State::Running));
            let woken = states.iter().filter(|it| it.wakeup == Wakeup::Thread);
            let mut wakers = Vec::from_iter(woken.filter_map(|it| it.waker));
            wakers.sort_unstable();
            wakers.dedup();
            for waker in wakers {
                *usage.wakers.entry(waker).or_default() += 1;
            }
            for sample in track(TrackKind::Samples).flat_map(|it| it.events::<Sample>(&range)) {
                let stack = stacks.get(sample.stack);
                if let (Some(step), None) = (stack.innermost_game_step(), stack.polling) {
                    *usage.game_code.entry(step).or_default() += 1;
                }
            }
        }
        usage
    }

    fn work(&self) -> u64 {
        self.game_code.values().sum()
    }

    fn hottest(&self) -> Option<Step> {
        Some(
            *self
                .game_code
                .iter()
                .max_by_key(|(_, samples)| **samples)?
                .0,
        )
    }
}

impl FrameThreads {
    pub(crate) fn of(capture: &Capture, origins: &CodeOrigins<'_>, track: &FrameTrack) -> Self {
        // Timers take a quarter as many samples.
        let count = FRAMES_LOOKED_AT * if is_polled(capture) { 4 } else { 1 };
        let frames = ordinary_frames(capture, track, count);
        let Some(presenter) = frames.get(frames.len() / 2).map(|frame| frame.tid) else {
            return Self::default();
        };
        let at_least = |share: f64| (share * frames.len() as f64).ceil() as usize;
        let stacks = CallStacks::new(capture, origins);
        let threads = capture.tracks_of(TrackKind::ThreadStates);
        let threads =
            threads.filter(|it| it.info().pid == track.pid && it.len() >= frames.len() / 8);
        let mut usages: BTreeMap<u32, ThreadUsage> = (threads.filter_map(|it| it.info().tid()))
            .map(|tid| (tid, ThreadUsage::read(capture, &stacks, tid, &frames)))
            .collect();
        // Polls make one run of a thread's runs in several short frames.
        let regular_share = if is_polled(capture) {
            REGULAR_SHARE / 3.0
        } else {
            REGULAR_SHARE
        };
        usages
            .retain(|tid, it| *tid == presenter || it.frames_with_work >= at_least(regular_share));

        let main = usages.contains_key(&track.pid).then_some(track.pid);
        let towards_presenter = handovers(&usages, presenter, at_least(HANDOVER_SHARE));
        let presenter_is_idle = usages.get(&presenter).is_some_and(|it| it.work() == 0);
        let knows_wakers = usages.values().any(|it| !it.wakers.is_empty());
        // A worker of a job system is known by the others that run the same code.
        let is_worker = |tid: u32, usage: &ThreadUsage| {
            (usages.iter()).any(|(other, it)| {
                ![Some(tid), main, Some(presenter)].contains(&Some(*other))
                    && it.hottest() == usage.hottest()
            })
        };
        let weighted_work = |(&tid, usage): (&u32, &ThreadUsage)| {
            let is_connected =
                towards_presenter.contains_key(&tid) || presenter_is_idle && !knows_wakers;
            let weight = match tid {
                _ if Some(tid) == main => MAIN_THREAD_WEIGHT,
                _ if tid == presenter || is_connected && !is_worker(tid, usage) => 1,
                _ => 0,
            };
            (weight * usage.work(), tid == presenter, tid)
        };
        let busiest = usages.iter().map(weighted_work).max();
        let game = busiest
            .filter(|it| it.0 > 0 && it.2 != presenter)
            .map(|it| it.2);
        let relays = std::iter::successors(game, |tid| towards_presenter.get(tid).copied());
        Self {
            presenter,
            game,
            others: relays.skip(1).chain(main).collect(),
        }
    }

    /// The thread that does the game's own work for `frame`.
    pub(crate) fn game_thread(&self, frame: &Frame) -> u32 {
        self.game.unwrap_or(frame.tid)
    }

    /// The game's thread, if `tid` is a thread that only presents its frames.
    pub(crate) fn feeder_of(&self, tid: u32) -> Option<u32> {
        self.game.filter(|_| tid == self.presenter)
    }

    /// Whether work on thread `tid` is part of making `frame`, as opposed to work elsewhere that
    /// the frame had to wait for.
    pub(crate) fn contains(&self, frame: &Frame, tid: u32) -> bool {
        tid == frame.tid || self.has_part(tid)
    }

    /// Whether thread `tid` takes part in making every frame.
    pub(crate) fn has_part(&self, tid: u32) -> bool {
        tid == self.presenter || Some(tid) == self.game || self.others.contains(&tid)
    }
}

/// Whether a capture was recorded without perf events, so that its thread states come from polls.
pub(crate) fn is_polled(capture: &Capture) -> bool {
    capture.facts().contains_key("sampling-method")
}

/// Frames spread evenly over the time that was recorded, without the slowest of them, which are
/// hitches and loading screens.
fn ordinary_frames(capture: &Capture, track: &FrameTrack, count: usize) -> Vec<Frame> {
    let left_out = Gaps::of_everything(capture);
    let recorded = Vec::from_iter(
        track
            .frames
            .iter()
            .copied()
            .filter(|it| !left_out.touch(&it.range())),
    );
    let mut frames = spread_over_time(&recorded, count);
    frames.sort_by_key(Frame::duration);
    frames.truncate((frames.len() * 3).div_ceil(4));
    frames
}

/// Up to `count` of some frames, at even steps of time. By count, the many fast frames of a menu
/// would crowd out those of play.
pub(crate) fn spread_over_time(frames: &[Frame], count: usize) -> Vec<Frame> {
    let total = frames
        .iter()
        .map(Frame::duration)
        .fold(0, u64::saturating_add);
    let (step, mut due) = (total / count as u64 + 1, 0);
    let mut is_due = |frame: &Frame| {
        let is_due = due < frame.duration();
        due = if is_due {
            step.saturating_sub(frame.duration() - due)
        } else {
            due - frame.duration()
        };
        is_due
    };
    frames.iter().copied().filter(|it| is_due(it)).collect()
}

/// The threads that a line of regular wake-ups joins to the presenter, each with the next one on
/// the way there. A wake-up counts in either direction: a full queue makes the consumer wake the
/// producer.
fn handovers(
    usages: &BTreeMap<u32, ThreadUsage>,
    presenter: u32,
    least: usize,
) -> BTreeMap<u32, u32> {
    let wakes = |waker: u32, woken: u32| {
        let frames = usages.get(&woken).and_then(|it| it.wakers.get(&waker));
        frames.is_some_and(|frames| *frames >= least)
    };
    let (mut next, mut open) = (BTreeMap::new(), VecDeque::from([presenter]));
    while let Some(reached) = open.pop_front() {
        for &tid in usages.keys() {
            if tid != presenter
                && !next.contains_key(&tid)
                && (wakes(tid, reached) || wakes(reached, tid))
            {
                next.insert(tid, reached);
                open.push_back(tid);
            }
        }
    }
    next
}

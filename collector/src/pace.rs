//! Follows the game's frames as they come, so that sources know when to look closely.
//!
//! A general profiler must record everything all the time. We know the moment at which a frame is
//! overdue, and can spend little until then. The thread that drains the rings reports each present
//! here, and wakes up again when the next one is due.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Weak};
use std::time::Duration;

use orbit_capture::{Time, TimeRange};
use orbit_process::ThreadDir;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

const MS: u64 = 1_000_000;

/// A window's pace is the median of this many frames, and is known after the first few.
pub(crate) const RECENT_FRAMES: usize = 31;
const FEWEST_FRAMES: usize = 5;
/// A frame is overdue a little before `explain` would call it a hitch: when it exceeds the median by
/// a quarter, by this long and by this many median deviations, and has taken `SHORTEST_OVERDUE`.
const LEAST_DELAY: u64 = 3 * MS;
const DEVIATIONS: u64 = 4;
const SHORTEST_OVERDUE: u64 = 8 * MS;
/// A window that shows nothing for this long is closed, hidden or loading, and no longer awaited.
const GIVE_UP_AFTER: u64 = 3000 * MS;
const MOST_WINDOWS: usize = 16;
/// How many late frames are remembered, for sources that decide afterwards what to keep.
const MOST_LATE_FRAMES: usize = 256;

/// A frame that should have ended by now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OverdueFrame {
    /// When it began.
    pub since: Time,
    /// The thread that made the last present.
    pub thread: ThreadDir,
}

struct WindowPace {
    thread: ThreadDir,
    last_present: Time,
    durations: VecDeque<u64>,
    /// The median, and the duration at which a frame is overdue. Zeros until they are known.
    typical: u64,
    allowed: u64,
}

impl WindowPace {
    fn measure(&mut self) {
        let median = |values: &mut [u64]| *values.select_nth_unstable(values.len() / 2).1;
        let mut values = Vec::from(self.durations.clone());
        if values.len() >= FEWEST_FRAMES {
            let typical = median(&mut values);
            values.iter_mut().for_each(|it| *it = it.abs_diff(typical));
            let delay = (DEVIATIONS * median(&mut values)).max(typical / 4);
            self.typical = typical;
            self.allowed = SHORTEST_OVERDUE.max(typical + delay.max(LEAST_DELAY));
        }
    }

    fn deadline(&self) -> Option<Time> {
        (self.allowed > 0).then_some(self.last_present + self.allowed)
    }
}

#[derive(Default)]
struct PaceState {
    /// By process and window.
    windows: FxHashMap<(u32, u64), WindowPace>,
    overdue: Option<OverdueFrame>,
    late_frames: VecDeque<TimeRange>,
    doorbells: Vec<Weak<OwnedFd>>,
}

/// The pace of every window of the recording.
#[derive(Default)]
pub(crate) struct FramePace(Mutex<PaceState>);

impl FramePace {
    /// Takes in a present that returned at `time`.
    pub(crate) fn presented(&self, thread: ThreadDir, window: u64, time: Time) {
        let state = &mut *self.0.lock();
        let key = (thread.pid, window);
        if state.windows.len() == MOST_WINDOWS && !state.windows.contains_key(&key) {
            return;
        }
        let pace = state.windows.entry(key).or_insert_with(|| WindowPace {
            thread,
            last_present: time,
            durations: VecDeque::new(),
            typical: 0,
            allowed: 0,
        });
        if time <= pace.last_present {
            return;
        }
        if pace.deadline().is_some_and(|deadline| time > deadline) {
            if state.late_frames.len() == MOST_LATE_FRAMES {
                state.late_frames.pop_front();
            }
            state.late_frames.push_back(pace.last_present..time);
        }
        if pace.durations.len() == RECENT_FRAMES {
            pace.durations.pop_front();
        }
        pace.durations.push_back(time - pace.last_present);
        (pace.thread, pace.last_present) = (thread, time);
    }

    /// Decides whether a frame is overdue, once every present up to `now` has been reported. Returns
    /// when the next frame that is not overdue yet will be.
    pub(crate) fn check(&self, now: Time) -> Option<Time> {
        let state = &mut *self.0.lock();
        state.windows.values_mut().for_each(WindowPace::measure);
        let patience = |pace: &WindowPace| GIVE_UP_AFTER.max(pace.allowed);
        (state.windows).retain(|_, pace| now < pace.last_present + patience(pace));
        let windows = state.windows.values();
        let late = (windows.clone()).filter(|it| it.deadline().is_some_and(|due| due <= now));
        let overdue = late
            .max_by_key(|it| it.last_present)
            .map(|it| OverdueFrame {
                since: it.last_present,
                thread: it.thread,
            });
        if std::mem::replace(&mut state.overdue, overdue) != overdue && overdue.is_some() {
            // A doorbell that cannot count any higher is ringing already.
            let ring = |bell: Arc<OwnedFd>| rustix::io::write(bell, &1_u64.to_ne_bytes());
            (state.doorbells).retain(|bell| bell.upgrade().map(ring).is_some());
        }
        let deadlines = windows.filter_map(WindowPace::deadline);
        deadlines.filter(|&due| due > now).min()
    }

    pub(crate) fn overdue(&self) -> Option<OverdueFrame> {
        self.0.lock().overdue
    }

    /// The thread that presents and the duration of a typical frame, while the game shows frames.
    pub(crate) fn typical_frame(&self) -> Option<(ThreadDir, u64)> {
        let state = self.0.lock();
        let known = state.windows.values().filter(|it| it.typical > 0);
        let latest = known.max_by_key(|it| it.last_present)?;
        Some((latest.thread, latest.typical))
    }

    /// Whether a frame that was late, or is overdue now, touches `range`.
    pub(crate) fn was_late_during(&self, range: &TimeRange) -> bool {
        !self.late_frames(range, range.end).is_empty()
    }

    /// The late frames that touch `range`. One that is overdue counts as ending `now`.
    pub(crate) fn late_frames(&self, range: &TimeRange, now: Time) -> Vec<TimeRange> {
        let state = self.0.lock();
        let ended = state.late_frames.iter().filter(|it| it.end > range.start);
        let overdue = state.overdue.map(|frame| frame.since..now.max(frame.since));
        let late = ended.cloned().chain(overdue);
        late.filter(|frame| frame.start < range.end).collect()
    }

    /// Whether late frames fill half of `range`.
    pub(crate) fn was_mostly_late(&self, range: &TimeRange) -> bool {
        let within = |late: &TimeRange| {
            (late.end.min(range.end)).saturating_sub(late.start.max(range.start))
        };
        let late_ns: u64 = self.late_frames(range, range.end).iter().map(within).sum();
        2 * late_ns > range.end - range.start
    }

    pub(crate) fn doorbell(&self) -> std::io::Result<OverdueDoorbell> {
        let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        self.0.lock().doorbells.push(Arc::downgrade(&bell));
        Ok(OverdueDoorbell(bell))
    }
}

/// Rings each time that a frame becomes overdue.
pub(crate) struct OverdueDoorbell(Arc<OwnedFd>);

impl OverdueDoorbell {
    /// Sleeps until it rings, or for `timeout`.
    pub(crate) fn wait(&self, timeout: Duration) {
        self.wait_with([], timeout);
    }

    /// As [`wait`](Self::wait), and also returns when one of `others` can be read.
    pub(crate) fn wait_with<'a>(
        &'a self,
        others: impl IntoIterator<Item = BorrowedFd<'a>>,
        timeout: Duration,
    ) {
        let all = [self.0.as_fd()].into_iter().chain(others);
        let mut fds = Vec::from_iter(all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        // A signal ends the wait early, which is harmless.
        let _ = poll(&mut fds, Timespec::try_from(timeout).ok().as_ref());
        if !fds[0].revents().is_empty() {
            let _ = rustix::io::read(&self.0, &mut [0; 8]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THREAD: ThreadDir = ThreadDir { pid: 7, tid: 8 };

    /// Presents twenty frames, and returns the time of the last.
    fn steady(pace: &FramePace, frame_ns: u64) -> Time {
        (1..=20).for_each(|number| pace.presented(THREAD, 1, number * frame_ns));
        20 * frame_ns
    }

    #[test]
    fn a_frame_is_overdue_from_its_deadline_until_it_is_presented() {
        let pace = FramePace::default();
        let last = steady(&pace, 16 * MS);
        assert_eq!(pace.check(last + MS), Some(last + 20 * MS));
        assert_eq!(pace.overdue(), None);

        let bell = pace.doorbell().unwrap();
        pace.check(last + 20 * MS);
        let (since, thread) = (last, THREAD);
        assert_eq!(pace.overdue(), Some(OverdueFrame { since, thread }));
        assert_eq!(rustix::io::read(&bell.0, &mut [0; 8]), Ok(8));

        pace.presented(THREAD, 1, last + 50 * MS);
        pace.check(last + 51 * MS);
        assert_eq!(pace.overdue(), None);
        assert!(pace.was_late_during(&(last + 40 * MS..last + 41 * MS)));
        assert!(!pace.was_late_during(&(0..last)));
    }

    #[test]
    fn a_very_fast_game_is_not_checked_at_each_frame() {
        let pace = FramePace::default();
        let last = steady(&pace, MS / 4);
        assert_eq!(pace.check(last), Some(last + SHORTEST_OVERDUE));
    }

    #[test]
    fn a_window_that_shows_nothing_any_more_is_given_up() {
        let pace = FramePace::default();
        let last = steady(&pace, 16 * MS);
        assert_eq!(pace.check(last + GIVE_UP_AFTER), None);
        assert_eq!((pace.overdue(), pace.typical_frame()), (None, None));
    }
}

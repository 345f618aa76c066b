//! Keeps a source within its share of the cost that the user allows.
//!
//! A source that stays within its share is always on. One that does not is on only while a frame is
//! overdue, for a moment afterwards, and in a regular stretch of ordinary frames, which is all that
//! `explain` needs. The capture says which times were left out, so no figure is computed from them.
//! A program that shows no frames is never thinned, since nothing would say when to look.

use std::sync::Arc;

use orbit_capture::{Level, Loss, LossSource, SharedWriter, Time, TimeRange};
use orbit_process::machine;
use rustix::time::{ClockId, clock_gettime};

use crate::Context;
use crate::pace::FramePace;

const MS: u64 = 1_000_000;

/// The cost is judged over this long, or over a quarter of it if it is far too high.
const MEASURING_TIME: u64 = 200 * MS;
/// A thinned source is whole again once its cost is below this share of what is allowed.
const RECOVERY_SHARE: f64 = 0.7;
/// The frames after a late one are those that `explain` compares it with.
const AFTER_LATE_FRAME: u64 = 400 * MS;
/// If late frames keep coming, the time around them is recorded for this share of the time at most,
/// once this much that was saved up is spent. The late frames themselves always are.
const NEAR_LATE_SHARE: f64 = 0.2;
const NEAR_LATE_SAVINGS: f64 = (3000 * MS) as f64;
/// Ordinary frames are recorded for this long, once in each period. The period is this long at an
/// overhead of 1%, and shorter in proportion.
const ORDINARY_STRETCH: u64 = 250 * MS;
const ORDINARY_PERIOD: u64 = 10_000 * MS;
/// A source that takes this share of a core slows the frames in which it is on, to up to
/// `SLOWED_RATIO` times their length. It must not stay on for frames that it made late itself, so its
/// stretches are only `SHORT_STRETCH_FRAMES` long, which is too few to be felt as a slow stretch.
const SLOWING_COST: f64 = 0.08;
const SLOWED_RATIO: f64 = 2.2;
const SHORT_STRETCH_FRAMES: u64 = 4;
/// While a source is off, the capture is told so this often, in case the recorder is killed.
const REPORT_PERIOD: u64 = 350 * MS;
/// A game spreads over the cores of a large machine, and so does the cost.
const CORES_A_BUDGET: f64 = 4.0;

/// What can be thinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ThinnedSource {
    Scheduling,
    WaitStacks,
    /// The kernel takes them all, and only some are unwound. That is decided afterwards, so the time
    /// before a late frame is kept too.
    Samples,
    GpuTimes,
}

impl ThinnedSource {
    /// How long after an event its fate is decided.
    pub(crate) const HINDSIGHT: u64 = 500 * MS;

    /// The part of the allowed overhead that it may use.
    fn share(self) -> f64 {
        let spread = (machine::online_cpus().len() as f64 / CORES_A_BUDGET).max(1.0);
        match self {
            Self::Scheduling => 0.5 * spread,
            Self::WaitStacks | Self::Samples => 0.25 * spread,
            // It matters only when a frame takes a fraction of a millisecond, and nobody feels that.
            Self::GpuTimes => 1.25,
        }
    }

    fn describe(self) -> (LossSource, &'static str) {
        match self {
            Self::Scheduling => (LossSource::ThinnedScheduling, "thread states"),
            Self::WaitStacks => (LossSource::Sampling, "the stacks of short waits"),
            Self::Samples => (LossSource::ThinnedSamples, "samples"),
            Self::GpuTimes => (LossSource::ThinnedGpuTimes, "GPU times"),
        }
    }
}

/// Decides when one source is on.
pub(crate) struct Thinning {
    source: ThinnedSource,
    pace: Arc<FramePace>,
    writer: SharedWriter,
    /// The cost that is allowed, as a share of one core.
    allowed: f64,
    ordinary_period: u64,
    /// When the latest stretch of ordinary frames began: at the first decision in its period.
    ordinary_since: Time,
    /// The cost since the last decision, and that of the ordinary time that is being measured.
    spent_lately: u64,
    measured: (u64, u64),
    is_over_budget: bool,
    slows_frames: bool,
    /// The latest time for which it was on.
    last_on: TimeRange,
    near_late_savings: f64,
    decided_at: Option<Time>,
    /// Since when it has been off without the capture saying so.
    off_since: Option<Time>,
}

impl Thinning {
    pub(crate) fn new(context: &Context, source: ThinnedSource) -> Self {
        let percent = context.options.overhead_percent();
        Self {
            source,
            pace: context.pace.clone(),
            writer: context.writer.clone(),
            allowed: match percent {
                100.. => f64::INFINITY,
                _ => f64::from(percent) / 100.0 * source.share(),
            },
            ordinary_period: ORDINARY_PERIOD / u64::from(percent.max(1)),
            ordinary_since: 0,
            spent_lately: 0,
            measured: (0, 0),
            is_over_budget: false,
            slows_frames: false,
            last_on: 0..0,
            near_late_savings: NEAR_LATE_SAVINGS,
            decided_at: None,
            off_since: None,
        }
    }

    /// Counts CPU time that the source has cost, in the recorder or in the game.
    pub(crate) fn spend(&mut self, ns: u64) {
        self.spent_lately += ns;
    }

    pub(crate) fn is_on(&self) -> bool {
        self.off_since.is_none()
    }

    pub(crate) fn is_over_budget(&self) -> bool {
        self.is_over_budget
    }

    /// Decides whether the source is on from `now`, and returns that if it is a change. It locks the
    /// writer.
    pub(crate) fn decide(&mut self, now: Time) -> Option<bool> {
        let before = self.decided_at.replace(now).unwrap_or(now).min(now);
        self.measure(before, now);
        if self.is_on() {
            self.last_on.end = now;
        }
        let (was_on, is_on) = (self.is_on(), self.is_wanted(now, now - before));
        if is_on || (self.off_since).is_some_and(|since| now >= since + REPORT_PERIOD) {
            self.report(now);
        }
        if is_on && !was_on {
            self.last_on = now..now;
        }
        self.off_since = (!is_on).then(|| self.off_since.unwrap_or(now));
        (was_on != is_on).then_some(is_on)
    }

    /// Only ordinary frames count: a burst of events in a hitch is what we are here for.
    fn measure(&mut self, before: Time, now: Time) {
        let spent = std::mem::take(&mut self.spent_lately);
        // What timestamps would cost is known while they are off too.
        let is_known = self.is_on() || self.source == ThinnedSource::GpuTimes;
        if !is_known || self.pace.typical_frame().is_none() {
            return;
        }
        if !self.pace.was_mostly_late(&(before..now)) {
            self.measured = (self.measured.0 + spent, self.measured.1 + (now - before));
        }
        let (cost, time) = self.measured;
        // Once all that the measuring time allows is spent, waiting for its end would change nothing.
        let is_spent = !self.is_over_budget && cost as f64 > self.allowed * MEASURING_TIME as f64;
        if time >= MEASURING_TIME || is_spent && time >= MEASURING_TIME / 4 {
            let margin = if self.is_over_budget {
                RECOVERY_SHARE
            } else {
                1.0
            };
            self.is_over_budget = cost as f64 > margin * self.allowed * time as f64;
            // Samples are unwound afterwards, and timestamps weigh only on frames too tiny to be late.
            let may_make_frames_late = matches!(
                self.source,
                ThinnedSource::Scheduling | ThinnedSource::WaitStacks
            );
            self.slows_frames = may_make_frames_late && cost as f64 > SLOWING_COST * time as f64;
            self.measured = (0, 0);
        }
    }

    fn is_wanted(&mut self, now: Time, elapsed: u64) -> bool {
        let savings = self.near_late_savings + NEAR_LATE_SHARE * elapsed as f64;
        self.near_late_savings = savings.min(NEAR_LATE_SAVINGS);
        if now / self.ordinary_period != self.ordinary_since / self.ordinary_period {
            self.ordinary_since = now;
        }
        let Some((_, typical_frame)) = self.pace.typical_frame().filter(|_| self.is_over_budget)
        else {
            return true;
        };
        let ahead = match self.source {
            ThinnedSource::Samples => ThinnedSource::HINDSIGHT,
            _ => 1,
        };
        let (ordinary_stretch, after_late_frame) = if self.slows_frames {
            let short = SHORT_STRETCH_FRAMES * typical_frame;
            (short.min(ORDINARY_STRETCH), short.min(AFTER_LATE_FRAME))
        } else {
            (ORDINARY_STRETCH, AFTER_LATE_FRAME)
        };
        let was_slowed = |frame: &TimeRange| {
            self.slows_frames
                && self.last_on.contains(&frame.start)
                && ((frame.end - frame.start) as f64) < SLOWED_RATIO * typical_frame as f64
        };
        let was_late =
            |during: TimeRange| !(self.pace.late_frames(&during, now).iter()).all(was_slowed);
        if was_late(now..now + ahead.div_ceil(4)) || now < self.ordinary_since + ordinary_stretch {
            return true;
        }
        // Once it is off, it waits for enough savings to make a stretch worth having.
        let least = if self.is_on() { 0 } else { after_late_frame };
        let is_near = self.near_late_savings > least as f64
            && was_late(now.saturating_sub(after_late_frame)..now + ahead);
        if is_near {
            self.near_late_savings -= elapsed as f64;
        }
        is_near
    }

    /// Tells the capture that the source has been off until `now`, if it has. Call it when the source
    /// ends.
    pub(crate) fn report(&mut self, now: Time) {
        let Some(since) = &mut self.off_since else {
            return;
        };
        let (source, what) = self.source.describe();
        // GPU work belongs to a frame that may have begun before the pause, or end after it.
        let margin = match (self.source, self.pace.typical_frame()) {
            (ThinnedSource::GpuTimes, Some((_, frame_ns))) => 2 * frame_ns + MS,
            _ => 0,
        };
        let mut writer = self.writer.lock();
        writer.loss(Loss {
            source,
            cause: format!("{what} of ordinary frames would cost more than --overhead allows"),
            count: 0,
            start: std::mem::replace(since, now).saturating_sub(margin),
            end: now + margin,
            tid: None,
            omitted: true,
        });
        let message = format!(
            "{what} are recorded only around late frames and in some ordinary ones, to keep \
             Orbit's cost down; --overhead 100 records them all"
        );
        writer.notice(Level::Info, "cost", &message);
    }
}

/// Measures the CPU time of the thread that uses it.
#[derive(Default)]
pub(crate) struct ThreadStopwatch(u64);

impl ThreadStopwatch {
    /// The nanoseconds since the last lap, or since the thread began.
    pub(crate) fn lap(&mut self) -> u64 {
        let time = clock_gettime(ClockId::ThreadCPUTime);
        let total = time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64;
        total - std::mem::replace(&mut self.0, total)
    }
}

#[cfg(test)]
mod tests {
    use orbit_process::ThreadDir;

    use super::*;
    use crate::{Options, Target};

    /// Plays 20 s of 5 ms frames, one of which stalls for 60 ms at 11 s, with a source that costs so
    /// much of a core while it is on. Returns the milliseconds in which it was.
    fn play(cost: f64, has_frames: bool) -> (Vec<u64>, Vec<Loss>) {
        let context = Context::new(Target::Running(1), Options::default(), &[]);
        let mut thinning = Thinning::new(&context, ThinnedSource::Scheduling);
        thinning.allowed = 0.02;
        let mut on = Vec::new();
        for ms in 1..20_000 {
            if has_frames && ms % 5 == 0 && !(11_001..11_060).contains(&ms) {
                (context.pace).presented(ThreadDir { pid: 1, tid: 1 }, 1, ms * MS);
            }
            context.pace.check(ms * MS);
            thinning.decide(ms * MS);
            if thinning.is_on() {
                thinning.spend((cost * MS as f64) as u64);
                on.push(ms);
            }
        }
        thinning.report(20_000 * MS);
        let losses = context.writer.lock().take().losses().to_vec();
        (on, losses)
    }

    #[test]
    fn a_costly_source_is_on_for_the_late_frame_and_a_share_of_the_others() {
        let (on, losses) = play(0.06, true);
        assert!((11_008..11_400).all(|ms| on.contains(&ms)));
        assert!((2000..3000).contains(&on.len()), "{}", on.len());
        let is_left_out = |ms: u64| {
            losses
                .iter()
                .any(|it| it.touches(&(ms * MS + 1..ms * MS + 2)))
        };
        assert!((1..20_000).all(|ms| on.binary_search(&ms).is_ok() != is_left_out(ms)));
    }

    #[test]
    fn a_source_far_over_its_budget_is_turned_off_early() {
        let (on, _) = play(0.3, true);
        assert!(on.contains(&50) && !on.contains(&100));
    }

    #[test]
    fn a_source_that_slows_frames_does_not_stay_on_for_them() {
        let context = Context::new(Target::Running(1), Options::default(), &[]);
        let mut thinning = Thinning::new(&context, ThinnedSource::Scheduling);
        thinning.allowed = 0.02;
        // A frame is 10 ms of work, which goes at half speed while the source is on. One has 60 ms.
        let (mut work_left, mut on) = (10.0, Vec::new());
        for ms in 1..20_000 {
            work_left -= if thinning.is_on() { 0.5 } else { 1.0 };
            if work_left <= 0.0 {
                (context.pace).presented(ThreadDir { pid: 1, tid: 1 }, 1, ms * MS);
                work_left = if (11_001..=11_010).contains(&ms) {
                    60.0
                } else {
                    10.0
                };
            }
            context.pace.check(ms * MS);
            thinning.decide(ms * MS);
            if thinning.is_on() {
                thinning.spend(MS / 2);
                on.push(ms);
            }
        }
        assert!((11_030..11_100).all(|ms| on.contains(&ms)));
        assert!(on.len() < 1200, "{}", on.len());
    }

    #[test]
    fn a_short_stretch_of_ordinary_frames_does_not_fall_between_two_decisions() {
        let context = Context::new(Target::Running(1), Options::default(), &[]);
        let mut thinning = Thinning::new(&context, ThinnedSource::Scheduling);
        thinning.allowed = 0.02;
        let mut stretches = 0;
        for ms in (5..11_000).step_by(5) {
            (context.pace).presented(ThreadDir { pid: 1, tid: 1 }, 1, ms * MS);
            context.pace.check(ms * MS);
            thinning.spend(2 * MS);
            if ms % 100 == 50 && thinning.decide(ms * MS) == Some(true) {
                stretches += 1;
            }
        }
        assert_eq!(stretches, 4);
    }

    #[test]
    fn a_cheap_source_and_a_program_without_frames_lose_nothing() {
        for (on, losses) in [play(0.015, true), play(0.3, false)] {
            assert_eq!((on.len(), losses), (19_999, Vec::new()));
        }
    }
}

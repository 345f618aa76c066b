//! What GPU timestamps add to a frame.
//!
//! That depends on the driver, and on how many submits and markers the game has: it may be 10 µs or
//! 300. It matters only when frames are tiny, and then it is measured, by comparing the frames with
//! timestamps and those without.

use crate::pace::RECENT_FRAMES;

/// The CPU time that a game spends on the timestamps of a frame with one submit. No measurement is
/// taken to show less, since frames vary by more than this.
const LEAST_COST_NS: u64 = 30_000;
/// Longer frames vary too much for a comparison, and a player sees each of them.
const LONGEST_TINY_FRAME_NS: u64 = 2_000_000;
/// The first tiny frames are not used for a trial, so that a short run is timed whole.
const FRAMES_BEFORE_TRIAL: f64 = 300.0;
/// The weight of the latest typical frame in a running mean.
const SMOOTHING: f64 = 0.125;
/// If timed frames fall below this share of the untimed ones, the scene has changed.
const STALE_SHARE: f64 = 0.8;

#[derive(Default)]
pub(super) struct GpuTimingCost {
    is_timing: bool,
    /// Roughly how many tiny frames there have been since timing was last turned on or off.
    frames: f64,
    /// The running means of a typical frame with timestamps and without.
    timed_ns: Option<f64>,
    untimed_ns: Option<f64>,
}

impl GpuTimingCost {
    /// Takes in `elapsed` of frames that typically took `frame_ns`, and returns how much of it the
    /// timestamps took, or would have taken.
    pub(super) fn during(&mut self, elapsed: u64, frame_ns: u64, is_timing: bool) -> u64 {
        let frames = elapsed as f64 / frame_ns as f64;
        if frame_ns > LONGEST_TINY_FRAME_NS {
            *self = Self::default();
        } else {
            self.observe(frames, frame_ns as f64, is_timing);
        }
        let measured = match (self.timed_ns, self.untimed_ns) {
            (Some(timed), Some(untimed)) => timed - untimed,
            // Assuming the worst turns timing off, which gives the other half of the comparison.
            (Some(timed), None) if !is_timing || self.frames > FRAMES_BEFORE_TRIAL => timed,
            _ => 0.0,
        };
        (frames * measured.max(LEAST_COST_NS as f64)) as u64
    }

    fn observe(&mut self, frames: f64, frame_ns: f64, is_timing: bool) {
        if std::mem::replace(&mut self.is_timing, is_timing) != is_timing {
            self.frames = 0.0;
        }
        self.frames += frames;
        // Until then, the typical frame is partly made of frames from before the change.
        if self.frames < RECENT_FRAMES as f64 {
            return;
        }
        let mean = match is_timing {
            true => self.timed_ns.get_or_insert(frame_ns),
            false => self.untimed_ns.get_or_insert(frame_ns),
        };
        *mean += SMOOTHING * (frame_ns - *mean);
        if is_timing {
            let timed = *mean;
            self.untimed_ns.take_if(|it| timed < STALE_SHARE * *it);
        }
    }
}

#[cfg(test)]
mod tests {
    use orbit_process::ThreadDir;

    use super::*;
    use crate::thinning::{ThinnedSource, Thinning};
    use crate::{Context, Options, Target};

    const US: u64 = 1000;
    const SECOND: u64 = 1_000_000_000;

    /// Plays for 20 s, and returns each frame's start and whether it was timed. `frame_us` gives a
    /// frame's duration at a time, without timestamps and with them.
    fn play(frame_us: impl Fn(u64) -> [u64; 2]) -> Vec<(u64, bool)> {
        let context = Context::new(Target::Running(1), Options::default(), &[]);
        let mut thinning = Thinning::new(&context, ThinnedSource::GpuTimes);
        let (mut cost, mut frames, mut now) = (GpuTimingCost::default(), Vec::new(), 0);
        while now < 20 * SECOND {
            let elapsed = frame_us(now)[usize::from(thinning.is_on())] * US;
            frames.push((now, thinning.is_on()));
            now += elapsed;
            (context.pace).presented(ThreadDir { pid: 1, tid: 1 }, 1, now);
            context.pace.check(now);
            if let Some((_, frame_ns)) = context.pace.typical_frame() {
                thinning.spend(cost.during(elapsed, frame_ns, thinning.is_on()));
            }
            thinning.decide(now);
        }
        frames
    }

    fn timed_share(frames: &[(u64, bool)], from_second: u64) -> f64 {
        let later = Vec::from_iter(frames.iter().filter(|it| it.0 >= from_second * SECOND));
        later.iter().filter(|it| it.1).count() as f64 / later.len() as f64
    }

    #[test]
    fn timestamps_that_double_a_tiny_frame_are_thinned_after_a_short_run() {
        let frames = play(|_| [420, 820]);
        assert!(frames[..300].iter().all(|it| it.1));
        assert!((0.03..0.1).contains(&timed_share(&frames, 1)));
    }

    #[test]
    fn cheap_timestamps_are_off_only_for_the_trial() {
        let frames = play(|_| [1000, 1020]);
        assert!(timed_share(&frames, 0) < 1.0);
        assert_eq!(timed_share(&frames, 1), 1.0);
    }

    #[test]
    fn frames_that_a_player_sees_are_all_timed_even_after_a_fast_menu() {
        assert_eq!(timed_share(&play(|_| [7000, 7400]), 0), 1.0);
        let after_menu = play(|now| match now < 4 * SECOND {
            true => [420, 820],
            false => [7000, 7400],
        });
        assert_eq!(timed_share(&after_menu, 5), 1.0);
    }

    #[test]
    fn a_faster_scene_is_measured_again() {
        let frames = play(|now| match now < 4 * SECOND {
            true => [1500, 1520],
            false => [420, 820],
        });
        assert!(timed_share(&frames, 5) < 0.1);
    }
}

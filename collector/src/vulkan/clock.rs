//! Puts a queue's ticks on the CPU's clock.
//!
//! Whatever the driver says, work cannot start before its submit call, nor end after the layer saw
//! it done. That window checks a calibration, and stands in for a missing one.

use std::collections::VecDeque;

use orbit_capture::Time;
use orbit_shared_mem::vulkan::{Calibration, GpuWorkHeader};

/// The rate is the median of this many intervals, so a counter that jumps does not disturb it.
const RATES: usize = 9;
/// A measured rate further than this from the driver's is a jump.
const MAX_RATE_ERROR: f64 = 0.1;
/// How fast a known time goes stale: usually, and at worst.
const USUAL_DRIFT: f64 = 1e-4;
const WORST_DRIFT: f64 = 2e-3;
/// Misses of the window up to this size are rounding, and are corrected silently.
const SLACK_NS: f64 = 100_000.0;
/// The narrowest counter that OpenGL allows. Those of Vulkan are wider.
const FEWEST_REAL_BITS: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ClockBasis {
    Calibrated,
    Uncalibrated,
    /// The driver's calibration would put the work before its submit, or after it was seen to be
    /// done.
    Contradicted,
}

/// The conversion for one submit.
pub(crate) struct TickConversion {
    pub(crate) basis: ClockBasis,
    counter: GpuCounter,
    first_tick: u64,
    start: Time,
    window_ns: u64,
    seen: Time,
}

#[derive(Clone, Copy)]
struct GpuCounter {
    valid_bits: u32,
    ns_per_tick: f64,
}

impl GpuCounter {
    /// A driver that has drawn nothing, or has lost its context, gives zeros. A real counter is all
    /// but never read just as it wraps.
    fn is_reading(self, tick: u64) -> bool {
        tick != 0 || self.valid_bits < FEWEST_REAL_BITS
    }

    /// The shorter way from one reading to another, across a wrap if need be.
    fn ticks_between(self, from: u64, to: u64) -> f64 {
        let unused = u64::BITS - self.valid_bits;
        ((to.wrapping_sub(from) << unused) as i64 >> unused) as f64
    }

    fn wrap_ns(self) -> f64 {
        f64::from(self.valid_bits).exp2() * self.ns_per_tick
    }

    /// The nanoseconds from one reading to another, as the first possibility from `at_least` on.
    fn ns_between(self, from: u64, to: u64, at_least: f64) -> f64 {
        let ns = self.ticks_between(from, to) * self.ns_per_tick;
        ns + ((at_least - ns) / self.wrap_ns()).ceil() * self.wrap_ns()
    }
}

impl TickConversion {
    /// Nanoseconds since the submit's first tick, if the window has room for them.
    fn offset(&self, tick: u64) -> Option<u64> {
        let ns = self.counter.ns_between(self.first_tick, tick, -SLACK_NS);
        let room = self.window_ns as f64 * (1.0 + WORST_DRIFT) + SLACK_NS;
        (ns <= room && self.counter.is_reading(tick)).then(|| ns.round() as u64)
    }

    pub(crate) fn time(&self, tick: u64) -> Option<Time> {
        Some(self.start.saturating_add(self.offset(tick)?).min(self.seen))
    }
}

#[derive(Default)]
pub(crate) struct QueueClock {
    best: Option<Calibration>,
    latest: Option<Calibration>,
    rates: VecDeque<f64>,
    /// The first tick of the last submit, and where it was put.
    anchor: Option<(u64, Time)>,
}

fn since(earlier: Time, later: Time) -> f64 {
    later.wrapping_sub(earlier) as i64 as f64
}

impl QueueClock {
    /// `ticks` are all of the submit's, among them `first_tick`. Gives `None` for a counter that
    /// cannot exist, or that was not read.
    pub(crate) fn place(
        &mut self,
        work: &GpuWorkHeader,
        first_tick: u64,
        ticks: impl Iterator<Item = u64>,
    ) -> Option<TickConversion> {
        let nominal = GpuCounter {
            valid_bits: work.valid_bits,
            ns_per_tick: work.ns_per_tick.into(),
        };
        if !(1..=u64::BITS).contains(&nominal.valid_bits)
            || !(1e-6..1e9).contains(&nominal.ns_per_tick)
            || !nominal.is_reading(first_tick)
        {
            return None;
        }
        self.follow(work.calibration, nominal);
        let mut placement = TickConversion {
            basis: ClockBasis::Uncalibrated,
            counter: GpuCounter {
                ns_per_tick: self.rate().unwrap_or(nominal.ns_per_tick),
                ..nominal
            },
            first_tick,
            start: work.submit_ns,
            window_ns: work.seen_ns - work.submit_ns,
            seen: work.seen_ns,
        };
        let duration = ticks
            .filter_map(|tick| placement.offset(tick))
            .max()
            .unwrap_or(0);
        let longest_delay = placement.window_ns.saturating_sub(duration) as f64;

        // How long after the submit the first tick came, going by a tick whose time is known.
        let delay = |(tick, time): (u64, Time), error_ns: f64| {
            let age = since(time, work.submit_ns);
            let tolerance = error_ns + SLACK_NS + age.abs() * WORST_DRIFT;
            let delay = placement
                .counter
                .ns_between(tick, first_tick, age - tolerance)
                - age;
            (delay <= longest_delay + tolerance).then_some(delay)
        };
        let calibrated = self
            .best
            .map(|it| delay((it.ticks, it.time_ns), it.error_ns as f64));
        // An estimate starts at the submit, and later submits push it towards the truth. It leans
        // back a little each time, so that it follows drift in either direction.
        let estimated = || {
            let lean = |(_, time)| since(time, work.submit_ns).abs() * USUAL_DRIFT;
            self.anchor
                .and_then(|anchor| Some(delay(anchor, 0.0)? - lean(anchor)))
        };
        let (basis, delay) = match calibrated {
            Some(Some(delay)) => (ClockBasis::Calibrated, delay),
            Some(None) => (ClockBasis::Contradicted, estimated().unwrap_or(0.0)),
            None => (ClockBasis::Uncalibrated, estimated().unwrap_or(0.0)),
        };
        placement.basis = basis;
        placement.start += delay.clamp(0.0, longest_delay).round() as u64;
        self.anchor = Some((first_tick, placement.start));
        if basis == ClockBasis::Contradicted {
            // The counter may have jumped, so even a poor new reading is better.
            self.best = self.latest;
        }
        Some(placement)
    }

    fn follow(&mut self, new: Calibration, nominal: GpuCounter) {
        if new.time_ns == 0 || self.latest.replace(new) == Some(new) {
            return;
        }
        let Some(old) = self.best else {
            self.best = Some(new);
            return;
        };
        let elapsed = since(old.time_ns, new.time_ns);
        let (old_error, new_error) = (old.error_ns as f64, new.error_ns as f64);
        if new_error > old_error + elapsed.abs() * USUAL_DRIFT {
            return;
        }
        self.best = Some(new);
        let rate = elapsed / nominal.ticks_between(old.ticks, new.ticks);
        let precise = old_error + new_error < elapsed * WORST_DRIFT / 4.0;
        if precise && (rate / nominal.ns_per_tick - 1.0).abs() < MAX_RATE_ERROR {
            if self.rates.len() == RATES {
                self.rates.pop_front();
            }
            self.rates.push_back(rate);
        }
    }

    fn rate(&self) -> Option<f64> {
        let mut sorted = [0.0; RATES];
        let sorted = &mut sorted[..self.rates.len()];
        sorted
            .iter_mut()
            .zip(&self.rates)
            .for_each(|(slot, rate)| *slot = *rate);
        sorted.sort_by(f64::total_cmp);
        (sorted.len() >= 3).then(|| sorted[sorted.len() / 2])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// A GPU whose counter is known exactly.
    #[derive(Clone, Copy)]
    struct ModelGpu {
        valid_bits: u32,
        stated_period: f32,
        true_period: f64,
        origin: u64,
    }

    const PLAIN: ModelGpu = ModelGpu {
        valid_bits: 64,
        stated_period: 1.0,
        true_period: 1.0,
        origin: 1 << 60,
    };

    impl ModelGpu {
        fn tick(self, time: Time) -> u64 {
            let ticks = self
                .origin
                .wrapping_add((time as f64 / self.true_period) as u64);
            ticks & u64::MAX >> (64 - self.valid_bits)
        }

        fn calibration(self, time_ns: Time) -> Calibration {
            Calibration {
                ticks: self.tick(time_ns),
                time_ns,
                error_ns: 500,
            }
        }

        /// Places 5 ms of work that starts `delay` after its submit. Returns the basis, and how
        /// far off its start and its duration are.
        fn run(
            self,
            clock: &mut QueueClock,
            submit_ns: Time,
            delay: u64,
            calibration: Calibration,
        ) -> (ClockBasis, u64, u64) {
            let (start, end) = (submit_ns + delay, submit_ns + delay + 5 * MS);
            let work = GpuWorkHeader {
                submit_ns,
                seen_ns: end + 9 * MS,
                calibration,
                ns_per_tick: self.stated_period,
                valid_bits: self.valid_bits,
                ..GpuWorkHeader::default()
            };
            let ticks = [self.tick(start), self.tick(end)];
            let placement = clock.place(&work, ticks[0], ticks.into_iter()).unwrap();
            let [from, to] = ticks.map(|tick| placement.time(tick).unwrap());
            assert!(submit_ns <= from && to <= work.seen_ns);
            (
                placement.basis,
                from.abs_diff(start),
                (to - from).abs_diff(5 * MS),
            )
        }
    }

    fn frames() -> impl Iterator<Item = (u64, Time)> {
        (0..6000).map(|frame| (frame, 1000 * MS + frame * 16 * MS))
    }

    fn last_calibration(gpu: ModelGpu, now: Time) -> Calibration {
        gpu.calibration(now - now % (100 * MS))
    }

    #[test]
    fn drift_odd_periods_and_wraps_are_followed() {
        let gpus = [
            PLAIN,
            ModelGpu {
                true_period: 1.0005,
                ..PLAIN
            },
            ModelGpu {
                origin: u64::MAX - 5000 * MS,
                ..PLAIN
            },
            ModelGpu {
                valid_bits: 36,
                stated_period: 52.0,
                true_period: 52.083,
                origin: (1 << 36) - 100 * MS,
            },
            ModelGpu {
                valid_bits: 32,
                stated_period: 10.019,
                true_period: 10.019,
                origin: 7,
            },
            ModelGpu {
                valid_bits: 32,
                ..PLAIN
            },
        ];
        for gpu in gpus {
            let mut clock = QueueClock::default();
            for (frame, now) in frames() {
                let (basis, start, duration) =
                    gpu.run(&mut clock, now, 2 * MS, last_calibration(gpu, now));
                assert_eq!(basis, ClockBasis::Calibrated);
                let allowed = if frame < 30 { 200_000 } else { 200 };
                assert!(
                    start < allowed && duration < allowed,
                    "{frame}: {start}, {duration}"
                );
            }
        }
    }

    #[test]
    fn work_that_waits_through_most_of_a_wrap_is_placed_in_its_window() {
        let gpu = ModelGpu {
            valid_bits: 32,
            ..PLAIN
        };
        let outcome = gpu.run(
            &mut QueueClock::default(),
            1000 * MS,
            4000 * MS,
            gpu.calibration(8000 * MS),
        );
        assert_eq!(outcome, (ClockBasis::Calibrated, 0, 0));
    }

    #[test]
    fn a_counter_that_jumps_keeps_its_rate() {
        let mut clock = QueueClock::default();
        for (frame, now) in frames() {
            let gpu = ModelGpu {
                origin: if frame < 3000 { 0 } else { 3 * MS },
                ..PLAIN
            };
            let (_, start, duration) = gpu.run(&mut clock, now, 2 * MS, last_calibration(gpu, now));
            assert!(start < 10 && duration < 10, "{frame}: {start}, {duration}");
        }
    }

    #[test]
    fn a_precise_calibration_outlives_poor_ones() {
        let mut clock = QueueClock::default();
        for (frame, now) in frames().take(500) {
            let mut calibration = last_calibration(PLAIN, now);
            if frame > 0 {
                (calibration.time_ns, calibration.error_ns) = (calibration.time_ns + MS, 50 * MS);
            }
            assert_eq!(
                PLAIN.run(&mut clock, now, 2 * MS, calibration),
                (ClockBasis::Calibrated, 0, 0)
            );
        }
    }

    #[test]
    fn without_a_usable_calibration_the_window_gives_an_estimate() {
        let shifted = |shift: u64| ModelGpu {
            origin: PLAIN.origin.wrapping_add(shift),
            ..PLAIN
        };
        let readings = [
            None,
            Some(shifted(12_000 * MS)),
            Some(shifted((12_000 * MS).wrapping_neg())),
        ];
        for (reading, true_period) in readings.into_iter().zip([1.00005, 0.99995, 1.0]) {
            let (gpu, mut clock) = (
                ModelGpu {
                    true_period,
                    ..PLAIN
                },
                QueueClock::default(),
            );
            for (frame, now) in frames() {
                // Every tenth submit finds the GPU idle.
                let delay = if frame % 10 == 9 { 50_000 } else { 4 * MS };
                let calibration = reading
                    .map(|it| last_calibration(it, now))
                    .unwrap_or_default();
                let (basis, start, duration) = gpu.run(&mut clock, now, delay, calibration);
                assert_eq!(
                    basis,
                    reading.map_or(ClockBasis::Uncalibrated, |_| ClockBasis::Contradicted)
                );
                assert!(
                    duration < 1000 && (frame < 10 || start < 100_000),
                    "{frame}: {start}"
                );
            }
        }
    }

    #[test]
    fn a_tick_outside_the_window_has_no_time() {
        let work = GpuWorkHeader {
            submit_ns: MS,
            seen_ns: 3 * MS,
            ns_per_tick: 1.0,
            valid_bits: 64,
            ..GpuWorkHeader::default()
        };
        let ticks = [50 * MS, 51 * MS, 0, 60 * MS];
        let placement = QueueClock::default()
            .place(&work, ticks[0], ticks.into_iter())
            .unwrap();
        assert_eq!(
            ticks.map(|tick| placement.time(tick)),
            [Some(MS), Some(2 * MS), None, None]
        );
    }
}

//! Converts the processor's cycle counter to `CLOCK_MONOTONIC`.
//!
//! Both clocks are read together before each round, and times in between are interpolated, which
//! follows whatever NTP does to the rate. A count that has been converted keeps its time, so the
//! order of a thread's events survives.

use std::cell::Cell;
use std::collections::VecDeque;

use orbit_shared_mem::{cycle_count, now_ns};

/// About ten seconds of rounds. Anything older is extrapolated.
const MAX_POINTS: usize = 4096;

#[derive(Clone, Copy, Debug, Default)]
struct ClockReading {
    cycles: u64,
    ns: u64,
}

impl ClockReading {
    /// The best of a few tries, since one may be interrupted.
    fn now() -> Self {
        let read = |_| {
            let (before, cycles, after) = (now_ns(), cycle_count(), now_ns());
            (
                after - before,
                Self {
                    cycles,
                    ns: before.midpoint(after),
                },
            )
        };
        (0..4)
            .map(read)
            .min_by_key(|(spread, _)| *spread)
            .unwrap_or_default()
            .1
    }

    /// Nanoseconds a cycle, with 32 bits of fraction.
    fn rate_to(self, later: Self) -> u64 {
        let cycles = u128::from(later.cycles - self.cycles).max(1);
        ((u128::from(later.ns - self.ns) << 32) / cycles) as u64
    }
}

#[derive(Clone, Copy, Default)]
struct ClockSegment {
    from: ClockReading,
    cycles: u64,
    rate: u64,
}

pub(crate) struct CycleClock {
    /// Readings of both clocks, oldest first. There is always at least one.
    points: VecDeque<ClockReading>,
    /// The latest count that was converted by extrapolating past the last reading. The next segment
    /// is made to pass through it, or a later count could get an earlier time.
    promised: Cell<ClockReading>,
    recent: Cell<ClockSegment>,
}

impl CycleClock {
    pub(crate) fn new() -> Self {
        Self::starting_at(ClockReading::now())
    }

    fn starting_at(first: ClockReading) -> Self {
        Self {
            points: VecDeque::from([first]),
            promised: Cell::default(),
            recent: Cell::default(),
        }
    }

    pub(crate) fn calibrate(&mut self) {
        self.add(ClockReading::now());
    }

    fn add(&mut self, now: ClockReading) {
        if now.cycles < self.last().cycles {
            // Some machines restart the counter when they wake from sleep.
            *self = Self::starting_at(now);
        }
        let promised = self.promised.take();
        // A count from the future came from a damaged record.
        for point in [promised, now]
            .into_iter()
            .filter(|point| point.cycles <= now.cycles)
        {
            let last = self.last();
            if point.cycles > last.cycles && point.ns >= last.ns {
                self.points.push_back(point);
            }
        }
        self.points
            .drain(..self.points.len().saturating_sub(MAX_POINTS));
        self.recent.take();
    }

    fn last(&self) -> ClockReading {
        self.points[self.points.len() - 1]
    }

    #[inline]
    pub(crate) fn ns_from_cycles(&self, cycles: u64) -> u64 {
        let ClockSegment {
            from,
            cycles: length,
            rate,
        } = self.recent.get();
        match cycles.wrapping_sub(from.cycles) {
            since if since < length => from.ns + scale(since, rate),
            _ => self.convert_elsewhere(cycles),
        }
    }

    fn convert_elsewhere(&self, cycles: u64) -> u64 {
        let (first, last) = (self.points[0], self.last());
        if cycles < first.cycles {
            return first
                .ns
                .saturating_sub(scale(first.cycles - cycles, first.rate_to(last)));
        }
        if cycles >= last.cycles {
            let ns = last
                .ns
                .saturating_add(scale(cycles - last.cycles, first.rate_to(last)));
            if cycles > self.promised.get().cycles {
                self.promised.set(ClockReading { cycles, ns });
            }
            return ns;
        }
        let next = self.points.partition_point(|point| point.cycles <= cycles);
        let (from, to) = (self.points[next - 1], self.points[next]);
        let rate = from.rate_to(to);
        self.recent.set(ClockSegment {
            from,
            cycles: to.cycles - from.cycles,
            rate,
        });
        from.ns + scale(cycles - from.cycles, rate)
    }
}

#[inline]
fn scale(cycles: u64, rate: u64) -> u64 {
    ((u128::from(cycles) * u128::from(rate)) >> 32)
        .try_into()
        .unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_a_drifting_clock_and_never_runs_backwards() {
        // 3 GHz, and from the middle on NTP slews the clock by its maximum of 500 ppm.
        let truth = |cycles: u64| 1000 + cycles / 3 + cycles.saturating_sub(15_000_000_000) / 6000;
        let mut random = fastrand::Rng::with_seed(3);
        let mut clock = CycleClock::starting_at(ClockReading {
            cycles: 0,
            ns: truth(0),
        });
        let (mut event, mut previous) = (0, 0);
        for round in 1..5000 {
            let cycles = round * 6_000_000;
            clock.add(ClockReading {
                cycles,
                ns: truth(cycles) + random.u64(..40),
            });
            // The game writes on while the round runs.
            while event < cycles + 100_000 {
                let ns = clock.ns_from_cycles(event);
                assert!(
                    ns >= previous && ns.abs_diff(truth(event)) < 200,
                    "round {round}"
                );
                previous = ns;
                event += if random.bool() {
                    3
                } else {
                    random.u64(..300_000)
                };
            }
        }
    }

    #[test]
    fn an_absurd_count_does_not_bend_the_clock() {
        let mut clock = CycleClock::starting_at(ClockReading {
            cycles: 1000,
            ns: 500,
        });
        clock.add(ClockReading {
            cycles: 3000,
            ns: 1500,
        });
        assert!(clock.ns_from_cycles(u64::MAX) > 1 << 62);
        clock.add(ClockReading {
            cycles: 5000,
            ns: 2500,
        });
        assert_eq!(
            [0, 4000, 6000].map(|cycles| clock.ns_from_cycles(cycles)),
            [0, 2000, 3000]
        );
    }
}

//! From a compositor's or a driver's clock to `CLOCK_MONOTONIC`.

use orbit_shared_mem::now_ns;

/// Preemption spoils a reading, so take the best of a few; never wait for a good one.
const TRIES: usize = 3;

/// What to add to another clock's nanoseconds. Clocks drift apart, so it holds only for about a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClockOffset(u64);

impl ClockOffset {
    /// For the clock whose present time `read` gives.
    pub fn measure(read: impl Fn() -> Option<u64>) -> Option<Self> {
        let readings = (0..TRIES).filter_map(|_| {
            let (before, other, after) = (now_ns(), read()?, now_ns());
            Some((after - before, before.midpoint(after).wrapping_sub(other)))
        });
        readings.min().map(|(_, offset)| Self(offset))
    }

    /// For one of the kernel's clocks.
    pub fn of_clock(clock: libc::clockid_t) -> Option<Self> {
        if clock == libc::CLOCK_MONOTONIC {
            return Some(Self::default());
        }
        Self::measure(|| {
            // SAFETY: `timespec` is plain integers, for which zero is valid.
            let mut time: libc::timespec = unsafe { std::mem::zeroed() };
            // SAFETY: `time` is valid for writing.
            let failed = unsafe { libc::clock_gettime(clock, &mut time) } != 0;
            (!failed).then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
        })
    }

    pub fn monotonic_ns(self, other_ns: u64) -> u64 {
        other_ns.wrapping_add(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_is_ahead_or_behind_is_brought_back() {
        for shift in [3_600_000_000_000, -1_000_000] {
            let other = || now_ns().wrapping_add_signed(shift);
            let before = now_ns();
            let offset = ClockOffset::measure(|| Some(other())).unwrap();
            let most_error = now_ns() - before;
            let converted = offset.monotonic_ns(before.wrapping_add_signed(shift));
            assert!(converted.abs_diff(before) <= most_error);
        }
        assert_eq!(ClockOffset::of_clock(i32::MAX), None);
    }
}

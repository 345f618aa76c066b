//! Keeps costly work to a number of times a second.

use orbit_capture::Time;

/// A token bucket that holds a tenth of a second's worth of uses. It may be overdrawn, because the
/// kernel has often made the samples already by the time that we count them.
pub(crate) struct RateLimiter {
    /// The time that one use costs.
    price: u64,
    /// The bucket is empty until then.
    paid_until: Time,
}

impl RateLimiter {
    const SAVINGS_NS: u64 = 100_000_000;

    pub(crate) fn per_second(uses: u64) -> Self {
        Self {
            price: 1_000_000_000 / uses,
            paid_until: 0,
        }
    }

    pub(crate) fn spend(&mut self, now: Time) {
        self.paid_until = self.paid_until.max(now.saturating_sub(Self::SAVINGS_NS)) + self.price;
    }

    /// How full the bucket is, from 0 to 1.
    pub(crate) fn fullness(&self, now: Time) -> f64 {
        now.saturating_sub(self.paid_until).min(Self::SAVINGS_NS) as f64 / Self::SAVINGS_NS as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greedy_user_gets_the_rate_and_one_burst() {
        let mut budget = RateLimiter::per_second(1000);
        let mut uses = 0;
        for now in (5_000_000_000..7_000_000_000).step_by(4_000_000) {
            if budget.fullness(now) > 0.0 {
                // Overdrawn, as when the kernel has already made the samples.
                (0..30).for_each(|_| budget.spend(now));
                uses += 30;
            }
        }
        assert!((2070..=2130).contains(&uses), "{uses}");
    }
}

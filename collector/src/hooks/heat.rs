//! Notices a function that is called too often to be timed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use orbit_capture::{NameId, Time, Writer};

use super::SOURCE;
use crate::hook_state::HookedFunction;

/// The call rates at which a method of hooking becomes too costly for the game.
pub(super) struct CallRateLimits {
    /// The nanoseconds between calls at the highest rate that a function may keep up for ever.
    interval: u64,
    /// How many calls a function may make beyond that rate before its hook comes out.
    burst: u64,
    /// Calls a second at which the hook visibly slows the game.
    noticeable: u64,
    /// Roughly what a call costs the game.
    cost_ns: u64,
}

pub(super) const USER_SPACE: CallRateLimits = CallRateLimits {
    interval: SECOND / 250_000,
    burst: 1_000_000,
    noticeable: 1_000_000,
    cost_ns: 50,
};
pub(super) const UPROBES: CallRateLimits = CallRateLimits {
    interval: SECOND / 10_000,
    burst: 200_000,
    noticeable: 40_000,
    cost_ns: 3_000,
};

const SECOND: u64 = 1_000_000_000;

/// Measures how often a hooked function is called, and marks it as too hot when it passes the
/// limits.
pub(super) struct CallRateMeter {
    pub hooked: Arc<HookedFunction>,
    pub name: NameId,
    limits: &'static CallRateLimits,
    /// How far the calls so far are ahead of the sustained rate, in nanoseconds.
    debt: u64,
    latest: Time,
    /// Records were lost since the latest call. The function may have been called all that time, so
    /// the gap does not reduce `debt`.
    follows_loss: bool,
    /// The nanoseconds and the number of calls since the rate was last worked out.
    window: (u64, u64),
    /// The highest rate so far, in calls a second.
    peak: u64,
}

impl CallRateMeter {
    pub(super) fn new(
        hooked: Arc<HookedFunction>,
        limits: &'static CallRateLimits,
        writer: &mut Writer,
    ) -> Self {
        Self {
            name: writer.name(&hooked.name),
            hooked,
            limits,
            debt: 0,
            latest: 0,
            follows_loss: true,
            window: (0, 0),
            peak: 0,
        }
    }

    /// Counts a call, and says whether to keep it.
    #[inline]
    pub(super) fn admit(&mut self, time: Time) -> bool {
        if self.hooked.too_hot.load(Relaxed) {
            return false;
        }
        // Threads are read in turns, so time can go backwards.
        let rest = if std::mem::take(&mut self.follows_loss) {
            0
        } else {
            time.saturating_sub(self.latest)
        };
        self.latest = self.latest.max(time);
        self.window = (self.window.0 + rest, self.window.1 + 1);
        if self.window.1 == self.limits.burst / 10 {
            let (lasted, calls) = std::mem::take(&mut self.window);
            self.peak = self.peak.max(calls * SECOND / lasted.max(calls));
        }
        self.debt = self.debt.saturating_sub(rest) + self.limits.interval;
        if self.debt > self.limits.burst * self.limits.interval {
            self.hooked.too_hot.store(true, Relaxed);
        }
        true
    }

    /// Records have been lost. If this function is called often enough to have filled the buffer,
    /// its hook comes out now, so that the other hooks stop losing calls.
    pub(super) fn note_loss(&mut self) {
        self.follows_loss = true;
        if self.peak > self.limits.noticeable
            && self.debt > self.limits.burst / 10 * self.limits.interval
        {
            self.hooked.too_hot.store(true, Relaxed);
        }
    }

    /// Tells the user about the function if it is too hot, once: when it was given up, or at the end.
    pub(super) fn report(&mut self, is_last_chance: bool, writer: &mut Writer) {
        let was_removed = self.hooked.too_hot.load(Relaxed);
        if self.peak == 0 || !(was_removed || is_last_chance && self.peak > self.limits.noticeable)
        {
            return;
        }
        let (rate, cost) = (std::mem::take(&mut self.peak), self.limits.cost_ns);
        let outcome = if was_removed {
            "so its hook was removed and its later calls are missing"
        } else {
            "which distorts the times around it"
        };
        let message = format!(
            "`{}` is too hot to hook: it was called {} times a second, at a cost of roughly {} a \
             call or {}% of a core, {outcome}; hook its caller, or rely on samples",
            self.hooked.name,
            rate,
            if cost < 1000 {
                format!("{cost} ns")
            } else {
                format!("{} µs or more", cost / 1000)
            },
            (rate * cost * 100).div_ceil(SECOND),
        );
        writer.warn(SOURCE, &message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hook_state::HookState;

    fn admitted(calls: u64, interval_ns: u64) -> u64 {
        let mut timed = CallRateMeter::new(
            HookState::default().add_function("f"),
            &UPROBES,
            &mut Writer::new(),
        );
        (0..calls)
            .filter(|call| timed.admit(SECOND + call * interval_ns))
            .count() as u64
    }

    #[test]
    fn only_a_lasting_excess_removes_the_hook() {
        assert_eq!(admitted(1_000_000, 100_000), 1_000_000);
        assert_eq!(admitted(200_000, 10), 200_000);
        assert!((399_990..400_010).contains(&admitted(1_000_000, 50_000)));
    }
}

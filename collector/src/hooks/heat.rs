//! Notices a function that is called too often to be timed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use orbit_capture::{NameId, Time, Writer};

use super::SOURCE;
use super::shared::Hooked;

/// What a method of hooking can bear.
pub(super) struct Limits {
    /// Calls a second that may go on for ever.
    sustained: u64,
    /// How many calls a function may make beyond that rate before its hook comes out.
    burst: u64,
    /// Calls a second at which the hook visibly slows the game.
    noticeable: u64,
    /// Roughly what a call costs the game.
    cost_ns: u64,
}

pub(super) const USER_SPACE: Limits = Limits {
    sustained: 250_000,
    burst: 1_000_000,
    noticeable: 1_000_000,
    cost_ns: 50,
};
pub(super) const UPROBES: Limits = Limits {
    sustained: 20_000,
    burst: 200_000,
    noticeable: 40_000,
    cost_ns: 3_000,
};

const SECOND: u64 = 1_000_000_000;

/// A hooked function, as one reader of its calls sees it.
pub(super) struct Timed {
    pub hooked: Arc<Hooked>,
    pub name: NameId,
    limits: &'static Limits,
    /// When the sustained rate would have allowed the calls so far.
    paid_until: Time,
    /// The first and last time, and the number, of the calls since the rate was last worked out.
    window: (Time, Time, u64),
    /// The highest rate so far, in calls a second.
    peak: u64,
}

impl Timed {
    pub(super) fn new(hooked: Arc<Hooked>, limits: &'static Limits, writer: &mut Writer) -> Self {
        Self {
            name: writer.name(&hooked.name),
            hooked,
            limits,
            paid_until: 0,
            window: (Time::MAX, 0, 0),
            peak: 0,
        }
    }

    /// Counts a call, and says whether to keep it.
    #[inline]
    pub(super) fn admit(&mut self, time: Time) -> bool {
        if self.hooked.too_hot.load(Relaxed) {
            return false;
        }
        let (first, last, calls) = self.window;
        self.window = (first.min(time), last.max(time), calls + 1);
        if calls == self.limits.burst / 10 {
            self.peak = self.peak.max(calls * SECOND / (last - first).max(1));
            self.window = (Time::MAX, 0, 0);
        }
        let interval = SECOND / self.limits.sustained;
        self.paid_until = self.paid_until.max(time).saturating_add(interval);
        if self.paid_until - time > self.limits.burst * interval {
            self.hooked.too_hot.store(true, Relaxed);
        }
        true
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
    use crate::hooks::Shared;

    fn admitted(calls: u64, interval_ns: u64) -> u64 {
        let mut timed = Timed::new(
            Shared::default().add_function("f"),
            &UPROBES,
            &mut Writer::new(),
        );
        (0..calls)
            .filter(|call| timed.admit(SECOND + call * interval_ns))
            .count() as u64
    }

    #[test]
    fn only_a_lasting_excess_removes_the_hook() {
        assert_eq!(admitted(1_000_000, 50_000), 1_000_000);
        assert_eq!(admitted(200_000, 10), 200_000);
        assert!((400_000..400_010).contains(&admitted(1_000_000, 25_000)));
    }
}

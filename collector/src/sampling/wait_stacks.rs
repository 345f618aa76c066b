//! Keeps the stacks that the scheduler's tracepoints copy, at each wait and wake-up, to their budget.

use std::sync::Arc;

use orbit_capture::{Level, Time};
use orbit_shared_mem::now_ns;

use super::SOURCE;
use super::kernel_coverage::KernelCoverage;
use super::plan;
use crate::Context;
use crate::perf::{PerfData, PerfRecord, PerfSession};
use crate::rate_limit::RateLimiter;
use crate::thinning::{ThinnedSource, Thinning};

/// The most that the kernel may copy each second, even in a hitch.
const STACKS_A_SECOND: u64 = 2000;
/// The CPU time that one takes to copy and to unwind.
const STACK_COST_NS: u64 = 12_000;
/// A new thread takes some 30 µs longer to start if it inherits the tracepoints, even when they are
/// off. They are closed for good once ordinary frames have started so many threads in so long.
const MOST_BIRTHS: u32 = 300;
const BIRTHS_PERIOD_NS: u64 = 300_000_000;

pub(super) struct WaitStackBudget {
    context: Context,
    coverage: Arc<KernelCoverage>,
    /// The session's indices of the tracepoints. Empty if there are none.
    events: Vec<usize>,
    stacks: RateLimiter,
    is_paused: bool,
    thinning: Thinning,
    births: u32,
    births_since: Time,
}

impl WaitStackBudget {
    pub(super) fn new(
        context: &Context,
        events: Vec<usize>,
        coverage: Arc<KernelCoverage>,
    ) -> Self {
        coverage.set_copies_waits((!events.is_empty()).then(now_ns));
        Self {
            context: context.clone(),
            coverage,
            events,
            stacks: RateLimiter::per_second(STACKS_A_SECOND),
            is_paused: false,
            thinning: Thinning::new(context, ThinnedSource::WaitStacks),
            births: 0,
            births_since: 0,
        }
    }

    pub(super) fn count(&mut self, record: &PerfRecord<'_>) {
        match (record.buffer, record.data) {
            (plan::WAITS, PerfData::Sample(_)) => {
                self.stacks.spend(record.time);
                self.thinning.spend(STACK_COST_NS);
            }
            (_, PerfData::Fork { .. }) => self.births += 1,
            _ => {}
        }
    }

    /// Turns the tracepoints on or off, once the session has been drained up to `until`.
    pub(super) fn steer(&mut self, session: &mut PerfSession, until: Time) {
        if self.events.is_empty() {
            return;
        }
        if self.has_too_many_births(until) {
            self.thinning.report(until);
            self.events.drain(..).for_each(|event| session.close(event));
            let message = "the game starts threads all the time, which the stacks of short waits and \
                           of wake-ups would slow, so they are left out; --overhead 100 records them";
            self.context.notice(Level::Info, SOURCE, message);
            return self.coverage.set_copies_waits(None);
        }
        let switched = self.thinning.decide(now_ns());
        if let Some(is_on) = switched {
            (self.events.iter()).for_each(|&event| session.set_enabled(event, is_on));
        }
        // Resuming only with some savings keeps a wait together with its wake-up.
        let reserve = if self.is_paused { 0.2 } else { 0.0 };
        let is_paused = self.stacks.fullness(until) <= reserve;
        if std::mem::replace(&mut self.is_paused, is_paused) != is_paused {
            session.pause(plan::WAITS, is_paused);
        } else if switched.is_none() {
            return;
        }
        let is_copying = self.thinning.is_on() && !is_paused;
        self.coverage.set_copies_waits(is_copying.then(now_ns));
    }

    fn has_too_many_births(&mut self, now: Time) -> bool {
        if now < self.births_since + BIRTHS_PERIOD_NS {
            return false;
        }
        let during = std::mem::replace(&mut self.births_since, now)..now;
        std::mem::take(&mut self.births) > MOST_BIRTHS
            && self.context.options.overhead_percent() < 100
            && self.context.pace.typical_frame().is_some()
            && !self.context.pace.was_late_during(&during)
    }

    pub(super) fn finish(mut self) {
        self.thinning.report(now_ns());
    }
}

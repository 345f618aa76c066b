//! Keeps the stacks that the scheduler's tracepoints copy, at each wait and wake-up, to their budget.

use std::sync::Arc;

use orbit_capture::{Level, Time};
use orbit_process::machine;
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
/// The tracepoints cost something even when they are off: a new thread takes some 30 µs longer to
/// start, and each wake-up looks through the events of the thread that it wakes. They are closed for
/// good once ordinary frames have, within the period, started so many threads, or had so many waits
/// and wake-ups on each core. Hardly any of those would get a stack anyway.
const MOST_BIRTHS: u64 = 300;
const MOST_WAITS_A_CORE: u64 = 4000;
const CHURN_PERIOD_NS: u64 = 300_000_000;

/// What the game's threads have done lately.
#[derive(Default)]
struct Churn {
    since: Time,
    births: u64,
    waits: u64,
}

pub(super) struct WaitStackBudget {
    context: Context,
    coverage: Arc<KernelCoverage>,
    /// The session's indices of the tracepoints. Empty if there are none.
    events: Vec<usize>,
    stacks: RateLimiter,
    is_paused: bool,
    thinning: Thinning,
    churn: Churn,
    most_waits: u64,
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
            churn: Churn::default(),
            most_waits: MOST_WAITS_A_CORE * machine::online_cpus().len() as u64,
        }
    }

    pub(super) fn count(&mut self, record: &PerfRecord<'_>) {
        match (record.buffer, record.data) {
            (plan::WAITS, PerfData::Sample(_)) => {
                self.stacks.spend(record.time);
                self.thinning.spend(STACK_COST_NS);
                self.churn.waits += 1;
            }
            (plan::WAITS, PerfData::Lost { count, .. }) => self.churn.waits += count,
            (_, PerfData::Fork { .. }) => self.churn.births += 1,
            _ => {}
        }
    }

    /// Turns the tracepoints on or off, once the session has been drained up to `until`.
    pub(super) fn steer(&mut self, session: &mut PerfSession, until: Time) {
        if self.events.is_empty() {
            return;
        }
        if self.has_too_much_churn(until) {
            self.thinning.report(until);
            self.events.drain(..).for_each(|event| session.close(event));
            let message = "the game starts or wakes threads all the time, which the stacks of short \
                           waits and of wake-ups would slow, so they are left out; --overhead 100 \
                           records them";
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

    fn has_too_much_churn(&mut self, now: Time) -> bool {
        if now < self.churn.since + CHURN_PERIOD_NS {
            return false;
        }
        let churn = std::mem::take(&mut self.churn);
        self.churn.since = now;
        (churn.births > MOST_BIRTHS || churn.waits > self.most_waits)
            && self.context.options.overhead_percent() < 100
            && self.context.pace.typical_frame().is_some()
            && !self.context.pace.was_late_during(&(churn.since..now))
    }

    pub(super) fn finish(mut self) {
        self.thinning.report(now_ns());
    }
}

#[cfg(test)]
mod tests {
    use orbit_process::ThreadDir;

    use super::*;
    use crate::{Options, Target};

    const MS: u64 = 1_000_000;

    #[test]
    fn a_flood_of_waits_ends_the_tracepoints_unless_it_came_in_a_hitch() {
        let is_too_much = |times_the_limit: f64, has_hitch: bool| {
            let context = Context::new(Target::Running(1), Options::default(), &[]);
            for ms in (5..300).step_by(5) {
                if !(has_hitch && (200..250).contains(&ms)) {
                    (context.pace).presented(ThreadDir { pid: 1, tid: 1 }, 1, ms * MS);
                }
                context.pace.check(ms * MS);
            }
            let mut budget = WaitStackBudget::new(&context, vec![0], Arc::default());
            budget.churn.waits = (times_the_limit * budget.most_waits as f64) as u64;
            budget.has_too_much_churn(CHURN_PERIOD_NS)
        };
        assert!(is_too_much(1.5, false));
        assert!(!is_too_much(1.5, true));
        assert!(!is_too_much(0.5, false));
    }
}

//! How often the threads are polled, and which of their waits are looked at.

use std::cmp::Reverse;
use std::sync::Arc;

use orbit_capture::Time;

use super::threads::{WatchedThread, WatchedThreads};
use crate::Context;
use crate::pace::{FramePace, OverdueFrame};
use crate::rate_limit::RateLimiter;

const MS: u64 = 1_000_000;

/// After this long, all that an overdue frame has to show has been seen, and polls slow down.
const CLOSE_WATCH: u64 = 300 * MS;
/// The frames after a late one are those that `explain` compares it with.
const AFTER_LATE_FRAME: u64 = 300 * MS;
const LONGEST_PAUSE: u64 = 100 * MS;
/// Blocking this often between two polls is a burst of short waits, as when a large file is read.
const BURST_OF_WAITS: u64 = 3;

/// Looks a second: while a frame is overdue, at waits that are long for their thread, and at others.
const URGENT_LOOKS: u64 = 4000;
const UNUSUAL_LOOKS: u64 = 400;
const ROUTINE_LOOKS_FOR_EACH_PERCENT: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attention {
    Overdue(OverdueFrame),
    AfterLateFrame,
    Ordinary,
    /// The game shows no frames, so any wait may matter.
    Unpaced,
}

pub(super) struct WatchSchedule {
    pace: Arc<FramePace>,
    overhead_percent: u64,
    /// Whether the polls are all that there is to make thread states of.
    makes_states: bool,
    /// The CPU time of a round of ordinary frames, smoothed.
    ordinary_cost: u64,
    urgent: RateLimiter,
    unusual: RateLimiter,
    routine: RateLimiter,
}

impl WatchSchedule {
    pub(super) fn new(context: &Context, makes_states: bool) -> Self {
        let overhead_percent = u64::from(context.options.overhead_percent()).clamp(1, 8);
        Self {
            pace: context.pace.clone(),
            overhead_percent,
            makes_states,
            ordinary_cost: 0,
            urgent: RateLimiter::per_second(URGENT_LOOKS),
            unusual: RateLimiter::per_second(UNUSUAL_LOOKS),
            routine: RateLimiter::per_second(ROUTINE_LOOKS_FOR_EACH_PERCENT * overhead_percent),
        }
    }

    pub(super) fn attention(&self, now: Time) -> Attention {
        let lately = now.saturating_sub(AFTER_LATE_FRAME)..now;
        match (self.pace.overdue(), self.pace.typical_frame()) {
            (Some(frame), _) => Attention::Overdue(frame),
            (None, None) => Attention::Unpaced,
            _ if self.pace.was_late_during(&lately) => Attention::AfterLateFrame,
            _ => Attention::Ordinary,
        }
    }

    /// How long to sleep after a round that took `cost` of CPU time. With many threads a round takes
    /// longer, and the pause grows so that the share of a core stays the same. If the kernel copies
    /// the stacks of waits, ordinary frames have little more to show.
    pub(super) fn pause(&mut self, attention: Attention, cost: u64, has_wait_stacks: bool) -> u64 {
        if let Attention::Overdue(frame) = attention {
            let is_fresh = orbit_shared_mem::now_ns() < frame.since + CLOSE_WATCH;
            let (shortest, times_cost) = if is_fresh { (MS, 5) } else { (4 * MS, 25) };
            return (times_cost * cost).clamp(shortest, LONGEST_PAUSE);
        }
        self.ordinary_cost = (7 * self.ordinary_cost + cost) / 8;
        // The shortest pause, and the thousandths of a core that the polls may take.
        let (shortest, thousandths) = match attention {
            Attention::Unpaced => (4 * MS, 20),
            _ if self.makes_states => (4 * MS, 5 * self.overhead_percent + 5),
            Attention::AfterLateFrame => (8 * MS, 2 * self.overhead_percent + 3),
            _ if has_wait_stacks => (8 * MS, 2),
            _ => (8 * MS, self.overhead_percent + 1),
        };
        (self.ordinary_cost * 1000 / thousandths).clamp(shortest, LONGEST_PAUSE)
    }

    /// The threads to look at now, in order.
    pub(super) fn choose(
        &mut self,
        attention: Attention,
        threads: &WatchedThreads,
        now: Time,
    ) -> Vec<u32> {
        let mut waiting = Vec::from_iter(threads.iter().filter(|it| it.is_worth_a_look(now)));
        if let Attention::Overdue(frame) = attention {
            // The chain behind the frame's thread is made of threads that usually work hard. Idle
            // workers come last, since their waits go on and say little.
            waiting.sort_by_key(|it| (it.dir != frame.thread, Reverse(it.load)));
        } else {
            waiting.sort_by_key(|it| it.looked_at);
        }
        let mut is_chosen = |thread: &WatchedThread| {
            let is_long = now - thread.ran_before > thread.usual_quiet / 4 * 5;
            let is_burst = thread.change.is_some_and(|it| it.runs >= BURST_OF_WAITS);
            let (budget, reserve) = match attention {
                Attention::Overdue(_) => (&mut self.urgent, 0.0),
                _ if is_long || is_burst && thread.reads_files => (&mut self.unusual, 0.0),
                Attention::Unpaced if is_burst || thread.change.is_none() => {
                    (&mut self.unusual, 0.5)
                }
                Attention::AfterLateFrame => (&mut self.unusual, 0.5),
                _ => (&mut self.routine, 0.0),
            };
            let is_affordable = budget.fullness(now) > reserve;
            if is_affordable {
                budget.spend(now);
            }
            is_affordable
        };
        let chosen = waiting.into_iter().filter(|thread| is_chosen(thread));
        chosen.map(|thread| thread.dir.tid).collect()
    }
}

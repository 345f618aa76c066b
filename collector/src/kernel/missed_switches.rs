//! Finds the context switches for which `sched_switch` has no record.
//!
//! Some kernels give perf nothing while certain tasks run, not even the switch away from them. The
//! next thread's own context-switch record still says when it got the core. Those records double
//! the cost of a switch, so they are off while switches are frequent: a missing one then leaves a
//! gap of microseconds.

use orbit_shared_mem::now_ns;

use crate::perf::{PerfEvent, PerfEventKind, PerfSession};

/// The check is turned off above this many tracepoint records a second, and on again below half of
/// it.
const BUSY_RATE: u64 = 100_000;
const SHORTEST_WINDOW_NS: u64 = 10_000_000;
/// What perf gives as the id of a task that was reaped.
const REAPED: u32 = u32::MAX;

pub(super) struct MissedSwitchDetector {
    event: usize,
    is_on: bool,
    is_paused: bool,
    /// For each core, the thread that the last switch-out record named as the next to run.
    announced: Vec<Option<u32>>,
    samples: u64,
    counted_since: u64,
}

impl MissedSwitchDetector {
    /// Adds its event to `events`, which must be those of the session's first buffer.
    pub(super) fn add_to(events: &mut Vec<PerfEvent>) -> Self {
        events.push(PerfEvent {
            switches: true,
            ..PerfEvent::new(PerfEventKind::Dummy)
        });
        Self {
            event: events.len() - 1,
            is_on: true,
            is_paused: false,
            announced: Vec::new(),
            samples: 0,
            counted_since: now_ns(),
        }
    }

    pub(super) fn count_sample(&mut self) {
        self.samples += 1;
    }

    /// Whether `tid` takes a core that was not last given to it.
    pub(super) fn skips_a_switch(&mut self, cpu: u32, tid: u32, is_out: bool, other: u32) -> bool {
        let cpu = cpu as usize;
        self.announced
            .resize(self.announced.len().max(cpu + 1), None);
        let announced = std::mem::replace(&mut self.announced[cpu], is_out.then_some(other));
        !is_out && announced.is_none_or(|next| next != tid && next != REAPED && tid != REAPED)
    }

    /// Turns the check on or off, together with the tracepoints.
    pub(super) fn set_enabled(&mut self, session: &mut PerfSession, is_on: bool) {
        (self.is_on, self.is_paused) = (is_on, !is_on);
        self.announced.clear();
        session.set_enabled(self.event, is_on);
    }

    pub(super) fn steer(&mut self, session: &mut PerfSession) {
        let now = now_ns();
        if self.is_paused || now - self.counted_since < SHORTEST_WINDOW_NS {
            return;
        }
        let rate = self.samples * 1_000_000_000 / (now - self.counted_since);
        (self.samples, self.counted_since) = (0, now);
        let is_wanted = rate < if self.is_on { BUSY_RATE } else { BUSY_RATE / 2 };
        if is_wanted != self.is_on {
            self.is_on = is_wanted;
            session.set_enabled(self.event, is_wanted);
        }
    }
}

//! Finds out from the scheduler's statistics since when a thread has been asleep.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use orbit_process::{ThreadDir, machine};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};

/// One sleep of a thread, from when it blocked until it next runs.
pub(super) struct ThreadSleep {
    /// How many times the thread has blocked, which tells this sleep from the next.
    pub number: u64,
    cpu: usize,
    /// When the thread last ran, on the scheduler's clock of that CPU.
    last_ran: Duration,
}

impl ThreadSleep {
    /// `None` if the thread is awake, or the kernel keeps no such statistics.
    pub(super) fn of(thread: ThreadDir) -> Option<Self> {
        let (number, last_ran) = statistics(&thread.path("sched"))?;
        let stat = thread.stat()?;
        // The kernel clears the time when it moves a thread to another CPU.
        (stat.state == 'S' && !last_ran.is_zero()).then_some(Self {
            number,
            cpu: stat.processor?.try_into().ok()?,
            last_ran,
        })
    }

    /// Whether the thread, which we have now stopped, was still in this sleep when we did.
    pub(super) fn lasted_until_stop(&self, thread: ThreadDir) -> bool {
        statistics(&thread.path("sched")).is_some_and(|(number, _)| number == self.number + 1)
    }

    /// When it began, or a little later, so that a deadline counted from it is never early.
    ///
    /// The scheduler's clock leaves out interrupts and the time that a hypervisor takes, so it
    /// differs between CPUs. To read it, the calling thread visits the sleeper's CPU.
    pub(super) fn began(&self) -> Option<Instant> {
        let (before, mut only) = (sched_getaffinity(None).ok()?, CpuSet::new());
        only.set(Some(self.cpu).filter(|&cpu| cpu < CpuSet::MAX_CPU)?);
        sched_setaffinity(None, &only).ok()?;
        // Asking for our CPU time brings our own statistics up to date.
        _ = clock_gettime(ClockId::ThreadCPUTime);
        let (own, now) = (
            statistics(&machine::path("thread-self/sched")),
            Instant::now(),
        );
        _ = sched_setaffinity(None, &before);
        let asleep = own?.1.checked_sub(self.last_ran)?;
        // NTP may slow the clock of timeouts by up to 500 parts in a million.
        now.checked_sub(asleep - asleep / 2000)
    }
}

/// How many times a thread has blocked, and when it last ran, from its `sched` file.
fn statistics(file: &Path) -> Option<(u64, Duration)> {
    let text = fs::read(file).ok()?;
    let text = String::from_utf8_lossy(&text);
    // From the end, since the first line has the thread's name, which can be anything.
    let value = |key: &str| {
        let mut pairs = text.lines().rev().filter_map(|line| line.split_once(':'));
        Some(pairs.find(|(name, _)| name.trim() == key)?.1.trim())
    };
    let milliseconds: f64 = value("se.exec_start")?.parse().ok()?;
    let last_ran = Duration::try_from_secs_f64(milliseconds / 1000.0).ok()?;
    Some((value("nr_voluntary_switches")?.parse().ok()?, last_ran))
}

//! Watches what the game competes with: other processes, its cgroups' limits, and whatever stops it.
//!
//! All of it is read at a slow rate, which shows what is usual. A hog may live for only as long as
//! one late frame, so processes are also scanned while a frame is overdue, and once more after it.

use std::time::Duration;

use orbit_capture::Time;
use orbit_process::{MountInfo, ProcessDir, ThreadDir, machine};
use orbit_shared_mem::now_ns;
use rustix::time::{ClockId, clock_gettime};

use super::game::{GameState, presenting_thread};
use super::polling::{MS, Polled, ReadSchedule, SECOND};
use super::pressure::{CgroupLimits, PressureSensors};
use super::processes::{ProcessScanner, ScanRequest};
use super::stops::StopWatcher;
use crate::{Context, Stop, wake_promptly};

const PRESSURE_PERIOD: u64 = 250 * MS;
const SCAN_PERIOD: u64 = SECOND;
/// How often to look for a move to another cgroup, or for a new limit.
const LIMITS_PERIOD: u64 = SECOND;
/// The least time between two looks during one overdue frame. Later it is half the frame's age.
const SHORTEST_PAUSE: u64 = 10 * MS;
/// Looks at late frames may take one part in this many of a core, and may save up for this long.
const LOOK_COST_FACTOR: u64 = 200;
const LOOK_SAVINGS: u64 = 10 * SECOND;

struct ContentionWatcher<'a> {
    context: &'a Context,
    state: &'a GameState,
    pressure: Polled<PressureSensors>,
    mounts: Vec<MountInfo>,
    limits_schedule: ReadSchedule,
    scanner: ProcessScanner,
    scan_schedule: ReadSchedule,
    stops: StopWatcher,
    /// Whether a frame was overdue at the last extra look.
    was_overdue: bool,
    /// The extra looks so far have used up the budget until then.
    looks_paid_until: Time,
}

pub(super) fn run(context: &Context, state: &GameState, stop: &Stop) {
    // A hog that keeps the game from its core would keep this thread from it too.
    wake_promptly();
    let doorbell = context.pace.doorbell().ok();
    let (mut watcher, mut game) = (None, None);
    while !stop.is_requested() {
        let overdue = context.pace.overdue();
        game = (overdue.map(|it| it.thread))
            .or_else(|| presenting_thread(context))
            .or(game);
        if let Some(game) = game {
            let watcher = watcher.get_or_insert_with(|| ContentionWatcher::new(context, state));
            watcher.step(game, overdue.is_some());
        }
        let pause = match overdue {
            Some(frame) => (now_ns().saturating_sub(frame.since) / 2).max(SHORTEST_PAUSE),
            None => PRESSURE_PERIOD,
        };
        let pause = Duration::from_nanos(pause.min(PRESSURE_PERIOD));
        match &doorbell {
            Some(doorbell) => doorbell.wait_with(state.end(), pause),
            None => _ = stop.sleep(pause),
        }
    }
    if let Some((mut watcher, game)) = watcher.zip(game) {
        watcher.pressure.read_now(&context.writer);
        watcher.scan(game, true);
    }
}

impl<'a> ContentionWatcher<'a> {
    fn new(context: &'a Context, state: &'a GameState) -> Self {
        Self {
            context,
            state,
            pressure: Polled::every(PRESSURE_PERIOD, PressureSensors::open()),
            mounts: machine::own_mounts(),
            limits_schedule: ReadSchedule::every(LIMITS_PERIOD),
            scanner: ProcessScanner::new(),
            scan_schedule: ReadSchedule::every(SCAN_PERIOD),
            stops: StopWatcher::default(),
            was_overdue: false,
            looks_paid_until: 0,
        }
    }

    fn step(&mut self, game: ThreadDir, is_overdue: bool) {
        let (context, now) = (self.context, now_ns());
        // If we had no core ourselves, a late frame may be over before we hear of it.
        let was_late = is_overdue
            || context
                .pace
                .was_late_during(&(self.scanner.last_scan()..now));
        if was_late && self.looks_paid_until <= now {
            let started = own_cpu_time();
            self.scan(game, true);
            // Readings at both ends of a late frame tell what happened in it from what came around it.
            if std::mem::replace(&mut self.was_overdue, is_overdue) != is_overdue || !is_overdue {
                self.find_limits(game.pid);
                self.pressure.read_now(&context.writer);
            }
            let price = (own_cpu_time() - started) * LOOK_COST_FACTOR;
            self.looks_paid_until =
                self.looks_paid_until.max(now.saturating_sub(LOOK_SAVINGS)) + price;
        } else if self.scan_schedule.is_due(now) {
            let started = own_cpu_time();
            self.scan(game, false);
            self.scan_schedule
                .was_read(&(now..now + (own_cpu_time() - started)));
        }
        if self.limits_schedule.is_due(now) {
            let started = own_cpu_time();
            self.find_limits(game.pid);
            self.limits_schedule
                .was_read(&(now..now + (own_cpu_time() - started)));
        }
        self.pressure.poll(&context.writer);
    }

    fn scan(&mut self, game: ThreadDir, is_urgent: bool) {
        self.stops.look(game, &self.context.writer);
        let gpu = self.state.gpu_address();
        let request = ScanRequest {
            game: game.pid,
            gpu: gpu.as_deref(),
            is_urgent,
        };
        self.scanner.scan(&request, &self.context.writer);
    }

    fn find_limits(&mut self, pid: u32) {
        let groups = ProcessDir::new(pid).cgroups();
        if groups.is_empty() {
            return;
        }
        let limits = CgroupLimits::find(&groups, &self.mounts);
        if !limits.is_same_as(&self.pressure.group.limits) {
            limits.state_facts(&mut self.context.writer.lock());
            // Another cgroup's totals do not carry on from this one's.
            self.pressure = Polled::every(PRESSURE_PERIOD, PressureSensors::open());
        }
        self.pressure.group.limits = limits;
    }
}

/// These reads take no lock that the game needs, so only their CPU time counts, and not the time
/// for which a crowded machine kept us waiting.
fn own_cpu_time() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}

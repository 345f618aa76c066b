//! Reads the hardware's sensors and the game's set-up. Any of that may block in a driver or in
//! firmware, so it has a thread of its own.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use orbit_capture::{Holdup, HoldupKind, NameId, TrackKind, setup_facts};
use orbit_shared_mem::now_ns;

use super::cpu::{CpuClocks, PowerLimits, PowerSettings};
use super::game::{GameState, presenting_thread};
use super::gpu::GameGpu;
use super::polling::{MS, Polled, ReadSchedule, SECOND};
use super::setup;
use crate::{Context, Stop};

const CLOCK_PERIOD: u64 = 250 * MS;
const POWER_PERIOD: u64 = SECOND;
/// How often to look whether the game has begun to show frames. A short run has a set-up too.
const WAITING_PERIOD: u64 = 50 * MS;
/// After this long without a frame, the recorded program is probably no game.
const EAGER_WAITING: u64 = 10 * SECOND;
/// A reading of the GPU's sensors that takes this long is recorded, since the game may feel it.
const SLOW_READ: u64 = 2 * MS;

struct HardwareWatcher {
    clocks: Polled<CpuClocks>,
    limits: Polled<PowerLimits>,
    settings: PowerSettings,
    settings_schedule: ReadSchedule,
    /// The processes whose set-up has been described, each with the name of its device.
    described: BTreeSet<(u32, Option<String>)>,
    gpu: Option<Polled<GameGpu>>,
}

pub(super) fn run(context: &Context, state: &GameState, stop: &Stop) {
    let (sys, started, mut watcher) = (Path::new("/sys"), now_ns(), None);
    loop {
        if let Some(thread) = presenting_thread(context) {
            let watcher = watcher.get_or_insert_with(|| HardwareWatcher::new(sys));
            watcher.follow_game(sys, thread.pid, context, state);
            watcher.poll(context);
        }
        let is_eager = watcher.is_none() && now_ns() < started + EAGER_WAITING;
        let pause = if is_eager {
            WAITING_PERIOD
        } else {
            CLOCK_PERIOD
        };
        if stop.sleep(Duration::from_nanos(pause)) {
            return state.announce_end();
        }
    }
}

impl HardwareWatcher {
    fn new(sys: &Path) -> Self {
        Self {
            clocks: Polled::every(CLOCK_PERIOD, CpuClocks::open(sys)),
            limits: Polled::every(POWER_PERIOD, PowerLimits::open(sys)),
            settings: PowerSettings::new(sys),
            settings_schedule: ReadSchedule::every(POWER_PERIOD),
            described: BTreeSet::new(),
            gpu: None,
        }
    }

    /// A launcher may show frames before the game does, and with another device.
    fn follow_game(&mut self, sys: &Path, pid: u32, context: &Context, state: &GameState) {
        let device = (context.writer.lock().stated_fact(setup_facts::GPU)).map(str::to_owned);
        if !self.described.insert((pid, device.clone())) {
            return;
        }
        setup::describe(pid, device.as_deref(), &context.writer);
        let gpu = device.and_then(|it| GameGpu::find(sys, pid, &it, &context.writer));
        state.set_gpu_address(gpu.as_ref().map(GameGpu::address));
        self.gpu = gpu.map(|gpu| Polled::every(CLOCK_PERIOD, gpu));
    }

    fn poll(&mut self, context: &Context) {
        let writer = &context.writer;
        self.clocks.poll(writer);
        self.limits.poll(writer);
        let now = now_ns();
        if self.settings_schedule.is_due(now) {
            self.settings.write_changes(now, writer);
            self.settings_schedule.was_read(&(now..now_ns()));
        }
        let read = self.gpu.as_mut().and_then(|gpu| gpu.poll(writer));
        if let Some(read) = read.filter(|it| it.end - it.start >= SLOW_READ) {
            let mut out = writer.lock();
            let track = out.track(TrackKind::Holdups, 0, 0, "");
            let (kind, by) = (HoldupKind::SensorRead, NameId::NONE);
            out.push(
                track,
                Holdup {
                    start: read.start,
                    end: read.end,
                    kind,
                    by,
                },
            );
        }
    }
}

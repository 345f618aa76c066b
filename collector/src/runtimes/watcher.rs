//! The thread that follows one process's runtime. What it reads there has no history, so it must
//! look often, however late the samples are unwound.

use std::sync::Arc;
use std::time::Duration;

use orbit_capture::{GcPause, JitCompile, Level, Time, TrackKind};
use orbit_process::ProcessDir;
use orbit_shared_mem::now_ns;
use orbit_symbols::hotspot::JvmPauses;
use orbit_symbols::jit::{PerfMap, PerfMapEntry};
use orbit_symbols::{Access, Image};

use super::{Runtime, SOURCE, dotnet};
use crate::worker::Stop;
use crate::{Context, Target};

/// Shorter than the time between two collections of all but the most wasteful games.
const PERIOD: Duration = Duration::from_millis(25);
/// A runtime has started after so many periods, even on a busy machine.
const STARTUP_PERIODS: u32 = 200;
/// Of the methods that appear in one period, only so many of the largest are noted.
const MOST_COMPILES_A_PERIOD: usize = 256;

pub(super) struct RuntimeWatcher {
    pub(super) runtime: Runtime,
    pub(super) pid: u32,
    pub(super) access: Access,
    /// The runtime's own module, and its load bias.
    pub(super) library: (Arc<Image>, u64),
    /// Whether its perf map is written at Orbit's request, and so is to be removed.
    pub(super) is_map_ours: bool,
}

impl RuntimeWatcher {
    pub(super) fn run(self, context: &Context, stop: &Stop) {
        match self.runtime {
            Runtime::Jvm => self.follow_pauses(context, stop),
            Runtime::Mono | Runtime::DotNet => self.follow_map(context, stop),
        }
    }

    /// Calls `look` with the number of each period, until the process or the recording has ended.
    fn every_period(&self, stop: &Stop, mut look: impl FnMut(u32)) {
        const PERIODS_BETWEEN_CHECKS: u32 = 40;
        let process = ProcessDir::new(self.pid).identity();
        let mut is_last = false;
        for period in 0..u32::MAX {
            look(period);
            let has_exited = || !process.is_some_and(|it| it.is_running());
            if is_last || period % PERIODS_BETWEEN_CHECKS == 0 && has_exited() {
                return;
            }
            is_last = stop.sleep(PERIOD);
        }
    }

    fn follow_pauses(&self, context: &Context, stop: &Stop) {
        let (began, mut counters) = (now_ns(), None);
        self.every_period(stop, |period| {
            // Reading the JVM's tables takes some milliseconds.
            if counters.is_none() && period.is_power_of_two() && period < 2 * STARTUP_PERIODS {
                counters = JvmPauses::open(&self.access, &self.library.0, self.library.1);
            }
            let pauses = counters.iter_mut().flat_map(JvmPauses::poll);
            for pause in pauses.filter(|it| (began..=now_ns()).contains(&it.range.end)) {
                let mut writer = context.writer.lock();
                let event = GcPause {
                    start: pause.range.start.max(began),
                    end: pause.range.end,
                    collector: writer.name(&pause.collector),
                    reason: writer.name(&pause.reason),
                    exact: true,
                };
                let track = writer.track(TrackKind::GcPauses, self.pid, 0, "GC pauses");
                writer.push(track, event);
                if pause.missed > 0 {
                    let message = "some collections of the JVM came so close together that the \
                                   track of pauses has only the last of them";
                    writer.notice(Level::Info, SOURCE, message);
                }
            }
        });
    }

    fn follow_map(mut self, context: &Context, stop: &Stop) {
        let mut map = PerfMap::new(&self.access);
        let is_attached = matches!(context.target, Target::Running(_));
        let mut switch = None;
        if is_attached && self.runtime == Runtime::DotNet && !map.exists(&self.access) {
            switch = dotnet::PerfMapSwitch::turn_on(self.pid, &self.access);
            self.is_map_ours = switch.is_some();
        }
        // What is in the map when we attach was compiled before the recording.
        let mut last_look = (!is_attached).then_some(0);
        self.every_period(stop, |period| {
            let (before, mut methods) = (now_ns(), Vec::new());
            map.read(&self.access, |entry| {
                if last_look.is_some() && !entry.is_optimised_later() {
                    methods.push(compiled(&entry));
                }
            });
            if let Some(after) = last_look.replace(before) {
                self.note_compiles(context, methods, after);
            }
            if period == if is_attached { 0 } else { STARTUP_PERIODS } && !map.exists(&self.access)
            {
                context.notice(Level::Warning, SOURCE, self.why_no_names(is_attached));
            }
        });
        // The samples are named from the map until the very end.
        while !stop.sleep(Duration::from_secs(3600)) {}
        drop(switch);
        if self.is_map_ours {
            map.remove(&self.access);
        }
    }

    fn note_compiles(&self, context: &Context, mut methods: Vec<(u64, String)>, after: Time) {
        methods.sort_by_key(|(code, _)| std::cmp::Reverse(*code));
        let time = now_ns();
        for (code, name) in methods.into_iter().take(MOST_COMPILES_A_PERIOD) {
            let mut writer = context.writer.lock();
            let event = JitCompile {
                time,
                method: writer.name(&name),
                code,
                after,
            };
            let track = writer.track(TrackKind::JitCompiles, self.pid, 0, "Compiled methods");
            writer.push(track, event);
        }
    }

    fn why_no_names(&self, is_attached: bool) -> &'static str {
        match (self.runtime, is_attached) {
            (Runtime::DotNet, _) => {
                "the methods of .NET have no names, because it writes no perf map; start the game \
                 with `orbit record`, and without DOTNET_EnableDiagnostics=0 or DOTNET_PerfMapEnabled=0"
            }
            (_, true) => {
                "the methods of Mono have no names, because it can be asked for them only when it \
                 starts; start the game with `orbit record`, or with MONO_ENV_OPTIONS=--jitmap"
            }
            (_, false) => {
                "the methods of Mono have no names, because the program that embeds it ignores \
                 MONO_ENV_OPTIONS; its developer can pass --jitmap to mono_jit_parse_options"
            }
        }
    }
}

/// The size of a method's code, and its name.
fn compiled(entry: &PerfMapEntry<'_>) -> (u64, String) {
    (entry.code.end - entry.code.start, entry.name().to_owned())
}

//! What managed runtimes need beyond samples: the JVM, Mono and .NET.
//!
//! Mono and .NET name their methods in a perf map if they are asked to, which is removed afterwards.
//! The JVM is not asked for anything; `orbit_symbols::hotspot` reads its memory. A process with a
//! runtime gets a thread here, which notes when the runtime collects or compiles.

mod dotnet;
mod sampled_pauses;
mod watcher;

use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;

use orbit_process::ProcessDir;
use orbit_symbols::jit::PerfMap;
use orbit_symbols::{Access, Image, MapEntry, hotspot};

pub(crate) use self::sampled_pauses::{PauseFinder, SampledStack};
use self::watcher::RuntimeWatcher;
use crate::{Context, Options, Target, Worker};

const SOURCE: &str = "runtimes";

/// Lists the runtimes that were asked for a map by Orbit, and not by the user.
const ASKED_BY_ORBIT: &str = "ORBIT_JIT_MAPS";

/// A build may start any number of short-lived runtimes.
const MOST_WATCHERS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Runtime {
    Jvm,
    Mono,
    DotNet,
}

impl Runtime {
    fn of(image: &Image) -> Option<Self> {
        match image.name() {
            hotspot::LIBRARY => Some(Self::Jvm),
            "libcoreclr.so" => Some(Self::DotNet),
            name if name.starts_with("lib") && !name.starts_with("libmono") => None,
            // Games often link Mono into an executable of their own.
            _ => image.exports("mono_jit_init_version").then_some(Self::Mono),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Jvm => "JVM",
            Self::Mono => "Mono",
            Self::DotNet => ".NET",
        }
    }
}

/// Asks Mono and .NET, should the program turn out to use them, to write a perf map. `variable`
/// reads the environment that the program would have had.
pub fn prepare_launch(
    options: &Options,
    command: &mut Command,
    variable: impl Fn(&str) -> Option<OsString>,
) {
    const MONO_OPTIONS: &str = "MONO_ENV_OPTIONS";
    const DOTNET_MAP: [&str; 2] = ["DOTNET_PerfMapEnabled", "COMPlus_PerfMapEnabled"];
    /// A perf map, and no jitdump file with a copy of all the code.
    const MAP_ONLY: &str = "3";
    if options.frequency == 0 {
        return;
    }
    let mut asked = Vec::new();
    let mut mono = variable(MONO_OPTIONS).unwrap_or_default();
    if !mono.to_string_lossy().contains("--jitmap") {
        mono.push(if mono.is_empty() {
            "--jitmap"
        } else {
            " --jitmap"
        });
        command.env(MONO_OPTIONS, mono);
        asked.push(Runtime::Mono.name());
    }
    if DOTNET_MAP.iter().all(|name| variable(name).is_none()) {
        command.env(DOTNET_MAP[0], MAP_ONLY);
        asked.push(Runtime::DotNet.name());
    }
    command.env(ASKED_BY_ORBIT, asked.join(","));
}

/// The runtimes of one recording. Dropping it removes their maps, so those must have been read.
#[derive(Default)]
pub(crate) struct Runtimes {
    watchers: Vec<(u32, Worker)>,
    /// The processes that had exited by the time that their runtime was noticed.
    left_behind: Vec<(u32, Access)>,
}

impl Drop for Runtimes {
    fn drop(&mut self) {
        (self.left_behind.iter()).for_each(|(pid, access)| PerfMap::remove_left_by(*pid, access));
    }
}

impl Runtimes {
    /// Takes note of an executable mapping, which may be that of a runtime.
    pub(crate) fn notice(
        &mut self,
        context: &Context,
        (pid, access): (u32, &Access),
        mapping: &MapEntry,
        image: &Arc<Image>,
    ) {
        if self.watchers.iter().any(|(known, _)| *known == pid) {
            return;
        }
        let (Some(runtime), Some(bias)) = (Runtime::of(image), image.load_bias(mapping)) else {
            return;
        };
        let is_map_ours = was_asked_by_orbit(context, pid, runtime);
        if !ProcessDir::new(pid).is_running() {
            // Its map may still be read, if the process was known while it ran.
            self.left_behind
                .extend(is_map_ours.then(|| (pid, access.clone())));
            return;
        }
        if self.watchers.len() >= MOST_WATCHERS {
            (self.watchers).retain(|(pid, _)| ProcessDir::new(*pid).is_running());
        }
        let watcher = RuntimeWatcher {
            runtime,
            pid,
            access: access.clone(),
            library: (image.clone(), bias),
            is_map_ours,
        };
        if self.watchers.len() < MOST_WATCHERS
            && let Ok(worker) = Worker::spawn(context, SOURCE, |it, stop| watcher.run(it, stop))
        {
            self.watchers.push((pid, worker));
        }
    }
}

fn was_asked_by_orbit(context: &Context, pid: u32, runtime: Runtime) -> bool {
    let environment = ProcessDir::new(pid).environment().unwrap_or_default();
    let says_so = |(name, value): &(OsString, OsString)| {
        name == ASKED_BY_ORBIT && value.to_string_lossy().contains(runtime.name())
    };
    // A process that has exited has no environment any more.
    runtime != Runtime::Jvm
        && matches!(context.target, Target::Held(_))
        && (environment.is_empty() || environment.iter().any(says_so))
}

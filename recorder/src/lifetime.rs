//! Decides when a recording ends because its game has exited.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use orbit_collector::rings::games;
use orbit_launch::LaunchedProgram;
use orbit_process::{ProcessDir, ProcessIdentity};

/// A launcher may exit before the game that it started has loaded Vulkan. Its remaining children
/// get this long to turn out to be a game.
const GRACE: Duration = Duration::from_secs(3);

pub(crate) enum RootProcess {
    Launched(LaunchedProgram),
    Attached(ProcessIdentity),
}

/// A recording lasts while its first process runs, or a game that descends from it.
pub(crate) struct RecordingLifetime {
    root: RootProcess,
    root_exited: Option<Instant>,
    surviving_games: Vec<ProcessIdentity>,
}

impl RecordingLifetime {
    pub(crate) fn new(root: RootProcess) -> Self {
        Self {
            root,
            root_exited: None,
            surviving_games: Vec::new(),
        }
    }

    pub(crate) fn is_over(&mut self, descendants: impl FnOnce() -> BTreeSet<u32>) -> bool {
        let root_runs = match &self.root {
            RootProcess::Launched(program) => !program.has_exited(),
            RootProcess::Attached(process) => process.is_running(),
        };
        if root_runs || self.surviving_games.iter().any(|game| game.is_running()) {
            return false;
        }
        let root_exited = *self.root_exited.get_or_insert_with(Instant::now);
        let mut alive = descendants();
        alive.retain(|pid| ProcessDir::new(*pid).is_running());
        if alive.is_empty() {
            return true;
        }
        let games = games().into_iter().filter(|game| alive.contains(&game.pid));
        self.surviving_games = games
            .filter_map(|game| ProcessDir::new(game.pid).identity())
            .collect();
        self.surviving_games.is_empty() && root_exited.elapsed() > GRACE
    }
}

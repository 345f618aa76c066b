//! Finds the process to record.

use orbit_capture::secrets;
use orbit_collector::rings::games;
use orbit_launch::GameId;
use orbit_process::{ProcessDir, ProcessIdentity, other_processes};
use orbit_user::{Error, Result};
use serde::{Deserialize, Serialize};

/// Of a command line, in a list.
const MOST_COMMAND_BYTES: usize = 1024;

/// A process that could be recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessEntry {
    pub pid: u32,
    pub name: String,
    /// The arguments, joined by spaces, with credentials masked.
    pub command: String,
    #[serde(skip_serializing_if = "GameId::is_unknown")]
    pub game: GameId,
    /// The time that it has run so far.
    pub cpu_ns: u64,
    pub has_layer: bool,
    /// Whether a recorder is attached to its layer.
    pub recorded: bool,
    /// False for another user's, unless root asks.
    pub permitted: bool,
}

/// Processes at one moment, by rising id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessList {
    /// `CLOCK_MONOTONIC`, on their machine.
    pub time_ns: u64,
    pub processes: Vec<ProcessEntry>,
}

/// A user's running processes, the oldest first.
pub fn of_user_by_age(uid: u32) -> Vec<ProcessDir> {
    let mut theirs = Vec::from_iter(other_processes().filter(|it| it.owner() == Some(uid)));
    theirs.sort_by_cached_key(|it| it.identity().map_or(u64::MAX, ProcessIdentity::start_ticks));
    theirs
}

/// Every process but the kernel's or, with a name, those that [`named`] finds.
pub fn list(name: Option<&str>) -> ProcessList {
    let processes = name.map_or_else(|| other_processes().collect(), named);
    // Finding games reads every process's descriptors, and `record --name` asks often while it waits.
    let games = if processes.is_empty() {
        Vec::new()
    } else {
        games()
    };
    let us = rustix::process::geteuid();
    let describe = |process: ProcessDir| {
        let game = games.iter().find(|game| game.pid == process.pid);
        let mut command = secrets::command_line(process.arguments());
        command.truncate(command.floor_char_boundary(MOST_COMMAND_BYTES));
        // The kernel's threads have no command line.
        if game.is_none() && command.is_empty() || !process.is_running() {
            return None;
        }
        Some(ProcessEntry {
            pid: process.pid,
            name: game
                .map(|game| game.name.clone())
                .or_else(|| full_name(process))?,
            command,
            game: GameId::of_process(process.pid),
            cpu_ns: process.cpu_time()?.as_nanos() as u64,
            has_layer: game.is_some(),
            recorded: game.is_some_and(|game| game.recorded),
            permitted: us.is_root() || process.owner() == Some(us.as_raw()),
        })
    };
    ProcessList {
        processes: processes.into_iter().filter_map(describe).collect(),
        time_ns: orbit_shared_mem::now_ns(),
    }
}

/// The kernel cuts a name to 15 bytes. The first argument usually has the rest.
fn full_name(process: ProcessDir) -> Option<String> {
    let short = process.name()?;
    let full = (short.len() == 15)
        .then(|| process.program_name())
        .flatten();
    let name = full
        .filter(|full| full.starts_with(&short))
        .unwrap_or(short);
    Some(secrets::mask(&name).into())
}

/// Refuses an id that is not that of a running process.
pub(crate) fn check(pid: u32) -> Result<ProcessIdentity> {
    let process = ProcessDir::new(pid);
    let identity = process.identity().ok_or_else(|| {
        Error::new(format!(
            "there is no process {pid}; `orbit record` without --pid finds the games that have the layer on"
        ))
    })?;
    match process.status().map(|status| status.tgid as u32) {
        Some(owner) if owner == std::process::id() => Err(Error::new(
            "Orbit does not record itself; choose another process",
        )),
        Some(owner) if owner != pid => Err(Error::new(format!(
            "{pid} is a thread; record its process, {owner}"
        ))),
        _ => Ok(identity),
    }
}

fn is_named(process: ProcessDir, wanted: &str) -> bool {
    let wanted = wanted.to_lowercase();
    let same = |name: String| [&wanted, &format!("{wanted}.exe")].contains(&&name.to_lowercase());
    !wanted.is_empty()
        && process
            .program_name()
            .into_iter()
            .chain(process.name())
            .any(same)
}

/// The running processes with this name, in any letter case. If some have the layer on, only those.
fn named(name: &str) -> Vec<ProcessDir> {
    let mut found =
        Vec::from_iter(other_processes().filter(|it| is_named(*it, name) && it.is_running()));
    if found.len() > 1 {
        let games = games();
        let is_game = |process: &ProcessDir| games.iter().any(|game| game.pid == process.pid);
        if found.iter().any(is_game) {
            found.retain(is_game);
        }
    }
    found
}

//! Finds the process to record.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;

use orbit_launch::GameId;
use orbit_process::ProcessDir;
use orbit_user::{Error, Result};
use serde::{Deserialize, Serialize};

pub(crate) use orbit_collector::rings::games;

/// Of a command line, in a list.
const MOST_COMMAND_BYTES: usize = 1024;

/// A process that could be recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessEntry {
    pub pid: u32,
    pub name: String,
    /// The arguments, joined by spaces.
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

/// What `/proc/PID/stat` says of a running process.
struct Stat {
    cpu_ticks: u64,
    birth: u64,
}

impl Stat {
    fn of(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The fields follow a name that may hold anything. The state is the third.
        let fields = Vec::from_iter(stat.rsplit_once(')')?.1.split_whitespace());
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        // A process whose first thread has exited shows as a zombie while its other threads run.
        let is_running = !matches!(*fields.first()?, "Z" | "X") || number(20)? > 1;
        is_running.then_some(Self {
            cpu_ticks: number(14)? + number(15)?,
            birth: number(22)?,
        })
    }
}

/// Every process but this one.
fn others() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| *pid != std::process::id())
}

fn owner(pid: u32) -> Option<u32> {
    Some(fs::metadata(format!("/proc/{pid}")).ok()?.uid())
}

pub fn of_user_by_age(uid: u32) -> Vec<u32> {
    let mut pids = Vec::from_iter(others().filter(|pid| owner(*pid) == Some(uid)));
    pids.sort_by_cached_key(|pid| Stat::of(*pid).map_or(u64::MAX, |stat| stat.birth));
    pids
}

/// Every process but the kernel's or, with a name, those that [`named`] finds.
pub fn list(name: Option<&str>) -> ProcessList {
    let pids = name.map_or_else(|| others().collect(), named);
    // Finding games reads every process's descriptors, and `record --name` asks often while it waits.
    let games = if pids.is_empty() { Vec::new() } else { games() };
    let us = rustix::process::geteuid();
    let tick_ns = 1_000_000_000 / rustix::param::clock_ticks_per_second();
    let describe = |pid: u32| {
        let mut command = Vec::new();
        let file = fs::File::open(ProcessDir::new(pid).path("cmdline")).ok()?;
        file.take(MOST_COMMAND_BYTES as u64)
            .read_to_end(&mut command)
            .ok()?;
        let command = String::from_utf8_lossy(&command);
        let game = games.iter().find(|game| game.pid == pid);
        // The kernel cuts a name to 15 bytes.
        let in_full = |short: String| {
            let file = command
                .split('\0')
                .next()
                .and_then(|path| path.rsplit(['/', '\\']).next());
            file.filter(|file| short.len() == 15 && file.starts_with(&short))
                .map_or(short, str::to_owned)
        };
        (game.is_some() || !command.is_empty()).then_some(ProcessEntry {
            pid,
            name: game
                .map(|game| game.name.clone())
                .or_else(|| ProcessDir::new(pid).name().map(in_full))?,
            command: command.replace('\0', " ").trim_end().to_owned(),
            game: GameId::of_process(pid),
            cpu_ns: Stat::of(pid)?.cpu_ticks.saturating_mul(tick_ns),
            has_layer: game.is_some(),
            recorded: game.is_some_and(|game| game.recorded),
            permitted: us.is_root() || owner(pid) == Some(us.as_raw()),
        })
    };
    ProcessList {
        processes: pids.into_iter().filter_map(describe).collect(),
        time_ns: orbit_shared_mem::now_ns(),
    }
}

/// One process, told apart from a later one with the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pid: u32,
    birth: u64,
}

impl Identity {
    /// `None` if it is not running.
    pub(crate) fn of(pid: u32) -> Option<Self> {
        let birth = Stat::of(pid)?.birth;
        Some(Self { pid, birth })
    }

    pub(crate) fn is_running(self) -> bool {
        Self::of(self.pid) == Some(self)
    }
}

/// Refuses an id that is not that of a running process.
pub(crate) fn check(pid: u32) -> Result<Identity> {
    let identity = Identity::of(pid).ok_or_else(|| {
        Error::new(format!(
            "there is no process {pid}; `orbit record` without --pid finds the games that have the layer on"
        ))
    })?;
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let owner: Option<u32> = status
        .lines()
        .find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
    match owner {
        Some(owner) if owner == std::process::id() => Err(Error::new(
            "Orbit does not record itself; choose another process",
        )),
        Some(owner) if owner != pid => Err(Error::new(format!(
            "{pid} is a thread; record its process, {owner}"
        ))),
        _ => Ok(identity),
    }
}

fn is_named(pid: u32, wanted: &str) -> bool {
    let command = ProcessDir::new(pid).read("cmdline").unwrap_or_default();
    let first_word = command.split(|byte| *byte == 0).next().unwrap_or_default();
    let first_word = String::from_utf8_lossy(first_word);
    let file = first_word.rsplit(['/', '\\']).next().map(str::to_owned);
    let wanted = wanted.to_lowercase();
    let same = |name: String| [&wanted, &format!("{wanted}.exe")].contains(&&name.to_lowercase());
    !wanted.is_empty()
        && file
            .into_iter()
            .chain(ProcessDir::new(pid).name())
            .any(same)
}

/// The running processes with this name, in any letter case. If some have the layer on, only those.
fn named(name: &str) -> Vec<u32> {
    let mut pids =
        Vec::from_iter(others().filter(|pid| is_named(*pid, name) && Identity::of(*pid).is_some()));
    if pids.len() > 1 {
        let games = games();
        let is_game = |pid: &u32| games.iter().any(|game| game.pid == *pid);
        if pids.iter().any(is_game) {
            pids.retain(is_game);
        }
    }
    pids
}

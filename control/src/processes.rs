//! Finds the process to record.

use std::fs;

pub use orbit_collector::rings::{Game, games};

use crate::{Error, Result};

/// The state letter and start time of `/proc/PID/stat`, which follow a name that may hold anything.
fn state_and_birth(pid: u32) -> Option<(char, u64)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    let state = fields.next()?.chars().next()?;
    let threads: u32 = fields.nth(16)?.parse().ok()?;
    let birth = fields.nth(1)?.parse().ok()?;
    // A process whose first thread has exited shows as a zombie while its other threads run.
    Some((if threads > 1 { 'R' } else { state }, birth))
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
        let (state, birth) = state_and_birth(pid)?;
        (!matches!(state, 'Z' | 'X')).then_some(Self { pid, birth })
    }

    pub(crate) fn is_running(self) -> bool {
        Self::of(self.pid) == Some(self)
    }
}

/// The name that the kernel shows for a process.
pub fn name_of(pid: u32) -> Option<String> {
    let name = fs::read(format!("/proc/{pid}/comm")).ok()?;
    Some(
        String::from_utf8_lossy(&name)
            .trim_end_matches('\n')
            .to_owned(),
    )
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
    let command = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let first_word = command.split(|byte| *byte == 0).next().unwrap_or_default();
    let first_word = String::from_utf8_lossy(first_word);
    let file = first_word.rsplit(['/', '\\']).next().map(str::to_owned);
    let wanted = wanted.to_lowercase();
    let same = |name: String| [&wanted, &format!("{wanted}.exe")].contains(&&name.to_lowercase());
    !wanted.is_empty() && file.into_iter().chain(name_of(pid)).any(same)
}

/// The running processes with this name, in any letter case. If some have the layer on, only those.
pub fn named(name: &str) -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut pids: Vec<u32> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|pid| {
            *pid != std::process::id() && is_named(*pid, name) && Identity::of(*pid).is_some()
        })
        .collect();
    if pids.len() > 1 {
        let games = games();
        let is_game = |pid: &u32| games.iter().any(|game| game.pid == *pid);
        if pids.iter().any(is_game) {
            pids.retain(is_game);
        }
    }
    pids
}

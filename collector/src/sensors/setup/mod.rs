//! States facts about how the game was set up. `explain` makes findings of them.

mod libraries;
mod shader_cache;
mod surroundings;

use std::io::{BufRead, BufReader};

use orbit_capture::{SharedWriter, setup_facts};
use orbit_process::{ProcessDir, machine};

use self::surroundings::{Facts, Surroundings};

/// `device` is the name of what process `pid` draws with.
pub(super) fn describe(pid: u32, device: Option<&str>, writer: &SharedWriter) {
    let mut facts = Facts::new();
    if punishes_split_locks() {
        facts.push((setup_facts::SPLIT_LOCK_PENALTY.into(), "on".into()));
    }
    let cores = rustix::process::Pid::from_raw(pid as i32)
        .map(|it| rustix::thread::sched_getaffinity(Some(it)));
    if let Some(Ok(cores)) = cores {
        facts.push((setup_facts::GAME_CORES.into(), cores.count().to_string()));
    }
    if let Some(game) = Surroundings::of(pid) {
        let sync = wine_sync(ProcessDir::new(pid), &game);
        facts.extend(sync.map(|it| (setup_facts::WINE_SYNC.into(), it.into())));
        facts.extend(libraries::injected(&game));
        facts.extend(shader_cache::problems(&game, device.unwrap_or_default()));
    }
    let mut out = writer.lock();
    facts.iter().for_each(|(key, value)| out.fact(key, value));
}

/// The kernel has the setting on every x86 machine, but only some processors can trap split locks.
fn punishes_split_locks() -> bool {
    let traps = || {
        let cpuinfo = BufReader::new(std::fs::File::open(machine::path("cpuinfo")).ok()?);
        let flags = cpuinfo
            .lines()
            .map_while(Result::ok)
            .find(|it| it.starts_with("flags"))?;
        Some(flags.split(' ').any(|it| it == "split_lock_detect"))
    };
    machine::sysctl("kernel.split_lock_mitigate") == Some(1) && traps() == Some(true)
}

/// How a process under Wine waits, by what it holds open. The variables that ask for esync or fsync
/// prove nothing, since a Wine without them ignores those.
fn wine_sync(process: ProcessDir, game: &Surroundings) -> Option<&'static str> {
    game.mapped
        .iter()
        .find(|it| it.ends_with("ntdll.so") || it.ends_with("ntdll.dll.so"))?;
    let open = process
        .descriptors()
        .ok()?
        .filter_map(|it| std::fs::read_link(it).ok());
    let files = Vec::from_iter(open.chain(game.mapped.iter().cloned()));
    let has = |sign: &str| files.iter().any(|it| it.to_string_lossy().contains(sign));
    // The shared memory of the two is `/dev/shm/wine-1a2b-fsync` and the like.
    let signs = [
        ("ntsync", "ntsync"),
        ("-fsync", "fsync"),
        ("-esync", "esync"),
    ];
    let fast = signs.into_iter().find(|(sign, _)| has(sign));
    Some(fast.map_or(setup_facts::WINESERVER, |it| it.1))
}

//! `orbit mark`: says "that was a stutter" to the user's running recordings.

use std::ffi::OsStr;

use anyhow::bail;
use orbit_process::{ProcessDir, other_processes};
use rustix::process::{Pid, Signal, getuid, kill_process};

use crate::text::say;

/// Whether it is an `orbit record` of this user's that is ready for the signal, which would kill one
/// that was still starting.
fn is_recording(process: &ProcessDir, own_name: &OsStr) -> bool {
    let is_orbit = |path: std::path::PathBuf| {
        // The kernel adds this once an upgrade has replaced the file.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        own_name == name.trim_end_matches(" (deleted)")
    };
    let catches_it = |caught: u64| caught >> (Signal::USR1.as_raw() - 1) & 1 != 0;
    process.owner() == Some(getuid().as_raw())
        && process.arguments().get(1).is_some_and(|it| it == "record")
        && process.executable().is_ok_and(is_orbit)
        && process.status().is_some_and(|it| catches_it(it.sigcgt))
}

pub(crate) fn run() -> anyhow::Result<()> {
    let own_path = std::env::current_exe()?;
    let own_name = own_path.file_name().unwrap_or_default();
    let recordings = other_processes().filter(|process| is_recording(process, own_name));
    let pids = recordings.filter_map(|process| Pid::from_raw(process.pid as i32));
    match pids
        .filter(|pid| kill_process(*pid, Signal::USR1).is_ok())
        .count()
    {
        0 => bail!(
            "nothing is being recorded; start the game with `orbit record --flight-recorder 10s -- COMMAND`"
        ),
        1 => say("marked a stutter"),
        count => say(format_args!("marked a stutter in {count} recordings")),
    }
    Ok(())
}

//! The running processes that have the layer on.

use std::fs;
use std::io::Read;
use std::os::fd::AsFd;

use orbit_shared_mem::{Kind, Reader};
use serde::{Deserialize, Serialize};

use super::find::rings_of;

/// A process that has the Vulkan layer on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Game {
    pub pid: u32,
    /// The program's file name; under Wine, that of the `.exe`.
    pub name: String,
    /// The arguments, joined by spaces.
    pub command: String,
    /// Whether a recorder is attached to it.
    pub recorded: bool,
}

/// The games that this user may record, by rising process id.
pub fn games() -> Vec<Game> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut games: Vec<_> = pids
        .filter(|pid| *pid != std::process::id())
        .filter_map(game)
        .collect();
    games.sort_by_key(|game| game.pid);
    games
}

fn game(pid: u32) -> Option<Game> {
    let (_, ring) = rings_of(pid)
        .into_iter()
        .find(|(kind, _)| *kind == Kind::Vulkan)?;
    Some(Game {
        pid,
        name: process_name(pid)?,
        command: strings(pid, "cmdline").join(" "),
        recorded: Reader::describe(ring.file.as_fd()).is_ok_and(|ring| ring.has_reader),
    })
}

/// The zero-separated strings of `/proc/PID/FILE`.
fn strings(pid: u32, file: &str) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let strings = bytes
        .split(|byte| *byte == 0)
        .filter(|string| !string.is_empty());
    strings
        .map(|string| String::from_utf8_lossy(string).into_owned())
        .collect()
}

pub(super) fn thread_name(pid: u32, tid: u32) -> Option<String> {
    let name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
}

/// The `.exe` of a process under Wine, which the kernel's name may cut short or lack.
pub fn windows_name(pid: u32) -> Option<String> {
    name_from_arguments(&strings(pid, "cmdline")).filter(is_exe)
}

fn is_exe(name: &(impl AsRef<str> + ?Sized)) -> bool {
    name.as_ref().to_ascii_lowercase().ends_with(".exe")
}

pub(super) fn process_name(pid: u32) -> Option<String> {
    name_from_arguments(&strings(pid, "cmdline")).or_else(|| thread_name(pid, pid))
}

/// The kernel's name for a process is cut to 15 bytes, and engines often rename their main thread.
fn name_from_arguments(arguments: &[String]) -> Option<String> {
    let file_name = |path: &String| {
        path.rsplit(['/', '\\'])
            .next()
            .unwrap_or_default()
            .to_owned()
    };
    let first = file_name(arguments.first()?);
    let exe = arguments
        .iter()
        .map(file_name)
        .find(is_exe)
        .filter(|_| first.starts_with("wine"));
    Some(exe.unwrap_or(first)).filter(|name| !name.is_empty())
}

/// Why a running process has no ring of the layer, and the remedy.
pub(super) fn why_no_layer(pid: u32) -> String {
    let environment = strings(pid, "environ");
    let is_set = |variable: &str| environment.iter().any(|entry| entry.starts_with(variable));
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let reason = if maps.contains("libOrbitVulkanLayer") {
        "it has loaded the layer, but has no Vulkan instance yet or has closed the layer's file; \
         frames will appear if it makes one"
    } else if is_set("DISABLE_ORBIT_VULKAN_LAYER=") {
        "DISABLE_ORBIT_VULKAN_LAYER is set in it; start it again without"
    } else if !is_set("ENABLE_ORBIT_VULKAN_LAYER=1") {
        "run `orbit install` once and start it with ENABLE_ORBIT_VULKAN_LAYER=1, \
         or start it with `orbit record -- COMMAND`"
    } else if !maps.contains("libvulkan.so") {
        "it has not loaded Vulkan; frames will appear if it does"
    } else if is_32_bit(pid) {
        "it is a 32-bit program, and found no 32-bit layer; `orbit doctor` says how to get one"
    } else {
        "the Vulkan loader did not find the layer; run `orbit install` and start it again, \
         and if it runs in a sandbox, make sure that the layer is visible there"
    };
    format!(
        "process {pid} does not have the Vulkan layer on, so there are no frames or GPU times: {reason}"
    )
}

fn is_32_bit(pid: u32) -> bool {
    let mut start = [0; 5];
    let read =
        fs::File::open(format!("/proc/{pid}/exe")).and_then(|mut exe| exe.read_exact(&mut start));
    read.is_ok() && start == *b"\x7fELF\x01"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_game_goes_by_its_exe() {
        let name = |arguments: &[&str]| {
            name_from_arguments(
                &arguments
                    .iter()
                    .map(|text| text.to_string())
                    .collect::<Vec<_>>(),
            )
        };
        assert_eq!(
            name(&[r"Z:\My Games\Long Named Game.exe", "-w"]).unwrap(),
            "Long Named Game.exe"
        );
        assert_eq!(
            name(&["/usr/lib/wine/wine64", "/games/GAME.EXE"]).unwrap(),
            "GAME.EXE"
        );
        assert_eq!(name(&["./editor", "level.exe"]).unwrap(), "editor");
        assert_eq!(name(&[]), None);
    }
}

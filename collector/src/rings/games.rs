//! The running processes that are games: those with a ring that carries the frames of a window.

use std::os::fd::AsFd;

use orbit_process::{ProcessDir, other_processes};
use orbit_shared_mem::RingReader;
use serde::{Deserialize, Serialize};

use super::find::rings_of;
use super::kinds::marks_game;
use crate::opengl;

/// A running process that would give frames if it were recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunningGame {
    pub pid: u32,
    /// The program's file name; under Wine, that of the `.exe`.
    pub name: String,
    /// The arguments, joined by spaces.
    pub command: String,
    /// Whether a recorder is attached to it.
    pub recorded: bool,
}

/// The games that this user may record, by rising process id.
pub fn games() -> Vec<RunningGame> {
    other_processes().filter_map(game).collect()
}

fn game(process: ProcessDir) -> Option<RunningGame> {
    let pid = process.pid;
    let (_, ring) = rings_of(pid)
        .into_iter()
        .find(|(kind, _)| marks_game(*kind))?;
    Some(RunningGame {
        pid,
        name: process.program_name()?,
        command: process.arguments().join(" "),
        recorded: RingReader::describe(ring.file.as_fd()).is_ok_and(|ring| ring.has_reader),
    })
}

/// Why a running process gives no frames, and the remedy.
pub(super) fn why_no_frames(pid: u32) -> String {
    let process = ProcessDir::new(pid);
    let environment = process.environment().unwrap_or_default();
    let value_of = |wanted: &str| Some(&environment.iter().find(|(name, _)| name == wanted)?.1);
    let maps = process.read("maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    if let Some(message) = opengl::why_not_preloaded(pid) {
        return message;
    }
    let reason = if maps.contains("libOrbitVulkanLayer") {
        "it has loaded the layer, but has no Vulkan instance yet or has closed the layer's file; \
         frames will appear if it makes one"
    } else if value_of("DISABLE_ORBIT_VULKAN_LAYER").is_some() {
        "DISABLE_ORBIT_VULKAN_LAYER is set in it; start it again without"
    } else if value_of("ENABLE_ORBIT_VULKAN_LAYER").is_none_or(|value| value != "1") {
        "run `orbit install` once and start it with ENABLE_ORBIT_VULKAN_LAYER=1, \
         or start it with `orbit record -- COMMAND`"
    } else if !maps.contains("libvulkan.so") {
        "it has not loaded Vulkan; frames will appear if it does"
    } else if process.is_32_bit() {
        "it is a 32-bit program, and found no 32-bit layer; `orbit doctor` says how to get one"
    } else {
        "the Vulkan loader did not find the layer; run `orbit install` and start it again, \
         and if it runs in a sandbox, make sure that the layer is visible there"
    };
    format!(
        "process {pid} does not have the Vulkan layer on, so there are no frames or GPU times: {reason}"
    )
}

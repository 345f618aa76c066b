//! How OpenGL's frames are got from a program that we start, and from one that already runs.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use orbit_process::{ProcessDir, ProcessTree};
use orbit_shared_mem::RingKind;
use orbit_symbols::MapEntry;

use crate::Options;
use crate::hooks::{self, HookError};

/// The variable that keeps the library out of a launched program.
pub const DISABLE: &str = "DISABLE_ORBIT_OPENGL";

/// Makes the program of `command`, and its children, load `library`. It comes first, because an
/// overlay ahead of it would call the driver directly.
pub fn prepare_launch(command: &mut Command, library: &Path) -> Result<(), HookError> {
    hooks::preload_first(command, library)
}

/// A running game has its function pointers already, so the library could not help. Its frames come
/// from a hook on the swap instead, unless they come from elsewhere.
pub fn prepare_attach(pid: u32, options: &mut Options) {
    if !options.frame_tracks.is_empty() {
        return;
    }
    for (library, function) in unseen_swaps(pid) {
        (options.hooks).add_frame_track(&format!("{library}!{function}"));
        if !options.frame_tracks.iter().any(|name| name == function) {
            options.frame_tracks.push(function.to_owned());
        }
    }
}

/// What to tell the user of a running game that uses OpenGL without the library.
pub(crate) fn why_not_preloaded(pid: u32) -> Option<String> {
    let limit = match ProcessDir::new(pid).is_32_bit() {
        true => "and a 32-bit program cannot be hooked, so it gives no frames",
        false => "so its frames can come only from a hook, with no GPU times or OpenGL calls",
    };
    let message = format!(
        "process {pid} has loaded OpenGL without Orbit's library, {limit}; start it with \
         `orbit record -- COMMAND`, or as `orbit install` says for OpenGL or for Vulkan"
    );
    (!unseen_swaps(pid).is_empty()).then_some(message)
}

/// The libraries and functions through which a process and its descendants swap, unless Orbit's
/// libraries in them report frames.
fn unseen_swaps(root: u32) -> BTreeSet<(&'static str, &'static str)> {
    let mut swaps = BTreeSet::new();
    for pid in ProcessTree::new(root).list() {
        let maps = ProcessDir::new(pid).read("maps").unwrap_or_default();
        let maps = String::from_utf8_lossy(&maps);
        let entries = Vec::from_iter(maps.lines().filter_map(MapEntry::parse));
        let files = Vec::from_iter(
            entries
                .iter()
                .filter_map(|it| it.path.file_name()?.to_str()),
        );
        if files.iter().any(|file| reports_frames(file)) {
            return BTreeSet::new();
        }
        swaps.extend(swaps_among(&files));
    }
    swaps
}

/// The layer is also loaded by a game that merely asks about Vulkan, so only its ring counts.
fn reports_frames(file: &str) -> bool {
    let layers_ring = RingKind::Vulkan.file_name().to_string_lossy();
    file.starts_with("libOrbitOpenGL") || file.contains(&*layers_ring)
}

/// glvnd's libraries are linked by many programs that never draw, but load a vendor's only for use.
pub(super) fn swaps_among(files: &[&str]) -> Vec<(&'static str, &'static str)> {
    let has = |start: &str| files.iter().any(|file| file.starts_with(start));
    let has_glvnd = has("libGLdispatch.so");
    let swaps = [
        // glvnd's libGL passes its swaps on to libGLX.
        (
            has("libGLX.so") && has("libGLX_"),
            "libGLX",
            "glXSwapBuffers",
        ),
        (has("libGL.so") && !has_glvnd, "libGL", "glXSwapBuffers"),
        (
            has("libEGL.so") && (has("libEGL_") || !has_glvnd),
            "libEGL",
            "eglSwapBuffers",
        ),
    ];
    let used = swaps.into_iter().filter(|(is_used, ..)| *is_used);
    used.map(|(_, library, function)| (library, function))
        .collect()
}

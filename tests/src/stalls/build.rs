//! Compiles the programs of `tests/programs/stalls` into a sandbox.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Program, Run, Sandbox, repository};

/// A tail call would take the logged culprit off the stack, where no profiler could find it.
const FLAGS: [&str; 4] = [
    "-D_GNU_SOURCE",
    "-fno-optimize-sibling-calls",
    "-fvisibility=hidden",
    "-Wall",
];

pub(super) fn source_path(source: &str) -> PathBuf {
    repository().join("tests/programs/stalls").join(source)
}

pub(super) fn program(source: &str) -> Program {
    Program::new(source_path(source))
        .args(FLAGS)
        .args(source.ends_with(".cpp").then_some("-std=c++20"))
        .args(["-I.", "-I"])
        .args([source_path("common")])
}

/// The object file of `common/NAME.c`, which is compiled once for each sandbox.
fn common_object(sandbox: &Sandbox, name: &str) -> PathBuf {
    let object = sandbox.path(format!("{name}.o"));
    if !object.exists() {
        program(&format!("common/{name}.c"))
            .args(["-c", "-fPIC"])
            .name(&object)
            .build(sandbox);
    }
    object
}

pub(super) fn linux_program(sandbox: &Sandbox, source: &str) -> Program {
    program(source).args(["plan", "host"].map(|name| common_object(sandbox, name)))
}

fn shared_library(sandbox: &Sandbox, source: &str, name: &str) -> PathBuf {
    linux_program(sandbox, source)
        .args(["-shared", "-fPIC", &format!("-Wl,-soname,{name}")])
        .name(name)
        .build(sandbox)
}

/// The foreign process that takes the cores, or holds up the X server, when a game asks it to.
pub(super) fn neighbour(sandbox: &Sandbox) -> Command {
    let neighbour = linux_program(sandbox, "common/neighbour.c").args(["-lxcb"]);
    sandbox.command(neighbour.name("file-indexer").build(sandbox))
}

/// A program or library of our own that presents through Vulkan.
pub(super) fn vulkan_program(sandbox: &Sandbox, source: &str) -> Program {
    Command::new("glslangValidator")
        .args(["-V", "--vn", "material_code", "-o"])
        .arg(sandbox.path("material.h"))
        .arg(source_path("common/material.comp"))
        .succeeds();
    linux_program(sandbox, source)
        .args([common_object(sandbox, "gfx")])
        .args(["-lvulkan", "-lxcb"])
}

/// Such a program, with an overlay layer beneath Orbit's.
pub(super) fn engine(sandbox: &Sandbox, source: &str) -> Command {
    shared_library(sandbox, "common/overlay.c", "liboverlay.so");
    let manifest = sandbox.path("overlay.json");
    fs::copy(source_path("common/overlay.json"), &manifest).expect("copy the overlay's manifest");

    let engine = vulkan_program(sandbox, source).args(["-fopenmp"]);
    let mut engine = sandbox.command(engine.build(sandbox));
    engine
        .env("VK_LAYER_PATH", manifest)
        .env("VK_INSTANCE_LAYERS", "VK_LAYER_STALLS_overlay")
        .env("MESA_SHADER_CACHE_DISABLE", "true");
    engine
}

/// The game whose stalls all come from outside: with a preloaded library and the overlay layer, both
/// stripped, and in cgroups of its own where the machine allows that.
pub(super) fn victim(sandbox: &Sandbox) -> Command {
    let engine = engine(sandbox, "tuning/victim.c");
    let hud = shared_library(sandbox, "common/hud.c", "libhud.so");
    Command::new("strip")
        .arg(&hud)
        .arg(sandbox.path("liboverlay.so"))
        .succeeds();
    sandbox.make_cgroups();
    // Through `env`, because the command's own environment is the recorder's too.
    let mut command = sandbox.command("env");
    command.envs(
        engine
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    command
        .arg(format!("LD_PRELOAD={}", hud.display()))
        .arg(engine.get_program());
    command
}

/// A short CPU-bound game with no stalls. The variable `WORK_PERCENT` must give its work.
pub fn steady_game(sandbox: &Sandbox) -> Command {
    engine(sandbox, "steady.c")
}

/// Four seconds of a game at 60 FPS. The variable `REGRESSION` must be `none`, `work` or `hitches`.
pub fn capped_game(sandbox: &Sandbox) -> Command {
    engine(sandbox, "capped.c")
}

/// One of the games in `tests/programs/stalls` that take arguments instead of a plan of stalls.
pub fn small_game(sandbox: &Sandbox, source: &str) -> Command {
    let mut game = engine(sandbox, source);
    game.env_remove("VK_INSTANCE_LAYERS");
    game
}

/// Someone else's program, with no network, and with the library that plants its stalls preloaded.
pub(super) fn third_party(sandbox: &Sandbox, program: &str, library_source: &str) -> Command {
    let stem = Path::new(library_source).file_stem().expect("a file name");
    let name = format!("lib{}_mod.so", stem.display());
    let library = shared_library(sandbox, library_source, &name);
    let mut command = sandbox.command("unshare");
    // Through `env`, because the command's own environment is the recorder's too.
    command
        .args(["--map-current-user", "--net", "env"])
        .args([&format!("LD_PRELOAD={}", library.display()), program])
        .envs([("SDL_AUDIODRIVER", "dummy"), ("ALSOFT_DRIVERS", "null")]);
    command
}

//! The programs that the analysis must not be tuned to.

use std::path::Path;
use std::process::Command;

use super::game::StallProgram;
use super::{build, dxvk};
use crate::{Run, Sandbox, has_program};

pub static HELD_OUT_PROGRAMS: &[StallProgram] = &[
    StallProgram::engine("voyager", |it| build::engine(it, "held-out/voyager.cpp")),
    StallProgram::engine("forge", |it| build::engine(it, "held-out/forge.c")),
    StallProgram::engine("outpost", |it| build::engine(it, "held-out/outpost.cpp")),
    StallProgram::engine("lantern", |it| build::engine(it, "held-out/lantern.cpp")),
    StallProgram {
        name: "harbour",
        is_third_party: false,
        is_installed: dxvk::is_installed,
        prepare: |it| dxvk::game(it, "held-out/harbour.cpp"),
    },
    StallProgram {
        name: "openarena",
        is_third_party: true,
        is_installed: || Path::new(OPENARENA).exists(),
        prepare: openarena,
    },
    StallProgram {
        name: "godot",
        is_third_party: true,
        is_installed: || has_program("godot3"),
        prepare: godot,
    },
];

const OPENARENA: &str = "/usr/games/openarena";

/// Makes an OpenGL program draw through Vulkan.
const ZINK: [(&str, &str); 3] = [
    ("MESA_LOADER_DRIVER_OVERRIDE", "zink"),
    ("GALLIUM_DRIVER", "zink"),
    ("LIBGL_ALWAYS_SOFTWARE", "1"),
];

fn openarena(sandbox: &Sandbox) -> Command {
    let mut openarena = build::third_party(sandbox, OPENARENA, "held-out/openarena.c");
    let settings = [
        ("net_enabled", "0"),
        ("cl_motd", "0"),
        ("cl_renderer", "opengl1"),
        ("com_hunkmegs", "256"),
        ("r_fullscreen", "0"),
        ("r_mode", "-1"),
        ("r_customwidth", "320"),
        ("r_customheight", "240"),
        ("r_vertexlight", "1"),
        ("r_picmip", "3"),
    ];
    for (name, value) in settings {
        openarena.args(["+set", name, value]);
    }
    openarena.args(["+demo", "demo088-test1"]);
    openarena.envs(ZINK).env("LP_NO_RAST", "1");
    openarena
}

fn godot(sandbox: &Sandbox) -> Command {
    // Godot moves into the project's folder, where the stalls' files must be writable.
    Command::new("cp")
        .args(["--recursive", "--no-target-directory"])
        .arg(build::source_path("held-out/godot-project"))
        .arg(sandbox.path(""))
        .succeeds();
    let mut godot = build::third_party(sandbox, "godot3", "held-out/godot.cpp");
    godot.args(["--path", ".", "--audio-driver", "Dummy"]);
    godot.envs(ZINK);
    godot
}

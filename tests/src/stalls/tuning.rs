//! The programs that the analysis may be tuned to, and that its tests use.

use std::path::Path;
use std::process::Command;

use super::game::StallProgram;
use super::managed::{self, CSharpRuntime};
use super::{build, dxvk, opengl};
use crate::{OpenGlGame, Sandbox, has_program};

macro_rules! opengl_game {
    ($name:literal, $game:ident) => {
        StallProgram {
            name: $name,
            is_third_party: true,
            is_installed: || OpenGlGame::$game.is_installed(),
            prepare: |it| opengl::game(it, OpenGlGame::$game),
        }
    };
}

pub static TUNING_PROGRAMS: &[StallProgram] = &[
    StallProgram::engine("arcade", |it| build::engine(it, "tuning/arcade.c")),
    StallProgram::engine("relay", |it| build::engine(it, "tuning/relay.cpp")),
    StallProgram::engine("jobs", |it| build::engine(it, "tuning/jobs.cpp")),
    StallProgram::engine("processes", |it| build::engine(it, "tuning/processes.c")),
    StallProgram::engine("victim", build::victim),
    StallProgram {
        name: "direct3d",
        is_third_party: false,
        is_installed: dxvk::is_installed,
        prepare: |it| dxvk::game(it, "tuning/direct3d.cpp"),
    },
    StallProgram {
        name: "citadel",
        is_third_party: false,
        is_installed: dxvk::is_installed,
        prepare: |it| dxvk::game(it, "tuning/citadel.cpp"),
    },
    StallProgram {
        name: "shaders",
        is_third_party: false,
        is_installed: dxvk::is_installed,
        prepare: |it| {
            let mut game = dxvk::game(it, "tuning/shaders.cpp");
            game.env("DXVK_SHADER_DUMP_PATH", ".");
            game.env("MESA_SHADER_CACHE_DISABLE", "true");
            game
        },
    },
    StallProgram {
        name: "java",
        is_third_party: false,
        is_installed: || managed::can_draw() && has_program("javac"),
        prepare: managed::java,
    },
    StallProgram {
        name: "mono-sgen",
        is_third_party: false,
        is_installed: || managed::can_draw() && CSharpRuntime::MonoWithSgen.is_installed(),
        prepare: |it| managed::c_sharp(it, CSharpRuntime::MonoWithSgen),
    },
    StallProgram {
        name: "mono-boehm",
        is_third_party: false,
        is_installed: || managed::can_draw() && CSharpRuntime::MonoWithBoehm.is_installed(),
        prepare: |it| managed::c_sharp(it, CSharpRuntime::MonoWithBoehm),
    },
    StallProgram {
        name: "dotnet",
        is_third_party: false,
        is_installed: || managed::can_draw() && CSharpRuntime::DotNet.is_installed(),
        prepare: |it| managed::c_sharp(it, CSharpRuntime::DotNet),
    },
    StallProgram {
        name: "boehm",
        is_third_party: false,
        is_installed: managed::has_boehm,
        prepare: managed::boehm,
    },
    StallProgram {
        name: "warzone",
        is_third_party: true,
        is_installed: || Path::new(WARZONE).exists(),
        prepare: warzone,
    },
    StallProgram {
        name: "mpv",
        is_third_party: true,
        is_installed: || has_program("mpv"),
        prepare: mpv,
    },
    opengl_game!("glmark2-gl", Glmark2),
    opengl_game!("openarena-gl", OpenArena),
    opengl_game!("godot-gl", Godot),
    opengl_game!("minetest-gl", Minetest),
    opengl_game!("warzone-gl", Warzone),
    opengl_game!("lwjgl-gl", Lwjgl),
];

const WARZONE: &str = "/usr/games/warzone2100";

fn warzone(sandbox: &Sandbox) -> Command {
    let mut warzone = build::third_party(sandbox, WARZONE, "tuning/warzone.c");
    warzone
        .args(["--gfxbackend=vulkan", "--window", "--resolution=640x480"])
        .args(["--sound", "--noshadows", "--game=CAM_1A"])
        // lavapipe then draws no pixels, without which the game runs at one frame a second.
        .env("LP_NO_RAST", "1");
    warzone
}

fn mpv(sandbox: &Sandbox) -> Command {
    let mut mpv = build::third_party(sandbox, "mpv", "tuning/mpv.c");
    mpv.args(sandbox.mpv_options())
        .args(["--framedrop=no", "av://lavfi:testsrc2=size=160x90:rate=60"]);
    mpv
}

/// The program of the tuning half that has this name.
#[track_caller]
pub fn tuning_program(name: &str) -> &'static StallProgram {
    let program = TUNING_PROGRAMS.iter().find(|it| it.name == name);
    program.expect("the name of a tuning program")
}

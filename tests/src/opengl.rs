//! Other people's OpenGL programs, and apitrace's count of their swaps.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{LAYER_ONLY, Run, Sandbox, TestCapture, has_program, repository};

const LWJGL: &str = "/usr/share/java/lwjgl.jar";
/// Brings up the loopback device of a new network namespace, which Minetest plays over.
const OFFLINE: &str = r#"ip link set lo up; exec "$@""#;

/// A program that draws with OpenGL and needs no input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenGlGame {
    Glmark2,
    Glmark2Es,
    OpenArena,
    Godot,
    Minetest,
    Warzone,
    Lwjgl,
}

impl OpenGlGame {
    pub const ALL: &[Self] = &[
        Self::Glmark2,
        Self::Glmark2Es,
        Self::OpenArena,
        Self::Godot,
        Self::Minetest,
        Self::Warzone,
        Self::Lwjgl,
    ];

    fn program(self) -> &'static str {
        match self {
            Self::Glmark2 => "/usr/bin/glmark2",
            Self::Glmark2Es => "/usr/bin/glmark2-es2",
            Self::OpenArena => "/usr/games/openarena",
            Self::Godot => "/usr/bin/godot3",
            Self::Minetest => "/usr/games/minetest",
            Self::Warzone => "/usr/games/warzone2100",
            Self::Lwjgl => "/usr/bin/java",
        }
    }

    pub fn is_installed(self) -> bool {
        Path::new(self.program()).exists() && (self != Self::Lwjgl || Path::new(LWJGL).exists())
    }

    /// Whether it cannot be told to quit after some number of frames.
    fn needs_signal(self) -> bool {
        matches!(self, Self::Minetest | Self::Warzone)
    }

    /// Its arguments for about so many frames, after writing the files that it needs.
    fn arguments(self, sandbox: &Sandbox, frames: u32) -> String {
        let bring = |file: &str| {
            let source = repository().join("tests/programs/opengl").join(file);
            fs::copy(source, sandbox.path(file)).expect("copy a program");
        };
        let write = |file, text| fs::write(sandbox.path(file), text).expect("write a setting");
        match self {
            Self::Glmark2 | Self::Glmark2Es => {
                format!("-s 320x240 -b build:duration=1000:nframes={frames}")
            }
            Self::OpenArena => format!(
                "+set net_enabled 0 +set s_initsound 0 +set r_fullscreen 0 +set r_mode -1 \
                 +set r_customwidth 160 +set r_customheight 120 +set com_hunkmegs 256 \
                 +set r_vertexlight 1 +set r_picmip 3 +demo demo088-test1 +wait {frames} +quit"
            ),
            Self::Godot => {
                bring("spin.gd");
                write("project.godot", "[debug]\nsettings/fps/force_fps=100\n");
                "--path . --audio-driver Dummy --resolution 160x120 --script spin.gd".into()
            }
            Self::Minetest => {
                let settings = "screen_w = 160\nscreen_h = 120\nviewing_range = 20\nmg_name = flat\n\
                                enable_sound = false\nfps_max_unfocused = 60\nipv6_server = false\n";
                write("minetest.conf", settings);
                // The world must belong to the user who plays in it.
                let create = "mkdir -p world && echo gameid = minetest > world/world.mt";
                sandbox.command("sh").args(["-c", create]).succeeds();
                "--config minetest.conf --world world --gameid minetest --go".into()
            }
            Self::Warzone => "--gfxbackend=opengl --window --resolution=640x480 --nosound \
                              --noshadows --game=CAM_1A"
                .into(),
            Self::Lwjgl => {
                bring("Lwjgl.java");
                format!("-cp {LWJGL} Lwjgl.java {frames}")
            }
        }
    }

    /// Runs it for about so many frames with no network, inside `wrapper`.
    pub fn command(self, sandbox: &Sandbox, wrapper: &[&str], frames: u32) -> Command {
        let mut command = sandbox.command("unshare");
        command.args([
            "--map-current-user",
            "--keep-caps",
            "--net",
            "sh",
            "-c",
            OFFLINE,
            "sh",
        ]);
        if self.needs_signal() {
            let seconds = (frames / 20).to_string();
            command.args(["timeout", "--foreground", "--preserve-status", &seconds]);
        }
        if self == Self::Warzone {
            // llvmpipe then draws no pixels, without which the game runs at one frame a second.
            command.env("LP_NO_RAST", "1");
        }
        command
            .args(wrapper)
            .arg(self.program())
            .args(self.arguments(sandbox, frames).split(' '))
            .env("FRAMES", frames.to_string())
            .envs([("SDL_AUDIODRIVER", "dummy"), ("ALSOFT_DRIVERS", "null")]);
        command
    }

    /// Records it while apitrace traces it. Returns the capture, and the swaps in the trace.
    #[track_caller]
    pub fn record_beside_apitrace(
        self,
        sandbox: &Sandbox,
        frames: u32,
    ) -> (TestCapture<'_>, usize) {
        assert!(has_program("apitrace"), "apitrace is not installed");
        let (api, tracer) = match self {
            Self::Glmark2Es => ("egl", "egltrace"),
            _ => ("glX", "glxtrace"),
        };
        // Not `apitrace trace`, which would not pass on the signal to quit.
        let preload = format!(
            r#"LD_PRELOAD="$LD_PRELOAD:/usr/lib/x86_64-linux-gnu/apitrace/wrappers/{tracer}.so" exec "$@""#
        );
        let trace = sandbox.path(format!("{self:?}.trace"));
        let mut game = self.command(sandbox, &["sh", "-c", &preload, "sh"], frames);
        game.env("TRACE_FILE", &trace);
        let capture = sandbox.capture(format!("{self:?}.orbitcap"));
        let outcome = sandbox
            .record_command(capture.path(), &LAYER_ONLY, &game)
            .run();
        assert!(outcome.code() == 0 || self.needs_signal(), "{outcome}");
        let mut dump = sandbox.command("apitrace");
        let swap = format!("{api}SwapBuffers");
        let calls = dump
            .args(["dump", "--grep", &swap])
            .arg(trace)
            .succeeds()
            .stdout;
        (capture, calls.matches(&format!(" {swap}(")).count())
    }
}

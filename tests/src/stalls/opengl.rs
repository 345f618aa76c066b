//! Real OpenGL games, with a library that plants the same stalls in each.

use std::process::Command;

use super::build;
use crate::{OpenGlGame, Sandbox};

/// Far more than a run takes, since the library ends the game after the last stall.
const FRAMES: u32 = 100_000;

pub(super) fn game(sandbox: &Sandbox, game: OpenGlGame) -> Command {
    let (once_a_frame, loading_frames) = match game {
        OpenGlGame::Glmark2 | OpenGlGame::Glmark2Es | OpenGlGame::Lwjgl => ("XPending", 100),
        OpenGlGame::OpenArena => ("SDL_GL_SwapWindow", 200),
        // Its SDL is linked in, so the sound library is the only one that it calls in each frame.
        OpenGlGame::Warzone => ("alListener3f", 300),
        OpenGlGame::Godot => ("glXSwapBuffers", 100),
        OpenGlGame::Minetest => ("glXSwapBuffers", 400),
    };
    let library = build::linux_program(sandbox, "tuning/opengl.c")
        .args(["-shared", "-fPIC", "-Wl,--no-as-needed", "-lX11"])
        .args([format!("-DONCE_A_FRAME={once_a_frame}")])
        .args([format!("-DLOADING_FRAMES={loading_frames}")])
        .name("libopengl_mod.so")
        .build(sandbox);
    let preload = format!(
        r#"LD_PRELOAD="{}:$LD_PRELOAD" exec "$@""#,
        library.display()
    );
    let mut command = game.command(sandbox, &["sh", "-c", &preload, "sh"], FRAMES);
    command.env("MESA_SHADER_CACHE_DISABLE", "true");
    command.args((game == OpenGlGame::Warzone).then_some("--sound"));
    command
}

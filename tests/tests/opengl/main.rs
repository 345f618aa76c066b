//! OpenGL programs on llvmpipe, against their own logs and against apitrace.

mod frames;
mod harmless;

use std::path::PathBuf;

use orbit_tests::{Driver, Program, Sandbox};

const LINKED: &[&str] = &["-lGL"];
const LOADED: &[&str] = &["-DLOADED"];

fn sandbox() -> Sandbox {
    Sandbox::new().unprivileged().graphical(Driver::Debian)
}

/// `flags` say how it finds OpenGL; see `window.h`.
fn build(sandbox: &Sandbox, source: &str, flags: &[&str]) -> PathBuf {
    let program = Program::new(format!("opengl/{source}"));
    program.args(flags).args(["-lX11"]).build(sandbox)
}

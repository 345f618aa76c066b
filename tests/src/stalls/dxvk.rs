//! Runs a Direct3D 11 program under the Wine, DXVK and lavapipe of a Debian 13 root.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use super::build;
use crate::{Run, Sandbox, has_program};

const C_COMPILER: &str = "x86_64-w64-mingw32-gcc";
const CPP_COMPILER: &str = "x86_64-w64-mingw32-g++";

/// The folder that `scripts/test-tools.sh` installed Debian 13 into.
fn root() -> Option<PathBuf> {
    env::var_os("ORBIT_TEST_DEBIAN13").map(PathBuf::from)
}

pub(super) fn is_installed() -> bool {
    root().is_some() && has_program("bwrap") && has_program(CPP_COMPILER)
}

/// Compiles the program and makes a Wine prefix for it. The command starts wineserver too, so that
/// a recording has it as one of the game's processes, as under Proton.
pub(super) fn game(sandbox: &Sandbox, source: &str) -> Command {
    let plan = build::program("common/plan.c").compiler(C_COMPILER);
    let plan = plan.args(["-c"]).name("plan.obj").build(sandbox);
    build::program(source)
        .compiler(CPP_COMPILER)
        .args([plan])
        .args(["-static", "-ld3d11", "-ldxgi", "-ld3dcompiler"])
        .name("game.exe")
        .build(sandbox);
    let libraries = root().expect("ask `is_installed` first");
    for library in ["d3d11.dll", "dxgi.dll"] {
        let packaged = libraries.join(format!("usr/lib/dxvk/wine64/{library}.so"));
        fs::copy(packaged, sandbox.path(library)).expect("copy DXVK beside the game");
    }
    wine(sandbox, "wineboot --init && wineserver --wait").succeeds();
    wine(
        sandbox,
        "wine game.exe; status=$?; wineserver --kill; wineserver --wait; exit $status",
    )
}

fn wine(sandbox: &Sandbox, script: &str) -> Command {
    let mut bwrap = sandbox.command("bwrap");
    bwrap.arg("--ro-bind").args(root()).arg("/");
    bwrap.args([
        "--dev-bind",
        "/dev",
        "/dev",
        "--unshare-net",
        "--die-with-parent",
    ]);
    // The root is read-only, so mount points need a tmpfs. The one on /tmp also takes the folder
    // that wineserver would leave behind.
    let folder = sandbox.path("");
    let top_level = PathBuf::from_iter(folder.components().take(2));
    bwrap.args(["--tmpfs", "/tmp", "--tmpfs"]).arg(top_level);
    let system = ["/proc", "/sys", "/tmp/.X11-unix"].map(PathBuf::from);
    for shared in system.into_iter().chain([folder]) {
        bwrap.arg("--bind").args([&shared, &shared]);
    }
    bwrap.args(["sh", "-c", script]);
    bwrap
        .env("WINEPREFIX", sandbox.path("prefix"))
        // Debian's Wine 10 aborts with "free(): invalid pointer" if this is set.
        .env_remove("TMPDIR")
        .env("WINEDLLOVERRIDES", "d3d11,dxgi=n;mscoree,mshtml=")
        .envs([("WINEDEBUG", "-all"), ("DXVK_LOG_LEVEL", "error")])
        // That root's lavapipe, whose manifest has another name than this system's.
        .env("VK_ICD_FILENAMES", "/usr/share/vulkan/icd.d/lvp_icd.json");
    bwrap
}

//! A game with its own mount, PID and user namespaces gives the same names and stacks.

use std::process::Command;

use orbit_tests::{Program, Sandbox, has_program, require};

use crate::{assert_whole, holding, resume, scenes, started};

/// Runs `scenes` from a private `/tmp`, at a path where the outside sees another build.
fn contained(sandbox: &Sandbox, played: &str) -> Command {
    scenes(sandbox);
    let impostor = Program::new("sampling/scenes.c").args(["-DBUSY=impostor"]);
    let path = impostor.name("game").build(sandbox);
    let mut bwrap = sandbox.command("bwrap");
    bwrap.args([
        "--unshare-user",
        "--unshare-pid",
        "--die-with-parent",
        "--ro-bind",
        "/",
        "/",
    ]);
    bwrap.args([
        "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir",
    ]);
    bwrap
        .arg(sandbox.path(""))
        .args(["--ro-bind", "scenes", "/tmp/original"]);
    let script = format!("cp /tmp/original \"$0\" && exec \"$0\" {played}");
    bwrap.args(["sh", "-c", &script]).arg(path);
    bwrap
}

#[test]
fn launched() {
    require!(has_program("bwrap"), "bubblewrap is not installed");
    let sandbox = Sandbox::new().unprivileged();
    let game = contained(&sandbox, "busy busy busy child");
    let samples = sandbox.record(&[], &game).table("samples");
    assert_whole(&samples, "main;busy", "_start");
    assert_whole(&samples, "in_child", "in_child");
    assert!(holding(&samples, "impostor").is_empty());
}

#[test]
fn attached() {
    require!(has_program("bwrap"), "bubblewrap is not installed");
    let sandbox = Sandbox::new().unprivileged();
    let game = started(&mut contained(&sandbox, "pause busy"));
    let samples = resume(&sandbox, sandbox.orbit(), game).0.table("samples");
    assert_whole(&samples, "busy", "main;busy");
    // Inside, the game's own id is 2.
    let tid = holding(&samples, "busy")[0].text("tid").to_owned();
    assert_ne!(tid, "2");
}

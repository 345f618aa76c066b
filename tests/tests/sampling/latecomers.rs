//! Games that do not inherit the recorder's perf events.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use orbit_tests::{Program, Run, Running, Sandbox, TestCapture, has_program, is_root, require};

use crate::{ATTACHED, assert_whole, holding};

fn latecomer(sandbox: &Sandbox) -> PathBuf {
    Program::new("sampling/latecomer.c").build(sandbox)
}

/// Waits until the game says its process id, and every source has had time to attach to it.
fn wait_until_attached(said: String, recorder: &mut Running) -> String {
    recorder.wait_for_stderr("begin when it was found");
    // The notice is that of whichever source was first.
    std::thread::sleep(Duration::from_secs(1));
    said.split_whitespace().last().unwrap().to_owned()
}

/// Each sample and each nap is there, and there only once.
fn assert_recorded_once(capture: &TestCapture, pid: &str) {
    let samples = capture.table("samples");
    assert_whole(&samples, "simulate", "main;simulate");
    let count = holding(&samples, "simulate").len() as u64;
    let lost = capture.report()["lost_events"].as_u64().unwrap();
    assert!(
        count + lost > 240 && count < 450,
        "{count} and {lost} of 300"
    );

    let states = capture.table("thread-states").with("tid", pid);
    let waits = states.filter(|state| ["blocked", "sleeping"].contains(&state.text("state")));
    let naps = waits.filter(|wait| wait.int("duration_ns") >= 29_000_000);
    // One more is the wait for the line.
    assert!((20..=21).contains(&naps.len()), "{states:?}");
    let waiting = capture.report_with(&["--waiting"]);
    let functions = waiting["waits"]["functions"].as_array().unwrap();
    assert!(functions.iter().any(|it| it["name"] == "rest"), "{waiting}");
}

#[test]
fn a_game_behind_a_wrapper_with_a_file_capability_is_recorded() {
    require!(
        is_root() && has_program("setcap"),
        "it takes root and setcap"
    );
    // One becomes the game, and one stays as its parent, as gamescope does.
    for (tool, arguments) in [("env", &[][..]), ("timeout", &["--foreground", "600"])] {
        let sandbox = Sandbox::new().unprivileged();
        let script = format!("cp /usr/bin/{tool} . && setcap cap_sys_nice+ep {tool}");
        let mut prepare = std::process::Command::new("sh");
        prepare
            .current_dir(sandbox.path(""))
            .args(["-c", &script])
            .succeeds();

        let mut game = sandbox.command(sandbox.path(tool));
        game.args(arguments).arg(latecomer(&sandbox));
        let mut recorder = sandbox
            .record_command(&sandbox.path(ATTACHED), &[], &game)
            .start();
        let pid = wait_until_attached(recorder.wait_for_stdout("\n"), &mut recorder);
        recorder.send_line("");
        let outcome = recorder.wait();
        assert_eq!(outcome.code(), 0, "{outcome}");
        assert_recorded_once(&sandbox.capture(ATTACHED), &pid);
    }
}

/// Records a launcher, and starts the game beside the recorder with the launcher's environment,
/// as Flatpak's portal does. Returns the recorder and the game.
fn start_through_a_portal(sandbox: &Sandbox, arguments: &[&str]) -> (Running, Running) {
    let mut launcher = sandbox.command("sh");
    launcher.args(["-c", "env -0 > environment; echo ready; read quit"]);
    let mut recorder = sandbox
        .record_command(&sandbox.path(ATTACHED), &[], &launcher)
        .start();
    recorder.wait_for_stdout("ready");
    let mut game = sandbox.command(latecomer(sandbox));
    for variable in fs::read(sandbox.path("environment"))
        .unwrap()
        .split(|&byte| byte == 0)
    {
        let mut parts = variable
            .splitn(2, |&byte| byte == b'=')
            .map(OsStr::from_bytes);
        game.envs(parts.next().zip(parts.next()));
    }
    (recorder, game.args(arguments).start())
}

#[test]
fn a_game_that_is_not_our_descendant_is_recorded_once_its_ring_arrives() {
    for sandbox in [Sandbox::new(), Sandbox::new().unprivileged()] {
        let (mut recorder, mut game) = start_through_a_portal(&sandbox, &[]);
        let pid = wait_until_attached(game.wait_for_stdout("\n"), &mut recorder);
        game.send_line("");
        assert_eq!(game.wait().code(), 0);
        recorder.send_line("");
        assert_eq!(recorder.wait().code(), 0);
        assert_recorded_once(&sandbox.capture(ATTACHED), &pid);
    }
}

#[test]
fn a_game_that_refuses_is_named_with_the_cause() {
    let sandbox = Sandbox::new().unprivileged();
    let (mut recorder, mut game) = start_through_a_portal(&sandbox, &["forbid"]);
    recorder.wait_for_stderr("latecomer has no samples");
    game.send_line("");
    assert_eq!(game.wait().code(), 0);
    recorder.send_line("");
    let said = recorder.wait().stderr;
    assert_eq!(said.matches("has forbidden tracing").count(), 1, "{said}");
}

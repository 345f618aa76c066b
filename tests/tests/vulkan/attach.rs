//! A recorder that comes and goes while the game runs.

use std::process::Command;

use orbit_tests::{LAYER_ONLY, Run, monotonic_ns, wait_until};

use crate::case::{CaseRunner, RecordedCase};

/// The case's command, with the layer on and nobody listening.
pub(crate) fn with_installed_layer(case: &CaseRunner) -> Command {
    case.sandbox.orbit().arg("install").succeeds();
    let mut command = case.command();
    command.env("ENABLE_ORBIT_VULKAN_LAYER", "1");
    command
}

on_each_driver! {
    fn buffers_recorded_before_each_attach_are_timed(driver) {
        let case = CaseRunner::new("on-request", driver);
        let mut game = with_installed_layer(&case).start();
        game.wait_for_stdout("ready");
        let pid = game.pid().to_string();
        let mut play = |round: &str| {
            game.send_line(round);
            game.wait_for_stdout(&format!("done {round}"));
        };

        for (number, signal) in [libc::SIGINT, libc::SIGKILL, libc::SIGTERM].into_iter().enumerate() {
            play(&format!("unobserved {number}"));
            let path = case.sandbox.path(format!("{number}.orbitcap"));
            let mut orbit = case.sandbox.orbit();
            orbit.args(["record", "--pid", &pid, "-o"]).arg(&path);
            let mut recorder = orbit.args(LAYER_ONLY).start();
            wait_until("the recording to start", || path.exists() || !recorder.is_running());
            let attached_ns = monotonic_ns();
            play(&format!("observed {number}"));
            recorder.signal(signal);
            let outcome = recorder.wait();
            if signal != libc::SIGKILL {
                assert_eq!(outcome.code(), 0, "{outcome}");
                let truth = case.truth().filter(|row| row.int("call_entry_ns") > attached_ns);
                assert_eq!(truth.with("name", "old label").len(), 5);
                RecordedCase::of(case.sandbox.capture(path), truth).assert_exact();
            }
        }

        play("last");
        game.close_stdin();
        let outcome = game.wait();
        assert_eq!(outcome.code(), 0, "{outcome}");
        case.assert_no_added_messages(&outcome);
    }
}

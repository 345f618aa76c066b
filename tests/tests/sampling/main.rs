//! CPU sampling, and the other events that carry stacks.

mod containers;
mod files;
mod graphs;
mod latecomers;
mod limits;
mod processes;
mod reports;
mod stacks;
mod waits;
mod without_root;

use std::path::PathBuf;
use std::process::Command;

use orbit_tests::{Outcome, Program, Run, Running, Sandbox, Table, TestCapture, wait_until};

fn scenes(sandbox: &Sandbox) -> PathBuf {
    Program::new("sampling/scenes.c").build(sandbox)
}

/// Records some scenes of `scenes.c`.
fn play<'a>(sandbox: &'a Sandbox, options: &[&str], played: &[&str]) -> TestCapture<'a> {
    sandbox.record(options, sandbox.command(scenes(sandbox)).args(played))
}

/// The samples whose stack has `frames`, such as `main;busy`, in a row.
fn holding(samples: &Table, frames: &str) -> Table {
    samples.filter(|row| format!(";{};", row.text("stack")).contains(&format!(";{frames};")))
}

/// Asserts that `function` was sampled, and always as a whole stack that holds `frames`.
#[track_caller]
fn assert_whole(samples: &Table, function: &str, frames: &str) {
    let found = holding(samples, function);
    assert!(found.len() >= 10, "{function}: {samples:#?}");
    let right = holding(&found.with("status", "complete"), frames);
    assert_eq!(right.len(), found.len(), "{found:#?}");
}

fn started(game: &mut Command) -> Running {
    let mut game = game.start();
    game.wait_for_stdout("ready");
    game
}

/// Starts `orbit`, which is given the arguments that attach it, and waits until it records.
fn attach(sandbox: &Sandbox, mut orbit: Command, pid: u32) -> Running {
    orbit.args(["record", "-o", ATTACHED, "--pid", &pid.to_string()]);
    let mut recorder = orbit.start();
    let path = sandbox.path(ATTACHED);
    wait_until("the capture", || path.exists() || !recorder.is_running());
    recorder
}

const ATTACHED: &str = "attached.orbitcap";

/// Records a program that has printed `ready` and waits for a line, from there to its end.
fn resume<'a>(
    sandbox: &'a Sandbox,
    orbit: Command,
    mut game: Running,
) -> (TestCapture<'a>, Outcome) {
    let mut recorder = attach(sandbox, orbit, game.pid());
    game.send_line("");
    assert_eq!(game.wait().code(), 0);
    let outcome = recorder.wait();
    assert_eq!(outcome.code(), 0, "{outcome}");
    (sandbox.capture(ATTACHED), outcome)
}

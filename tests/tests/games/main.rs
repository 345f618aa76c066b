//! Games as people run them: in containers, through Steam, and under Wine.

mod bad_input;
mod containers;
mod steam;
mod wine;

use std::process::Command;

use orbit_tests::{Row, Run, Running, Sandbox, Table, TestCapture, wait_until};
use serde_json::Value;

/// A PDB file gives parameter lists even to C functions.
fn stack_of(sample: &Row) -> String {
    let frames = sample.text("stack").split(';');
    let names = frames.map(|frame| frame.split('(').next().unwrap());
    format!(";{};", Vec::from_iter(names).join(";"))
}

/// The samples whose stack has `frames`, such as `main;busy`, in a row.
fn holding(samples: &Table, frames: &str) -> Table {
    samples.filter(|row| stack_of(row).contains(&format!(";{frames};")))
}

/// Asserts that `function` was sampled, and always as a whole stack that holds `frames`.
#[track_caller]
fn assert_whole(samples: &Table, function: &str, frames: &str) {
    let found = holding(samples, function);
    assert!(found.len() >= 10, "{function}: {} samples", found.len());
    let right = holding(&found.with("status", "complete"), frames);
    let wrong = found.filter(|row| !right.contains(row));
    assert!(wrong.is_empty(), "{frames}: {wrong:#?}");
}

/// The one process or thread of this name in a report's list.
#[track_caller]
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let mut all = list.as_array().unwrap().iter();
    let found = all.find(|it| it["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list}"))
}

/// Starts `orbit record` with `arguments`, and waits until it records.
fn attach<'a>(sandbox: &'a Sandbox, arguments: &[&str]) -> (TestCapture<'a>, Running) {
    let capture = sandbox.capture("attached.orbitcap");
    let mut orbit: Command = sandbox.orbit();
    orbit.args(["record", "-o"]).arg(capture.path());
    let mut recorder = orbit.args(arguments).start();
    wait_until("the capture", || {
        capture.path().exists() || !recorder.is_running()
    });
    assert!(recorder.is_running(), "{}", recorder.wait());
    (capture, recorder)
}

/// Runs a script in the sandbox, with `argument` as its `$0`.
#[track_caller]
fn shell(sandbox: &Sandbox, script: &str, argument: impl AsRef<std::ffi::OsStr>) {
    let mut shell = Command::new("sh");
    shell.current_dir(sandbox.path(""));
    shell.args(["-ec", script]).arg(argument).succeeds();
}

//! Hooks and presets, against programs that count their own calls.

mod attach;
mod hazards;
mod methods;
mod names;
mod presets;

use std::collections::BTreeMap;
use std::process::Command;

use orbit_tests::{Run, Sandbox, Table, TestCapture};

/// Makes a module of tests for each method from functions that take one.
macro_rules! with_each_method {
    ($($test:ident),* $(,)?) => {
        mod user_space {
            $(#[test] fn $test() { super::$test("user-space") })*
        }
        mod uprobes {
            $(#[test] fn $test() {
                orbit_tests::require!(orbit_tests::is_root(), "uprobes need root");
                super::$test("uprobes")
            })*
        }
    };
}
pub(crate) use with_each_method;

/// The number of calls of each name at each depth.
type CallCounts = BTreeMap<(String, i64), usize>;

/// User-space hooks must work without root, so that is how they are tested.
fn sandbox_for(method: &str) -> Sandbox {
    match method {
        "uprobes" => Sandbox::new(),
        _ => Sandbox::new().unprivileged(),
    }
}

/// The options of `orbit record` for these hooks and little else.
fn options<'a>(method: &'a str, hooks: &[&'a str]) -> Vec<&'a str> {
    let mut options = vec![
        "--frequency",
        "0",
        "--no-thread-states",
        "--hook-method",
        method,
    ];
    options.extend(hooks.iter().flat_map(|hook| ["--hook", hook]));
    options
}

fn hooked_calls(capture: &TestCapture<'_>) -> Table {
    capture.table("calls").with("source", "hook")
}

/// For what no table shows.
fn stored(capture: &TestCapture<'_>) -> orbit_capture::Capture {
    orbit_capture::read(&std::fs::read(capture.path()).unwrap()).unwrap()
}

fn events<E: orbit_capture::Event>(
    capture: &orbit_capture::Capture,
    kind: orbit_capture::TrackKind,
) -> Vec<E> {
    capture
        .tracks_of(kind)
        .flat_map(|track| track.events::<E>(&(0..u64::MAX)))
        .collect()
}

fn counts(capture: &TestCapture<'_>) -> CallCounts {
    let mut counts = CallCounts::new();
    for row in hooked_calls(capture).iter() {
        *counts
            .entry((row.text("name").into(), row.int("depth")))
            .or_default() += 1;
    }
    counts
}

/// Reads a program's lines `call NAME DEPTH COUNT`.
fn truth(stdout: &str) -> CallCounts {
    let mut counts = CallCounts::new();
    for line in stdout.lines().filter_map(|line| line.strip_prefix("call ")) {
        let words: Vec<&str> = line.split(' ').collect();
        *counts
            .entry((words[0].into(), words[1].parse().unwrap()))
            .or_default() += words[2].parse::<usize>().unwrap();
    }
    assert!(!counts.is_empty(), "the program made no calls: {stdout}");
    counts
}

/// Records the program, and checks that it prints what it does without hooks.
#[track_caller]
fn record_unchanged<'a>(
    sandbox: &'a Sandbox,
    options: &[&str],
    game: &mut Command,
) -> TestCapture<'a> {
    let capture = sandbox.record(options, game);
    assert_eq!(capture.outcome().stdout, game.succeeds().stdout);
    capture
}

#[track_caller]
fn assert_exact(capture: &TestCapture<'_>) {
    capture.assert_nothing_lost();
    let (outcome, mut seen) = (capture.outcome(), counts(capture));
    let mut expected = truth(&outcome.stdout);
    expected.retain(|key, count| seen.extract_if(key..=key, |_, seen| seen == count).count() == 0);
    assert!(
        seen.is_empty() && expected.is_empty(),
        "recorded {seen:?}\ninstead of {expected:?}\n{}",
        outcome.stderr
    );
}

#[track_caller]
fn assert_says(text: &str, expected: &str) {
    assert!(text.contains(expected), "no {expected:?} in:\n{text}");
}

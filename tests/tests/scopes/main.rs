//! `Orbit.h`, and the rings that carry its records, through the `orbit` binary.

mod api;
mod rings;

use std::path::PathBuf;

use orbit_capture::{ALL_TIME, Call, Loss, TrackKind};
use orbit_tests::{Program, Run, Running, Sandbox, TestCapture, wait_until};

const NO_SAMPLES: [&str; 2] = ["--frequency", "0"];

/// The names and depths of the scopes, in time order.
fn scopes(capture: &TestCapture) -> Vec<(String, i64)> {
    let rows = capture.table("calls").with("source", "scope");
    rows.iter()
        .map(|row| (row.text("name").to_owned(), row.int("depth")))
        .collect()
}

fn owned(scopes: &[(&str, i64)]) -> Vec<(String, i64)> {
    scopes
        .iter()
        .map(|(name, depth)| (name.to_string(), *depth))
        .collect()
}

/// What the tables leave out.
#[derive(Debug)]
struct StoredSpan {
    name: String,
    color: Option<[u8; 4]>,
    detail: String,
    call: Call,
}

fn open(capture: &TestCapture) -> orbit_capture::Capture {
    orbit_capture::read(&std::fs::read(capture.path()).unwrap()).unwrap()
}

/// For a test that makes the game lose scopes, and checks that each one is counted.
fn lost_scopes(capture: &TestCapture) -> u64 {
    let capture = open(capture);
    let is_ours = |loss: &&Loss| ["instrumentation", "calls"].contains(&loss.source.label());
    capture
        .losses()
        .iter()
        .filter(is_ours)
        .map(|loss| loss.count)
        .sum()
}

fn spans(capture: &TestCapture, kind: TrackKind) -> Vec<StoredSpan> {
    let capture = open(capture);
    let calls = capture
        .tracks_of(kind)
        .flat_map(|track| track.events::<Call>(&ALL_TIME));
    let mut spans: Vec<_> = calls
        .map(|call| StoredSpan {
            name: capture.text(call.name).to_owned(),
            color: capture.name(call.name).color,
            detail: capture.text(call.detail).to_owned(),
            call,
        })
        .collect();
    spans.sort_by_key(|span| span.call.start);
    spans
}

fn named<'a>(spans: &'a [StoredSpan], name: &str) -> &'a StoredSpan {
    spans
        .iter()
        .find(|span| span.name == name)
        .unwrap_or_else(|| panic!("no {name} in {spans:?}"))
}

/// Returns once recording has started.
fn attach(sandbox: &Sandbox, game: &Running, output: &str) -> Running {
    let mut orbit = sandbox.orbit();
    orbit
        .args(["record", "-o", output, "--pid", &game.pid().to_string()])
        .args(NO_SAMPLES);
    let recorder = orbit.start();
    wait_until("the recording to start", || sandbox.path(output).exists());
    recorder
}

fn tell(puppet: &mut Running, command: &str) {
    let done = format!("done {command}\n");
    let before = puppet.stdout().matches(&done).count();
    puppet.send_line(command);
    wait_until(&done, || puppet.stdout().matches(&done).count() > before);
}

fn puppet(sandbox: &Sandbox) -> PathBuf {
    Program::new("scopes/puppet.c").build(sandbox)
}

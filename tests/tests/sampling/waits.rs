//! Where threads blocked, and who woke them.

use orbit_tests::{Program, Sandbox, TestCapture, is_root, require};
use serde_json::Value;

fn record<'a>(sandbox: &'a Sandbox, options: &[&str], rallies: &str) -> TestCapture<'a> {
    let program = Program::new("sampling/waits.c").build(sandbox);
    sandbox.record(options, sandbox.command(program).arg(rallies))
}

/// The number of waits under a function, and their milliseconds.
fn waited(capture: &TestCapture, function: &str) -> (u64, u64) {
    let report = capture.report_with(&["--waiting"]);
    let mut functions = report["waits"]["functions"].as_array().unwrap().iter();
    let found = functions
        .find(|it| it["name"] == function)
        .unwrap_or(&Value::Null);
    let number = |key| found[key].as_u64().unwrap_or(0);
    (number("inclusive"), number("inclusive_ns") / 1_000_000)
}

/// Five naps and five levels of 60 ms each, of which a busy machine may hide some from a peek.
fn assert_long_waits(capture: &TestCapture, least: u64) {
    for function in ["nap", "sys_clock_nanosleep", "await_level"] {
        let (waits, milliseconds) = waited(capture, function);
        assert!((least..=5).contains(&waits), "{function}: {waits}");
        assert!(
            milliseconds >= (waits - 1) * 50,
            "{function}: {milliseconds} ms"
        );
    }
    assert!(waited(capture, "sys_read").0 >= least);
}

#[test]
fn root_gets_each_wait_and_its_waker() {
    require!(is_root(), "tracepoints need root");
    let sandbox = Sandbox::new();
    let capture = record(&sandbox, &[], "0");
    assert_long_waits(&capture, 5);

    let report = capture.report_with(&["--waiting"]);
    let wakers = report["wakers"]["functions"].as_array().unwrap();
    let waker = wakers.iter().find(|it| it["name"] == "finish_level");
    assert_eq!(waker.unwrap()["inclusive"], 5, "{wakers:?}");
}

#[test]
fn an_ordinary_user_gets_the_long_waits() {
    assert_long_waits(&record(&Sandbox::new().unprivileged(), &[], "0"), 3);
}

#[test]
fn a_flood_of_waits_keeps_to_the_budget_and_spares_the_long_ones() {
    require!(is_root(), "tracepoints need root");
    let sandbox = Sandbox::new();
    let start = std::time::Instant::now();
    let capture = record(&sandbox, &[], "15000");
    let allowed = start.elapsed().as_millis() as u64 * 2 + 1000;
    assert!(waited(&capture, "receive").0 < allowed);
    assert!(capture.text_report().contains("beyond their budget"));
    assert_long_waits(&capture, 3);
}

#[test]
fn wait_stacks_can_be_turned_off() {
    let sandbox = Sandbox::new();
    let capture = record(&sandbox, &["--no-wait-stacks"], "0");
    assert_eq!(waited(&capture, "nap"), (0, 0));
    assert!(capture.report_with(&["--waiting"])["waits"]["total_ns"].as_u64() > Some(300_000_000));
}

//! `--memory`, against a program that touches a known amount.

use std::fs;

use orbit_tests::{Program, Sandbox};

const TOUCHED: i64 = 64 << 20;

#[test]
fn the_tracks_follow_what_the_game_touches() {
    let sandbox = Sandbox::new().unprivileged();
    let program = Program::new("kernel/memory.c").build(&sandbox);
    // A launcher stays between orbit and the game.
    let mut game = sandbox.command("sh");
    game.args(["-c", "\"$0\"; true"]).arg(program);
    let capture = sandbox.record(
        &["--frequency", "0", "--memory", "--memory-period", "5ms"],
        &game,
    );
    let stages: Vec<i64> = capture
        .outcome()
        .stdout
        .lines()
        .map(|it| it.parse().unwrap())
        .collect();
    let counters = capture.table("counters");
    let in_stage = |name: &str, stage: usize| {
        let rows = counters.with("name", name);
        let row = rows
            .iter()
            .rfind(|row| row.int("time_ns") < stages[stage] + 350_000_000);
        row.unwrap_or_else(|| panic!("no {name}")).int("value")
    };
    let growth = |name| in_stage(name, 1) - in_stage(name, 0);

    let has_cgroup = !counters.with("name", "cgroup memory/limit").is_empty();
    assert!(
        has_cgroup
            || capture
                .outcome()
                .stderr
                .contains("no readable memory cgroup")
    );
    let own = if has_cgroup {
        "cgroup memory/process anonymous"
    } else {
        "process memory/anonymous"
    };
    assert!(
        (growth(own) - TOUCHED).abs() < TOUCHED / 20,
        "{}",
        growth(own)
    );
    assert!(in_stage(own, 2) < TOUCHED / 10);

    let pages = TOUCHED / rustix::param::page_size() as i64;
    let faults = growth("minor page faults/process");
    assert!((pages..pages + 1000).contains(&faults), "{faults}");
    assert!(growth("minor page faults/system") >= pages);
    assert!(!has_cgroup || growth("minor page faults/cgroup") >= pages * 9 / 10);
    assert!(
        in_stage("major page faults/process", 2) <= in_stage("major page faults/system", 2) + 10
    );

    let meminfo = fs::read_to_string("/proc/meminfo").unwrap();
    let total = meminfo
        .split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<i64>()
        .unwrap()
        * 1024;
    let parts = ["used", "buffers and cached", "unused"]
        .map(|it| in_stage(&format!("system memory/{it}"), 1));
    assert_eq!(
        [parts.iter().sum(), in_stage("system memory/total", 1)],
        [total; 2]
    );

    let times = counters.with("name", "system memory/total").ints("time_ns");
    let periods = (times[times.len() - 1] - times[0]) / 5_000_000;
    assert!(
        (20..=periods + 2).contains(&(times.len() as i64)),
        "{} in {periods}",
        times.len()
    );
    assert!(
        capture
            .text_report()
            .contains("system memory/buffers and cached")
    );
}

#[test]
fn memory_is_recorded_only_when_asked_for() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox
            .record(&[], &sandbox.command("true"))
            .table("counters")
            .len(),
        0
    );
}

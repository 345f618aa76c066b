//! `orbit explain` against programs that log why they were slow.
//!
//! A busy machine adds causes of its own, since it turns any thread's time into `preempted`. So the
//! stalls are long, and the logged cause need only be among those given. The benchmark of the same
//! name measures how often it comes first.

use std::sync::Mutex;

use orbit_tests::{
    Driver, Grade, Sandbox, StallPlan, StallVerdict, is_root, require, tuning_program,
};

/// How often a stall is planted again when the machine starved its recording.
const MOST_STARVED_RUNS: usize = 5;

/// Two of these programs at once would stall each other.
static ONE_GAME_AT_A_TIME: Mutex<()> = Mutex::new(());

/// Whether the machine kept the game or the recorder from running: by the program's own log the stall
/// took a quarter longer than planned, or its frame was much later than the stall explains, or events
/// were lost in it. What `explain` made of it plays no part.
fn was_starved(verdict: &StallVerdict) -> bool {
    let caveats = verdict.hitch["caveats"].as_array();
    let planned_ns = verdict.truth.int("planned_ms") * 1_000_000;
    verdict.truth.int("duration_ns") > planned_ns + planned_ns / 4
        || verdict.grade == Grade::NotScored
        || caveats.is_some_and(|it| !it.is_empty())
}

/// Whether a stall's cause is named, with its file if it has one.
fn is_explained(verdict: &StallVerdict) -> bool {
    let file = verdict.truth.text("file");
    let mut files = verdict.causes().iter().filter_map(|it| it["file"].as_str());
    verdict.is_among_the_causes() && (file.is_empty() || files.any(|it| it.ends_with(file)))
}

/// Plants each of the named stalls, and asserts that its cause is named, with its file if it has one.
#[track_caller]
fn assert_explained(sandbox: &Sandbox, program: &str, stalls: &[&'static str]) {
    let program = tuning_program(program);
    require!(
        (program.is_installed)(),
        "the program's tools are not installed"
    );
    let _turn = ONE_GAME_AT_A_TIME.lock();
    let (mut game, mut names) = (program.build(sandbox), stalls.to_vec());
    for _ in 0..MOST_STARVED_RUNS {
        let plan = StallPlan {
            names: names.clone(),
            milliseconds: 200..=250,
            ..StallPlan::default()
        };
        for verdict in game.record(&plan).score().verdicts {
            if is_explained(&verdict) {
                names.retain(|name| *name != verdict.truth.text("name"));
            } else {
                assert!(was_starved(&verdict), "{verdict}");
            }
        }
        if names.is_empty() {
            return;
        }
    }
    panic!("the machine starved every run of {names:?}");
}

#[track_caller]
fn assert_explained_as_root(program: &str, stalls: &[&'static str]) {
    require!(
        is_root(),
        "wake-ups and the stacks of short waits need root"
    );
    assert_explained(&Sandbox::new().graphical(Driver::Debian), program, stalls);
}

#[test]
fn each_kind_of_stall_on_one_thread() {
    let stalls = [
        "work",
        "sleep",
        "empty-poll",
        "read",
        "fsync",
        "mapped-file",
        "fresh-memory",
        "pipeline",
        "gpu",
        "x-server",
        "overlay",
        "hog",
    ];
    assert_explained_as_root("arcade", &stalls);
}

#[test]
fn stalls_behind_relay_threads() {
    let stalls = [
        "game-work",
        "game-sleep",
        "stream-work",
        "mutex",
        "timed-wait",
        "loader-pipeline",
    ];
    assert_explained_as_root("relay", &stalls);
}

#[test]
fn waits_of_a_job_system_whether_they_block_or_poll() {
    let stalls = [
        "block",
        "spin",
        "spin-lock",
        "yield",
        "nap",
        "short-jobs",
        "short-lived-threads",
        "job-sleep",
    ];
    assert_explained_as_root("jobs", &stalls);
}

#[test]
fn waits_for_other_processes_of_the_game() {
    let stalls = [
        "pipe",
        "socket",
        "eventfd",
        "signal",
        "child-exit",
        "file-lock",
        "through-the-broker",
    ];
    assert_explained_as_root("processes", &stalls);
}

#[test]
fn a_direct3d_game_under_real_dxvk() {
    let stalls = [
        "work",
        "sleep",
        "event",
        "event-with-timeouts",
        "critical-section",
    ];
    assert_explained_as_root("direct3d", &stalls);
}

#[test]
fn an_ordinary_user_learns_of_code_sleeps_and_workers() {
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    assert_explained(
        &sandbox,
        "relay",
        &["game-work", "game-sleep", "mutex", "loader-pipeline"],
    );
}

#[test]
fn so_does_one_who_is_refused_perf_events() {
    let sandbox = Sandbox::new().unprivileged().without_perf_events();
    let stalls = ["game-work", "game-sleep", "mutex"];
    assert_explained(&sandbox.graphical(Driver::Debian), "relay", &stalls);
}

#[test]
fn an_ordinary_user_learns_which_process_took_the_cores_or_the_disk() {
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    assert_explained(&sandbox, "victim", &["hog", "short-lived-hog", "disk-hog"]);
}

#[test]
fn an_ordinary_user_learns_of_foreign_libraries_stops_and_limits() {
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let mut stalls = vec!["preloaded-work", "preloaded-sleep", "layer", "stop"];
    if sandbox.make_cgroups() {
        stalls.extend(["quota", "memory-limit"]);
    }
    assert_explained(&sandbox, "victim", &stalls);
}

#[test]
fn a_steady_run_has_no_hitch_that_its_own_log_lacks() {
    let program = tuning_program("arcade");
    require!(
        (program.is_installed)(),
        "the program's tools are not installed"
    );
    let _turn = ONE_GAME_AT_A_TIME.lock();
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    let score = program
        .build(&sandbox)
        .record(&StallPlan {
            rounds: 0,
            ..StallPlan::default()
        })
        .score();
    assert!(score.explained["frames"].as_u64() > Some(250));
    assert!(
        score.steady_hitches.iter().all(|it| !it.is_false),
        "{:#?}",
        score.steady_hitches
    );
}

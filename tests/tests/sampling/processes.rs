//! Every thread and child is sampled, whenever it was born.

use std::collections::BTreeSet;

use orbit_tests::{Capture, Run, Sandbox};

use crate::{assert_whole, holding, play, resume, scenes, started};

/// How many threads were sampled in `worker`, and in how many samples.
pub(crate) fn workers(capture: &Capture) -> (usize, usize) {
    let samples = holding(&capture.table("samples"), "worker;busy");
    (
        BTreeSet::from_iter(samples.ints("tid")).len(),
        samples.len(),
    )
}

/// Threads are sampled once each, and those that are missing were counted as lost.
pub(crate) fn assert_all_workers(capture: &Capture, count: usize) {
    let lost = capture.report()["lost_events"].as_u64().unwrap() as usize;
    let (threads, samples) = workers(capture);
    assert!(
        threads + lost >= count * 98 / 100,
        "{threads} threads, {lost} lost"
    );
    assert!(
        samples < count * 8,
        "{samples} samples of {count} times 5 ms"
    );
}

#[test]
fn a_child_is_followed_through_fork_and_exec() {
    let sandbox = Sandbox::new().unprivileged();
    let samples = play(&sandbox, &[], &["child"]).table("samples");
    assert_whole(&samples, "in_child", "in_child");
    assert_whole(&samples, "main;busy", "_start");
    let tids = |frames| BTreeSet::from_iter(holding(&samples, frames).ints("tid"));
    assert_eq!(tids("in_child"), tids("main;busy"));
}

#[test]
fn a_launched_program_is_sampled_from_its_first_instruction() {
    let sandbox = Sandbox::new().unprivileged();
    let samples = play(&sandbox, &[], &["early"]).table("samples");
    assert_whole(&samples, "before_main", "before_main");
}

#[test]
fn hundreds_of_threads_are_sampled_and_named_after_attaching() {
    let sandbox = Sandbox::new().unprivileged();
    let game = started(sandbox.command(scenes(&sandbox)).args(["threads", "300"]));
    let (capture, _) = resume(&sandbox, sandbox.orbit(), game);
    assert_all_workers(&capture, 300);

    let report = capture.report();
    let threads = report["samples"]["threads"].as_array().unwrap();
    // 300 threads that start at once can outrun the recorder, which then counts what it lost.
    let few = if report["lost_events"] == 0 { 30 } else { 0 };
    for name in ["early", "late"] {
        assert!(
            threads.iter().filter(|it| it["name"] == name).count() > few,
            "{threads:?}"
        );
    }
}

#[test]
fn frequency_sets_the_rate_and_zero_turns_it_off() {
    let sandbox = Sandbox::new().unprivileged();
    let count = |hertz| {
        play(&sandbox, &["--frequency", hertz], &["busy"])
            .table("samples")
            .len()
    };
    assert_eq!(count("0"), 0);
    let at_200 = count("200");
    assert!((15..=60).contains(&at_200), "{at_200} samples of 150 ms");
}

#[test]
fn a_killed_recorder_leaves_names_in_its_file() {
    let sandbox = Sandbox::new().unprivileged();
    let mut game = started(
        sandbox
            .command(scenes(&sandbox))
            .args(["pause", "busy", "pause"]),
    );
    let mut recorder = crate::attach(&sandbox, sandbox.orbit(), game.pid());
    game.send_line("");
    let capture = sandbox.capture(crate::ATTACHED);
    orbit_tests::wait_until("names in the file", || {
        let export = capture.orbit("export").args(["--format", "folded"]).run();
        export.stdout.contains("main;busy")
    });
    recorder.signal(libc::SIGKILL);
    recorder.wait();
    assert_eq!(capture.report()["complete"], false);
    assert!(!holding(&capture.table("samples"), "main;busy").is_empty());
    game.send_line("");
    assert_eq!(game.wait().code(), 0);
}

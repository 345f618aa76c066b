//! Every thread and child is sampled, whenever it was born.

use std::collections::BTreeSet;

use orbit_tests::{Program, Run, Sandbox, TestCapture, wait_until};

use crate::{assert_whole, holding, play, resume, scenes, started};

/// How many threads were sampled in `worker`, and in how many samples.
pub(crate) fn workers(capture: &TestCapture) -> (usize, usize) {
    let samples = holding(&capture.table("samples"), "worker;busy");
    (
        BTreeSet::from_iter(samples.ints("tid")).len(),
        samples.len(),
    )
}

/// Threads are sampled once each, and those that are missing were counted as lost.
pub(crate) fn assert_all_workers(capture: &TestCapture, count: usize) {
    let lost = capture.report()["lost_events"].as_u64().unwrap() as usize;
    let (threads, samples) = workers(capture);
    assert!(
        threads + lost >= count * 98 / 100,
        "{threads} threads, {lost} lost"
    );
    assert!(
        samples < count * 16,
        "{samples} samples of {count} times 10 ms"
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
fn a_game_whose_main_has_exited_is_attached_to_by_every_source() {
    let mut methods = vec![(Sandbox::new().unprivileged(), "user-space")];
    methods.extend(orbit_tests::is_root().then(|| (Sandbox::new(), "uprobes")));
    for (sandbox, method) in methods {
        // The kernel's name for it is cut short, so only its command line has this one.
        let name = format!("plays-on-without-main-{}", std::process::id());
        let program = Program::new("sampling/main_exits.c").name(&name);
        let mut game = started(&mut sandbox.command(program.build(&sandbox)));
        let mut orbit = sandbox.orbit();
        orbit.args(["record", "-o", crate::ATTACHED, "--name", &name]);
        orbit.args(["--memory", "--hook", "step", "--hook-method", method]);
        let mut recorder = orbit.start();
        recorder.wait_for_stderr("recording ");
        game.send_line("");
        assert_eq!(game.wait().code(), 0);
        let outcome = recorder.wait();
        assert_eq!(outcome.code(), 0, "{outcome}");

        let capture = sandbox.capture(crate::ATTACHED);
        let calls = capture.table("calls").with("name", "step");
        assert_eq!(calls.len(), 20, "{outcome}");
        assert!(holding(&capture.table("samples"), "play;step").len() >= 100);
        let states = capture.table("thread-states");
        assert!(!states.with("tid", calls[0].text("tid")).is_empty());
        let counters = capture.table("counters");
        let memory = counters.filter(|row| {
            row.text("name").contains("process") && row.text("name").ends_with("anonymous")
        });
        assert!(memory[0].int("value") >= 32 << 20, "{memory:?}");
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
    wait_until("names in the file", || {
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

//! `orbit explain` against a game that logs why it was slow.
//!
//! A busy machine adds causes of its own, and turns any thread's time into `preempted`. So the
//! hitches are long, and the truth need only be among the causes. It can also make the recorder
//! lose the evidence, so a kind that was not named is tried again. The benchmark of the same name
//! measures how often the truth comes first.

use orbit_tests::{Driver, Sandbox, Verdict, is_root, require};

const ATTEMPTS: usize = 8;

#[track_caller]
fn assert_truth_is_among_the_causes(sandbox: &Sandbox, shape: &str, kinds: &str) {
    let is_named = |it: &Verdict| {
        it.causes()
            .iter()
            .any(|cause| Verdict::agree(&it.truth[0], cause))
    };
    let (mut kinds, mut wrong) = (kinds.to_owned(), Vec::new());
    for _ in 0..ATTEMPTS {
        let count = kinds.split(',').count();
        let hitches = format!("--hitches={count}");
        let arguments = [
            "--shape",
            shape,
            "--kinds",
            &kinds,
            &hitches,
            "--shortest=250",
        ];
        (_, wrong) = sandbox.record_hitches(&arguments);
        assert_eq!(wrong.len(), count);
        wrong.retain(|it| !is_named(it));
        if wrong.is_empty() {
            return;
        }
        kinds = Vec::from_iter(wrong.iter().map(|it| it.truth[0].text("kind"))).join(",");
    }
    panic!("{wrong:#?}");
}

fn as_root(shape: &str) {
    require!(is_root(), "waits and wake-ups need root");
    require!(Driver::Debian.is_installed(), "lavapipe is not installed");
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    assert_truth_is_among_the_causes(&sandbox, shape, &orbit_tests::HITCH_KINDS.join(","));
}

#[test]
fn every_kind_on_one_thread() {
    as_root("single");
}

#[test]
fn every_kind_behind_a_render_thread() {
    as_root("pipelined");
}

#[test]
fn every_kind_in_a_job_system() {
    as_root("jobs");
}

#[test]
fn an_ordinary_user_learns_of_code_and_vulkan_calls() {
    require!(Driver::Debian.is_installed(), "lavapipe is not installed");
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    assert_truth_is_among_the_causes(&sandbox, "single", "cpu,pipeline,gpu-memory,gpu,present");
}

//! What an ordinary user gets, with perf events and without, and that the game notices neither.

use orbit_tests::{Driver, Program, Sandbox, TestCapture, small_game};

fn ordinary_users() -> [Sandbox; 2] {
    let user = || Sandbox::new().unprivileged();
    [user(), user().without_perf_events()]
}

fn record<'a>(sandbox: &'a Sandbox, scene: &str) -> TestCapture<'a> {
    let capture = sandbox.record(&[], small_game(sandbox, "undisturbed.c").arg(scene));
    assert_eq!(capture.outcome().stdout, "undisturbed\n");
    capture
}

/// How many rows of a table of stacks have all of `functions`.
fn stacks_with(capture: &TestCapture, table: &str, functions: &[&str]) -> usize {
    let stacks = capture.table(table);
    let has_all = |stack: &&str| functions.iter().all(|function| stack.contains(function));
    stacks.texts("stack").into_iter().filter(has_all).count()
}

#[test]
fn no_wait_is_cut_short_while_the_game_is_sampled_and_its_waits_are_read() {
    for sandbox in ordinary_users().map(|it| it.graphical(Driver::Debian)) {
        let capture = record(&sandbox, "waits");
        assert!(stacks_with(&capture, "samples", &["work_and_wait"]) > 10);
        assert!(
            stacks_with(
                &capture,
                "wait-stacks",
                &["work_and_wait", "sys_epoll_wait"]
            ) > 0
        );
        assert!(
            capture
                .table("wait-targets")
                .texts("timeout_ns")
                .contains(&"3000000")
        );
    }
}

#[test]
fn time_in_a_system_call_is_charged_to_its_caller() {
    for sandbox in ordinary_users().map(|it| it.graphical(Driver::Debian)) {
        let capture = record(&sandbox, "kernel");
        assert!(stacks_with(&capture, "samples", &["fill_pool", "sys_read"]) > 10);
    }
}

#[test]
fn a_game_that_uses_the_signal_keeps_it() {
    let sandbox = Sandbox::new().unprivileged().without_perf_events();
    let sandbox = sandbox.graphical(Driver::Debian);
    let capture = record(&sandbox, "signal");
    assert!(
        capture
            .text_report()
            .contains("uses the signal SIGURG itself")
    );
}

#[test]
fn the_waits_of_a_32_bit_program_have_stacks_and_system_calls() {
    for sandbox in ordinary_users() {
        let program = Program::new("sampling/waits.c")
            .args(["-m32"])
            .build(&sandbox);
        let capture = sandbox.record(&[], sandbox.command(program).arg("0"));
        assert!(stacks_with(&capture, "wait-stacks", &["nap", "sys_clock_nanosleep"]) > 0);
    }
}

#[test]
fn a_game_behind_a_launcher_that_forks_twice_is_watched() {
    for sandbox in ordinary_users().map(|it| it.graphical(Driver::Debian)) {
        let game = small_game(&sandbox, "undisturbed.c");
        let mut launcher = sandbox.command("sh");
        launcher
            .args(["-c", "(\"$0\" waits &) | cat"])
            .arg(game.get_program());
        let capture = sandbox.record(&[], &launcher);
        assert!(stacks_with(&capture, "wait-stacks", &["work_and_wait"]) > 0);
        assert!(stacks_with(&capture, "samples", &["work_and_wait"]) > 0);
    }
}

//! The promises of the harness that other tests rely on without checking.

use std::fs;

use orbit_tests::{Driver, Program, Run, Sandbox, has_program, require, wait_until};

#[test]
fn an_unprivileged_sandbox_is_not_root_and_has_a_home() {
    let sandbox = Sandbox::new().unprivileged();
    let program = Program::new("harness/whoami.c").build(&sandbox);
    assert_ne!(sandbox.command(program).succeeds().stdout, "0\n");
    assert!(sandbox.home().join("written").exists());
}

#[test]
fn dropping_a_guard_ends_the_children_of_its_process_too() {
    let sandbox = Sandbox::new();
    let script = "sleep 1000 & echo $!; wait";
    let mut shell = sandbox.command("sh").args(["-c", script]).start();
    let stat = format!("/proc/{}/stat", shell.wait_for_stdout("\n").trim());
    let is_alive = || fs::read_to_string(&stat).is_ok_and(|text| !text.contains(") Z "));
    assert!(is_alive());
    drop(shell);
    wait_until("the grandchild to die", || !is_alive());
}

#[test]
fn dropping_a_sandbox_ends_a_process_that_has_left_its_group() {
    let sandbox = Sandbox::new().unprivileged();
    let script = "setsid sh -c 'echo $$; exec sleep 1000' & wait";
    let mut shell = sandbox.command("sh").args(["-c", script]).start();
    let stat = format!("/proc/{}/stat", shell.wait_for_stdout("\n").trim());
    let is_alive = || fs::read_to_string(&stat).is_ok_and(|text| !text.contains(") Z "));
    drop(shell);
    assert!(is_alive());
    drop(sandbox);
    wait_until("the stray to die", || !is_alive());
}

#[test]
fn an_ordinary_user_can_draw_on_the_private_display() {
    require!(has_program("vkcube"), "vkcube is not installed");
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let outcome = sandbox.command("vkcube").args(["--c", "3"]).succeeds();
    assert!(outcome.stderr.contains("llvmpipe"), "{outcome}");
}

//! Which method root gets when it names none.

use orbit_tests::{Program, is_root, require};

use super::*;

const ALL: [&str; 5] = ["--frequency", "0", "--no-thread-states", "--hook", "h_*"];

/// Records a program with every call counted right, and returns the method that the capture names.
#[track_caller]
fn method_for(program: Program) -> String {
    let sandbox = Sandbox::new();
    let mut game = sandbox.command(program.build(&sandbox));
    let capture = record_unchanged(&sandbox, &ALL, &mut game);
    assert_exact(&capture);
    stored(&capture).facts()["hook method"].clone()
}

#[test]
fn a_function_that_ends_in_a_virtual_call_is_timed() {
    let sandbox = Sandbox::new();
    let game = sandbox.command(Program::new("hooks/virtual_tail.cpp").build(&sandbox));
    let capture = sandbox.record(&["--hook", "Actor::update"], &game);
    assert_eq!(hooked_calls(&capture).texts("ending"), ["returned"; 100]);
    assert_eq!(stored(&capture).facts()["hook method"], "user-space");
}

#[test]
fn uprobes_time_only_the_functions_that_a_jump_would_break() {
    require!(is_root(), "uprobes need root");
    let program = Program::new("hooks/unpatchable.c");
    assert_eq!(method_for(program), "user-space and uprobes");
}

#[test]
fn a_static_program_gets_uprobes() {
    require!(is_root(), "uprobes need root");
    let program = Program::new("hooks/unpatchable.c").args(["-static"]);
    assert_eq!(method_for(program), "uprobes");
}

#[test]
fn a_running_process_that_cannot_load_our_library_gets_uprobes() {
    require!(is_root(), "uprobes need root");
    let sandbox = Sandbox::new();
    let program = Program::new("hooks/virtual_tail.cpp").args(["-static"]);
    let mut game = sandbox.command(program.build(&sandbox)).arg("wait").start();
    game.wait_for_stdout("ready");
    let mut recorder = attach::attach(&sandbox, game.pid(), &["--hook", "Actor::think"], "a");
    game.close_stdin();
    assert_says(&recorder.wait().stderr, "uprobes time `Actor::think()`");
    assert_eq!(hooked_calls(&sandbox.capture("a")).len(), 100);
}

#[test]
fn both_methods_see_exceptions_and_keep_out_of_each_others_way() {
    require!(is_root(), "uprobes need root");
    let sandbox = Sandbox::new();
    let program = Program::new("hooks/hazards.cpp").source("hooks/shapes.S");
    let mut game = sandbox.command(program.build(&sandbox));
    // These have no user-space hook, and the second holds a jump of one.
    let more = ["--hook", "libc!dlsym", "--hook", "_Unwind_RaiseException"];
    let capture = record_unchanged(&sandbox, &[&ALL[..], &more].concat(), &mut game);
    let mut seen = counts(&capture);
    seen.retain(|(name, _), _| name.starts_with("h_"));
    assert_eq!(seen, truth(&capture.outcome().stdout));
    assert_says(&capture.outcome().stderr, "uprobes time `dlsym`");
}

//! Counts and nesting are exact, and results unchanged, whatever a launched program does.

use std::collections::HashMap;

use orbit_capture::{Call, Ending, TrackKind};
use orbit_tests::{Program, require};

use super::*;

with_each_method!(
    optimised_code_survives_every_hazard,
    unoptimised_code_survives_every_hazard,
    a_static_unwinder_and_fixed_addresses_do_too,
    code_from_clang_and_lld_does_too,
    rust_panics_pass_through,
    fibres_switch_inside_hooked_calls,
    a_library_is_hooked_each_time_it_loads,
    a_wrapper_script_passes_the_hooks_on,
    sampled_stacks_stay_whole,
    a_function_that_is_too_hot_is_unhooked,
    most_of_libc_can_be_hooked_at_once,
    functions_that_a_hook_itself_calls_count_only_for_the_game,
);

fn hazards() -> Program {
    Program::new("hooks/hazards.cpp").source("hooks/shapes.S")
}

fn survives(method: &str, program: Program) {
    let sandbox = sandbox_for(method);
    let game = program.build(&sandbox);
    let capture = record_unchanged(
        &sandbox,
        &options(method, &["h_*"]),
        &mut sandbox.command(game),
    );
    assert_exact(&capture);

    let stored = stored(&capture);
    for call in events::<Call>(&stored, TrackKind::Calls) {
        let name = stored.text(call.name);
        let is_left =
            name.starts_with("h_jump") || name.ends_with("throw") || name == "h_exit_thread";
        assert!(
            is_left == (call.ending != Ending::Returned) || name == "h_calls_at_once",
            "{name}: {call:?}"
        );
    }

    // Each call lies within the latest one that is a level further out.
    let mut calls = hooked_calls(&capture).to_vec();
    calls.sort_by_key(|call| (call.int("start_ns"), call.int("depth")));
    let mut ends = HashMap::new();
    for call in calls {
        let (tid, depth) = (call.int("tid"), call.int("depth"));
        assert!(
            depth == 0 || call.end_ns() <= ends[&(tid, depth - 1)],
            "{call:?}"
        );
        let previous = ends.insert((tid, depth), call.end_ns());
        assert!(
            previous.is_none_or(|end| end <= call.int("start_ns")),
            "{call:?}"
        );
    }
}

fn optimised_code_survives_every_hazard(method: &str) {
    survives(method, hazards());
}

fn unoptimised_code_survives_every_hazard(method: &str) {
    survives(method, hazards().args(["-O0"]));
}

fn a_static_unwinder_and_fixed_addresses_do_too(method: &str) {
    let flags = [
        "-static-libgcc",
        "-static-libstdc++",
        "-no-pie",
        "-fno-pie",
        "-fcf-protection",
        "-D_FORTIFY_SOURCE=2",
    ];
    survives(method, hazards().args(flags));
}

fn code_from_clang_and_lld_does_too(method: &str) {
    require!(
        orbit_tests::has_program("clang++") && orbit_tests::has_program("ld.lld"),
        "clang or lld is not installed"
    );
    survives(method, hazards().compiler("clang++").args(["-fuse-ld=lld"]));
}

fn rust_panics_pass_through(method: &str) {
    let sandbox = sandbox_for(method);
    let source = orbit_tests::repository().join("tests/programs/hooks/panics.rs");
    let game = sandbox.path("panics");
    Command::new("rustc")
        .args(["-O", "--edition=2024", "-o"])
        .arg(&game)
        .arg(source)
        .succeeds();
    let options = options(method, &["h_outer", "panics::h_inner"]);
    assert_exact(&record_unchanged(
        &sandbox,
        &options,
        &mut sandbox.command(game),
    ));
}

fn fibres_switch_inside_hooked_calls(method: &str) {
    let sandbox = sandbox_for(method);
    let game = Program::new("hooks/fibres.c").build(&sandbox);
    let capture = record_unchanged(
        &sandbox,
        &options(method, &["h_*"]),
        &mut sandbox.command(game),
    );
    let calls = hooked_calls(&capture);
    // One fibre's call begins while the other's is suspended.
    let yields = calls.with("name", "h_yield").ints("depth");
    assert_eq!((yields.len(), yields.iter().max()), (2000, Some(&1)));
    assert_eq!(calls.with("name", "h_after").ints("depth"), [0, 0]);
}

fn a_library_is_hooked_each_time_it_loads(method: &str) {
    let sandbox = sandbox_for(method);
    let plugin = Program::new("hooks/plugin.c")
        .args(["-shared", "-fPIC"])
        .name("libplugin.so")
        .build(&sandbox);
    let host = Program::new("hooks/host.c").build(&sandbox);
    assert_exact(&record_unchanged(
        &sandbox,
        &options(method, &["plugin_tick"]),
        sandbox.command(host).arg(plugin),
    ));
}

fn a_wrapper_script_passes_the_hooks_on(method: &str) {
    let sandbox = sandbox_for(method);
    Program::new("hooks/unpatchable.c").build(&sandbox);
    let mut script = sandbox.command("sh");
    script.args(["-c", "./unpatchable && exec ./unpatchable"]);
    let capture = record_unchanged(&sandbox, &options(method, &["h_ordinary"]), &mut script);
    assert_eq!(hooked_calls(&capture).len(), 40);
}

fn sampled_stacks_stay_whole(method: &str) {
    let sandbox = sandbox_for(method);
    let game = Program::new("hooks/hot.c").build(&sandbox);
    let capture = sandbox.record(
        &["--hook", "h_*", "--hook-method", method],
        sandbox.command(game).arg("spin"),
    );
    let spinning = capture
        .table("samples")
        .filter(|sample| sample.text("stack").contains("h_spin"));
    assert!(spinning.len() > 20 && hooked_calls(&capture).len() > 20);
    // A sample can also hit the kernel's or our own code on the way in or out.
    let whole = spinning
        .with("status", "complete")
        .filter(|sample| sample.text("stack").contains(";main;h_outer;h_spin"));
    assert!(
        whole.len() * 100 >= spinning.len() * 97,
        "{} of {}: {:?}",
        whole.len(),
        spinning.len(),
        spinning.texts("stack")
    );
}

fn a_function_that_is_too_hot_is_unhooked(method: &str) {
    let sandbox = sandbox_for(method);
    let game = Program::new("hooks/hot.c").build(&sandbox);
    let capture = sandbox.record(
        &options(method, &["h_tiny", "h_cool"]),
        sandbox.command(game).arg("hot"),
    );
    assert_says(&capture.outcome().stderr, "`h_tiny` is too hot to hook");
    assert_says(
        &capture.outcome().stderr,
        "% of a core, so its hook was removed",
    );
}

fn functions_that_a_hook_itself_calls_count_only_for_the_game(method: &str) {
    let sandbox = sandbox_for(method);
    let game = Program::new("hooks/reentry.c").build(&sandbox);
    let options = options(method, &["h_work", "libc!clock_gettime", "libc!malloc"]);
    let capture = record_unchanged(&sandbox, &options, &mut sandbox.command(game));
    let calls = hooked_calls(&capture);
    // The C library has calls of its own in the main thread.
    let worker = calls.with("name", "h_work")[0].text("tid").to_owned();
    let count = |name| calls.with("tid", &worker).with("name", name).len();
    assert_eq!(["h_work", "clock_gettime", "malloc"].map(count), [100; 3]);
}

fn most_of_libc_can_be_hooked_at_once(method: &str) {
    let sandbox = sandbox_for(method);
    let game = Program::new("hooks/fibres.c").build(&sandbox);
    let hooks = [
        "libc!pthread_*",
        "libc!*alloc*",
        "libc!*printf*",
        "libc!_IO_*",
        "libc!sig*",
        "libc!*free*",
        "libc!m*",
    ];
    let capture = record_unchanged(
        &sandbox,
        &options(method, &hooks),
        &mut sandbox.command(game),
    );
    let calls = hooked_calls(&capture);
    assert_eq!(
        (
            calls.with("name", "pthread_join").len(),
            calls.with("name", "makecontext").len()
        ),
        (2, 4)
    );
}

#[test]
fn samples_within_the_hook_itself_reach_the_root() {
    let sandbox = sandbox_for("user-space");
    let game = Program::new("hooks/hot.c").build(&sandbox);
    let capture = sandbox.record(
        &[
            "--hook",
            "h_tiny",
            "--hook-method",
            "user-space",
            "--frequency",
            "5000",
        ],
        sandbox.command(game).arg("hot"),
    );
    let samples = capture.table("samples");
    for (bridge, callers) in [
        ("orbit_hook_entry", ";main;h_tiny;"),
        ("orbit_hook_return", ";main;"),
    ] {
        let inside = samples.filter(|sample| sample.text("stack").contains(bridge));
        let whole =
            inside.filter(|sample| sample.text("stack").contains(&format!("{callers}{bridge}")));
        assert!(
            !whole.is_empty() && whole.len() * 10 >= inside.len() * 9,
            "{:?}",
            inside.texts("stack")
        );
    }
}

#[test]
fn what_a_jump_would_break_is_refused_with_the_reason() {
    let sandbox = sandbox_for("user-space");
    let game = Program::new("hooks/unpatchable.c").build(&sandbox);
    let options = options("user-space", &["h_*", "_start", "dlsym", "strlen"]);
    let capture = record_unchanged(&sandbox, &options, &mut sandbox.command(game));
    assert_eq!(
        counts(&capture),
        CallCounts::from([(("h_ordinary".into(), 0), 20)])
    );
    for refusal in [
        "`h_loop_at_2`, `h_entered_from_afar`: code jumps to its byte 2",
        "`h_loop_at_0`: it loops back to its first instruction",
        "`h_one_byte`: the jump needs 5 bytes, and it has 1",
        "`h_early_call`: a call returns into its first 5 bytes",
        "`_start`: it is jumped to, not called",
        "`dlsym`: what it does depends on its return address",
        "`strlen`: the loader picks one of several implementations",
    ] {
        assert_says(&capture.outcome().stderr, refusal);
    }
}

#[test]
fn uprobes_time_what_a_jump_would_break_even_in_a_static_program() {
    require!(orbit_tests::is_root(), "uprobes need root");
    let sandbox = Sandbox::new();
    let game = Program::new("hooks/unpatchable.c")
        .args(["-static"])
        .build(&sandbox);
    assert_exact(&record_unchanged(
        &sandbox,
        &options("uprobes", &["h_*"]),
        &mut sandbox.command(&game),
    ));

    let refused = sandbox
        .record_command(
            &sandbox.path("x"),
            &options("user-space", &["h_*"]),
            &sandbox.command(&game),
        )
        .run();
    assert_eq!(refused.code(), 2);
    assert_says(&refused.stderr, "linked statically");
}

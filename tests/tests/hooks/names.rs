//! Which functions a name means.

use orbit_capture::{Call, CallArguments, TrackKind};
use orbit_tests::{Outcome, Program, require};

use super::*;

with_each_method!(
    our_own_calls_into_libc_are_left_out,
    a_forked_child_is_recorded,
    hooks_land_in_each_linkers_layout
);

fn totals(capture: &TestCapture<'_>) -> Vec<(String, usize)> {
    counts(capture)
        .into_iter()
        .map(|((name, _), count)| (name, count))
        .collect()
}

fn refused(sandbox: &Sandbox, options: &[&str]) -> Outcome {
    let outcome = sandbox
        .record_command(&sandbox.path("a"), options, &sandbox.command("./names"))
        .run();
    assert_eq!(
        (outcome.code(), outcome.stdout.as_str()),
        (2, ""),
        "the game must not start"
    );
    assert!(!sandbox.path("a").exists());
    outcome
}

/// A function of `names.cpp`, as `names+0x1a40`.
fn address_of(program: &std::path::Path, symbol: &str) -> String {
    let symbols = Command::new("nm").arg(program).succeeds().stdout;
    let ending = format!(" T {symbol}");
    let address = symbols.lines().find_map(|line| line.strip_suffix(&ending));
    format!("names+0x{}", address.unwrap().trim_start_matches('0'))
}

#[test]
fn an_exact_name_beats_a_partial_one() {
    let sandbox = sandbox_for("user-space");
    let game = sandbox.command(Program::new("hooks/names.cpp").build(&sandbox));
    let capture = sandbox.record(
        &options(
            "user-space",
            &["update", "draw(float)", "step_physics", "names!ate_al"],
        ),
        &game,
    );
    let expected = [
        ("draw(float)", 2),
        ("update", 6),
        ("update_all", 6),
        ("world::step_physics(int)", 3),
    ];
    assert_eq!(
        totals(&capture),
        expected.map(|(name, count)| (name.to_owned(), count))
    );
}

#[test]
fn a_bad_name_stops_the_game_from_starting() {
    let sandbox = sandbox_for("user-space");
    Program::new("hooks/names.cpp").build(&sandbox);
    let stderr = refused(
        &sandbox,
        &[
            "--hook",
            "step_phisycs",
            "--hook",
            "draw",
            "--hook",
            "libnone.so!f",
        ],
    )
    .stderr;
    assert_says(&stderr, "near matches: `world::step_physics(int)`");
    assert_says(
        &stderr,
        "`draw` is ambiguous; name one of `draw(int)`, `draw(float)`",
    );
    assert_says(&stderr, "no module `libnone.so` is loaded");
    assert_says(
        &refused(&sandbox, &options("uprobes", &["update"])).stderr,
        "--hook-method user-space",
    );
}

#[test]
fn a_name_that_never_turns_up_is_reported_at_the_end() {
    let sandbox = sandbox_for("user-space");
    let plugin = Program::new("hooks/plugin.c")
        .args(["-shared", "-fPIC"])
        .name("libplugin.so")
        .build(&sandbox);
    let host = Program::new("hooks/host.c").build(&sandbox);
    let capture = sandbox.record(
        &options("user-space", &["plugin_tock"]),
        sandbox.command(host).arg(plugin),
    );
    assert_says(&capture.outcome().stderr, "near matches: `plugin_tick`");
}

#[test]
fn a_function_of_a_stripped_program_is_hooked_by_its_address() {
    let sandbox = sandbox_for("user-space");
    let game = Program::new("hooks/names.cpp").build(&sandbox);
    let name = address_of(&game, "update_all");
    Command::new("strip").arg(&game).succeeds();
    assert_eq!(
        totals(&sandbox.record(&options("user-space", &[&name]), &sandbox.command(game))),
        [(name, 6)]
    );
}

#[test]
fn a_frame_track_hooks_its_function_and_a_jump_into_libc_is_timed_whole() {
    require!(orbit_tests::is_root(), "uprobes need root");
    let sandbox = Sandbox::new();
    let game = sandbox.command(Program::new("hooks/names.cpp").build(&sandbox));
    let capture = sandbox.record(
        &["--frame-track", "DrawFrame", "--hook-method", "uprobes"],
        &game,
    );
    assert_eq!(capture.table("frames").texts("track"), ["DrawFrame"; 6]);
    assert!(
        hooked_calls(&capture)
            .ints("duration_ns")
            .iter()
            .all(|&duration| duration >= 2_000_000)
    );
}

#[test]
fn a_frame_track_is_written_in_any_way_that_a_hook_is() {
    let sandbox = sandbox_for("user-space");
    let program = Program::new("hooks/names.cpp").build(&sandbox);
    let by_address = address_of(&program, "_ZN5world12step_physicsEi");
    let game = sandbox.command(program);
    let hooked = sandbox.record(&options("user-space", &[&by_address]), &game);
    for spelling in [
        "names!world::step_physics(int)",
        "names!step_physics",
        "step_physics(int)",
        "_ZN5world12step_physicsEi",
        "names!*::step_*",
        "p_phys",
        &by_address,
    ] {
        let options = [
            &options("user-space", &[])[..],
            &["--frame-track", spelling],
        ]
        .concat();
        let recorded = sandbox.record(&options, &game).table("frames");
        assert_eq!(recorded.texts("track"), [spelling; 2]);
        let report = hooked.report_with(&["--frame-track", spelling]);
        assert_eq!(report["frame_tracks"][0]["frames"], 2, "{spelling}");
    }
    let flight = ["--flight-recorder", "1s", "--frame-track", &by_address];
    assert_eq!(sandbox.record(&flight, &game).table("frames").len(), 2);
}

#[test]
fn uprobes_keep_arguments_and_the_result() {
    require!(orbit_tests::is_root(), "uprobes need root");
    let sandbox = Sandbox::new();
    let game = sandbox.command(Program::new("hooks/names.cpp").build(&sandbox));
    let capture = stored(&sandbox.record(&options("uprobes", &["add"]), &game));
    let arguments: Vec<CallArguments> = events(&capture, TrackKind::CallArguments);
    let calls: Vec<Call> = events(&capture, TrackKind::Calls);
    assert_eq!(
        arguments,
        [CallArguments {
            time: calls[0].start,
            values: [1, 2, 3, 4, 5, 6]
        }]
    );
    assert_eq!(calls[0].result, Some(21));
}

fn our_own_calls_into_libc_are_left_out(method: &str) {
    let sandbox = sandbox_for(method);
    let game = sandbox.command(Program::new("hooks/names.cpp").build(&sandbox));
    let calls = hooked_calls(&sandbox.record(
        &options(method, &["clock_gettime", "malloc", "DrawFrame", "fork"]),
        &game,
    ));
    let after = calls.with("name", "DrawFrame")[0].int("start_ns");
    let before = calls.with("name", "fork")[0].int("start_ns");
    let looped = calls.filter(|call| (after..before).contains(&call.int("start_ns")));
    assert_eq!(
        (
            looped.with("name", "clock_gettime").len(),
            looped.with("name", "malloc").len()
        ),
        (1000, 1000)
    );
}

fn a_forked_child_is_recorded(method: &str) {
    let sandbox = sandbox_for(method);
    let game = sandbox.command(Program::new("hooks/names.cpp").build(&sandbox));
    let tids = hooked_calls(&sandbox.record(&options(method, &["update"]), &game)).ints("tid");
    assert_eq!(
        tids.chunk_by(|a, b| a == b)
            .map(<[_]>::len)
            .collect::<Vec<_>>(),
        [5, 1]
    );
}

fn hooks_land_in_each_linkers_layout(method: &str) {
    let sandbox = crate::sandbox_for(method);
    for (linker, program) in [("bfd", "ld.bfd"), ("lld", "ld.lld"), ("mold", "mold")] {
        orbit_tests::require!(
            orbit_tests::has_program(program),
            "{program} is not installed"
        );
        let game = Program::new("sampling/scenes.c").args([format!("-fuse-ld={linker}")]);
        let mut game = sandbox.command(game.name(linker).build(&sandbox));
        let capture = sandbox.record(&crate::options(method, &["deep"]), game.args(["deep", "3"]));
        assert_eq!(
            crate::hooked_calls(&capture).ints("depth"),
            [0, 1, 2, 3],
            "{linker}"
        );
    }
}

//! Managed runtimes, started with no flag: their methods, their collections and their first calls.

use std::path::PathBuf;
use std::process::Command;

use orbit_tests::{
    CSharpRuntime, Driver, Run, Running, Sandbox, StallPlan, Table, has_program, repository,
    require, tuning_program, wait_until,
};

fn source(name: &str) -> PathBuf {
    repository().join("tests/programs/runtimes").join(name)
}

/// The stacks of the samples, root first and without the parameters of their functions.
fn stacks(samples: &Table) -> Vec<String> {
    let plain = |stack: &&str| {
        let names = stack
            .split(';')
            .map(|it| it.split('(').next().unwrap().trim());
        Vec::from_iter(names).join(";")
    };
    samples.texts("stack").iter().map(plain).collect()
}

/// Records a running game for a while, once it is ready.
fn attach(sandbox: &Sandbox, game: &mut Running) -> Table {
    game.wait_for_stdout("ready");
    let capture = sandbox.capture("attached.orbitcap");
    let mut orbit = sandbox.orbit();
    orbit.args([
        "record",
        "--duration",
        "2s",
        "--pid",
        &game.pid().to_string(),
        "-o",
    ]);
    orbit.arg(capture.path()).succeeds();
    capture.table("samples")
}

fn perf_map(pid: u32) -> PathBuf {
    format!("/tmp/perf-{pid}.map").into()
}

#[test]
fn the_stacks_of_a_running_jvm_are_those_that_it_gives_itself() {
    require!(has_program("javac"), "Java is not installed");
    let sandbox = Sandbox::new();
    let mut javac = Command::new("javac");
    javac
        .arg("-d")
        .args([sandbox.path(""), source("Spin.java")])
        .succeeds();
    let mut game = sandbox.command("java").args(["-cp", ".", "Spin"]).start();
    let samples = attach(&sandbox, &mut game);

    let truth = game.stdout();
    let truth = Vec::from_iter(truth.split_whitespace().rev().skip(1)).join(";");
    assert_eq!(truth, "Spin.main;Spin.outer;Spin.middle;Spin.inner");
    let whole = stacks(&samples.with("status", "complete"));
    let found = whole.iter().filter(|it| it.ends_with(&truth)).count();
    assert!(found >= 10, "{:#?}", stacks(&samples));
    assert!(!perf_map(game.pid()).exists());
}

#[test]
fn a_running_dotnet_names_its_methods_and_is_left_as_it_was() {
    require!(
        CSharpRuntime::DotNet.is_installed(),
        ".NET is not installed"
    );
    let sandbox = Sandbox::new();
    let mut game = CSharpRuntime::DotNet
        .build(&sandbox, &[source("Spin.cs")])
        .start();
    let stacks = stacks(&attach(&sandbox, &mut game));
    let found = stacks
        .iter()
        .filter(|it| it.ends_with("Spin::Main;Spin::Outer;Spin::Inner"));
    assert!(found.count() >= 10, "{stacks:#?}");
    assert!(!perf_map(game.pid()).exists());
    game.close_stdin();
    assert_eq!(game.wait().code(), 0);
}

#[test]
fn a_perf_map_is_removed_unless_the_user_asked_for_it() {
    let mono = CSharpRuntime::MonoWithSgen;
    require!(mono.is_installed(), "Mono is not installed");
    let sandbox = Sandbox::new().unprivileged();
    let mut game = mono.build(&sandbox, &[source("Spin.cs")]);
    for is_users in [false, true] {
        game.env("MONO_ENV_OPTIONS", if is_users { "--jitmap" } else { "" });
        let capture = sandbox.capture(format!("{is_users}.orbitcap"));
        let mut recorder = sandbox.record_command(capture.path(), &[], &game).start();
        recorder.wait_for_stdout("ready");
        let has_named = || {
            let samples = capture.orbit("export").args(["--format", "folded"]).run();
            samples
                .stdout
                .contains("Spin:Outer (long);Spin:Inner (long)")
        };
        wait_until("a sample with the names of its methods", has_named);
        recorder.close_stdin();
        assert_eq!(recorder.wait().code(), 0);

        let compiled = capture.table("jit-compiles");
        let pid = compiled.with("method", "Spin:Inner (long)")[0].int("pid") as u32;
        assert_eq!(std::fs::remove_file(perf_map(pid)).is_ok(), is_users);
    }
}

/// Asserts that the capture has a collection of `program` as a pause, and under its trigger.
fn assert_collection_is_recorded(sandbox: Sandbox, program: &str, trigger: &str) {
    let program = tuning_program(program);
    require!((program.is_installed)(), "the runtime is not installed");
    let sandbox = sandbox.graphical(Driver::Debian);
    let recording = program.build(&sandbox).record(&StallPlan {
        names: vec!["collection"],
        ..StallPlan::default()
    });
    let (capture, stall) = (sandbox.capture(recording.capture()), &recording.stalls()[0]);
    let overlaps = |it: &orbit_tests::Row| {
        it.int("start_ns") < stall.end_ns() && it.end_ns() > stall.int("start_ns")
    };
    assert!(!capture.table("gc-pauses").filter(overlaps).is_empty());

    // The frame is asked for by number, since a busy machine may make its neighbours as slow.
    let frames = capture.table("frames").filter(overlaps);
    let frame = frames
        .iter()
        .max_by_key(|it| it.int("duration_ns"))
        .unwrap();
    let mut explain = capture.orbit("explain");
    let explained = explain
        .args(["--json", "--frame", frame.text("frame")])
        .succeeds()
        .json();
    let mut parts = explained["hitches"][0]["breakdown"]
        .as_array()
        .unwrap()
        .iter();
    let names_it = |part: &serde_json::Value| {
        let summary = part["summary"].as_str().unwrap();
        part["kind"] == "gc"
            && summary.starts_with("garbage collection")
            && summary.contains(trigger)
    };
    assert!(parts.any(names_it), "{explained:#}");
}

#[test]
fn a_collection_of_the_jvm() {
    assert_collection_is_recorded(Sandbox::new(), "java", "Managed.unloadLevel");
}

#[test]
fn a_collection_of_a_stripped_mono() {
    assert_collection_is_recorded(
        Sandbox::new().unprivileged(),
        "mono-sgen",
        "Managed:UnloadLevel",
    );
}

#[test]
fn a_collection_of_a_stripped_dotnet() {
    assert_collection_is_recorded(
        Sandbox::new().unprivileged(),
        "dotnet",
        "Managed::UnloadLevel",
    );
}

#[test]
fn a_collection_of_boehms_collector() {
    assert_collection_is_recorded(Sandbox::new(), "boehm", "unload_level");
}

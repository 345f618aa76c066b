//! `Orbit.h` and its Rust crate, in launched and running programs.

use std::collections::BTreeMap;
use std::path::Path;

use orbit_capture::Ending;
use orbit_tests::{has_program, is_root, require};

use crate::*;

const RED: Option<[u8; 4]> = Some([0xf4, 0x43, 0x36, 0xff]);

fn values(capture: &TestCapture) -> BTreeMap<String, String> {
    let table = capture.table("counters");
    table
        .iter()
        .map(|row| (row.text("name").to_owned(), row.text("value").to_owned()))
        .collect()
}

fn plugin(sandbox: &Sandbox) -> String {
    let library = Program::new("scopes/plugin.c")
        .args(["-shared", "-fPIC"])
        .name("libplugin.so");
    format!("plugin={}", library.build(sandbox).display())
}

fn check_everything(capture: &TestCapture, stdout: &str, first: &[(&str, i64)]) {
    let expected = [
        ("timed", 0),
        ("red", 0),
        ("grouped", 1),
        ("both", 2),
        ("made at run time, and longer than most names", 3),
        ("teal", 4),
        ("started in group", 4),
        ("started with both", 4),
        ("thrown out of", 0),
        ("worker", 0),
    ];
    assert_eq!(scopes(capture), owned(&[first, &expected].concat()));
    capture.assert_nothing_lost();

    let calls = spans(capture, TrackKind::Calls);
    let style = |name| (named(&calls, name).color, named(&calls, name).call.link);
    assert_eq!(
        [style("timed"), style("red"), style("grouped")],
        [(None, 0), (RED, 0), (None, 7)]
    );
    assert_eq!(style("both"), (Some([1, 2, 3, 4]), 8));

    // The program's own clock brackets the scope; the margin is for the clocks' conversion.
    let times = stdout
        .lines()
        .last()
        .unwrap()
        .split(' ')
        .map(|time| time.parse().unwrap());
    let [before, inside, after]: [u64; 3] = times.collect::<Vec<_>>().try_into().unwrap();
    let timed = named(&calls, "timed").call;
    assert!(
        (before - 20_000..inside - 1_900_000).contains(&timed.start),
        "{timed:?} {stdout}"
    );
    assert!(
        (inside + 1_900_000..after + 20_000).contains(&timed.end),
        "{timed:?} {stdout}"
    );

    let asyncs = spans(capture, TrackKind::Async);
    let found: Vec<_> = asyncs
        .iter()
        .map(|span| (&*span.name, span.call.link, &*span.detail))
        .collect();
    assert_eq!(
        found,
        [("load", 1, "a.bin"), ("load", 2, "b.bin"), ("save", 3, "")]
    );
    assert!(
        asyncs
            .iter()
            .all(|span| span.call.ending == Ending::Returned)
    );
    assert!(asyncs[0].call.end <= asyncs[2].call.start && asyncs[2].call.end <= asyncs[1].call.end);

    let values = values(capture);
    check_extremes(&values, i32::MIN);
    let red = ["int", "int64", "uint", "uint64", "float", "double"]
        .map(|kind| &values[&format!("red {kind}")]);
    assert_eq!(red, ["1", "2", "3", "4", "5", "6"]);
}

fn check_extremes(values: &BTreeMap<String, String>, int: i32) {
    let found =
        ["int", "int64", "uint", "uint64", "float", "double"].map(|name| values[name].clone());
    let expected: [&dyn ToString; 6] = [&int, &i64::MIN, &u32::MAX, &u64::MAX, &0.25, &0.1];
    assert_eq!(found, expected.map(ToString::to_string));
}

#[test]
fn every_macro_is_recorded_in_a_launched_program_without_root() {
    let sandbox = Sandbox::new().unprivileged();
    let game = Program::new("scopes/everything.cpp").build(&sandbox);
    let capture = sandbox.record(&NO_SAMPLES, &sandbox.command(game));
    check_everything(&capture, &capture.outcome().stdout, &[("before main", 0)]);
}

#[test]
fn every_macro_is_recorded_after_attaching_to_a_stripped_program_in_mid_scope() {
    require!(is_root(), "attaching may need root");
    let sandbox = Sandbox::new();
    let flags = [
        "-s",
        "-flto",
        "-fvisibility=hidden",
        "-fdata-sections",
        "-Wl,--gc-sections",
    ];
    let game = Program::new("scopes/everything.cpp")
        .args(flags)
        .build(&sandbox);
    let mut game = sandbox.command(game).arg("wait").start();
    game.wait_for_stdout("ready");
    let mut recorder = attach(&sandbox, &game, "attached.orbitcap");
    let (game, recorder) = (game.wait(), recorder.wait());
    assert_eq!(
        (game.code(), recorder.code()),
        (0, 0),
        "{}",
        recorder.stderr
    );
    check_everything(&sandbox.capture("attached.orbitcap"), &game.stdout, &[]);
}

#[test]
fn the_header_compiles_cleanly_in_every_dialect_and_can_be_compiled_out() {
    require!(has_program("clang"), "clang is not installed");
    let sandbox = Sandbox::new();
    let strict = [
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Wshadow",
        "-Wconversion",
        "-Werror",
    ];
    let build = |compiler, flags: &[&str]| {
        Program::new("scopes/plain.c")
            .compiler(compiler)
            .args(strict)
            .args(flags)
            .build(&sandbox)
    };
    let dialects: [(&str, &[&str]); 8] = [
        ("cc", &["-std=c99", "-O0"]),
        ("cc", &["-std=c17", "-static"]),
        ("cc", &["-DORBIT_API_ENABLED=0"]),
        ("c++", &["-std=c++98"]),
        ("c++", &["-std=c++20", "-Wold-style-cast", "-O0"]),
        ("c++", &["-DORBIT_API_ENABLED=0"]),
        ("clang", &["-std=c11"]),
        ("clang++", &["-Wno-deprecated", "-std=c++17"]),
    ];
    for (compiler, flags) in dialects {
        let game = build(compiler, flags);
        assert_eq!(
            sandbox.command(&game).run().code(),
            0,
            "idle macros evaluate nothing"
        );
        let has_link = std::fs::read(&game)
            .unwrap()
            .windows(13)
            .any(|text| text == b"orbit_link_v1");
        let is_enabled = !flags.contains(&"-DORBIT_API_ENABLED=0");
        assert_eq!(has_link, is_enabled);
        if !flags.contains(&"-static") {
            let mut record =
                sandbox.record_command(&sandbox.path("out"), &NO_SAMPLES, &sandbox.command(&game));
            assert_eq!(
                record.run().code(),
                i32::from(is_enabled),
                "{compiler} {flags:?}"
            );
        }
    }
}

#[test]
fn bad_input_harms_nothing() {
    let sandbox = Sandbox::new();
    let capture = sandbox.record(
        &NO_SAMPLES,
        sandbox
            .command(puppet(&sandbox))
            .args(["bad-input", "scope=last"]),
    );
    let calls = spans(&capture, TrackKind::Calls);
    let names: Vec<_> = calls.iter().map(|span| &*span.name).collect();
    let cut = "x".repeat(4096);
    assert_eq!(
        names[..5],
        [
            "(unnamed)",
            "(unnamed)",
            "not \u{fffd} UTF-8",
            "=a,\"b\"\nc",
            &cut
        ]
    );
    assert!(calls[..5].iter().all(|span| span.call.depth == 0));
    assert_eq!(
        calls
            .iter()
            .filter(|span| span.call.ending == Ending::Unfinished)
            .count(),
        2000
    );
    assert_eq!(named(&calls, "last").call.ending, Ending::Returned);
    assert!(
        capture
            .outcome()
            .stderr
            .contains("ORBIT_START without its ORBIT_STOP")
    );

    let endings: Vec<_> = spans(&capture, TrackKind::Async)
        .iter()
        .map(|span| span.call.ending)
        .collect();
    assert_eq!(
        endings,
        [Ending::Unfinished, Ending::Returned, Ending::Unfinished]
    );
    assert_eq!(values(&capture)["(unnamed)"], "1");
    assert_eq!(capture.table("calls").len(), 2009);
    capture.assert_nothing_lost();
}

#[test]
fn hundreds_of_threads_children_and_plugins_are_recorded() {
    let sandbox = Sandbox::new();
    let commands = [
        "threads=300",
        "threads=300",
        "fork",
        &plugin(&sandbox),
        "start=left",
        "exec=scope=new",
    ];
    let capture = sandbox.record(
        &NO_SAMPLES,
        sandbox.command(puppet(&sandbox)).args(commands),
    );
    let rows = capture.table("calls");
    let (threads, others): (Vec<_>, Vec<_>) = rows
        .iter()
        .partition(|row| row.text("name").starts_with("thread"));
    assert_eq!(threads.len(), 600);
    assert!(
        threads
            .iter()
            .all(|row| row.text("name") == format!("thread {}", row.int("tid")))
    );
    let found: Vec<_> = others
        .iter()
        .map(|row| (row.text("name"), row.int("depth")))
        .collect();
    assert_eq!(
        found,
        [
            ("in the child", 0),
            ("in the plugin", 0),
            ("left", 0),
            ("new", 0)
        ]
    );
    assert_ne!(others[0].int("tid"), others[1].int("tid"));
}

#[test]
fn a_game_can_be_recorded_again_and_again_with_plugins_that_it_loads_meanwhile() {
    require!(is_root(), "attaching may need root");
    let sandbox = Sandbox::new();
    let plugin = plugin(&sandbox);
    let mut game = sandbox.command(puppet(&sandbox)).start();
    game.wait_for_stdout("ready");
    for round in ["first", "second"] {
        let mut recorder = attach(&sandbox, &game, round);
        for command in ["stop", &format!("scope={round}"), &plugin, "start=open"] {
            tell(&mut game, command);
        }
        recorder.signal(libc::SIGINT);
        assert_eq!(recorder.wait().code(), 0);
        tell(&mut game, "await-idle");
        tell(&mut game, "scope=unseen");
        let expected = [(round, 0), ("in the plugin", 0), ("open", 0)];
        assert_eq!(scopes(&sandbox.capture(round)), owned(&expected));
    }
}

#[test]
fn scopes_that_a_stopped_recorder_loses_are_counted_and_the_rest_nest_rightly() {
    const PAIRS: u64 = 10_000;
    let sandbox = Sandbox::new();
    let output = sandbox.path("stopped.orbitcap");
    let mut recorder = sandbox
        .record_command(&output, &NO_SAMPLES, &sandbox.command(puppet(&sandbox)))
        .start();
    recorder.wait_for_stdout("ready");
    tell(&mut recorder, "start=whole");
    recorder.signal(libc::SIGSTOP);
    tell(&mut recorder, &format!("flood={PAIRS}"));
    tell(&mut recorder, "flood=1");
    recorder.signal(libc::SIGCONT);
    let capture = sandbox.capture(&output);
    wait_until("the loss to be saved", || {
        capture.path().exists() && lost_scopes(&capture) != 0
    });
    tell(&mut recorder, "scope=after");
    tell(&mut recorder, "stop");
    recorder.close_stdin();
    assert_eq!(recorder.wait().code(), 0);

    let calls = spans(&capture, TrackKind::Calls);
    for span in &calls {
        let depth = match span.name.trim_end() {
            "whole" => 0,
            "inner" => 2,
            _ => 1,
        };
        assert_eq!(
            (span.call.depth, span.call.ending),
            (depth, Ending::Returned),
            "{span:?}"
        );
    }
    assert_eq!(calls.last().unwrap().name, "after");
    let lost = lost_scopes(&capture);
    assert_eq!(calls.len() as u64 + lost, 2 * (PAIRS + 1) + 2);
}

fn check_google(capture: &TestCapture) {
    assert_eq!(scopes(capture), owned(&[("outer", 0), ("(unnamed)", 1)]));
    let outer = &spans(capture, TrackKind::Calls)[0];
    assert_eq!((outer.color, outer.call.link), (RED, 5));
    assert_eq!(
        named(&spans(capture, TrackKind::Async), "load").detail,
        "a.bin"
    );
    check_extremes(&values(capture), -1);
}

/// With the table in the executable, and in a stripped library.
fn google_programs(sandbox: &Sandbox) -> [PathBuf; 2] {
    let table = Program::new("scopes/google_table.c").args(["-shared", "-fPIC", "-s"]);
    let library = table.name("libengine.so").build(sandbox);
    let main = || Program::new("scopes/google_main.c");
    [
        main()
            .source("scopes/google_table.c")
            .name("alone")
            .build(sandbox),
        main().args([library]).name("linked").build(sandbox),
    ]
}

#[test]
fn a_program_built_with_googles_header_is_recorded_from_its_start() {
    let sandbox = Sandbox::new().unprivileged();
    for game in google_programs(&sandbox) {
        check_google(&sandbox.record(&NO_SAMPLES, &sandbox.command(game)));
    }
}

#[test]
fn a_running_program_built_with_googles_header_is_recorded() {
    require!(is_root(), "attaching may need root");
    let sandbox = Sandbox::new();
    for (game, output) in google_programs(&sandbox).iter().zip(["first", "second"]) {
        let mut game = sandbox.command(game).arg("wait").start();
        game.wait_for_stdout("ready");
        let mut recorder = attach(&sandbox, &game, output);
        assert!(game.is_running(), "{:?}", game.wait().status);
        game.send_line("go");
        assert_eq!((game.wait().code(), recorder.wait().code()), (0, 0));
        check_google(&sandbox.capture(output));
    }
}

/// Builds the crate's example as a user's release build would.
fn rust_example(sandbox: &Sandbox) -> PathBuf {
    let source = orbit_tests::repository().join("instrument/rust");
    let rustc = |file: &str, arguments: &[&str]| {
        let mut rustc = std::process::Command::new("rustc");
        rustc
            .args(["--edition=2024", "-O", "--out-dir"])
            .arg(sandbox.path(""))
            .arg("-L")
            .arg(sandbox.path(""));
        rustc
            .arg(source.join(Path::new(file)))
            .args(arguments)
            .succeeds();
    };
    rustc(
        "src/lib.rs",
        &["--crate-type=rlib", "--crate-name=orbit_api"],
    );
    rustc(
        "examples/frames.rs",
        &["--extern=orbit_api", "-Cstrip=symbols"],
    );
    sandbox.path("frames")
}

#[test]
fn the_rust_crate_is_recorded_launched_and_attached() {
    let sandbox = Sandbox::new();
    let example = rust_example(&sandbox);
    let check = |capture: &TestCapture| {
        let frame = [("frame", 0), ("enemy 1", 1), ("enemy 2", 1), ("enemy 3", 1)];
        assert_eq!(scopes(capture), owned(&frame.repeat(10)));
        let enemy = &spans(capture, TrackKind::Calls)[2];
        assert_eq!((enemy.color, enemy.call.link), (RED, 2));
        let values = values(capture);
        assert_eq!([&values["frame number"], &values["health"]], ["9", "-1.25"]);
    };
    let launched = sandbox.record(&NO_SAMPLES, &sandbox.command(&example));
    check(&launched);
    assert_eq!(
        named(&spans(&launched, TrackKind::Async), "load").detail,
        "level1.bin"
    );

    require!(is_root(), "attaching may need root");
    let mut game = sandbox.command(&example).arg("--wait").start();
    game.wait_for_stdout("waiting");
    let mut recorder = attach(&sandbox, &game, "attached");
    assert_eq!((game.wait().code(), recorder.wait().code()), (0, 0));
    check(&sandbox.capture("attached"));
}

//! What is wrong with one module or process is named, and spares the rest of the capture.

use std::fs;

use orbit_tests::{Driver, Program, Run, Sandbox, TestCapture, require};

use crate::wine::{self, CLANG, MINGW, Wine, assert_frames_and_markers};
use crate::{assert_whole, holding, shell};

#[track_caller]
fn assert_warns(capture: &TestCapture<'_>, parts: &[&str]) {
    let report = capture.report();
    let mut notices = report["notices"].as_array().unwrap().iter();
    let says_all = |text: &str| parts.iter().all(|part| text.contains(part));
    assert!(
        notices.any(|it| it["level"] == "warning" && says_all(it["message"].as_str().unwrap())),
        "{parts:?}: {:#}",
        report["notices"]
    );
}

#[test]
fn a_pdb_of_another_build_and_a_corrupt_pe_file() {
    require!(
        wine::is_installed(),
        "Wine, MinGW, clang or lavapipe is missing"
    );
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let wine = Wine::start(&sandbox);
    let assert_rest_is_unharmed = |capture: &TestCapture<'_>, name: &str| {
        assert_frames_and_markers(capture, name, 30);
        let samples = capture.table("samples");
        assert!(holding(&samples, "step_physics").is_empty());
        assert!(!holding(&samples, "NtReadFile").is_empty());
        let nameless = samples.filter(|row| row.text("stack").contains(&format!("{name}+0x")));
        assert!(nameless.len() > 30);
    };

    wine.build(CLANG, "game.exe");
    wine.build(&format!("{CLANG} -fno-unroll-loops"), "other.exe");
    shell(
        &sandbox,
        "mkdir right; mv game.pdb right; mv other.pdb game.pdb",
        "",
    );
    let capture = wine.record("game.exe", 30);
    assert_warns(&capture, &["game.pdb", "another build"]);
    assert_rest_is_unharmed(&capture, "game.exe");
    capture
        .orbit("symbols")
        .args(["--symbols", "right"])
        .succeeds();
    assert_whole(
        &capture.table("samples"),
        "step_physics",
        "main;run_frame;step_physics",
    );

    // Wine needs neither the unwind tables nor the symbols, whose place the header gives.
    wine.build(MINGW, "corrupt.exe");
    let mut bytes = fs::read(sandbox.path("corrupt.exe")).unwrap();
    let find = |text: &[u8]| bytes.windows(text.len()).position(|it| it == text).unwrap();
    let (header, section) = (find(b"PE\0\0"), find(b".xdata"));
    let field = |at: usize| u32::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize;
    let tables = field(section + 20)..field(section + 20) + field(section + 16);
    bytes[tables].fill(0xff);
    bytes[header + 12..header + 20].fill(0x7f);
    fs::write(sandbox.path("corrupt.exe"), bytes).unwrap();
    let capture = wine.record("corrupt.exe", 30);
    assert_warns(&capture, &["corrupt.exe", "symbol", "damaged"]);
    assert_warns(&capture, &["corrupt.exe", "unwind table", "damaged"]);
    assert_rest_is_unharmed(&capture, "corrupt.exe");
}

#[test]
fn a_garbled_perf_map_and_a_jit_list_that_loops() {
    let sandbox = Sandbox::new().unprivileged();
    let game = Program::new("games/bad_jit.c").build(&sandbox);
    let capture = sandbox.record(&[], &sandbox.command(game));
    let map = format!("/tmp/perf-{}.map", capture.outcome().stdout.trim());
    fs::remove_file(&map).unwrap();
    assert_warns(&capture, &[&map, "START SIZE NAME"]);
    assert_warns(&capture, &["loops"]);
    let samples = capture.table("samples");
    assert_whole(&samples, "count_down", "main;run_script;count_down");
    assert_whole(&samples, "native", "main;native");
}

#[test]
fn a_container_that_we_may_not_enter() {
    let sandbox = Sandbox::new().unprivileged();
    fs::create_dir(sandbox.path("private")).unwrap();
    for (function, name) in [("inside", "plugin.so"), ("impostor", "private/plugin.so")] {
        let flags = ["-shared", "-fPIC", &format!("-DNAME={function}")];
        Program::new("sampling/plugin.c")
            .args(flags)
            .name(name)
            .build(&sandbox);
    }
    let game = Program::new("games/shut.c").build(&sandbox);
    let capture = sandbox.capture("shut.orbitcap");
    let mut recorder = sandbox
        .record_command(capture.path(), &[], &sandbox.command(&game))
        .start();
    recorder.wait_for_stderr("plugin.so");
    recorder.wait_for_stdout("ready");
    recorder.send_line("");
    assert_eq!(recorder.wait().code(), 0);
    assert_warns(&capture, &["plugin.so", "no permission", "sudo"]);
    let samples = capture.table("samples");
    assert!(holding(&samples, "impostor").is_empty());
    assert!(
        samples
            .filter(|row| row.text("stack").contains("plugin.so+0x"))
            .len()
            > 10
    );
    assert_whole(&samples, "outside", "main;outside");

    let mut running = sandbox.command(&game).start();
    running.wait_for_stdout("ready");
    let refused = sandbox
        .orbit()
        .args(["record", "--pid", &running.pid().to_string()])
        .run();
    assert!(
        refused.code() == 2 && refused.stderr.contains("no permission"),
        "{refused}"
    );
}

//! Verdicts on a stripped game, before and after its symbols are added.

use std::process::Command;

use orbit_tests::{Program, Run, Sandbox, TestCapture};

/// The summaries of all parts of a frame, and the notes. Asking for the frame by its number leaves
/// no room for a busy machine to hide it.
fn explain(capture: &TestCapture<'_>, frame: u32) -> String {
    let mut orbit = capture.orbit("explain");
    orbit
        .args(["--frame", &frame.to_string()])
        .succeeds()
        .stdout
}

#[test]
fn unnamed_code_is_described_until_its_symbols_are_added() {
    let sandbox = Sandbox::new();
    // A real main loop has too many texts for the compiler to load their addresses ahead of it.
    let whole = Program::new("symbols/subsystems.c")
        .args(["-ldl", "-fno-move-loop-invariants"])
        .name("game.debug");
    let (symbols, game) = (sandbox.path("symbols"), sandbox.path("game"));
    let whole = whole.build(&sandbox);
    Command::new("strip")
        .arg("-o")
        .args([&game, &whole])
        .succeeds();
    std::fs::rename(whole, &symbols).unwrap();
    let capture = sandbox.record(&["--frame-track", "frame"], &sandbox.command(game));

    for (frame, clue) in [
        (40, "navigation mesh"),
        (80, "strtod"),
        (120, "mixing the voices"),
    ] {
        let text = explain(&capture, frame);
        assert!(text.contains(clue), "{text}");
    }
    assert!(!explain(&capture, 80).contains("mixing the voices"));
    let mut add = capture.orbit("symbols");
    add.arg("--symbols").arg(symbols).succeeds();
    let text = explain(&capture, 40);
    assert!(text.contains("rebuild_navmesh (subsystems.c:"), "{text}");
    assert!(!text.contains("has no symbols"), "{text}");
}

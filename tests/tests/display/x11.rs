//! Listening to an X server's Present extension.

use std::process::Command;

use orbit_tests::{Driver, LAYER_ONLY, Program, Run, Sandbox, require, wait_until};

use crate::{displayed, presenter, printed};

fn sandbox() -> Sandbox {
    Sandbox::new().unprivileged().graphical(Driver::Debian)
}

#[test]
fn each_frame_has_the_servers_time_and_skipped_ones_are_dropped() {
    require!(Driver::Debian.is_installed(), "no lavapipe");
    let sandbox = sandbox();
    assert_has_the_servers_times(&sandbox, &presenter(&sandbox, &["120", "pixmaps"]));
}

#[test]
fn so_has_each_swap_through_glx_and_egl() {
    require!(Driver::Debian.is_installed(), "no lavapipe");
    for flags in [
        &["-lGL"][..],
        &["-DEGL", "-lEGL", "-lGL"],
        &["-DEGL", "-DLOADED"],
    ] {
        let sandbox = sandbox();
        let program = Program::new("display/swapper.c").args(flags);
        let program = program.args(["-lX11", "-lxcb", "-lxcb-present"]);
        assert_has_the_servers_times(&sandbox, &sandbox.command(program.build(&sandbox)));
    }
}

fn assert_has_the_servers_times(sandbox: &Sandbox, program: &Command) {
    let capture = sandbox.record(&LAYER_ONLY, program);
    // The first present ends no frame.
    let truth = &printed(capture.outcome(), "displayed")[1..];
    let frames = displayed(&capture.table("frames"));
    assert_eq!(frames.len(), truth.len());
    // The recorder begins to listen while the program is already running, and stops when that ends.
    let known = Vec::from_iter(
        frames
            .iter()
            .zip(truth)
            .filter(|(frame, _)| frame.is_some()),
    );
    assert!(known.len() >= 60, "{frames:?}");
    assert!(
        known.iter().all(|(frame, truth)| **frame == Some(**truth)),
        "{frames:?} {truth:?}"
    );
    let dropped = known.iter().filter(|(_, truth)| **truth == 0).count();
    assert!(dropped > 0, "{truth:?}");

    let display = &capture.report()["frame_tracks"][0]["display"];
    assert_eq!(
        (&display["source"], &display["dropped"]),
        (&"x11".into(), &dropped.into())
    );
    assert_eq!(display["latency_is_least"], false);
    let refresh = display["refresh_ns"].as_u64().expect("a refresh period");
    assert!(refresh.abs_diff(16_666_667) < 1_000_000, "{refresh}");
}

#[test]
fn a_running_game_gets_display_times_and_goes_on_afterwards() {
    require!(Driver::Debian.is_installed(), "no lavapipe");
    let sandbox = sandbox();
    sandbox.orbit().arg("install").succeeds();
    let mut game = presenter(&sandbox, &["0", "pixmaps"]);
    let mut game = game.env("ENABLE_ORBIT_VULKAN_LAYER", "1").start();
    game.wait_for_stdout("displayed,0\n");
    let capture = sandbox.capture("attached.orbitcap");
    let mut record = sandbox.orbit();
    record.args([
        "record",
        "--duration",
        "2s",
        "--pid",
        &game.pid().to_string(),
    ]);
    record
        .args(LAYER_ONLY)
        .arg("-o")
        .arg(capture.path())
        .succeeds();
    let lines = game.stdout().lines().count();
    wait_until("more frames", || game.stdout().lines().count() > lines + 8);

    game.signal(libc::SIGTERM);
    let truth = printed(&game.wait(), "displayed");
    let known = Vec::from_iter(displayed(&capture.table("frames")).into_iter().flatten());
    assert!(
        known.len() >= 5 && truth.windows(known.len()).any(|it| it == known),
        "{known:?}"
    );
    let display = &capture.report()["frame_tracks"][0]["display"];
    assert_eq!(display["latency_is_least"], true);
}

#[test]
fn without_any_source_the_values_are_unknown_and_the_report_says_why() {
    require!(Driver::Debian.is_installed(), "no lavapipe");
    let sandbox = sandbox();
    let capture = sandbox.record(&LAYER_ONLY, &presenter(&sandbox, &["20"]));
    assert_eq!(displayed(&capture.table("frames")), [None; 19]);
    assert_eq!(
        capture.report()["frame_tracks"][0]["display"]["unknown"],
        19
    );
    let text = capture.text_report();
    let line = text.lines().find(|line| line.contains("displayed "));
    assert!(
        line.is_some_and(|it| it.contains("unknown: the ")),
        "{text}"
    );
}

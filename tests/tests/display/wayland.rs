//! Presentation feedback, against the timeline that Weston keeps for itself.

use orbit_tests::{Driver, LAYER_ONLY, Sandbox, Weston, has_program, require};

use crate::displayed;

/// Weston and Orbit each convert the time from `CLOCK_MONOTONIC_RAW`. Two refreshes are 16 ms apart.
const CONVERSION_NS: u64 = 1_000_000;

/// Returns how many frames were dropped.
fn assert_matches_the_compositor(program: &str, arguments: &[&str]) -> usize {
    let sandbox = Sandbox::new().unprivileged().headless(Driver::Debian);
    let weston = Weston::start(&sandbox);
    let capture = sandbox.record(&LAYER_ONLY, weston.command(program).args(arguments));
    let (commits, frames) = (weston.into_timeline(), capture.table("frames"));
    let (mut shown, mut dropped, mut mistimed) = (0, 0, 0);
    // Each present commits one picture, and the first present ends no frame. Weston does not read
    // the last commits of a program that has exited.
    assert!(commits.len() <= frames.len() + 1);
    for (time, (_, truth)) in displayed(&frames).into_iter().zip(&commits[1..]) {
        match (time, truth) {
            (None, _) => {}
            (Some(0), None) => dropped += 1,
            (Some(time @ 1..), Some(truth)) => {
                shown += 1;
                mistimed += usize::from(time.abs_diff(*truth) > CONVERSION_NS);
            }
            _ => panic!("{time:?} for {truth:?}: {frames:#?} {commits:?}"),
        }
    }
    // Weston reads its two clocks only once, so being preempted in between spoils that reading.
    assert!(shown > 0 && mistimed <= shown / 10, "{mistimed} of {shown}");
    assert!(2 * (shown + dropped) > frames.len(), "{frames:#?}");

    let track = &capture.report()["frame_tracks"][0];
    assert_eq!(track["display"]["source"], "wayland");
    assert_eq!(track["display"]["refresh_ns"], 16_666_666);
    assert_eq!(track["budget_ns"], 16_666_666);
    dropped
}

#[test]
fn a_vulkan_program_with_vsync_has_every_frame_shown() {
    require!(
        has_program("weston") && has_program("vkcube-wayland"),
        "no Weston or vkcube"
    );
    assert_eq!(
        assert_matches_the_compositor("vkcube-wayland", &["--c", "60"]),
        0
    );
}

#[test]
fn an_opengl_program_has_the_compositors_times_too() {
    require!(
        has_program("weston") && has_program("glmark2-wayland"),
        "no Weston or glmark2"
    );
    let scene = ["--size", "64x64", "--benchmark", "clear:nframes=400"];
    assert!(assert_matches_the_compositor("glmark2-wayland", &scene) > 0);
}

#[test]
fn a_vulkan_program_that_outruns_the_display_has_frames_dropped() {
    require!(
        has_program("weston") && has_program("vkcube-wayland"),
        "no Weston or vkcube"
    );
    let mailbox = [
        "--c",
        "400",
        "--present_mode",
        "1",
        "--width",
        "64",
        "--height",
        "64",
    ];
    assert!(assert_matches_the_compositor("vkcube-wayland", &mailbox) > 0);
}

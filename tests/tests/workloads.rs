//! Other people's programs: vkcube, mpv, glmark2 through zink and vkd3d's gears.

use std::collections::BTreeMap;
use std::process::Command;

use orbit_tests::{
    Driver, LAYER_ONLY, Outcome, Run, Sandbox, TestCapture, has_program, require,
    validation_messages, wait_until,
};

const MPV_FRAMES: usize = 30;

fn sandbox(driver: Driver) -> Sandbox {
    Sandbox::new().unprivileged().graphical(driver)
}

/// Asserts that nothing was lost and that every frame has a GPU time. Returns the number of frames.
#[track_caller]
fn assert_whole(capture: &TestCapture) -> usize {
    let report = capture.report();
    assert_eq!(report["complete"], true);
    assert_eq!(report["lost_events"], 0, "{}", report["losses"]);
    let frames = capture.table("frames");
    for frame in &frames {
        assert!(frame.optional_int("gpu_busy_ns") > Some(0), "{frame:?}");
    }
    frames.len()
}

fn vkcube(sandbox: &Sandbox, presents: usize) -> Command {
    let mut vkcube = sandbox.command("vkcube");
    vkcube.args(["--c", &presents.to_string()]);
    vkcube
}

fn mpv(sandbox: &Sandbox) -> Command {
    let mut mpv = sandbox.command("mpv");
    mpv.args(sandbox.mpv_options());
    mpv.args(["--untimed", &format!("--frames={MPV_FRAMES}")]);
    mpv.arg("av://lavfi:testsrc2=size=320x180:rate=30");
    mpv
}

#[track_caller]
fn assert_mpv_labels(capture: &TestCapture) {
    assert!(assert_whole(capture) >= MPV_FRAMES - 1);
    let (markers, mut counts) = (capture.table("gpu").with("kind", "marker"), BTreeMap::new());
    for marker in &markers {
        assert!(marker.optional_int("duration_ns").is_some(), "{marker:?}");
        *counts.entry(marker.text("name")).or_insert(0) += 1;
    }
    let each_frame = [
        ("pl_vulkan_hold", 1),
        ("vk_pass_run", 1),
        ("vk_tex_upload", 3),
    ];
    for (name, times) in each_frame {
        assert!(
            counts.get(name) >= Some(&(times * MPV_FRAMES)),
            "{counts:?}"
        );
    }
}

#[test]
fn vkcube_has_one_frame_fewer_than_presents() {
    require!(has_program("vkcube"), "vulkan-tools is not installed");
    let sandbox = sandbox(Driver::Debian);
    assert_eq!(
        assert_whole(&sandbox.record(&LAYER_ONLY, &vkcube(&sandbox, 300))),
        299
    );
}

/// With `--validate`, vkcube enables validation itself and labels its simultaneous-use buffers.
fn vkcube_with_labels(driver: Driver) {
    require!(has_program("vkcube"), "vulkan-tools is not installed");
    require!(
        driver.can_validate(),
        "no {driver:?} lavapipe with a validation layer"
    );
    let sandbox = sandbox(driver);
    let mut vkcube = vkcube(&sandbox, 30);
    vkcube.arg("--validate");
    sandbox.offer_layers(&mut vkcube, "");
    // The newer validation finds a mistake of vkcube's own, which then exits with status 1.
    let capture = sandbox.capture("vkcube.orbitcap");
    let recorded = sandbox
        .record_command(capture.path(), &LAYER_ONLY, &vkcube)
        .run();
    let alone = vkcube.run();
    assert_eq!(recorded.code(), alone.code(), "{recorded}");
    assert_eq!(validation_messages(&recorded), validation_messages(&alone));
    assert_eq!(assert_whole(&capture), 29);
    let exact = capture.table("gpu").with("precision", "exact");
    assert_eq!(exact.with("name", "ActualDraw").ints("depth"), [2; 30]);
}

#[test]
fn vkcube_labels_are_timed_on_debians_lavapipe() {
    vkcube_with_labels(Driver::Debian);
}

#[test]
fn vkcube_labels_are_timed_on_the_new_lavapipe() {
    vkcube_with_labels(Driver::New);
}

fn mpv_with_labels(driver: Driver) {
    require!(has_program("mpv"), "mpv is not installed");
    require!(
        driver.can_validate(),
        "no {driver:?} lavapipe with a validation layer"
    );
    let sandbox = sandbox(driver);
    // mpv enables validation itself. It does not survive synchronization validation, even alone.
    let mut mpv = mpv(&sandbox);
    let capture = sandbox.record(&LAYER_ONLY, mpv.arg("--gpu-debug"));
    assert_mpv_labels(&capture);
    // As it quits, mpv destroys its own semaphore "swapchain out". Now and then validation's queue
    // thread has not yet seen the last submit end, and takes the semaphore to be in use.
    let is_complaint =
        |line: &&str| line.contains("libplacebo] vk") && !line.contains("swapchain out");
    let complaints = |outcome: &Outcome| outcome.stdout.lines().filter(is_complaint).count();
    let outcome = capture.outcome();
    assert!(
        complaints(outcome) == 0 || complaints(outcome) <= complaints(&mpv.run()),
        "{outcome}"
    );
}

#[test]
fn mpv_shows_five_labels_a_frame_on_debians_lavapipe() {
    mpv_with_labels(Driver::Debian);
}

#[test]
fn mpv_shows_five_labels_a_frame_on_the_new_lavapipe() {
    mpv_with_labels(Driver::New);
}

/// Records with MangoHud on. The loader's own log shows that it is in the chain.
#[track_caller]
fn record_with_mangohud(sandbox: &Sandbox, mut command: Command) -> TestCapture<'_> {
    command.env("MANGOHUD", "1").env("VK_LOADER_DEBUG", "layer");
    let capture = sandbox.record(&LAYER_ONLY, &command);
    let is_inserted =
        |line: &str| line.contains("Inserted device layer") && line.contains("MANGOHUD");
    assert!(
        capture.outcome().stderr.lines().any(is_inserted),
        "{}",
        capture.outcome()
    );
    capture
}

#[test]
fn vkcube_records_with_mangohud_loaded() {
    require!(
        has_program("vkcube") && has_program("mangohud"),
        "vkcube or MangoHud is missing"
    );
    let sandbox = sandbox(Driver::Debian);
    assert_eq!(
        assert_whole(&record_with_mangohud(&sandbox, vkcube(&sandbox, 100))),
        99
    );
}

/// Without `--gpu-debug`, mpv emits its labels although it has not enabled their extension.
#[test]
fn mpv_records_with_mangohud_loaded() {
    require!(
        has_program("mpv") && has_program("mangohud"),
        "mpv or MangoHud is missing"
    );
    let sandbox = sandbox(Driver::Debian);
    assert_mpv_labels(&record_with_mangohud(&sandbox, mpv(&sandbox)));
}

#[test]
fn glmark2_records_through_zink() {
    require!(has_program("glmark2"), "glmark2-x11 is not installed");
    let sandbox = sandbox(Driver::Debian);
    let mut glmark2 = sandbox.command("glmark2");
    glmark2.args(["-s", "320x240", "-b", "build:nframes=40"]);
    glmark2.envs([
        ("MESA_LOADER_DRIVER_OVERRIDE", "zink"),
        ("GALLIUM_DRIVER", "zink"),
    ]);
    glmark2.env("LIBGL_ALWAYS_SOFTWARE", "1");
    // Its status is not checked: on a busy machine it can die of an X error as it exits.
    let path = sandbox.path("glmark2.orbitcap");
    let outcome = sandbox.record_command(&path, &LAYER_ONLY, &glmark2).run();
    let capture = sandbox.capture(path);
    capture.assert_nothing_lost();
    assert!(capture.table("frames").len() >= 35, "{outcome}");
    let timed = capture.table("gpu").with("precision", "exact");
    assert!(timed.with("kind", "render-pass").len() >= 35, "{outcome}");
}

#[test]
fn direct3d_12_gears_record_through_vkd3d() {
    require!(has_program("vkd3d-gears"), "vkd3d-demos is not installed");
    let sandbox = sandbox(Driver::Debian);
    let path = sandbox.path("gears.orbitcap");
    let gears = sandbox.command("vkd3d-gears");
    let mut recorder = sandbox.record_command(&path, &LAYER_ONLY, &gears).start();
    let capture = sandbox.capture(path);
    wait_until("fifty frames", || {
        let mut export = capture.orbit("export");
        let so_far = export.args(["--format", "csv", "--table", "frames"]).run();
        so_far.stdout.lines().count() > 50 || !recorder.is_running()
    });
    recorder.signal(libc::SIGTERM);
    recorder.wait();

    capture.assert_nothing_lost();
    let frames = capture.table("frames");
    for frame in &frames[..45] {
        assert!(frame.optional_int("gpu_busy_ns") > Some(0), "{frame:?}");
    }
}

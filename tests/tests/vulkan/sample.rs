//! The sample game against its own log.

use std::fs;
use std::process::Command;

use orbit_tests::{
    Driver, FAULT_LAYER, LAYER_ONLY, Run, Sandbox, Table, TestCapture, VALIDATION_LAYER,
    has_program, percentile, repository, require, validation_messages,
};

const LABELS: [(&str, i64); 10] = [
    ("upload", 0),
    ("shadows", 0),
    ("scene", 0),
    ("sky", 1),
    ("bodies", 1),
    ("planet", 2),
    ("asteroids", 2),
    ("post", 0),
    ("bloom", 1),
    ("tonemap", 1),
];

fn sample(sandbox: &Sandbox, presents: usize) -> Command {
    let mut sample = sandbox.sample();
    sample.args([
        "--size",
        "160x90",
        "--fps",
        "0",
        "--asteroids",
        "100",
        "--log",
        "log.csv",
    ]);
    sample.arg(format!("--frames={presents}"));
    sample
}

fn log(sandbox: &Sandbox) -> Table {
    Table::parse(&fs::read_to_string(sandbox.path("log.csv")).expect("read the log"))
}

#[track_caller]
fn assert_frames_start_at_presents(capture: &TestCapture, log: &Table) {
    let (frames, presents) = (capture.table("frames"), log.with("event", "present"));
    assert_eq!(frames.len(), presents.len() - 1);
    let mut delays = Vec::new();
    for (number, frame) in frames.iter().enumerate() {
        assert_eq!(
            (frame.text("track"), frame.int("frame")),
            ("orbit-sample", number as i64)
        );
        for (edge, present) in [frame.int("start_ns"), frame.end_ns()]
            .iter()
            .zip(&presents[number..])
        {
            let call = present.int("start_ns")..=present.end_ns();
            assert!(call.contains(edge), "{frame:?} {present:?}");
        }
        delays.push(frame.int("start_ns") - presents[number].int("start_ns"));
    }
    let delay = percentile(&delays, 0.9);
    println!("frame starts follow the log by {delay} ns at the 90th percentile");
    assert!(delay < 100_000, "{delays:?}");
    capture.assert_nothing_lost();
}

on_each_driver! {
    fn frames_match_the_log_across_a_new_swapchain(driver) {
        let sandbox = Sandbox::new().unprivileged().graphical(driver);
        for ending in [None, Some("--no-cleanup")] {
            let mut game = sample(&sandbox, 100);
            let capture = sandbox.record(&LAYER_ONLY, game.arg("--recreate-at=40").args(ending));
            let log = log(&sandbox);
            assert_eq!(log.with("event", "recreate").len(), 1);
            assert_frames_start_at_presents(&capture, &log);
        }
    }

    fn the_picture_is_the_same_and_every_label_is_timed(driver) {
        let sandbox = Sandbox::new().unprivileged().graphical(driver);
        let game = |picture| {
            let mut game = sample(&sandbox, 12);
            sandbox.offer_layers(&mut game, "");
            game.env("VK_INSTANCE_LAYERS", VALIDATION_LAYER).args(["--recreate-at=5", "--dump", picture]);
            game
        };
        game("plain.ppm").succeeds();
        let capture = sandbox.record(&LAYER_ONLY, &game("recorded.ppm"));
        assert!(validation_messages(capture.outcome()).is_empty(), "{}", capture.outcome());

        let [plain, recorded] = ["plain.ppm", "recorded.ppm"].map(|name| fs::read(sandbox.path(name)).unwrap());
        let shades: std::collections::HashSet<_> = plain.iter().collect();
        assert!(shades.len() > 200, "the picture is nearly blank");
        assert!(plain == recorded, "the pictures differ");

        let gpu = capture.table("gpu");
        assert_eq!(gpu.with("precision", "exact").with("queue", "graphics").len(), gpu.len());
        assert_eq!(gpu.with("kind", "marker").len(), 12 * LABELS.len());
        for (name, depth) in LABELS {
            assert_eq!(gpu.with("name", name).ints("depth"), [depth; 12], "{name}");
        }
    }

    fn a_game_without_labels_still_shows_its_passes(driver) {
        let sandbox = Sandbox::new().unprivileged().graphical(driver);
        let capture = sandbox.record(&LAYER_ONLY, sample(&sandbox, 5).arg("--no-labels"));
        let gpu = capture.table("gpu").with("precision", "exact");
        assert_eq!(gpu.with("kind", "marker").len(), 0);
        let passes = gpu.with("kind", "render-pass");
        assert_eq!(passes.len(), 4 * 5);
        let names: std::collections::HashSet<_> = passes.texts("name").into_iter().collect();
        assert_eq!(names.len(), 4, "{names:?}");
    }

    /// A present is made slow, so the frame that it starts waits on the CPU and idles the GPU.
    fn each_frame_is_broken_down(driver) {
        let sandbox = Sandbox::new().unprivileged().graphical(driver);
        let mut game = sample(&sandbox, 12);
        sandbox.offer_layers(&mut game, "slow-present-ms=50,slow-every=4");
        let game = game.env("VK_INSTANCE_LAYERS", FAULT_LAYER);
        let capture = sandbox.record(&["--frequency", "0"], game);
        let buffers = capture.table("gpu").with("kind", "command-buffer");
        let frames = capture.table("frames");
        assert_eq!(frames.len(), 11);
        for frame in &frames {
            let (span, duration) = (frame.int("start_ns")..frame.end_ns(), frame.int("duration_ns"));
            assert_eq!(frame.int("cpu_busy_ns") + frame.int("cpu_wait_ns"), duration);
            assert!(frame.int("frame") % 4 != 3 || frame.int("cpu_wait_ns") >= 50_000_000, "{frame:?}");

            let own = buffers.filter(|buffer| span.contains(&buffer.int("submit_ns")));
            assert_eq!(own.texts("name"), ["prepare", "draw"]);
            assert_eq!(frame.int("gpu_busy_ns"), own.ints("duration_ns").iter().sum::<i64>());
            assert_eq!(frame.int("latency_ns"), own[1].end_ns() - own[0].int("submit_ns"));
            let overlap = |buffer: &orbit_tests::Row| {
                (buffer.end_ns().min(span.end) - buffer.int("start_ns").max(span.start)).max(0)
            };
            assert_eq!(frame.int("gpu_idle_ns"), duration - buffers.iter().map(overlap).sum::<i64>());
        }
    }
}

#[test]
fn the_logged_hitches_are_the_slow_frames() {
    require!(Driver::Debian.is_installed(), "lavapipe is not installed");
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let capture = sandbox.record(&LAYER_ONLY, sample(&sandbox, 22).arg("--hitch-every=5"));
    let (frames, hitches) = (
        capture.table("frames"),
        log(&sandbox).with("event", "hitch"),
    );
    assert_eq!(hitches.texts("detail"), ["cpu", "lock", "gpu", "sleep"]);
    for hitch in hitches.filter(|hitch| hitch.text("detail") != "gpu") {
        let frame = &frames[hitch.int("present") as usize - 1];
        assert!(frame.int("start_ns") < hitch.int("start_ns") && hitch.end_ns() < frame.end_ns());
        assert!(frame.int("duration_ns") >= 60_000_000, "{frame:?}");
    }
}

#[test]
fn the_committed_spirv_comes_from_the_sources() {
    require!(
        has_program("glslangValidator"),
        "glslang-tools is not installed"
    );
    let sandbox = Sandbox::new();
    let version = sandbox
        .command("glslangValidator")
        .arg("--version")
        .succeeds();
    require!(
        version.stdout.contains(":12.0.0"),
        "the SPIR-V is from glslang 12.0.0"
    );
    let (shaders, fresh) = (repository().join("samples/shaders"), sandbox.path("spirv"));
    fs::create_dir(&fresh).unwrap();
    sandbox
        .command(shaders.join("compile"))
        .arg(&fresh)
        .succeeds();
    let mut diff = sandbox.command("diff");
    let outcome = diff.arg("-r").arg(fresh).arg(shaders.join("spirv")).run();
    assert_eq!(outcome.code(), 0, "run samples/shaders/compile: {outcome}");
}

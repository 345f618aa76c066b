//! `orbit compare` as a CI gate, on frame times that are known exactly, and the flight recorder.

use std::fmt::Write;
use std::fs;

use orbit_tests::{Driver, Run, Sandbox, wait_until};

/// Five MangoHud logs, whose runs differ from each other by about 1%.
fn write_runs(sandbox: &Sandbox, folder: &str, milliseconds: f64, frames: usize) {
    let mut rng = fastrand::Rng::with_seed(folder.len() as u64);
    fs::create_dir(sandbox.path(folder)).unwrap();
    for run in 0..5 {
        let mean = milliseconds * (0.985 + 0.03 * rng.f64());
        let (mut log, mut elapsed) = ("fps,frametime,elapsed\n".to_owned(), 0);
        for _ in 0..frames {
            let ns = (mean * (0.9 + 0.2 * rng.f64()) * 1e6) as u64;
            elapsed += ns;
            writeln!(log, "{},{},{elapsed}", 1e9 / ns as f64, ns as f64 / 1e6).unwrap();
        }
        fs::write(sandbox.path(format!("{folder}/{run}.csv")), log).unwrap();
    }
}

#[test]
fn the_gate_fails_only_for_a_real_change_above_its_limit() {
    let sandbox = Sandbox::new();
    for (folder, milliseconds, frames) in [
        ("base", 10.0, 200),
        ("again", 10.0, 200),
        ("slower", 12.5, 200),
        ("few", 20.0, 9),
    ] {
        write_runs(&sandbox, folder, milliseconds, frames);
    }
    let cases = [
        ("base again --fail-above 5%", 0),
        ("base slower --fail-above 5%", 1),
        ("base slower --fail-above 30", 0),
        ("slower base --fail-above 5%", 0),
        ("base slower", 0),
        (
            "--before base/0.csv base/1.csv --after slower --fail-above 5% --statistic P95",
            1,
        ),
        ("base/0.csv few/0.csv --fail-above 5%", 2),
        ("base slower --fail-above lots", 2),
        ("base", 2),
        ("base/0.csv --max p99=12ms,hitches=0", 0),
        ("slower --max p99=12ms --max hitches=0", 1),
        ("base slower --max mean=11ms", 1),
        ("base --max p99=12", 2),
        ("base --max gpu-busy=5ms", 2),
        ("base --max p99=12ms --fail-above 5%", 2),
        ("base slower --fail-above 5% --statistic cpu-busy", 2),
    ];
    for (arguments, code) in cases {
        let outcome = sandbox
            .orbit()
            .arg("compare")
            .args(arguments.split(' '))
            .run();
        assert_eq!(outcome.code(), code, "{arguments}: {}", outcome.stderr);
    }
    for (after, verdict) in [
        ("again", "passed: "),
        ("slower", "failed: mean frame time went from"),
    ] {
        let gated = sandbox
            .orbit()
            .args(["compare", "base", after, "--fail-above", "5%"])
            .run();
        assert!(
            gated.stdout.lines().last().unwrap().starts_with(verdict),
            "{gated}"
        );
    }
    let json = sandbox
        .orbit()
        .args(["compare", "base", "slower", "--json"])
        .succeeds()
        .json();
    let [low, high] = [0, 1].map(|end| {
        json["frame_time"]["mean"]["interval_percent"][end]
            .as_f64()
            .unwrap()
    });
    assert!(
        20.0 < low && low < 25.0 && 25.0 < high && high < 30.0,
        "{low} to {high}"
    );
    let lone = sandbox
        .orbit()
        .args(["compare", "base/0.csv", "slower/0.csv"])
        .succeeds();
    assert!(lone.stdout.contains("one run is too little"));
}

#[test]
fn the_flight_recorder_keeps_every_frame_time_and_saves_on_a_signal_and_at_a_crash() {
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let game = sandbox.built("orbit-samples", "orbit-sample");
    let mut shell = sandbox.command("sh");
    shell.args([
        "-c",
        &format!(
            "echo $$; exec {} --size 32x32 --log log.csv",
            game.display()
        ),
    ]);
    let path = sandbox.path("flight.orbitcap");
    let mut orbit = sandbox
        .record_command(&path, &["--flight-recorder", "500ms"], &shell)
        .start();
    let pid: i32 = orbit.wait_for_stdout("\n").trim().parse().unwrap();
    orbit.wait_for_stderr("recording");
    let capture = sandbox.capture(&path);
    let last_start = |table| {
        capture
            .table(table)
            .iter()
            .filter_map(|row| row.optional_int("start_ns"))
            .max()
    };
    wait_until("a frame", || last_start("frames").is_some());

    // Noise can make hitches, and so save more, but never less.
    let asked = last_start("frames");
    wait_until("a later frame", || last_start("frames") > asked);
    orbit.signal(libc::SIGUSR1);
    wait_until("the window", || last_start("calls") >= asked);
    // SAFETY: it has no memory effects, and the process is the recorder's child, which still runs.
    unsafe { libc::kill(pid, libc::SIGABRT) };
    assert_eq!(orbit.wait().code(), 128 + libc::SIGABRT);

    let logged = fs::read_to_string(sandbox.path("log.csv"))
        .unwrap()
        .matches("\npresent,")
        .count();
    assert!(capture.table("frames").len().abs_diff(logged) <= 1);
    assert!(last_start("calls") >= last_start("frames"));
    assert_eq!(capture.report()["complete"], true);
}

//! Kills and stops the game and the recorder at random moments. `ORBIT_FAULT_ROUNDS` makes it longer.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use orbit_tests::{Driver, Run, Running, Sandbox, wait_until};

fn rounds(quick: u64) -> u64 {
    std::env::var("ORBIT_FAULT_ROUNDS").map_or(quick, |rounds| rounds.parse().unwrap())
}

fn start_game(sandbox: &Sandbox) -> Running {
    let mut game = sandbox.sample();
    game.args(["--size", "32x32", "--asteroids", "10", "--log", "log.csv"]);
    game.env("ENABLE_ORBIT_VULKAN_LAYER", "1").start()
}

fn attach(sandbox: &Sandbox, game: &Running, name: &str) -> Running {
    let pid = game.pid().to_string();
    sandbox
        .orbit()
        .args(["record", "--pid", &pid, "-o", name])
        .start()
}

fn wait_for_more_frames(sandbox: &Sandbox) {
    let logged = || fs::metadata(sandbox.path("log.csv")).map_or(0, |log| log.len());
    let before = logged();
    wait_until("the game to draw on", || logged() > before + 200);
}

fn desktop() -> Sandbox {
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    sandbox.orbit().arg("install").succeeds();
    sandbox
}

#[test]
fn a_recorder_killed_at_any_moment_harms_neither_the_game_nor_its_file() {
    let (sandbox, mut rng) = (desktop(), fastrand::Rng::with_seed(5));
    let game = start_game(&sandbox);
    wait_for_more_frames(&sandbox);
    for round in 0..rounds(8) {
        let name = format!("{round}.orbitcap");
        let mut orbit = attach(&sandbox, &game, &name);
        sleep(Duration::from_millis(rng.u64(..700)));
        orbit.signal(libc::SIGKILL);
        assert!(!orbit.wait().stderr.contains("error"), "round {round}");
        if sandbox.path(&name).exists() {
            assert_eq!(
                sandbox.capture(sandbox.path(&name)).report()["complete"],
                false
            );
        }
        wait_for_more_frames(&sandbox);
    }
}

#[test]
fn a_game_killed_at_any_moment_leaves_a_whole_file() {
    let (sandbox, mut rng) = (desktop(), fastrand::Rng::with_seed(6));
    for round in 0..rounds(4) {
        let mut game = start_game(&sandbox);
        let mut orbit = attach(&sandbox, &game, "game.orbitcap");
        orbit.wait_for_stderr("recording");
        sleep(Duration::from_millis(rng.u64(..600)));
        game.signal(libc::SIGKILL);
        game.wait();
        assert_eq!(orbit.wait().code(), 0, "round {round}");
        assert_eq!(
            sandbox.capture(sandbox.path("game.orbitcap")).report()["complete"],
            true
        );
    }
}

#[test]
fn a_stopped_recorder_does_not_stop_the_game_and_invents_no_long_frame() {
    let sandbox = desktop();
    let game = start_game(&sandbox);
    wait_for_more_frames(&sandbox);
    let mut orbit = attach(&sandbox, &game, "game.orbitcap");
    orbit.wait_for_stderr("recording");
    wait_for_more_frames(&sandbox);
    orbit.signal(libc::SIGSTOP);
    (0..rounds(3) * 4).for_each(|_| wait_for_more_frames(&sandbox));
    orbit.signal(libc::SIGCONT);
    wait_for_more_frames(&sandbox);
    orbit.signal(libc::SIGINT);
    assert_eq!(orbit.wait().code(), 0);

    // The game logs a present just before the layer does, so no frame holds two of them.
    let log = fs::read_to_string(sandbox.path("log.csv")).unwrap();
    let whole_lines = &log[..log.rfind('\n').unwrap()];
    let presents = orbit_tests::Table::parse(whole_lines).ints("start_ns");
    let frames = sandbox
        .capture(sandbox.path("game.orbitcap"))
        .table("frames");
    assert!(frames.len() >= 20);
    for frame in frames.iter() {
        let before = |time| presents.partition_point(|present| *present <= time);
        assert!(before(frame.end_ns()) - before(frame.int("start_ns")) <= 1);
    }
}

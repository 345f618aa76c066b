//! Kills and stops the game and the recorder, fills the disk and writes over the ring, at random
//! moments. `ORBIT_FAULT_ROUNDS` makes it longer: 300 also stops the recorder for a minute.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::thread::sleep;
use std::time::Duration;

use orbit_tests::{
    Driver, Program, Run, Running, Sandbox, fault_rounds, is_root, require, wait_until,
};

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
    for round in 0..fault_rounds(8) {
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
            fs::remove_file(sandbox.path(&name)).unwrap();
        }
        wait_for_more_frames(&sandbox);
    }
}

#[test]
fn a_game_killed_at_any_moment_leaves_a_whole_file() {
    let (sandbox, mut rng) = (desktop(), fastrand::Rng::with_seed(6));
    for round in 0..fault_rounds(4) {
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
    (0..12).for_each(|_| wait_for_more_frames(&sandbox));
    sleep(Duration::from_millis(200 * fault_rounds(0)));
    wait_for_more_frames(&sandbox);
    orbit.signal(libc::SIGCONT);
    wait_for_more_frames(&sandbox);
    orbit.signal(libc::SIGINT);
    assert_eq!(orbit.wait().code(), 0);

    // The game logs a present just before the layer does, so no frame holds two of them.
    let log = fs::read_to_string(sandbox.path("log.csv")).unwrap();
    let whole_lines = &log[..log.rfind('\n').unwrap()];
    let presents = orbit_tests::Table::parse(whole_lines).ints("start_ns");
    let capture = sandbox.capture("game.orbitcap");
    let frames = capture.table("frames");
    assert!(frames.len() >= 20);
    let before = |time| presents.partition_point(|present| *present <= time);
    for frame in frames.iter() {
        assert!(before(frame.end_ns()) - before(frame.int("start_ns")) <= 1);
    }
    let drawn = before(frames[frames.len() - 1].end_ns()) - before(frames[0].int("start_ns"));
    let lost = capture.lost_by("layer") as usize;
    assert!(frames.len() + lost + 1 >= drawn, "{lost} lost of {drawn}");
}

#[test]
fn a_game_that_writes_over_the_layers_ring_harms_neither_side() {
    let (sandbox, mut rng) = (desktop(), fastrand::Rng::with_seed(7));
    let game = start_game(&sandbox);
    wait_for_more_frames(&sandbox);
    let ring = File::options().write(true).open(game.ring()).unwrap();
    let mut orbit = attach(&sandbox, &game, "game.orbitcap");
    orbit.wait_for_stderr("recording");
    for _ in 0..fault_rounds(10) {
        wait_for_more_frames(&sandbox);
        orbit.signal(libc::SIGSTOP);
        wait_for_more_frames(&sandbox);
        // The first lanes' headers, and the first lane's records, which it reuses when it can.
        let records = 320 << 10..(320 + 64) << 10;
        for area in std::iter::repeat_n(records, 50).chain(std::iter::once(4096..4608)) {
            let value = rng.u64(..) >> rng.u32(..64);
            ring.write_all_at(&value.to_ne_bytes(), rng.u64(area) & !7)
                .unwrap();
        }
        orbit.signal(libc::SIGCONT);
    }
    wait_for_more_frames(&sandbox);
    orbit.signal(libc::SIGINT);
    let outcome = orbit.wait();
    assert!(
        outcome.code() == 0 && !outcome.stderr.contains("panicked"),
        "{outcome}"
    );
    let capture = sandbox.capture("game.orbitcap");
    assert!(capture.report()["complete"] == true && capture.lost_by("layer") > 0);
    wait_for_more_frames(&sandbox);
}

#[test]
fn a_disk_that_fills_at_any_moment_costs_only_what_follows() {
    require!(is_root(), "mounting a small disk needs root");
    let (sandbox, mut rng) = (Sandbox::new(), fastrand::Rng::with_seed(8));
    let game = Program::new("scopes/puppet.c").build(&sandbox);
    // The game goes on until the recorder has given up. The export then has no room either.
    let script = r#"mkdir -p small && mount -t tmpfs -o size="$1" none small || exit 99
        echo track,frame,start_ns,duration_ns > small/old.csv
        "$2" record --frequency 0 -o small/game -- "$3" scope=first busy scope=last
        echo "record $?"; cp small/game .
        "$2" export game --format csv -o small/old.csv
        echo "export $?"; cat small/old.csv; ls -A small"#;
    for _ in 0..fault_rounds(2) {
        let mut shell = sandbox.command("unshare");
        shell.args(["--mount", "sh", "-c", script, "sh"]);
        shell.arg(format!("{}k", 4 * rng.u32(4..32)));
        let outcome = shell
            .arg(sandbox.orbit().get_program())
            .arg(&game)
            .succeeds();
        let end = "done scope=last\nrecord 2\nexport 2\ntrack,frame,start_ns,duration_ns\ngame\nold.csv\n";
        assert!(outcome.stdout.ends_with(end), "{outcome}");
        assert_eq!(
            outcome.stderr.matches("free some space").count(),
            2,
            "{outcome}"
        );
        let capture = sandbox.capture("game");
        assert_eq!(capture.report()["complete"], false);
        let first = capture.table("calls").first().cloned();
        assert!(first.is_none_or(|call| call.text("name") == "first"));
    }
}

//! The life of a recording: how it starts and ends, and what it leaves when either side dies.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use orbit_tests::{Driver, Run, Running, Sandbox, is_root, require, wait_until};

const CAPTURE: &str = "game.orbitcap";

fn desktop() -> Sandbox {
    Sandbox::new().unprivileged().graphical(Driver::Debian)
}

fn sample(sandbox: &Sandbox) -> Command {
    let mut game = sandbox.sample();
    game.args(["--size", "64x36", "--fps", "50"]);
    game
}

fn shell(sandbox: &Sandbox, script: &str) -> Command {
    let mut shell = sandbox.command("sh");
    shell.args(["-c", script]);
    shell
}

fn record(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut orbit = sandbox.orbit();
    orbit
        .args(["record", "--frequency", "0", "-o", CAPTURE])
        .args(arguments);
    orbit
}

/// The frames in the capture as it is now, which may be still growing or not there yet.
fn frames(sandbox: &Sandbox) -> u64 {
    let report = sandbox.orbit().args(["report", "--json", CAPTURE]).run();
    let frames = || report.json()["frame_tracks"][0]["frames"].as_u64();
    report.status.success().then(frames).flatten().unwrap_or(0)
}

fn wait_for_frames(sandbox: &Sandbox) {
    wait_until("frames to reach the file", || frames(sandbox) >= 5);
}

fn is_complete(sandbox: &Sandbox) -> bool {
    sandbox.capture(sandbox.path(CAPTURE)).report()["complete"] == true
}

/// The sample, started as a player would after `orbit install`.
fn installed_game(sandbox: &Sandbox) -> Running {
    sandbox.orbit().arg("install").succeeds();
    let game = sample(sandbox)
        .env("ENABLE_ORBIT_VULKAN_LAYER", "1")
        .start();
    let has_ring = |entry: fs::DirEntry| {
        fs::read_link(entry.path()).is_ok_and(|it| it.to_string_lossy().contains("memfd:orbit"))
    };
    let descriptors = format!("/proc/{}/fd", game.pid());
    wait_until("the layer to start", || {
        fs::read_dir(&descriptors).unwrap().flatten().any(has_ring)
    });
    game
}

#[test]
fn the_program_keeps_its_streams_and_its_status() {
    let sandbox = Sandbox::new().unprivileged();
    let game = shell(
        &sandbox,
        "read line; echo \"got $line\"; echo oops >&2; exit 7",
    );
    let mut orbit = sandbox
        .record_command(&sandbox.path(CAPTURE), &[], &game)
        .start();
    orbit.send_line("input");
    let outcome = orbit.wait();
    assert_eq!((outcome.code(), &*outcome.stdout), (7, "got input\n"));
    assert!(outcome.stderr.contains("oops\n") && is_complete(&sandbox));

    let crash = record(&sandbox, &["--", "sh", "-c", "kill -SEGV $$"]).run();
    assert_eq!(crash.code(), 128 + libc::SIGSEGV);
}

#[test]
fn a_start_that_fails_names_the_remedy_and_leaves_the_old_file() {
    let sandbox = Sandbox::new().unprivileged();
    shell(&sandbox, "echo > plain").succeeds();
    record(&sandbox, &["--", "true"]).succeeds();
    let precious = fs::read(sandbox.path(CAPTURE)).unwrap();
    let cases: [(&[&str], &str); 6] = [
        (&["--", "no-such-game"], "check its name"),
        (&["--", "./plain"], "chmod +x"),
        (&["--", "plain"], "write ./plain"),
        (&["--pid", "4194999"], "there is no process"),
        (&["--pid", "1", "--", "true"], "cannot be used with"),
        (&["--duration", "soon", "--", "true"], "such as 500ms"),
    ];
    for (arguments, remedy) in cases {
        let outcome = record(&sandbox, arguments).run();
        assert_eq!(outcome.code(), 2, "{arguments:?}");
        assert!(outcome.stderr.contains(remedy), "{}", outcome.stderr);
        assert_eq!(fs::read(sandbox.path(CAPTURE)).unwrap(), precious);
    }
    let names = fs::read_dir(sandbox.path("."))
        .unwrap()
        .flatten()
        .map(|entry| entry.file_name());
    assert!(
        !names
            .into_iter()
            .any(|name| name.to_string_lossy().starts_with(".orbit"))
    );
}

#[test]
fn an_unwritable_output_is_refused_before_the_program_starts() {
    let sandbox = Sandbox::new().unprivileged();
    for output in ["/no/such/folder/x", "/usr/x.orbitcap", "home", "/dev/full"] {
        let outcome = sandbox
            .orbit()
            .args(["record", "-o", output, "--", "touch", "ran"])
            .run();
        assert_eq!(outcome.code(), 2);
        assert!(
            outcome.stderr.contains(&format!("cannot write {output}")),
            "{}",
            outcome.stderr
        );
        assert!(!sandbox.path("ran").exists());
    }
}

#[test]
fn files_that_are_no_captures_are_refused_by_every_command() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("empty"), "").unwrap();
    fs::write(sandbox.path("notes"), "hello").unwrap();
    let cases = [
        ("empty", "it is empty"),
        ("notes", "it is not a capture"),
        ("/dev/zero", "it is not a capture"),
        ("/bin/sh", "it is a program"),
        ("home", "name a file"),
        ("missing", "check the path"),
    ];
    for (file, cause) in cases {
        for command in [
            &["report"][..],
            &["explain"],
            &["export", "--format", "csv"],
        ] {
            let outcome = sandbox.orbit().args(command).arg(file).run();
            assert_eq!((outcome.code(), &*outcome.stdout), (2, ""));
            assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
        }
    }
}

#[test]
fn few_presents_give_a_valid_file_and_no_invented_figure() {
    let sandbox = desktop();
    for presents in [0_u32, 1, 2, 50] {
        let capture = sandbox.record(
            &["--frequency", "0"],
            sample(&sandbox).args(["--frames", &presents.to_string()]),
        );
        let track = &capture.report()["frame_tracks"][0];
        assert_eq!(track["frames"], serde_json::json!(presents.checked_sub(1)));
        assert_eq!(track["fps"].is_null(), presents < 2);
        assert!(track["low_1_percent_fps"].is_null());
        let text = capture.text_report();
        let note = if presents == 0 {
            "No frames"
        } else {
            "too few"
        };
        assert!(text.contains(note) && !text.contains("NaN"), "{text}");
    }
}

#[test]
fn a_game_can_be_attached_to_again_and_again_but_not_twice_at_once() {
    let sandbox = desktop();
    let mut game = installed_game(&sandbox);
    let pid = game.pid().to_string();
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL, libc::SIGINT] {
        let mut orbit = record(&sandbox, &["--pid", &pid]).start();
        wait_for_frames(&sandbox);
        let second = sandbox
            .orbit()
            .args(["record", "-o", "second", "--pid", &pid])
            .run();
        assert_eq!(second.code(), 2);
        assert!(second.stderr.contains("already"), "{}", second.stderr);
        assert!(!sandbox.path("second").exists());

        let written = frames(&sandbox);
        orbit.signal(signal);
        assert_eq!(orbit.wait().status.success(), signal != libc::SIGKILL);
        assert_eq!(is_complete(&sandbox), signal != libc::SIGKILL);
        assert!(frames(&sandbox) >= written && game.is_running());
        fs::remove_file(sandbox.path(CAPTURE)).unwrap();
    }
}

#[test]
fn a_killed_game_leaves_a_whole_capture() {
    let sandbox = desktop();
    let mut game = installed_game(&sandbox);
    let mut orbit = record(&sandbox, &["--pid", &game.pid().to_string()]).start();
    wait_for_frames(&sandbox);
    game.signal(libc::SIGKILL);
    game.wait();
    assert_eq!(orbit.wait().code(), 0);
    assert!(is_complete(&sandbox));
}

#[test]
fn a_launched_game_outlives_a_killed_recorder() {
    let sandbox = desktop();
    let game = sandbox.built("orbit-samples", "orbit-sample");
    let script = format!(
        "{} --size 64x36 --fps 50 --frames 250 && echo survived",
        game.display()
    );
    let mut orbit = record(&sandbox, &["--", "sh", "-c", &script]).start();
    wait_for_frames(&sandbox);
    orbit.signal(libc::SIGKILL);
    wait_until("the game to finish", || orbit.stdout().contains("survived"));
    assert!(frames(&sandbox) >= 5);
}

#[test]
fn a_game_that_its_launcher_leaves_behind_is_recorded_to_its_end() {
    let sandbox = desktop();
    let game = sandbox.built("orbit-samples", "orbit-sample");
    let script = format!(
        "{} --size 64x36 --fps 25 --frames 100 & until grep -q memfd:orbit /proc/$!/maps; do sleep 0.05; done",
        game.display()
    );
    record(&sandbox, &["--", "sh", "-c", &script]).succeeds();
    assert_eq!(frames(&sandbox), 99);
}

#[test]
fn a_name_is_waited_for_and_a_process_without_the_layer_gets_the_remedy() {
    let sandbox = Sandbox::new().unprivileged();
    let name = format!("nap{}", std::process::id());
    shell(&sandbox, &format!("cp /bin/sleep {name}")).succeeds();
    let mut orbit = record(
        &sandbox,
        &["--duration", "300ms", "--name", &name.to_uppercase()],
    )
    .start();
    orbit.wait_for_stderr("waiting for a process");
    let mut nap = sandbox.command(sandbox.path(&name)).arg("1000").start();
    let outcome = orbit.wait();
    assert_eq!(outcome.code(), 0);
    assert!(
        outcome.stderr.contains("ENABLE_ORBIT_VULKAN_LAYER=1"),
        "{}",
        outcome.stderr
    );
    assert!(nap.is_running());
}

#[test]
fn a_full_disk_ends_the_recording_but_not_the_game() {
    require!(is_root(), "mounting a small disk needs root");
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    let [orbit, game] = [("orbit", "orbit"), ("orbit-samples", "orbit-sample")]
        .map(|(package, file)| sandbox.built(package, file));
    let script = format!(
        "mkdir small && mount -t tmpfs -o size=16k none small || exit 99
         {} record --frequency 0 -o small/{CAPTURE} -- sh -c '{} --size 64x36 --fps 100 --frames 400 && echo survived'
         status=$?; cp small/{CAPTURE} .; exit $status",
        orbit.display(),
        game.display()
    );
    let outcome = sandbox
        .command("unshare")
        .args(["--mount", "sh", "-c", &script])
        .run();
    assert_eq!(
        (outcome.code(), &*outcome.stdout),
        (2, "survived\n"),
        "{}",
        outcome.stderr
    );
    assert_eq!(outcome.stderr.matches("free some space").count(), 1);
    assert!(!is_complete(&sandbox));
}

#[test]
fn under_sudo_the_game_and_the_files_belong_to_the_caller() {
    require!(is_root(), "it acts as sudo does");
    let sandbox = Sandbox::new();
    fs::set_permissions(sandbox.path("."), fs::Permissions::from_mode(0o777)).unwrap();
    let sudo = |arguments: &[&str]| {
        let mut orbit = sandbox.orbit();
        orbit
            .env("SUDO_UID", "65534")
            .env("XDG_CACHE_HOME", sandbox.path("cache"))
            .args(arguments)
            .run()
    };
    assert_eq!(
        sudo(&["record", "-o", CAPTURE, "--", "/usr/bin/id", "-u"]).stdout,
        "65534\n"
    );
    assert_eq!(fs::metadata(sandbox.path(CAPTURE)).unwrap().uid(), 65534);
    assert_eq!(
        sudo(&["record", "-o", "home/roots", "--", "/bin/true"]).code(),
        2
    );
}

#[test]
fn a_range_is_cut_out_as_a_capture_of_its_own() {
    let sandbox = desktop();
    let whole = sandbox.record(&[], sample(&sandbox).args(["--frames", "30"]));
    let starts = whole.table("frames").ints("start_ns");
    let [from, to] = [starts[10], starts[20] + 1].map(|time| time.to_string());
    let range = ["--from", &from, "--to", &to];
    whole
        .orbit("export")
        .args(range)
        .args(["--format", "orbitcap", "-o", CAPTURE])
        .succeeds();
    assert_eq!(
        sandbox
            .capture(sandbox.path(CAPTURE))
            .table("frames")
            .ints("start_ns"),
        starts[10..=20]
    );
    assert_eq!(whole.report_with(&range)["frame_tracks"][0]["frames"], 11);

    let over_itself = whole
        .orbit("export")
        .args(["--format", "csv", "-o"])
        .arg(whole.path())
        .run();
    assert_eq!((over_itself.code(), whole.table("frames").len()), (2, 29));
}

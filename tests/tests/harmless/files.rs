use super::*;

const FORMATS: [&str; 7] = [
    "csv", "parquet", "folded", "perfetto", "pprof", "mangohud", "orbitcap",
];

/// Runs a command that is to write `path`, and asserts that it refuses to.
#[track_caller]
fn assert_untouched(sandbox: &Sandbox, path: &str, command: &mut Command) {
    let before = fs::read(sandbox.path(path)).unwrap();
    let outcome = command.run();
    let is_refused = outcome.code() == 2 && outcome.stderr.contains("choose another");
    assert!(is_refused, "{outcome}");
    assert!(fs::read(sandbox.path(path)).unwrap() == before, "{outcome}");
}

#[test]
fn a_file_that_is_no_capture_is_refused_before_the_game_starts() {
    let sandbox = Sandbox::new().unprivileged();
    let script = "echo thesis > notes; cp /bin/touch game; ln -s notes link";
    sandbox.command("sh").args(["-c", script]).succeeds();
    for path in ["notes", "game", "link"] {
        assert_untouched(
            &sandbox,
            path,
            &mut record(&sandbox, &["-o", path, "--", "./game", "ran"]),
        );
        assert!(!sandbox.path("ran").exists());
    }
}

#[test]
fn a_good_capture_survives_a_game_that_crashes_twice() {
    let sandbox = Sandbox::new().unprivileged();
    record(&sandbox, &["-o", "cap", "--", "true", "good"]).succeeds();
    for name in ["first", "second"] {
        let crash = record(
            &sandbox,
            &["-o", "cap", "--", "sh", "-c", "kill -SEGV $$", name],
        )
        .run();
        assert!(crash.stderr.contains("/cap.old\n"), "{crash}");
    }
    for (file, name) in [
        ("cap", "second"),
        ("cap.old", "first"),
        ("cap.old.1", "good"),
    ] {
        assert!(command_in(&sandbox, file).ends_with(name), "{file}");
    }
}

#[test]
fn recordings_at_the_same_moment_never_share_a_file() {
    let sandbox = Sandbox::new().unprivileged();
    let all = ["a", "b", "c", "d"].map(|name| record(&sandbox, &["--", "true", name]).start());
    for mut orbit in all {
        assert_eq!(orbit.wait().code(), 0);
    }
    let names = fs::read_dir(sandbox.path(".")).unwrap().flatten();
    let names = names.map(|entry| entry.file_name().into_string().unwrap());
    let captures = names.filter(|name| name.ends_with(".orbitcap"));
    let mut commands = Vec::from_iter(captures.map(|name| command_in(&sandbox, &name)));
    commands.sort();
    assert_eq!(commands, ["true a", "true b", "true c", "true d"]);

    let mut first = record(&sandbox, &["-o", "busy", "--", "cat"]).start();
    first.wait_for_stderr("Ctrl-C stops");
    let second = record(&sandbox, &["-o", "busy", "--", "true"]).run();
    assert!(
        second.code() == 2 && second.stderr.contains("is writing it"),
        "{second}"
    );
}

#[test]
fn an_export_replaces_only_an_export_of_its_own_format() {
    let sandbox = Sandbox::new().unprivileged();
    let mut game = sandbox.command("sh");
    game.args(["-c", "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done"]);
    let capture = sandbox.record(&["--no-thread-states"], &game);
    let export = |format: &str, path: &str| {
        let mut orbit = capture.orbit("export");
        orbit.args(["--format", format, "-o", path]);
        orbit
    };
    let script = "printf 'month,rent\\n1,900\\n' > rent.csv; echo chapter 1 > notes; gzip -n < notes > notes.gz";
    sandbox.command("sh").args(["-c", script]).succeeds();
    for format in FORMATS {
        export(format, format).succeeds();
        export(format, format).succeeds();
        let has_kept = sandbox.path(format!("{format}.old")).exists();
        assert_eq!(has_kept, format == "orbitcap");
    }
    for format in FORMATS {
        let others = FORMATS.into_iter().chain(["rent.csv", "notes", "notes.gz"]);
        // Where nothing may be sampled, the folded export is empty, and so anybody's to replace.
        let is_empty = |path: &str| sandbox.path(path).metadata().unwrap().len() == 0;
        for path in others.filter(|path| *path != format && !is_empty(path)) {
            assert_untouched(&sandbox, path, &mut export(format, path));
        }
    }
}

#[test]
fn devices_pipes_and_standard_output_are_written_as_they_are() {
    let sandbox = Sandbox::new().unprivileged();
    let script = r#"set -e; "$0" record --frequency 0 -o /dev/null -- true
        mkfifo pipe; cat pipe > piped & "$0" record --frequency 0 -o pipe -- true piped; wait
        echo before > log; "$0" export piped --format csv --table capture -o /dev/stdout >> log"#;
    sandbox
        .command("sh")
        .args(["-c", script])
        .arg(sandbox.orbit().get_program())
        .succeeds();
    let log = fs::read_to_string(sandbox.path("log")).unwrap();
    assert!(
        log.starts_with("before\ngame,") && log.contains("true piped"),
        "{log}"
    );
}

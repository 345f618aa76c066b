//! A recording through a service is like one without.

use orbit_tests::{Driver, Table, wait_until};
use serde_json::json;

use super::wire::Wire;
use super::*;

#[test]
fn a_launched_program_has_our_folder_environment_streams_and_status() {
    let sandbox = Sandbox::new().unprivileged();
    let service = TestService::start(&sandbox);
    build_game(&sandbox);
    let outcome = record(&sandbox, &service)
        .env("LEVEL", "7")
        .args(["--", "./game", "3", "42"])
        .run();
    assert_eq!(outcome.code(), 42, "{outcome}");
    let folder = sandbox.path("game").parent().unwrap().display().to_string();
    assert!(
        outcome.stdout.ends_with(&format!("level 7, in {folder}\n"))
            && outcome.stderr.contains("goodbye\n"),
        "{outcome}"
    );

    let mut orbit = record(&sandbox, &service);
    let outcome = orbit
        .args([
            "--directory",
            "home",
            "--env",
            "LEVEL=a=b",
            "--",
            "../game",
            "0",
        ])
        .succeeds();
    assert!(
        outcome
            .stdout
            .ends_with(&format!("level a=b, in {folder}/home\n")),
        "{outcome}"
    );
    let outcome = record(&sandbox, &service)
        .args(["--", "seq", "500000"])
        .succeeds();
    assert!(
        outcome
            .stdout
            .lines()
            .map(|line| line.parse::<u32>().unwrap())
            .eq(1..=500_000)
    );

    let script = "echo one >&2; echo two >/dev/stderr; sleep 0.5; echo three >/dev/stderr";
    let outcome = record(&sandbox, &service)
        .args(["--", "sh", "-c", script])
        .succeeds();
    let lines = outcome
        .stderr
        .lines()
        .filter(|line| ["one", "two", "three"].contains(line));
    assert!(lines.eq(["one", "two", "three"]), "{outcome}");

    let before = fs::read(sandbox.path("out.orbitcap")).unwrap();
    assert_refused(
        &record(&sandbox, &service).args(["--", "./missing"]).run(),
        "cannot start `./missing`",
    );
    assert_eq!(fs::read(sandbox.path("out.orbitcap")).unwrap(), before);
}

#[test]
fn a_signal_is_passed_on_and_a_program_that_is_left_running_outlives_the_service() {
    let sandbox = Sandbox::new().unprivileged();
    let service = TestService::start(&sandbox);
    let script = "trap 'echo ending; exit 3' TERM; touch started; while [ ! -e stop ]; do sleep 0.05; done; seq 500000 && seq 500000 >&2 && touch stopped";
    let mut orbit = record(&sandbox, &service)
        .args(["--", "sh", "-c", script])
        .start();
    orbit.wait_for_stderr("Ctrl-C stops");
    wait_until("the program to start", || sandbox.path("started").exists());
    orbit.signal(libc::SIGTERM);
    let outcome = orbit.wait();
    assert_eq!((outcome.code(), &*outcome.stdout), (3, "ending\n"));

    record(&sandbox, &service)
        .args([
            "--duration",
            "100ms",
            "--leave-running",
            "--",
            "sh",
            "-c",
            script,
        ])
        .succeeds();
    // Neither the end of the service nor writing to its output afterwards hurts it.
    drop(service);
    fs::write(sandbox.path("stop"), "").unwrap();
    wait_until("the program to end by itself", || {
        sandbox.path("stopped").exists()
    });
}

#[test]
fn frames_and_gpu_work_arrive_whole() {
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let service = TestService::start(&sandbox);
    let mut game = sandbox.sample();
    game.args([
        "--frames",
        "40",
        "--size",
        "64x64",
        "--asteroids",
        "10",
        "--log",
        "log.csv",
    ]);
    let options = service.options();
    let options = Vec::from_iter(options.iter().map(String::as_str).chain([
        "--memory",
        "--marker-depth",
        "1",
    ]));
    let (served, direct) = (
        sandbox.record(&options, &game),
        sandbox.record(&options[4..], &game),
    );
    let log = Table::parse(&fs::read_to_string(sandbox.path("log.csv")).unwrap());
    assert_eq!(
        served.table("frames").len(),
        log.with("event", "present").len() - 1
    );
    let names = |capture: &TestCapture<'_>, table| {
        let mut names = Vec::from_iter(
            capture
                .table(table)
                .iter()
                .map(|row| row.text("name").to_owned()),
        );
        names.sort();
        names
    };
    assert_eq!(names(&served, "gpu"), names(&direct, "gpu"));
    assert!(!names(&served, "gpu").is_empty() && !names(&served, "counters").is_empty());
    assert_eq!(served.report()["complete"], true);
}

#[test]
fn a_stripped_game_is_hooked_and_named_with_the_clients_symbols() {
    let sandbox = Sandbox::new().unprivileged();
    let (service, game) = (TestService::start(&sandbox), build_game(&sandbox));
    fs::create_dir(sandbox.path("private")).unwrap();
    fs::rename(
        split_debug_file(&sandbox),
        sandbox.path("private/game.debug"),
    )
    .unwrap();
    let hooked = |symbols: &[&str]| {
        record(&sandbox, &service)
            .args(symbols)
            .args(["--hook", "step", "--"])
            .arg(&game)
            .arg("100")
            .run()
    };
    assert!(hooked(&[]).stderr.contains("step"));
    assert_eq!(hooked(&["--symbols", "private"]).code(), 0);
    let capture = sandbox.capture("out.orbitcap");
    assert_eq!(calls_of(&capture, "step"), 100);
    assert!(samples_in(&capture, "main;step;simulate;scramble") > 0);
}

#[test]
fn failed_unwinds_are_saved_on_the_clients_side() {
    let sandbox = Sandbox::new().unprivileged();
    let (service, game) = (TestService::start(&sandbox), build_game(&sandbox));
    let mut orbit = record(&sandbox, &service);
    orbit
        .args([
            "--stack-size",
            "64",
            "--save-failed-unwinds",
            "failed",
            "--",
        ])
        .arg(&game)
        .arg("100")
        .succeeds();
    let folders = |path| {
        fs::read_dir(path)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let unwound = |snapshot| {
        sandbox
            .orbit()
            .arg("unwind")
            .arg(snapshot)
            .succeeds()
            .stdout
    };
    assert!(
        folders(sandbox.path("failed"))
            .flat_map(folders)
            .map(unwound)
            .any(|stack| stack.contains("simulate"))
    );
}

#[test]
fn a_client_written_from_the_specification_gets_a_capture() {
    let sandbox = Sandbox::new().unprivileged();
    let (service, game) = (TestService::start(&sandbox), build_game(&sandbox));
    let hooks = json!({"functions": [{"function": "step", "module": null, "exact": false}]});
    let request = json!({"type": "record", "launch": {"program": game, "arguments": ["25", "3"]}, "options": {"hooks": hooks}});
    let (mut wire, mut file, mut told) = (
        Wire::request(&service, &request),
        b"\x89ORBITCAP\r\n\x1a\x01\0\0\0".to_vec(),
        Vec::new(),
    );
    while let Some((kind, body)) = wire.frame() {
        match kind {
            b'C' => file.extend(body),
            b'M' => told.push(serde_json::from_slice::<serde_json::Value>(&body).unwrap()),
            _ => {}
        }
    }
    told.retain(|message| message["type"] != "progress");
    assert_eq!(
        told[1..],
        [
            json!({"type": "exited", "status": 3 << 8}),
            json!({"type": "ended", "end": "exited"})
        ]
    );
    fs::write(sandbox.path("wire.orbitcap"), file).unwrap();
    let capture = sandbox.capture("wire.orbitcap");
    assert_eq!(
        (calls_of(&capture, "step"), &capture.report()["complete"]),
        (25, &json!(true))
    );
}

#[test]
fn output_that_comes_too_fast_is_counted_where_it_is_left_out() {
    let sandbox = Sandbox::new().unprivileged();
    let service = TestService::start(&sandbox);
    let mut orbit = record(&sandbox, &service);
    let output = orbit
        .args([
            "--frequency",
            "0",
            "--",
            "head",
            "-c",
            "60000000",
            "/dev/zero",
        ])
        .succeeds()
        .stdout;
    let mut pieces = output.split("\n[orbit: ");
    let accounted = pieces.next().unwrap().len()
        + pieces
            .map(|piece| {
                let (note, rest) = piece.split_once("]\n").unwrap();
                note.split(' ').next().unwrap().parse::<usize>().unwrap() + rest.len()
            })
            .sum::<usize>();
    assert_eq!(accounted, 60_000_000);
}

#[test]
fn a_second_client_of_a_process_is_refused_and_launches_that_fail_together_leave_nothing() {
    let sandbox = Sandbox::new().unprivileged();
    let (service, game) = (TestService::start(&sandbox), Game::start(&sandbox));
    let mut first = Wire::request(
        &service,
        &json!({"type": "record", "pid": game.process.pid()}),
    );
    assert_eq!(first.message()["type"], "started");
    assert_refused(
        &record(&sandbox, &service)
            .args(["--pid", &game.pid()])
            .run(),
        "another client",
    );
    assert!(!sandbox.path("out.orbitcap").exists());

    let hooks =
        json!({"functions": [{"function": "no_such_function", "module": "game", "exact": false}]});
    let request = json!({"type": "record", "launch": {"program": sandbox.path("game"), "arguments": ["1"]}, "options": {"hooks": hooks}});
    for wire in Vec::from_iter((0..4).map(|_| Wire::request(&service, &request))) {
        assert!(wire.refusal().contains("no_such_function"));
    }
    wait_until("the held children to go", || {
        running(&service.token_file).len() == 1
    });
}

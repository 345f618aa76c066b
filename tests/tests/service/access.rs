//! Who gets what from a service, and what it makes of bad input.

use std::io::Write;
use std::os::unix::process::CommandExt;

use orbit_tests::{is_root, require};
use serde_json::json;

use super::wire::{Wire, frame, hello, token_of};
use super::*;

fn assert_carries_on(service: &TestService) {
    let listing = Wire::request(service, &json!({"type": "processes"})).message();
    assert_eq!(listing["type"], "processes");
}

#[test]
fn an_ordinary_user_gets_roots_reach_and_another_gets_nothing() {
    require!(
        is_root(),
        "it needs root, to serve one user and not another"
    );
    let sandbox = Sandbox::new().unprivileged();
    let (service, game) = (TestService::start_as_root(&sandbox), build_game(&sandbox));
    let token = service.token_file.metadata().unwrap();
    assert_eq!((token.uid(), token.mode() & 0o777), (65534, 0o600));

    let mut orbit = record(&sandbox, &service);
    let outcome = orbit
        .args(["--hook", "step", "--hook-method", "uprobes", "--"])
        .arg(&game)
        .arg("40")
        .succeeds();
    assert!(outcome.stdout.starts_with("uid 65534,"), "{outcome}");
    let capture = sandbox.capture("out.orbitcap");
    assert_eq!(capture.path().metadata().unwrap().uid(), 65534);
    assert_eq!(calls_of(&capture, "step"), 40);
    // Without root, a thread that waits is only "blocked".
    assert!(
        capture
            .table("thread-states")
            .with("state", "sleeping")
            .len()
            >= 20
    );

    // Root's own variables stay with it, whether or not the client sends some.
    let variables = record(&sandbox, &service)
        .args(["--", "env"])
        .succeeds()
        .stdout;
    let mut wire = Wire::request(
        &service,
        &json!({"type": "record", "launch": {"program": "env"}}),
    );
    let output = std::iter::from_fn(|| wire.frame())
        .filter(|(kind, _)| *kind == b'O')
        .flat_map(|(_, bytes)| bytes);
    for variables in [variables, String::from_utf8(output.collect()).unwrap()] {
        assert!(
            variables.contains("PATH=") && !variables.contains("XDG_CACHE_HOME="),
            "{variables}"
        );
    }

    let stranger = |token_file: &str| {
        let mut orbit = Command::new(sandbox.orbit().get_program());
        orbit.uid(65533).gid(65533).current_dir(sandbox.path(""));
        orbit.args([
            "record",
            "-o",
            "/dev/null",
            "--connect",
            &service.port.to_string(),
            "--token-file",
            token_file,
        ]);
        orbit.args(["--", "touch", "launched"]).run()
    };
    assert_refused(&stranger("token"), "is another user's");
    fs::write(sandbox.path("guess"), "0".repeat(64)).unwrap();
    assert_refused(&stranger("guess"), "the token is wrong");
    assert!(!sandbox.path("launched").exists());
}

#[test]
fn nothing_is_told_or_done_before_the_token() {
    let sandbox = Sandbox::new().unprivileged();
    let service = TestService::start(&sandbox);
    let silent = Vec::from_iter((0..100).map(|_| Wire::raw(&service, b"")));
    let stalled = Wire::raw(&service, b"ORBITSERV");
    assert_carries_on(&service);

    let launch = json!({"type": "record", "launch": {"program": "touch", "arguments": [sandbox.path("launched")]}});
    let mut wrong = token_of(&service);
    wrong[31] ^= 1;
    for version in [1, 2] {
        let bytes = [
            hello(version, &wrong),
            frame(b'M', launch.to_string().as_bytes()),
        ]
        .concat();
        let refusal = Wire::raw(&service, &bytes).refusal();
        assert!(
            refusal.contains("the token is wrong") && !refusal.contains("version"),
            "{refusal}"
        );
    }
    assert!(
        Wire::raw(&service, b"GET / HTTP/1.1\r\n\r\n")
            .refusal()
            .contains("Orbit's service")
    );
    let refusal = Wire::raw(&service, &hello(2, &token_of(&service))).refusal();
    assert!(
        refusal.contains("version 2") && refusal.contains("version 1"),
        "{refusal}"
    );
    assert!(stalled.refusal().contains("no token came"));
    drop(silent);
    assert!(!sandbox.path("launched").exists());
    assert_carries_on(&service);
}

#[test]
fn a_bad_message_is_refused_and_the_service_carries_on() {
    let sandbox = Sandbox::new().unprivileged();
    let service = TestService::start(&sandbox);
    let after_hello = |bytes: &[u8]| {
        let mut wire = Wire::admitted(&service);
        wire.0.write_all(bytes).unwrap();
        wire
    };
    let stalled = after_hello(b"M\x20\0\0\0{\"type\"");
    let message = |json: serde_json::Value| frame(b'M', json.to_string().as_bytes());
    let options = |options| message(json!({"type": "record", "pid": 1, "options": options}));
    for (bytes, reason) in [
        (b"\x01\x02\x03\x04\x05".to_vec(), "not Orbit's protocol"),
        (frame(b'C', b"chunks"), "not Orbit's protocol"),
        (b"M\xff\xff\xff\x7f".to_vec(), "over the limit"),
        (frame(b'M', b"{"), "not understood"),
        (message(json!({"type": "reboot"})), "not understood"),
        (
            message(json!({"type": "record"})),
            "either `pid` or `launch`",
        ),
        (
            message(json!({"type": "record", "pid": u32::MAX})),
            "there is no process",
        ),
        (
            message(json!({"type": "record", "launch": {"program": "a\0b"}})),
            "cannot start",
        ),
        (options(json!({"symbols": ["/root"]})), "no path"),
        (options(json!({"save_failed_unwinds": "/etc"})), "no path"),
        (options(json!({"frequency": u32::MAX})), "at most 100,000"),
        (
            options(
                json!({"flight_recorder": {"window": {"secs": u64::MAX, "nanos": 0}, "disk_budget": 1}}),
            ),
            "a year",
        ),
    ] {
        let refusal = after_hello(&bytes).refusal();
        assert!(refusal.contains(reason), "{refusal}");
    }
    assert!(stalled.refusal().contains("nothing arrived"));
    assert_carries_on(&service);
    assert!(!service.process.stderr().contains("panicked"));
}

#[test]
fn only_the_modules_of_a_target_are_served() {
    let sandbox = Sandbox::new().unprivileged();
    let (service, game) = (TestService::start(&sandbox), Game::start(&sandbox));
    let ask = |request| Wire::request(&service, &request);
    let listed = ask(json!({"type": "processes", "name": "GAME"})).message();
    assert!(
        listed["processes"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["pid"] == game.process.pid())
    );
    let modules = ask(json!({"type": "modules", "pid": game.process.pid()})).message();
    let module = &modules["modules"][0];
    assert_eq!(module["path"], json!(sandbox.path("game")));

    let functions = ask(json!({"type": "functions", "module": module})).message();
    let symbols = Command::new("nm")
        .arg(sandbox.path("game"))
        .succeeds()
        .stdout;
    let address = symbols
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_suffix(" t step")?, 16).ok());
    let step = functions["functions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row[3] == "step");
    assert_eq!(step.unwrap()[0].as_u64(), address);

    // A module goes by its build, whatever path comes with it, and outlives its file.
    let bytes = fs::read(sandbox.path("game")).unwrap();
    fs::remove_file(sandbox.path("game")).unwrap();
    std::os::unix::fs::symlink("/etc/passwd", sandbox.path("game")).unwrap();
    let disguised = json!({"path": "/etc/passwd", "build_id": module["build_id"]});
    let mut wire = ask(json!({"type": "file", "module": disguised, "part": "executable"}));
    assert_eq!(wire.message()["size"], bytes.len());
    assert_eq!(
        Vec::from_iter(std::iter::from_fn(|| wire.frame()).flat_map(|(_, piece)| piece)),
        bytes
    );

    for module in [
        json!({"path": "/etc/passwd"}),
        json!({"path": service.token_file, "code_checksum": 0}),
        json!({"path": "/bin/sh", "build_id": "../../etc/passwd"}),
    ] {
        for part in ["executable", "debuginfo"] {
            let refusal = ask(json!({"type": "file", "module": module, "part": part})).refusal();
            assert!(refusal.contains("not a module"), "{refusal}");
        }
    }
}

#[test]
fn a_service_that_cannot_start_says_why_and_spoils_nothing() {
    let sandbox = Sandbox::new().unprivileged();
    let service = TestService::start(&sandbox);
    let token = token_of(&service);
    let serve = |options: &[&str]| sandbox.orbit().arg("serve").args(options).run();
    assert_refused(
        &serve(&["--port", &service.port.to_string(), "--token-file", "token"]),
        "choose another --port",
    );
    assert_eq!(token_of(&service), token);
    assert_refused(
        &serve(&["--port", "0", "--for", "root"]),
        "only root can serve another user",
    );
    assert_refused(
        &serve(&["--port", "0", "--for", "no such user"]),
        "there is no user",
    );
    fs::write(sandbox.path("notes"), "keep me").unwrap();
    assert_refused(
        &serve(&["--port", "0", "--token-file", "notes"]),
        "is not a token",
    );
    assert_eq!(
        fs::read_to_string(sandbox.path("notes")).unwrap(),
        "keep me"
    );
}

#[test]
fn on_one_machine_the_token_is_found_and_is_fresh_each_time() {
    let sandbox = Sandbox::new().unprivileged();
    let mut tokens = Vec::new();
    for _ in 0..2 {
        let mut service = sandbox.orbit().args(["serve", "--port", "0"]).start();
        let said = service.wait_for_stderr("the token is in");
        let file = PathBuf::from(said.trim().rsplit(' ').next().unwrap());
        let port = said
            .split("127.0.0.1:")
            .nth(1)
            .unwrap()
            .split(',')
            .next()
            .unwrap();
        let connect = || {
            sandbox
                .orbit()
                .args([
                    "record",
                    "-o",
                    "a",
                    "--connect",
                    &format!("localhost:{port}"),
                    "--",
                    "true",
                ])
                .run()
        };
        assert_eq!(connect().code(), 0);
        tokens.push(fs::read(&file).unwrap());
        service.signal(libc::SIGTERM);
        assert_eq!((service.wait().code(), file.exists()), (0, false));
        assert_refused(&connect(), "start `orbit serve`");
    }
    assert_ne!(tokens[0], tokens[1]);
}

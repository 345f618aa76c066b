use super::*;

const SECRET: &str = "FAKE0TOKEN";
const ARGUMENTS: [&str; 5] = [
    "--accessToken",
    "FAKE0TOKEN two",
    "-AUTH_PASSWORD=FAKE0TOKEN",
    "--level",
    "3",
];
const MASKED: &str = "--accessToken [masked] -AUTH_PASSWORD=[masked] --level 3";

/// Whether the stored bytes are free of credentials, whatever a reader would mask.
fn is_clean(sandbox: &Sandbox, capture: &str) -> bool {
    let bytes = fs::read(sandbox.path(capture)).unwrap();
    *orbit_capture::mask_chunks(&bytes) == bytes
}

#[test]
fn the_game_gets_its_credentials_and_the_capture_does_not() {
    let sandbox = Sandbox::new().unprivileged();
    let service = TestService::start(&sandbox);
    let game = ["sh", "-c", "echo \"$2\"; read -r _ || true", "game"];
    let mut running = sandbox
        .command("sh")
        .args(&game[1..])
        .args(ARGUMENTS)
        .start();
    running.wait_for_stdout(SECRET);
    let pid = running.pid().to_string();
    for route in [&[][..], &service.options()] {
        let mut launch = record(&sandbox, &["-o", "launched"]);
        let outcome = launch
            .args(route)
            .arg("--")
            .args(game)
            .args(ARGUMENTS)
            .succeeds();
        assert!(
            outcome.stdout.contains(SECRET) && !outcome.stderr.contains(SECRET),
            "{outcome}"
        );
        record(
            &sandbox,
            &["-o", "attached", "--duration", "10ms", "--pid", &pid],
        )
        .args(route)
        .succeeds();
        for capture in ["launched", "attached"] {
            assert_eq!(
                command_in(&sandbox, capture),
                format!("{} {MASKED}", game.join(" "))
            );
            assert!(is_clean(&sandbox, capture));
        }
    }
}

#[test]
fn a_capture_that_has_credentials_shows_and_exports_none_and_loses_them_when_it_is_amended() {
    let sandbox = Sandbox::new();
    // Release 0.1.0 recorded `sh -c : game --accessToken FAKE0TOKEN`.
    fs::write(sandbox.path("old"), include_bytes!("unmasked.orbitcap")).unwrap();
    assert!(!is_clean(&sandbox, "old"));
    let capture = sandbox.capture("old");
    let table = capture.table("capture");
    let shown = [
        capture.text_report(),
        table.iter().next().unwrap().text("command").to_owned(),
    ];
    for text in shown {
        assert!(text.contains("--accessToken [masked]"), "{text}");
    }
    capture
        .orbit("export")
        .args(["--format", "orbitcap", "-o", "copy"])
        .succeeds();
    assert!(is_clean(&sandbox, "copy"));

    let mut document = orbit_files::Document::open(capture.path()).unwrap();
    for value in ["once", "twice"] {
        document
            .amend(|writer| writer.fact("amended", value))
            .unwrap();
    }
    let report = capture.report();
    assert!(report["complete"] == true && report["facts"]["amended"] == "twice");
    assert!(is_clean(&sandbox, "old") && !sandbox.path("old.old").exists());
}

#[test]
fn a_saved_stack_holds_neither_the_arguments_credentials_nor_the_environments() {
    let sandbox = Sandbox::new().unprivileged();
    let mut game =
        sandbox.command(orbit_tests::Program::new("harmless/wrong_tables.c").build(&sandbox));
    game.args(ARGUMENTS).env("GAME_TOKEN", SECRET);
    sandbox.record(
        &[
            "--no-thread-states",
            "--stack-size",
            "65528",
            "--save-failed-unwinds",
            "failed",
        ],
        &game,
    );
    let folders = fs::read_dir(sandbox.path("failed")).unwrap().flatten();
    let stacks = folders.flat_map(|it| fs::read(it.path().join("stack.data")).unwrap());
    let stacks = String::from_utf8_lossy(&Vec::from_iter(stacks)).into_owned();
    // The name of the platform lies right below the arguments, so the copy reaches that far.
    assert!(stacks.contains("x86_64") && !stacks.contains(SECRET));
}

//! `--ssh` and `--sudo`, with the real `ssh`, `sshd` and `sudo`.

use orbit_tests::{Driver, Host, has_program, is_root, require, wait_until};

use super::*;

macro_rules! require_host {
    () => {
        require!(is_root(), "the test's sshd needs root");
        require!(
            has_program("ssh") && has_program("sudo"),
            "ssh or sudo is not installed"
        );
    };
}

fn over_ssh(sandbox: &Sandbox, host: &Host) -> Command {
    let mut orbit = sandbox.orbit();
    host.reach_with(&mut orbit)
        .args(["record", "-o", "out.orbitcap", "--ssh", "target"]);
    orbit
}

fn deployed(host: &Host) -> Vec<PathBuf> {
    let entries = fs::read_dir(host.home().join(".cache/orbit/service"))
        .into_iter()
        .flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// Runs `command` on a terminal of its own, which gets our input and gives all its output.
fn on_a_terminal(command: &Command, mut script: Command) -> Command {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let line = Vec::from_iter(words.map(|word| format!("'{}'", word.display()))).join(" ");
    script
        .env("SHELL", "/bin/sh")
        .args(["-qec", &format!("exec {line}"), "/dev/null"]);
    script
}

#[test]
fn it_deploys_records_with_hooks_and_fetches_symbols_as_if_it_were_here() {
    require_host!();
    let sandbox = Sandbox::new().unprivileged();
    let (game, debug_file) = (build_game(&sandbox), split_debug_file(&sandbox));
    let hooks = ["--hook", "step", "--hook", "mix", "--frame-track", "step"];
    let local = sandbox.record(&hooks, sandbox.command(&game).arg("150"));
    let annotate = |capture: &TestCapture<'_>| {
        let listing = capture
            .orbit("annotate")
            .args(["simulate", "--json"])
            .succeeds()
            .json();
        let instructions = listing["instructions"].as_array().unwrap().iter();
        Vec::from_iter(instructions.map(|it| {
            (
                it["address"].clone(),
                it["text"].clone(),
                it["line"].clone(),
            )
        }))
    };
    let disassembly = annotate(&local);
    let host = Host::start(&sandbox, &[&game, &debug_file]);

    let mut orbit = over_ssh(&sandbox, &host);
    let outcome = orbit
        .args(hooks)
        .args(["--env", "LEVEL=it's 9", "--", "/run/games/game", "150"])
        .succeeds();
    assert_eq!(
        outcome.stdout,
        format!(
            "uid {}, level it's 9, in {}\n",
            Host::UID,
            host.home().display()
        )
    );
    assert!(
        outcome.stderr.contains("copying Orbit") && host.logins() == 1,
        "{outcome}"
    );
    let remote = sandbox.capture("out.orbitcap");
    let calls = |capture: &TestCapture<'_>| {
        Vec::from_iter(
            capture
                .table("calls")
                .iter()
                .map(|row| (row.text("name").to_owned(), row.int("depth"))),
        )
    };
    assert_eq!((calls(&remote).len(), calls(&remote)), (300, calls(&local)));
    assert_eq!(remote.table("frames").len(), local.table("frames").len());
    for capture in [&local, &remote] {
        assert!(samples_in(capture, "main;step;simulate;scramble") > 0);
    }
    assert_eq!(running(host.home()), []);
    drop(host);
    assert!(!disassembly.is_empty());
    assert_eq!(annotate(&remote), disassembly);
}

#[test]
fn the_binary_is_copied_only_if_it_is_missing_or_differs() {
    require_host!();
    let sandbox = Sandbox::new().unprivileged();
    let host = Host::start(&sandbox, &[]);
    let copies = || {
        over_ssh(&sandbox, &host)
            .args(["--no-fetch", "--", "true"])
            .succeeds()
            .stderr
            .contains("copying")
    };
    assert_eq!([copies(), copies()], [true, false]);
    let [binary] = &deployed(&host)[..] else {
        panic!("{:?}", deployed(&host))
    };
    assert_eq!(binary.metadata().unwrap().mode() & 0o777, 0o700);
    let needed = Command::new("readelf")
        .arg("-d")
        .arg(binary)
        .succeeds()
        .stdout;
    let mut needed = needed.lines().filter(|line| line.contains("(NEEDED)"));
    assert!(needed.all(|line| {
        ["[libc.", "[libm.", "[libgcc_s.", "[ld-linux"]
            .iter()
            .any(|name| line.contains(name))
    }));
    fs::write(binary, "#!/bin/sh\n").unwrap();
    assert!(copies());
}

#[test]
fn a_game_is_started_on_the_targets_own_display_and_ctrl_c_saves_it() {
    require_host!();
    let sandbox = Sandbox::new().unprivileged().graphical(Driver::Debian);
    let host = Host::start(&sandbox, &[]);
    let _desktop = host.as_deck(sandbox.command("sleep").arg("1000")).start();
    let mut orbit = over_ssh(&sandbox, &host);
    orbit
        .args(["--no-fetch", "--", "bash", "-c", "\"$0\" \"$@\"; echo over"])
        .arg(sandbox.sample().get_program())
        .args(["--size", "64x64", "--asteroids", "10"]);
    let mut script = sandbox.command("script");
    host.reach_with(&mut script);
    let mut orbit = on_a_terminal(&orbit, script).start();
    orbit.wait_for_stdout("Ctrl-C stops");
    wait_until("frames to arrive", || {
        sandbox.capture("out.orbitcap").table("frames").len() >= 10
    });
    orbit.send_line("\x03");
    let outcome = orbit.wait();
    assert!(
        outcome.code() == 0 && !outcome.stdout.contains("still running"),
        "{outcome}"
    );
    assert_eq!(sandbox.capture("out.orbitcap").report()["complete"], true);
}

#[test]
fn a_client_that_dies_leaves_nothing_running_but_the_game() {
    require_host!();
    let sandbox = Sandbox::new().unprivileged();
    let (game, host) = (build_game(&sandbox), Host::start(&sandbox, &[]));
    let mut process = host.as_deck(sandbox.command(game).arg("serve")).start();
    process.wait_for_stdout("ready");
    let mut game = Game {
        process,
        questions: 0,
    };
    let mut orbit = over_ssh(&sandbox, &host)
        .args(["--hook", "step", "--pid", &game.pid()])
        .start();
    orbit.wait_for_stderr("Ctrl-C stops");
    assert!(game.is_patched());
    orbit.signal(libc::SIGKILL);
    wait_until("the service and ssh to end", || {
        running(host.home()).is_empty() && running(sandbox.path("host/client")).is_empty()
    });
    assert!(!game.is_patched());
}

#[test]
fn sudo_asks_for_a_password_and_adds_roots_reach_there_and_here() {
    require_host!();
    let sandbox = Sandbox::new().unprivileged();
    let (game, host) = (build_game(&sandbox), Host::start(&sandbox, &[]));
    let mut there = sandbox.command("script");
    host.reach_with(&mut there);
    let here = host.as_deck(&sandbox.command("script"));
    for (script, place, output) in [
        (
            there,
            &["--ssh", "target", "--no-fetch"][..],
            sandbox.path("out.orbitcap"),
        ),
        (here, &[], host.home().join("out.orbitcap")),
    ] {
        let mut orbit = sandbox.orbit();
        orbit
            .args([
                "record",
                "--sudo",
                "--hook",
                "step",
                "--hook-method",
                "uprobes",
                "-o",
            ])
            .arg(&output);
        let mut orbit =
            on_a_terminal(orbit.args(place).arg("--").arg(&game).arg("30"), script).start();
        orbit.wait_for_stdout("for sudo:");
        orbit.send_line("a guess");
        orbit.wait_for_stdout("That password was wrong");
        orbit.send_line(Host::PASSWORD);
        let outcome = orbit.wait();
        assert!(
            outcome.code() == 0 && outcome.stdout.contains(&format!("uid {},", Host::UID)),
            "{outcome}"
        );
        assert!(!outcome.stdout.contains(Host::PASSWORD), "{outcome}");
        assert_ne!(output.metadata().unwrap().uid(), 0);
        let capture = sandbox.capture(&output);
        assert_eq!(calls_of(&capture, "step"), 30);
        assert!(
            !capture
                .table("thread-states")
                .with("state", "sleeping")
                .is_empty()
        );
    }
}

#[test]
fn a_target_that_will_not_do_is_refused_with_the_reason() {
    require_host!();
    let sandbox = Sandbox::new().unprivileged();
    let host = Host::start(&sandbox, &[]);
    let attempt = |destination: &str| {
        let mut orbit = sandbox.orbit();
        host.reach_with(&mut orbit)
            .args([
                "record",
                "-o",
                "out.orbitcap",
                "--ssh",
                destination,
                "--",
                "true",
            ])
            .run()
    };
    assert_refused(
        &attempt("-oProxyCommand=touch${IFS}injected"),
        "begins with `-`",
    );
    assert_refused(&attempt("root@target"), "Permission denied");
    host.fake(
        "getconf",
        "echo a login may print anything >&2; echo glibc 2.17",
    );
    assert_refused(&attempt("target"), "has glibc 2.17");
    host.fake("uname", "echo Linux aarch64");
    assert_refused(&attempt("target"), "is Linux aarch64");
    assert!(
        deployed(&host).is_empty()
            && !sandbox.path("injected").exists()
            && !sandbox.path("out.orbitcap").exists()
    );
}

#[test]
fn a_signal_to_the_whole_process_group_leaves_the_link_up_until_the_capture_is_whole() {
    require_host!();
    let sandbox = Sandbox::new().unprivileged();
    let (game, host) = (build_game(&sandbox), Host::start(&sandbox, &[]));
    for signal in ["-TERM", "-HUP"] {
        let mut orbit = over_ssh(&sandbox, &host);
        let mut orbit = orbit
            .args(["--no-fetch", "--"])
            .arg(&game)
            .arg("1000000")
            .start();
        orbit.wait_for_stdout("uid");
        Command::new("sh")
            .args(["-c", &format!("kill {signal} -{}", orbit.pid())])
            .succeeds();
        assert_eq!(orbit.wait().code(), 0);
        assert_eq!(sandbox.capture("out.orbitcap").report()["complete"], true);
        assert_eq!(running(&game), []);
    }
}

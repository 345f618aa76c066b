//! Finding, handing over and draining rings, with faults on either side.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use orbit_capture::Ending;
use orbit_tests::{Outcome, has_program, is_root, require};

use crate::*;

/// A puppet that has loaded the back end itself, so that attaching to it needs no `ptrace`.
fn ready_puppet(sandbox: &Sandbox) -> Running {
    let library = sandbox.built("orbit-instrument", "libOrbitInstrument.so");
    let mut game = sandbox
        .command(puppet(sandbox))
        .env("ORBIT_INSTRUMENT_LIBRARY", library)
        .start();
    game.wait_for_stdout("ready");
    game
}

fn ring_of(game: &Running) -> File {
    File::options().write(true).open(game.ring()).unwrap()
}

fn refused(sandbox: &Sandbox, pid: u32) -> Outcome {
    let outcome = sandbox
        .orbit()
        .args(["record", "-o", "refused", "--pid", &pid.to_string()])
        .run();
    assert_eq!(outcome.code(), 2, "{}", outcome.stderr);
    assert!(!sandbox.path("refused").exists());
    outcome
}

#[test]
fn a_second_recorder_is_refused_and_a_killed_one_makes_way() {
    let sandbox = Sandbox::new().unprivileged();
    let mut game = ready_puppet(&sandbox);
    let mut first = attach(&sandbox, &game, "first");
    let warning = first.wait_for_stderr("ENABLE_ORBIT_VULKAN_LAYER=1");
    let message = refused(&sandbox, game.pid()).stderr;
    assert!(
        message.contains(&format!(
            "already being recorded, by process {}",
            first.pid()
        )),
        "{message} {warning}"
    );

    tell(&mut game, "start=hangs");
    wait_until("the open scope to be saved", || {
        !scopes(&sandbox.capture("first")).is_empty()
    });
    first.signal(libc::SIGKILL);
    tell(&mut game, "await-idle");
    let saved = spans(&sandbox.capture("first"), TrackKind::Calls);
    assert_eq!(
        (saved.len(), named(&saved, "hangs").call.ending),
        (1, Ending::Unfinished)
    );

    let mut next = attach(&sandbox, &game, "next");
    tell(&mut game, "scope=again");
    game.close_stdin();
    assert_eq!((game.wait().code(), next.wait().code()), (0, 0));
    assert_eq!(scopes(&sandbox.capture("next")), owned(&[("again", 0)]));
}

#[test]
fn a_ring_of_another_version_is_refused_with_the_remedy() {
    let sandbox = Sandbox::new();
    let mut game = ready_puppet(&sandbox);
    ring_of(&game)
        .write_all_at(&999_u32.to_ne_bytes(), 8)
        .unwrap();
    let message = refused(&sandbox, game.pid()).stderr;
    assert!(
        message.contains("another version") && message.contains("orbit install"),
        "{message}"
    );
    tell(&mut game, "scope=unharmed");
}

#[test]
fn a_missing_process_and_another_users_are_refused() {
    let sandbox = Sandbox::new().unprivileged();
    let message = refused(&sandbox, 4_194_304).stderr;
    assert!(message.contains("no process 4194304"), "{message}");

    require!(is_root(), "starting a process of another user needs root");
    let roots = Sandbox::new();
    let message = refused(&sandbox, ready_puppet(&roots).pid()).stderr;
    assert!(message.contains("sudo"), "{message}");
}

#[test]
fn a_killed_game_leaves_all_that_it_wrote_even_to_a_stopped_recorder() {
    let sandbox = Sandbox::new();
    let mut shell = sandbox.command("sh");
    shell.args([
        "-c",
        r#"echo ready; read go; "$0" scope=whole start=cut die; echo "done go""#,
    ]);
    shell.arg(puppet(&sandbox));
    let mut recorder = sandbox
        .record_command(&sandbox.path("killed"), &NO_SAMPLES, &shell)
        .start();
    recorder.wait_for_stdout("ready");
    recorder.signal(libc::SIGSTOP);
    tell(&mut recorder, "go");
    let gone_by = orbit_tests::monotonic_ns() as u64;
    recorder.signal(libc::SIGCONT);
    assert_eq!(recorder.wait().code(), 0);

    let calls = spans(&sandbox.capture("killed"), TrackKind::Calls);
    let endings: Vec<_> = calls
        .iter()
        .map(|span| (&*span.name, span.call.ending))
        .collect();
    assert_eq!(
        endings,
        [("whole", Ending::Returned), ("cut", Ending::Unfinished)]
    );
    assert!(calls[1].call.end < gone_by + 1_000_000);
}

#[test]
fn a_game_is_unharmed_by_a_missing_recorder_and_by_tight_limits() {
    let sandbox = Sandbox::new();
    let game = puppet(&sandbox);
    let mut orphan = sandbox.command(&game);
    orphan.env(
        "ORBIT_INSTRUMENT_LIBRARY",
        sandbox.built("orbit-instrument", "libOrbitInstrument.so"),
    );
    orphan.env(
        "ORBIT_RECORDER",
        format!("orbit-test-{}-gone:token:0", std::process::id()),
    );
    orphan
        .args(["await-recorder", "flood=10000", "await-idle"])
        .succeeds();

    // A limit on file size leaves no room for a ring.
    for (limit, recorded) in [
        ("ulimit -f 100", 0),
        ("ulimit -v 400000", 2),
        ("exec <&-", 2),
    ] {
        let mut shell = sandbox.command("sh");
        shell
            .args([
                "-c",
                &format!(r#"{limit}; exec "$0" close-files scope=a fork"#),
            ])
            .arg(&game);
        assert_eq!(
            scopes(&sandbox.record(&NO_SAMPLES, &shell)).len(),
            recorded,
            "{limit}"
        );
    }
}

#[test]
fn a_game_that_writes_over_its_ring_harms_neither_side() {
    let sandbox = Sandbox::new();
    let mut game = ready_puppet(&sandbox);
    let ring = ring_of(&game);
    let began = orbit_tests::monotonic_ns();
    let mut recorder = attach(&sandbox, &game, "scribbled");
    let mut random = fastrand::Rng::with_seed(5);
    tell(&mut game, "scope=before");
    wait_until("the first scope to be saved", || {
        !scopes(&sandbox.capture("scribbled")).is_empty()
    });
    for round in 0..30 {
        recorder.signal(libc::SIGSTOP);
        (0..20).for_each(|_| game.send_line("scope=x"));
        tell(&mut game, &format!("scope={round}"));
        // The control page, the first lane's header, and its latest records.
        let records = (192 << 10) + round * 21 * 40;
        for area in [64..208, 4096..4240, records..records + 21 * 40]
            .into_iter()
            .skip(random.usize(..3))
        {
            ring.write_all_at(&random.u64(..).to_ne_bytes(), random.u64(area) & !7)
                .unwrap();
        }
        recorder.signal(libc::SIGCONT);
        tell(&mut game, "await-recorder");
    }
    game.close_stdin();
    assert_eq!(game.wait().code(), 0);
    let recorder = recorder.wait();
    assert!(
        recorder.code() == 0 && !recorder.stderr.contains("internal error"),
        "{}",
        recorder.stderr
    );

    let capture = sandbox.capture("scribbled");
    assert_eq!(scopes(&capture)[0].0, "before");
    assert_ne!(lost_scopes(&capture), 0);
    let during = began..orbit_tests::monotonic_ns();
    let calls = spans(&capture, TrackKind::Calls);
    assert!(
        calls
            .iter()
            .all(|span| during.contains(&(span.call.end as _)))
    );
}

#[test]
fn a_program_without_the_network_may_exit_at_once() {
    require!(has_program("bwrap"), "bubblewrap is not installed");
    let sandbox = Sandbox::new().unprivileged();
    let mut bwrap = sandbox.command("bwrap");
    bwrap.args(["--unshare-user", "--unshare-net", "--ro-bind", "/", "/"]);
    let capture = sandbox.record(&NO_SAMPLES, bwrap.arg(puppet(&sandbox)).arg("scope=brief"));
    assert_eq!(scopes(&capture).len(), 1, "{}", capture.outcome());
}

#[test]
fn threads_in_a_container_get_their_ids_outside_it() {
    require!(has_program("bwrap"), "bubblewrap is not installed");
    let sandbox = Sandbox::new().unprivileged();
    let game = puppet(&sandbox);
    // With neither the network nor the socket's file, the recorder is out of reach.
    let remove_socket = r#"rm "${ORBIT_RECORDER##*:}"; exec "$0""#;
    for (output, namespaces, script) in [
        ("shared", "--unshare-pid", r#"exec "$0""#),
        ("offline", "--unshare-all", r#"exec "$0""#),
        ("cut-off", "--unshare-all", remove_socket),
    ] {
        let mut bwrap = sandbox.command("bwrap");
        bwrap
            .args([
                namespaces,
                "--unshare-user",
                "--die-with-parent",
                "--dev-bind",
                "/",
                "/",
            ])
            .args(["sh", "-c", script])
            .arg(&game);
        let mut recorder = sandbox
            .record_command(&sandbox.path(output), &NO_SAMPLES, &bwrap)
            .start();
        recorder.wait_for_stdout("ready");
        tell(&mut recorder, "scope=main");
        tell(&mut recorder, "resident");
        let capture = sandbox.capture(output);
        wait_until("both scopes to be saved", || {
            capture.path().exists() && scopes(&capture).len() == 2
        });

        let tids = capture.table("calls").ints("tid");
        let name = fs::read_to_string(format!("/proc/{}/task/{}/comm", tids[0], tids[1])).unwrap();
        assert_eq!(name, "resident\n");
        assert_eq!(
            fs::read_link(format!("/proc/{}/exe", tids[0])).unwrap(),
            game
        );
        recorder.close_stdin();
        let recorder = recorder.wait();
        assert_eq!(recorder.code(), 0);
        let text = recorder.stderr + &capture.text_report();
        assert_eq!(
            text.contains("could not connect"),
            output == "cut-off",
            "{text}"
        );
    }
}

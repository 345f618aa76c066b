//! Links that drop, die or crawl, and services that are stopped or killed. `ORBIT_FAULT_ROUNDS` makes it
//! longer.

use std::thread::sleep;
use std::time::Duration;

use orbit_tests::wait_until;

use orbit_tests::fault_rounds;

use super::proxy::Proxy;
use super::*;

fn hook(sandbox: &Sandbox, connection: [String; 4], game: &Game, name: &str) -> Running {
    let mut orbit = sandbox.orbit();
    orbit.args([
        "record",
        "--hook",
        "step",
        "--hook-method",
        "user-space",
        "--pid",
        &game.pid(),
        "-o",
        name,
    ]);
    orbit.args(connection).start()
}

/// Records a little, to the end and with hooks.
fn assert_usable(sandbox: &Sandbox, service: &TestService, game: &mut Game) {
    let mut orbit = hook(sandbox, service.options(), game, "last");
    orbit.wait_for_stderr("Ctrl-C stops");
    assert!(game.is_patched());
    wait_until("calls to arrive", || {
        calls_of(&sandbox.capture("last"), "step") > 0
    });
    orbit.signal(libc::SIGINT);
    assert_eq!(orbit.wait().code(), 0);
    assert_eq!(sandbox.capture("last").report()["complete"], true);
    assert!(!game.is_patched());
}

#[test]
fn a_link_cut_at_any_moment_harms_neither_game_nor_service_nor_file() {
    let (sandbox, mut rng) = (Sandbox::new().unprivileged(), fastrand::Rng::with_seed(9));
    let (service, mut game) = (TestService::start(&sandbox), Game::start(&sandbox));
    let mut with_events = 0;
    for round in 0..fault_rounds(50) {
        let (proxy, name) = (Proxy::to(service.port), format!("{round}.orbitcap"));
        let mut orbit = hook(&sandbox, service.options_through(proxy.port), &game, &name);
        // Half fall in the start-up, and half in the recording, however slow the machine is.
        if round % 2 == 1 {
            orbit.wait_for_stderr("Ctrl-C stops");
        }
        sleep(Duration::from_millis(
            rng.u64(..if round % 2 == 1 { 700 } else { 150 }),
        ));
        if rng.u8(..4) == 0 {
            orbit.signal(libc::SIGKILL);
            orbit.wait();
        } else {
            drop(proxy);
            let outcome = orbit.wait();
            let is_told = ["was lost", "cannot connect"]
                .iter()
                .any(|words| outcome.stderr.contains(words));
            assert!(outcome.code() == 2 && is_told, "{outcome}");
        }
        wait_until("the hooks to go", || !game.is_patched());
        if sandbox.path(&name).exists() {
            let report = sandbox.capture(&name).report();
            assert_eq!(report["complete"], false);
            assert!(
                report["losses"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|it| it["source"] != "file")
            );
            with_events += usize::from(report["events"] != 0);
        }
    }
    assert!(with_events > 0);
    assert_usable(&sandbox, &service, &mut game);
    assert!(!service.process.stderr().contains("panicked"));
}

#[test]
fn a_link_that_falls_silent_is_given_up_at_both_ends() {
    let sandbox = Sandbox::new().unprivileged();
    let (service, mut game) = (TestService::start(&sandbox), Game::start(&sandbox));
    let proxy = Proxy::to(service.port);
    let mut orbit = hook(&sandbox, service.options_through(proxy.port), &game, "out");
    orbit.wait_for_stderr("Ctrl-C stops");
    wait_until("calls to arrive", || {
        calls_of(&sandbox.capture("out"), "step") > 0
    });
    proxy.fall_silent();
    assert_refused(&orbit.wait(), "nothing arrived");
    wait_until("the hooks to go", || !game.is_patched());
    assert!(
        sandbox
            .capture("out")
            .text_report()
            .contains("the capture ends early")
    );
}

#[test]
fn a_slow_link_drops_and_counts_and_the_game_does_not_wait() {
    let sandbox = Sandbox::new().unprivileged();
    let (service, game) = (
        TestService::start(&sandbox),
        Program::new("service/flood.c").build(&sandbox),
    );
    let proxy = Proxy::to(service.port);
    let mut orbit = sandbox.orbit();
    orbit
        .args(["record", "-o", "out"])
        .args(orbit_tests::LAYER_ONLY);
    let mut orbit = orbit
        .args(service.options_through(proxy.port))
        .arg("--")
        .arg(game)
        .arg("10")
        .start();
    orbit.wait_for_stderr("Ctrl-C stops");
    proxy.set_slow(true);
    wait_until("the game to finish", || sandbox.path("flooded").exists());
    proxy.set_slow(false);
    let outcome = orbit.wait();
    assert_eq!(outcome.code(), 0, "{outcome}");

    let capture = sandbox.capture("out");
    let (report, made) = (
        capture.report(),
        outcome.stdout.trim().parse::<u64>().unwrap(),
    );
    let losses = report["losses"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["source"] == "link");
    let dropped: u64 = losses.map(|it| it["count"].as_u64().unwrap()).sum();
    assert!(dropped > 0 && report["complete"] == true, "{outcome}");
    let accounted = capture.table("counters").len() as u64 + dropped;
    // The dropped events include the game's few turns on a core, and a busy machine loses some elsewhere.
    let lost_elsewhere = report["lost_events"].as_u64().unwrap() - dropped;
    assert!(
        (made.saturating_sub(lost_elsewhere)..made + made / 10).contains(&accounted),
        "{made} were made, and {accounted} seen or dropped"
    );
}

#[test]
fn a_service_that_is_stopped_takes_its_hooks_out_and_closes_the_capture() {
    let sandbox = Sandbox::new().unprivileged();
    let (mut service, mut game) = (TestService::start(&sandbox), Game::start(&sandbox));
    let mut orbit = hook(&sandbox, service.options(), &game, "out");
    orbit.wait_for_stderr("Ctrl-C stops");
    service.process.signal(libc::SIGTERM);
    assert_eq!(service.process.wait().code(), 0);
    assert!(!game.is_patched());
    assert_refused(&orbit.wait(), "the service was stopped");
    assert_eq!(sandbox.capture("out").report()["complete"], true);
}

#[test]
fn a_service_killed_at_any_moment_harms_neither_the_game_nor_the_file() {
    let (sandbox, mut rng) = (Sandbox::new().unprivileged(), fastrand::Rng::with_seed(11));
    let mut game = Game::start(&sandbox);
    for round in 0..fault_rounds(8) {
        let (mut service, name) = (TestService::start(&sandbox), format!("{round}.orbitcap"));
        let mut orbit = hook(&sandbox, service.options(), &game, &name);
        sleep(Duration::from_millis(
            rng.u64(..if round % 2 == 1 { 800 } else { 150 }),
        ));
        service.process.signal(libc::SIGKILL);
        assert_eq!(orbit.wait().code(), 2, "round {round}");
        game.is_patched();
        if sandbox.path(&name).exists() {
            assert_eq!(sandbox.capture(&name).report()["complete"], false);
        }
    }
    assert_usable(&sandbox, &TestService::start(&sandbox), &mut game);
}

#[test]
fn a_second_signal_does_not_wait_for_a_dead_link() {
    let sandbox = Sandbox::new().unprivileged();
    let (service, game) = (TestService::start(&sandbox), Game::start(&sandbox));
    let proxy = Proxy::to(service.port);
    let mut orbit = hook(&sandbox, service.options_through(proxy.port), &game, "out");
    orbit.wait_for_stderr("Ctrl-C stops");
    proxy.fall_silent();
    orbit.signal(libc::SIGINT);
    orbit.wait_for_stderr("waiting for the rest");
    orbit.signal(libc::SIGINT);
    assert_refused(&orbit.wait(), "the connection was closed");
    assert_eq!(sandbox.capture("out").report()["complete"], false);
}

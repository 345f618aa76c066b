use orbit_tests::{is_root, require, wait_until};

use super::*;

/// No options, and those that lead through `service`.
fn routes(service: &TestService) -> [Vec<String>; 2] {
    [Vec::new(), service.options().into()]
}

#[test]
fn after_a_duration_the_capture_is_saved_and_the_game_is_waited_for() {
    let sandbox = Sandbox::new().unprivileged();
    let service = TestService::start(&sandbox);
    let game = [
        "--",
        "sh",
        "-c",
        "until rm finish 2>/dev/null; do sleep 0.05; done; echo saved; exit 7",
    ];
    for route in routes(&service) {
        let start = || {
            let mut orbit = record(&sandbox, &["-o", "cap", "--duration", "50ms"])
                .args(&route)
                .args(game)
                .start();
            orbit.wait_for_stderr("Orbit waits for it");
            assert_eq!(sandbox.capture("cap").report()["complete"], true);
            orbit
        };
        let mut orbit = start();
        fs::write(sandbox.path("finish"), "").unwrap();
        let outcome = orbit.wait();
        assert_eq!((outcome.code(), &*outcome.stdout), (7, "saved\n"));

        let mut orbit = start();
        orbit.signal(libc::SIGTERM);
        let outcome = orbit.wait();
        assert!(
            outcome.code() == 0 && !outcome.stderr.contains("still running"),
            "{outcome}"
        );
    }
}

#[test]
fn quit_ends_the_program_and_says_so_and_also_a_game_that_its_launcher_has_left_behind() {
    let sandbox = Sandbox::new().unprivileged();
    let service = TestService::start(&sandbox);
    let game = "trap 'touch saved; exit' TERM; touch ready; while :; do sleep 0.05; done";
    let launcher = "sh -c \"$0\" & until rm ready 2>/dev/null; do sleep 0.05; done";
    for route in routes(&service) {
        let mut orbit = record(&sandbox, &["-o", "cap", "--duration", "50ms", "--quit"]);
        let outcome = orbit.args(&route).args(["--", "sleep", "1000"]).succeeds();
        let has_ended_it =
            outcome.stderr.contains("as --quit asks") && !outcome.stderr.contains("still running");
        assert!(has_ended_it, "{outcome}");
        assert_eq!(sandbox.capture("cap").report()["complete"], true);

        // The guard stays, since dropping it would kill the game before it has saved.
        let mut orbit = record(&sandbox, &["-o", "cap", "--quit"])
            .args(route)
            .args(["--", "sh", "-c", launcher, game])
            .start();
        assert_eq!(orbit.wait().code(), 0);
        wait_until("the game to save", || {
            fs::remove_file(sandbox.path("saved")).is_ok()
        });
    }
    assert_eq!(record(&sandbox, &["--quit", "--pid", "1"]).run().code(), 2);
}

/// Prints what it has inherited.
const INSPECTOR: [&str; 5] = [
    "grep",
    "-hE",
    "^(Umask|SigIgn|SigBlk|Max)",
    "/proc/self/status",
    "/proc/self/limits",
];

/// `command`, started by a user who has changed all that a program inherits.
fn with_habits(sandbox: &Sandbox, command: &Command) -> Command {
    let script = "umask 027; ulimit -S -n 777; ulimit -S -s 4000; \
                  exec env --ignore-signal=INT,PIPE,TERM,USR1,XFSZ,CHLD --block-signal=USR2 \"$@\" 7</dev/null <&-";
    let mut shell = sandbox.command("sh");
    shell
        .args(["-c", script, "sh"])
        .arg(command.get_program())
        .args(command.get_args());
    shell
}

/// A service whose own umask, limits, signals and descriptors are nobody's wish for a game.
fn strict_service(sandbox: &Sandbox, arguments: &[&str]) -> TestService {
    let script = "umask 077; ulimit -S -n 333; trap '' HUP QUIT; exec \"$@\" 8</dev/null";
    let mut shell = Command::new("sh");
    shell
        .args(["-c", script, "sh"])
        .arg(sandbox.orbit().get_program())
        .arg("serve")
        .args(arguments);
    TestService::run(
        shell.env("XDG_CACHE_HOME", sandbox.home().join(".cache")),
        sandbox,
    )
}

#[test]
fn the_game_inherits_the_users_signals_umask_and_limits() {
    let sandbox = Sandbox::new();
    let service = strict_service(&sandbox, &[]);
    let mut alone = sandbox.command(INSPECTOR[0]);
    let expected = with_habits(&sandbox, alone.args(&INSPECTOR[1..]))
        .succeeds()
        .stdout;
    assert!(
        expected.contains("0027") && expected.contains("777"),
        "{expected}"
    );
    for route in routes(&service) {
        let mut orbit = sandbox.orbit();
        orbit
            .args(["record", "-o", "cap"])
            .args(route)
            .arg("--")
            .args(INSPECTOR);
        assert_eq!(with_habits(&sandbox, &orbit).succeeds().stdout, expected);
    }
    let plain = record(&sandbox, &["-o", "cap", "--"])
        .args(INSPECTOR)
        .succeeds();
    assert_eq!(plain.stdout, alone.succeeds().stdout);
}

#[test]
fn the_game_gets_the_users_descriptors_and_none_of_orbits_or_the_services() {
    let sandbox = Sandbox::new();
    let service = strict_service(&sandbox, &[]);
    let script =
        "for n in $(seq 0 99); do [ ! -e /proc/$$/fd/$n ] || printf '%s ' $n; done; exit 3";
    let alone = with_habits(&sandbox, sandbox.command("sh").args(["-c", script]))
        .run()
        .stdout;
    assert!(
        alone.starts_with("1 2 ") && alone.contains(" 7 "),
        "{alone}"
    );
    for (route, expected) in routes(&service).into_iter().zip([&alone, "0 1 2 "]) {
        let mut orbit = record(&sandbox, &["-o", "cap"]);
        let outcome =
            with_habits(&sandbox, orbit.args(route).args(["--", "sh", "-c", script])).run();
        assert_eq!((outcome.code(), &*outcome.stdout), (3, expected));
    }
}

#[test]
fn for_a_client_on_another_machine_the_game_does_not_inherit_from_the_service() {
    require!(
        is_root(),
        "a mount namespace stands in for the other machine"
    );
    let sandbox = Sandbox::new().unprivileged();
    let service = strict_service(&sandbox, &["--for", "nobody"]);
    let mut orbit = record(&sandbox, &["-o", "/dev/null", "--no-fetch"]);
    orbit.args(service.options()).arg("--").args(INSPECTOR);
    let mut elsewhere = Command::new("unshare");
    elsewhere
        .env("HOME", sandbox.home())
        .arg("--mount")
        .arg(orbit.get_program())
        .args(orbit.get_args());
    let inherited = elsewhere.succeeds().stdout;
    let is_services = ["Umask:\t0077", " 333 "]
        .iter()
        .any(|it| inherited.contains(it));
    let ignored = inherited
        .lines()
        .find_map(|it| it.strip_prefix("SigIgn:\t"));
    // Only the standard signals count. The C library has uses of its own for the next two.
    assert!(
        !is_services && ignored.unwrap().ends_with("0000000"),
        "{inherited}"
    );
}

//! Hooks go into a running game and come out again, and it never notices.

use orbit_tests::{Program, Running, wait_until};

use super::*;

with_each_method!(
    calls_are_exact_and_the_code_is_restored,
    the_game_outlives_a_killed_collector,
    a_call_that_outlasts_the_recording_returns,
    a_library_that_loads_later_is_hooked,
    hooking_over_and_over_is_harmless,
);

/// `tests/programs/hooks/busy.cpp`, running.
struct BusyGame {
    process: Running,
    commands: usize,
}

impl BusyGame {
    fn start(sandbox: &Sandbox) -> Self {
        let mut process = sandbox
            .command(Program::new("hooks/busy.cpp").build(sandbox))
            .start();
        process.wait_for_stdout("ready");
        Self {
            process,
            commands: 0,
        }
    }

    fn command(&mut self, line: &str) {
        self.process.send_line(line);
        self.commands += 1;
        self.process
            .wait_for_stdout(&format!("done {},", self.commands));
    }

    /// Checks that it still computes the right results, with its own code.
    fn finish(mut self) {
        self.command("steps");
        self.process.close_stdin();
        let outcome = self.process.wait();
        assert!(
            outcome.status.success() && outcome.stdout.ends_with("original\n"),
            "{}{}",
            outcome.status,
            outcome.stdout
        );
    }
}

fn attach_command(sandbox: &Sandbox, pid: u32, options: &[&str], name: &str) -> Command {
    let mut command = sandbox.orbit();
    command
        .args(["record", "--pid", &pid.to_string(), "-o", name])
        .args(options);
    command
}

/// Returns once the hooks are in.
pub(crate) fn attach(sandbox: &Sandbox, pid: u32, options: &[&str], name: &str) -> Running {
    let mut recorder = attach_command(sandbox, pid, options, name).start();
    wait_until("the recording to start", || {
        sandbox.path(name).exists() || !recorder.is_running()
    });
    assert!(recorder.is_running(), "{}", recorder.stderr());
    recorder
}

/// Returns what the recorder said.
fn stop(mut recorder: Running) -> String {
    recorder.signal(libc::SIGINT);
    let outcome = recorder.wait();
    assert_eq!(outcome.code(), 0, "{}", outcome.stderr);
    outcome.stderr
}

fn calls_are_exact_and_the_code_is_restored(method: &str) {
    let sandbox = sandbox_for(method);
    let mut game = BusyGame::start(&sandbox);
    let recorder = attach(
        &sandbox,
        game.process.pid(),
        &options(method, &["h_step", "h_copy", "h_load"]),
        "a",
    );
    game.command("steps");
    // A signal handler has held this thread inside the patched bytes all along.
    game.command("resume");
    stop(recorder);
    game.finish();
    assert_eq!(
        hooked_calls(&sandbox.capture("a"))
            .with("name", "h_step")
            .len(),
        1000
    );
}

fn the_game_outlives_a_killed_collector(method: &str) {
    let sandbox = sandbox_for(method);
    let mut game = BusyGame::start(&sandbox);
    let mut recorder = attach(
        &sandbox,
        game.process.pid(),
        &options(method, &["h_*"]),
        "killed",
    );
    recorder.signal(libc::SIGKILL);
    recorder.wait();
    game.command("steps");

    // The next one takes out what the dead one left, and records only its own hook.
    let recorder = attach(
        &sandbox,
        game.process.pid(),
        &options(method, &["h_step"]),
        "a",
    );
    game.command("steps");
    stop(recorder);
    game.finish();
    assert_eq!(
        counts(&sandbox.capture("a")),
        CallCounts::from([(("h_step".into(), 0), 1000)])
    );
}

fn a_call_that_outlasts_the_recording_returns(method: &str) {
    let sandbox = sandbox_for(method);
    let mut game = BusyGame::start(&sandbox);
    let recorder = attach(
        &sandbox,
        game.process.pid(),
        &options(method, &["h_wait"]),
        "a",
    );
    game.process.send_line("wait");
    game.process.wait_for_stdout("waiting");
    stop(recorder);
    game.command("");
    game.finish();
    assert_eq!(
        hooked_calls(&sandbox.capture("a")).texts("name"),
        ["h_wait"]
    );
}

fn a_library_that_loads_later_is_hooked(method: &str) {
    let sandbox = sandbox_for(method);
    let plugin = Program::new("hooks/plugin.c")
        .args(["-shared", "-fPIC"])
        .name("libplugin.so.1.2")
        .build(&sandbox);
    let mut host = sandbox
        .command(Program::new("hooks/host.c").build(&sandbox))
        .arg(plugin)
        .start();
    host.wait_for_stdout("ready");
    let mut recorder = attach(
        &sandbox,
        host.pid(),
        &options(method, &["libplugin.so!plugin_tick"]),
        "a",
    );
    host.send_line("");
    let expected = truth(&host.wait().stdout);
    assert_eq!(recorder.wait().code(), 0);
    assert_eq!(counts(&sandbox.capture("a")), expected);
}

/// The kernel takes a quarter of a second to remove probes, so they get fewer rounds by default.
fn hooking_over_and_over_is_harmless(method: &str) {
    let asked = std::env::var("ORBIT_TEST_HOOK_ROUNDS")
        .ok()
        .and_then(|rounds| rounds.parse().ok());
    let rounds = asked.unwrap_or(if method == "uprobes" { 10 } else { 200 });
    let sandbox = sandbox_for(method);
    let mut game = BusyGame::start(&sandbox);
    let pid = game.process.pid();
    let mut options = options(
        method,
        &["h_work", "h_scale", "h_throw_if_odd", "h_copy", "h_load"],
    );
    options.extend(["--duration", "1ms", "--no-page-faults"]);
    for round in 0..rounds {
        let outcome = attach_command(&sandbox, pid, &options, "a").succeeds();
        assert!(
            !outcome.stderr.contains("cannot hook"),
            "round {round}: {}",
            outcome.stderr
        );
    }
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let arenas = maps
        .lines()
        .filter(|line| line.contains("r-xp") && line.trim_end().ends_with(" 0"));
    assert!(arenas.count() <= 3, "{maps}");
    game.command("resume");
    game.finish();
}

#[test]
fn waits_in_progress_end_when_they_would_have() {
    const TIMEOUT_MS: u64 = 4000;
    let sandbox = sandbox_for("user-space");
    let program = Program::new("hooks/timeouts.c").build(&sandbox);
    let mut game = sandbox.command(program).start();
    game.wait_for_stdout("ready");
    let options = options("user-space", &["h_milliseconds"]);
    let said = stop(attach(&sandbox, game.pid(), &options, "a"));
    assert!(!said.contains("hook"), "{said}");
    game.close_stdin();

    // A timeout that began again when Orbit came would be half as long again. The kernel itself may
    // end a socket's up to an eighth late.
    let expected = TIMEOUT_MS..TIMEOUT_MS * 11 / 8;
    let stdout = game.wait().stdout;
    let waits = Vec::from_iter(stdout.lines().filter_map(|line| line.split_once(' ')));
    let is_right = |took: &str| took.parse().is_ok_and(|took: u64| expected.contains(&took));
    assert!(
        waits.len() >= 44 && waits.iter().all(|(_, took)| is_right(took)),
        "{stdout}"
    );
}

#[test]
fn no_uprobe_goes_onto_the_jump_that_a_killed_collector_left() {
    orbit_tests::require!(orbit_tests::is_root(), "uprobes need root");
    let sandbox = Sandbox::new();
    let mut game = BusyGame::start(&sandbox);
    let pid = game.process.pid();
    let mut killed = attach(&sandbox, pid, &options("user-space", &["h_step"]), "killed");
    killed.signal(libc::SIGKILL);
    killed.wait();
    let recorder = attach(&sandbox, pid, &options("uprobes", &["h_step"]), "a");
    game.command("steps");
    assert_says(&stop(recorder), "another tool has patched it");
}

/// Whichever step it is killed in, a thread that it had borrowed finds its own way back.
#[test]
fn a_collector_may_die_while_it_injects() {
    let sandbox = sandbox_for("user-space");
    let program = Program::new("hooks/busy.cpp").build(&sandbox);
    for round in 0..12 {
        // A collector that dies just as it stops a thread cannot send that back into its wait.
        let mut command = sandbox.command(&program);
        let mut game = BusyGame {
            process: command.env("MAY_BE_INTERRUPTED", "1").start(),
            commands: 0,
        };
        game.process.wait_for_stdout("ready");
        let pid = game.process.pid();
        let mut recorder = attach_command(
            &sandbox,
            pid,
            &options("user-space", &["h_work"]),
            &round.to_string(),
        )
        .start();
        let has_library = || {
            let mut descriptors = std::fs::read_dir(format!("/proc/{pid}/fd"))
                .unwrap()
                .flatten();
            descriptors.any(|fd| {
                std::fs::read_link(fd.path())
                    .is_ok_and(|to| to.to_string_lossy().contains("libOrbit"))
            })
        };
        while !has_library() {
            assert!(recorder.is_running(), "{}", recorder.stderr());
            std::thread::yield_now();
        }
        std::thread::sleep(std::time::Duration::from_micros(round * round * 100));
        recorder.signal(libc::SIGKILL);
        recorder.wait();
        game.command("resume");
        game.finish();
    }
}

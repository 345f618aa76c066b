//! `orbit serve` and its clients, against programs that say what they did.

mod access;
mod link;
mod proxy;
mod recording;
mod ssh;
mod window;
mod wire;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use orbit_tests::{Outcome, Program, Run, Running, Sandbox, TestCapture, TestService};

/// `tests/programs/service/game.c`.
fn build_game(sandbox: &Sandbox) -> PathBuf {
    Program::new("service/game.c")
        .args(["-Wl,--build-id"])
        .build(sandbox)
}

/// Strips the game, and returns its debug file.
fn split_debug_file(sandbox: &Sandbox) -> PathBuf {
    let script = "objcopy --only-keep-debug game game.debug && objcopy --strip-all --add-gnu-debuglink=game.debug game";
    Command::new("sh")
        .args(["-c", script])
        .current_dir(sandbox.path(""))
        .succeeds();
    sandbox.path("game.debug")
}

/// The game, running until its input ends.
struct Game {
    process: Running,
    questions: usize,
}

impl Game {
    fn start(sandbox: &Sandbox) -> Self {
        let mut process = sandbox.command(build_game(sandbox)).arg("serve").start();
        process.wait_for_stdout("ready");
        Self {
            process,
            questions: 0,
        }
    }

    fn pid(&self) -> String {
        self.process.pid().to_string()
    }

    /// It fails the test if the game has died or hangs.
    fn is_patched(&mut self) -> bool {
        self.process.send_line("");
        self.questions += 1;
        self.process
            .wait_for_stdout(&format!("answer {} ", self.questions))
            .ends_with("patched\n")
    }
}

/// `orbit record -o out.orbitcap` through the service.
fn record(sandbox: &Sandbox, service: &TestService) -> Command {
    let mut orbit = sandbox.orbit();
    orbit
        .args(["record", "-o", "out.orbitcap"])
        .args(service.options());
    orbit
}

/// The user and the command line of each process whose command line has `text`.
fn running(text: impl AsRef<Path>) -> Vec<(u32, String)> {
    let describe = |entry: fs::DirEntry| {
        let line =
            String::from_utf8_lossy(&fs::read(entry.path().join("cmdline")).ok()?).into_owned();
        line.contains(text.as_ref().to_str()?)
            .then_some((entry.metadata().ok()?.uid(), line))
    };
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(describe)
        .collect()
}

fn calls_of(capture: &TestCapture<'_>, function: &str) -> usize {
    capture.table("calls").with("name", function).len()
}

/// How many samples have these frames, given from the root inwards.
fn samples_in(capture: &TestCapture<'_>, frames: &str) -> usize {
    capture
        .table("samples")
        .iter()
        .filter(|row| row.text("stack").contains(frames))
        .count()
}

#[track_caller]
fn assert_refused(outcome: &Outcome, reason: &str) {
    assert!(
        outcome.code() == 2 && outcome.stderr.contains(reason),
        "no {reason:?} from {outcome}"
    );
}

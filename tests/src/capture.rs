//! Makes captures with `orbit record`, and reads them with `orbit export` and `orbit report`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value;

use crate::{Outcome, Run, Sandbox, Table};

/// Options of `record` that leave the Vulkan layer as the only source.
pub const LAYER_ONLY: [&str; 3] = ["--frequency", "0", "--no-thread-states"];

impl Sandbox {
    /// `orbit record -o OUTPUT OPTIONS -- GAME`, with the environment that `game` was given.
    pub fn record_command(&self, output: &Path, options: &[&str], game: &Command) -> Command {
        let mut orbit = self.orbit();
        orbit.args(["record", "-o"]).arg(output).args(options);
        orbit.arg("--").arg(game.get_program());
        orbit.args(game.get_args());
        for (name, value) in game.get_envs() {
            match value {
                Some(value) => orbit.env(name, value),
                None => orbit.env_remove(name),
            };
        }
        orbit
    }

    /// Records `game` to its end, and asserts that it exits with status 0.
    #[track_caller]
    pub fn record(&self, options: &[&str], game: &Command) -> TestCapture<'_> {
        static RECORDINGS: AtomicU32 = AtomicU32::new(0);
        let number = RECORDINGS.fetch_add(1, Ordering::Relaxed);
        let mut capture = self.capture(format!("recording-{number}.orbitcap"));
        capture.outcome = Some(self.record_command(&capture.path, options, game).succeeds());
        capture
    }

    /// An existing file, by an absolute path or one inside the sandbox.
    pub fn capture(&self, path: impl AsRef<Path>) -> TestCapture<'_> {
        TestCapture {
            sandbox: self,
            path: self.path(path),
            outcome: None,
        }
    }
}

/// A file that `orbit` can open.
pub struct TestCapture<'a> {
    sandbox: &'a Sandbox,
    path: PathBuf,
    outcome: Option<Outcome>,
}

impl TestCapture<'_> {
    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the game and the recorder printed, for a capture from [`Sandbox::record`].
    #[track_caller]
    pub fn outcome(&self) -> &Outcome {
        self.outcome.as_ref().expect("a capture made by `record`")
    }

    /// A table of `orbit export --format csv`.
    #[track_caller]
    pub fn table(&self, name: &str) -> Table {
        let options = ["--format", "csv", "--table", name];
        Table::parse(&self.orbit("export").args(options).succeeds().stdout)
    }

    /// The result of `orbit report --json`.
    #[track_caller]
    pub fn report(&self) -> Value {
        self.report_with(&[])
    }

    /// The result of `orbit report --json` with further options.
    #[track_caller]
    pub fn report_with(&self, options: &[&str]) -> Value {
        let mut report = self.orbit("report");
        report.arg("--json").args(options).succeeds().json()
    }

    /// Asserts that no source lost a single event.
    #[track_caller]
    pub fn assert_nothing_lost(&self) {
        let report = self.report();
        assert_eq!(report["lost_events"], 0, "{}", report["losses"]);
    }

    /// How many events one source lost, for a test that makes it lose some.
    #[track_caller]
    pub fn lost_by(&self, source: &str) -> u64 {
        let report = self.report();
        let losses = report["losses"].as_array().expect("a list of losses");
        let own = losses
            .iter()
            .filter(|loss| loss["source"] == source && loss["omitted"] == false);
        own.map(|loss| loss["count"].as_u64().expect("a count"))
            .sum()
    }

    /// The result of `orbit report`.
    #[track_caller]
    pub fn text_report(&self) -> String {
        self.orbit("report").succeeds().stdout
    }

    /// `orbit SUBCOMMAND FILE`.
    pub fn orbit(&self, subcommand: &str) -> Command {
        let mut orbit = self.sandbox.orbit();
        orbit.arg(subcommand).arg(&self.path);
        orbit
    }
}

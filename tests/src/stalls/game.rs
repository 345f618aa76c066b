//! Builds a stalling program, and records it with chosen stalls.

use std::ops::RangeInclusive;
use std::process::Command;

use super::build;
use super::score::StallRecording;
use crate::{Run, Running, Sandbox};

/// Which stalls a run has.
#[derive(Clone, Debug)]
pub struct StallPlan {
    /// Decides their order, their lengths and the gaps between them.
    pub seed: u64,
    /// Names from the table at the top of the program's source. Empty means all of them.
    pub names: Vec<&'static str>,
    /// How often each comes. With 0, the run is 300 steady frames.
    pub rounds: u32,
    pub milliseconds: RangeInclusive<u32>,
    /// Options of `orbit record`.
    pub options: &'static [&'static str],
}

impl Default for StallPlan {
    fn default() -> Self {
        Self {
            seed: 1,
            names: Vec::new(),
            rounds: 1,
            milliseconds: 25..=150,
            options: &[],
        }
    }
}

/// A program that can be made to stall.
pub struct StallProgram {
    pub name: &'static str,
    /// Someone else's program has hitches of its own, so it has no steady run.
    pub is_third_party: bool,
    pub is_installed: fn() -> bool,
    pub(super) prepare: fn(&Sandbox) -> Command,
}

impl StallProgram {
    /// One of ours, which needs only a compiler and lavapipe.
    pub(super) const fn engine(name: &'static str, prepare: fn(&Sandbox) -> Command) -> Self {
        Self {
            name,
            is_third_party: false,
            is_installed: || {
                crate::has_program("glslangValidator") && crate::Driver::Debian.is_installed()
            },
            prepare,
        }
    }

    /// Compiles it into a graphical sandbox.
    #[track_caller]
    pub fn build<'a>(&self, sandbox: &'a Sandbox) -> StallGame<'a> {
        let command = (self.prepare)(sandbox);
        let mut neighbour = build::neighbour(sandbox).start();
        neighbour.wait_for_stdout("ready");
        StallGame {
            sandbox,
            command,
            recordings: 0,
            _neighbour: neighbour,
        }
    }
}

/// A built program, ready to be recorded any number of times.
pub struct StallGame<'a> {
    sandbox: &'a Sandbox,
    command: Command,
    recordings: u32,
    _neighbour: Running,
}

impl StallGame<'_> {
    /// Records one run, with every source that the sandbox's user may use.
    #[track_caller]
    pub fn record(&mut self, plan: &StallPlan) -> StallRecording {
        self.recordings += 1;
        let stem = self.sandbox.path(format!("stalls-{}", self.recordings));
        let (shortest, longest) = plan.milliseconds.clone().into_inner();
        self.command
            .env("STALL_SEED", plan.seed.to_string())
            .env("STALL_NAMES", plan.names.join(","))
            .env("STALL_ROUNDS", plan.rounds.to_string())
            .env("STALL_MS", format!("{shortest}-{longest}"))
            .env("STALL_LOG", &stem);
        let recording = StallRecording::at(stem);
        let outcome = (self.sandbox)
            .record_command(&recording.capture(), plan.options, &self.command)
            .succeeds();
        assert!(recording.exists(), "it ended before its stalls: {outcome}");
        let planted = recording.stalls();
        for name in plan.names.iter().filter(|_| plan.rounds > 0) {
            assert!(planted.texts("name").contains(name), "no stall {name:?}");
        }
        recording
    }
}

//! How often `orbit compare --fail-above 5%` is right, with five runs a side.
//!
//! A number among the arguments is that of the trials. With `--pool N`, only N runs of each side are
//! recorded, and each trial draws its five from those: quicker, but the trials then share runs.

use std::path::PathBuf;
use std::process::Command;

use orbit_tests::{Driver, Run, Sandbox, capped_game, steady_game};

const RUNS: usize = 5;

/// A way to run a game: the value of its variable, and the culprit if that is a regression.
type Variant = (&'static str, &'static str, Option<&'static str>);

struct Plan {
    trials: usize,
    pool: Option<usize>,
}

impl Plan {
    /// The first variant is the unchanged game, against which the others are gated.
    fn measure(&self, sandbox: &Sandbox, mut game: Command, variable: &str, variants: &[Variant]) {
        let mut runs: Vec<Vec<PathBuf>> = vec![Vec::new(); variants.len()];
        for run in 0..self.pool.unwrap_or(self.trials * RUNS) {
            for (side, (_, value, _)) in variants.iter().enumerate() {
                let path = sandbox.path(format!("{variable}-{side}-{run}.orbitcap"));
                sandbox
                    .record_command(&path, &[], game.env(variable, value))
                    .succeeds();
                runs[side].push(path);
            }
        }
        let mut rng = fastrand::Rng::with_seed(1);
        let mut draw = |side: usize, trial: usize| match self.pool {
            Some(_) => rng.choose_multiple(runs[side].clone(), RUNS),
            None => runs[side][trial * RUNS..][..RUNS].to_vec(),
        };
        for (side, (what, _, culprit)) in variants.iter().enumerate().skip(1) {
            let gates = Vec::from_iter((0..self.trials).map(|trial| {
                let mut compare = sandbox.orbit();
                compare
                    .args(["compare", "--fail-above", "5%", "--json", "--before"])
                    .args(draw(0, trial));
                compare.arg("--after").args(draw(side, trial)).run().json()["gate"].clone()
            }));
            let [failed, inconclusive, passed] = ["failed", "inconclusive", "passed"]
                .map(|verdict| gates.iter().filter(|it| it["verdict"] == verdict).count());
            let blamed = culprit.map_or(String::new(), |culprit| {
                gates
                    .iter()
                    .filter(|it| it["culprit"].to_string().contains(culprit))
                    .count()
                    .to_string()
            });
            println!("| {what} | {failed} | {inconclusive} | {passed} | {blamed} |");
        }
    }
}

fn main() {
    let (mut plan, mut arguments) = (
        Plan {
            trials: 20,
            pool: None,
        },
        std::env::args(),
    );
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--pool" => plan.pool = arguments.next().and_then(|it| it.parse().ok()),
            other => plan.trials = other.parse().unwrap_or(plan.trials),
        }
    }
    let sandbox = Sandbox::new().graphical(Driver::Debian);
    println!(
        "| of {} trials | failed | inconclusive | passed | right culprit |\n|---|--:|--:|--:|--:|",
        plan.trials
    );
    let uncapped = [
        ("", "100", None),
        ("Uncapped, unchanged", "100", None),
        ("Uncapped, 25% more work", "125", Some("update_physics")),
    ];
    plan.measure(&sandbox, steady_game(&sandbox), "WORK_PERCENT", &uncapped);
    let capped = [
        ("", "none", None),
        ("At 60 FPS, unchanged", "none", None),
        (
            "At 60 FPS, three times the physics",
            "work",
            Some("update_physics"),
        ),
        (
            "At 60 FPS, three hitches of 50 to 90 ms in 4 s",
            "hitches",
            Some("load_sector"),
        ),
    ];
    plan.measure(&sandbox, capped_game(&sandbox), "REGRESSION", &capped);
}

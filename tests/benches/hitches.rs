//! How often `orbit explain` is right about stalls whose causes are known.
//!
//! Run it as root, for all three users' tables. These variables narrow or change the run:
//!
//! | variable | value |
//! |---|---|
//! | `HALF` | `tuning` or `held-out`; both unless given |
//! | `PROGRAMS` | names with commas |
//! | `AS` | `root`, `user`, or `no-perf` for a user who is refused perf events |
//! | `FLIGHT` | `1`, to record through the flight recorder |
//! | `SEED` | a number, which chooses other lengths and another order |
//! | `KEEP` | a folder, to which captures and logs are copied as `HALF/USER-PROGRAM.*` |
//! | `KEPT` | such a folder, which is scored again instead of recording |
//! | `ORBIT` | the binary that records and explains, instead of the workspace's |
//! | `SHOW` | `all` or `none` of the verdicts; otherwise those of `tuning` that are not right |

use std::path::{self, PathBuf};
use std::{env, fs};

use orbit_tests::{
    Driver, Grade, HELD_OUT_PROGRAMS, Sandbox, StallPlan, StallProgram, StallRecording, StallScore,
    StallVerdict, TUNING_PROGRAMS, is_root, report_skip, summary_row,
};

const COLUMNS: [(&str, Grade); 5] = [
    ("right", Grade::Right),
    ("wrong as `measured`", Grade::WrongAsMeasured),
    ("wrong as `inferred`", Grade::WrongAsInferred),
    ("unknown", Grade::Unknown),
    ("missed", Grade::Missed),
];

/// The programs of one half, run by one user: one table of the results.
#[derive(Clone, Copy)]
struct Series {
    half: &'static str,
    user: &'static str,
}

impl Series {
    /// Scores the program's run with stalls, and its steady run if it has one.
    fn score(self, program: &StallProgram) -> Vec<StallScore> {
        let name = format!("{}-{}", self.user, program.name);
        let mut runs = vec![(name.clone(), 1)];
        if !program.is_third_party {
            runs.push((format!("{name}-steady"), 0));
        }
        let kept_in =
            |folder: &PathBuf, name| StallRecording::at(folder.join(self.half).join(name));

        if let Some(folder) = path_from("KEPT") {
            let kept = runs.iter().map(|(name, _)| (name, kept_in(&folder, name)));
            let kept = kept.filter(|(_, recording)| recording.exists());
            return kept.map(|(name, it)| self.explain(name, &it)).collect();
        }
        if !(program.is_installed)() {
            report_skip(&format!("{} is not installed", program.name));
            return Vec::new();
        }
        let sandbox = match self.user {
            "root" => Sandbox::new(),
            "user" => Sandbox::new().unprivileged(),
            _ => Sandbox::new().unprivileged().without_perf_events(),
        };
        let mut sandbox = sandbox.graphical(Driver::Debian);
        if let Some(orbit) = path_from("ORBIT") {
            sandbox = sandbox.with_orbit(&orbit);
        }
        let mut game = program.build(&sandbox);
        let seed = env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
        let options: &[&str] = match env::var_os("FLIGHT") {
            Some(_) => &["--flight-recorder", "10s"],
            None => &[],
        };
        let scores = runs.iter().map(|(name, rounds)| {
            let recording = game.record(&StallPlan {
                seed,
                rounds: *rounds,
                options,
                ..StallPlan::default()
            });
            if let Some(folder) = path_from("KEEP") {
                fs::create_dir_all(folder.join(self.half)).expect("create the folder of KEEP");
                recording.copy_to(&kept_in(&folder, name));
            }
            self.explain(name, &recording)
        });
        scores.collect()
    }

    fn explain(self, name: &str, recording: &StallRecording) -> StallScore {
        let score = match path_from("ORBIT") {
            Some(orbit) => recording.score_with(&orbit),
            None => recording.score(),
        };
        let (shows_right, shows_others) = match env::var("SHOW").as_deref() {
            Ok("all") => (true, true),
            Ok("none") => (false, false),
            // Whoever reads the mistakes on a held-out program is tuning to it.
            _ => (false, self.half == "tuning"),
        };
        for verdict in &score.verdicts {
            if shows_right || shows_others && verdict.grade != Grade::Right {
                eprintln!("{name}: {verdict}");
            }
        }
        for hitch in &score.steady_hitches {
            if shows_right || shows_others && hitch.is_false {
                eprintln!("{name}: {hitch:?}");
            }
        }
        score
    }

    fn print(self, programs: &[(&str, Vec<StallScore>)]) {
        let titles = COLUMNS.map(|(title, _)| title).join(" | ");
        println!(
            "\n| {}, as {} | stalls | {titles} | not scored | false hitches | real hitches in steady runs |",
            self.half, self.user
        );
        println!("|---|{}", "---|".repeat(COLUMNS.len() + 4));
        for (name, scores) in programs {
            Tally(scores.iter().collect()).print_row(name);
        }
        let all = Tally(programs.iter().flat_map(|(_, scores)| scores).collect());
        all.print_row("all");

        let share = |grade| 100.0 * all.count(grade) as f64 / all.scored().count() as f64;
        let shares = COLUMNS.map(|(title, grade)| format!("{:.1}% {title}", share(grade)));
        let files: Vec<_> = (all.scored().filter_map(StallVerdict::names_the_file)).collect();
        println!(
            "\n{}. The file is named for {} of the {} stalls that have one.",
            shares.join(", "),
            files.iter().filter(|&&is_named| is_named).count(),
            files.len(),
        );
        let least_right = match self.user {
            "root" => 95,
            "user" => 90,
            _ => 80,
        };
        if self.half == "held-out" {
            summary_row(
                &format!("`explain` as {}, on programs kept out of tuning", self.user),
                &format!(
                    "at least {least_right}% right, at most 2% wrong as `measured`, no false hitch"
                ),
                &format!("{}, {}, {}", shares[0], shares[1], all.steady(true)),
            );
        }
    }
}

/// The scores that one row of a table adds up.
struct Tally<'a>(Vec<&'a StallScore>);

impl Tally<'_> {
    fn verdicts(&self) -> impl Iterator<Item = &StallVerdict> {
        self.0.iter().flat_map(|score| &score.verdicts)
    }

    fn scored(&self) -> impl Iterator<Item = &StallVerdict> {
        self.verdicts().filter(|it| it.grade != Grade::NotScored)
    }

    fn count(&self, grade: Grade) -> usize {
        self.verdicts().filter(|it| it.grade == grade).count()
    }

    fn steady(&self, is_false: bool) -> usize {
        let hitches = self.0.iter().flat_map(|score| &score.steady_hitches);
        hitches.filter(|it| it.is_false == is_false).count()
    }

    fn print_row(&self, name: &str) {
        let grades = COLUMNS.map(|(_, grade)| self.count(grade).to_string());
        let has_steady_run = self.0.iter().any(|score| score.verdicts.is_empty());
        let steady = match has_steady_run {
            true => format!("{} | {}", self.steady(true), self.steady(false)),
            false => "|".to_owned(),
        };
        println!(
            "| {name} | {} | {} | {} | {steady} |",
            self.scored().count(),
            grades.join(" | "),
            self.count(Grade::NotScored),
        );
    }
}

fn path_from(variable: &str) -> Option<PathBuf> {
    Some(path::absolute(env::var_os(variable)?).expect("a path"))
}

fn is_chosen(variable: &str, name: &str) -> bool {
    env::var(variable).map_or(true, |names| names.split(',').any(|it| it == name))
}

fn main() {
    let can_be = |user| user != "root" || is_root() || path_from("KEPT").is_some();
    let mut tables = 0;
    for (half, programs) in [("tuning", TUNING_PROGRAMS), ("held-out", HELD_OUT_PROGRAMS)] {
        for user in ["root", "user", "no-perf"] {
            if !is_chosen("HALF", half) || !is_chosen("AS", user) || !can_be(user) {
                continue;
            }
            let series = Series { half, user };
            let chosen = programs.iter().filter(|it| is_chosen("PROGRAMS", it.name));
            let scored = chosen.map(|program| (program.name, series.score(program)));
            let scored: Vec<_> = scored.filter(|(_, scores)| !scores.is_empty()).collect();
            if !scored.is_empty() {
                series.print(&scored);
                tables += 1;
            }
        }
    }
    assert!(
        tables > 0,
        "HALF, PROGRAMS, AS and KEPT leave nothing to score"
    );
}

//! Decides whether runs may pass: against earlier runs, and against fixed limits.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::causes::CauseChange;
use super::changes::Comparison;
use super::figures::{Figure, Statistic};
use super::interval::{Estimate, Risk, TimeChange, margin};
use super::run::{ComparedRun, FEWEST_FRAMES, estimate};
use crate::units::{self, printable};

/// What the gate covers unless it is told otherwise. Each may fail equal runs once in 100.
const COVERED: [Statistic; 5] = {
    use Statistic::*;
    [Mean, CpuBusy, CpuWork, GpuBusy, Hitches]
};
/// With a limit of 5%, a figure must also grow by 0.5% of a frame. Otherwise a GPU that is busy for
/// 0.1 ms would fail a build over 6 µs.
const LEAST_SHARE_OF_LIMIT: f64 = 0.1;
/// A lone run cannot show how much busy times differ from run to run, so this share is assumed.
const SPREAD_OF_LONE_RUNS: f64 = 0.05;
/// It does not suggest more runs a side than this.
const MOST_RUNS: usize = 100;

/// Ordered from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GateVerdict {
    Passed,
    Inconclusive,
    Failed,
}

/// The verdict on one figure.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Check {
    pub figure: &'static str,
    pub verdict: GateVerdict,
    /// The figure and its limit, in words.
    pub summary: String,
    /// If it is inconclusive: about how many more runs a side would settle it. `None` if too many.
    pub more_runs: Option<usize>,
}

/// The runs do not show what the gate was asked about.
#[derive(Debug)]
pub struct CannotJudge(String);

impl fmt::Display for CannotJudge {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the gate cannot judge these runs: {}", self.0)
    }
}

impl std::error::Error for CannotJudge {}

fn not_shown(statistic: Statistic) -> CannotJudge {
    let title = statistic.title();
    CannotJudge(format!(
        "not every run shows {title}; `orbit report` says what a capture lacks"
    ))
}

/// The most that a figure of a run may be. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FixedLimit {
    Time(Statistic, u64),
    LongestFrame(u64),
    Hitches(u64),
}

impl FromStr for FixedLimit {
    type Err = String;

    /// Reads `p99=20ms` or `hitches=3`.
    fn from_str(text: &str) -> Result<Self, String> {
        const HELP: &str = "write FIGURE=LIMIT, such as p99=20ms or hitches=3; the figures are mean, \
            p50, p95, p99, longest, cpu-busy, cpu-work, gpu-busy and hitches";
        let text = text.to_lowercase();
        let (name, limit) = text.split_once('=').ok_or(HELP)?;
        let (name, limit) = (name.trim(), limit.trim());
        // Elsewhere a bare number counts seconds, which here would let every run pass.
        let time = || match limit.ends_with(char::is_alphabetic) {
            true => units::parse_duration(limit).map(|time| time.as_nanos() as u64),
            false => Err(format!("give the time a unit, as in {name}=20ms")),
        };
        match Statistic::ALL.into_iter().find(|it| it.name() == name) {
            Some(Statistic::Hitches) => limit.parse().map(Self::Hitches).map_err(|_| HELP.into()),
            Some(statistic) => Ok(Self::Time(statistic, time()?)),
            None if name == "longest" => time().map(Self::LongestFrame),
            None => Err(HELP.into()),
        }
    }
}

/// The checks made so far. It is displayed as the one line that sums them up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gate {
    pub checks: Vec<Check>,
    /// The function, GPU pass or cause of hitches that is most to blame for a failure.
    pub culprit: Option<String>,
}

impl Gate {
    /// Checks that none of `statistics` grew by more than `percent` and by more than noise. With none
    /// named, it checks the usual ones that the runs show.
    pub fn limit_change(
        &mut self,
        sides: [&[ComparedRun]; 2],
        comparison: &Comparison,
        percent: f64,
        statistics: &[Statistic],
    ) -> Result<(), CannotJudge> {
        let is_known = |it: &Statistic| {
            comparison
                .change_of(*it)
                .is_some_and(|it| it.interval_ns.is_some())
        };
        if !is_known(&Statistic::Mean) {
            return Err(CannotJudge(format!(
                "to tell a change from noise it takes {FEWEST_FRAMES} frames, or several runs a side"
            )));
        }
        let statistics = match statistics {
            [] => Vec::from_iter(COVERED.into_iter().filter(is_known)),
            named => named.to_vec(),
        };
        let limit = ChangeLimit {
            percent,
            frame_ns: comparison.frame_time[&Statistic::Mean].before_ns,
            risk: if statistics.len() > 2 {
                Risk::OneIn100
            } else {
                Risk::OneIn40
            },
        };
        let mut failed = Vec::new();
        for statistic in statistics {
            let change = comparison
                .change_of(statistic)
                .filter(|_| is_known(&statistic));
            let change = change.ok_or_else(|| not_shown(statistic))?;
            let check = limit.check(sides, statistic, change);
            failed.extend(
                (check.verdict == GateVerdict::Failed).then_some((statistic, change.change_ns)),
            );
            self.checks.push(check);
        }
        self.culprit = culprit_of(&failed, sides, comparison);
        Ok(())
    }

    /// Checks the median of `runs`, of which there is at least one, against a fixed limit.
    pub fn limit_runs(
        &mut self,
        runs: &[ComparedRun],
        limit: FixedLimit,
    ) -> Result<(), CannotJudge> {
        let value_of = |run: &ComparedRun| match limit {
            FixedLimit::Time(statistic, _) => {
                (run.statistic(statistic).map(|ns| ns as u64)).ok_or_else(|| not_shown(statistic))
            }
            FixedLimit::LongestFrame(_) => Ok(run.durations.percentile(100).unwrap_or(0)),
            FixedLimit::Hitches(_) => Ok(run
                .hitch_groups
                .iter()
                .map(|it| it.frames.len() as u64)
                .sum()),
        };
        let mut values = runs
            .iter()
            .map(|run| Ok((value_of(run)?, run)))
            .collect::<Result<Vec<_>, _>>()?;
        values.sort_by_key(|(value, _)| *value);
        let (value, run) = values[values.len() / 2];
        let (figure, title, most, text): (_, _, _, fn(u64) -> String) = match limit {
            FixedLimit::Time(it, most) => (it.name(), it.title(), most, units::duration),
            FixedLimit::LongestFrame(most) => {
                ("longest", "the longest frame", most, units::duration)
            }
            FixedLimit::Hitches(most) => ("hitches", "the number of hitches", most, units::count),
        };
        let is_about_hitches = !matches!(limit, FixedLimit::Time(it, _) if it != Statistic::P99);
        if value > most && is_about_hitches && self.culprit.is_none() {
            self.culprit = run.hitch_groups.first().map(|it| it.title.clone());
        }
        self.checks.push(Check {
            figure,
            verdict: if value > most {
                GateVerdict::Failed
            } else {
                GateVerdict::Passed
            },
            summary: format!("{title} is {} (limit {})", text(value), text(most)),
            more_runs: None,
        });
        Ok(())
    }

    pub fn verdict(&self) -> GateVerdict {
        let verdicts = self.checks.iter().map(|it| it.verdict);
        verdicts.max().unwrap_or(GateVerdict::Passed)
    }

    /// If it is inconclusive: about how many more runs a side would settle it. `None` if too many.
    pub fn more_runs(&self) -> Option<usize> {
        let counts: Option<Vec<usize>> = self.deciding().map(|it| it.more_runs).collect();
        counts?.into_iter().max()
    }

    /// The checks that the verdict comes from.
    fn deciding(&self) -> impl Iterator<Item = &Check> {
        let verdict = self.verdict();
        self.checks.iter().filter(move |it| it.verdict == verdict)
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summaries = Vec::from_iter(self.deciding().map(|it| it.summary.as_str())).join(", ");
        match (self.verdict(), &self.culprit, self.more_runs()) {
            (GateVerdict::Passed, ..) => {
                let figures = Vec::from_iter(self.checks.iter().map(|it| it.figure)).join(", ");
                write!(out, "passed: within the limit on {figures}")
            }
            (GateVerdict::Failed, Some(culprit), _) => {
                write!(out, "failed: {summaries}; culprit: {}", printable(culprit))
            }
            (GateVerdict::Failed, None, _) => {
                write!(out, "failed: {summaries}; no one culprit stands out")
            }
            (GateVerdict::Inconclusive, _, Some(more)) => {
                let more = units::counted(more as u64, "more run");
                write!(
                    out,
                    "inconclusive: {summaries}, within noise; it takes about {more} a side"
                )
            }
            (GateVerdict::Inconclusive, _, None) => write!(
                out,
                "inconclusive: {summaries}, within noise; it takes over {MOST_RUNS} runs a side, or longer runs on a quieter machine"
            ),
        }
    }
}

struct ChangeLimit {
    percent: f64,
    /// The mean frame time before the change.
    frame_ns: f64,
    risk: Risk,
}

impl ChangeLimit {
    fn verdict(&self, change: &TimeChange, [before, after]: [Estimate; 2]) -> GateVerdict {
        let share = self.percent / 100.0;
        let allowed = share * change.before_ns.max(LEAST_SHARE_OF_LIMIT * self.frame_ns);
        let noise = |risk| margin(before, after, 1.0, risk).unwrap_or(f64::INFINITY);
        // A figure that stayed within its limit passes once noise cannot hide that share of a frame.
        let is_ruled_out =
            || change.change_ns + noise(Risk::OneIn40) <= allowed.max(share * self.frame_ns);
        match change.change_ns > allowed {
            true if change.change_ns > noise(self.risk) => GateVerdict::Failed,
            false if is_ruled_out() => GateVerdict::Passed,
            _ => GateVerdict::Inconclusive,
        }
    }

    fn check(
        &self,
        sides: [&[ComparedRun]; 2],
        statistic: Statistic,
        change: &TimeChange,
    ) -> Check {
        let estimates = sides.map(|runs| {
            let estimate = estimate(runs, &Figure::Overall(statistic));
            match runs.len() == 1 && !statistic.is_frame_time() && change.change_ns > 0.0 {
                true => estimate.widened(SPREAD_OF_LONE_RUNS),
                false => estimate,
            }
        });
        let verdict = self.verdict(change, estimates);
        let fewest = sides[0].len().min(sides[1].len());
        let settles = |wanted: &usize| {
            let expected = [0, 1].map(|side| {
                let recorded = sides[side].len();
                estimates[side].with_runs(recorded, recorded.max(*wanted))
            });
            self.verdict(change, expected) != GateVerdict::Inconclusive
        };
        let enough =
            (verdict == GateVerdict::Inconclusive).then(|| (fewest + 1..=MOST_RUNS).find(settles));
        let [before, after] =
            [change.before_ns, change.after_ns].map(|ns| units::duration(ns.round() as u64));
        let size = match change.change_percent {
            _ if statistic == Statistic::Hitches => " a frame".to_owned(),
            Some(percent) => format!(" ({percent:+.1}%, limit {}%)", self.percent),
            None => String::new(),
        };
        Check {
            figure: statistic.name(),
            verdict,
            summary: format!("{} went from {before} to {after}{size}", statistic.title()),
            more_runs: enough.flatten().map(|runs| runs - fewest),
        }
    }
}

/// `failed` has each statistic that failed, with its growth in nanoseconds.
fn culprit_of(
    failed: &[(Statistic, f64)],
    sides: [&[ComparedRun]; 2],
    comparison: &Comparison,
) -> Option<String> {
    let most = failed.iter().map(|it| it.1).reduce(f64::max)?;
    let cause = || {
        let grown = CauseChange::all(sides).into_iter().next();
        Some(grown.filter(|it| it.lost_ns[1] > it.lost_ns[0])?.title)
    };
    let item = || {
        let steady = failed
            .iter()
            .map(|it| it.0)
            .filter(|it| *it != Statistic::Hitches);
        let item = comparison.culprit_among(&Vec::from_iter(steady))?;
        Some(item.name.clone())
    };
    // New hitches raise the mean and the busy times too, by about the time that they lose.
    let is_hitches = |&(it, growth): &(Statistic, f64)| {
        it == Statistic::P99 || it == Statistic::Hitches && growth >= most / 2.0
    };
    match failed.iter().any(is_hitches) {
        true => cause().or_else(item),
        false => item(),
    }
}

//! What changed between two sets of runs, and whether it is more than noise.

mod interval;

use std::collections::{BTreeMap, BTreeSet};

use orbit_capture::Capture;
use serde::Serialize;

pub use self::interval::Change;
use self::interval::Estimate;
use crate::frames::{Frame, FrameTrack};
use crate::samples::{Measure, Profile};
use crate::spans::{self, Origin};
use crate::stats::{Moments, Sorted};
use crate::{Selection, units};

/// Consecutive frames are alike, so a lone run's error is judged from this many long stretches.
const STRETCHES: usize = 8;
/// Shorter stretches would still resemble their neighbours.
const FEWEST_FRAMES: usize = STRETCHES * 10;
/// A change below this share of the frame time is not listed.
const NOTABLE: f64 = 0.005;

/// A figure of the distribution of frame times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Statistic {
    Mean,
    P50,
    P95,
    P99,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Figure {
    Frames(Statistic),
    Spans(Origin, String),
    /// By name alone: a library's file name changes with its version.
    Function {
        name: String,
        inclusive: bool,
    },
}

/// Nanoseconds, or nanoseconds a frame. What is missing took no time.
type Figures = BTreeMap<Figure, f64>;

fn figures(capture: &Capture, frames: &[Frame], threads: &Option<Vec<u32>>) -> Figures {
    let (Some(first), Some(last)) = (frames.first(), frames.last()) else {
        return Figures::new();
    };
    let durations: Sorted = frames.iter().map(Frame::duration).collect();
    let statistics = [
        (
            Statistic::Mean,
            Moments::from_iter(durations.values().iter().copied()).mean(),
        ),
        (Statistic::P50, durations.median()),
        (Statistic::P95, durations.percentile(95)),
        (Statistic::P99, durations.percentile(99)),
    ];
    let mut figures =
        Figures::from_iter(statistics.map(|(it, ns)| (Figure::Frames(it), ns.unwrap_or(0) as f64)));
    let mut add =
        |figure, ns: u64| *figures.entry(figure).or_default() += ns as f64 / frames.len() as f64;
    let selection = Selection {
        threads: threads.clone(),
        ..Selection::during(first.start..last.end)
    };
    for stats in spans::statistics(capture, &selection) {
        add(
            Figure::Spans(stats.subject.origin, stats.subject.name),
            stats.durations.total,
        );
    }
    for function in Profile::new(capture, &selection, Measure::Cpu).functions() {
        for (inclusive, cost) in [(true, function.inclusive), (false, function.exclusive)] {
            let name = function.label.name(capture).to_string();
            add(Figure::Function { name, inclusive }, cost.weight);
        }
    }
    figures
}

/// All that a comparison needs of one capture.
pub struct Run {
    pub durations: Sorted,
    /// What limits this run's meaning. The comparison repeats each in its notes.
    pub caveats: Vec<String>,
    whole: Figures,
    stretches: Vec<Figures>,
    /// What must be the same for a comparison to be fair.
    setting: [(&'static str, Option<String>); 4],
    lost_events: u64,
}

impl Run {
    pub fn new(capture: &Capture, track: &FrameTrack, selection: &Selection) -> Self {
        let frames = track.frames_in(&selection.range);
        let stretch = |index| {
            &frames[index * frames.len() / STRETCHES..(index + 1) * frames.len() / STRETCHES]
        };
        let count = if frames.len() < FEWEST_FRAMES {
            0
        } else {
            STRETCHES
        };
        let fact = |key| capture.facts().get(key).cloned();
        Self {
            durations: frames.iter().map(Frame::duration).collect(),
            caveats: Vec::new(),
            whole: figures(capture, frames, &selection.threads),
            stretches: (0..count)
                .map(|index| figures(capture, stretch(index), &selection.threads))
                .collect(),
            setting: [
                (
                    "programs",
                    capture
                        .process(track.pid)
                        .map(|process| process.name.clone()),
                ),
                ("GPUs", fact("gpu")),
                ("CPUs", fact("cpu")),
                ("sampling rights", fact("sampling-covers")),
            ],
            lost_events: capture.lost_events(),
        }
    }

    fn has(&self, is_kind: impl Fn(&Figure) -> bool) -> bool {
        self.whole.keys().any(is_kind)
    }
}

/// Runs differ by more than their own frames suggest, so with several, only their spread counts.
fn estimate(runs: &[Run], figure: &Figure) -> Estimate {
    let value = |figures: &Figures| figures.get(figure).copied().unwrap_or(0.0);
    let values = Vec::from_iter(runs.iter().map(|run| value(&run.whole)));
    let mean = values.iter().sum::<f64>() / values.len().max(1) as f64;
    match runs {
        [only] => Estimate::new(mean, &Vec::from_iter(only.stretches.iter().map(value))),
        _ => Estimate::new(mean, &values),
    }
}

/// The change in a pass's, a call's or a function's time a frame.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Item {
    pub name: String,
    /// As `marker` or `hook`; for a function, `inclusive` or `exclusive`.
    pub kind: &'static str,
    #[serde(flatten)]
    pub change: Change,
}

/// Lists have the largest change first.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Comparison {
    pub runs: [usize; 2],
    pub frames: [usize; 2],
    pub frame_time: BTreeMap<Statistic, Change>,
    /// The most specific function or GPU pass that accounts for the change in the mean.
    pub culprit: Option<Item>,
    pub gpu: Vec<Item>,
    pub calls: Vec<Item>,
    pub functions: Vec<Item>,
    /// Reasons to trust it less.
    pub notes: Vec<String>,
}

/// Each run must have frames.
pub fn compare(before: &[Run], after: &[Run]) -> Comparison {
    let all = || before.iter().chain(after);
    let frames = |runs: &[Run]| runs.iter().map(|run| run.durations.values().len()).sum();
    let mut comparison = Comparison {
        runs: [before.len(), after.len()],
        frames: [frames(before), frames(after)],
        notes: doubts(before, after),
        ..Comparison::default()
    };
    // A source that one side did not record has not dropped to zero.
    let mut everywhere = |is_kind: &dyn Fn(&Figure) -> bool, what: &str| {
        let with_it = all().filter(|run| run.has(is_kind)).count();
        if (1..all().count()).contains(&with_it) {
            comparison.notes.push(format!(
                "not every run has {what}, so they are not compared"
            ));
        }
        with_it == all().count()
    };
    let has_functions = everywhere(&|it| matches!(it, Figure::Function { .. }), "CPU samples");
    let has_gpu = everywhere(
        &|it| matches!(it, Figure::Spans(Origin::Gpu(_), _)),
        "GPU times",
    );
    let has_calls = everywhere(
        &|it| matches!(it, Figure::Spans(Origin::Cpu(_), _)),
        "calls",
    );

    let change =
        |figure: &Figure| Change::between(estimate(before, figure), estimate(after, figure));
    let notable = NOTABLE * change(&Figure::Frames(Statistic::Mean)).before_ns;
    for figure in BTreeSet::from_iter(all().flat_map(|run| run.whole.keys())) {
        let change = change(figure);
        let (list, name, kind) = match figure {
            Figure::Frames(statistic) => {
                comparison.frame_time.insert(*statistic, change);
                continue;
            }
            Figure::Spans(origin @ Origin::Gpu(_), name) if has_gpu => {
                (&mut comparison.gpu, name, origin.label())
            }
            Figure::Spans(origin @ Origin::Cpu(_), name) if has_calls => {
                (&mut comparison.calls, name, origin.label())
            }
            Figure::Function { name, inclusive } if has_functions => (
                &mut comparison.functions,
                name,
                if *inclusive { "inclusive" } else { "exclusive" },
            ),
            _ => continue,
        };
        if change.change_ns.abs() >= notable {
            list.push(Item {
                name: name.clone(),
                kind,
                change,
            });
        }
    }
    for list in [&mut comparison.gpu, &mut comparison.calls] {
        list.sort_by(|a, b| {
            b.change
                .change_ns
                .abs()
                .total_cmp(&a.change.change_ns.abs())
        });
    }
    // A function's own time names the place; inclusive time would put `main` first.
    comparison.functions.sort_by(|a, b| {
        let by_size = b
            .change
            .change_ns
            .abs()
            .total_cmp(&a.change.change_ns.abs());
        a.kind.cmp(b.kind).then(by_size)
    });
    comparison.culprit = culprit(&comparison);
    comparison
}

/// Callers and shared helpers change by as much as the culprit does, but take more time besides.
fn culprit(comparison: &Comparison) -> Option<Item> {
    let frames = comparison
        .frame_time
        .get(&Statistic::Mean)
        .filter(|it| it.significant)?;
    let functions = comparison
        .functions
        .iter()
        .filter(|item| item.kind == "inclusive");
    let share = |item: &Item| item.change.change_ns / frames.change_ns;
    let items = functions.chain(&comparison.gpu);
    let accounting = items.filter(|item| item.change.significant && share(item) >= 0.6);
    let rest = |item: &&Item| item.change.before_ns.min(item.change.after_ns);
    accounting
        .min_by(|a, b| rest(a).total_cmp(&rest(b)))
        .cloned()
}

fn doubts(before: &[Run], after: &[Run]) -> Vec<String> {
    let all = || before.iter().chain(after);
    let mut notes = Vec::new();
    let lone = Vec::from_iter(
        [before, after]
            .into_iter()
            .filter(|runs| runs.len() == 1)
            .map(|runs| &runs[0]),
    );
    if lone.iter().any(|run| run.stretches.is_empty()) {
        notes.push(format!("too little to tell a change from noise: it takes {FEWEST_FRAMES} frames, or several runs a side"));
    } else if !lone.is_empty() {
        notes.push("one run is too little to show how runs differ, so the intervals may be too narrow; record about five a side, in turn".to_owned());
    }
    for index in 0..4 {
        let values = BTreeSet::from_iter(all().filter_map(|run| run.setting[index].1.as_deref()));
        if let Some(run) = all().next().filter(|_| values.len() > 1) {
            notes.push(format!(
                "the runs have different {}: {}",
                run.setting[index].0,
                Vec::from_iter(values).join(", ")
            ));
        }
    }
    let lost = all().fold(0u64, |sum, run| sum.saturating_add(run.lost_events));
    if lost > 0 {
        notes.push(format!(
            "{} lost, so times a frame may be too low",
            units::counted(lost, "event")
        ));
    }
    notes.extend(all().flat_map(|run| run.caveats.iter().cloned()));
    notes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normal(rng: &mut fastrand::Rng) -> f64 {
        (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0
    }

    /// Each frame keeps 90% of the last one's deviation, and each run has an offset of its own.
    fn run(rng: &mut fastrand::Rng, mean: f64, between_runs: f64, count: usize) -> Run {
        let (mut end, mut deviation) = (0, normal(rng));
        let mean = mean * (1.0 + between_runs * normal(rng));
        let frame = |_| {
            deviation = 0.9 * deviation + 0.19f64.sqrt() * normal(rng);
            let start = end;
            end += (mean * (1.0 + 0.1 * deviation)) as u64;
            Frame { start, end, tid: 1 }
        };
        let frames = (0..count).map(frame).collect();
        let track = FrameTrack {
            frames,
            ..FrameTrack::default()
        };
        Run::new(&Capture::default(), &track, &Selection::all())
    }

    #[test]
    fn intervals_cover_the_truth_95_times_in_100_on_correlated_frames() {
        let mut rng = fastrand::Rng::with_seed(11);
        for (runs, between_runs, frames) in [(1, 0.0, 800), (5, 0.03, 60)] {
            let mut covers = |_: &usize| {
                let [before, after] = [1e7, 1.1e7].map(|mean| {
                    Vec::from_iter((0..runs).map(|_| run(&mut rng, mean, between_runs, frames)))
                });
                let [low, high] = compare(&before, &after).frame_time[&Statistic::Mean]
                    .interval_percent
                    .unwrap();
                (low..high).contains(&10.0)
            };
            let covered = (0..300).filter(&mut covers).count();
            assert!(
                (275..=294).contains(&covered),
                "{covered} of 300 with {runs} a side"
            );
        }
    }

    #[test]
    fn a_short_run_gives_no_verdict() {
        let mut rng = fastrand::Rng::with_seed(1);
        let comparison = compare(
            &[run(&mut rng, 1e7, 0.0, 50)],
            &[run(&mut rng, 2e7, 0.0, 50)],
        );
        assert!(!comparison.frame_time[&Statistic::Mean].exceeds(5.0));
        assert!(comparison.notes[0].starts_with("too little to tell"));
    }
}

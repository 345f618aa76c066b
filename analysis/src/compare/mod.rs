//! What changed between two sets of runs, and whether it is more than noise.

mod figures;
mod interval;

use std::collections::{BTreeMap, BTreeSet};

use orbit_capture::Capture;
use serde::Serialize;

pub use self::figures::Statistic;
use self::figures::{Figure, Figures};
use self::interval::Estimate;
pub use self::interval::TimeChange;
use crate::caveats::caveats;
use crate::frames::{Frame, FrameTrack};
use crate::selection::Selection;
use crate::spans::SpanOrigin;
use crate::stats::Sorted;

/// With only one run a side, the noise is estimated from this many stretches of that run. Single
/// frames would understate it, because consecutive frames resemble each other.
const STRETCHES: usize = 8;
/// Shorter stretches would still resemble their neighbours.
const FEWEST_FRAMES: usize = STRETCHES * 10;
/// A change below this share of the frame time is not listed.
const NOTABLE: f64 = 0.005;

/// All that a comparison needs of one capture.
pub struct ComparedRun {
    pub durations: Sorted,
    /// What limits this run's meaning. The comparison repeats each in its notes.
    pub caveats: Vec<String>,
    whole: Figures,
    stretches: Vec<Figures>,
    /// What must be the same for a comparison to be fair.
    setting: [(&'static str, Option<String>); 4],
}

impl ComparedRun {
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
            caveats: Vec::from_iter(
                caveats(capture, &selection.range)
                    .iter()
                    .map(ToString::to_string),
            ),
            whole: Figures::new(capture, frames, selection),
            stretches: (0..count)
                .map(|index| Figures::new(capture, stretch(index), selection))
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
        }
    }

    fn has(&self, is_kind: impl Fn(&Figure) -> bool) -> bool {
        self.whole.values.keys().any(is_kind)
    }
}

/// Runs differ by more than their own frames suggest, so with several, only their spread counts.
fn estimate(runs: &[ComparedRun], figure: &Figure) -> Estimate {
    let value = |figures: &Figures| figures.get(figure);
    let values = Vec::from_iter(runs.iter().filter_map(|run| value(&run.whole)));
    let mean = values.iter().sum::<f64>() / values.len().max(1) as f64;
    match runs {
        [only] => Estimate::new(
            mean,
            &Vec::from_iter(only.stretches.iter().filter_map(value)),
        ),
        _ => Estimate::new(mean, &values),
    }
}

/// The change in a pass's, a call's or a function's time a frame.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ItemChange {
    pub name: String,
    /// As `marker` or `hook`; for a function, `inclusive` or `exclusive`.
    pub kind: &'static str,
    #[serde(flatten)]
    pub change: TimeChange,
}

/// Lists have the largest change first.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Comparison {
    pub runs: [usize; 2],
    pub frames: [usize; 2],
    pub frame_time: BTreeMap<Statistic, TimeChange>,
    /// The most specific function or GPU pass that accounts for the change in the mean.
    pub culprit: Option<ItemChange>,
    pub gpu: Vec<ItemChange>,
    pub calls: Vec<ItemChange>,
    pub functions: Vec<ItemChange>,
    /// Reasons to trust it less.
    pub notes: Vec<String>,
}

/// Each run must have frames.
pub fn compare(before: &[ComparedRun], after: &[ComparedRun]) -> Comparison {
    let all = || before.iter().chain(after);
    let frames = |runs: &[ComparedRun]| runs.iter().map(|run| run.durations.values().len()).sum();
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
        &|it| matches!(it, Figure::Spans(SpanOrigin::Gpu(_), _)),
        "GPU times",
    );
    let has_calls = everywhere(
        &|it| matches!(it, Figure::Spans(SpanOrigin::Cpu(_), _)),
        "calls",
    );

    let change =
        |figure: &Figure| TimeChange::between(estimate(before, figure), estimate(after, figure));
    let notable = NOTABLE * change(&Figure::Frames(Statistic::Mean)).before_ns;
    for figure in BTreeSet::from_iter(all().flat_map(|run| run.whole.values.keys())) {
        let change = change(figure);
        let (list, name, kind) = match figure {
            Figure::Frames(statistic) => {
                comparison.frame_time.insert(*statistic, change);
                continue;
            }
            Figure::Spans(origin @ SpanOrigin::Gpu(_), name) if has_gpu => {
                (&mut comparison.gpu, name, origin.label())
            }
            Figure::Spans(origin @ SpanOrigin::Cpu(_), name) if has_calls => {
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
            list.push(ItemChange {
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

/// The item that accounts for most of the change. Its callers, up to `main`, change by as much as
/// it does, so among the candidates the one that takes the least time overall is the most specific.
fn culprit(comparison: &Comparison) -> Option<ItemChange> {
    let frames = comparison
        .frame_time
        .get(&Statistic::Mean)
        .filter(|it| it.significant)?;
    let functions = comparison
        .functions
        .iter()
        .filter(|item| item.kind == "inclusive");
    let share = |item: &ItemChange| item.change.change_ns / frames.change_ns;
    let items = functions.chain(&comparison.gpu);
    let accounting = items.filter(|item| item.change.significant && share(item) >= 0.6);
    let rest = |item: &&ItemChange| item.change.before_ns.min(item.change.after_ns);
    accounting
        .min_by(|a, b| rest(a).total_cmp(&rest(b)))
        .cloned()
}

fn doubts(before: &[ComparedRun], after: &[ComparedRun]) -> Vec<String> {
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
    fn run(rng: &mut fastrand::Rng, mean: f64, between_runs: f64, count: usize) -> ComparedRun {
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
        ComparedRun::new(&Capture::default(), &track, &Selection::all())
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
    fn frames_whose_calls_were_left_out_do_not_lower_the_time_a_frame() {
        use orbit_capture::{Call, Loss, LossSource, Present, TrackKind, Writer};

        let run = |saved_from: u64| {
            let mut writer = Writer::new();
            let window = writer.track(TrackKind::Presents, 1, 0, "game");
            let (calls, name) = (
                writer.thread_track(TrackKind::Calls, 1, 1),
                writer.name("ai"),
            );
            for time in (1000..21_000).step_by(100) {
                writer.push(
                    window,
                    Present {
                        time,
                        ..Present::default()
                    },
                );
                if time >= saved_from {
                    writer.push(
                        calls,
                        Call {
                            start: time,
                            end: time + 40,
                            name,
                            ..Call::default()
                        },
                    );
                }
            }
            let (source, end) = (LossSource::FlightRecorder, saved_from - 1);
            writer.loss(Loss {
                source,
                end,
                omitted: true,
                ..Loss::default()
            });
            let capture = writer.into_capture();
            ComparedRun::new(
                &capture,
                &crate::frames::frame_tracks(&capture)[0],
                &Selection::all(),
            )
        };
        let comparison = compare(&[run(1000)], &[run(15_000)]);
        assert_eq!(comparison.calls, []);
        assert!(
            comparison
                .notes
                .concat()
                .contains("flight recorder's windows")
        );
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

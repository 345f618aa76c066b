//! Everything that changed between two sets of runs, and what accounts for it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::causes::CauseChange;
use super::figures::{Figure, Statistic};
use super::interval::TimeChange;
use super::run::{ComparedRun, FEWEST_FRAMES, estimate};
use crate::spans::SpanOrigin;

/// A change below this share of the frame time is not listed.
const NOTABLE: f64 = 0.005;
/// A culprit accounts for at least this share of a change.
const MOST_OF_IT: f64 = 0.6;

/// The change in a pass's, a call's or a function's time a frame.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ItemChange {
    pub name: String,
    /// As `marker` or `hook`; for a function, `inclusive` or `exclusive`.
    pub kind: &'static str,
    #[serde(flatten)]
    pub change: TimeChange,
    /// False for a function of a library, a driver or the kernel.
    #[serde(skip)]
    pub is_own: bool,
}

impl ItemChange {
    /// Whether it is a library's function that only passes the change on, as `start_thread` does.
    pub fn is_plumbing(&self) -> bool {
        self.kind == "inclusive" && !self.is_own
    }
}

/// Lists have the largest change first.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Comparison {
    pub runs: [usize; 2],
    pub frames: [usize; 2],
    pub frame_time: BTreeMap<Statistic, TimeChange>,
    /// The other statistics, as far as every run shows them.
    pub load: BTreeMap<Statistic, TimeChange>,
    /// The most specific function or GPU pass that accounts for the largest change.
    pub culprit: Option<ItemChange>,
    /// Causes of hitches that only the runs after the change have, the costliest first.
    pub new_causes: Vec<CauseChange>,
    /// The same for the runs before it.
    pub vanished_causes: Vec<CauseChange>,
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
    let notable = NOTABLE * change(&Figure::Overall(Statistic::Mean)).before_ns;
    for figure in BTreeSet::from_iter(all().flat_map(|run| run.whole.values.keys())) {
        let change = change(figure);
        let (list, name, kind) = match figure {
            Figure::Overall(statistic) => {
                if statistic.is_frame_time() {
                    comparison.frame_time.insert(*statistic, change);
                } else if all().all(|run| run.statistic(*statistic).is_some()) {
                    comparison.load.insert(*statistic, change);
                }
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
                is_own: !matches!(figure, Figure::Function { .. })
                    || all().any(|run| run.own_functions.contains(name)),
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
    let means = [
        Statistic::Mean,
        Statistic::CpuBusy,
        Statistic::CpuWork,
        Statistic::GpuBusy,
    ];
    comparison.culprit = comparison.culprit_among(&means).cloned();
    let (causes, runs) = (CauseChange::all([before, after]), comparison.runs);
    let only_on = |side| {
        causes
            .iter()
            .filter(move |it| it.is_only_on(side, runs))
            .cloned()
    };
    comparison.new_causes = only_on(1).collect();
    comparison.vanished_causes = only_on(0).rev().collect();
    comparison
}

impl Comparison {
    /// `None` unless every run shows it.
    pub fn change_of(&self, statistic: Statistic) -> Option<&TimeChange> {
        self.frame_time
            .get(&statistic)
            .or(self.load.get(&statistic))
    }

    /// The function or pass that accounts for most of the largest real change among `statistics`.
    /// Under a frame limiter the frame time hardly moves, and anything would account for that.
    pub(super) fn culprit_among(&self, statistics: &[Statistic]) -> Option<&ItemChange> {
        let changes = statistics
            .iter()
            .filter_map(|it| Some((*it, self.change_of(*it)?)));
        let size = |change: &TimeChange| change.change_ns.abs();
        let (statistic, whole) = changes
            .filter(|(_, change)| change.significant)
            .max_by(|a, b| size(a.1).total_cmp(&size(b.1)))?;
        let (functions, passes): (&[ItemChange], &[ItemChange]) = match statistic {
            Statistic::CpuBusy | Statistic::CpuWork => (&self.functions, &[]),
            Statistic::GpuBusy => (&[], &self.gpu),
            _ => (&self.functions, &self.gpu),
        };
        let items = functions.iter().chain(passes);
        let items =
            items.filter(|it| it.change.significant && it.change.change_ns * whole.change_ns > 0.0);
        let own_times = items.clone().filter(|it| it.kind == "exclusive");
        let to_explain = own_times
            .map(|it| size(&it.change))
            .fold(size(whole), f64::max);
        let accounting = items
            .filter(|it| it.kind != "exclusive" && size(&it.change) >= MOST_OF_IT * to_explain);

        // Its callers, up to `main`, change by as much as it does. So the most specific is the one
        // that takes the least time apart from the change, and of equals the one that changed least.
        let rank = |it: &ItemChange| {
            let rest = it.change.before_ns.min(it.change.after_ns);
            let itself = functions
                .iter()
                .find(|own| own.kind == "exclusive" && own.name == it.name);
            let itself = itself.map_or(0.0, |own| size(&own.change));
            (
                !it.is_own,
                rest as u64,
                size(&it.change) as u64,
                std::cmp::Reverse(itself as u64),
            )
        };
        accounting.min_by_key(|it| rank(it))
    }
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

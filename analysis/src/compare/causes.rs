//! Matches the causes of hitches across runs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::run::ComparedRun;
use crate::explain::CauseKind;

/// One cause of hitches. Each pair of numbers is for the runs before and those after.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CauseChange {
    pub kind: CauseKind,
    pub title: String,
    pub culprit: Option<String>,
    /// How many runs have it.
    pub runs: [usize; 2],
    /// The mean number of its hitches in a run.
    pub hitches: [f64; 2],
    /// The mean time lost to them in a run.
    pub lost_ns: [f64; 2],
}

impl CauseChange {
    /// Every cause, the one that grew most first.
    pub(super) fn all(sides: [&[ComparedRun]; 2]) -> Vec<Self> {
        let mut causes = BTreeMap::new();
        for (side, runs) in sides.into_iter().enumerate() {
            for group in runs.iter().flat_map(|run| &run.hitch_groups) {
                let cause = causes
                    .entry((group.kind, &group.title))
                    .or_insert_with(|| Self {
                        kind: group.kind,
                        title: group.title.clone(),
                        culprit: group.culprit.clone(),
                        runs: [0; 2],
                        hitches: [0.0; 2],
                        lost_ns: [0.0; 2],
                    });
                cause.runs[side] += 1;
                cause.hitches[side] += group.frames.len() as f64 / runs.len() as f64;
                cause.lost_ns[side] += group.lost_ns as f64 / runs.len() as f64;
            }
        }
        let mut causes = Vec::from_iter(causes.into_values());
        let growth = |it: &Self| it.lost_ns[1] - it.lost_ns[0];
        causes.sort_by(|a, b| growth(b).total_cmp(&growth(a)));
        causes
    }

    /// Whether most of the `runs` of one side have it, and none of the other. What a busy machine did
    /// to one run in five is no news.
    pub(super) fn is_only_on(&self, side: usize, runs: [usize; 2]) -> bool {
        self.runs[1 - side] == 0 && 2 * self.runs[side] > runs[side]
    }
}

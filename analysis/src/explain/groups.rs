//! What the hitches of a capture have in common.

use std::collections::BTreeMap;

use super::thresholds::RECURRING_HITCHES;
use super::verdict::{CauseKind, Hitch, HitchGroup};
use crate::stats::Sorted;

/// The gap that at least three of four gaps keep to, within a tenth.
fn period(hitches: &[&Hitch]) -> Option<u64> {
    let gaps = Sorted::from_iter(hitches.windows(2).map(|it| it[1].start_ns - it[0].start_ns));
    let median = gaps
        .median()
        .filter(|_| hitches.len() >= RECURRING_HITCHES)?;
    let regular = gaps
        .values()
        .iter()
        .filter(|gap| gap.abs_diff(median) <= median / 10);
    (4 * regular.count() >= 3 * gaps.values().len()).then_some(median)
}

/// Groups hitches, which are in time order, by their largest cause. The costliest group is first.
pub(super) fn of(hitches: &[Hitch]) -> Vec<HitchGroup> {
    let mut alike: BTreeMap<(CauseKind, &str), Vec<&Hitch>> = BTreeMap::new();
    for hitch in hitches {
        let title = hitch
            .causes
            .first()
            .map_or("as slow as the frames around", |it| &it.title);
        alike.entry((hitch.kind(), title)).or_default().push(hitch);
    }
    let group = |((kind, title), hitches): ((CauseKind, &str), Vec<&Hitch>)| {
        let worst = hitches.iter().max_by_key(|hitch| hitch.excess());
        HitchGroup {
            kind,
            title: title.to_owned(),
            culprit: worst.and_then(|hitch| hitch.causes.first()?.culprit.clone()),
            remedy: worst.and_then(|hitch| Some(hitch.causes.first()?.remedy.clone())),
            frames: hitches.iter().map(|hitch| hitch.frame).collect(),
            lost_ns: hitches
                .iter()
                .map(|it| it.excess())
                .fold(0, u64::saturating_add),
            period_ns: period(&hitches),
        }
    };
    let mut groups = Vec::from_iter(alike.into_iter().map(group));
    groups.sort_by_key(|group| std::cmp::Reverse(group.lost_ns));
    groups
}

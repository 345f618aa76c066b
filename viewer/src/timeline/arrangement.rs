//! The user's order of groups, and which are pinned, collapsed or filtered out.

use rustc_hash::FxHashMap;

use super::layout::{GroupDisplay, GroupKey, TrackGroup};

#[derive(Default)]
pub(super) struct Arrangement {
    looks: FxHashMap<GroupKey, GroupDisplay>,
    /// Each group's place, as of the last time that one was moved.
    ranks: FxHashMap<GroupKey, usize>,
    pub(super) filter: String,
}

impl Arrangement {
    pub(super) fn look(&self, key: &GroupKey) -> GroupDisplay {
        self.looks.get(key).copied().unwrap_or_default()
    }

    pub(super) fn look_mut(&mut self, key: &GroupKey) -> &mut GroupDisplay {
        self.looks.entry(key.clone()).or_default()
    }

    /// All groups in order. One that appeared since the last move follows its usual predecessor.
    fn ordered<'a>(&self, groups: &'a [TrackGroup]) -> Vec<&'a TrackGroup> {
        let mut rank = 0;
        let ranked = groups.iter().map(|group| {
            rank = self.ranks.get(&group.key).map_or(rank, |rank| rank + 1);
            (rank, group)
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, group)| group).collect()
    }

    /// The pinned groups, and the others that match any word of the filter.
    pub(super) fn shown<'a>(
        &self,
        groups: &'a [TrackGroup],
    ) -> (Vec<&'a TrackGroup>, Vec<&'a TrackGroup>) {
        let filter = self.filter.to_lowercase();
        let words: Vec<&str> = filter.split([' ', ',']).filter(|w| !w.is_empty()).collect();
        let ordered = self.ordered(groups).into_iter();
        let (pinned, mut rest): (Vec<_>, Vec<_>) =
            ordered.partition(|group| self.look(&group.key).pinned);
        if !words.is_empty() {
            rest.retain(|group| {
                let text = format!("{} {}", group.title, group.subtitle).to_lowercase();
                words.iter().any(|word| text.contains(word))
            });
        }
        (pinned, rest)
    }

    /// Puts `moved` next to `neighbour`, pinned if that is.
    pub(super) fn place(
        &mut self,
        groups: &[TrackGroup],
        moved: &GroupKey,
        neighbour: &GroupKey,
        after: bool,
    ) {
        let ordered = self.ordered(groups).into_iter().map(|group| &group.key);
        let mut keys: Vec<&GroupKey> = ordered.filter(|key| *key != moved).collect();
        let Some(index) = keys.iter().position(|key| *key == neighbour) else {
            return;
        };
        keys.insert(index + usize::from(after), moved);
        self.ranks = keys.into_iter().cloned().zip(0..).collect();
        self.look_mut(moved).pinned = self.look(neighbour).pinned;
    }

    pub(super) fn collapse_all(&mut self, groups: &[TrackGroup], collapsed: bool) {
        for group in groups {
            self.look_mut(&group.key).collapsed = collapsed;
        }
    }

    pub(super) fn reset_order(&mut self) {
        self.ranks.clear();
    }
}

//! The order of groups, and which are pinned, collapsed, folded away or filtered out.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::layout::{GroupDisplay, GroupKey, TrackGroup};
use crate::selection::TimelineRows;

/// A flame chart with fewer levels says little.
const USEFUL_LEVELS: u16 = 4;

/// What the user did to groups, by their [lasting names](TrackGroup::name). The settings store it, so
/// a field keeps its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SavedTracks {
    pinned: BTreeSet<String>,
    collapsed: BTreeSet<String>,
    /// As of the last time that one was moved.
    order: Vec<String>,
}

#[derive(Default)]
pub(super) struct Arrangement {
    pub(super) saved: SavedTracks,
    /// The rows of the critical path, which come first and show their sampled stacks.
    path: Vec<TimelineRows>,
    is_path_first: bool,
    /// Whether the window is too low for all the rows of the path.
    is_tight: bool,
    /// The threads whose sampled stacks the user has shown or hidden.
    chosen_stacks: FxHashMap<GroupKey, bool>,
    stack_levels: FxHashMap<GroupKey, u16>,
    pub(super) shows_idle: bool,
    /// Whether sampled stacks have the library functions between the game's too.
    pub(super) shows_libraries: bool,
    pub(super) filter: String,
}

fn set_member(set: &mut BTreeSet<String>, group: &TrackGroup, is_member: bool) {
    match is_member {
        true => set.insert(group.name.clone()),
        false => set.remove(&group.name),
    };
}

impl Arrangement {
    pub(super) fn look(&self, group: &TrackGroup) -> GroupDisplay {
        let chosen = self.chosen_stacks.get(&group.key).copied();
        let on_path = self.place_on_path(group);
        let only_waits = on_path.is_some() && group.has_stacks() && !self.is_culprit(group);
        GroupDisplay {
            is_compact: self.is_tight
                && (only_waits && chosen.is_none() || matches!(group.key, GroupKey::Frames(_))),
            collapsed: match group.key {
                GroupKey::Idle => !self.shows_idle,
                _ => self.saved.collapsed.contains(&group.name),
            },
            pinned: self.saved.pinned.contains(&group.name),
            stack_levels: match chosen.unwrap_or(on_path.is_some()) {
                true => self.stack_levels.get(&group.key).copied().unwrap_or(1),
                false => 0,
            },
        }
    }

    pub(super) fn set_collapsed(&mut self, group: &TrackGroup, collapsed: bool) {
        match group.key {
            GroupKey::Idle => self.shows_idle = !collapsed,
            _ => set_member(&mut self.saved.collapsed, group, collapsed),
        }
    }

    pub(super) fn set_pinned(&mut self, group: &TrackGroup, pinned: bool) {
        set_member(&mut self.saved.pinned, group, pinned);
    }

    pub(super) fn show_stacks(&mut self, key: GroupKey, is_shown: bool) {
        self.chosen_stacks.insert(key, is_shown);
    }

    pub(super) fn set_stack_levels(&mut self, group: &TrackGroup, levels: u16) {
        self.stack_levels.insert(group.key.clone(), levels);
    }

    pub(super) fn set_path(&mut self, groups: &[TrackGroup], rows: Vec<TimelineRows>) {
        (self.path, self.is_path_first) = (rows, true);
        self.stack_levels.clear();
        for group in groups {
            if self.place_on_path(group).is_some() {
                self.set_collapsed(group, false);
            }
        }
    }

    pub(super) fn place_on_path(&self, group: &TrackGroup) -> Option<usize> {
        self.path.iter().position(|rows| group.holds(rows))
    }

    fn is_culprit(&self, group: &TrackGroup) -> bool {
        self.path.last().is_some_and(|rows| group.holds(rows))
    }

    /// Decides whether the frames and the path fit into `height` with all their rows.
    pub(super) fn fit_path(&mut self, groups: &[TrackGroup], height: f32) {
        let leading = groups
            .iter()
            .filter(|it| matches!(it.key, GroupKey::Frames(_)) || self.place_on_path(it).is_some());
        let roomy = GroupDisplay {
            stack_levels: USEFUL_LEVELS,
            ..GroupDisplay::default()
        };
        self.is_tight =
            !self.path.is_empty() && leading.map(|it| it.height(roomy)).sum::<f32>() > height;
    }

    /// All groups in the user's order. One that appeared since the last move follows its usual predecessor.
    fn ordered<'a>(&self, groups: &'a [TrackGroup]) -> Vec<&'a TrackGroup> {
        let ranks: FxHashMap<&str, usize> = self
            .saved
            .order
            .iter()
            .map(String::as_str)
            .zip(1..)
            .collect();
        let mut rank = 0;
        let ranked = groups.iter().map(|group| {
            rank = ranks.get(group.name.as_str()).copied().unwrap_or(rank);
            (rank, group)
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, group)| group).collect()
    }

    /// The pinned groups, and the others that match any word of the filter or else are not folded away.
    pub(super) fn shown<'a>(
        &self,
        groups: &'a [TrackGroup],
    ) -> (Vec<&'a TrackGroup>, Vec<&'a TrackGroup>) {
        let filter = self.filter.to_lowercase();
        let words: Vec<&str> = filter.split([' ', ',']).filter(|w| !w.is_empty()).collect();
        let ordered = self.ordered(groups).into_iter();
        let (pinned, mut rest): (Vec<_>, Vec<_>) =
            ordered.partition(|group| self.saved.pinned.contains(&group.name));
        rest.retain(|group| match words.is_empty() {
            true => self.shows_idle || !group.is_idle,
            false => {
                let text = format!("{} {}", group.title, group.subtitle).to_lowercase();
                group.key != GroupKey::Idle && words.iter().any(|word| text.contains(word))
            }
        });
        if self.is_path_first && !self.path.is_empty() {
            let frames = rest
                .iter()
                .take_while(|it| matches!(it.key, GroupKey::Frames(_)))
                .count();
            rest[frames..]
                .sort_by_cached_key(|group| self.place_on_path(group).unwrap_or(usize::MAX));
        }
        (pinned, rest)
    }

    /// Puts `moved` next to `neighbour`, pinned if that is.
    pub(super) fn place(
        &mut self,
        groups: &[TrackGroup],
        moved: &TrackGroup,
        neighbour: &TrackGroup,
        after: bool,
    ) {
        let ordered = self.ordered(groups).into_iter().map(|group| &group.name);
        let mut names: Vec<&String> = ordered.filter(|name| **name != moved.name).collect();
        let Some(index) = names.iter().position(|name| **name == neighbour.name) else {
            return;
        };
        names.insert(index + usize::from(after), &moved.name);
        self.saved.order = names.into_iter().cloned().collect();
        self.set_pinned(moved, self.look(neighbour).pinned);
        // Otherwise the group would not land where it was dropped.
        self.is_path_first &= [moved, neighbour]
            .iter()
            .all(|it| self.place_on_path(it).is_none());
    }

    pub(super) fn collapse_all(&mut self, groups: &[TrackGroup], collapsed: bool) {
        groups
            .iter()
            .for_each(|group| self.set_collapsed(group, collapsed));
    }

    pub(super) fn reset_order(&mut self) {
        self.saved.order.clear();
    }
}

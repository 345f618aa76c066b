//! The selected samples, added up by thread and call path.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use orbit_capture::{Capture, Sample, StackId, StackStatus, TrackKind};
use rustc_hash::FxHashMap;

use super::paths::{Graft, Paths, PathsBuilder};
use super::{Cost, Label, Measure, Tree, waits};
use crate::Selection;

/// Cheap to clone.
#[derive(Clone)]
pub struct Profile {
    paths: Arc<Paths>,
    /// By thread. A thread and a path may come more than once.
    groups: Arc<[Group]>,
    total: Cost,
    failures: BTreeMap<StackStatus, Cost>,
}

#[derive(Clone, Copy)]
pub(super) struct Group {
    pub tid: u32,
    pub path: u32,
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionCost {
    pub label: Label,
    /// Where it is anywhere on the stack. Recursion counts once.
    pub inclusive: Cost,
    /// Where it is innermost.
    pub exclusive: Cost,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackCost {
    /// Innermost first. An incomplete stack ends in [`Label::Failed`].
    pub frames: Vec<Label>,
    pub cost: Cost,
}

impl Profile {
    pub fn new(capture: &Capture, selection: &Selection, measure: Measure) -> Self {
        let kind = match measure {
            Measure::Cpu => TrackKind::Samples,
            Measure::PageFaults => TrackKind::PageFaults,
            Measure::Waiting => TrackKind::ThreadStates,
        };
        let mut tally = Tally::new(capture);
        for track in capture.tracks_of(kind) {
            let tid = track.info().tid().unwrap_or_default();
            if !selection.has_thread(tid) {
                continue;
            }
            if measure == Measure::Waiting {
                waits::weighed(capture, track, &selection.range).for_each(|it| tally.add(tid, it));
                continue;
            }
            for lane in track.lanes() {
                let rows = lane.rows_starting_in(&selection.range);
                rows.for_each(|row| tally.add(tid, lane.get(row)));
            }
        }
        tally.finish(capture)
    }

    /// A profile of any samples, each with its thread. It is fastest if they come thread by thread.
    pub fn of_samples(capture: &Capture, samples: impl IntoIterator<Item = (u32, Sample)>) -> Self {
        let mut tally = Tally::new(capture);
        for (tid, sample) in samples {
            tally.add(tid, sample);
        }
        tally.finish(capture)
    }

    pub fn total(&self) -> Cost {
        self.total
    }

    /// The stacks that do not reach their thread's root, by cause.
    pub fn failures(&self) -> &BTreeMap<StackStatus, Cost> {
        &self.failures
    }

    /// The threads, costliest first.
    pub fn threads(&self) -> Vec<(u32, Cost)> {
        let mut threads = Vec::new();
        for groups in self.groups.chunk_by(|a, b| a.tid == b.tid) {
            let mut cost = Cost::default();
            groups.iter().for_each(|group| cost += group.cost);
            threads.push((groups[0].tid, cost));
        }
        threads.sort_by_key(|&(_, cost)| Reverse(cost));
        threads
    }

    /// Every function on any stack, by exclusive cost and then by inclusive cost.
    pub fn functions(&self) -> Vec<FunctionCost> {
        let mut rows = FxHashMap::<Label, (FunctionCost, u32)>::default();
        let mut open = Vec::new();
        self.top_down().walk(|_, node| {
            for label in open.drain(node.depth as usize..) {
                rows.entry(label).and_modify(|(_, nesting)| *nesting -= 1);
            }
            open.push(node.label);
            let blank = FunctionCost {
                label: node.label,
                inclusive: Cost::default(),
                exclusive: Cost::default(),
            };
            let (row, nesting) = rows.entry(node.label).or_insert((blank, 0));
            if *nesting == 0 {
                row.inclusive += node.inclusive;
            }
            row.exclusive += node.exclusive;
            *nesting += 1;
            true
        });
        let rows = rows.into_values().map(|(row, _)| row);
        let mut rows: Vec<_> = rows
            .filter(|row| matches!(row.label, Label::Function(_) | Label::Address(_)))
            .collect();
        rows.sort_unstable_by_key(|row| (Reverse((row.exclusive, row.inclusive)), row.label));
        rows
    }

    /// The distinct stacks that hold `label`, costliest first. [`Label::All`] is on every one.
    pub fn stacks_of(&self, label: Label) -> impl ExactSizeIterator<Item = StackCost> + use<> {
        let mut holds = Vec::with_capacity(self.paths.steps.len());
        for step in &self.paths.steps {
            holds.push(step.label == label || holds.get(step.parent as usize) == Some(&true));
        }
        let mut stacks: Vec<_> = (0..).zip(self.cost_of_paths()).collect();
        stacks.retain(|(path, cost)| cost.samples > 0 && holds[*path as usize]);
        stacks.sort_by_key(|&(_, cost)| Reverse(cost));
        let paths = self.paths.clone();
        stacks.into_iter().map(move |(path, cost)| StackCost {
            frames: paths.labels(path).collect(),
            cost,
        })
    }

    /// Callers above callees, with all threads merged.
    pub fn top_down(&self) -> Tree {
        Tree::top_down(&self.paths, self.cost_of_paths())
    }

    /// Callers above callees, under a node for each thread.
    pub fn top_down_by_thread(&self) -> Tree {
        let mut paths = PathsBuilder::new();
        let mut graft = Graft::new(self.paths.steps.len());
        let mut costs = Vec::new();
        for group in self.groups.iter() {
            let thread = paths.child(0, Label::Thread(group.tid));
            let path = graft.path(&mut paths, thread, &self.paths, group.path) as usize;
            costs.resize(costs.len().max(path + 1), Cost::default());
            costs[path] += group.cost;
        }
        Tree::top_down(&paths.finish(), costs)
    }

    /// Innermost functions above their callers, and threads as the leaves.
    pub fn bottom_up(&self) -> Tree {
        Tree::bottom_up(self.paths.clone(), self.groups.to_vec(), self.total)
    }

    fn cost_of_paths(&self) -> Vec<Cost> {
        let mut costs = vec![Cost::default(); self.paths.steps.len()];
        for group in self.groups.iter() {
            costs[group.path as usize] += group.cost;
        }
        costs
    }
}

/// Adds up samples that have the same thread, stack and status.
struct Tally {
    entries: Vec<(u32, StackId, StackStatus, Cost)>,
    /// By stack: one more than the index of its latest entry.
    latest: Vec<u32>,
}

impl Tally {
    fn new(capture: &Capture) -> Self {
        Self {
            entries: Vec::new(),
            latest: vec![0; capture.stack_count()],
        }
    }

    #[inline]
    fn add(&mut self, tid: u32, sample: Sample) {
        let cost = Cost {
            weight: sample.weight,
            samples: 1,
        };
        let defined = sample.stack.index() < self.latest.len();
        let stack = if defined { sample.stack } else { StackId::NONE };
        let latest = &mut self.latest[stack.index()];
        match self.entries.get_mut((*latest as usize).wrapping_sub(1)) {
            Some(entry) if (entry.0, entry.2) == (tid, sample.status) => entry.3 += cost,
            _ => {
                self.entries.push((tid, stack, sample.status, cost));
                *latest = self.entries.len() as u32;
            }
        }
    }

    fn finish(mut self, capture: &Capture) -> Profile {
        let mut paths = PathsBuilder::new();
        let mut graft = Graft::new(capture.stack_count());
        let mut total = Cost::default();
        let mut failures = BTreeMap::<_, Cost>::new();
        let mut groups = Vec::<Group>::new();
        // By path: the index of its latest group.
        let mut latest = Vec::new();
        if !self.entries.is_sorted_by_key(|entry| entry.0) {
            self.entries.sort_by_key(|entry| entry.0);
        }
        for (tid, stack, status, cost) in self.entries {
            total += cost;
            let base = match status {
                StackStatus::Complete if stack == StackId::NONE => paths.child(0, Label::NoStack),
                StackStatus::Complete => 0,
                _ => {
                    *failures.entry(status).or_default() += cost;
                    paths.child(0, Label::Failed(status))
                }
            };
            let path = graft.stack(&mut paths, base, capture, stack);
            latest.resize(latest.len().max(path as usize + 1), usize::MAX);
            match groups.get_mut(latest[path as usize]) {
                Some(group) if group.tid == tid => group.cost += cost,
                _ => {
                    latest[path as usize] = groups.len();
                    groups.push(Group { tid, path, cost });
                }
            }
        }
        Profile {
            paths: Arc::new(paths.finish()),
            groups: groups.into(),
            total,
            failures,
        }
    }
}

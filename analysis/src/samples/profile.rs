//! The selected samples, added up by thread and call path.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use orbit_capture::{Capture, Sample, StackId, StackStatus, TimeRange, TrackKind};

use super::cost::{Cost, Measure, PathCost, cost_of};
use super::label::StackLabel;
use super::paths::{CallPaths, PathsBuilder, StackSet};
use super::tree::{CallTree, TreeShape};
use super::waits;
use crate::Selection;

/// Cheap to clone.
#[derive(Clone)]
pub struct Profile {
    paths: Arc<CallPaths>,
    /// By thread.
    groups: Arc<Vec<PathCost>>,
    total: Cost,
    failures: BTreeMap<StackStatus, Cost>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionCost {
    pub label: StackLabel,
    /// Where it is anywhere on the stack. Recursion counts once.
    pub inclusive: Cost,
    /// Where it is innermost.
    pub exclusive: Cost,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackCost {
    /// Innermost first. An incomplete stack ends in [`StackLabel::Failed`].
    pub frames: Vec<StackLabel>,
    pub cost: Cost,
}

impl Profile {
    pub fn new(capture: &Capture, selection: &Selection, measure: Measure) -> Self {
        let kind = match measure {
            Measure::Cpu => TrackKind::Samples,
            Measure::PageFaults => TrackKind::PageFaults,
            Measure::WakeUps => TrackKind::WakeStacks,
            Measure::Waiting => TrackKind::ThreadStates,
        };
        let mut tally = ProfileBuilder::new(capture);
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
        tally.finish()
    }

    /// A profile of any samples, each with its thread.
    pub fn of_samples(capture: &Capture, samples: impl IntoIterator<Item = (u32, Sample)>) -> Self {
        let mut tally = ProfileBuilder::new(capture);
        for (tid, sample) in samples {
            tally.add(tid, sample);
        }
        tally.finish()
    }

    /// Where some threads spent `range`, running or waiting.
    pub fn of_wall_time(capture: &Capture, tids: &[u32], range: &TimeRange) -> Self {
        let mut tally = ProfileBuilder::new(capture);
        for &tid in tids {
            let samples = capture.thread_track(TrackKind::Samples, tid).into_iter();
            let states = capture
                .thread_track(TrackKind::ThreadStates, tid)
                .into_iter();
            let waits = states.flat_map(|it| waits::weighed(capture, it, range));
            for sample in samples.flat_map(|it| it.events(range)).chain(waits) {
                tally.add(tid, sample);
            }
        }
        tally.finish()
    }

    pub fn total(&self) -> Cost {
        self.total
    }

    /// Callers below callees, from the outermost call of `label` on: who calls it, and how much.
    pub fn callers_of(&self, label: StackLabel) -> CallTree {
        let calls = self.paths.outermost_calls();
        let calls = calls.filter(|(number, _)| self.paths.labels.get(*number) == label);
        let calls = Vec::from_iter(calls.map(|(_, paths)| paths));
        let through = self.groups.iter().filter_map(|group| {
            let call = calls.get(calls.partition_point(|it| it.end <= group.path))?;
            call.contains(&group.path).then_some(PathCost {
                path: call.start,
                ..*group
            })
        });
        CallTree::new(TreeShape::BottomUp, self.paths.clone(), through.collect())
    }

    /// The stacks that do not reach their thread's root, by cause.
    pub fn failures(&self) -> &BTreeMap<StackStatus, Cost> {
        &self.failures
    }

    /// The threads, costliest first.
    pub fn threads(&self) -> Vec<(u32, Cost)> {
        let by_thread = self.groups.chunk_by(|a, b| a.tid == b.tid);
        let mut threads: Vec<_> = by_thread.map(|it| (it[0].tid, cost_of(it))).collect();
        threads.sort_by_key(|&(_, cost)| Reverse(cost));
        threads
    }

    /// Every function on any stack, by exclusive cost and then by inclusive cost.
    pub fn functions(&self) -> Vec<FunctionCost> {
        let blank = |number| FunctionCost {
            label: self.paths.labels.get(number),
            inclusive: Cost::default(),
            exclusive: Cost::default(),
        };
        let mut rows: Vec<_> = (0..self.paths.labels.len() as u32).map(blank).collect();
        let mut costs = self.cost_of_paths();
        for (path, step) in self.paths.steps.iter().enumerate() {
            rows[step.label as usize].exclusive += costs[path];
        }
        for (path, step) in self.paths.steps.iter().enumerate().skip(1).rev() {
            let cost = costs[path];
            costs[step.parent as usize] += cost;
        }
        for (label, paths) in self.paths.outermost_calls() {
            rows[label as usize].inclusive += costs[paths.start as usize];
        }
        rows.retain(|row| {
            row.inclusive.samples > 0
                && matches!(row.label, StackLabel::Function(_) | StackLabel::Address(_))
        });
        rows.sort_unstable_by_key(|row| (Reverse((row.exclusive, row.inclusive)), row.label));
        rows
    }

    /// The distinct stacks that hold `label`, costliest first. [`StackLabel::All`] is on every one.
    pub fn stacks_of(&self, label: StackLabel) -> impl ExactSizeIterator<Item = StackCost> + use<> {
        let costs = self.cost_of_paths();
        let calls = self.paths.outermost_calls();
        let calls = calls.filter(|(number, _)| self.paths.labels.get(*number) == label);
        let stacks = calls.flat_map(|(_, paths)| paths.map(|path| (path, costs[path as usize])));
        let mut stacks: Vec<_> = stacks.filter(|(_, cost)| cost.samples > 0).collect();
        stacks.sort_by_key(|&(_, cost)| Reverse(cost));
        let paths = self.paths.clone();
        stacks.into_iter().map(move |(path, cost)| StackCost {
            frames: paths.labels_of(path).collect(),
            cost,
        })
    }

    /// Callers above callees, with all threads merged.
    pub fn top_down(&self) -> CallTree {
        let costs = (0..).zip(self.cost_of_paths());
        let merged = costs.filter(|(_, cost)| cost.samples > 0);
        let merged = merged.map(|(path, cost)| PathCost { tid: 0, path, cost });
        CallTree::new(TreeShape::TopDown, self.paths.clone(), merged.collect())
    }

    /// Callers above callees, under a node for each thread.
    pub fn top_down_by_thread(&self) -> CallTree {
        CallTree::new(
            TreeShape::ByThread,
            self.paths.clone(),
            self.groups.to_vec(),
        )
    }

    /// Innermost functions above their callers, and threads as the leaves.
    pub fn bottom_up(&self) -> CallTree {
        CallTree::new(
            TreeShape::BottomUp,
            self.paths.clone(),
            self.groups.to_vec(),
        )
    }

    fn cost_of_paths(&self) -> Vec<Cost> {
        let mut costs = vec![Cost::default(); self.paths.steps.len()];
        for group in self.groups.iter() {
            costs[group.path as usize] += group.cost;
        }
        costs
    }
}

/// Collects samples by status, since each status has its own branch of the paths.
struct ProfileBuilder<'a> {
    capture: &'a Capture,
    /// The `path` of these groups is still a stack's id.
    by_status: Vec<Option<(StackSet, Vec<PathCost>)>>,
}

impl<'a> ProfileBuilder<'a> {
    fn new(capture: &'a Capture) -> Self {
        let by_status = StackStatus::ALL.iter().map(|_| None).collect();
        Self { capture, by_status }
    }

    #[inline]
    fn add(&mut self, tid: u32, sample: Sample) {
        let is_defined = sample.stack.index() < self.capture.stack_count();
        let stack = if is_defined {
            sample.stack
        } else {
            StackId::NONE
        };
        let (stacks, groups) = self.by_status[sample.status as usize]
            .get_or_insert_with(|| (StackSet::new(self.capture), Vec::new()));
        stacks.insert(stack);
        let cost = Cost {
            weight: sample.weight,
            samples: 1,
        };
        let path = stack.0;
        groups.push(PathCost { tid, path, cost });
    }

    fn finish(self) -> Profile {
        let mut builder = PathsBuilder::new(self.capture);
        let mut failures = BTreeMap::new();
        let mut all = Vec::new();
        for (&status, tallied) in StackStatus::ALL.iter().zip(self.by_status) {
            let Some((stacks, mut groups)) = tallied else {
                continue;
            };
            let mut base = 0;
            if status != StackStatus::Complete {
                failures.insert(status, cost_of(&groups));
                base = builder.child(0, StackLabel::Failed(status));
            }
            let paths = builder.add(self.capture, base, stacks);
            for group in &mut groups {
                group.path = match paths[group.path as usize] {
                    0 => builder.child(0, StackLabel::NoStack),
                    path => path,
                };
            }
            match all.is_empty() {
                true => all = groups,
                false => all.append(&mut groups),
            }
        }
        let (paths, numbers) = builder.finish();
        if !all.is_sorted_by_key(|group| group.tid) {
            all.sort_by_key(|group| group.tid);
        }

        // By path: one more than the index of its latest group.
        let mut latest = vec![0_u32; numbers.len()];
        let (mut kept, mut thread_start) = (0, 0);
        for index in 0..all.len() {
            let group = all[index];
            if all[thread_start].tid != group.tid {
                thread_start = kept;
            }
            let latest = &mut latest[group.path as usize];
            if *latest as usize > thread_start {
                all[*latest as usize - 1].cost += group.cost;
            } else {
                let path = numbers[group.path as usize];
                all[kept] = PathCost { path, ..group };
                kept += 1;
                *latest = kept as u32;
            }
        }
        all.truncate(kept);
        all.shrink_to_fit();
        Profile {
            paths: Arc::new(paths),
            total: cost_of(&all),
            groups: Arc::new(all),
            failures,
        }
    }
}

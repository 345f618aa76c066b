//! The tree of call paths by function, into which stacks of addresses collapse.
//!
//! A capture can have millions of stack nodes, so every pass here runs through memory in order.

use std::ops::Range;

use orbit_capture::{Capture, FunctionId, StackId};
use rustc_hash::FxHashMap;

use super::StackLabel;

/// Paths are numbered in preorder, so those that continue one follow it. Path 0 is the empty one.
pub(super) struct CallPaths {
    pub steps: Vec<PathStep>,
    pub labels: LabelNumbers,
}

/// The last step of a path.
#[derive(Clone, Copy, Default)]
pub(super) struct PathStep {
    pub parent: u32,
    /// In [`LabelNumbers`].
    pub label: u32,
    /// The first path that does not begin with this one.
    pub end: u32,
}

impl CallPaths {
    /// From the innermost step out.
    pub(super) fn labels_of(&self, mut path: u32) -> impl Iterator<Item = StackLabel> {
        std::iter::from_fn(move || {
            let step = (path != 0).then(|| self.steps[path as usize])?;
            path = step.parent;
            Some(self.labels.get(step.label))
        })
    }

    /// For each step whose label none of its callers has: the label, and the paths through it.
    pub(super) fn outermost_calls(&self) -> impl Iterator<Item = (u32, Range<u32>)> {
        let mut inside_until = vec![0; self.labels.len()];
        (0..).zip(&self.steps).filter_map(move |(path, step)| {
            let until = &mut inside_until[step.label as usize];
            (*until <= path).then(|| {
                *until = step.end;
                (step.label, path..step.end)
            })
        })
    }
}

/// Gives labels dense numbers. A function's is its id.
pub(super) struct LabelNumbers {
    functions: u32,
    others: Vec<StackLabel>,
    numbers: FxHashMap<StackLabel, u32>,
}

impl LabelNumbers {
    #[inline]
    fn number(&mut self, label: StackLabel) -> u32 {
        match label {
            StackLabel::Function(FunctionId(id)) if id < self.functions => id,
            _ => *self.numbers.entry(label).or_insert_with(|| {
                self.others.push(label);
                self.functions + self.others.len() as u32 - 1
            }),
        }
    }

    pub(super) fn get(&self, number: u32) -> StackLabel {
        match number.checked_sub(self.functions) {
            Some(index) => self.others[index as usize],
            None => StackLabel::Function(FunctionId(number)),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.functions as usize + self.others.len()
    }
}

/// Some of a capture's stacks, as a bit for each.
pub(super) struct StackSet(Vec<u64>);

impl StackSet {
    pub(super) fn new(capture: &Capture) -> Self {
        Self(vec![0; capture.stack_count().div_ceil(64)])
    }

    #[inline]
    pub(super) fn insert(&mut self, stack: StackId) {
        self.0[stack.index() / 64] |= 1 << (stack.0 % 64);
    }

    /// A stack's callers have a lower id, so one pass downwards finds them all.
    fn add_callers(&mut self, capture: &Capture) {
        for word in (0..self.0.len()).rev() {
            let mut unvisited = u64::MAX;
            while let Some(bit) = (self.0[word] & unvisited).checked_ilog2() {
                self.insert(capture.stack_node(StackId(word as u32 * 64 + bit)).parent);
                unvisited = (1 << bit) - 1;
            }
        }
    }

    fn iter(&self) -> impl Iterator<Item = StackId> {
        (0..).zip(&self.0).flat_map(|(word, &bits)| {
            let rest = std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)));
            let rest = rest.take_while(|&bits| bits != 0);
            rest.map(move |bits| StackId(word * 64 + bits.trailing_zeros()))
        })
    }
}

/// Numbers paths as they turn up, so that a parent's number is below its children's.
pub(super) struct PathsBuilder {
    labels: LabelNumbers,
    /// `end` holds the first child for now. Most steps have no other, and need no hashing.
    steps: Vec<PathStep>,
    other_children: FxHashMap<(u32, u32), u32>,
}

impl PathsBuilder {
    pub(super) fn new(capture: &Capture) -> Self {
        let mut labels = LabelNumbers {
            functions: capture.function_count() as u32,
            others: Vec::new(),
            numbers: FxHashMap::default(),
        };
        let root = PathStep {
            label: labels.number(StackLabel::All),
            ..PathStep::default()
        };
        Self {
            labels,
            steps: vec![root],
            other_children: FxHashMap::default(),
        }
    }

    #[inline]
    pub(super) fn child(&mut self, parent: u32, label: StackLabel) -> u32 {
        let (label, new) = (self.labels.number(label), self.steps.len() as u32);
        let found = match self.steps[parent as usize].end {
            0 => {
                self.steps[parent as usize].end = new;
                new
            }
            first if self.steps[first as usize].label == label => first,
            _ => *self.other_children.entry((parent, label)).or_insert(new),
        };
        if found == new {
            self.steps.push(PathStep {
                parent,
                label,
                end: 0,
            });
        }
        found
    }

    /// Adds `stacks` under `base`, with a step for each inlined frame. Returns their paths, by id.
    pub(super) fn add(&mut self, capture: &Capture, base: u32, mut stacks: StackSet) -> Vec<u32> {
        stacks.add_callers(capture);
        let mut paths = vec![0; capture.stack_count()];
        paths[0] = base;
        for stack in stacks.iter().filter(|&stack| stack != StackId::NONE) {
            let node = capture.stack_node(stack);
            let callers = paths[node.parent.index()];
            paths[stack.index()] = match capture.source_frames(node.location) {
                [] => self.child(callers, StackLabel::Address(node.location)),
                frames => frames.iter().rev().fold(callers, |path, frame| {
                    self.child(path, StackLabel::Function(frame.function))
                }),
            };
        }
        paths
    }

    /// With each path's final number, by the one that it had here.
    pub(super) fn finish(mut self) -> (CallPaths, Vec<u32>) {
        // `end` holds the size of the subtree next, and then the number for the next child.
        self.steps.iter_mut().for_each(|step| step.end = 1);
        for path in (1..self.steps.len()).rev() {
            let PathStep { parent, end, .. } = self.steps[path];
            self.steps[parent as usize].end += end;
        }
        let mut steps = vec![self.steps[0]; self.steps.len()];
        let mut numbers = vec![0; self.steps.len()];
        self.steps[0].end = 1;
        for path in 1..self.steps.len() {
            let PathStep {
                parent,
                label,
                end: size,
            } = self.steps[path];
            let number = self.steps[parent as usize].end;
            self.steps[parent as usize].end += size;
            self.steps[path].end = number + 1;
            numbers[path] = number;
            steps[number as usize] = PathStep {
                parent: numbers[parent as usize],
                label,
                end: number + size,
            };
        }
        let labels = self.labels;
        (CallPaths { steps, labels }, numbers)
    }
}

//! The tree of call paths by function, into which stacks of addresses collapse.

use orbit_capture::{Capture, StackId};
use rustc_hash::FxHashMap;

use super::Label;

/// A tree in which a parent's index is below its children's. Index 0 is the root.
#[derive(Clone)]
pub(super) struct Paths {
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Step {
    pub parent: u32,
    pub label: Label,
}

impl Paths {
    /// From the innermost step out, without the root.
    pub(super) fn labels(&self, mut path: u32) -> impl Iterator<Item = Label> {
        std::iter::from_fn(move || {
            let step = (path != 0).then(|| self.steps[path as usize])?;
            path = step.parent;
            Some(step.label)
        })
    }
}

pub(super) struct PathsBuilder {
    steps: Vec<Step>,
    /// Most steps have a single child, which is then found without hashing.
    first_child: Vec<u32>,
    other_children: FxHashMap<Step, u32>,
}

impl PathsBuilder {
    pub(super) fn new() -> Self {
        let root = Step {
            parent: 0,
            label: Label::All,
        };
        Self {
            steps: vec![root],
            first_child: vec![0],
            other_children: FxHashMap::default(),
        }
    }

    pub(super) fn child(&mut self, parent: u32, label: Label) -> u32 {
        let (step, new) = (Step { parent, label }, self.steps.len() as u32);
        let found = match &mut self.first_child[parent as usize] {
            first @ 0 => {
                *first = new;
                new
            }
            first if self.steps[*first as usize].label == label => *first,
            _ => *self.other_children.entry(step).or_insert(new),
        };
        if found == new {
            self.steps.push(step);
            self.first_child.push(0);
        }
        found
    }

    pub(super) fn finish(self) -> Paths {
        Paths { steps: self.steps }
    }
}

/// Copies branches of another tree under steps of a [`PathsBuilder`], each of their nodes once.
pub(super) struct Graft {
    /// By node of the other tree: the step that it was last copied under, and its copy.
    copies: Vec<(u32, u32)>,
    missing: Vec<u32>,
}

impl Graft {
    pub(super) fn new(nodes: usize) -> Self {
        Self {
            copies: vec![(0, 0); nodes],
            missing: Vec::new(),
        }
    }

    /// The copy of `node` under `base`. `extend` makes one node's copy, given its parent's.
    fn copy(
        &mut self,
        base: u32,
        mut node: u32,
        parent_of: impl Fn(u32) -> u32,
        mut extend: impl FnMut(u32, u32) -> u32,
    ) -> u32 {
        let mut path = base;
        while node != 0 {
            match self.copies[node as usize] {
                (under, copy) if copy != 0 && under == base => {
                    path = copy;
                    break;
                }
                _ => self.missing.push(node),
            }
            node = parent_of(node);
        }
        while let Some(node) = self.missing.pop() {
            path = extend(path, node);
            self.copies[node as usize] = (base, path);
        }
        path
    }

    /// A stack of the capture, with a step for each inlined frame.
    pub(super) fn stack(
        &mut self,
        into: &mut PathsBuilder,
        base: u32,
        capture: &Capture,
        stack: StackId,
    ) -> u32 {
        let node = |id| capture.stack_node(StackId(id));
        let extend = |path, id| match capture.source_frames(node(id).location) {
            [] => into.child(path, Label::Address(node(id).location)),
            frames => frames.iter().rev().fold(path, |path, frame| {
                into.child(path, Label::Function(frame.function))
            }),
        };
        self.copy(base, stack.0, |id| node(id).parent.0, extend)
    }

    pub(super) fn path(
        &mut self,
        into: &mut PathsBuilder,
        base: u32,
        of: &Paths,
        path: u32,
    ) -> u32 {
        let step = |id: u32| of.steps[id as usize];
        let extend = |path, id| into.child(path, step(id).label);
        self.copy(base, path, |id| step(id).parent, extend)
    }
}

//! Call trees, top-down and bottom-up.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::paths::Paths;
use super::profile::Group;
use super::{Cost, Label};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

#[derive(Clone, Debug)]
pub struct Node {
    pub label: Label,
    /// The root is its own parent.
    pub parent: NodeId,
    /// 0 for the root.
    pub depth: u32,
    pub inclusive: Cost,
    /// In a bottom-up tree, only the innermost functions have any.
    pub exclusive: Cost,
    /// The same for the same place in any selection's tree, so that what was expanded can stay so.
    pub key: u64,
    below: Below,
}

#[derive(Clone, Debug)]
enum Below {
    /// In [`Tree::children`].
    Children(Range<u32>),
    /// In [`Tree::climbers`].
    Unexplored(Range<u32>),
}

impl Node {
    pub fn has_children(&self) -> bool {
        let (Below::Children(range) | Below::Unexplored(range)) = &self.below;
        !range.is_empty()
    }
}

/// A whole bottom-up tree has a node for nearly every frame of every stack, so its nodes are made
/// when they are first asked for. That is why looking at a tree takes `&mut self`.
#[derive(Clone)]
pub struct Tree {
    nodes: Vec<Node>,
    children: Vec<NodeId>,
    /// The stacks of a bottom-up tree, each at the frame that the tree has not reached yet.
    climbers: Vec<Group>,
    paths: Option<Arc<Paths>>,
}

impl Tree {
    /// It has [`Label::All`] and the whole cost.
    pub const ROOT: NodeId = NodeId(0);

    fn with_root(inclusive: Cost, below: Below) -> Self {
        let root = Node {
            label: Label::All,
            parent: Self::ROOT,
            depth: 0,
            inclusive,
            exclusive: Cost::default(),
            key: 0,
            below,
        };
        Self {
            nodes: vec![root],
            children: Vec::new(),
            climbers: Vec::new(),
            paths: None,
        }
    }

    fn add(&mut self, parent: NodeId, label: Label, cost: Cost) -> &mut Node {
        let above = self.node(parent);
        let node = Node {
            label,
            parent,
            depth: above.depth + 1,
            inclusive: cost,
            exclusive: cost,
            key: FxBuildHasher.hash_one((above.key, label, above.depth)),
            below: Below::Children(0..0),
        };
        self.nodes.push_mut(node)
    }

    pub(super) fn top_down(paths: &Paths, exclusive: Vec<Cost>) -> Self {
        let mut tree = Self::with_root(Cost::default(), Below::Children(0..0));
        tree.nodes.reserve(paths.steps.len());
        let mut counts = vec![0; paths.steps.len()];
        for (step, cost) in paths.steps.iter().zip(exclusive).skip(1) {
            tree.add(NodeId(step.parent), step.label, cost);
            counts[step.parent as usize] += 1;
        }
        let mut ends = counts.clone();
        (1..ends.len()).for_each(|index| ends[index] += ends[index - 1]);

        // Children come after their parents, so going backwards finishes them first.
        tree.children = vec![Self::ROOT; tree.nodes.len() - 1];
        for index in (0..tree.nodes.len()).rev() {
            tree.set_children(
                NodeId(index as u32),
                ends[index]..ends[index] + counts[index],
            );
            if index > 0 {
                let (NodeId(parent), cost) =
                    (tree.nodes[index].parent, tree.nodes[index].inclusive);
                tree.nodes[parent as usize].inclusive += cost;
                ends[parent as usize] -= 1;
                tree.children[ends[parent as usize] as usize] = NodeId(index as u32);
            }
        }
        tree
    }

    pub(super) fn bottom_up(paths: Arc<Paths>, climbers: Vec<Group>, total: Cost) -> Self {
        let mut tree = Self::with_root(total, Below::Unexplored(0..climbers.len() as u32));
        (tree.climbers, tree.paths) = (climbers, Some(paths));
        tree.explore(Self::ROOT);
        tree
    }

    fn set_children(&mut self, id: NodeId, range: Range<u32>) {
        let children = &mut self.children[range.start as usize..range.end as usize];
        children.sort_unstable_by_key(|child| {
            let node = &self.nodes[child.0 as usize];
            (Reverse(node.inclusive), node.label)
        });
        self.nodes[id.0 as usize].below = Below::Children(range);
    }

    fn explore(&mut self, id: NodeId) {
        let (Below::Unexplored(range), Some(paths)) = (&self.node(id).below, &self.paths) else {
            return;
        };
        let (range, paths) = (range.clone(), paths.clone());
        let label_of = |group: &Group| match group.path {
            0 => Label::Thread(group.tid),
            path => paths.steps[path as usize].label,
        };
        let mut all = std::mem::take(&mut self.climbers);
        let climbers = &mut all[range.start as usize..range.end as usize];
        climbers.sort_by_cached_key(label_of);

        let (first_child, mut start) = (self.children.len() as u32, range.start);
        for alike in climbers.chunk_by_mut(|a, b| label_of(a) == label_of(b)) {
            let (label, mut cost) = (label_of(&alike[0]), Cost::default());
            for climber in alike.iter_mut() {
                cost += climber.cost;
                climber.path = paths.steps[climber.path as usize].parent;
            }
            self.children.push(NodeId(self.nodes.len() as u32));
            let (node, end) = (self.add(id, label, cost), start + alike.len() as u32);
            if id != Self::ROOT {
                node.exclusive = Cost::default();
            }
            if !matches!(label, Label::Thread(_)) {
                node.below = Below::Unexplored(start..end);
            }
            start = end;
        }
        self.climbers = all;
        self.set_children(id, first_child..self.children.len() as u32);
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    /// Costliest first.
    pub fn children(&mut self, id: NodeId) -> &[NodeId] {
        self.explore(id);
        match &self.node(id).below {
            Below::Children(range) => &self.children[range.start as usize..range.end as usize],
            Below::Unexplored(_) => &[],
        }
    }

    pub fn share_of_total(&self, id: NodeId) -> f64 {
        let total = self.node(Self::ROOT).inclusive;
        self.node(id).inclusive.share_of(total)
    }

    pub fn share_of_parent(&self, id: NodeId) -> f64 {
        let node = self.node(id);
        node.inclusive.share_of(self.node(node.parent).inclusive)
    }

    /// Visits nodes from the root on, in the order of a table's rows. `visit` says whether to go
    /// into the node's children.
    pub fn walk(&mut self, mut visit: impl FnMut(NodeId, &Node) -> bool) {
        let mut next = vec![Self::ROOT];
        while let Some(id) = next.pop() {
            if visit(id, self.node(id)) {
                next.extend(self.children(id).iter().rev());
            }
        }
    }

    /// The `limit` costliest nodes that match. It looks at no more than a million nodes.
    pub fn find(&mut self, limit: usize, mut matches: impl FnMut(Label) -> bool) -> Vec<NodeId> {
        let mut verdicts = rustc_hash::FxHashMap::default();
        let mut next = BinaryHeap::from([(Cost::default(), Reverse(Self::ROOT))]);
        let mut found = Vec::new();
        for _ in 0..1_000_000 {
            let Some((_, Reverse(id))) = next.pop().filter(|_| found.len() < limit) else {
                break;
            };
            let label = self.node(id).label;
            if *verdicts.entry(label).or_insert_with(|| matches(label)) {
                found.push(id);
            }
            for index in 0..self.children(id).len() {
                let child = self.children(id)[index];
                next.push((self.node(child).inclusive, Reverse(child)));
            }
        }
        found
    }
}

//! Call trees, top-down and bottom-up.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::cost::{Cost, PathCost, cost_of};
use super::label::StackLabel;
use super::paths::{CallPaths, PathStep};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

#[derive(Clone, Debug)]
pub struct CallTreeNode {
    pub label: StackLabel,
    /// The root is its own parent.
    pub parent: NodeId,
    /// 0 for the root.
    pub depth: u32,
    pub inclusive: Cost,
    /// In a bottom-up tree, only the innermost functions have any.
    pub exclusive: Cost,
    /// A hash of the labels from the root to here. It is the same in the tree of another selection,
    /// so the viewer can keep the same nodes expanded.
    pub key: u64,
    below: NodeChildren,
}

#[derive(Clone, Debug)]
enum NodeChildren {
    /// In [`CallTree::children`].
    Children(Range<u32>),
    /// The children have not been made yet. This holds the samples that belong below the node, as
    /// a range of [`CallTree::groups`], and in a top-down tree the node's own path.
    Unexplored(Range<u32>, u32),
}

impl CallTreeNode {
    pub fn has_children(&self) -> bool {
        let (NodeChildren::Children(range) | NodeChildren::Unexplored(range, _)) = &self.below;
        !range.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TreeShape {
    TopDown,
    ByThread,
    BottomUp,
}

/// A whole tree can have millions of nodes, of which a user sees hundreds, so they are made when
/// they are first asked for. That is why looking at a tree takes `&mut self`.
#[derive(Clone)]
pub struct CallTree {
    shape: TreeShape,
    paths: Arc<CallPaths>,
    /// Each node's groups lie together. Bottom-up, a path loses a step with each level explored.
    groups: Vec<PathCost>,
    nodes: Vec<CallTreeNode>,
    children: Vec<NodeId>,
}

impl CallTree {
    /// It has [`StackLabel::All`] and the whole cost.
    pub const ROOT: NodeId = NodeId(0);

    /// `groups` are sorted by path for [`TreeShape::TopDown`], and otherwise by thread.
    pub(super) fn new(shape: TreeShape, paths: Arc<CallPaths>, groups: Vec<PathCost>) -> Self {
        let root = CallTreeNode {
            label: StackLabel::All,
            parent: Self::ROOT,
            depth: 0,
            inclusive: cost_of(&groups),
            exclusive: Cost::default(),
            key: 0,
            below: NodeChildren::Unexplored(0..groups.len() as u32, 0),
        };
        let mut tree = Self {
            shape,
            paths,
            groups,
            nodes: vec![root],
            children: Vec::new(),
        };
        tree.explore(Self::ROOT);
        tree
    }

    fn explore(&mut self, id: NodeId) {
        let NodeChildren::Unexplored(range, path) = self.node(id).below.clone() else {
            return;
        };
        let (first, range) = (
            self.children.len(),
            range.start as usize..range.end as usize,
        );
        match self.shape {
            TreeShape::BottomUp => self.add_callers(id, range),
            TreeShape::ByThread if id == Self::ROOT => self.add_threads(),
            _ => self.add_callees(id, path, range),
        }
        self.children[first..].sort_unstable_by_key(|child| {
            let node = &self.nodes[child.0 as usize];
            (Reverse(node.inclusive), node.label)
        });
        self.nodes[id.0 as usize].below =
            NodeChildren::Children(first as u32..self.children.len() as u32);
    }

    /// The first `ending` of `groups` go no further than the new node.
    fn add(
        &mut self,
        parent: NodeId,
        label: StackLabel,
        path: u32,
        groups: Range<usize>,
        ending: usize,
    ) {
        let (above, own) = (self.node(parent), &self.groups[groups.clone()]);
        let exclusive = match self.shape {
            TreeShape::BottomUp if parent == Self::ROOT => own,
            TreeShape::BottomUp => &[],
            _ => &own[..ending],
        };
        let node = CallTreeNode {
            label,
            parent,
            depth: above.depth + 1,
            inclusive: cost_of(own),
            exclusive: cost_of(exclusive),
            key: FxBuildHasher.hash_one((above.key, label, above.depth)),
            below: NodeChildren::Unexplored(
                (groups.start + ending) as u32..groups.end as u32,
                path,
            ),
        };
        self.children.push(NodeId(self.nodes.len() as u32));
        self.nodes.push(node);
    }

    fn add_threads(&mut self) {
        let mut start = 0;
        while let Some(&PathCost { tid, .. }) = self.groups.get(start) {
            let end = start + self.groups[start..].partition_point(|group| group.tid == tid);
            self.groups[start..end].sort_unstable_by_key(|group| group.path);
            self.add(Self::ROOT, StackLabel::Thread(tid), 0, start..end, 0);
            start = end;
        }
    }

    fn add_callees(&mut self, id: NodeId, path: u32, mut rest: Range<usize>) {
        let mut callee = path + 1;
        while !rest.is_empty() {
            let (step, groups) = (
                self.paths.steps[callee as usize],
                &self.groups[rest.clone()],
            );
            if groups[0].path < step.end {
                let ending = usize::from(groups[0].path == callee);
                let end = rest.start + groups.partition_point(|group| group.path < step.end);
                let label = self.paths.labels.get(step.label);
                self.add(id, label, callee, rest.start..end, ending);
                rest.start = end;
            }
            callee = step.end;
        }
    }

    fn add_callers(&mut self, id: NodeId, range: Range<usize>) {
        // Threads sort after the numbers of all other labels.
        const THREAD: u64 = 1 << 32;
        let steps = &self.paths.steps;
        let climb = |group: &PathCost| match (group.path, steps[group.path as usize]) {
            (0, _) => (THREAD | u64::from(group.tid), *group),
            (
                _,
                PathStep {
                    parent: path,
                    label,
                    ..
                },
            ) => (label.into(), PathCost { path, ..*group }),
        };
        let mut climbed: Vec<_> = self.groups[range.clone()].iter().map(climb).collect();
        climbed.sort_unstable_by_key(|&(key, _)| key);

        let mut start = range.start;
        for alike in climbed.chunk_by(|a, b| a.0 == b.0) {
            let groups = start..start + alike.len();
            start = groups.end;
            for (place, (_, group)) in self.groups[groups.clone()].iter_mut().zip(alike) {
                *place = *group;
            }
            match alike[0] {
                (THREAD.., PathCost { tid, .. }) => {
                    self.add(id, StackLabel::Thread(tid), 0, groups, alike.len())
                }
                (label, _) => self.add(id, self.paths.labels.get(label as u32), 0, groups, 0),
            }
        }
    }

    pub fn node(&self, id: NodeId) -> &CallTreeNode {
        &self.nodes[id.0 as usize]
    }

    /// Costliest first.
    pub fn children(&mut self, id: NodeId) -> &[NodeId] {
        self.explore(id);
        match &self.node(id).below {
            NodeChildren::Children(range) => {
                &self.children[range.start as usize..range.end as usize]
            }
            NodeChildren::Unexplored(..) => &[],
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
    pub fn walk(&mut self, mut visit: impl FnMut(NodeId, &CallTreeNode) -> bool) {
        let mut next = vec![Self::ROOT];
        while let Some(id) = next.pop() {
            if visit(id, self.node(id)) {
                next.extend(self.children(id).iter().rev());
            }
        }
    }

    /// The `limit` costliest nodes that match. It looks at no more than a million nodes.
    pub fn find(
        &mut self,
        limit: usize,
        mut matches: impl FnMut(StackLabel) -> bool,
    ) -> Vec<NodeId> {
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

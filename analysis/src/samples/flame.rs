//! The boxes of a flame graph.

use super::{CallTree, NodeId};

/// One box. Its place and width are shares of the graph's width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flame {
    pub node: NodeId,
    pub depth: u32,
    pub left: f64,
    pub width: f64,
}

impl CallTree {
    /// The graph zoomed to `focus`, which fills the width as its ancestors do. Boxes narrower than
    /// `least_width` are left out, so the cost follows the pixels and not the samples.
    pub fn flames(&mut self, focus: NodeId, least_width: f64) -> Vec<Flame> {
        let full = |node| Flame {
            node,
            depth: self.node(node).depth,
            left: 0.0,
            width: 1.0,
        };
        let parent = |&id: &NodeId| (id != Self::ROOT).then(|| self.node(id).parent);
        let mut flames: Vec<_> = std::iter::successors(Some(focus), parent)
            .map(full)
            .collect();
        flames.reverse();

        let whole = self.node(focus).inclusive;
        let mut next = flames.len() - 1;
        while let Some(&above) = flames.get(next) {
            let mut left = above.left;
            for index in 0..self.children(above.node).len() {
                let node = self.children(above.node)[index];
                let width = self.node(node).inclusive.share_of(whole);
                if width < least_width {
                    break;
                }
                let depth = above.depth + 1;
                flames.push(Flame {
                    node,
                    depth,
                    left,
                    width,
                });
                left += width;
            }
            next += 1;
        }
        flames
    }
}

//! A lane's events at the resolution of a screen.

use std::ops::Range;
use std::sync::Arc;

use super::block::{Block, LEVELS, ROWS};
use crate::Time;

/// One event, or a run of events that is too short to tell apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bucket {
    pub start: Time,
    pub end: Time,
    pub rows: Range<usize>,
    /// The row of the longest span, or of the greatest value.
    pub peak: usize,
    /// For a counter, the row of the least value.
    pub trough: usize,
}

#[derive(Clone)]
struct Node {
    bucket: Bucket,
    peak_key: u64,
    trough_key: u64,
}

impl Node {
    /// A node of a block's own tree, where the block's first row is row `base` of the lane.
    #[inline]
    fn within(block: &Block, base: usize, level: u32, node: usize) -> Self {
        let first = node << (2 * level);
        let after = block.len.min((node + 1) << (2 * level));
        let (peak, trough) = block.extremes(level, node);
        Self {
            bucket: Bucket {
                start: block.start(first),
                end: block.end(after - 1),
                rows: base + first..base + after,
                peak: base + peak,
                trough: base + trough.unwrap_or(first),
            },
            peak_key: block.key(peak),
            trough_key: trough.map_or(0, |row| block.key(row)),
        }
    }

    #[inline]
    fn absorb(&mut self, next: &Self) {
        self.bucket.end = self.bucket.end.max(next.bucket.end);
        self.bucket.rows.end = next.bucket.rows.end;
        if next.peak_key > self.peak_key {
            (self.bucket.peak, self.peak_key) = (next.bucket.peak, next.peak_key);
        }
        if next.trough_key < self.trough_key {
            (self.bucket.trough, self.trough_key) = (next.bucket.trough, next.trough_key);
        }
    }
}

/// The tree above a lane's blocks: level 0 has a node per block, and the last level has one node.
#[derive(Clone, Default)]
pub(super) struct Pyramid {
    levels: Vec<Vec<Node>>,
}

impl Pyramid {
    pub(super) fn push(&mut self, block: &Block) {
        if self.levels.is_empty() {
            self.levels.push(Vec::new());
        }
        let base = self.levels[0].len() * ROWS;
        self.levels[0].push(Node::within(block, base, LEVELS, 0));
        self.mend_right_edge();
    }

    pub(super) fn truncate(&mut self, blocks: usize) {
        if let Some(lowest) = self.levels.first_mut() {
            lowest.truncate(blocks);
            self.mend_right_edge();
        }
    }

    fn mend_right_edge(&mut self) {
        let mut level = 0;
        while self.levels[level].len() > 1 {
            let parent = (self.levels[level].len() - 1) / 4;
            let children = &self.levels[level][parent * 4..];
            let mut node = children[0].clone();
            children[1..].iter().for_each(|child| node.absorb(child));
            level += 1;
            if self.levels.len() == level {
                self.levels.push(Vec::new());
            }
            self.levels[level].truncate(parent);
            self.levels[level].push(node);
        }
        self.levels.truncate(level + 1);
    }

    pub(super) fn greatest_key(&self) -> u64 {
        let root = self.levels.last().and_then(|top| top.first());
        root.map_or(0, |root| root.peak_key)
    }

    pub(super) fn summarize(
        &self,
        blocks: &[Arc<Block>],
        rows: Range<usize>,
        resolution: u64,
        visit: impl FnMut(Bucket),
    ) {
        if rows.is_empty() {
            return;
        }
        let mut walk = Walk {
            levels: &self.levels,
            blocks,
            rows,
            resolution,
            open: None,
            visit,
        };
        walk.above_blocks(self.levels.len() - 1, 0);
        if let Some(last) = walk.open {
            (walk.visit)(last.bucket);
        }
    }
}

/// Descends until a node is no longer than the resolution, and joins neighbours while they are too.
struct Walk<'a, F> {
    levels: &'a [Vec<Node>],
    blocks: &'a [Arc<Block>],
    rows: Range<usize>,
    resolution: u64,
    open: Option<Node>,
    visit: F,
}

impl<F: FnMut(Bucket)> Walk<'_, F> {
    /// The children of a node that hold any of the wanted rows, given the rows per child.
    fn children(&self, base: usize, node: usize, shift: u32) -> Range<usize> {
        let first = self.rows.start.saturating_sub(base) >> shift;
        let last = (self.rows.end - 1 - base) >> shift;
        first.max(node * 4)..(last + 1).min(node * 4 + 4)
    }

    #[inline]
    fn is_small(&self, rows: Range<usize>, start: Time, end: Time) -> bool {
        end.saturating_sub(start) <= self.resolution
            && self.rows.start <= rows.start
            && rows.end <= self.rows.end
    }

    fn above_blocks(&mut self, level: usize, index: usize) {
        let node = &self.levels[level][index];
        if self.is_small(node.bucket.rows.clone(), node.bucket.start, node.bucket.end) {
            self.add(node.clone());
        } else if level == 0 {
            self.within_block(&self.blocks[index], index * ROWS, LEVELS, 0);
        } else {
            for child in self.children(0, index, 2 * (LEVELS + level as u32 - 1)) {
                self.above_blocks(level - 1, child);
            }
        }
    }

    fn within_block(&mut self, block: &Block, base: usize, level: u32, parent: usize) {
        let level = level - 1;
        for node in self.children(base, parent, 2 * level) {
            let first = node << (2 * level);
            let after = block.len.min((node + 1) << (2 * level));
            let rows = base + first..base + after;
            if level == 0 || self.is_small(rows, block.start(first), block.end(after - 1)) {
                self.add(Node::within(block, base, level, node));
            } else {
                self.within_block(block, base, level, node);
            }
        }
    }

    #[inline]
    fn add(&mut self, node: Node) {
        match &mut self.open {
            Some(open) if node.bucket.end - open.bucket.start <= self.resolution => {
                open.absorb(&node);
            }
            open => {
                if let Some(done) = open.replace(node) {
                    (self.visit)(done.bucket);
                }
            }
        }
    }
}

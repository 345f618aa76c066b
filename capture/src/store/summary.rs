//! A lane's events at the resolution of a screen.

use std::hint::black_box;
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
struct SummaryNode {
    bucket: Bucket,
    peak_key: u64,
    trough_key: u64,
}

impl SummaryNode {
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
    levels: Vec<Vec<SummaryNode>>,
    /// A copy of each block's peak: its row in the lane, then its values. Zoomed far out, drawing reads
    /// only these, which lie close together, instead of missing the cache in every block.
    peaks: Vec<u64>,
    /// The numbers in one such copy.
    stride: usize,
}

impl Pyramid {
    pub(super) fn push(&mut self, block: &Block) {
        if self.levels.is_empty() {
            self.levels.push(Vec::new());
        }
        let base = self.levels[0].len() * ROWS;
        let node = SummaryNode::within(block, base, LEVELS, 0);
        self.stride = 1 + block.width();
        self.peaks.push(node.bucket.peak as u64);
        (self.peaks)
            .extend((0..block.width()).map(|column| block.value(column, node.bucket.peak - base)));
        self.levels[0].push(node);
        self.mend_right_edge();
    }

    pub(super) fn truncate(&mut self, blocks: usize) {
        if let Some(lowest) = self.levels.first_mut() {
            lowest.truncate(blocks);
            self.peaks.truncate(blocks * self.stride);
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

    /// The values of a row, if it is the peak of its block.
    #[inline]
    pub(super) fn peak(&self, row: usize) -> Option<&[u64]> {
        let (peak, values) = self
            .peaks
            .get(row / ROWS * self.stride..)?
            .get(..self.stride)?
            .split_first()?;
        (*peak == row as u64).then_some(values)
    }

    /// How many blocks start before `time`.
    pub(super) fn blocks_before(&self, time: Time) -> usize {
        let blocks = self.levels.first().map_or(&[][..], Vec::as_slice);
        blocks.partition_point(|node| node.bucket.start < time)
    }

    pub(super) fn summarize(
        &self,
        blocks: &[Arc<Block>],
        rows: Range<usize>,
        resolution: u64,
        visit: impl FnMut(Bucket),
    ) {
        if rows.len() < 8 * ROWS {
            return self.walk(blocks, rows, resolution, visit);
        }
        // Reading a row of a long lane misses the cache, once for each column. Tight loops let the
        // processor wait for many of those at once.
        let mut buckets = Vec::new();
        self.walk(blocks, rows, resolution, |bucket| buckets.push(bucket));
        let peaks = buckets.iter().map(|bucket| bucket.peak);
        let uncopied = Vec::from_iter(peaks.filter(|row| self.peak(*row).is_none()));
        for column in 0..blocks[0].width() {
            let values = uncopied
                .iter()
                .map(|row| blocks[row / ROWS].value(column, row % ROWS));
            black_box(values.fold(0, |all, value| all ^ value));
        }
        buckets.into_iter().for_each(visit);
    }

    fn walk(
        &self,
        blocks: &[Arc<Block>],
        rows: Range<usize>,
        resolution: u64,
        visit: impl FnMut(Bucket),
    ) {
        if rows.is_empty() {
            return;
        }
        let mut walk = BucketWalk {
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
struct BucketWalk<'a, F> {
    levels: &'a [Vec<SummaryNode>],
    blocks: &'a [Arc<Block>],
    rows: Range<usize>,
    resolution: u64,
    open: Option<SummaryNode>,
    visit: F,
}

impl<F: FnMut(Bucket)> BucketWalk<'_, F> {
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
                self.add(SummaryNode::within(block, base, level, node));
            } else {
                self.within_block(block, base, level, node);
            }
        }
    }

    #[inline]
    fn add(&mut self, node: SummaryNode) {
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

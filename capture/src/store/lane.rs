//! One row of the timeline: events in time order that do not overlap.

use std::ops::Range;
use std::sync::Arc;

use super::block::{Block, ROWS};
use super::summary::{Bucket, Pyramid};
use crate::rows::Rows;
use crate::{DynEvent, Event, EventKind, Time, TimeRange};

/// Events of one track and depth, by start time. They do not overlap, except in the last lane of a
/// depth that would need too many.
#[derive(Clone)]
pub struct Lane {
    kind: EventKind,
    depth: u16,
    len: usize,
    overlaps: bool,
    /// All but the last are full.
    blocks: Vec<Arc<Block>>,
    pyramid: Pyramid,
}

/// The first index below `len` for which `before` is false.
fn partition_point(len: usize, before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        if before(middle) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    low
}

impl Lane {
    pub(super) fn new(kind: EventKind, depth: u16) -> Self {
        Self {
            kind,
            depth,
            len: 0,
            overlaps: false,
            blocks: Vec::new(),
            pyramid: Pyramid::default(),
        }
    }

    /// The nesting depth of its events. Several lanes share a depth if their events overlap.
    pub fn depth(&self) -> u16 {
        self.depth
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The event in a row below [`Self::len`]. `E` must be the type that the track holds.
    #[inline]
    pub fn get<E: Event>(&self, row: usize) -> E {
        debug_assert_eq!(E::KIND, self.kind);
        self.blocks[row / ROWS].get(self.depth, row % ROWS)
    }

    /// Like [`Self::get`], whatever the type.
    pub fn get_dyn(&self, row: usize) -> DynEvent {
        self.blocks[row / ROWS].get_dyn(self.kind, self.depth, row % ROWS)
    }

    /// Like [`Self::get`], and quicker for the peak of a bucket.
    #[inline]
    pub fn peak<E: Event>(&self, row: usize) -> E {
        let Some(values) = self.pyramid.peak(row) else {
            return self.get(row);
        };
        let mut values = values.iter().copied();
        E::read_row(self.depth, &mut || values.next().unwrap_or(0))
    }

    #[inline]
    pub fn start(&self, row: usize) -> Time {
        self.blocks[row / ROWS].start(row % ROWS)
    }

    #[inline]
    pub fn end(&self, row: usize) -> Time {
        self.blocks[row / ROWS].end(row % ROWS)
    }

    /// The first row that starts at or after `time`, or [`Self::len`].
    pub fn first_from(&self, time: Time) -> usize {
        let Some(last) = self.pyramid.blocks_before(time).checked_sub(1) else {
            return 0;
        };
        let block = &self.blocks[last];
        last * ROWS + partition_point(block.len, |row| block.start(row) < time)
    }

    /// The rows that start in `range`.
    pub fn rows_starting_in(&self, range: &TimeRange) -> Range<usize> {
        let first = self.first_from(range.start);
        first..self.first_from(range.end).max(first)
    }

    /// The rows that start in `range`, and those that reach into it from before.
    pub fn rows_touching(&self, range: &TimeRange) -> Range<usize> {
        let mut rows = self.rows_starting_in(range);
        if self.overlaps {
            let earliest = range.start.saturating_sub(self.pyramid.greatest_key());
            rows.start = self.first_from(earliest);
        } else if rows.start > 0 && self.end(rows.start - 1) > range.start {
            rows.start -= 1;
        }
        rows
    }

    /// Visits what touches `range`, in order, as buckets. A bucket is one event, or a run of events
    /// that together take no more than `resolution` nanoseconds. The cost follows the range divided
    /// by the resolution, not the number of events.
    pub fn summarize(&self, range: &TimeRange, resolution: u64, visit: impl FnMut(Bucket)) {
        let rows = self.rows_touching(range);
        (self.pyramid).summarize(&self.blocks, rows, resolution, visit);
    }

    pub(super) fn last_end(&self) -> Time {
        self.len.checked_sub(1).map_or(0, |last| self.end(last))
    }

    /// Removes and returns the rows from `first` on.
    pub(super) fn split_off(&mut self, first: usize) -> Rows {
        let whole = first / ROWS;
        let removed = self.blocks.split_off(whole);
        self.len = whole * ROWS;
        self.pyramid.truncate(whole);
        let mut taken = Rows::default();
        let mut kept = first % ROWS;
        for block in removed {
            if kept > 0 {
                self.seal(&block.unseal(0..kept), 0);
            }
            taken.append(block.unseal(kept..block.len));
            kept = 0;
        }
        taken
    }

    /// Adds rows that start no earlier than the last one.
    pub(super) fn append(&mut self, rows: Rows, overlaps: bool) {
        self.overlaps |= overlaps;
        let mut tail = self.split_off(self.len / ROWS * ROWS);
        let filling = rows.len.min((ROWS - tail.len) % ROWS);
        tail.append(rows.select(0..filling));
        self.seal(&tail, 0);
        self.seal(&rows, filling);
    }

    /// Packs the rows from `from` on.
    fn seal(&mut self, rows: &Rows, from: usize) {
        for first in (from..rows.len).step_by(ROWS) {
            let block = Block::seal(self.kind, rows, first..rows.len.min(first + ROWS));
            self.pyramid.push(&block);
            self.len += block.len;
            self.blocks.push(Arc::new(block));
        }
    }
}

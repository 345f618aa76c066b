//! Up to 1024 rows, with each column in the fewest bytes that hold it.

use std::ops::Range;

use crate::rows::{Column, DURATION, Rows, START};
use crate::{Counter, DynEvent, Event, EventKind, Time};

/// A block is a tree of this many levels, each node with four children.
pub(super) const LEVELS: u32 = 5;
pub(super) const ROWS: usize = 1 << (2 * LEVELS);

enum Offsets {
    None,
    U8(Box<[u8]>),
    U16(Box<[u16]>),
    U32(Box<[u32]>),
    U64(Box<[u64]>),
}

struct PackedColumn {
    base: u64,
    offsets: Offsets,
}

impl PackedColumn {
    fn new(column: &Column, rows: Range<usize>) -> Self {
        let values = match column {
            Column::Constant(value) => std::slice::from_ref(value),
            Column::Varying(values) => &values[rows],
        };
        let (base, most) = (values.iter()).fold((u64::MAX, 0), |(least, most), &value| {
            (least.min(value), most.max(value))
        });
        let offsets = values.iter().map(|value| value - base);
        let offsets = match most - base {
            0 => Offsets::None,
            1..=0xff => Offsets::U8(offsets.map(|offset| offset as u8).collect()),
            0x100..=0xffff => Offsets::U16(offsets.map(|offset| offset as u16).collect()),
            0x1_0000..=0xffff_ffff => Offsets::U32(offsets.map(|offset| offset as u32).collect()),
            _ => Offsets::U64(offsets.collect()),
        };
        Self { base, offsets }
    }

    #[inline]
    fn get(&self, row: usize) -> u64 {
        self.base
            + match &self.offsets {
                Offsets::None => 0,
                Offsets::U8(offsets) => offsets[row].into(),
                Offsets::U16(offsets) => offsets[row].into(),
                Offsets::U32(offsets) => offsets[row].into(),
                Offsets::U64(offsets) => offsets[row],
            }
    }
}

/// For each node of a block's tree above the rows, the row under it with the greatest key. A block
/// whose keys are all equal has none.
#[derive(Default)]
struct PeakIndex(Box<[u16]>);

impl PeakIndex {
    fn new(keys: &[u64]) -> Self {
        if keys.iter().all(|key| *key == keys[0]) {
            return Self::default();
        }
        let key = |row: u16| keys[usize::from(row)];
        // Which is greater is as good as random, so a branch on it would be slow.
        let better = |a: u16, b: u16| std::hint::select_unpredictable(key(b) > key(a), b, a);
        let best = |[a, b, c, d]: [u16; 4]| better(better(a, b), better(c, d));
        let children = |first: usize, end: usize| [0, 1, 2, 3].map(|it| (first + it).min(end - 1));

        let mut winners = Vec::with_capacity(keys.len() / 3 + LEVELS as usize);
        let lowest = (0..keys.len())
            .step_by(4)
            .map(|first| children(first, keys.len()));
        winners.extend(lowest.map(|rows| best(rows.map(|row| row as u16))));
        let mut level = 0..winners.len();
        for _ in 1..LEVELS {
            for first in level.clone().step_by(4) {
                winners.push(best(children(first, level.end).map(|node| winners[node])));
            }
            level = level.end..winners.len();
        }
        Self(winners.into())
    }

    #[inline]
    fn get(&self, len: usize, level: u32, node: usize) -> usize {
        if level == 0 || self.0.is_empty() {
            return node << (2 * level);
        }
        let below: usize = (1..level).map(|l| ((len - 1) >> (2 * l)) + 1).sum();
        self.0[below + node].into()
    }
}

pub(super) struct Block {
    pub(super) len: usize,
    is_counter: bool,
    columns: Box<[PackedColumn]>,
    peaks: PeakIndex,
    troughs: PeakIndex,
}

impl Block {
    pub(super) fn seal(kind: EventKind, rows: &Rows, range: Range<usize>) -> Self {
        let pack = |column| PackedColumn::new(column, range.clone());
        let mut block = Self {
            len: range.len(),
            is_counter: kind == EventKind::Counter,
            columns: rows.columns.iter().map(pack).collect(),
            peaks: PeakIndex::default(),
            troughs: PeakIndex::default(),
        };
        if block.is_counter {
            let keys = Vec::from_iter((0..block.len).map(|row| block.key(row)));
            block.peaks = PeakIndex::new(&keys);
            block.troughs = PeakIndex::new(&Vec::from_iter(keys.iter().map(|key| !key)));
        } else if let Column::Varying(durations) = &rows.columns[DURATION] {
            block.peaks = PeakIndex::new(&durations[range]);
        }
        block
    }

    pub(super) fn unseal(&self, range: Range<usize>) -> Rows {
        let unpack = |packed: &PackedColumn| match packed.offsets {
            Offsets::None => Column::Constant(packed.base),
            _ => Column::Varying(range.clone().map(|row| packed.get(row)).collect()),
        };
        Rows {
            len: range.len(),
            columns: self.columns.iter().map(unpack).collect(),
        }
    }

    #[inline]
    pub(super) fn start(&self, row: usize) -> Time {
        self.columns[START].get(row)
    }

    #[inline]
    pub(super) fn end(&self, row: usize) -> Time {
        self.start(row)
            .saturating_add(self.columns[DURATION].get(row))
    }

    #[inline]
    pub(super) fn get<E: Event>(&self, depth: u16, row: usize) -> E {
        let mut columns = self.columns.iter();
        E::read_row(depth, &mut || columns.next().map_or(0, |c| c.get(row)))
    }

    pub(super) fn get_dyn(&self, kind: EventKind, depth: u16, row: usize) -> DynEvent {
        let mut columns = self.columns.iter();
        kind.read_row(depth, &mut || columns.next().map_or(0, |c| c.get(row)))
    }

    #[inline]
    pub(super) fn value(&self, column: usize, row: usize) -> u64 {
        self.columns.get(column).map_or(0, |packed| packed.get(row))
    }

    pub(super) fn width(&self) -> usize {
        self.columns.len()
    }

    /// What summaries rank rows by: a span's duration, or a counter's value.
    #[inline]
    pub(super) fn key(&self, row: usize) -> u64 {
        if !self.is_counter {
            return self.columns[DURATION].get(row);
        }
        // These bits order floats as they order integers.
        let bits = self.get::<Counter>(0, row).value.as_f64().to_bits();
        if bits >> 63 == 0 {
            bits | 1 << 63
        } else {
            !bits
        }
    }

    /// The rows with the greatest and the least key under a node. Only counters track the least.
    #[inline]
    pub(super) fn extremes(&self, level: u32, node: usize) -> (usize, Option<usize>) {
        let trough = || self.troughs.get(self.len, level, node);
        let peak = self.peaks.get(self.len, level, node);
        (peak, self.is_counter.then(trough))
    }
}

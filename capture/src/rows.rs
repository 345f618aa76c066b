//! Events as columns of integers, on their way into a chunk or a block.

use crate::events::{DynEvent, Event};
use crate::{Time, TimeRange};

pub(crate) const START: usize = 0;
pub(crate) const DURATION: usize = 1;

/// Most fields never vary within a track, and then cost neither memory nor time.
#[derive(Clone, Debug)]
pub(crate) enum Column {
    Constant(u64),
    Varying(Vec<u64>),
}

impl Column {
    #[inline]
    pub(crate) fn get(&self, row: usize) -> u64 {
        match self {
            Self::Constant(value) => *value,
            Self::Varying(values) => values[row],
        }
    }

    #[inline]
    fn push(&mut self, len: usize, value: u64) {
        match self {
            Self::Varying(values) => values.push(value),
            Self::Constant(constant) if *constant == value => {}
            Self::Constant(constant) if len == 0 => *constant = value,
            Self::Constant(_) => self.expand(len).push(value),
        }
    }

    /// Adds `count` times the same value to the `len` that it has.
    pub(crate) fn repeat(&mut self, len: usize, count: usize, value: u64) {
        match self {
            Self::Constant(constant) if len == 0 || *constant == value => *constant = value,
            _ => self.expand(len).resize(len + count, value),
        }
    }

    /// Adds `count` values to the `len` that it has, for the caller to set. It will grow to `total`.
    pub(crate) fn grow(&mut self, len: usize, count: usize, total: usize) -> &mut [u64] {
        let values = self.expand(len);
        values.reserve(total - len);
        values.resize(len + count, 0);
        &mut values[len..]
    }

    fn expand(&mut self, len: usize) -> &mut Vec<u64> {
        match self {
            Self::Varying(values) => values,
            Self::Constant(value) => {
                *self = Self::Varying(vec![*value; len]);
                self.expand(len)
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rows {
    pub(crate) len: usize,
    pub(crate) columns: Vec<Column>,
}

impl Rows {
    #[inline]
    pub(crate) fn push<E: Event>(&mut self, event: &E) {
        event.write_row(&mut self.new_row(E::COLUMNS));
    }

    pub(crate) fn push_dyn(&mut self, event: &DynEvent) {
        event.write_row(&mut self.new_row(event.kind().columns()));
    }

    /// Adds a row, whose values must then be given in turn.
    #[inline]
    fn new_row(&mut self, width: usize) -> impl FnMut(u64) {
        if self.columns.is_empty() {
            self.columns = vec![Column::Constant(0); width];
        }
        let len = self.len;
        self.len += 1;
        let mut columns = self.columns.iter_mut();
        move |value| {
            if let Some(column) = columns.next() {
                column.push(len, value);
            }
        }
    }

    #[inline]
    pub(crate) fn start(&self, row: usize) -> u64 {
        self.columns[START].get(row)
    }

    #[inline]
    pub(crate) fn end(&self, row: usize) -> u64 {
        self.start(row)
            .saturating_add(self.columns[DURATION].get(row))
    }

    /// From the first start to the last end. There must be a row.
    pub(crate) fn extent(&self) -> TimeRange {
        let (start, end) = (0..self.len).fold((Time::MAX, 0), |(start, end), row| {
            (start.min(self.start(row)), end.max(self.end(row)))
        });
        start..end
    }

    pub(crate) fn append(&mut self, other: Self) {
        if other.len == 0 {
            return;
        }
        if self.len == 0 {
            *self = other;
            return;
        }
        let total = self.len + other.len;
        for (ours, theirs) in self.columns.iter_mut().zip(other.columns) {
            match theirs {
                Column::Constant(value) => ours.repeat(self.len, other.len, value),
                Column::Varying(values) => ours.expand(self.len).extend(values),
            }
        }
        self.len = total;
    }

    pub(crate) fn select(&self, rows: impl ExactSizeIterator<Item = usize> + Clone) -> Self {
        let pick = |column: &Column| match column {
            Column::Constant(value) => Column::Constant(*value),
            Column::Varying(values) => Column::Varying(rows.clone().map(|i| values[i]).collect()),
        };
        Self {
            len: rows.len(),
            columns: self.columns.iter().map(pick).collect(),
        }
    }
}

/// Makes `range` hold `more` too.
pub(crate) fn widen(range: &mut Option<TimeRange>, more: TimeRange) {
    let range = range.get_or_insert(more.clone());
    *range = range.start.min(more.start)..range.end.max(more.end);
}

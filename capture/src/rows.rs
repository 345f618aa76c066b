//! Events as columns of integers, on their way into a chunk or a block.

use crate::Event;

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
        if self.columns.is_empty() {
            self.columns = vec![Column::Constant(0); E::COLUMNS];
        }
        let len = self.len;
        let mut columns = self.columns.iter_mut();
        event.write_row(&mut |value| {
            if let Some(column) = columns.next() {
                column.push(len, value);
            }
        });
        self.len += 1;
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
            match (&*ours, theirs) {
                (Column::Constant(a), Column::Constant(b)) if *a == b => {}
                (_, Column::Constant(value)) => ours.expand(self.len).resize(total, value),
                (_, Column::Varying(values)) => ours.expand(self.len).extend(values),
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

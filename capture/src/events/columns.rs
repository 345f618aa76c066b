//! Events as the rows of a table: columns with units, and the cells in them.

use std::borrow::Cow;
use std::fmt;

use crate::definitions::{NameId, StackId};

/// A counter's value, exactly as it was given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Unsigned(u64),
    Signed(i64),
    Float(f64),
}

impl Value {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Unsigned(value) => value as f64,
            Self::Signed(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsigned(value) => value.fmt(out),
            Self::Signed(value) => value.fmt(out),
            Self::Float(value) => value.fmt(out),
        }
    }
}

impl Default for Value {
    fn default() -> Self {
        Self::Unsigned(0)
    }
}

/// What a column's values mean, and so how they are written and shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A count or an id.
    Integer,
    /// `CLOCK_MONOTONIC` nanoseconds.
    Timestamp,
    /// Nanoseconds.
    Duration,
    Bytes,
    /// A thread's id.
    Thread,
    /// A [`Value`], which need not be whole.
    Number,
    /// A name, the label of an enum, or a stack.
    Text,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnInfo {
    pub name: Cow<'static, str>,
    pub unit: Unit,
}

impl ColumnInfo {
    pub const fn new(name: &'static str, unit: Unit) -> Self {
        Self {
            name: Cow::Borrowed(name),
            unit,
        }
    }
}

/// One value of a row. The capture has the text of names and stacks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Unknown,
    Integer(u64),
    Number(Value),
    Text(&'a str),
    Name(NameId),
    Stack(StackId),
}

macro_rules! cells_from {
    ($($type:ty => $variant:ident,)*) => {$(
        impl<'a> From<$type> for Cell<'a> {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

cells_from! {
    u64 => Integer,
    u32 => Integer,
    u16 => Integer,
    bool => Integer,
    Value => Number,
    &'a str => Text,
    NameId => Name,
    StackId => Stack,
}

impl From<i64> for Cell<'_> {
    fn from(value: i64) -> Self {
        Self::Number(Value::Signed(value))
    }
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unknown, T::into)
    }
}

/// `None` for the 0, or the empty name, by which a field says that it is unknown.
pub(super) fn known<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

/// What a row may say about the track that its event is on.
pub(crate) struct TrackIdentity {
    pub(crate) pid: u32,
    pub(crate) tid: Option<u32>,
    pub(crate) id: u64,
    pub(crate) name: NameId,
}

/// Columns that are chosen by hand, for a table that is not simply its event's fields.
pub(super) struct ChosenColumns<E> {
    pub(super) columns: &'static [ColumnInfo],
    pub(super) row: fn(&TrackIdentity, &E, &mut Vec<Cell<'static>>),
}

/// Makes [`ChosenColumns`]: `columns!(|track, event| { name: Unit = value, … })`.
///
/// Users' scripts read these tables, so columns are only ever added, at the end.
macro_rules! columns {
    (|$track:ident, $event:ident| { $($name:ident: $unit:ident = $value:expr,)* }) => {
        ChosenColumns {
            columns: &[$(super::columns::ColumnInfo::new(stringify!($name), super::columns::Unit::$unit)),*],
            row: |$track, $event, row| row.extend([$(super::columns::Cell::from($value)),*]),
        }
    };
}
pub(super) use columns;

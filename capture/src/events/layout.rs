//! `event!`, which declares a type of event.
//!
//! An event is stored as a row of integers: its start, its duration, and its fields in the order of
//! their declaration. Files depend on that order and on each enum's numbers, so add at the end, and
//! change nothing. A field that an older file lacks reads as zero.

use super::columns::{Cell, Unit};
use super::field::TranslateIds;
use crate::Time;

/// Where an event lies in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// It has a `time`.
    Moment,
    /// It has a `start` and an `end`.
    Span,
    /// It has a `start`, an `end`, and a `depth` among the spans that enclose it.
    NestedSpan,
}

/// One declared field of an event.
pub struct FieldInfo {
    pub name: &'static str,
    pub unit: Unit,
    /// More than 1 for an array.
    pub cells: usize,
}

/// What `event!` derives from a declaration.
pub trait RowLayout: Copy + 'static {
    const TIMING: Timing;
    const FIELDS: &'static [FieldInfo];
    /// How many integers its row has.
    const COLUMNS: usize;

    /// Its start, end and depth.
    fn place(&self) -> (Time, Time, u16);
    fn write_row(&self, out: &mut impl FnMut(u64));
    fn read_row(depth: u16, next: &mut impl FnMut() -> u64) -> Self;
    /// Appends the values of its [`Self::FIELDS`].
    fn cells(&self, row: &mut Vec<Cell<'static>>);
    fn translate(&mut self, ids: &mut impl TranslateIds);
}

/// Declares a struct with public fields, and its [`RowLayout`].
///
/// ```text
/// event! {
///     /// What it means.
///     pub struct Collection: Span {
///         /// What this means. `as` gives a number its `Unit`.
///         freed: u64 as Bytes,
///     }
/// }
/// ```
///
/// The word after the name is its [`Timing`], which gives it further fields.
macro_rules! event {
    ($(#[$meta:meta])* pub struct $name:ident: Moment $fields:tt) => {
        event!(@define $(#[$meta])* $name Moment (time) $fields);
    };
    ($(#[$meta:meta])* pub struct $name:ident: Span $fields:tt) => {
        event!(@define $(#[$meta])* $name Span (start, end) $fields);
    };
    ($(#[$meta:meta])* pub struct $name:ident: NestedSpan $fields:tt) => {
        event!(@define $(#[$meta])* $name NestedSpan (start, end; depth) $fields);
    };
    (@unit $type:ty) => { <$type as super::field::EventField>::UNIT };
    (@unit $type:ty as $unit:ident) => { super::columns::Unit::$unit };
    (@define $(#[$meta:meta])* $name:ident $timing:ident
        ($start:ident $(, $end:ident)? $(; $depth:ident)?)
        { $($(#[$doc:meta])* $field:ident: $type:ty $(as $unit:ident)?,)* }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct $name {
            pub $start: crate::Time,
            $(pub $end: crate::Time,)?
            $(
                /// How many spans of its track enclose it.
                pub $depth: u16,
            )?
            $($(#[$doc])* pub $field: $type,)*
        }

        impl super::layout::RowLayout for $name {
            const TIMING: super::layout::Timing = super::layout::Timing::$timing;
            const FIELDS: &'static [super::layout::FieldInfo] = &[$(super::layout::FieldInfo {
                name: stringify!($field),
                unit: event!(@unit $type $(as $unit)?),
                cells: <$type as super::field::EventField>::CELLS,
            }),*];
            const COLUMNS: usize = 2 $(+ <$type as super::field::EventField>::COLUMNS)*;

            #[inline]
            fn place(&self) -> (crate::Time, crate::Time, u16) {
                (self.$start, self.$start $(.max(self.$end))?, 0 $(+ self.$depth)?)
            }
            #[inline]
            fn write_row(&self, out: &mut impl FnMut(u64)) {
                let (start, end, _) = super::layout::RowLayout::place(self);
                out(start);
                out(end - start);
                $(super::field::EventField::write(self.$field, out);)*
            }
            #[inline]
            fn read_row(_depth: u16, next: &mut impl FnMut() -> u64) -> Self {
                let start = next();
                let _end = start.saturating_add(next());
                Self {
                    $start: start,
                    $($end: _end,)?
                    $($depth: _depth,)?
                    $($field: super::field::EventField::read(next),)*
                }
            }
            fn cells(&self, _row: &mut Vec<super::columns::Cell<'static>>) {
                $(super::field::EventField::cells(self.$field, _row);)*
            }
            fn translate(&mut self, _ids: &mut impl super::field::TranslateIds) {
                $(super::field::EventField::translate(&mut self.$field, _ids);)*
            }
        }
    };
}
pub(super) use event;

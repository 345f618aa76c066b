//! The types that an event's fields may have, and how each is stored and tabulated.

use super::columns::{Cell, Unit, Value};
use crate::definitions::{NameId, StackId};

/// Gives the ids of one capture their equals in another.
pub trait TranslateIds {
    fn name(&mut self, id: NameId) -> NameId;
    fn stack(&mut self, id: StackId) -> StackId;
}

/// A value that is stored as one or more integers of a row.
pub(super) trait EventField: Copy {
    /// How many integers it is stored as.
    const COLUMNS: usize = 1;
    /// How many cells of a table it fills.
    const CELLS: usize = 1;
    /// Its unit, unless the event's declaration gives another.
    const UNIT: Unit;
    fn cells(self, row: &mut Vec<Cell<'static>>);
    fn write(self, out: &mut impl FnMut(u64));
    fn read(next: &mut impl FnMut() -> u64) -> Self;
    fn translate(&mut self, _: &mut impl TranslateIds) {}
}

macro_rules! plain_fields {
    ($($type:ty as $unit:ident: |$value:ident| $to:expr, |$raw:ident| $from:expr $(, $kind:ident)?;)*) => {$(
        impl EventField for $type {
            const UNIT: Unit = Unit::$unit;
            fn cells(self, row: &mut Vec<Cell<'static>>) {
                row.push(self.into());
            }
            #[inline]
            fn write(self, out: &mut impl FnMut(u64)) {
                let $value = self;
                out($to);
            }
            #[inline]
            fn read(next: &mut impl FnMut() -> u64) -> Self {
                let $raw = next();
                $from
            }
            $(fn translate(&mut self, ids: &mut impl TranslateIds) {
                *self = ids.$kind(*self);
            })?
        }
    )*};
}

plain_fields! {
    u64 as Integer: |value| value, |raw| raw;
    u32 as Integer: |value| value.into(), |raw| raw as u32;
    i64 as Integer: |value| value as u64, |raw| raw as i64;
    bool as Integer: |value| value.into(), |raw| raw != 0;
    NameId as Text: |id| id.0.into(), |raw| NameId(raw as u32), name;
    StackId as Text: |id| id.0.into(), |raw| StackId(raw as u32), stack;
}

impl<T: EventField + Default> EventField for Option<T> {
    const COLUMNS: usize = 1 + T::COLUMNS;
    const CELLS: usize = T::CELLS;
    const UNIT: Unit = T::UNIT;
    fn cells(self, row: &mut Vec<Cell<'static>>) {
        match self {
            Some(value) => value.cells(row),
            None => row.resize(row.len() + T::CELLS, Cell::Unknown),
        }
    }
    #[inline]
    fn write(self, out: &mut impl FnMut(u64)) {
        self.is_some().write(out);
        self.unwrap_or_default().write(out);
    }
    #[inline]
    fn read(next: &mut impl FnMut() -> u64) -> Self {
        bool::read(next).then_some(T::read(next))
    }
    fn translate(&mut self, ids: &mut impl TranslateIds) {
        self.iter_mut().for_each(|value| value.translate(ids));
    }
}

impl<const N: usize> EventField for [u64; N] {
    const COLUMNS: usize = N;
    const CELLS: usize = N;
    const UNIT: Unit = Unit::Integer;
    fn cells(self, row: &mut Vec<Cell<'static>>) {
        row.extend(self.map(Cell::Integer));
    }
    fn write(self, out: &mut impl FnMut(u64)) {
        self.into_iter().for_each(out);
    }
    fn read(next: &mut impl FnMut() -> u64) -> Self {
        std::array::from_fn(|_| next())
    }
}

impl EventField for Value {
    const COLUMNS: usize = 2;
    const UNIT: Unit = Unit::Number;
    fn cells(self, row: &mut Vec<Cell<'static>>) {
        row.push(self.into());
    }
    fn write(self, out: &mut impl FnMut(u64)) {
        let columns = match self {
            Self::Unsigned(value) => [0, value],
            Self::Signed(value) => [1, value as u64],
            Self::Float(value) => [2, value.to_bits()],
        };
        columns.write(out);
    }
    fn read(next: &mut impl FnMut() -> u64) -> Self {
        match <[u64; 2]>::read(next) {
            [1, bits] => Self::Signed(bits as i64),
            [2, bits] => Self::Float(f64::from_bits(bits)),
            [_, bits] => Self::Unsigned(bits),
        }
    }
}

/// Defines an enum that is stored as the position of its variant and printed as a label. A number
/// from a later release reads as the variant marked `#[default]`.
macro_rules! labelled_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $variant:ident = $label:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$meta])* $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that tables and JSON use.
            pub fn label(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)*
                }
            }
        }

        impl super::field::EventField for $name {
            const UNIT: super::columns::Unit = super::columns::Unit::Text;
            fn cells(self, row: &mut Vec<super::columns::Cell<'static>>) {
                row.push(self.label().into());
            }
            #[inline]
            fn write(self, out: &mut impl FnMut(u64)) {
                out(self as u64);
            }
            #[inline]
            fn read(next: &mut impl FnMut() -> u64) -> Self {
                Self::ALL.get(next() as usize).copied().unwrap_or_default()
            }
        }
    };
}
pub(super) use labelled_enum;

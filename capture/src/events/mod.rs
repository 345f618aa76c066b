//! The typed events, and their layout as rows of integers.
//!
//! A row is a start, a duration and the event's fields in the order that its `event!` line gives.
//! Files depend on that order and on each enum's numbers: add at the end, and change nothing.

mod calls;
mod kernel;
mod samples;
mod values;
mod vulkan;

pub use calls::*;
pub use kernel::*;
pub use samples::*;
pub use values::*;
pub use vulkan::*;

use crate::{NameId, StackId, Time};

/// The type of an event. Its number is the kind of the chunks that hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Present = 32,
    Call,
    CallArguments,
    GpuSpan,
    Sample,
    Slice,
    ThreadState,
    GpuJob,
    Counter,
    Instant,
}

impl EventKind {
    pub(crate) const ALL: [Self; 10] = [
        Self::Present,
        Self::Call,
        Self::CallArguments,
        Self::GpuSpan,
        Self::Sample,
        Self::Slice,
        Self::ThreadState,
        Self::GpuJob,
        Self::Counter,
        Self::Instant,
    ];

    pub(crate) fn columns(self) -> usize {
        match self {
            Self::Present => Present::COLUMNS,
            Self::Call => Call::COLUMNS,
            Self::CallArguments => CallArguments::COLUMNS,
            Self::GpuSpan => GpuSpan::COLUMNS,
            Self::Sample => Sample::COLUMNS,
            Self::Slice => Slice::COLUMNS,
            Self::ThreadState => ThreadState::COLUMNS,
            Self::GpuJob => GpuJob::COLUMNS,
            Self::Counter => Counter::COLUMNS,
            Self::Instant => Instant::COLUMNS,
        }
    }
}

/// Something that a track can hold.
pub trait Event: Copy + 'static {
    const KIND: EventKind;
    #[doc(hidden)]
    const COLUMNS: usize;

    fn start(&self) -> Time;
    /// The same as the start, for an event without a duration.
    fn end(&self) -> Time;
    fn depth(&self) -> u16;

    fn duration(&self) -> u64 {
        self.end().saturating_sub(self.start())
    }

    #[doc(hidden)]
    fn write_row(&self, out: &mut impl FnMut(u64));
    #[doc(hidden)]
    fn read_row(depth: u16, next: &mut impl FnMut() -> u64) -> Self;
    #[doc(hidden)]
    fn translate(&mut self, ids: &mut impl Translate);
}

/// Gives the ids of one capture their equals in another.
#[doc(hidden)]
pub trait Translate {
    fn name(&mut self, id: NameId) -> NameId;
    fn stack(&mut self, id: StackId) -> StackId;
}

/// A value that is stored as one or more integers of a row.
trait Field: Copy {
    const COLUMNS: usize = 1;
    fn write(self, out: &mut impl FnMut(u64));
    fn read(next: &mut impl FnMut() -> u64) -> Self;
    fn translate(&mut self, _: &mut impl Translate) {}
}

macro_rules! plain_fields {
    ($($type:ty: |$value:ident| $to:expr, |$raw:ident| $from:expr $(, $kind:ident)?;)*) => {$(
        impl Field for $type {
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
            $(fn translate(&mut self, ids: &mut impl Translate) {
                *self = ids.$kind(*self);
            })?
        }
    )*};
}

plain_fields! {
    u64: |value| value, |raw| raw;
    u32: |value| value.into(), |raw| raw as u32;
    bool: |value| value.into(), |raw| raw != 0;
    NameId: |id| id.0.into(), |raw| NameId(raw as u32), name;
    StackId: |id| id.0.into(), |raw| StackId(raw as u32), stack;
}

impl<T: Field + Default> Field for Option<T> {
    const COLUMNS: usize = 1 + T::COLUMNS;
    #[inline]
    fn write(self, out: &mut impl FnMut(u64)) {
        self.is_some().write(out);
        self.unwrap_or_default().write(out);
    }
    #[inline]
    fn read(next: &mut impl FnMut() -> u64) -> Self {
        bool::read(next).then_some(T::read(next))
    }
    fn translate(&mut self, ids: &mut impl Translate) {
        self.iter_mut().for_each(|value| value.translate(ids));
    }
}

impl<const N: usize> Field for [u64; N] {
    const COLUMNS: usize = N;
    fn write(self, out: &mut impl FnMut(u64)) {
        self.into_iter().for_each(out);
    }
    fn read(next: &mut impl FnMut() -> u64) -> Self {
        std::array::from_fn(|_| next())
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

        impl super::Field for $name {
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
use labelled_enum;

const fn columns_of<E, F: Field>(_: fn(&E) -> &F) -> usize {
    F::COLUMNS
}

/// Implements [`Event`]: `event!(Type(start[, end][; depth]): field, field…)`.
macro_rules! event {
    ($name:ident($start:ident $(, $end:ident)? $(; $depth:ident)?): $($field:ident),*) => {
        impl super::Event for $name {
            const KIND: super::EventKind = super::EventKind::$name;
            const COLUMNS: usize = 2 $(+ super::columns_of(|event: &$name| &event.$field))*;

            #[inline]
            fn start(&self) -> Time {
                self.$start
            }
            #[inline]
            fn end(&self) -> Time {
                self.$start $(.max(self.$end))?
            }
            #[inline]
            fn depth(&self) -> u16 {
                0 $(+ self.$depth)?
            }
            #[inline]
            fn write_row(&self, out: &mut impl FnMut(u64)) {
                out(self.$start);
                out(self.duration());
                $(super::Field::write(self.$field, out);)*
            }
            #[inline]
            fn read_row(_depth: u16, next: &mut impl FnMut() -> u64) -> Self {
                let start = next();
                let _end = start.saturating_add(next());
                Self {
                    $start: start,
                    $($end: _end,)?
                    $($depth: _depth,)?
                    $($field: super::Field::read(next),)*
                }
            }
            fn translate(&mut self, ids: &mut impl super::Translate) {
                $(super::Field::translate(&mut self.$field, ids);)*
            }
        }
    };
}
use event;

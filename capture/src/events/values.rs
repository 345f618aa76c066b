//! Numbers over time, and moments.

use std::fmt;

use super::{Field, event};
use crate::{NameId, Time};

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

impl Field for Value {
    const COLUMNS: usize = 2;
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

/// A value that holds from `time` until the track's next one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counter {
    pub time: Time,
    pub value: Value,
}
event!(Counter(time): value);

/// Something that happened at a moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instant {
    pub time: Time,
    pub name: NameId,
    /// A sequence number, or the id of the async span that the text belongs to.
    pub link: u64,
}
event!(Instant(time): name, link);

//! Turns the records of `Orbit.h` into scopes, async spans and values.

mod async_spans;
mod decoder;

pub(crate) use decoder::decoder;

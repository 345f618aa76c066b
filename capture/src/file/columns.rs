//! The contents of an event chunk: groups of rows, column by column, as variable-length integers.

use std::ops::Range;

use super::Damaged;
use crate::rows::{Column, DURATION, Rows, START};
use crate::{EventKind, TrackId, limits};

const CONSTANT: u64 = 0;
const PLAIN: u64 = 1;
const DELTA: u64 = 2;
/// Leaves room for the fields of later releases.
const MOST_COLUMNS: u64 = 64;

#[inline]
fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// The bit of each byte that says that more follow.
const MORE: u64 = 0x8080_8080_8080_8080;

/// The next integer. One that is too long loses its high bits, and at the end there are zeros.
#[inline(always)]
fn take(bytes: &mut &[u8]) -> u64 {
    // Lengths are as good as random, so this has no branch on them.
    if let Some(word) = bytes.first_chunk().copied().map(u64::from_le_bytes)
        && let ends @ 1.. = !word & MORE
    {
        *bytes = &bytes[ends.trailing_zeros() as usize / 8 + 1..];
        let word = word & (ends ^ (ends - 1)) & !MORE;
        let word = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
        let word = word & 0x0000_3fff_0000_3fff | (word & 0x3fff_0000_3fff_0000) >> 2;
        return word & 0x0fff_ffff | (word & 0x0fff_ffff_0000_0000) >> 4;
    }
    let value;
    (value, *bytes) = take_slowly(bytes);
    value
}

#[cold]
fn take_slowly(bytes: &[u8]) -> (u64, &[u8]) {
    let last = bytes.iter().position(|byte| *byte < 0x80);
    let (own, rest) = bytes.split_at(last.map_or(bytes.len(), |last| last + 1));
    let digits = own.iter().rev().map(|byte| u64::from(byte & 0x7f));
    (digits.fold(0, |value, digit| value << 7 | digit), rest)
}

/// Passes over `count` integers.
fn skip(bytes: &mut &[u8], mut count: usize) -> Result<(), Damaged> {
    // No more of them can end than there are bytes.
    while count > 0 {
        let part = bytes.split_off(..count.min(255)).ok_or(Damaged)?;
        count -= usize::from(part.iter().map(|byte| !byte >> 7).sum::<u8>());
    }
    Ok(())
}

#[inline]
fn difference(value: u64, previous: u64) -> u64 {
    let signed = value.wrapping_sub(previous) as i64;
    ((signed << 1) ^ (signed >> 63)) as u64
}

#[inline]
fn add_difference(previous: u64, zigzag: u64) -> u64 {
    previous.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg())
}

/// Whether differences are smaller than the values, judged by the first few.
fn suits_deltas(values: &[u64]) -> bool {
    let bits = |value: u64| u64::BITS - value.leading_zeros();
    let pairs = values.windows(2).take(64);
    let (plain, delta) = pairs.fold((0, 0), |(plain, delta), pair| {
        let step = difference(pair[1], pair[0]);
        (
            plain + bits(pair[1]).div_ceil(7),
            delta + bits(step | 1).div_ceil(7),
        )
    });
    delta < plain
}

pub(super) fn encode(out: &mut Vec<u8>, track: TrackId, depth: u16, rows: &Rows) {
    let (len, columns) = (rows.len as u64, rows.columns.len() as u64);
    for value in [track.0.into(), depth.into(), len, columns] {
        put(out, value);
    }
    for column in &rows.columns[DURATION..] {
        match column {
            Column::Constant(value) => {
                put(out, CONSTANT);
                put(out, *value);
            }
            Column::Varying(values) if suits_deltas(values) => {
                put(out, DELTA);
                values.iter().fold(0, |previous, &value| {
                    put(out, difference(value, previous));
                    value
                });
            }
            Column::Varying(values) => {
                put(out, PLAIN);
                values.iter().for_each(|value| put(out, *value));
            }
        }
    }
    // Starts come last, as the gap after the row before, which needs that row's duration.
    let mut previous_end = 0;
    for row in 0..rows.len {
        put(out, difference(rows.start(row), previous_end));
        previous_end = rows.end(row);
    }
}

/// A group that is known to be whole, and has not been decoded.
pub(crate) struct StoredGroup {
    pub(crate) track: TrackId,
    pub(crate) depth: u16,
    pub(crate) len: usize,
    /// Where the bytes for [`decode`] lie in the chunk's contents.
    pub(crate) place: Range<usize>,
}

/// Checks the contents of a chunk, and finds its groups.
pub(crate) fn split(contents: &[u8]) -> Result<Vec<StoredGroup>, Damaged> {
    let bytes = &mut &contents[..];
    let mut groups = Vec::new();
    let mut room = limits::CHUNK_EVENTS as u64;
    while !bytes.is_empty() {
        let (track, depth) = (take(bytes), take(bytes));
        let start = contents.len() - bytes.len();
        let (len, columns) = (take(bytes), take(bytes));
        if track >= limits::TRACKS as u64
            || depth > limits::DEPTH.into()
            || !(1..=room).contains(&len)
            || !(2..=MOST_COLUMNS).contains(&columns)
        {
            return Err(Damaged);
        }
        room -= len;
        let len = len as usize;
        for _ in DURATION..columns as usize {
            match take(bytes) {
                CONSTANT => skip(bytes, 1)?,
                PLAIN | DELTA => skip(bytes, len)?,
                _ => return Err(Damaged),
            }
        }
        skip(bytes, len)?;
        groups.push(StoredGroup {
            track: TrackId(track as u32),
            depth: depth as u16,
            len,
            place: start..contents.len() - bytes.len(),
        });
    }
    Ok(groups)
}

/// Appends the rows of groups that [`split`] has found, laid end to end. They bring `rows` to
/// `total` rows.
pub(crate) fn decode(kind: EventKind, mut bytes: &[u8], rows: &mut Rows, total: usize) {
    rows.columns.resize(kind.columns(), Column::Constant(0));
    while !bytes.is_empty() {
        let (before, len) = (rows.len, take(&mut bytes) as usize);
        let stored_columns = take(&mut bytes) as usize;
        for index in DURATION..stored_columns.max(kind.columns()) {
            let mut unknown = Column::Constant(0);
            let (column, before, total) = match rows.columns.get_mut(index) {
                Some(column) => (column, before, total),
                None => (&mut unknown, 0, len),
            };
            match (index < stored_columns).then(|| take(&mut bytes)) {
                None => column.repeat(before, len, 0),
                Some(CONSTANT) => column.repeat(before, len, take(&mut bytes)),
                Some(PLAIN) => fill(column.grow(before, len, total), &mut bytes, |_, value| {
                    value
                }),
                Some(_) => {
                    let mut previous = 0;
                    fill(column.grow(before, len, total), &mut bytes, |_, step| {
                        previous = add_difference(previous, step);
                        previous
                    });
                }
            }
        }
        let (starts, others) = rows.columns.split_at_mut(DURATION);
        let (starts, durations) = (starts[START].grow(before, len, total), &others[0]);
        let mut previous_end = 0;
        fill(starts, &mut bytes, |row, gap| {
            let start = add_difference(previous_end, gap);
            previous_end = start.saturating_add(durations.get(before + row));
            start
        });
        rows.len += len;
    }
}

#[inline(always)]
fn fill(values: &mut [u64], from: &mut &[u8], mut value_of: impl FnMut(usize, u64) -> u64) {
    let mut bytes = *from;
    for (row, value) in values.iter_mut().enumerate() {
        *value = value_of(row, take(&mut bytes));
    }
    *from = bytes;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_of_every_length_come_back() {
        let near_powers = (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, u64::MAX >> bit]);
        let values: Vec<u64> = near_powers.collect();
        let mut bytes = Vec::new();
        values.iter().for_each(|value| put(&mut bytes, *value));
        let mut taken = &bytes[..];
        for (count, value) in (1..).zip(&values) {
            let mut skipped = &bytes[..];
            skip(&mut skipped, count).unwrap();
            assert_eq!((take(&mut taken), taken), (*value, skipped));
        }
        assert!(skip(&mut &bytes[..], values.len() + 1).is_err());
    }
}

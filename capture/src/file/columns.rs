//! The contents of an event chunk: groups of rows, column by column, as variable-length integers.

use super::{Damaged, Group};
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

#[inline]
fn take(bytes: &mut &[u8]) -> Result<u64, Damaged> {
    let mut value = 0;
    for (i, byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * i);
        if *byte < 0x80 {
            *bytes = &bytes[i + 1..];
            return Ok(value);
        }
    }
    Err(Damaged)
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

fn decode_values(
    bytes: &mut &[u8],
    len: usize,
    mut value_of: impl FnMut(usize, u64) -> u64,
) -> Result<Column, Damaged> {
    let mut values = Vec::with_capacity(len);
    for row in 0..len {
        values.push(value_of(row, take(bytes)?));
    }
    Ok(Column::Varying(values))
}

fn decode_column(bytes: &mut &[u8], len: usize) -> Result<Column, Damaged> {
    let mut previous = 0;
    match take(bytes)? {
        CONSTANT => Ok(Column::Constant(take(bytes)?)),
        PLAIN => decode_values(bytes, len, |_, value| value),
        DELTA => decode_values(bytes, len, |_, step| {
            previous = add_difference(previous, step);
            previous
        }),
        _ => Err(Damaged),
    }
}

pub(super) fn decode(kind: EventKind, mut bytes: &[u8]) -> Result<Vec<Group>, Damaged> {
    let bytes = &mut bytes;
    let mut groups = Vec::new();
    let mut room = limits::CHUNK_EVENTS as u64;
    while !bytes.is_empty() {
        let (track, depth) = (take(bytes)?, take(bytes)?);
        let (len, stored_columns) = (take(bytes)?, take(bytes)?);
        if track >= limits::TRACKS as u64
            || depth > limits::DEPTH.into()
            || !(1..=room.min(bytes.len() as u64)).contains(&len)
            || !(2..=MOST_COLUMNS).contains(&stored_columns)
        {
            return Err(Damaged);
        }
        room -= len;
        let len = len as usize;
        let mut columns = vec![Column::Constant(0); kind.columns()];
        for index in DURATION..stored_columns as usize {
            let column = decode_column(bytes, len)?;
            if let Some(known) = columns.get_mut(index) {
                *known = column;
            }
        }
        let mut previous_end = 0;
        columns[START] = decode_values(bytes, len, |row, gap| {
            let start = add_difference(previous_end, gap);
            previous_end = start.saturating_add(columns[DURATION].get(row));
            start
        })?;
        groups.push(Group {
            kind,
            track: TrackId(track as u32),
            depth: depth as u16,
            rows: Rows { len, columns },
        });
    }
    Ok(groups)
}

//! Damage that knows how numbers are written, and nothing else of a format.

use std::ops::Range;

use fastrand::Rng;

const TOKENS: [&str; 20] = [
    "\"", "'", ",", ";", ":", "\n", "\r", "\0", "\\", "{", "}", "[", "]", "-", ".", "e308", "NaN",
    "inf", "é", " ",
];

/// A number of any size, most often at the edge of a type's range.
pub fn extreme(rng: &mut Rng) -> u64 {
    let bits = [7, 8, 15, 16, 31, 32, 62, 63, 64, rng.u32(..64)][rng.usize(..10)];
    match rng.u8(..4) {
        0 => rng.u64(..40),
        1 => rng.u64(..) >> rng.u32(..64),
        _ => (1u64.unbounded_shl(bits)).wrapping_add_signed(rng.i64(-2..=1)),
    }
}

/// LEB128, as protobuf, postcard and our columns have it.
pub fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

/// The inverse of [`varint`].
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let own = bytes.split_off(..=bytes.iter().position(|byte| *byte < 0x80)?)?;
    let digits = own.iter().rev().map(|byte| u64::from(byte & 0x7f));
    Some(digits.fold(0, |value, digit| value << 7 | digit))
}

/// The first run of decimal digits from `from` on.
fn digits(bytes: &[u8], from: usize) -> Option<Range<usize>> {
    let start = from + bytes[from..].iter().position(u8::is_ascii_digit)?;
    let run = bytes[start..].iter().take_while(|it| it.is_ascii_digit());
    Some(start..start + run.count())
}

/// Changes `bytes` in one to four places.
pub fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    for _ in 0..[1, 1, 1, 2, 2, 4][rng.usize(..6)] {
        if bytes.is_empty() {
            return;
        }
        // Padding is rarely worth changing.
        let places = [(); 8].map(|()| rng.usize(..bytes.len()));
        let is_used = |at: &usize| bytes[at.saturating_sub(7)..=*at].iter().any(|it| *it != 0);
        let at = places.into_iter().find(is_used).unwrap_or(places[0]);
        let some = at..bytes.len().min(at + (1 << rng.u32(..9)) + rng.usize(..8));
        let (place, new) = match rng.u8(..16) {
            0 => (at..at + 1, vec![bytes[at] ^ 1 << rng.u8(..8)]),
            1 => (at..at + 1, vec![rng.u8(..)]),
            2..=4 => {
                let len = [2, 4, 8][rng.usize(..3)].min(bytes.len() - at);
                (at..at + len, extreme(rng).to_le_bytes()[..len].to_vec())
            }
            5..=8 => {
                let start = bytes[..at].iter().rposition(|it| *it < 0x80);
                let last = bytes[at..].iter().position(|it| *it < 0x80).unwrap_or(0);
                (
                    start.map_or(0, |it| it + 1)..at + last + 1,
                    varint(extreme(rng)),
                )
            }
            9 | 10 => (
                digits(bytes, at).unwrap_or(at..at),
                extreme(rng).to_string().into(),
            ),
            11 => (at..at, TOKENS[rng.usize(..TOKENS.len())].into()),
            12 => (some, Vec::new()),
            13 => (at..at, bytes[some].repeat(1 << rng.u32(..9))),
            14 => {
                let to = rng.usize(..=bytes.len() - some.len());
                (to..to + some.len(), bytes[some].to_vec())
            }
            _ => (at..bytes.len(), Vec::new()),
        };
        bytes.splice(place, new);
    }
}

//! Text as editors and spreadsheets save it: UTF-8, or UTF-16 with a byte order mark.

use std::borrow::Cow;

/// The text of a file, without its mark. The error is that text with replacement characters.
pub fn decode(file: &[u8]) -> Result<Cow<'_, str>, Cow<'_, str>> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(unit));
        let text = String::from_utf16(&units).map(Cow::from);
        text.map_err(|_| String::from_utf16_lossy(&units).into())
    };
    match file {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => {
            let text = str::from_utf8(rest).map(Cow::from);
            text.map_err(|_| String::from_utf8_lossy(rest))
        }
    }
}

/// The text of a file, with replacement characters for what is none.
pub fn decode_lossy(file: &[u8]) -> Cow<'_, str> {
    decode(file).unwrap_or_else(|text| text)
}

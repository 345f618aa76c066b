//! Reads CSV text as spreadsheets save it, whatever its separator, line ends and decimal mark.

mod numbers;

use csv::StringRecord;

pub(crate) use self::numbers::{DecimalMark, MarkEvidence};

pub(crate) const SEPARATORS: [u8; 4] = *b",;\t|";

/// The rows that are not blank, with their cells trimmed.
pub(crate) fn records(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All);
    // The text is valid and in memory, so reading it cannot fail.
    let records = builder
        .from_reader(text.as_bytes())
        .into_records()
        .map_while(Result::ok);
    records.filter(|record| record.iter().any(|cell| !cell.is_empty()))
}

pub(crate) fn column_of(record: &StringRecord, name: &str) -> Option<usize> {
    record
        .iter()
        .position(|cell| cell.eq_ignore_ascii_case(name))
}

/// The number of the line on which one of the [`records`] of `text` begins.
pub(crate) fn line_of(record: &StringRecord, text: &str) -> u64 {
    // The reader's own count takes in neither the empty lines that it skips nor a lone CR.
    let text = text.as_bytes();
    let from = record
        .position()
        .map_or(0, |position| position.byte() as usize);
    let skipped = text[from..]
        .iter()
        .take_while(|byte| matches!(byte, b'\n' | b'\r'))
        .count();
    let count = |end| {
        text[..from + skipped]
            .iter()
            .filter(|&&byte| byte == end)
            .count()
    };
    1 + count(b'\n').max(count(b'\r')) as u64
}

/// Text for a file whose readers split lines at commas and know no quoting, and that a spreadsheet
/// may open.
pub(crate) fn plain(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() || ",;\"".contains(c), " ");
    text.trim_start_matches(['=', '+', '-', '@', ' '])
        .to_owned()
}

//! Finds the table in a log, whatever its encoding, separator and line ends.

use std::ops::RangeInclusive;

use csv::StringRecord;

use super::error::MangoHudError;
use crate::spreadsheet::{DecimalMark, SEPARATORS, column_of, line_of, records};

/// MangoHud writes up to six lines before the header, and a person may add a title.
const HEADER_WITHIN_BYTES: usize = 4096;
const MAX_SENSORS: usize = 64;

pub(super) struct LogTable<'a> {
    text: &'a str,
    separator: u8,
    /// The rows above the header that are not blank.
    preamble: Vec<StringRecord>,
    columns: Vec<String>,
    pub fps: usize,
    pub frametime: usize,
    pub elapsed: Option<usize>,
}

pub(super) struct LogRow<'a> {
    table: &'a LogTable<'a>,
    record: StringRecord,
}

impl<'a> LogTable<'a> {
    pub(super) fn find(text: &'a str) -> Result<Self, MangoHudError> {
        let start = &text[..text.floor_char_boundary(HEADER_WITHIN_BYTES)];
        let with = |separator| {
            let mut preamble = Vec::new();
            for record in records(start, separator) {
                if let Some((fps, frametime)) =
                    column_of(&record, "fps").zip(column_of(&record, "frametime"))
                {
                    let elapsed = column_of(&record, "elapsed");
                    let columns = record.iter().map(str::to_lowercase).collect();
                    return Some(Self {
                        text,
                        separator,
                        preamble,
                        columns,
                        fps,
                        frametime,
                        elapsed,
                    });
                }
                preamble.push(record);
            }
            None
        };
        let describes_machine = |separator| {
            let names = ["os", "ram", "kernel"];
            records(start, separator)
                .any(|it| names.iter().all(|name| column_of(&it, name).is_some()))
        };
        SEPARATORS.into_iter().find_map(with).ok_or_else(|| {
            if start.contains("% Min FPS") {
                MangoHudError::Summary
            } else if SEPARATORS.into_iter().any(describes_machine) {
                MangoHudError::NoFrameTimes
            } else {
                MangoHudError::NoHeader
            }
        })
    }

    /// What the lines above the header say about the machine.
    pub(super) fn facts(&self) -> Vec<(String, String)> {
        let is_facts = |pair: &&[StringRecord]| column_of(&pair[0], "kernel").is_some();
        let pair = self.preamble.windows(2).find(is_facts);
        // MangoHud does not quote, so a comma in a GPU's name moves the values after it.
        let pair = pair.filter(|pair| pair[1].iter().skip(pair[0].len()).all(str::is_empty));
        let facts = pair
            .into_iter()
            .flat_map(|pair| pair[0].iter().zip(&pair[1]));
        let facts = facts.map(|(key, value)| (key.to_lowercase(), value.to_owned()));
        let is_kept = |key: &str| ["os", "cpu", "gpu", "kernel", "driver"].contains(&key);
        facts
            .filter(|(key, value)| is_kept(key) && !value.is_empty())
            .collect()
    }

    pub(super) fn sensors(&self) -> impl Iterator<Item = (usize, &str)> {
        let columns = self.columns.iter().map(String::as_str).enumerate();
        let is_sensor = |name: &str| !["", "fps", "frametime", "elapsed"].contains(&name);
        columns
            .filter(move |(_, name)| is_sensor(name))
            .take(MAX_SENSORS)
    }

    /// Returns whether the last row was whole.
    pub(super) fn for_each_row(
        &self,
        mut visit: impl FnMut(&LogRow<'_>) -> Result<(), MangoHudError>,
    ) -> Result<bool, MangoHudError> {
        let needed = self.elapsed.unwrap_or(0).max(self.frametime);
        let mut records = records(self.text, self.separator)
            .skip(self.preamble.len() + 1)
            .peekable();
        while let Some(record) = records.next() {
            let row = LogRow {
                table: self,
                record,
            };
            if records.peek().is_none()
                && row.cell(needed).is_empty()
                && !self.text.ends_with(['\n', '\r'])
            {
                return Ok(false);
            }
            if ["kernel", "frametime"]
                .iter()
                .any(|name| column_of(&row.record, name).is_some())
            {
                return Err(MangoHudError::SecondLog(row.line()));
            }
            let (found, expected) = (row.record.len(), self.columns.len());
            if row
                .record
                .iter()
                .skip(expected)
                .any(|cell| !cell.is_empty())
            {
                return Err(MangoHudError::Misaligned {
                    line: row.line(),
                    found,
                    expected,
                });
            }
            visit(&row)?;
        }
        Ok(true)
    }
}

impl LogRow<'_> {
    pub(super) fn cell(&self, column: usize) -> &str {
        self.record.get(column).unwrap_or_default()
    }

    pub(super) fn number(
        &self,
        column: usize,
        mark: DecimalMark,
        valid: RangeInclusive<f64>,
    ) -> Result<f64, MangoHudError> {
        let cell = self.cell(column);
        mark.parse(cell)
            .filter(|number| valid.contains(number))
            .ok_or_else(|| MangoHudError::BadValue {
                line: self.line(),
                column: self.table.columns[column].clone(),
                value: cell.chars().take(40).collect(),
            })
    }

    fn line(&self) -> u64 {
        line_of(&self.record, self.table.text)
    }
}

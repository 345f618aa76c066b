//! Tells an earlier export, which a new one may replace, from any other file.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::GzDecoder;

use super::presentmon::Version;
use super::{ExportTable, Format, perfetto, pprof, report};

impl Format {
    /// Whether Orbit wrote a file in this format, going by some kilobytes from its start and from its end.
    /// Another tool's file in the same format does not count.
    pub fn is_own_file(self, start: &[u8], end: &[u8]) -> bool {
        let text = String::from_utf8_lossy(start);
        match self {
            Self::Html => text.starts_with(report::html::START),
            Self::Markdown => text.starts_with(report::markdown::START),
            Self::Csv => text.lines().next().is_some_and(is_table_header),
            // The footer lists the columns, and every table of ours has this one.
            Self::Parquet => {
                start.starts_with(b"PAR1") && String::from_utf8_lossy(end).contains("capture_id")
            }
            Self::Folded => is_folded(&text),
            Self::Perfetto => perfetto::is_own_trace(start),
            Self::Pprof => {
                let mut first = vec![0; pprof::FIRST_BYTES.len()];
                GzDecoder::new(start).read_exact(&mut first).is_ok() && first == pprof::FIRST_BYTES
            }
            // MangoHud's own logs have a dozen columns.
            Self::MangoHud => text.lines().nth(2) == Some("fps,frametime,elapsed"),
            Self::PresentMon => text.lines().next() == Some(&Version::Two.header()),
            Self::PresentMon1 => text.lines().next() == Some(&Version::One.header()),
            Self::Orbitcap => orbit_capture::is_capture(start),
        }
    }
}

/// Columns are only ever added at the end, so an older release's header is the start of today's. A
/// header with further columns is a table that somebody has worked on.
fn is_table_header(line: &str) -> bool {
    let names = Vec::from_iter(line.split(',').map(Cow::from));
    let starts_with_them = |table: &ExportTable| {
        let columns = Vec::from_iter(table.columns().into_iter().map(|column| column.name));
        names.len() >= columns.len().min(4) && columns.starts_with(&names)
    };
    ExportTable::all().iter().any(starts_with_them)
}

/// Lines like `main;update 42`. The last one may be cut.
fn is_folded(text: &str) -> bool {
    let whole = text.rsplit_once('\n').unwrap_or_default().0;
    let has_count = |line: &str| {
        line.rsplit_once(' ')
            .is_some_and(|(_, count)| count.parse::<u64>().is_ok())
    };
    whole.contains(';') && whole.lines().all(has_count)
}

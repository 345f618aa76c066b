//! Writes a table as CSV.

use std::fmt::Write as _;
use std::io;

use orbit_analysis::Selection;
use orbit_analysis::units::printable;
use orbit_capture::{Capture, Cell};

use super::rows::text_of;
use super::tables::ExportTable;

/// Text as no spreadsheet will run it and no terminal will obey it. Line breaks stay, in quotes.
fn push_inert(field: &mut String, text: &str) {
    if text
        .trim_start_matches(' ')
        .starts_with(['=', '+', '-', '@', '\t', '\r'])
    {
        field.push('\'');
    }
    for (index, line) in text.split('\n').enumerate() {
        if index > 0 {
            field.push('\n');
        }
        field.push_str(&printable(line));
    }
}

pub(super) fn write(
    capture: &Capture,
    table: ExportTable,
    selection: &Selection,
    out: &mut dyn io::Write,
) -> io::Result<()> {
    // The crate's own conversion would hide a closed pipe behind another kind of error.
    let unwrap = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    let mut writer = csv::Writer::from_writer(out);
    let columns = table.columns();
    let names = columns.iter().map(|column| &*column.name);
    writer.write_record(names).map_err(unwrap)?;
    let mut field = String::new();
    table.rows(capture, selection, &mut |row| {
        for cell in row {
            field.clear();
            // Writing to a string cannot fail.
            match cell {
                Cell::Integer(value) => _ = write!(field, "{value}"),
                Cell::Number(value) => _ = write!(field, "{value}"),
                other => push_inert(&mut field, &text_of(capture, *other).unwrap_or_default()),
            }
            writer.write_field(&field).map_err(unwrap)?;
        }
        writer.write_record(None::<&[u8]>).map_err(unwrap)
    })?;
    writer.flush()
}

#[cfg(test)]
mod tests {
    use orbit_capture::{Call, TrackKind, Writer};

    use super::*;

    #[test]
    fn names_stay_text_and_rows_of_all_threads_are_in_time_order() {
        let mut writer = Writer::new();
        for (tid, start, name) in [(1, 30, "a,\"b\"\nc"), (2, 10, "=1+1"), (1, 20, "\x1b[2J")] {
            let track = writer.thread_track(TrackKind::Calls, 1, tid);
            let (name, end) = (writer.name(name), start + 5);
            writer.push(
                track,
                Call {
                    start,
                    end,
                    name,
                    ..Call::default()
                },
            );
        }
        let mut out = Vec::new();
        write(
            &writer.into_capture(),
            ExportTable::Events("calls"),
            &Selection::all(),
            &mut out,
        )
        .unwrap();
        let expected = "source,name,tid,depth,start_ns,duration_ns,ending,detail\n\
                        scope,'=1+1,2,0,10,5,returned,\n\
                        scope,\\u{1b}[2J,1,0,20,5,returned,\n\
                        scope,\"a,\"\"b\"\"\nc\",1,0,30,5,returned,\n";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}

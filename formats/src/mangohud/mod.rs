//! Opens MangoHud's CSV logs as a frame track, also after a spreadsheet has saved them.
//!
//! A log has two lines about the machine, a header, and a row for each frame or for each interval
//! of logging. `frametime` is in microseconds up to MangoHud 0.6.8 and in milliseconds later, and
//! `elapsed` is the frame's end in nanoseconds.

mod error;
mod interval;
mod table;
#[cfg(test)]
mod tests;

use encoding_rs::UTF_8;
use orbit_analysis::units;
use orbit_capture::{Capture, Counter, FrameSource, Level, Present, TrackKind, Value, Writer};

pub use error::MangoHudError;
use interval::RowTimes;
use table::LogTable;

use crate::spreadsheet::{DecimalMark, MarkEvidence};

const SOURCE: &str = "import";
const TRACK: &str = "MangoHud";
const LONGEST_FRAME_NS: f64 = 1e15;
/// A first frame that began this long before logging is MangoHud's measure from no frame at all.
const BOGUS_LEAD_NS: u64 = 60_000_000_000;

/// Also true of a summary and of an old log, so that they are refused by name.
pub fn recognizes(start: &[u8]) -> bool {
    LogTable::find(&UTF_8.decode(start).0).err() != Some(MangoHudError::NoHeader)
}

/// A log that ends in the middle of a row gives a torn capture of the rows before it.
pub fn read(file: &[u8]) -> Result<Capture, MangoHudError> {
    let text = UTF_8.decode(file).0;
    let table = LogTable::find(&text)?;
    let mut out = Writer::new();
    out.fact("imported-from", "MangoHud");
    for (key, value) in table.facts() {
        out.fact(&key, &value);
    }

    let mut marks = MarkEvidence::default();
    let is_whole = table.for_each_row(|row| {
        marks.consider(row.cell(table.fps));
        marks.consider(row.cell(table.frametime));
        Ok(())
    })?;
    let mark = marks.decide().ok_or(MangoHudError::MixedMarks)?;
    write_rows(&table, mark, unit_ns(&table, mark)?, &mut out)?;

    if is_whole {
        return Ok(out.into_capture());
    }
    out.warn(
        SOURCE,
        "the log is cut short in its last row, which is left out",
    );
    Ok(out.into_capture().torn())
}

/// The unit of `frametime`: its product with `fps` is one second.
fn unit_ns(table: &LogTable<'_>, mark: DecimalMark) -> Result<f64, MangoHudError> {
    let mut products = Vec::new();
    table.for_each_row(|row| {
        let frametime = row.number(table.frametime, mark, 0.0..=LONGEST_FRAME_NS)?;
        let product = mark.parse(row.cell(table.fps)).map(|fps| fps * frametime);
        products.extend(product.filter(|product| product.is_normal()));
        Ok(())
    })?;
    products.sort_unstable_by(f64::total_cmp);
    match products.get(products.len() / 2) {
        None | Some(200.0..5e3) => Ok(1e6),
        Some(2e5..5e6) => Ok(1e3),
        Some(_) => Err(MangoHudError::Unit),
    }
}

/// Lays frames end to end, and leaves a gap where `elapsed` shows that some were not logged.
#[derive(Default)]
struct FrameLayout {
    /// The end of the last frame.
    end: Option<u64>,
    /// What to add to `elapsed`, so that the first frame does not begin before 0.
    offset: u64,
    frames: u64,
    gaps: u64,
}

impl FrameLayout {
    /// Returns the frame's end, and its start too if that is not the end of the frame before.
    fn place(&mut self, duration: u64, elapsed: Option<u64>) -> (Option<u64>, u64) {
        if self.end.is_none() {
            self.offset = duration.saturating_sub(elapsed.unwrap_or(0));
        }
        let logged = elapsed.map(|elapsed| (elapsed + self.offset).saturating_sub(duration));
        let new_start = match self.end {
            None => Some(logged.unwrap_or(0)),
            // A row is logged a little after its frame, and a spreadsheet may keep six digits of it.
            Some(end) => logged.filter(|&start| {
                start.saturating_sub(end) > duration / 2 + 1_000_000 + start / 100_000
            }),
        };
        self.gaps += u64::from(new_start.is_some() && self.end.is_some());
        self.frames += 1;
        let end = new_start.or(self.end).unwrap_or(0).saturating_add(duration);
        self.end = Some(end);
        (new_start, end)
    }
}

fn write_rows(
    table: &LogTable<'_>,
    mark: DecimalMark,
    unit_ns: f64,
    out: &mut Writer,
) -> Result<(), MangoHudError> {
    let rows = row_times(table, mark, unit_ns)?;
    let interval = interval::detect(&rows);
    let repeats = interval.map_or(vec![false; rows.len()], |it| interval::repeats(&rows, it));
    let mut rows = rows.into_iter().zip(&repeats);
    let presents = out.frame_track(FrameSource::Log, 0, 0, TRACK);
    let mut timeline = FrameLayout::default();
    // Each other column, with its last value. MangoHud writes 0 for a sensor that it lacks.
    let mut sensors: Vec<(usize, &str, f64)> =
        table.sensors().map(|(at, name)| (at, name, 0.0)).collect();
    table.for_each_row(|row| {
        let Some((RowTimes { duration, elapsed }, false)) = rows.next() else {
            return Ok(());
        };
        if timeline.end.is_none() && elapsed.is_some_and(|it| duration > it + BOGUS_LEAD_NS) {
            let message = "the log's first frame time is far longer than the log, and is left out";
            out.notice(Level::Info, SOURCE, message);
        } else if duration > 0 {
            let (start, end) = timeline.place(duration, elapsed);
            if let Some(time) = start {
                out.push(
                    presents,
                    Present {
                        time,
                        after_gap: true,
                        ..Present::default()
                    },
                );
            }
            out.push(
                presents,
                Present {
                    time: end,
                    ..Present::default()
                },
            );
            for (column, name, last) in &mut sensors {
                let value = mark
                    .parse(row.cell(*column))
                    .filter(|it| it.is_finite() && it != last);
                if let Some(value) = value {
                    *last = value;
                    let track = out.track(TrackKind::Counter, 0, 0, name);
                    out.push(
                        track,
                        Counter {
                            time: end,
                            value: Value::Float(value),
                        },
                    );
                }
            }
        }
        Ok(())
    })?;
    let problem = match interval {
        Some(interval) if timeline.gaps * 2 <= timeline.frames => format!(
            "the log was written every {}, not once a frame, so it may miss frames; {} that \
             only repeat a frame are left out",
            units::duration(interval),
            units::counted(repeats.iter().filter(|it| **it).count() as u64, "row"),
        ),
        _ if timeline.gaps * 2 > timeline.frames => {
            "the log has only one frame of each interval, so its statistics miss most hitches"
                .into()
        }
        _ => return Ok(()),
    };
    out.warn(SOURCE, &format!("{problem}; log with `log_interval=0`"));
    Ok(())
}

fn row_times(
    table: &LogTable<'_>,
    mark: DecimalMark,
    unit_ns: f64,
) -> Result<Vec<RowTimes>, MangoHudError> {
    let mut rows = Vec::new();
    table.for_each_row(|row| {
        let frametime = row.number(table.frametime, mark, 0.0..=LONGEST_FRAME_NS / unit_ns)?;
        let elapsed = table
            .elapsed
            .filter(|&at| !row.cell(at).is_empty())
            .map(|at| row.number(at, mark.for_integer(row.cell(at)), 0.0..=1e18));
        rows.push(RowTimes {
            duration: (frametime * unit_ns).round() as u64,
            elapsed: elapsed.transpose()?.map(|elapsed| elapsed as u64),
        });
        Ok(())
    })?;
    Ok(rows)
}

//! Reads the rows of a log, under whichever names its version gives the columns.

use csv::StringRecord;

use super::error::PresentMonError;
use crate::spreadsheet::{DecimalMark, MarkEvidence, SEPARATORS, column_of, line_of, records};

/// CapFrameX writes some thirty lines before the header.
const HEADER_WITHIN_BYTES: usize = 4096;
/// More than ten days.
const LONGEST_MS: f64 = 1e9;

/// The names of the columns that hold the time of a present, and of those with the start of a frame.
/// The ones that keep most digits in a spreadsheet come first.
const PRESENT_TIMES: &[&str] = &["TimeInSeconds", "TimeInMs", "TimeInQPC", "TimeInDateTime"];
const START_TIMES: &[&str] = &[
    "CPUStartTime",
    "CPUStartQPCTime",
    "CPUStartQPC",
    "CPUStartDateTime",
];

/// Where each figure is, if the log has it.
struct Columns {
    application: Option<usize>,
    process: Option<usize>,
    swapchain: Option<usize>,
    frame_type: Option<usize>,
    clock: Option<usize>,
    duration: usize,
    in_present: Option<usize>,
    cpu_busy: Option<usize>,
    gpu_busy: Option<usize>,
    dropped: Option<usize>,
    until_displayed: Option<usize>,
    latency: Option<usize>,
    on_screen: Option<usize>,
    animation_error: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    Unknown,
    Dropped,
    /// This many nanoseconds after the end of its frame.
    Displayed(i64),
}

/// One frame. Times are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct LogRow {
    /// The log's time, in a unit of its own.
    pub(super) clock: Option<f64>,
    pub(super) duration: u64,
    /// Whether the driver made it, between two of the game's.
    pub(super) is_generated: bool,
    pub(super) fate: Fate,
    pub(super) in_present: Option<u64>,
    pub(super) gpu_busy: Option<u64>,
    pub(super) latency: Option<u64>,
    pub(super) on_screen: Option<u64>,
    pub(super) animation_error: Option<i64>,
}

/// The application, process and swapchain that a row belongs to.
pub(super) type SwapchainKey<'a> = [&'a str; 3];

pub(super) struct LogTable<'a> {
    text: &'a str,
    separator: u8,
    /// The rows above the header that are not blank.
    preamble: Vec<StringRecord>,
    header: StringRecord,
    columns: Columns,
    /// Versions 2.0 to 2.2 time a frame from the return of one present to the return of the next, and
    /// give its start. The others time it from call to call, and give its end.
    pub(super) ends_at_return: bool,
}

impl<'a> LogTable<'a> {
    pub(super) fn find(text: &'a str) -> Option<Self> {
        let start = &text[..text.floor_char_boundary(HEADER_WITHIN_BYTES)];
        SEPARATORS.into_iter().find_map(|separator| {
            let mut preamble = Vec::new();
            for header in records(start, separator) {
                if let Some((columns, ends_at_return)) = Columns::of(&header) {
                    return Some(Self {
                        text,
                        separator,
                        preamble,
                        header,
                        columns,
                        ends_at_return,
                    });
                }
                preamble.push(header);
            }
            None
        })
    }

    /// What CapFrameX's lines above the header, such as `//GPU=…`, say about the machine.
    pub(super) fn facts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let keys = [("Processor", "cpu"), ("GPU", "gpu"), ("OS", "os")];
        self.preamble.iter().filter_map(move |record| {
            let (name, value) = record.get(0)?.strip_prefix("//")?.split_once('=')?;
            let (_, key) = keys.iter().find(|it| it.0.eq_ignore_ascii_case(name))?;
            (!value.is_empty()).then_some((*key, value))
        })
    }

    fn records(&self) -> impl Iterator<Item = StringRecord> {
        records(self.text, self.separator).skip(self.preamble.len() + 1)
    }

    /// Returns whether the last row was whole. One that is not is left out.
    pub(super) fn for_each_row(
        &self,
        mut visit: impl FnMut(SwapchainKey<'_>, LogRow),
    ) -> Result<bool, PresentMonError> {
        let mut marks = MarkEvidence::default();
        for record in self.records() {
            marks.consider(record.get(self.columns.duration).unwrap_or_default());
        }
        let mark = marks.decide().ok_or(PresentMonError::MixedMarks)?;

        // A spreadsheet may add empty columns, and CapFrameX's describe the machine in one row only.
        let expected = self.header.len();
        let mut records = self.records().peekable();
        let mut has_swapchains = false;
        while let Some(record) = records.next() {
            let line = || line_of(&record, self.text);
            let is_unended = records.peek().is_none() && !self.text.ends_with(['\n', '\r']);
            if is_unended && record.len() < expected {
                return Ok(false);
            }
            if record.get(self.columns.duration) == self.header.get(self.columns.duration) {
                return Err(PresentMonError::SecondLog(line()));
            }
            if record.iter().skip(expected).any(|cell| !cell.is_empty()) {
                let (line, found) = (line(), record.len());
                return Err(PresentMonError::Misaligned {
                    line,
                    found,
                    expected,
                });
            }
            let cells = Cells {
                table: self,
                record: &record,
                mark,
            };
            let columns = &self.columns;
            let key = [columns.application, columns.process, columns.swapchain];
            let names_swapchain = !cells.text(columns.swapchain).is_empty();
            if std::mem::replace(&mut has_swapchains, names_swapchain) && !names_swapchain {
                return Err(PresentMonError::NoFrame(line()));
            }
            visit(key.map(|column| cells.text(column)), cells.row()?);
        }
        Ok(true)
    }
}

impl Columns {
    /// With [`LogTable::ends_at_return`].
    fn of(header: &StringRecord) -> Option<(Self, bool)> {
        let any = |names: &[&str]| names.iter().find_map(|name| column_of(header, name));
        let between_presents = any(&["MsBetweenPresents"]);
        // MangoHud has a `frametime` too.
        let frame_time = any(START_TIMES).and(any(&["FrameTime"]));
        let ends_at_return = between_presents.is_none();
        let columns = Self {
            application: any(&["Application"]),
            process: any(&["ProcessID"]),
            swapchain: any(&["SwapChainAddress"]),
            frame_type: any(&["FrameType"]),
            clock: any(if ends_at_return {
                START_TIMES
            } else {
                PRESENT_TIMES
            }),
            duration: between_presents.or(frame_time)?,
            in_present: any(&["MsInPresentAPI", "CPUWait"]),
            cpu_busy: any(&["MsCPUBusy"]),
            gpu_busy: any(&["MsGPUBusy", "GPUBusy", "MsGPUActive"]),
            dropped: any(&["Dropped"]),
            until_displayed: any(&["MsUntilDisplayed"]),
            latency: any(&["DisplayLatency"]),
            on_screen: any(&["DisplayedTime"]),
            animation_error: any(&["MsAnimationError", "AnimationError"]),
        };
        Some((columns, ends_at_return))
    }
}

struct Cells<'a> {
    table: &'a LogTable<'a>,
    record: &'a StringRecord,
    mark: DecimalMark,
}

impl<'a> Cells<'a> {
    fn text(&self, column: Option<usize>) -> &'a str {
        column
            .and_then(|at| self.record.get(at))
            .unwrap_or_default()
    }

    fn bad_value(&self, column: Option<usize>) -> PresentMonError {
        let name = column.and_then(|at| self.table.header.get(at));
        PresentMonError::BadValue {
            line: line_of(self.record, self.table.text),
            column: name.unwrap_or_default().into(),
            value: self.text(column).chars().take(40).collect(),
        }
    }

    /// Milliseconds, as nanoseconds. `None` if the log has none here.
    fn signed(&self, column: Option<usize>) -> Result<Option<i64>, PresentMonError> {
        let text = self.text(column);
        if ["", "NA", "N/A", "#N/A"]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(text))
        {
            return Ok(None);
        }
        match self.mark.parse(text).filter(|ms| ms.abs() <= LONGEST_MS) {
            Some(ms) => Ok(Some((ms * 1e6).round() as i64)),
            None => Err(self.bad_value(column)),
        }
    }

    /// PresentMon writes a negative duration where its events came out of order.
    fn duration(&self, column: Option<usize>) -> Result<Option<u64>, PresentMonError> {
        Ok(self.signed(column)?.and_then(|ns| ns.try_into().ok()))
    }

    /// A number, or a date and a time of day as seconds.
    fn clock(&self) -> Option<f64> {
        let text = self.text(self.table.columns.clock);
        if !text.contains(':') {
            let number = match self.mark.parse(text) {
                None => self.mark.for_integer(text).parse(text),
                number => number,
            };
            return number.filter(|it| it.is_finite());
        }
        let parts = text
            .split(['-', ' ', ':'])
            .map(|part| self.mark.parse(part));
        let parts: Vec<f64> = parts.collect::<Option<_>>()?;
        // A month is taken to have 31 days, which at worst makes a gap at its end.
        let sizes = [1.0, 12.0, 31.0, 24.0, 60.0, 60.0];
        let seconds = parts
            .iter()
            .zip(sizes)
            .fold(0.0, |sum, (part, size)| sum * size + part);
        (parts.len() == sizes.len() && seconds.is_finite()).then_some(seconds)
    }

    fn row(&self) -> Result<LogRow, PresentMonError> {
        let columns = &self.table.columns;
        let frame_type = self.text(columns.frame_type);
        let is_generated = !["", "Application", "NotSet", "Unknown", "Unspecified"]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(frame_type));
        let duration = match self.signed(Some(columns.duration))? {
            Some(ns @ 0..) => ns,
            None if is_generated || !self.text(Some(columns.duration)).is_empty() => 0,
            _ => return Err(self.bad_value(Some(columns.duration))),
        };

        let logged_latency = self.signed(columns.latency)?;
        let until_displayed = self.signed(columns.until_displayed)?;
        let after_end = match self.table.ends_at_return {
            // Version 2.0 writes 0 for a dropped frame.
            true => logged_latency.filter(|&ns| ns > 0).map(|ns| ns - duration),
            false => until_displayed.filter(|&ns| ns > 0),
        };
        let tracks_display = columns.until_displayed.or(columns.latency).is_some();
        let is_dropped = match columns.dropped {
            Some(_) => self
                .mark
                .parse(self.text(columns.dropped))
                .is_some_and(|it| it == 1.0),
            None => after_end.is_none(),
        };
        let fate = match after_end {
            _ if is_dropped && tracks_display => Fate::Dropped,
            Some(ns) => Fate::Displayed(ns),
            None => Fate::Unknown,
        };
        let cpu_busy = self.signed(columns.cpu_busy)?;
        let latency = logged_latency.or(cpu_busy.zip(until_displayed).map(|(a, b)| a + b));
        Ok(LogRow {
            clock: self.clock(),
            duration: duration as u64,
            is_generated,
            fate,
            in_present: self.duration(columns.in_present)?,
            gpu_busy: self.duration(columns.gpu_busy)?,
            latency: latency.and_then(|ns| ns.try_into().ok()),
            on_screen: self.duration(columns.on_screen)?,
            animation_error: self.signed(columns.animation_error)?,
        })
    }
}

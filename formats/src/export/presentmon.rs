//! Writes frames as a PresentMon log, which CapFrameX and many scripts read.

use std::fmt::Write as _;
use std::io::{self, Write};

use orbit_analysis::Selection;
use orbit_analysis::breakdown::breakdowns;
use orbit_analysis::frames::{FrameDisplay, choose_track};
use orbit_capture::{ALL_TIME, Capture, Present, Time, TrackKind};
use rustc_hash::FxHashMap;

use crate::spreadsheet::plain;

#[derive(Clone, Copy)]
pub(super) enum Version {
    One,
    Two,
}

/// What a row is made of. Times are in nanoseconds.
struct FrameFigures {
    /// Since the first frame began.
    presented: u64,
    duration: u64,
    in_present: Option<u64>,
    /// From the return of the present before.
    cpu_busy: Option<u64>,
    gpu_busy: Option<u64>,
    until_displayed: Option<u64>,
    between_display_changes: Option<u64>,
    display: FrameDisplay,
}

/// A column's name in version 1 if that has it, its name in version 2, and its nanoseconds.
type Column = (
    Option<&'static str>,
    &'static str,
    fn(&FrameFigures) -> Option<i64>,
);

macro_rules! columns {
    ($($old:expr, $name:literal = |$it:ident| $value:expr;)*) => {
        &[$(($old, $name, |$it| $value.map(|ns| ns as i64))),*]
    };
}

const COLUMNS: &[Column] = columns! {
    Some("msInPresentAPI"), "MsInPresentAPI" = |it| it.in_present;
    Some("msBetweenPresents"), "MsBetweenPresents" = |it| Some(it.duration);
    Some("msUntilDisplayed"), "MsUntilDisplayed" = |it| it.until_displayed;
    Some("msBetweenDisplayChange"), "MsBetweenDisplayChange" = |it| it.between_display_changes;
    Some("msGPUActive"), "MsGPUBusy" = |it| it.gpu_busy;
    None, "MsCPUBusy" = |it| it.cpu_busy;
    None, "MsCPUWait" = |it| it.in_present;
    None, "DisplayLatency" = |it| it.display.display_latency_ns;
    None, "DisplayedTime" = |it| it.display.on_screen_ns;
    None, "MsAnimationError" = |it| it.display.animation_error_ns.map(i128::from);
};

impl Version {
    fn name_of(self, (old, name, _): &Column) -> Option<&'static str> {
        match self {
            Self::One => *old,
            Self::Two => Some(name),
        }
    }

    /// No version of PresentMon itself has exactly these columns.
    pub(super) fn header(self) -> String {
        let runtime = match self {
            Self::One => "Runtime",
            Self::Two => "PresentRuntime",
        };
        let figures = Vec::from_iter(COLUMNS.iter().filter_map(|it| self.name_of(it))).join(",");
        format!(
            "Application,ProcessID,SwapChainAddress,{runtime},SyncInterval,PresentFlags,\
             PresentMode,Dropped,TimeInSeconds,{figures}"
        )
    }
}

/// How long each present call of a process took, by its time.
fn time_in_presents(capture: &Capture, pid: u32) -> FxHashMap<Time, u64> {
    let windows = capture.tracks_of(TrackKind::Presents);
    let presents = (windows.filter(|it| it.info().pid == pid))
        .flat_map(|window| window.events::<Present>(&ALL_TIME));
    let blocked = presents.filter_map(|present| Some((present.time, present.blocked?)));
    blocked.collect()
}

/// One frame track. What is unknown is `NA`.
pub(super) fn write(
    capture: &Capture,
    selection: &Selection,
    version: Version,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "{}", version.header())?;
    let chosen = choose_track(capture, selection).map_err(io::Error::other)?;
    let track = &chosen.track;
    let numbers = track.numbers_in(&selection.range);
    let frames = &track.frames[numbers.clone()];
    let blocked = time_in_presents(capture, track.pid);
    let program = capture.process(track.pid).map(|process| &process.name);
    let identity = format!("{},{}", plain(program.unwrap_or(&track.name)), track.pid);

    let mut last_displayed = None;
    let mut line = String::new();
    for ((number, frame), parts) in numbers.zip(frames).zip(breakdowns(capture, track, frames)) {
        let display = track.display.of_frame(number);
        // A log whose frames end when the present returns knows its length otherwise.
        let until_end = track.display.logged(frame.end).in_present;
        let waited = until_end.or(blocked.get(&frame.start).copied());
        let since = |from: Option<Time>| display.displayed_ns?.checked_sub(from?);
        let figures = FrameFigures {
            presented: frame.end - frames[0].start,
            duration: frame.duration(),
            in_present: until_end.or(blocked.get(&frame.end).copied()),
            cpu_busy: waited.and_then(|waited| frame.duration().checked_sub(waited)),
            gpu_busy: parts.gpu_busy_ns,
            until_displayed: since(Some(display.presented_ns)),
            between_display_changes: since(last_displayed),
            display,
        };
        if display.dropped != Some(true) {
            last_displayed = display.displayed_ns;
        }

        let dropped = (display.dropped).map_or("NA", |it| if it { "1" } else { "0" });
        let seconds = figures.presented as f64 / 1e9;
        line.clear();
        for column in COLUMNS.iter().filter(|it| version.name_of(it).is_some()) {
            // Writing to a string cannot fail.
            _ = match (column.2(&figures), version) {
                (Some(ns), _) => write!(line, ",{:.6}", ns as f64 / 1e6),
                // Version 1 knows no `NA`, and has zeros for a dropped frame.
                (None, Version::One)
                    if display.dropped == Some(true) && column.1.contains("Display") =>
                {
                    write!(line, ",0")
                }
                (None, _) => write!(line, ",NA"),
            };
        }
        writeln!(
            out,
            "{identity},0x0,Other,-1,0,Other,{dropped},{seconds:.9}{line}"
        )?;
    }
    Ok(())
}

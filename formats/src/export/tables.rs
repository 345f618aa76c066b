//! A capture as tables, whatever the file format. Columns are only ever added, at the end.
//!
//! The tables of events come from their declarations in `orbit_capture`. The others are computed.

use std::io;

use orbit_analysis::Selection;
use orbit_analysis::breakdown::{Breakdown, breakdowns};
use orbit_analysis::explain::Explainer;
use orbit_analysis::frames::{choose_track, frame_tracks};
use orbit_capture::{Capture, Cell, ColumnInfo, TrackDeclaration, TrackKind, Unit};

use super::facts;
use super::rows::{VisitRow, selected_events};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportTable {
    Frames,
    Hitches,
    Capture,
    /// The events of every kind of track that declares a table of this name.
    Events(&'static str),
}

/// This table of events has two more columns, which are computed.
const PIPELINES: &str = "pipelines";

macro_rules! row {
    ($($cell:expr),* $(,)?) => { &[$(Cell::from($cell)),*] };
}

fn declarations(table: &str) -> impl Iterator<Item = &'static TrackDeclaration> {
    TrackKind::DECLARATIONS
        .iter()
        .filter(move |it| it.table == table)
}

impl ExportTable {
    pub fn all() -> Vec<Self> {
        let mut all = vec![Self::Frames, Self::Hitches, Self::Capture];
        for table in TrackKind::DECLARATIONS
            .iter()
            .map(|it| Self::Events(it.table))
        {
            if !all.contains(&table) {
                all.push(table);
            }
        }
        all
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Frames => "frames",
            Self::Hitches => "hitches",
            Self::Capture => "capture",
            Self::Events(name) => name,
        }
    }

    /// What its rows are.
    pub fn description(self) -> &'static str {
        let meaning = match self {
            Self::Frames => "Frames, and where their time went",
            Self::Hitches => "The causes of each hitch",
            Self::Capture => "One row that identifies the capture",
            Self::Events(name) => declarations(name).next().map_or("", |it| it.meaning),
        };
        let first_sentence = meaning.split_once(". ").map_or(meaning, |it| it.0);
        first_sentence.trim_end_matches('.')
    }

    pub(super) fn columns(self) -> Vec<ColumnInfo> {
        match self {
            Self::Frames => {
                let breakdown =
                    Breakdown::COLUMNS.map(|name| ColumnInfo::new(name, Unit::Duration));
                [FRAME_COLUMNS, &breakdown, DISPLAY_COLUMNS].concat()
            }
            Self::Hitches => HITCH_COLUMNS.to_vec(),
            Self::Capture => facts::COLUMNS.to_vec(),
            Self::Events(name) => declarations(name)
                .take(1)
                .flat_map(|it| it.columns())
                .chain(WAIT_COLUMNS.iter().filter(|_| name == PIPELINES).cloned())
                .collect(),
        }
    }

    /// Visits, in time order, the rows that start in the selection.
    pub(super) fn rows(
        self,
        capture: &Capture,
        selection: &Selection,
        visit: &mut VisitRow<'_>,
    ) -> io::Result<()> {
        match self {
            Self::Frames => frames(capture, selection, visit),
            Self::Hitches => hitches(capture, selection, visit),
            Self::Capture => facts::row(capture, selection, visit),
            Self::Events(PIPELINES) => pipelines(capture, selection, visit),
            Self::Events(name) => {
                let kinds = declarations(name).map(|it| it.kind);
                let mut row = Vec::new();
                selected_events(capture, kinds, selection).try_for_each(|(track, event)| {
                    row.clear();
                    track.write_row(&event, &mut row);
                    visit(&row)
                })
            }
        }
    }
}

const FRAME_COLUMNS: &[ColumnInfo] = &[
    ColumnInfo::new("track", Unit::Text),
    ColumnInfo::new("frame", Unit::Integer),
    ColumnInfo::new("start_ns", Unit::Timestamp),
    ColumnInfo::new("duration_ns", Unit::Duration),
];

const DISPLAY_COLUMNS: &[ColumnInfo] = &[
    ColumnInfo::new("displayed_ns", Unit::Timestamp),
    ColumnInfo::new("on_screen_ns", Unit::Duration),
    ColumnInfo::new("display_latency_ns", Unit::Duration),
    ColumnInfo::new("animation_error_ns", Unit::Duration),
    ColumnInfo::new("dropped", Unit::Integer),
];

fn frames(capture: &Capture, selection: &Selection, visit: &mut VisitRow<'_>) -> io::Result<()> {
    let tracks = frame_tracks(capture);
    let mut rows = Vec::new();
    for track in tracks
        .iter()
        .filter(|it| selection.has_frame_track(&it.name))
    {
        let numbers = track.numbers_in(&selection.range);
        let parts = breakdowns(capture, track, &track.frames[numbers.clone()]);
        rows.extend(
            numbers
                .zip(parts)
                .map(|(number, parts)| (track, number, parts)),
        );
    }
    rows.sort_by_key(|(track, number, _)| track.frames[*number].start);
    rows.into_iter().try_for_each(|(track, number, parts)| {
        let frame = track.frames[number];
        let mut row = row![&*track.name, number as u64, frame.start, frame.duration()].to_vec();
        row.extend(parts.values().map(Cell::from));
        let shown = track.display.of_frame(number);
        row.extend(row![
            shown.displayed_ns,
            shown.on_screen_ns,
            shown.display_latency_ns,
            shown.animation_error_ns,
            shown.dropped,
        ]);
        visit(&row)
    })
}

const HITCH_COLUMNS: &[ColumnInfo] = &[
    ColumnInfo::new("track", Unit::Text),
    ColumnInfo::new("frame", Unit::Integer),
    ColumnInfo::new("start_ns", Unit::Timestamp),
    ColumnInfo::new("duration_ns", Unit::Duration),
    ColumnInfo::new("typical_ns", Unit::Duration),
    ColumnInfo::new("rank", Unit::Integer),
    ColumnInfo::new("kind", Unit::Text),
    ColumnInfo::new("excess_ns", Unit::Duration),
    ColumnInfo::new("tid", Unit::Thread),
    ColumnInfo::new("culprit", Unit::Text),
    ColumnInfo::new("summary", Unit::Text),
    ColumnInfo::new("confidence", Unit::Text),
    ColumnInfo::new("location", Unit::Text),
    ColumnInfo::new("file", Unit::Text),
    ColumnInfo::new("operation", Unit::Text),
    ColumnInfo::new("library", Unit::Text),
    ColumnInfo::new("process", Unit::Text),
    ColumnInfo::new("remedy", Unit::Text),
];

/// A row for each cause of each hitch of one frame track. The largest cause has rank 0.
fn hitches(capture: &Capture, selection: &Selection, visit: &mut VisitRow<'_>) -> io::Result<()> {
    let track = choose_track(capture, selection)
        .map_err(io::Error::other)?
        .track;
    for hitch in Explainer::new(capture, &track, None)
        .explain(track.numbers_in(&selection.range))
        .hitches
    {
        for (rank, cause) in (0u32..).zip(&hitch.causes) {
            visit(row![
                &*track.name,
                hitch.frame as u64,
                hitch.start_ns,
                hitch.duration_ns,
                hitch.typical_ns,
                rank,
                cause.kind.label(),
                cause.excess_ns,
                cause.tid,
                cause.culprit.as_deref(),
                &*cause.summary,
                cause.confidence.label(),
                cause.location.as_deref(),
                cause.file.as_deref(),
                cause.operation.as_deref(),
                cause.library.as_deref(),
                cause.process.as_deref(),
                &*cause.remedy,
            ])?;
        }
    }
    Ok(())
}

const WAIT_COLUMNS: &[ColumnInfo] = &[
    ColumnInfo::new("frame_waited", Unit::Integer),
    ColumnInfo::new("frame", Unit::Integer),
];

/// A row for each compile, with the frame that waited for it. Without frames, that is unknown.
fn pipelines(capture: &Capture, selection: &Selection, visit: &mut VisitRow<'_>) -> io::Result<()> {
    let mut compiles = selected_events(capture, [TrackKind::Pipelines], selection).peekable();
    let chosen = compiles
        .peek()
        .and_then(|_| choose_track(capture, selection).ok());
    let track = chosen.map(|it| it.track).filter(|it| !it.frames.is_empty());
    let explainer = track.as_ref().map(|it| Explainer::new(capture, it, None));
    let awaited = explainer.as_ref().map(Explainer::awaited_compiles);
    compiles.try_for_each(|(thread, event)| {
        let (start, end, _) = event.place();
        let frame = (awaited.as_ref()).map(|it| it.waiting_frame(thread.id as u32, &(start..end)));
        let mut row = Vec::new();
        thread.write_row(&event, &mut row);
        let waited = frame.map(|it| u64::from(it.is_some()));
        row.extend([waited, frame.flatten().map(|it| it as u64)].map(Cell::from));
        visit(&row)
    })
}

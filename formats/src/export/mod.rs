//! Writes a capture in the formats of other tools.

mod csv;
mod facts;
mod folded;
mod mangohud;
mod parquet;
mod perfetto;
mod pprof;
mod presentmon;
mod recognize;
mod report;
mod rows;
mod tables;

use std::io::{self, Write};

use orbit_analysis::Selection;
use orbit_analysis::caveats::caveats;
use orbit_analysis::frames::{choose_track, excerpt};
use orbit_capture::{ALL_TIME, Capture};

use self::presentmon::Version;
pub use self::tables::ExportTable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Html,
    Markdown,
    Csv,
    Parquet,
    Folded,
    Perfetto,
    Pprof,
    MangoHud,
    PresentMon,
    PresentMon1,
    Orbitcap,
}

impl Format {
    pub const ALL: &[Self] = &[
        Self::Html,
        Self::Markdown,
        Self::Csv,
        Self::Parquet,
        Self::Folded,
        Self::Perfetto,
        Self::Pprof,
        Self::MangoHud,
        Self::PresentMon,
        Self::PresentMon1,
        Self::Orbitcap,
    ];

    fn words(self) -> [&'static str; 3] {
        match self {
            Self::Html => ["html", "html", "A report to attach to a bug, as one page"],
            Self::Markdown => ["markdown", "md", "Its short form, to paste into an issue"],
            Self::Csv => ["csv", "csv", "One table, as text"],
            Self::Parquet => ["parquet", "parquet", "One table, for DuckDB or Spark"],
            Self::Folded => ["folded", "folded", "Sampled stacks, for flame graph tools"],
            Self::Perfetto => ["perfetto", "pftrace", "The timeline, for Perfetto"],
            Self::Pprof => ["pprof", "pb.gz", "Sampled stacks, for pprof"],
            Self::MangoHud => ["mangohud", "csv", "Frame times, as MangoHud logs them"],
            Self::PresentMon => ["presentmon", "csv", "Frames, as PresentMon 2.x logs them"],
            Self::PresentMon1 => ["presentmon1", "csv", "Frames, as PresentMon 1.x logs them"],
            Self::Orbitcap => [
                "orbitcap",
                "orbitcap",
                "A capture, such as a range to share",
            ],
        }
    }

    pub fn name(self) -> &'static str {
        self.words()[0]
    }

    pub fn extension(self) -> &'static str {
        self.words()[1]
    }

    pub fn description(self) -> &'static str {
        self.words()[2]
    }

    pub fn has_tables(self) -> bool {
        matches!(self, Self::Csv | Self::Parquet)
    }

    /// Whether it is for people, and has the verdicts of `explain`.
    pub fn is_report(self) -> bool {
        matches!(self, Self::Html | Self::Markdown)
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Folded) || self.is_report() || self.is_frame_log()
    }

    fn is_frame_log(self) -> bool {
        matches!(self, Self::MangoHud | Self::PresentMon | Self::PresentMon1)
    }

    /// Whether it covers only the track that [`choose_track`] chooses.
    pub fn takes_one_frame_track(self, table: ExportTable) -> bool {
        self.is_frame_log()
            || self.is_report()
            || self.has_tables() && matches!(table, ExportTable::Hitches | ExportTable::Capture)
    }

    /// What the user must be told about the export, since the file has no place for it.
    pub fn caveats(
        self,
        capture: &Capture,
        table: ExportTable,
        selection: &Selection,
    ) -> Vec<String> {
        let chosen = self
            .takes_one_frame_track(table)
            .then(|| choose_track(capture, selection));
        let caveats = caveats(capture, &selection.range);
        let caveats = caveats.iter().map(ToString::to_string);
        caveats
            .chain(chosen.and_then(|it| it.ok()?.left_out))
            .collect()
    }

    /// Writes the selection as it goes. `table` matters only if the format has tables, and a capture
    /// keeps all its threads.
    pub fn write(
        self,
        capture: &Capture,
        table: ExportTable,
        selection: &Selection,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let selection = &selection.clone().within(capture);
        match self {
            Self::Html => report::html::write(capture, selection, out),
            Self::Markdown => report::markdown::write(capture, selection, out),
            Self::Csv => csv::write(capture, table, selection, out),
            Self::Parquet => parquet::write(capture, table, selection, out),
            Self::Folded => folded::write(capture, selection, out),
            Self::Perfetto => perfetto::write(capture, selection, out),
            Self::Pprof => pprof::write(capture, selection, out),
            Self::MangoHud => mangohud::write(capture, selection, out),
            Self::PresentMon => presentmon::write(capture, selection, Version::Two, out),
            Self::PresentMon1 => presentmon::write(capture, selection, Version::One, out),
            Self::Orbitcap if selection.range == ALL_TIME => orbit_capture::copy(capture, out),
            Self::Orbitcap => {
                orbit_capture::copy_excerpt(capture, &excerpt(capture, &selection.range), out)
            }
        }
    }
}

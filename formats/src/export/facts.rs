//! What identifies a capture among thousands.

use std::io;

use orbit_analysis::Selection;
use orbit_analysis::frames::choose_track;
use orbit_capture::{ALL_TIME, Capture, Cell, ColumnInfo, Unit};

use super::rows::VisitRow;

pub(super) const COLUMNS: &[ColumnInfo] = &[
    ColumnInfo::new("game", Unit::Text),
    ColumnInfo::new("build_id", Unit::Text),
    ColumnInfo::new("gpu", Unit::Text),
    ColumnInfo::new("driver", Unit::Text),
    ColumnInfo::new("cpu", Unit::Text),
    ColumnInfo::new("kernel", Unit::Text),
    ColumnInfo::new("command", Unit::Text),
    ColumnInfo::new("orbit", Unit::Text),
    ColumnInfo::new("started_unix_seconds", Unit::Integer),
    ColumnInfo::new("duration_ns", Unit::Duration),
    ColumnInfo::new("frames", Unit::Integer),
    ColumnInfo::new("lost_events", Unit::Integer),
    ColumnInfo::new("complete", Unit::Integer),
];

/// A recording's own id or, for another tool's file, one made from its contents.
pub(super) fn capture_id(capture: &Capture) -> String {
    capture.facts().get("id").cloned().unwrap_or_else(|| {
        let mut checksum = flate2::Crc::new();
        for (key, value) in capture.facts() {
            checksum.update(format!("{key}={value}\n").as_bytes());
        }
        let range = capture.range();
        format!(
            "{:x}-{:x}-{:x}-{:08x}",
            range.start,
            range.end,
            capture.event_count(),
            checksum.sum()
        )
    })
}

/// The one row of the `capture` table.
pub(super) fn row(
    capture: &Capture,
    selection: &Selection,
    visit: &mut VisitRow<'_>,
) -> io::Result<()> {
    /// The kernel cuts a process's name to this length.
    const NAME_BYTES: usize = 15;
    let fact = |key| capture.facts().get(key).map(String::as_str);
    let track = choose_track(capture, selection)
        .map_err(io::Error::other)?
        .track;
    let presenting = capture.process(track.pid);
    let process = presenting.or_else(|| capture.processes().find(|process| process.recorded));
    let name = process.map(|process| process.name.as_str());
    let first_word =
        fact("command").and_then(|command| command.split(' ').next()?.rsplit('/').next());
    let executable = [name, first_word].into_iter().flatten().find_map(|name| {
        let mut modules = capture.modules().map(|(_, module)| module);
        modules
            .find(|it| it.name() == name || name.len() == NAME_BYTES && it.name().starts_with(name))
    });
    let build_id = executable
        .map(|module| module.build_id.as_str())
        .filter(|id| !id.is_empty());

    let mut row = vec![
        Cell::from(executable.map(|module| module.name()).or(name)),
        build_id.into(),
    ];
    row.extend(
        ["gpu", "driver", "cpu", "kernel", "command", "orbit"].map(|key| Cell::from(fact(key))),
    );
    let numbers = [
        fact("started-unix-seconds").and_then(|seconds| seconds.parse().ok()),
        Some(capture.range().end - capture.range().start),
        Some(track.numbers_in(&ALL_TIME).len() as u64),
        Some(capture.lost_events()),
        Some(capture.is_complete().into()),
    ];
    row.extend(numbers.map(Cell::from));
    visit(&row)
}

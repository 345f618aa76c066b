//! What `orbit record` says at the end.

use std::io::Write;
use std::path::Path;

use orbit_analysis::explain::{Explainer, FEWEST_FRAMES};
use orbit_analysis::frames::{FrameStats, frame_tracks};
use orbit_analysis::{Selection, units};
use orbit_capture::Capture;
use orbit_control::RecordingOutcome;
use orbit_files::kinds::ExportKind;
use orbit_formats::export::{ExportTable, Format};

use crate::text::{duration_or_unknown, say};

/// `capture` is the file, unless it is too large to read back.
pub(super) fn print(path: &Path, outcome: &RecordingOutcome, capture: Option<&Capture>) {
    let status = &outcome.status;
    let (size, lost) = (
        units::bytes(status.bytes),
        units::counted(status.lost_events, "event"),
    );
    let length = units::duration(status.elapsed.as_nanos() as u64);
    say(format_args!(
        "saved {} ({length}, {size}, {lost} lost)",
        path.display()
    ));
    let Some(capture) = capture else { return };
    let tracks = frame_tracks(capture);
    for name in capture.frame_tracks() {
        if !tracks.iter().any(|track| track.name == *name) {
            say(format_args!(
                "warning: no hooked function, scope or marker called `{name}` ran, so it gives no frames"
            ));
        }
    }
    for track in &tracks {
        let stats = FrameStats::of(&track.frames, track.budget());
        let [median, p99, max] =
            [stats.p50_ns, stats.p99_ns, stats.max_ns].map(duration_or_unknown);
        let headline = crate::report::headline(&track.name, &stats);
        say(format_args!(
            "{headline}; median {median}, p99 {p99}, maximum {max}"
        ));
    }
    let Some(track) = tracks.first().filter(|it| it.frames.len() >= FEWEST_FRAMES) else {
        return;
    };
    let explanation = Explainer::new(capture, track, None).explain(0..track.frames.len());
    let mut summary = Vec::new();
    if crate::explain::write_summary(&explanation, 5, &mut summary).is_ok() {
        say(String::from_utf8_lossy(&summary));
    }
    if explanation.lost_ns > 0 {
        say(format_args!(
            "`orbit explain {}` has the details",
            path.display()
        ));
    }
}

/// Writes the HTML report beside the capture at `path`. Failing to costs the capture nothing.
pub(super) fn leave_report(path: &Path, capture: &Capture) {
    let (format, selection) = (Format::Html, Selection::all());
    let page = path.with_extension(format.extension());
    let write = |out: &mut dyn Write| format.write(capture, ExportTable::Frames, &selection, out);
    match orbit_user::output::write_file(&page, &ExportKind(format), write) {
        Ok(_) => say(format_args!("its report is {}", page.display())),
        Err(error) => say(format_args!("warning: there is no report: {error}")),
    }
}

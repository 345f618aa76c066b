//! The report's frame statistics.

use std::io::{self, Write};

use orbit_analysis::breakdown::{Breakdown, breakdowns};
use orbit_analysis::explain::SlowFrames;
use orbit_analysis::frames::{FrameStats, frame_tracks};
use orbit_analysis::units::{self, printable};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::display::DisplaySummary;
use super::{ReportRequest, members};
use crate::text::{TextTable, duration_or_unknown};

#[derive(Serialize)]
struct TrackSummary {
    name: String,
    pid: u32,
    #[serde(flatten)]
    stats: FrameStats,
    /// Means over the frames that have each figure.
    per_frame: Breakdown,
    display: DisplaySummary,
}

fn summaries(request: &ReportRequest) -> Vec<TrackSummary> {
    let summarize = |track: orbit_analysis::frames::FrameTrack| {
        let findings = request
            .skip_episodes
            .then(|| SlowFrames::find(&track.frames, None));
        let numbers = track.numbers_in(&request.selection.range);
        let kept = numbers.filter(|n| !findings.as_ref().is_some_and(|it| it.is_in_episode(*n)));
        let kept = Vec::from_iter(kept);
        let frames = &Vec::from_iter(kept.iter().map(|&number| track.frames[number]));
        TrackSummary {
            stats: FrameStats::of(frames, request.budget.unwrap_or(track.budget())),
            display: DisplaySummary::of(request.capture, &track, &kept),
            per_frame: Breakdown::mean(&breakdowns(request.capture, &track, frames)),
            name: track.name,
            pid: track.pid,
        }
    };
    frame_tracks(request.capture)
        .into_iter()
        .filter(|track| request.selection.has_frame_track(&track.name))
        .map(summarize)
        .collect()
}

pub(super) fn json(request: &ReportRequest) -> Map<String, Value> {
    members(json!({ "frame_tracks": summaries(request) }))
}

/// Such as `vkcube: 299 frames, 59.9 FPS`.
pub(crate) fn headline(name: &str, stats: &FrameStats) -> String {
    let rate = stats
        .fps
        .map_or(String::new(), |fps| format!(", {fps:.1} FPS"));
    format!(
        "{}: {}{rate}",
        printable(name),
        units::counted(stats.frames, "frame")
    )
}

pub(super) fn text(request: &ReportRequest, out: &mut dyn Write) -> io::Result<()> {
    let summaries = summaries(request);
    if summaries.is_empty() {
        return writeln!(
            out,
            "\nNo frames: Orbit saw no Vulkan present and no OpenGL swap.\n  \
             --frame-track takes frames from a hooked function, a scope or a marker."
        );
    }
    for summary in &summaries {
        writeln!(
            out,
            "\nFrames of {}",
            headline(&summary.name, &summary.stats)
        )?;
        match summary.stats.frames {
            0 => writeln!(
                out,
                "  too few for statistics: a frame lies between two presents"
            )?,
            _ => write_track(summary, out)?,
        }
    }
    Ok(())
}

fn write_track(summary: &TrackSummary, out: &mut dyn Write) -> io::Result<()> {
    let stats = &summary.stats;
    let mut times = TextTable::new(&["mean", "median", "p95", "p99", "maximum"]);
    times.row(
        [
            stats.mean_ns,
            stats.p50_ns,
            stats.p95_ns,
            stats.p99_ns,
            stats.max_ns,
        ]
        .map(duration_or_unknown),
    );
    times.write(out)?;

    let mut table = TextTable::new(&["<", "<"]);
    let lows = [
        ("1%", stats.low_1_percent_fps, "100"),
        ("0.1%", stats.low_01_percent_fps, "1,000"),
    ];
    for (share, fps, needed) in lows {
        let value = match fps {
            Some(fps) => {
                format!("{fps:.1} FPS (from the mean time of the slowest {share} of frames)")
            }
            None => format!("unknown (too few frames: it takes {needed})"),
        };
        table.row([format!("{share} low"), value]);
    }
    let share = 100.0 * stats.over_budget as f64 / stats.frames as f64;
    let (over, budget) = (
        units::counted(stats.over_budget, "frame"),
        units::duration(stats.budget_ns),
    );
    table.row([
        "over budget",
        &format!("{over} ({share:.1}%) missed the budget of {budget}"),
    ]);
    let known = summary.per_frame.values();
    let [cpu_busy, cpu_wait, gpu_busy, gpu_idle, latency] = known.map(duration_or_unknown);
    if known.iter().any(Option::is_some) {
        table.row([
            "CPU a frame",
            &format!("{cpu_busy} busy, {cpu_wait} waiting (the game's thread)"),
        ]);
        table.row(["GPU a frame", &format!("{gpu_busy} busy, {gpu_idle} idle")]);
        table.row([
            "latency",
            &format!("{latency} from first submit to GPU done"),
        ]);
    }
    summary.display.add_rows(&mut table);
    table.write(out)
}

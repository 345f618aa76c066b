//! The report's GPU passes and calls.

use std::io::{self, Write};

use orbit_analysis::spans::{SpanOrigin, SpanStats, statistics};
use orbit_analysis::units;
use orbit_capture::LossSource;
use serde_json::{Map, Value, json};

use super::{ReportRequest, members};
use crate::text::{TextTable, duration_or_unknown};

/// Those of the GPU, then those of the CPU.
fn spans(request: &ReportRequest) -> (Vec<SpanStats>, Vec<SpanStats>) {
    let all = statistics(request.capture, &request.selection).into_iter();
    all.partition(|stats| matches!(stats.subject.origin, SpanOrigin::Gpu(_)))
}

/// Total, mean, minimum, maximum and deviation.
fn times(stats: &SpanStats) -> [Option<u64>; 5] {
    let durations = &stats.durations;
    [
        durations.mean().and(Some(durations.total)),
        durations.mean(),
        stats.shortest.map(|span| span.duration()),
        stats.longest.map(|span| span.duration()),
        durations.deviation(),
    ]
}

pub(super) fn json(request: &ReportRequest) -> Map<String, Value> {
    let list = |spans: Vec<SpanStats>, origin: &str| {
        let describe = |stats: SpanStats| {
            let [total, mean, min, max, deviation] = times(&stats);
            json!({
                origin: stats.subject.origin.label(),
                "name": stats.subject.name,
                "count": stats.count(),
                "untimed": stats.untimed,
                "total_ns": total,
                "mean_ns": mean,
                "min_ns": min,
                "max_ns": max,
                "deviation_ns": deviation,
            })
        };
        Vec::from_iter(spans.into_iter().map(describe))
    };
    let (gpu, calls) = spans(request);
    members(json!({ "gpu": list(gpu, "kind"), "calls": list(calls, "source") }))
}

pub(super) fn text(request: &ReportRequest, out: &mut dyn Write) -> io::Result<()> {
    let (gpu, calls) = spans(request);
    let mut losses = request.capture.losses().iter();
    let gpu_title = match losses.any(|it| it.source == LossSource::ThinnedGpuTimes) {
        true => "GPU time, of the frames that were timed",
        false => "GPU time",
    };
    for (title, spans, untimed) in [(gpu_title, gpu, "untimed"), ("Calls", calls, "unfinished")] {
        if spans.is_empty() {
            continue;
        }
        writeln!(out, "\n{title}")?;
        let mut table = TextTable::new(&[
            "count", "total", "mean", "minimum", "maximum", "<kind", "<name",
        ]);
        for stats in spans.iter().take(request.limit) {
            let name = match stats.untimed {
                0 => stats.subject.name.clone(),
                count => format!("{} ({} {untimed})", stats.subject.name, units::count(count)),
            };
            let [total, mean, min, max, _] = times(stats).map(duration_or_unknown);
            let kind = stats.subject.origin.label().to_owned();
            table.row([
                units::count(stats.count()),
                total,
                mean,
                min,
                max,
                kind,
                name,
            ]);
        }
        table.write(out)?;
        if spans.len() > request.limit {
            writeln!(
                out,
                "  and {} more; raise --limit to see them",
                spans.len() - request.limit
            )?;
        }
    }
    Ok(())
}

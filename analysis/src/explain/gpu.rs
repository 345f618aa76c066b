//! Which GPU work grew while the critical path waited for the GPU.

use std::collections::{BTreeMap, BTreeSet};

use orbit_capture::{GpuSpan, GpuSpanKind, Precision, Time, TimeRange, TrackId, TrackKind};

use super::thresholds::{FRAMES_IN_FLIGHT, GPU_MARKER_SHARE};
use super::window::Subject;
use crate::frames::Frame;
use crate::selection::length;
use crate::stats::Sorted;

/// The innermost marker, pass or command buffer that accounts for the GPU's extra time.
#[derive(Clone, Debug)]
pub(super) struct GpuGrowth {
    pub(super) name: String,
    pub(super) kind: GpuSpanKind,
    /// Its time in the frame where it took longest, and in a typical one.
    pub(super) took: u64,
    pub(super) usual: u64,
    /// The growth of whatever grew most, which may enclose this.
    pub(super) total_growth: u64,
    pub(super) track: TrackId,
    pub(super) range: TimeRange,
}

/// A span's kind, depth and name.
type SpanKey<'a> = (GpuSpanKind, u16, &'a str);

/// All that one frame submitted under one name. Unnamed command buffers share a name whatever their
/// size, so only their sum can be compared from frame to frame.
#[derive(Clone)]
struct SubmittedWork {
    ns: u64,
    longest: (TrackId, TimeRange),
}

/// The game's timed GPU spans that touch `range`.
pub(super) fn spans(
    subject: &Subject<'_>,
    kinds: &[TrackKind],
    range: &TimeRange,
) -> Vec<(TrackId, GpuSpan)> {
    let tracks = subject
        .gpu_tracks
        .iter()
        .map(|id| subject.capture.track(*id));
    let touching = (tracks.filter(|track| kinds.contains(&track.kind()))).flat_map(|track| {
        track
            .events_touching(range)
            .map(|span: GpuSpan| (track.id(), span))
    });
    touching
        .filter(|(_, span)| span.precision != Precision::Untimed)
        .collect()
}

pub(super) const GPU_TRACKS: [TrackKind; 2] = [TrackKind::GpuMarkers, TrackKind::GpuCommandBuffers];

fn submitted_at(span: &GpuSpan) -> Time {
    if span.submit_time == 0 {
        span.start
    } else {
        span.submit_time
    }
}

/// The work that was submitted during `frame`, of which none began after `latest`.
fn work_of<'a>(
    subject: &Subject<'a>,
    frame: &TimeRange,
    latest: Time,
) -> BTreeMap<SpanKey<'a>, SubmittedWork> {
    let mut work: BTreeMap<_, SubmittedWork> = BTreeMap::new();
    for (track, span) in spans(subject, &GPU_TRACKS, &(frame.start..latest)) {
        if frame.contains(&submitted_at(&span)) {
            let key = (span.kind, span.depth, subject.capture.text(span.name));
            let longest = (track, span.start..span.end);
            let sum = work.entry(key).or_insert(SubmittedWork {
                ns: 0,
                longest: longest.clone(),
            });
            sum.ns = sum.ns.saturating_add(length(&longest.1));
            if length(&longest.1) > length(&sum.longest.1) {
                sum.longest = longest;
            }
        }
    }
    work
}

/// Compares the work of the frames that the GPU was busy with during `waits` with typical frames'.
pub(super) fn growth(
    subject: &Subject<'_>,
    waits: &[TimeRange],
    typical: &[Frame],
) -> Option<GpuGrowth> {
    let in_flight = |frame: &Frame| frame.duration().saturating_mul(4 * FRAMES_IN_FLIGHT);
    let usual = Vec::from_iter(
        typical
            .iter()
            .map(|it| work_of(subject, &it.range(), it.end.saturating_add(in_flight(it)))),
    );
    let usual_ns = |key: &SpanKey<'_>| {
        let times = usual.iter().map(|work| work.get(key).map_or(0, |it| it.ns));
        Sorted::from_iter(times).median().unwrap_or(0)
    };

    let mut grown: BTreeMap<SpanKey<'_>, (u64, SubmittedWork)> = BTreeMap::new();
    let mut frames_seen = BTreeSet::new();
    for wait in waits {
        for (_, span) in spans(subject, &GPU_TRACKS, wait) {
            let time = submitted_at(&span);
            let frame = subject
                .track
                .number_at(time)
                .map(|it| subject.track.frames[it].range());
            let frame = frame.unwrap_or(time..time.saturating_add(1));
            if !frames_seen.insert(frame.start) {
                continue;
            }
            let latest = wait
                .end
                .max(frame.end)
                .saturating_add(typical.first().map_or(0, in_flight));
            for (key, work) in work_of(subject, &frame, latest) {
                let (growth, worst) = grown.entry(key).or_insert((0, work.clone()));
                *growth = growth.saturating_add(work.ns.saturating_sub(usual_ns(&key)));
                if work.ns > worst.ns {
                    *worst = work;
                }
            }
        }
    }

    let total_growth = grown.values().map(|(growth, _)| *growth).max()?;
    let specificity = |kind| match kind {
        GpuSpanKind::Marker => 3,
        GpuSpanKind::RenderPass => 2,
        GpuSpanKind::QueueLabel => 1,
        GpuSpanKind::CommandBuffer => 0,
    };
    grown.retain(|_, (growth, _)| *growth as f64 >= GPU_MARKER_SHARE * total_growth as f64);
    let (key, (_, worst)) = (grown.into_iter())
        .max_by_key(|((kind, depth, _), (growth, _))| (specificity(*kind), *depth, *growth))?;
    Some(GpuGrowth {
        name: key.2.to_owned(),
        kind: key.0,
        took: worst.ns,
        usual: usual_ns(&key),
        total_growth,
        track: worst.longest.0,
        range: worst.longest.1,
    })
}

//! Which GPU work grew while a thread waited.

use std::collections::BTreeMap;

use orbit_capture::{Capture, GpuSpan, GpuSpanKind, Precision, TimeRange, TrackId, TrackKind};

use crate::frames::Frame;
use crate::stats::Sorted;

/// The innermost marker, pass or command buffer that accounts for the GPU's extra time.
#[derive(Clone, Debug)]
pub(super) struct Growth {
    pub(super) name: String,
    pub(super) kind: GpuSpanKind,
    pub(super) took: u64,
    pub(super) usual: u64,
    /// Of the span that grew most, which may enclose this one.
    pub(super) total_growth: u64,
    pub(super) track: TrackId,
    pub(super) range: TimeRange,
}

/// A span that grew by this much of the greatest growth accounts for it.
const ACCOUNTS: f64 = 0.6;
/// Frames in flight put the work of several frames into one wait.
const FRAMES_IN_FLIGHT: usize = 4;

type Key<'a> = (GpuSpanKind, u16, &'a str);

/// The timed spans that touch `range` and are wanted, added to those of their name.
fn gather<'a>(
    found: &mut BTreeMap<Key<'a>, Vec<(TrackId, GpuSpan)>>,
    capture: &'a Capture,
    pid: u32,
    range: &TimeRange,
    is_wanted: impl Fn(&GpuSpan) -> bool,
) {
    let kinds = [TrackKind::GpuMarkers, TrackKind::GpuCommandBuffers];
    let tracks = kinds.into_iter().flat_map(|kind| capture.tracks_of(kind));
    for track in tracks.filter(|track| track.info().pid == pid) {
        let touching = track.events_touching::<GpuSpan>(range);
        for span in touching.filter(|it| it.precision != Precision::Untimed && is_wanted(it)) {
            let key = (span.kind, span.depth, capture.text(span.name));
            found.entry(key).or_default().push((track.id(), span));
        }
    }
}

pub(super) fn growth(
    capture: &Capture,
    pid: u32,
    during: &TimeRange,
    typical: &[Frame],
) -> Option<Growth> {
    let (mut usual, mut now) = (BTreeMap::new(), BTreeMap::new());
    for frame in typical {
        // A frame's work is what it submitted, which may run several frames later.
        let until = frame
            .end
            .saturating_add(frame.duration().saturating_mul(4 * FRAMES_IN_FLIGHT as u64));
        let is_its = |span: &GpuSpan| match span.submit_time {
            0 => frame.range().contains(&span.start),
            time => frame.range().contains(&time),
        };
        gather(&mut usual, capture, pid, &(frame.start..until), is_its);
    }
    gather(&mut now, capture, pid, during, |_| true);
    let grown = |(key, executions): (&Key<'_>, &Vec<(TrackId, GpuSpan)>)| {
        let duration = |(_, span): &(TrackId, GpuSpan)| span.end - span.start;
        let before = usual.get(key).map_or(&[][..], Vec::as_slice);
        let a_frame = before.len().div_ceil(typical.len().max(1));
        // With one execution a frame the median is the steadier measure; with many, they differ.
        let each = match a_frame {
            0 | 1 => Sorted::from_iter(before.iter().map(duration))
                .median()
                .unwrap_or(0),
            _ => before.iter().map(duration).fold(0, u64::saturating_add) / before.len() as u64,
        };
        let longest = executions.iter().max_by_key(|it| duration(it))?;
        let mut took = executions.iter().map(duration).fold(0, u64::saturating_add);
        let mut expected =
            each.saturating_mul(executions.len().min(a_frame * FRAMES_IN_FLIGHT) as u64);
        let total_growth = took.checked_sub(expected)?;
        if duration(longest).saturating_sub(each) as f64 >= 0.8 * total_growth as f64 {
            (took, expected) = (duration(longest), each);
        }
        let growth = Growth {
            name: key.2.to_owned(),
            kind: key.0,
            took,
            usual: expected,
            total_growth,
            track: longest.0,
            range: longest.1.start..longest.1.end,
        };
        Some((key.1, growth))
    };
    let candidates: Vec<(u16, Growth)> = now.iter().filter_map(grown).collect();
    let most = candidates.iter().map(|(_, it)| it.total_growth).max()?;
    let specificity = |(depth, growth): &(u16, Growth)| {
        let rank = match growth.kind {
            GpuSpanKind::Marker => 3,
            GpuSpanKind::RenderPass => 2,
            GpuSpanKind::QueueLabel => 1,
            GpuSpanKind::CommandBuffer => 0,
        };
        (rank, *depth, growth.total_growth)
    };
    let accounting = candidates
        .into_iter()
        .filter(|(_, it)| it.total_growth as f64 >= ACCOUNTS * most as f64);
    let (_, innermost) = accounting.max_by_key(specificity)?;
    Some(Growth {
        total_growth: most,
        ..innermost
    })
}

//! What the export of a range must keep, so that its frames have the same numbers and verdicts.

use orbit_capture::{Capture, Excerpt, TimeRange};

use super::named::{starts, stores_all_starts};
use super::tracks::frame_tracks;
use crate::selection::clip;

/// A hitch is explained by comparing it with typical frames, which are among the nearest 30.
const CONTEXT_FRAMES: usize = 35;

/// The part of a capture to copy for `range`.
pub fn excerpt(capture: &Capture, range: &TimeRange) -> Excerpt {
    let range = clip(range.clone(), &capture.range());
    let mut context = range.clone();
    for track in frame_tracks(capture) {
        let frames = &track.frames;
        let first = frames.partition_point(|frame| frame.end <= range.start);
        let after_last = frames.partition_point(|frame| frame.start < range.end);
        if first < after_last {
            let earliest = frames[first.saturating_sub(CONTEXT_FRAMES)];
            let latest = frames[(after_last + CONTEXT_FRAMES).min(frames.len()) - 1];
            context = context.start.min(earliest.start)..context.end.max(latest.end);
        }
    }
    let names = capture.frame_tracks().iter();
    let frame_starts = names
        .filter(|name| !stores_all_starts(capture, name))
        .filter_map(|name| {
            let (pid, starts) = starts(capture, name)?;
            Some((name.clone(), pid, starts))
        });
    Excerpt {
        range,
        context,
        frame_starts: frame_starts.collect(),
    }
}

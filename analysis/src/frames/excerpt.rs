//! What the export of a range must keep, so that its frames have the same numbers and verdicts.

use orbit_capture::{Capture, Excerpt, TimeRange};

use super::named::{starts, stores_all_starts};
use super::track::Frame;
use super::tracks::frame_tracks;
use crate::selection::clip;
use crate::stats::Sorted;

/// A hitch is explained by comparing it with typical frames, which are usually among the nearest 30.
const CONTEXT_FRAMES: usize = 35;
/// Around a loading screen they are further away, so the context goes on until it has this many
/// frames of the run's usual length, within [`MOST_CONTEXT_FRAMES`].
const USUAL_FRAMES: usize = 24;
const MOST_CONTEXT_FRAMES: usize = 300;

/// The furthest frame to keep on one side of the range. `outwards` leads away from the range.
fn edge<'a>(outwards: impl Iterator<Item = &'a Frame>, usual_ns: u64) -> Option<&'a Frame> {
    let mut usual = 0;
    let kept = outwards
        .take(MOST_CONTEXT_FRAMES)
        .enumerate()
        .take_while(|(index, frame)| {
            let is_needed = *index < CONTEXT_FRAMES || usual < USUAL_FRAMES;
            usual += usize::from(frame.duration().abs_diff(usual_ns) <= usual_ns / 4);
            is_needed
        });
    kept.last().map(|(_, frame)| frame)
}

/// The part of a capture to copy for `range`.
pub fn excerpt(capture: &Capture, range: &TimeRange) -> Excerpt {
    let range = clip(range.clone(), &capture.range());
    let mut context = range.clone();
    for track in frame_tracks(capture) {
        let frames = &track.frames;
        let first = frames.partition_point(|frame| frame.end <= range.start);
        let after_last = frames.partition_point(|frame| frame.start < range.end);
        if first < after_last {
            let usual = Sorted::from_iter(frames.iter().map(Frame::duration))
                .median()
                .unwrap_or(0);
            let earliest = edge(frames[..first].iter().rev(), usual).unwrap_or(&frames[first]);
            let latest =
                edge(frames[after_last..].iter(), usual).unwrap_or(&frames[after_last - 1]);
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

//! When sampled functions ran.

use orbit_capture::{ALL_TIME, Capture, FunctionId, Sample, StackId, TrackKind};

use crate::spans::SpanInstance;

/// The stretches in which consecutive samples of a thread have a function that `is_wanted` on their
/// stack, by start time. Their ends are estimates. There are at most `most` of them.
pub fn appearances(
    capture: &Capture,
    is_wanted: impl Fn(&str) -> bool,
    most: usize,
) -> Vec<SpanInstance> {
    let functions = (0..capture.function_count() as u32).map(FunctionId);
    let wanted =
        Vec::from_iter(functions.map(|id| id.0 != 0 && is_wanted(capture.function_name(id))));
    if !wanted.contains(&true) {
        return Vec::new();
    }
    // A stack's callers have lower ids than it has.
    let mut holds = vec![false; capture.stack_count()];
    for index in 1..holds.len() {
        let node = capture.stack_node(StackId(index as u32));
        let mut frames = capture.source_frames(node.location).iter();
        holds[index] = holds.get(node.parent.index()) == Some(&true)
            || frames.any(|it| wanted.get(it.function.index()) == Some(&true));
    }
    let mut found: Vec<SpanInstance> = Vec::new();
    for track in capture.tracks_of(TrackKind::Samples) {
        let mut continues = false;
        for sample in track.events::<Sample>(&ALL_TIME) {
            let is_hit = holds.get(sample.stack.index()) == Some(&true);
            let half = sample.weight / 2;
            let (start, end) = (
                sample.time.saturating_sub(half),
                sample.time.saturating_add(half),
            );
            let has_room = found.len() < most;
            match found.last_mut() {
                _ if !is_hit => {}
                Some(last) if continues && start <= last.end.saturating_add(sample.weight) => {
                    last.end = end.max(last.end)
                }
                _ if has_room => found.push(SpanInstance {
                    start,
                    end,
                    track: track.id(),
                    tid: track.info().tid().unwrap_or(0),
                    depth: 0,
                    timed: true,
                }),
                _ => break,
            }
            continues = is_hit;
        }
    }
    found.sort_by_key(|it| it.start);
    found
}

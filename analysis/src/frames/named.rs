//! Frames from the starts of a hooked function, a scope or a GPU marker.

use orbit_capture::{ALL_TIME, Capture, FrameSource, Loss, LossScope, Present, Track, TrackId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::track::{FrameTrack, frames_between, unmarked_gaps};
use crate::gaps::Gaps;
use crate::selection::Selection;
use crate::spans::{self, Instance, Origin};

/// Frames from start to start of the calls, scopes or markers of a name. A function may be named
/// without its parameters or its namespace.
pub fn named_track(capture: &Capture, name: &str) -> Option<FrameTrack> {
    let (pid, starts) = match stored_starts(capture, name) {
        Some(track) => (track.info().pid, track.events(&ALL_TIME).collect()),
        None => starts_of_calls(capture, name)?,
    };
    Some(FrameTrack {
        name: name.to_owned(),
        pid,
        source: FrameSource::Calls,
        frames: frames_between(&starts, &unmarked_gaps(capture)),
        excerpt: capture.excerpt().cloned(),
    })
}

/// The tracks in which a flight recorder or an excerpt keeps the starts of calls for the whole run,
/// although it leaves most of the calls out.
pub(super) fn tracks_of_starts(capture: &Capture) -> impl Iterator<Item = &Track> {
    (capture.tracks()).filter(|track| track.info().frame_source() == Some(FrameSource::Calls))
}

pub(super) fn stored_starts<'a>(capture: &'a Capture, name: &str) -> Option<&'a Track> {
    let named = tracks_of_starts(capture).filter(|track| capture.text(track.info().name) == name);
    named.max_by_key(|track| track.len())
}

/// The process that made the calls of a name, and their starts in time order.
pub(super) fn starts_of_calls(capture: &Capture, name: &str) -> Option<(u32, Vec<Present>)> {
    let tiers: [&dyn Fn(&str) -> bool; 3] = [
        &|text| text == name,
        &|text| bare_name(text) == name,
        &|text| is_called(text, name),
    ];
    // A scope and a GPU marker often share a name; together they would halve every frame.
    let mut searches = tiers.iter().flat_map(|tier| [(tier, false), (tier, true)]);
    let calls = searches.find_map(|(tier, on_gpu)| {
        let origin = |origin| matches!(origin, Origin::Gpu(_)) == on_gpu;
        let found = spans::matching(capture, &Selection::all(), origin, tier);
        (!found.is_empty()).then(|| outermost(found))
    })?;

    let threads = FxHashSet::from_iter(calls.iter().map(|call| call.tid));
    let may_be_of_these_calls = |loss: &Loss| match loss.source.scope() {
        LossScope::Everything | LossScope::AllButFrames => true,
        _ => !loss.omitted && loss.tid.is_some_and(|tid| threads.contains(&tid)),
    };
    let gaps = Gaps::of_losses(capture, may_be_of_these_calls);
    let mut previous = None;
    let starts = calls.iter().map(|call| Present {
        time: call.start,
        blocked: None,
        tid: call.tid,
        after_gap: (previous.replace(call.start)).is_some_and(|it| gaps.touch(&(it..call.start))),
    });
    Some((capture.track(calls[0].track).info().pid, starts.collect()))
}

/// A copy that the compiler specialised goes by the name of its original.
fn bare_name(function: &str) -> &str {
    let original = function.split_once(" [clone ").map(|(name, _)| name);
    orbit_symbols::without_parameters(original.unwrap_or(function))
}

/// Whether `name` is a call's whole name, or that without its parameters or namespaces.
pub fn is_called(text: &str, name: &str) -> bool {
    let namespace = bare_name(text).strip_suffix(name);
    text == name || namespace.is_some_and(|it| it.is_empty() || it.ends_with("::"))
}

/// Leaves out the calls that a recursion nests inside another.
fn outermost(mut instances: Vec<Instance>) -> Vec<Instance> {
    let mut enclosing: FxHashMap<TrackId, Instance> = FxHashMap::default();
    instances.retain(|instance| {
        let outer = enclosing.entry(instance.track).or_default();
        let nested = instance.start < outer.end && instance.depth > outer.depth;
        if !nested {
            *outer = *instance;
        }
        !nested
    });
    instances
}

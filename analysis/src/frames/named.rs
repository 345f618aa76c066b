//! Frames from the starts of a hooked function, a scope or a GPU marker.

use std::cell::LazyCell;

use orbit_capture::{
    ALL_TIME, CallSource, Capture, FrameSource, Loss, LossScope, LossSource, Present, Track,
    TrackId,
};
use orbit_symbols::{FunctionSpelling, best_matches, without_parameters};
use rustc_hash::{FxHashMap, FxHashSet};

use super::track::{FrameTrack, frames_between, unmarked_gaps};
use crate::gaps::Gaps;
use crate::selection::Selection;
use crate::spans::{self, SpanInstance, SpanOrigin};

/// Frames from start to start of the calls, scopes or markers of a name. A function may be written
/// in any way that `--hook` takes.
pub fn named_track(capture: &Capture, name: &str) -> Option<FrameTrack> {
    let (pid, starts) = starts(capture, name)?;
    Some(FrameTrack {
        name: name.to_owned(),
        pid,
        source: FrameSource::Calls,
        frames: frames_between(&starts, &unmarked_gaps(capture)),
        excerpt: capture.excerpt().cloned(),
        ..FrameTrack::default()
    })
}

/// The tracks in which a flight recorder or an excerpt keeps the starts of calls for the whole run,
/// although it leaves most of the calls out.
pub(super) fn tracks_of_starts(capture: &Capture) -> impl Iterator<Item = &Track> {
    (capture.tracks()).filter(|track| track.info().frame_source() == Some(FrameSource::Calls))
}

fn stored_starts<'a>(capture: &'a Capture, name: &str) -> Option<&'a Track> {
    let named = tracks_of_starts(capture).filter(|track| capture.text(track.info().name) == name);
    named.max_by_key(|track| track.len())
}

/// Whether the capture has the start of every call of a name as a present. A slow link stores
/// only the starts of the calls that it drops.
pub(super) fn stores_all_starts(capture: &Capture, name: &str) -> bool {
    let was_thinned = (capture.losses().iter()).any(|loss| loss.source == LossSource::Link);
    stored_starts(capture, name).is_some() && (!was_thinned || capture.excerpt().is_some())
}

/// The process that made the calls of a name, and their starts in time order.
pub(super) fn starts(capture: &Capture, name: &str) -> Option<(u32, Vec<Present>)> {
    let Some(stored) = stored_starts(capture, name) else {
        return starts_of_calls(capture, name, |_| true);
    };
    let mut starts = Vec::from_iter(stored.events::<Present>(&ALL_TIME));
    if !stores_all_starts(capture, name) {
        let calls = starts_of_calls(capture, name, |loss| loss.source != LossSource::Link);
        starts.extend(calls.into_iter().flat_map(|(_, starts)| starts));
        starts.sort_by_key(|start| start.time);
    }
    Some((stored.info().pid, starts))
}

/// The starts of the calls that the capture has, with a gap after each loss that `leaves_gap`.
fn starts_of_calls(
    capture: &Capture,
    name: &str,
    leaves_gap: fn(&Loss) -> bool,
) -> Option<(u32, Vec<Present>)> {
    let spelling = FunctionSpelling::parse(name);
    let taken_for = LazyCell::new(|| {
        let recorded = capture.facts().get(&spelling.fact_key()).cloned();
        recorded.or_else(|| loosely_named_hook(capture, spelling.function))
    });
    // A scope and a GPU marker often share a name; together they would halve every frame.
    let mut searches = NameMatch::ALL
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)]);
    let calls = searches.find_map(|(wanted, on_gpu)| {
        let origin = |origin| matches!(origin, SpanOrigin::Gpu(_)) == on_gpu;
        let is_named = |text: &str| match wanted {
            NameMatch::TakenFor => taken_for.as_deref() == Some(text),
            _ => NameMatch::of(text, name) == Some(wanted),
        };
        let found = spans::matching(capture, &Selection::all(), origin, is_named);
        (!found.is_empty()).then(|| outermost(found))
    })?;

    let threads = FxHashSet::from_iter(calls.iter().map(|call| call.tid));
    let may_be_of_these_calls = |loss: &Loss| match loss.source.scope() {
        // A thread that has a track has all its calls, but one of a pool may have been refused.
        _ if loss.source == LossSource::TrackLimit => threads.len() > 1,
        LossScope::Everything | LossScope::AllButFrames => true,
        _ => !loss.omitted && loss.tid.is_some_and(|tid| threads.contains(&tid)),
    };
    let gaps = Gaps::of_losses(capture, |loss| {
        leaves_gap(loss) && may_be_of_these_calls(loss)
    });
    let mut previous = None;
    let starts = calls.iter().map(|call| Present {
        time: call.start,
        blocked: None,
        tid: call.tid,
        after_gap: (previous.replace(call.start)).is_some_and(|it| gaps.touch(&(it..call.start))),
    });
    Some((capture.track(calls[0].track).info().pid, starts.collect()))
}

/// The one hooked function that `words` name but for spaces or template arguments or, failing that,
/// whose name contains them.
fn loosely_named_hook(capture: &Capture, words: &str) -> Option<String> {
    let subjects = spans::statistics(capture, &Selection::all()).into_iter();
    let hooked = subjects.filter(|it| it.subject.origin == SpanOrigin::Cpu(CallSource::Hook));
    let names = Vec::from_iter(hooked.map(|it| it.subject.name));
    let mut found = best_matches(names.iter().map(|name| (name, name.as_str())), words);
    if found.is_empty() && !words.is_empty() {
        found.extend((names.iter()).filter(|name| without_parameters(name).contains(words)));
    }
    (found.len() == 1).then(|| found[0].clone())
}

/// How closely the name that a user typed fits a call's name. Only the closest fits define frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NameMatch {
    Exact,
    WithoutParameters,
    /// Or by a pattern.
    WithoutNamespace,
    /// The user typed an address or a part of a name, and this is the function that it was taken for.
    TakenFor,
}

impl NameMatch {
    const ALL: [Self; 4] = [
        Self::Exact,
        Self::WithoutParameters,
        Self::WithoutNamespace,
        Self::TakenFor,
    ];

    pub(super) fn of(text: &str, typed: &str) -> Option<Self> {
        if text == typed {
            return Some(Self::Exact);
        }
        let spelling = FunctionSpelling::parse(typed);
        let fit = match spelling.is_full_name_of(text) {
            true => Self::WithoutParameters,
            false => Self::WithoutNamespace,
        };
        spelling.means(text).then_some(fit)
    }
}

/// Whether `name` is the whole name of a call or a scope, or a way to write the function `text`.
pub fn is_called(text: &str, name: &str) -> bool {
    NameMatch::of(text, name).is_some()
}

/// Leaves out the calls that a recursion nests inside another.
fn outermost(mut instances: Vec<SpanInstance>) -> Vec<SpanInstance> {
    let mut enclosing: FxHashMap<TrackId, SpanInstance> = FxHashMap::default();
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

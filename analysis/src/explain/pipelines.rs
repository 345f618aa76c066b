//! Which pipelines a compile was for.

use std::collections::{BTreeMap, BTreeSet};

use orbit_capture::{Event, NameId, PipelineCompile, PipelineKind, TimeRange, TrackKind};

use super::activity::Activity;
use super::critical_path::hops;
use super::thresholds::FRAMES_IN_FLIGHT;
use super::timeline::thread_events;
use super::window::Subject;

/// The pipelines behind a cause.
#[derive(Default)]
pub(super) struct PipelineFacts {
    /// The costliest first.
    pub(super) compiles: Vec<PipelineCompile>,
    /// The time was not spent in their creation but soon after it, as by a driver that compiles at
    /// the first draw.
    pub(super) is_by_timing: bool,
}

impl PipelineFacts {
    /// `activities` are compiles within `range`.
    pub(super) fn of(subject: &Subject<'_>, activities: &[Activity], range: &TimeRange) -> Self {
        let mut found = BTreeMap::new();
        for activity in activities {
            // A driver's thread works for the call of a thread that waits for it.
            for tid in hops(&activity.chain)
                .map(|hop| hop.tid)
                .chain([activity.tid])
            {
                let kind = TrackKind::Pipelines;
                let compiles =
                    thread_events::<PipelineCompile>(subject.capture, kind, tid, &activity.range);
                found.extend(compiles.map(|it| ((tid, it.start, it.name), it)));
            }
        }
        let is_by_timing = found.is_empty();
        let mut compiles = match is_by_timing {
            true => created_just_before(subject, range),
            false => found.into_values().collect(),
        };
        // A library is drawn with only once it is linked.
        let rank = |it: &PipelineCompile| {
            let can_draw = is_by_timing && it.kind != PipelineKind::Library;
            (
                can_draw,
                it.shaders != NameId::NONE,
                it.compile.unwrap_or(it.duration()),
            )
        };
        compiles.sort_by_key(|it| std::cmp::Reverse(rank(it)));
        if is_by_timing {
            // A translation layer creates several pipelines for one draw, and some have no shaders.
            let mut seen = BTreeSet::new();
            compiles.retain(|it| it.shaders != NameId::NONE && seen.insert(it.name));
        }
        Self {
            compiles,
            is_by_timing,
        }
    }
}

/// The pipelines that the game created in `range`, or in the frames that were in flight before it.
fn created_just_before(subject: &Subject<'_>, range: &TimeRange) -> Vec<PipelineCompile> {
    let frames = &subject.track.frames;
    let number = frames.partition_point(|frame| frame.end <= range.start);
    let first = frames.get(number.saturating_sub(FRAMES_IN_FLIGHT as usize));
    let recent = first.map_or(range.start, |it| it.start.min(range.start))..range.end;
    (subject.capture.tracks_of(TrackKind::Pipelines))
        .filter(|track| track.info().pid == subject.track.pid)
        .flat_map(|track| track.events_touching(&recent))
        .collect()
}

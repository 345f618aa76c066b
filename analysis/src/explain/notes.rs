//! What a capture cannot show, and how to record it next time.

use std::collections::BTreeMap;

use orbit_capture::{ALL_TIME, Capture, Instant, LossSource, TrackKind, USER_MARKS};

use super::thresholds::{FEWEST_FRAMES, MARK_REACH};
use super::window::Subject;
use crate::frames::Frame;
use crate::units;

/// Why part of a frame's time has no cause.
pub(super) fn why_unexplained(subject: &Subject<'_>, frame: &Frame) -> &'static str {
    let capture = subject.capture;
    let mut losses = capture
        .losses()
        .iter()
        .filter(|loss| loss.touches(&frame.range()));
    let has = |kind| capture.thread_track(kind, frame.tid).is_some();
    match (
        has(TrackKind::ThreadStates),
        subject.sampling_period.is_some(),
    ) {
        _ if losses.any(|it| it.source == LossSource::FlightRecorder) => {
            "the flight recorder did not save this moment"
        }
        _ if subject.left_out.touch(&frame.range()) => {
            "not shown: Orbit records part of this game's frames only, to keep its cost down; raise --overhead"
        }
        _ if !caveats(capture, frame).is_empty() => "not shown: events were lost in this frame",
        (true, true) => {
            "spread over many small differences; a higher --frequency or hooks may show more"
        }
        (true, false) => "not shown: record with sampling on",
        (false, _) => {
            "not shown: record with sampling and thread states on; `orbit doctor` says whether they are permitted"
        }
    }
}

/// Reasons to trust the verdict on a frame less.
pub(super) fn caveats(capture: &Capture, frame: &Frame) -> Vec<String> {
    let mut by_source: BTreeMap<&str, u64> = BTreeMap::new();
    let lost = capture.losses().iter().filter(|loss| !loss.omitted);
    for loss in lost.filter(|loss| loss.touches(&frame.range())) {
        let count = by_source.entry(loss.source.label()).or_default();
        *count = count.saturating_add(loss.count);
    }
    let describe = |(source, count)| {
        format!(
            "{source} lost {} around this frame",
            units::counted(count, "event")
        )
    };
    by_source.into_iter().map(describe).collect()
}

/// For each stutter that the user marked, the hitch that they most likely meant.
pub(super) fn marked_stutters(subject: &Subject<'_>, hitches: &[usize]) -> Vec<String> {
    let (capture, frames) = (subject.capture, &subject.track.frames);
    let tracks = capture.tracks_of(TrackKind::Instants);
    let tracks = tracks.filter(|track| capture.text(track.info().name) == USER_MARKS);
    let describe = |Instant { time, .. }| {
        let just_before = time.saturating_sub(MARK_REACH)..time;
        let near = (hitches.iter()).filter(|it| just_before.contains(&frames[**it].end));
        let found = match near.max_by_key(|it| frames[**it].duration()) {
            Some(number) => format!("the worst hitch just before is frame {number}"),
            None => format!(
                "no frame was late in the {} before",
                units::duration(MARK_REACH)
            ),
        };
        let when = units::duration(time.saturating_sub(capture.range().start));
        format!("you marked a stutter at {when}: {found}")
    };
    let marks = tracks.flat_map(|track| track.events(&ALL_TIME));
    marks.map(describe).collect()
}

/// The evidence that the whole capture lacks.
pub(super) fn missing_evidence(subject: &Subject<'_>) -> Vec<String> {
    let has = |kind| subject.capture.tracks_of(kind).next().is_some();
    let has_perf_events = !subject.is_polled;
    let too_few =
        format!("there are too few frames to tell what is typical: it takes {FEWEST_FRAMES}");
    let notes = [
        (subject.track.frames.len() < FEWEST_FRAMES, &*too_few),
        (
            !has(TrackKind::Samples),
            "there are no CPU samples, so no function can be named; record with sampling on",
        ),
        (
            !has(TrackKind::ThreadStates),
            "there are no thread states, so only waits inside Vulkan and OpenGL calls are seen",
        ),
        (
            !subject.samples_kernel && has_perf_events,
            "recorded without root: the thread that ended a wait is inferred; `orbit record --sudo` adds the true one, and who had the core",
        ),
        (
            !has_perf_events,
            "recorded without perf events: samples are thinner and leave out drivers' threads, and the thread that ended a wait is inferred; `orbit doctor` gives the command that allows them",
        ),
    ];
    let applying = notes.into_iter().filter(|(applies, _)| *applies);
    applying.map(|(_, note)| note.to_owned()).collect()
}

//! A capture as tables, whatever the file format. Columns are only ever added, at the end.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use orbit_analysis::Selection;
use orbit_analysis::breakdown::{Breakdown, breakdowns};
use orbit_analysis::frames::{choose_track, frame_tracks};
use orbit_analysis::hitches::explain;
use orbit_capture::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Frames,
    Gpu,
    Jobs,
    Calls,
    Samples,
    Scheduling,
    ThreadStates,
    Counters,
    Hitches,
    Capture,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Integer,
    Number,
    Text,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Column {
    pub(super) name: &'static str,
    pub(super) holds: Type,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cell<'a> {
    Unknown,
    Integer(u64),
    Number(Value),
    Text(&'a str),
}

impl From<u64> for Cell<'_> {
    fn from(value: u64) -> Self {
        Self::Integer(value)
    }
}

impl From<u32> for Cell<'_> {
    fn from(value: u32) -> Self {
        Self::Integer(value.into())
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unknown, T::into)
    }
}

macro_rules! row {
    ($($cell:expr),* $(,)?) => { &[$(Cell::from($cell)),*] };
}

/// Takes each row of a table.
pub(super) type Visit<'a> = dyn FnMut(&[Cell<'_>]) -> io::Result<()> + 'a;

impl Table {
    pub const ALL: &[Self] = &[
        Self::Frames,
        Self::Gpu,
        Self::Jobs,
        Self::Calls,
        Self::Samples,
        Self::Scheduling,
        Self::ThreadStates,
        Self::Counters,
        Self::Hitches,
        Self::Capture,
    ];

    /// Its name, and its columns: `$` marks text and `#` a number that need not be whole.
    fn schema(self) -> (&'static str, &'static str) {
        match self {
            Self::Frames => ("frames", "$track frame start_ns duration_ns"),
            Self::Gpu => (
                "gpu",
                "$kind $name $queue depth submit_ns start_ns duration_ns $origin $precision tid",
            ),
            Self::Jobs => (
                "jobs",
                "$timeline context seqno tid submit_ns scheduled_ns start_ns finish_ns pid",
            ),
            Self::Calls => (
                "calls",
                "$source $name tid depth start_ns duration_ns $ending $detail",
            ),
            Self::Samples => ("samples", "time_ns tid $status $stack"),
            Self::Scheduling => ("scheduling", "cpu pid tid start_ns duration_ns"),
            Self::ThreadStates => (
                "thread-states",
                "tid $state start_ns duration_ns waker_tid $wakeup cpu",
            ),
            Self::Counters => ("counters", "$name time_ns #value"),
            Self::Hitches => (
                "hitches",
                "$track frame start_ns duration_ns typical_ns rank $kind excess_ns tid $culprit $summary",
            ),
            Self::Capture => ("capture", super::facts::COLUMNS),
        }
    }

    pub fn name(self) -> &'static str {
        self.schema().0
    }

    pub(super) fn columns(self) -> Vec<Column> {
        let column = |name: &'static str| {
            let (holds, name) = match name.split_at(1) {
                ("$", name) => (Type::Text, name),
                ("#", name) => (Type::Number, name),
                _ => (Type::Integer, name),
            };
            Column { name, holds }
        };
        let more = Breakdown::COLUMNS
            .into_iter()
            .filter(|_| self == Self::Frames);
        self.schema().1.split(' ').chain(more).map(column).collect()
    }

    /// Visits, in time order, the rows that start in the selection.
    pub(super) fn rows(
        self,
        capture: &Capture,
        selection: &Selection,
        visit: &mut Visit<'_>,
    ) -> io::Result<()> {
        let rows = match self {
            Self::Frames => frames,
            Self::Gpu => gpu,
            Self::Jobs => jobs,
            Self::Calls => calls,
            Self::Samples => samples,
            Self::Scheduling => scheduling,
            Self::ThreadStates => thread_states,
            Self::Counters => counters,
            Self::Hitches => hitches,
            Self::Capture => super::facts::row,
        };
        rows(capture, selection, visit)
    }
}

/// The selected events of all tracks of some kinds, by start and then by track.
pub(super) fn merged<'a, E: Event>(
    capture: &'a Capture,
    kinds: &[TrackKind],
    selection: &Selection,
) -> impl Iterator<Item = (&'a TrackInfo, E)> + use<'a, E> {
    let tracks = kinds.iter().flat_map(|kind| capture.tracks_of(*kind));
    let mut tracks: Vec<_> = tracks
        .filter(|track| {
            track
                .info()
                .tid()
                .is_none_or(|tid| selection.has_thread(tid))
        })
        .map(|track| (track.info(), track.events::<E>(&selection.range).peekable()))
        .collect();
    let mut heads: BinaryHeap<_> = (tracks.iter_mut().enumerate())
        .filter_map(|(index, (_, events))| Some(Reverse((events.peek()?.start(), index))))
        .collect();
    std::iter::from_fn(move || {
        let Reverse((_, index)) = heads.pop()?;
        let (info, events) = &mut tracks[index];
        let event = events.next()?;
        heads.extend(events.peek().map(|next| Reverse((next.start(), index))));
        Some((*info, event))
    })
}

fn known<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

fn frames(capture: &Capture, selection: &Selection, visit: &mut Visit<'_>) -> io::Result<()> {
    let tracks = frame_tracks(capture);
    let mut rows = Vec::new();
    for track in tracks
        .iter()
        .filter(|it| selection.has_frame_track(&it.name))
    {
        let numbers = track.numbers_in(&selection.range);
        let parts = breakdowns(capture, track, &track.frames[numbers.clone()]);
        rows.extend(
            numbers
                .zip(parts)
                .map(|(number, parts)| (track, number, parts)),
        );
    }
    rows.sort_by_key(|(track, number, _)| track.frames[*number].start);
    rows.into_iter().try_for_each(|(track, number, parts)| {
        let frame = track.frames[number];
        let mut row = row![&*track.name, number as u64, frame.start, frame.duration()].to_vec();
        row.extend(parts.values().map(Cell::from));
        visit(&row)
    })
}

fn gpu(capture: &Capture, selection: &Selection, visit: &mut Visit<'_>) -> io::Result<()> {
    let kinds = [TrackKind::GpuCommandBuffers, TrackKind::GpuMarkers];
    let spans = merged::<GpuSpan>(capture, &kinds, selection);
    (spans.filter(|(_, span)| selection.has_thread(span.tid))).try_for_each(|(queue, span)| {
        let timed = span.precision != Precision::Untimed;
        let kind = match span.kind {
            GpuSpanKind::QueueLabel => GpuSpanKind::Marker,
            other => other,
        };
        visit(row![
            kind.label(),
            capture.text(span.name),
            capture.text(queue.name),
            u32::from(span.depth),
            known(span.submit_time),
            timed.then_some(span.start),
            timed.then_some(span.duration()),
            span.kind.label(),
            span.precision.label(),
            known(span.tid),
        ])
    })
}

fn jobs(capture: &Capture, selection: &Selection, visit: &mut Visit<'_>) -> io::Result<()> {
    let jobs = merged::<GpuJob>(capture, &[TrackKind::GpuJobs], selection);
    let mut jobs = jobs.filter(|(_, job)| selection.has_thread(job.tid.unwrap_or(0)));
    jobs.try_for_each(|(timeline, job)| {
        visit(row![
            capture.text(timeline.name),
            known(job.context),
            job.seqno,
            job.tid,
            job.submitted,
            job.scheduled,
            job.started,
            job.finished,
            job.pid,
        ])
    })
}

fn calls(capture: &Capture, selection: &Selection, visit: &mut Visit<'_>) -> io::Result<()> {
    let kinds = [TrackKind::Calls, TrackKind::Async];
    merged::<Call>(capture, &kinds, selection).try_for_each(|(track, call)| {
        visit(row![
            call.source.label(),
            capture.text(call.name),
            track.tid(),
            u32::from(call.depth),
            call.start,
            (call.ending != Ending::Unfinished).then_some(call.duration()),
            call.ending.label(),
            known(capture.text(call.detail)),
        ])
    })
}

fn samples(capture: &Capture, selection: &Selection, visit: &mut Visit<'_>) -> io::Result<()> {
    merged::<Sample>(capture, &[TrackKind::Samples], selection).try_for_each(|(track, sample)| {
        let frames = capture.stack(sample.stack);
        let names = frames.flat_map(|frame| capture.location_names(frame));
        // A Rust array type has a semicolon of its own.
        let mut names: Vec<String> = names.map(|name| name.replace(';', ",")).collect();
        names.reverse();
        let (status, stack) = (sample.status.label(), names.join(";"));
        visit(row![sample.time, track.tid(), status, &*stack])
    })
}

fn scheduling(capture: &Capture, selection: &Selection, visit: &mut Visit<'_>) -> io::Result<()> {
    let slices = merged::<Slice>(capture, &[TrackKind::Cpu], selection);
    (slices.filter(|(_, slice)| selection.has_thread(slice.tid))).try_for_each(|(core, slice)| {
        let (start, duration) = (slice.start, slice.duration());
        visit(row![core.id, known(slice.pid), slice.tid, start, duration])
    })
}

fn thread_states(
    capture: &Capture,
    selection: &Selection,
    visit: &mut Visit<'_>,
) -> io::Result<()> {
    let mut states = merged::<ThreadState>(capture, &[TrackKind::ThreadStates], selection);
    states.try_for_each(|(track, state)| {
        visit(row![
            track.tid(),
            state.state.label(),
            state.start,
            state.duration(),
            state.waker,
            known(state.wakeup).map(Wakeup::label),
            state.cpu,
        ])
    })
}

fn counters(capture: &Capture, selection: &Selection, visit: &mut Visit<'_>) -> io::Result<()> {
    let kinds = [TrackKind::Counter, TrackKind::ByteCounter];
    merged::<Counter>(capture, &kinds, selection).try_for_each(|(track, counter)| {
        let value = Cell::Number(counter.value);
        visit(row![capture.text(track.name), counter.time, value])
    })
}

/// A row for each cause of each hitch of one frame track. The largest cause has rank 0.
fn hitches(capture: &Capture, selection: &Selection, visit: &mut Visit<'_>) -> io::Result<()> {
    let track = choose_track(capture, selection)
        .map_err(io::Error::other)?
        .track;
    for hitch in explain(capture, &track, track.numbers_in(&selection.range), None).hitches {
        for (rank, cause) in (0u32..).zip(&hitch.causes) {
            visit(row![
                &*track.name,
                hitch.frame as u64,
                hitch.start_ns,
                hitch.duration_ns,
                hitch.typical_ns,
                rank,
                cause.kind.label(),
                cause.excess_ns,
                cause.tid,
                cause.culprit.as_deref(),
                &*cause.summary,
            ])?;
        }
    }
    Ok(())
}

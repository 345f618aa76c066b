//! Places spans on Perfetto's tracks, where they must nest.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use orbit_capture::{Event, Time};

use super::messages::{self, BEGIN, END, INSTANT};
use super::stream::PacketStream;

/// A span is tried against each of this many tracks, to nest in one. Past that, the search would
/// take quadratic time for a game with thousands of overlapping async spans.
const NESTING_TRACKS: usize = 32;

#[derive(Default)]
pub(super) struct PerfettoSpan<'a> {
    pub(super) start: Time,
    /// `Time::MAX` if it never ended.
    pub(super) end: Time,
    pub(super) depth: u16,
    pub(super) name: Cow<'a, str>,
    /// Perfetto draws arrows between the spans that share one.
    pub(super) flow: Option<u64>,
    pub(super) arguments: Vec<messages::DebugAnnotation>,
}

impl<'a> PerfettoSpan<'a> {
    pub(super) fn of(event: &impl Event, name: impl Into<Cow<'a, str>>) -> Self {
        Self {
            start: event.start(),
            end: event.end(),
            depth: event.depth(),
            name: name.into(),
            ..Self::default()
        }
    }
}

pub(super) fn event(kind: i32, track: u64) -> messages::TrackEvent {
    messages::TrackEvent {
        kind,
        track,
        ..messages::TrackEvent::default()
    }
}

/// One of Perfetto's tracks, with the ends and depths of the spans that are open on it.
struct NestingTrack {
    id: u64,
    open: Vec<(Time, u16)>,
}

impl NestingTrack {
    fn new(id: u64) -> Self {
        Self {
            id,
            open: Vec::new(),
        }
    }

    fn close_until(&mut self, stream: &mut PacketStream<'_>, time: Time) -> io::Result<()> {
        while let Some((end, _)) = self.open.pop_if(|(end, _)| *end <= time) {
            stream.event(end, None, event(END, self.id))?;
        }
        Ok(())
    }
}

/// The tracks of one name. A span that overlaps another without nesting in it goes on a further one.
struct SiblingTracks<'a> {
    parent: u64,
    name: &'a str,
    nesting: Vec<NestingTrack>,
    /// Tracks with one span at a time, by when each is free again.
    overflow: BinaryHeap<Reverse<(Time, u64)>>,
    /// The track for spans that never end and have no room. Each would keep a track for ever, so
    /// they are marked as moments.
    unfinished: Option<u64>,
}

impl SiblingTracks<'_> {
    fn new_track(&self, stream: &mut PacketStream<'_>) -> io::Result<u64> {
        stream.track(messages::TrackDescriptor {
            parent: self.parent,
            name: self.name.to_owned(),
            ..Default::default()
        })
    }

    /// The first nesting track on which a span fits, if any does.
    fn nest(
        &mut self,
        stream: &mut PacketStream<'_>,
        span: &PerfettoSpan<'_>,
    ) -> io::Result<Option<u64>> {
        for index in 0..NESTING_TRACKS {
            if index == self.nesting.len() {
                self.nesting
                    .push(NestingTrack::new(self.new_track(stream)?));
            }
            let track = &mut self.nesting[index];
            track.close_until(stream, span.start)?;
            if (track.open.last())
                .is_none_or(|(end, depth)| span.end <= *end && span.depth > *depth)
            {
                track.open.push((span.end, span.depth));
                return Ok(Some(track.id));
            }
        }
        Ok(None)
    }

    fn add(&mut self, stream: &mut PacketStream<'_>, span: &PerfettoSpan<'_>) -> io::Result<()> {
        let begin = |track| messages::TrackEvent {
            flow: span.flow,
            arguments: span.arguments.clone(),
            ..event(BEGIN, track)
        };
        if let Some(track) = self.nest(stream, span)? {
            return stream.event(span.start, Some(&span.name), begin(track));
        }
        if span.end == Time::MAX {
            let track = self.unfinished.map_or_else(|| self.new_track(stream), Ok)?;
            self.unfinished = Some(track);
            let name = format!("{} (unfinished)", span.name);
            return stream.event(span.start, Some(&name), event(INSTANT, track));
        }
        let track = match self.overflow.peek() {
            Some(&Reverse((free_from, track))) if free_from <= span.start => {
                self.overflow.pop();
                track
            }
            _ => self.new_track(stream)?,
        };
        self.overflow.push(Reverse((span.end, track)));
        stream.event(span.start, Some(&span.name), begin(track))?;
        stream.event(span.end, None, event(END, track))
    }
}

/// Writes spans, which come by start, on tracks called `name` under `parent`. `first` is a track
/// to use that exists already.
pub(super) fn write_spans<'a>(
    stream: &mut PacketStream<'_>,
    (parent, name): (u64, &str),
    first: Option<u64>,
    mut spans: impl Iterator<Item = PerfettoSpan<'a>>,
) -> io::Result<()> {
    let mut group = SiblingTracks {
        parent,
        name,
        nesting: Vec::from_iter(first.map(NestingTrack::new)),
        overflow: BinaryHeap::new(),
        unfinished: None,
    };
    spans.try_for_each(|span| group.add(stream, &span))?;
    (group.nesting.iter_mut()).try_for_each(|track| track.close_until(stream, Time::MAX - 1))
}

#[cfg(test)]
mod tests {
    use orbit_capture::Capture;

    use super::*;

    #[test]
    fn tracks_grow_with_the_spans_that_overlap_and_not_with_those_that_never_end() {
        let tracks = |length: u64| {
            let (capture, mut out) = (Capture::default(), io::sink());
            let mut stream = PacketStream::new(&capture, &mut out);
            let spans = (0..5000).map(|start| PerfettoSpan {
                start,
                end: length.saturating_add(start),
                depth: 0,
                name: "request".into(),
                ..PerfettoSpan::default()
            });
            write_spans(&mut stream, (0, "async"), None, spans).unwrap();
            stream.track(messages::TrackDescriptor::default()).unwrap() - 1
        };
        assert_eq!([1, 100, Time::MAX].map(tracks), [1, 100, 33]);
    }
}

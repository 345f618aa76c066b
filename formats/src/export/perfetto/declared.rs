//! Writes a kind of track that has no code of its own, from its declaration.

use std::io;

use orbit_capture::{Capture, Cell, DynEvent, TimeRange, Timing, Track, TrackDeclaration};

use super::messages::{self, DebugAnnotation, INSTANT};
use super::spans::{PerfettoSpan, event, write_spans};
use super::stream::PacketStream;
use crate::export::rows::text_of;

fn arguments(capture: &Capture, event: &DynEvent) -> Vec<DebugAnnotation> {
    let known = event.fields().filter(|(_, cell)| *cell != Cell::Unknown);
    let argument = known.map(|(column, cell)| {
        let mut argument = DebugAnnotation {
            name: column.name.into(),
            ..DebugAnnotation::default()
        };
        match cell {
            Cell::Integer(value) => argument.integer = Some(value),
            Cell::Number(value) => argument.float = Some(value.as_f64()),
            other => argument.text = text_of(capture, other).map(String::from),
        }
        argument
    });
    argument.collect()
}

/// Each event is a slice or an instant under the track `parent`, with its fields as arguments.
pub(super) fn write_track(
    stream: &mut PacketStream<'_>,
    capture: &Capture,
    (track, declaration): (&Track, &TrackDeclaration),
    parent: u64,
    range: &TimeRange,
) -> io::Result<()> {
    let name = match capture.text(track.info().name) {
        "" => declaration.title(),
        name => name.to_owned(),
    };
    let mut spans = track.dyn_events(range).map(|event| {
        let (start, end, depth) = event.place();
        let mut label = event.label().and_then(|label| text_of(capture, label));
        // A pipeline often has the name of the GPU marker that uses it, and queries go by names.
        if track.kind() == orbit_capture::TrackKind::Pipelines {
            label = label.map(|name| format!("compile {name}").into());
        }
        PerfettoSpan {
            start,
            end,
            depth,
            name: label.unwrap_or((&name).into()),
            flow: None,
            arguments: arguments(capture, &event),
        }
    });
    if declaration.events.timing() != Timing::Moment {
        return write_spans(stream, (parent, &name), None, spans);
    }
    let id = stream.track(messages::TrackDescriptor {
        parent,
        name: name.clone(),
        ..Default::default()
    })?;
    spans.try_for_each(
        |PerfettoSpan {
             start,
             name,
             arguments,
             ..
         }| {
            stream.event(
                start,
                Some(&name),
                messages::TrackEvent {
                    arguments,
                    ..event(INSTANT, id)
                },
            )
        },
    )
}

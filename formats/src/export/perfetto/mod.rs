//! Writes the timeline as a Perfetto trace, track by track. Perfetto sorts it by time.

mod declared;
mod messages;
mod spans;
mod stream;

use std::io::{self, Write};

use orbit_analysis::Selection;
use orbit_analysis::frames::frame_tracks;
use orbit_analysis::vulkan::Purpose;
use orbit_capture::*;

use self::messages::{COUNTER, INSTANT};
use self::spans::{PerfettoSpan, event, write_spans};
use self::stream::PacketStream;

/// Whether a file begins with the packet that begins each of our traces.
pub(super) fn is_own_trace(start: &[u8]) -> bool {
    let packet = start.strip_prefix(b"\n");
    let first = packet
        .and_then(|it| <messages::Packet as prost::Message>::decode_length_delimited(it).ok());
    first.is_some_and(|it| it.sequence == 1 && it.flags == messages::STARTS_INTERNING)
}

fn write_track(
    stream: &mut PacketStream<'_>,
    capture: &Capture,
    track: &Track,
    range: &TimeRange,
) -> io::Result<()> {
    let info = track.info();
    let (name, tid) = (capture.text(info.name), info.tid().unwrap_or(0));
    let owner = stream.owner(info.pid, tid)?;
    let named = |counter| messages::TrackDescriptor {
        parent: owner,
        name: name.to_owned(),
        counter,
        ..Default::default()
    };
    match info.kind {
        TrackKind::Calls | TrackKind::Async => {
            let span = |call: Call| PerfettoSpan {
                end: if call.ending == Ending::Unfinished {
                    Time::MAX
                } else {
                    call.end
                },
                flow: Some(call.link).filter(|link| {
                    *link != 0 && Purpose::of(capture, &call) == Some(Purpose::Submit)
                }),
                ..PerfettoSpan::of(&call, capture.text(call.name))
            };
            let own = (info.kind == TrackKind::Calls).then_some(owner);
            write_spans(stream, (owner, name), own, track.events(range).map(span))
        }
        TrackKind::GpuCommandBuffers | TrackKind::GpuMarkers => {
            let span = |span: GpuSpan| PerfettoSpan {
                flow: Some(span.submit)
                    .filter(|id| *id != 0 && span.kind == GpuSpanKind::CommandBuffer),
                ..match span.precision {
                    Precision::Untimed => {
                        PerfettoSpan::of(&span, format!("{} (untimed)", capture.text(span.name)))
                    }
                    _ => PerfettoSpan::of(&span, capture.text(span.name)),
                }
            };
            let what = if info.kind == TrackKind::GpuMarkers {
                "markers"
            } else {
                "command buffers"
            };
            write_spans(
                stream,
                (owner, &format!("GPU {name}: {what}")),
                None,
                track.events(range).map(span),
            )
        }
        TrackKind::GpuJobs => {
            let span = |job: GpuJob| {
                PerfettoSpan::of(
                    &job,
                    format!(
                        "job of thread {}",
                        job.tid.map_or("?".into(), |tid| tid.to_string())
                    ),
                )
            };
            write_spans(
                stream,
                (owner, &format!("GPU jobs: {name}")),
                None,
                track.events(range).map(span),
            )
        }
        TrackKind::Cpu => {
            let span = |slice: Slice| match capture.thread(slice.tid) {
                Some(thread) => PerfettoSpan::of(&slice, &thread.name),
                None => PerfettoSpan::of(&slice, format!("thread {}", slice.tid)),
            };
            write_spans(
                stream,
                (owner, &format!("CPU {}", info.id)),
                None,
                track.events(range).map(span),
            )
        }
        TrackKind::ThreadStates => {
            let (process, thread) = (
                stream.owner(info.pid, 0)?,
                capture.thread(tid).map_or("", |it| &it.name),
            );
            let span = |state: ThreadState| PerfettoSpan::of(&state, state.state.label());
            write_spans(
                stream,
                (process, &format!("{thread} {tid}: state")),
                None,
                track.events(range).map(span),
            )
        }
        TrackKind::Samples => {
            (track.events(range)).try_for_each(|sample| stream.sample(info.pid, tid, &sample))
        }
        TrackKind::Counter | TrackKind::ByteCounter => {
            let unit = if info.kind == TrackKind::ByteCounter {
                messages::BYTES
            } else {
                0
            };
            let id = stream.track(named(Some(messages::CounterDescriptor { unit })))?;
            track.events(range).try_for_each(|Counter { time, value }| {
                let integer = match value {
                    Value::Signed(value) => Some(value),
                    Value::Unsigned(value) => value.try_into().ok(),
                    Value::Float(_) => None,
                };
                let float = integer.is_none().then(|| value.as_f64());
                stream.event(
                    time,
                    None,
                    messages::TrackEvent {
                        integer,
                        float,
                        ..event(COUNTER, id)
                    },
                )
            })
        }
        TrackKind::Instants => {
            let id = stream.track(named(None))?;
            let mut instants = track.events::<Instant>(range);
            instants.try_for_each(|it| {
                stream.event(it.time, Some(capture.text(it.name)), event(INSTANT, id))
            })
        }
        // Presents become frames, and Perfetto would take the other stacks for CPU time.
        kind => kind.drawn_by_default().map_or(Ok(()), |declaration| {
            declared::write_track(stream, capture, (track, declaration), owner, range)
        }),
    }
}

pub(super) fn write(
    capture: &Capture,
    selection: &Selection,
    out: &mut dyn Write,
) -> io::Result<()> {
    let stream = &mut PacketStream::new(capture, out);
    for track in frame_tracks(capture)
        .iter()
        .filter(|it| selection.has_frame_track(&it.name))
    {
        let frame = |number: usize| {
            let (start, end) = (track.frames[number].start, track.frames[number].end);
            PerfettoSpan {
                start,
                end,
                depth: 0,
                name: format!("Frame {number}").into(),
                ..PerfettoSpan::default()
            }
        };
        let place = (
            stream.owner(track.pid, 0)?,
            &*format!("Frames: {}", track.name),
        );
        write_spans(
            stream,
            place,
            None,
            track.numbers_in(&selection.range).map(frame),
        )?;
    }
    let mut tracks = (capture.tracks()).filter(|track| {
        track
            .info()
            .tid()
            .is_none_or(|tid| selection.has_thread(tid))
    });
    tracks.try_for_each(|track| write_track(stream, capture, track, &selection.range))
}

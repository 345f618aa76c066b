//! One queue's messages, and the submits that are still waiting for theirs.

use std::collections::VecDeque;

use orbit_capture::{GpuSpan, GpuSpanKind, Time, TrackKind, Writer};
use orbit_shared_mem::MalformedRecord;
use orbit_shared_mem::vulkan::{CallRecord, GpuWorkHeader, read_text};
use zerocopy::{FromBytes, U64, byteorder::NativeEndian};

use super::clock::QueueClock;
use super::game::LayerProcess;
use super::inbox::WorkMessage;
use super::script::{BUFFER_NAME, OpenLabels, QueueTracks, SubmitReplay, SubmitTicks};

/// More than the layer lets wait for the GPU.
const MAX_EXPECTED: usize = 16 << 10;
/// A submit whose message is missing gets at most this many untimed rows.
const MAX_MISSING_ROWS: u64 = 256;

struct AwaitedSubmit {
    submit: u64,
    time: Time,
    tid: u32,
    buffers: u64,
}

pub(super) struct QueueDecoder {
    id: u32,
    tracks: Option<QueueTracks>,
    name: Vec<u8>,
    next_sequence: u32,
    /// In the order of their ids.
    expected: VecDeque<AwaitedSubmit>,
    latest_submit: Time,
    clock: QueueClock,
    open: OpenLabels,
}

impl QueueDecoder {
    pub(super) fn new(id: u32) -> Self {
        Self {
            id,
            tracks: None,
            name: Vec::new(),
            next_sequence: 0,
            expected: VecDeque::new(),
            latest_submit: 0,
            clock: QueueClock::default(),
            open: OpenLabels::default(),
        }
    }

    /// When the latest work that has arrived was submitted.
    pub(super) fn latest_submit(&self) -> Time {
        self.latest_submit
    }

    pub(super) fn expect(
        &mut self,
        call: &CallRecord,
        tid: u32,
        game: &mut LayerProcess,
        writer: &mut Writer,
    ) {
        if self.expected.len() == MAX_EXPECTED {
            self.give_up_first(game, writer);
        }
        let place = self.expected.partition_point(|it| it.submit < call.submit);
        let (submit, time, buffers) = (call.submit, call.start_ns, call.amount);
        self.expected.insert(
            place,
            AwaitedSubmit {
                submit,
                time,
                tid,
                buffers,
            },
        );
    }

    /// Forgets a submit that failed.
    pub(super) fn cancel(&mut self, submit: u64) {
        if let Ok(place) = self.expected.binary_search_by_key(&submit, |it| it.submit) {
            self.expected.remove(place);
        }
    }

    /// Writes the submits made before `time` that have no message as untimed.
    pub(super) fn give_up_before(
        &mut self,
        time: Time,
        game: &mut LayerProcess,
        writer: &mut Writer,
    ) {
        while self.expected.front().is_some_and(|it| it.time < time) {
            self.give_up_first(game, writer);
        }
    }

    fn give_up_first(&mut self, game: &mut LayerProcess, writer: &mut Writer) {
        let Some(AwaitedSubmit {
            submit,
            time,
            tid,
            buffers,
        }) = self.expected.pop_front()
        else {
            return;
        };
        let span = GpuSpan {
            start: time,
            end: time,
            name: game.names.plain(b"", BUFFER_NAME, writer),
            kind: GpuSpanKind::CommandBuffer,
            submit: game.link(submit),
            submit_time: time,
            tid,
            ..GpuSpan::default()
        };
        let track = self.tracks(game, writer).buffers;
        (0..buffers.min(MAX_MISSING_ROWS)).for_each(|_| writer.push(track, span));
    }

    fn tracks(&mut self, game: &LayerProcess, writer: &mut Writer) -> QueueTracks {
        *self.tracks.get_or_insert_with(|| {
            let name = if self.name.is_empty() {
                "Queue".into()
            } else {
                String::from_utf8_lossy(&self.name)
            };
            let mut track = |kind| writer.track(kind, game.pid, game.link(self.id.into()), &name);
            QueueTracks {
                buffers: track(TrackKind::GpuCommandBuffers),
                markers: track(TrackKind::GpuMarkers),
            }
        })
    }

    fn rename(&mut self, name: &[u8], writer: &mut Writer) {
        if self.name != name {
            name.clone_into(&mut self.name);
            for track in self.tracks.iter().flat_map(|it| [it.buffers, it.markers]) {
                writer.rename_track(track, &String::from_utf8_lossy(name));
            }
        }
    }

    pub(super) fn decode(
        &mut self,
        message: &WorkMessage,
        game: &mut LayerProcess,
        writer: &mut Writer,
    ) -> Result<(), MalformedRecord> {
        if message.sequence != self.next_sequence {
            self.open = OpenLabels::default();
        }
        self.next_sequence = message.sequence.wrapping_add(1);
        let decoded = self.replay(&message.bytes, game, writer);
        decoded.inspect_err(|_| self.open = OpenLabels::default())
    }

    fn replay(
        &mut self,
        bytes: &[u8],
        game: &mut LayerProcess,
        writer: &mut Writer,
    ) -> Result<(), MalformedRecord> {
        let (work, mut rest) =
            GpuWorkHeader::read_from_prefix(bytes).map_err(|_| MalformedRecord)?;
        game.check(work.submit_ns, work.seen_ns)?;
        let script = rest
            .split_off(..work.script_len as usize)
            .ok_or(MalformedRecord)?;
        let mut texts = rest
            .split_off(..work.texts_len as usize)
            .ok_or(MalformedRecord)?;
        let ticks = <[U64<NativeEndian>]>::ref_from_bytes(rest).map_err(|_| MalformedRecord)?;
        let (stamps, brackets) = ticks
            .split_at_checked(work.stamps as usize)
            .ok_or(MalformedRecord)?;
        if brackets.len() != work.brackets as usize {
            return Err(MalformedRecord);
        }
        self.rename(read_text(&mut texts).ok_or(MalformedRecord)?, writer);

        while self
            .expected
            .front()
            .is_some_and(|it| it.submit < work.submit)
        {
            self.give_up_first(game, writer);
        }
        let expected = self.expected.pop_front_if(|it| it.submit == work.submit);
        if work.submit != 0 {
            self.latest_submit = work.submit_ns;
        }
        let all = ticks.iter().map(|tick| tick.get());
        let placement = brackets
            .first()
            .and_then(|first| self.clock.place(&work, first.get(), all));
        let replay = SubmitReplay {
            tracks: self.tracks(game, writer),
            tid: expected.map_or(0, |it| it.tid),
            ticks: SubmitTicks {
                stamps,
                brackets,
                placement,
            },
            work: &work,
            texts,
            open: &mut self.open,
            game,
            writer,
        };
        replay.run(script)
    }
}

//! Turns the layer's records into frames, calls and GPU spans. The game wrote them, so every
//! length, time and count is checked.

pub(crate) mod calls;
pub(crate) mod clock;
pub(crate) mod game;
mod inbox;
pub(crate) mod names;
mod notices;
pub(crate) mod pipelines;
pub(crate) mod presents;
mod queue;
mod script;
#[cfg(test)]
mod tests;

use orbit_capture::{CallSource, Counter, Instant, Time, TrackId, TrackKind, Value, Writer};
use orbit_shared_mem::vulkan::{self as records, kind, read_text};
use orbit_shared_mem::{MalformedRecord, RingRecord, display, now_ns};
use rustc_hash::FxHashMap;

use self::game::LayerProcess;
use self::queue::QueueDecoder;
use crate::Context;
use crate::calls::GameThread;
use crate::ring_decoder::{DecoderOutput, RingDecoder};

/// The name under which notices and losses appear.
const SOURCE: &str = "layer";
/// Queues come and go with devices. Beyond this many, the oldest is forgotten.
const MAX_QUEUES: usize = 256;

pub(crate) fn decoder(context: &Context, pid: u32) -> Box<dyn RingDecoder> {
    Box::new(VulkanDecoder::new(pid, context.options.marker_depth))
}

struct VulkanDecoder {
    game: LayerProcess,
    calls: calls::VulkanCalls,
    pipelines: pipelines::Pipelines,
    presents: presents::Presents,
    inbox: inbox::MessageAssembler,
    queues: FxHashMap<u32, QueueDecoder>,
    /// For device-local and for host memory, once the game has used any.
    memory_tracks: [Option<TrackId>; 2],
}

impl VulkanDecoder {
    fn new(pid: u32, marker_depth: Option<u32>) -> Self {
        Self {
            game: LayerProcess::new(pid, marker_depth),
            calls: Default::default(),
            pipelines: Default::default(),
            presents: Default::default(),
            inbox: Default::default(),
            queues: Default::default(),
            memory_tracks: [None; 2],
        }
    }

    fn queue(&mut self, id: u32) -> (&mut QueueDecoder, &mut LayerProcess) {
        if self.queues.len() >= MAX_QUEUES && !self.queues.contains_key(&id) {
            let oldest = self.queues.keys().copied().min();
            self.queues.retain(|&id, _| Some(id) != oldest);
        }
        let queue = self
            .queues
            .entry(id)
            .or_insert_with(|| QueueDecoder::new(id));
        (queue, &mut self.game)
    }

    fn call(
        &mut self,
        thread: GameThread,
        record: RingRecord<'_>,
        out: &mut DecoderOutput,
    ) -> Result<(), MalformedRecord> {
        let (call, _) = record.parse::<records::CallRecord>()?;
        let entered = record.kind == kind::CALL_ENTERED;
        self.calls
            .add(thread, &call, entered, &mut self.game, out)?;
        if call.queue != 0 {
            let (queue, game) = self.queue(call.queue as u32);
            if entered {
                queue.expect(&call, thread.tid, game, out.writer);
            } else if call.result != 0 {
                queue.cancel(call.submit);
            }
        }
        Ok(())
    }

    fn memory(
        &mut self,
        memory: records::MemoryRecord,
        writer: &mut Writer,
    ) -> Result<(), MalformedRecord> {
        let time = memory.time_ns;
        self.game.check(time, time)?;
        let series = [
            ("Vulkan memory/device-local", memory.device_local),
            ("Vulkan memory/host", memory.host),
        ];
        for ((name, bytes), track) in series.into_iter().zip(&mut self.memory_tracks) {
            if bytes > 0 && track.is_none() {
                *track = Some(writer.track(TrackKind::ByteCounter, self.game.pid, 0, name));
            }
            // Even an unchanged value is written: another thread's may come between the two.
            if let Some(track) = *track {
                let value = Value::Unsigned(bytes);
                writer.push(track, Counter { time, value });
            }
        }
        Ok(())
    }

    fn device_lost(&mut self, time: Time, writer: &mut Writer) -> Result<(), MalformedRecord> {
        self.game.check(time, time)?;
        let track = writer.track(TrackKind::Instants, self.game.pid, 0, "Vulkan");
        let name = writer.name("device lost");
        writer.push(
            track,
            Instant {
                time,
                name,
                ..Instant::default()
            },
        );
        writer.warn(SOURCE, notices::DEVICE_LOST);
        Ok(())
    }

    /// Writes the presents and messages that have waited a round, in which any earlier ones from
    /// other threads have arrived.
    fn settle(&mut self, writer: &mut Writer) {
        self.presents.settle(&self.game, writer);
        for message in self.inbox.take_settled() {
            let (queue, game) = self.queue(message.queue);
            if queue.decode(&message, game, writer).is_err() {
                let now = now_ns();
                notices::lose("they were malformed", 1, now..now, writer);
            }
        }
    }
}

fn device(record: RingRecord<'_>, writer: &mut Writer) -> Result<(), MalformedRecord> {
    let (device, mut texts) = record.parse::<records::DeviceRecord>()?;
    for key in ["gpu", "driver"] {
        writer.fact(
            key,
            &String::from_utf8_lossy(read_text(&mut texts).ok_or(MalformedRecord)?),
        );
    }
    let version = device.api_version;
    let (major, minor, patch) = (version >> 22 & 0x7f, version >> 12 & 0x3ff, version & 0xfff);
    writer.fact("vulkan", &format!("{major}.{minor}.{patch}"));
    Ok(())
}

impl RingDecoder for VulkanDecoder {
    fn record(
        &mut self,
        thread: GameThread,
        record: RingRecord<'_>,
        out: &mut DecoderOutput,
    ) -> Result<(), MalformedRecord> {
        match record.kind {
            kind::CALL_ENTERED | kind::CALL => self.call(thread, record, out),
            kind::PRESENT => {
                let (present, _) = record.parse()?;
                self.presents.add(present, thread.tid, &mut self.game)?;
                out.presented(thread, present.window, present.end_ns);
                Ok(())
            }
            display::kind::WINDOW | display::kind::RESULT => {
                self.presents.displays.add(record, self.game.pid)
            }
            kind::PART => {
                let (part, piece) = record.parse()?;
                self.inbox.add(thread.tid, part, piece)
            }
            kind::PIPELINE => (self.pipelines).add(thread.tid, record, &mut self.game, out.writer),
            kind::PIPELINE_NAME => {
                let (handle, name) = record.parse()?;
                self.pipelines.rename(handle, name, out.writer);
                Ok(())
            }
            kind::MEMORY => self.memory(record.parse()?.0, out.writer),
            kind::DEVICE => device(record, out.writer),
            kind::DEVICE_LOST => self.device_lost(record.parse()?.0, out.writer),
            kind::FAULT => {
                let (_, reason) = record.parse::<u64>()?;
                notices::fault(&String::from_utf8_lossy(reason), out.writer);
                Ok(())
            }
            _ => Err(MalformedRecord),
        }
    }

    fn lost(&mut self, thread: GameThread, out: &mut DecoderOutput) {
        out.calls.abandon(thread, CallSource::Vulkan);
        self.calls.forget(thread);
        self.inbox.forget(thread.tid);
        self.presents.note_loss(now_ns());
    }

    fn flush(&mut self, out: &mut DecoderOutput) {
        self.pipelines.settle(now_ns(), self.game.pid, out.writer);
        self.settle(out.writer);
    }

    fn finish(&mut self, out: &mut DecoderOutput) {
        self.pipelines.settle(Time::MAX, self.game.pid, out.writer);
        // Twice, because each call writes only what the call before it has seen.
        self.settle(out.writer);
        self.settle(out.writer);
        self.presents.displays.finish(out.writer);
        // Submits whose results never came are written as untimed, up to the end of the last frame
        // that has any results. Otherwise that frame would show only part of its GPU work, and look
        // fast. Later frames have none, which plainly reads as unknown.
        let latest = self.queues.values().map(QueueDecoder::latest_submit).max();
        let until = self.presents.next_after(latest.unwrap_or(0));
        for queue in self.queues.values_mut() {
            queue.give_up_before(until.unwrap_or(0), &mut self.game, out.writer);
        }
    }
}

//! Turns the library's records into events. The game wrote them, so each is checked.

use orbit_capture::{CallSource, FrameSource, Level, Time, Writer};
use orbit_shared_mem::opengl::{SHORT_CALLS_PER_FRAME, SLOW_CALL_NS, kind};
use orbit_shared_mem::vulkan::{PresentRecord, read_text};
use orbit_shared_mem::{MalformedRecord, RingRecord, display, now_ns};

use super::SOURCE;
use super::calls::OpenGlCalls;
use super::spans::GpuSpans;
use crate::Context;
use crate::calls::GameThread;
use crate::ring_decoder::{DecoderOutput, RingDecoder};
use crate::vulkan::game::LayerProcess;
use crate::vulkan::presents::Presents;

/// How long the swaps of a driver that runs on Vulkan wait for the layer to report the same frames.
const WAIT_FOR_LAYER_NS: u64 = 1_000_000_000;
const MOST_HELD: usize = 1 << 16;

const NO_TIMESTAMPS: &str = "the game's OpenGL frames have no GPU times: they need OpenGL 3.3, or \
    OpenGL ES 3 with EXT_disjoint_timer_query, and a context that Orbit saw being made current";

pub(crate) fn decoder(context: &Context, pid: u32) -> Box<dyn RingDecoder> {
    Box::new(OpenGlDecoder {
        game: LayerProcess::new(pid, context.options.marker_depth),
        presents: Presents::new(FrameSource::OpenGl),
        calls: OpenGlCalls::default(),
        spans: GpuSpans::default(),
        over_vulkan: SwapsOverVulkan::default(),
    })
}

struct OpenGlDecoder {
    game: LayerProcess,
    presents: Presents,
    calls: OpenGlCalls,
    spans: GpuSpans,
    over_vulkan: SwapsOverVulkan,
}

/// zink usually presents through Vulkan, and then the layer's presents are the frames. But it may
/// copy its pictures to the window instead, or run without the layer.
#[derive(Default)]
struct SwapsOverVulkan {
    /// With their threads.
    held: Vec<(PresentRecord, u32)>,
    first: Option<Time>,
    are_seen_by_layer: bool,
}

impl SwapsOverVulkan {
    fn hold(&mut self, present: PresentRecord, tid: u32, now: Time) {
        self.first.get_or_insert(now);
        if !self.are_seen_by_layer && self.held.len() < MOST_HELD {
            self.held.push((present, tid));
        }
    }

    fn are_the_frames(&self, now: Time) -> bool {
        let has_waited = |first| now.saturating_sub(first) >= WAIT_FOR_LAYER_NS;
        !self.are_seen_by_layer && self.first.is_some_and(has_waited)
    }

    /// The swaps that are known by `now` to be the only record of their frames.
    fn release(&mut self, pid: u32, now: Time, writer: &Writer) -> Vec<(PresentRecord, u32)> {
        if !self.held.is_empty() && writer.has_frame_track(FrameSource::Vulkan, pid) {
            (self.are_seen_by_layer, self.held) = (true, Vec::new());
        }
        match self.are_the_frames(now) {
            true => std::mem::take(&mut self.held),
            false => Vec::new(),
        }
    }
}

impl OpenGlDecoder {
    fn settle(&mut self, now: Time, writer: &mut Writer) {
        for (present, tid) in self.over_vulkan.release(self.game.pid, now, writer) {
            // Its times were checked when it arrived.
            let _ = self.presents.add(present, tid, &mut self.game);
        }
        self.presents.settle(&self.game, writer);
        self.calls.compiles.settle(now, self.game.pid, writer);
    }
}

fn describe_renderer(mut texts: &[u8], writer: &mut Writer) -> Result<(), MalformedRecord> {
    for key in ["gpu", "opengl"] {
        let text = read_text(&mut texts).ok_or(MalformedRecord)?;
        writer.fact(key, &String::from_utf8_lossy(text));
    }
    Ok(())
}

impl RingDecoder for OpenGlDecoder {
    fn record(
        &mut self,
        thread: GameThread,
        record: RingRecord<'_>,
        out: &mut DecoderOutput,
    ) -> Result<(), MalformedRecord> {
        let game = &mut self.game;
        match record.kind {
            kind::CALL_ENTERED | kind::CALL => self.calls.add(thread, record, game, out)?,
            kind::PRESENT => {
                let (present, _) = record.parse()?;
                self.presents.add(present, thread.tid, game)?;
                out.presented(thread, present.window, present.end_ns);
            }
            display::kind::WINDOW | display::kind::RESULT => {
                self.presents.displays.add(record, game.pid)?
            }
            kind::PRESENT_OVER_VULKAN => {
                let (present, _) = record.parse::<PresentRecord>()?;
                game.check(present.start_ns, present.end_ns)?;
                self.over_vulkan.hold(present, thread.tid, out.watermark);
                if self.over_vulkan.are_the_frames(out.watermark) {
                    out.presented(thread, present.window, present.end_ns);
                }
            }
            kind::GPU_SPAN => self.spans.add(record, thread.tid, game, out.writer)?,
            kind::LABEL => self.calls.label(record, out.writer)?,
            kind::RENDERER => describe_renderer(record.payload, out.writer)?,
            kind::NO_TIMESTAMPS => out.writer.notice(Level::Info, SOURCE, NO_TIMESTAMPS),
            kind::CALLS_LEFT_OUT => {
                let message = format!(
                    "after the first {SHORT_CALLS_PER_FRAME} uploads and maps of a frame, only those \
                     that take {} µs are recorded, so their counts are too low",
                    SLOW_CALL_NS / 1000
                );
                out.writer.notice(Level::Info, SOURCE, &message);
            }
            kind::FAULT => {
                let message = format!(
                    "the OpenGL library met a bug of its own and has switched itself off until the \
                     game is restarted; please report it: {}",
                    String::from_utf8_lossy(record.payload)
                );
                out.writer.warn(SOURCE, &message);
            }
            _ => return Err(MalformedRecord),
        }
        Ok(())
    }

    fn lost(&mut self, thread: GameThread, out: &mut DecoderOutput) {
        out.calls.abandon(thread, CallSource::OpenGl);
        self.calls.forget(thread);
        self.presents.note_loss(now_ns());
    }

    fn flush(&mut self, out: &mut DecoderOutput) {
        self.settle(out.watermark, out.writer);
    }

    fn finish(&mut self, out: &mut DecoderOutput) {
        // Twice, because each call writes only the presents that the call before it has seen.
        self.settle(Time::MAX, out.writer);
        self.settle(Time::MAX, out.writer);
    }
}

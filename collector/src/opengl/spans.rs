//! Puts batches and debug groups on the CPU's clock, on two tracks for each context.
//!
//! A batch plays the part of a command buffer, and a group that of a marker.

use orbit_capture::{
    GpuSpan, GpuSpanKind, Precision, Time, TimeRange, TrackId, TrackKind, Writer, limits,
};
use orbit_shared_mem::opengl::{GpuSpanRecord, span_flag};
use orbit_shared_mem::vulkan::GpuWorkHeader;
use orbit_shared_mem::{MalformedRecord, RingRecord};
use rustc_hash::FxHashMap;

use super::SOURCE;
use crate::vulkan::clock::{ClockBasis, QueueClock};
use crate::vulkan::game::LayerProcess;

const BATCH_NAME: &str = "OpenGL commands";
/// A batch counts as busy time if the GPU can have idled for at most one part in this many.
const IDLE_PARTS: u64 = 20;

const IMPOSSIBLE_TICKS: &str = "the OpenGL driver gave timestamps that do not fit between the time \
    they were asked for and the time they were read, so the GPU work that they bound is untimed";

#[derive(Default)]
pub(super) struct GpuSpans {
    contexts: FxHashMap<u16, ContextTimeline>,
}

#[derive(Default)]
struct ContextTimeline {
    /// Counts the contexts that have had spans, from 1.
    number: usize,
    clock: QueueClock,
    /// For batches and for groups, once there is one.
    tracks: [Option<TrackId>; 2],
    last_batch_end: Time,
}

impl GpuSpans {
    pub(super) fn add(
        &mut self,
        record: RingRecord<'_>,
        tid: u32,
        game: &mut LayerProcess,
        writer: &mut Writer,
    ) -> Result<(), MalformedRecord> {
        let (span, name) = record.parse::<GpuSpanRecord>()?;
        let (is_timed, is_group) = (has(&span, span_flag::TIMED), has(&span, span_flag::GROUP));
        game.check(span.opened_ns, span.closed_ns)?;
        if is_timed {
            game.check(span.closed_ns, span.seen_ns)?;
        }
        let number = self.contexts.len() + 1;
        let context = (self.contexts.entry(span.context)).or_insert_with(|| ContextTimeline {
            number,
            ..ContextTimeline::default()
        });
        let placed = is_timed.then(|| context.place(&span)).flatten();
        if is_timed && placed.is_none() {
            writer.warn(SOURCE, IMPOSSIBLE_TICKS);
        }
        let (range, precision) = match placed {
            Some((range, precision)) if !is_group => context.judge_batch(&span, range, precision),
            Some(placed) => placed,
            None => (span.closed_ns..span.closed_ns, Precision::Untimed),
        };
        let (kind, fallback) = match is_group {
            true => (GpuSpanKind::Marker, ""),
            false => (GpuSpanKind::CommandBuffer, BATCH_NAME),
        };
        let event = GpuSpan {
            start: range.start,
            end: range.end,
            depth: span.depth.min(limits::DEPTH),
            name: game.names.plain(name, fallback, writer),
            kind,
            precision,
            submit: 0,
            // OpenGL has no submit. The work went to the GPU no later than this.
            submit_time: span.closed_ns.min(range.start),
            tid,
        };
        let track = context.track(is_group, game, writer);
        writer.push(track, event);
        Ok(())
    }
}

fn has(span: &GpuSpanRecord, flag: u16) -> bool {
    span.flags & flag != 0
}

impl ContextTimeline {
    fn place(&mut self, span: &GpuSpanRecord) -> Option<(TimeRange, Precision)> {
        let window = GpuWorkHeader {
            submit_ns: span.opened_ns,
            seen_ns: span.seen_ns,
            calibration: span.calibration,
            ns_per_tick: 1.0,
            valid_bits: span.valid_bits.into(),
            ..GpuWorkHeader::default()
        };
        let [first, last] = span.ticks;
        let conversion = self.clock.place(&window, first, span.ticks.into_iter())?;
        let (start, end) = (conversion.time(first)?, conversion.time(last)?);
        let precision = match conversion.basis {
            ClockBasis::Calibrated => Precision::Exact,
            _ => Precision::Approximate,
        };
        Some((start..end.max(start), precision))
    }

    /// The time between a batch's timestamps is busy time only if the GPU had the whole batch when it
    /// began. A driver may send off a part by itself, after which the GPU can run out of work.
    fn judge_batch(
        &mut self,
        span: &GpuSpanRecord,
        measured: TimeRange,
        precision: Precision,
    ) -> (TimeRange, Precision) {
        let may_have_idled = span.closed_ns.saturating_sub(measured.start);
        let is_busy = may_have_idled <= (measured.end - measured.start) / IDLE_PARTS;
        let (start, precision) = match (is_busy, has(span, span_flag::TILED)) {
            (true, false) => (measured.start, precision),
            (false, false) => (measured.start, Precision::Elapsed),
            // The first timestamp tells only when the first part of the batch was done.
            (true, true) => (span.closed_ns.min(measured.start), Precision::Approximate),
            (false, true) => (span.opened_ns, Precision::Elapsed),
        };
        let start = start.max(self.last_batch_end).min(measured.end);
        self.last_batch_end = measured.end;
        (start..measured.end, precision)
    }

    fn track(&mut self, is_group: bool, game: &LayerProcess, writer: &mut Writer) -> TrackId {
        *self.tracks[usize::from(is_group)].get_or_insert_with(|| {
            let kind = match is_group {
                true => TrackKind::GpuMarkers,
                false => TrackKind::GpuCommandBuffers,
            };
            let name = format!("OpenGL context {}", self.number);
            writer.track(kind, game.pid, game.link(self.number as u64), &name)
        })
    }
}

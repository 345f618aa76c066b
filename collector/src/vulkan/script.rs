//! Replays a submit's steps against its queue's open labels, which may be from earlier submits.

use orbit_capture::{
    GpuSpan, GpuSpanKind as Kind, NameId, Precision, Time, TrackId, Writer, limits,
};
use orbit_shared_mem::MalformedRecord;
use orbit_shared_mem::vulkan::{GpuStep, GpuWorkHeader, StepTally, StepTiming, Untimed, read_text};
use zerocopy::{U64, byteorder::NativeEndian};

use super::clock::{ClockBasis, TickConversion};
use super::game::LayerProcess;
use super::{SOURCE, notices};

pub(super) const BUFFER_NAME: &str = "Command buffer";
const SECONDARY_NAME: &str = "Secondary command buffer";
const MAX_DEPTH: usize = limits::DEPTH as usize;

/// The time at which the GPU passed some step of a submit, if that is known.
type GpuMoment = Option<(Time, Precision)>;

/// A queue's two tracks.
#[derive(Clone, Copy)]
pub(super) struct QueueTracks {
    pub(super) buffers: TrackId,
    pub(super) markers: TrackId,
}

/// A span that has begun.
#[derive(Clone, Copy)]
struct OpenGpuSpan {
    /// All but its times.
    span: GpuSpan,
    start: GpuMoment,
    /// A serial number of the command buffer in which it began, to see whether it ends in the same
    /// one.
    buffer: u64,
}

/// Nested spans. `None` stands for one whose beginning was not seen.
#[derive(Default)]
struct GpuSpanStack {
    spans: Vec<Option<OpenGpuSpan>>,
    /// How many more are open than there is room for.
    excess: u32,
}

impl GpuSpanStack {
    fn depth(&self) -> usize {
        self.spans.len() + self.excess as usize
    }

    /// Returns whether there was room.
    fn push(&mut self, begun: OpenGpuSpan) -> bool {
        let fits = self.spans.len() < MAX_DEPTH;
        if fits {
            self.spans.push(Some(begun));
        } else {
            self.excess = self.excess.saturating_add(1);
        }
        fits
    }

    /// A game may close more labels than it opened.
    fn pop(&mut self) -> Option<OpenGpuSpan> {
        if self.excess > 0 {
            self.excess -= 1;
            return None;
        }
        self.spans.pop().flatten()
    }

    fn open_unseen(&mut self, count: u32) {
        let fitting = (count as usize).min(MAX_DEPTH - self.spans.len());
        self.spans.resize(self.spans.len() + fitting, None);
        self.excess = self.excess.saturating_add(count - fitting as u32);
    }

    /// Compares our number of open spans with the layer's, and if they differ forgets ours. Returns
    /// whether we had more, which means that the layer has given up on leaked labels.
    fn agree(&mut self, depth: u32) -> bool {
        let dropped = self.depth() > depth as usize;
        if self.depth() != depth as usize {
            *self = Self::default();
            self.open_unseen(depth);
        }
        dropped
    }
}

/// What a queue has open between submits.
#[derive(Default)]
pub(super) struct OpenLabels {
    labels: GpuSpanStack,
    queue_labels: GpuSpanStack,
    /// How many of the queue labels already hold work; the rest start with the next.
    started_queue_labels: usize,
    last_end: GpuMoment,
    buffers_begun: u64,
}

pub(super) struct SubmitTicks<'a> {
    pub(super) stamps: &'a [U64<NativeEndian>],
    pub(super) brackets: &'a [U64<NativeEndian>],
    pub(super) placement: Option<TickConversion>,
}

pub(super) struct SubmitReplay<'a> {
    pub(super) work: &'a GpuWorkHeader,
    pub(super) tid: u32,
    pub(super) texts: &'a [u8],
    pub(super) ticks: SubmitTicks<'a>,
    pub(super) tracks: QueueTracks,
    pub(super) open: &'a mut OpenLabels,
    pub(super) game: &'a mut LayerProcess,
    pub(super) writer: &'a mut Writer,
}

/// The state of a replay that does not carry over to the next submit.
#[derive(Default)]
struct ReplayCursor {
    now: GpuMoment,
    buffers: GpuSpanStack,
    pass: Option<OpenGpuSpan>,
    too_deep: u64,
    impossible_ticks: bool,
    /// A bit for each reason why something is untimed.
    reasons: u32,
}

impl SubmitReplay<'_> {
    pub(super) fn run(mut self, mut script: &[u8]) -> Result<(), MalformedRecord> {
        let open = &mut *self.open;
        if open.labels.agree(self.work.open_labels)
            | open.queue_labels.agree(self.work.open_queue_labels)
        {
            self.writer.warn(SOURCE, notices::LEAKED_LABELS);
        }
        let mut position = ReplayCursor::default();
        while !script.is_empty() {
            let (step, timing) = GpuStep::read(&mut script).ok_or(MalformedRecord)?;
            self.advance(timing, &mut position)?;
            self.apply(step, &mut position)?;
        }
        self.report(&position);
        Ok(())
    }

    fn advance(
        &mut self,
        timing: StepTiming,
        position: &mut ReplayCursor,
    ) -> Result<(), MalformedRecord> {
        let source = match timing {
            StepTiming::Stamp => &mut self.ticks.stamps,
            StepTiming::Bracket => &mut self.ticks.brackets,
            StepTiming::Previous => return Ok(()),
            StepTiming::Unknown => {
                position.now = None;
                return Ok(());
            }
        };
        let tick = source.split_off_first().ok_or(MalformedRecord)?.get();
        position.now = self.ticks.placement.as_ref().and_then(|placement| {
            let exact = placement.basis == ClockBasis::Calibrated;
            Some((
                placement.time(tick)?,
                if exact {
                    Precision::Exact
                } else {
                    Precision::Approximate
                },
            ))
        });
        position.impossible_ticks |= position.now.is_none();
        Ok(())
    }

    fn apply(&mut self, step: GpuStep, position: &mut ReplayCursor) -> Result<(), MalformedRecord> {
        let marker_depth = self.open.queue_labels.depth() + self.open.labels.depth();
        match step {
            GpuStep::Point => {}
            GpuStep::EarlyPoint => {
                position.now = position.now.map(|(time, _)| (time, Precision::Approximate));
                self.writer.warn(SOURCE, notices::EARLY_START);
            }
            GpuStep::BufferBegin(name) => self.begin_buffer(name, position),
            GpuStep::BufferEnd => {
                let begun = position.buffers.pop();
                self.end(begun, position.now);
                self.open.last_end = position.now;
            }
            GpuStep::LabelBegin(color, name) => {
                let name = self.game.names.colored(color, name, self.writer);
                let begun = self.begin(Kind::Marker, name, marker_depth, position);
                position.too_deep += u64::from(!self.open.labels.push(begun));
            }
            GpuStep::LabelEnd => {
                let buffer = position.buffer();
                let shown = |begun: &OpenGpuSpan| {
                    let limit = self.game.marker_depth.unwrap_or(u32::MAX);
                    u32::from(begun.span.depth) < limit || begun.buffer != buffer
                };
                let begun = self.open.labels.pop().filter(shown);
                self.end(begun, position.now);
            }
            GpuStep::QueueLabelBegin(color, name) => {
                let name = self.game.names.colored(color, name, self.writer);
                let depth = self.open.queue_labels.depth();
                let begun = self.begin(Kind::QueueLabel, name, depth, position);
                self.open.started_queue_labels = self.open.started_queue_labels.min(depth);
                self.open.queue_labels.push(begun);
            }
            GpuStep::QueueLabelEnd => {
                let holds_work = self.open.started_queue_labels >= self.open.queue_labels.depth();
                let begun = self.open.queue_labels.pop().filter(|_| holds_work);
                self.end(begun, self.open.last_end);
            }
            GpuStep::PassBegin => {
                let name = read_text(&mut self.texts).ok_or(MalformedRecord)?;
                let name = self.game.names.plain(name, "Render pass", self.writer);
                position.pass = Some(self.begin(Kind::RenderPass, name, marker_depth, position));
            }
            GpuStep::PassEnd => self.end(position.pass.take(), position.now),
            GpuStep::Skipped(reason, tally) => self.skip(reason, tally, position),
        }
        Ok(())
    }

    fn begin_buffer(&mut self, name: &[u8], position: &mut ReplayCursor) {
        let depth = position.buffers.depth();
        let fallback = if depth == 0 {
            BUFFER_NAME
        } else {
            SECONDARY_NAME
        };
        let name = self.game.names.plain(name, fallback, self.writer);
        self.open.buffers_begun += 1;
        let begun = OpenGpuSpan {
            buffer: self.open.buffers_begun,
            ..self.begin(Kind::CommandBuffer, name, depth, position)
        };
        position.buffers.push(begun);

        // A queue label covers the command buffers that were submitted while it was open.
        let labels = &mut self.open.queue_labels.spans;
        for label in labels
            .iter_mut()
            .skip(self.open.started_queue_labels)
            .flatten()
        {
            let GpuSpan {
                name, kind, depth, ..
            } = label.span;
            label.span = GpuSpan {
                name,
                kind,
                depth,
                ..begun.span
            };
            label.start = begun.start;
        }
        self.open.started_queue_labels = labels.len();
    }

    fn begin(
        &self,
        kind: Kind,
        name: NameId,
        depth: usize,
        position: &ReplayCursor,
    ) -> OpenGpuSpan {
        OpenGpuSpan {
            span: GpuSpan {
                start: self.work.submit_ns,
                end: self.work.submit_ns,
                depth: depth.min(MAX_DEPTH) as u16,
                name,
                kind,
                precision: Precision::Untimed,
                submit: self.game.link(self.work.submit),
                submit_time: self.work.submit_ns,
                tid: self.tid,
            },
            start: position.now,
            buffer: position.buffer(),
        }
    }

    fn end(&mut self, begun: Option<OpenGpuSpan>, end: GpuMoment) {
        let Some(OpenGpuSpan {
            mut span, start, ..
        }) = begun
        else {
            return;
        };
        if let Some(((start, first), (end, last))) = start.zip(end) {
            (span.start, span.end) = (start, end.max(start));
            span.precision = if first == last {
                first
            } else {
                Precision::Approximate
            };
        }
        let is_buffer = span.kind == Kind::CommandBuffer;
        self.writer.push(
            if is_buffer {
                self.tracks.buffers
            } else {
                self.tracks.markers
            },
            span,
        );
    }

    fn skip(&mut self, reason: Untimed, tally: StepTally, position: &mut ReplayCursor) {
        let labels = &mut self.open.labels;
        let beyond = tally.closes.min(labels.excess);
        labels.excess -= beyond;
        for _ in 0..labels.spans.len().min((tally.closes - beyond) as usize) {
            let begun = self.open.labels.pop();
            self.end(begun, None);
        }
        self.open.labels.open_unseen(tally.opens);
        if tally.pass_edges > 0 {
            self.end(position.pass.take(), None);
        }
        if reason == Untimed::Exhausted && tally.spans > 0 {
            let at = self.work.submit_ns;
            notices::lose(
                "timestamp queries ran out",
                tally.spans.into(),
                at..at,
                self.writer,
            );
        }
        position.reasons |= 1 << reason as u32;
    }

    fn report(&mut self, position: &ReplayCursor) {
        let reasons = (0..u32::BITS).filter(|bit| position.reasons >> bit & 1 == 1);
        for reason in reasons.filter_map(Untimed::from_number) {
            notices::untimed(reason, self.writer);
        }
        if position.too_deep > 0 {
            let at = self.work.submit_ns;
            notices::lose(
                "markers were nested too deeply",
                position.too_deep,
                at..at,
                self.writer,
            );
        }
        if position.impossible_ticks {
            self.writer.warn(SOURCE, notices::IMPOSSIBLE_TICKS);
        }
        match self.ticks.placement.as_ref().map(|it| it.basis) {
            Some(ClockBasis::Uncalibrated) => self.writer.warn(SOURCE, notices::UNCALIBRATED),
            Some(ClockBasis::Contradicted) => self.writer.warn(SOURCE, notices::BAD_CALIBRATION),
            _ => {}
        }
    }
}

impl ReplayCursor {
    fn buffer(&self) -> u64 {
        self.buffers
            .spans
            .last()
            .copied()
            .flatten()
            .map_or(0, |begun| begun.buffer)
    }
}

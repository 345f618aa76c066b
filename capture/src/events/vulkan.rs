//! What the Vulkan layer records, besides calls.

use super::columns::{ChosenColumns, columns, known};
use super::field::labelled_enum;
use super::layout::event;
use crate::Time;
use crate::definitions::NameId;

event! {
    /// The entry of one `vkQueuePresentKHR` for one window. Two in a row bound a frame.
    #[derive(Eq)]
    pub struct Present: Moment {
        /// How long the call took.
        blocked: Option<u64> as Duration,
        /// 0 if unknown.
        tid: u32 as Thread,
        /// Presents may have been lost since the one before, so the two bound no frame.
        after_gap: bool,
    }
}

labelled_enum! {
    /// What a [`GpuSpan`] measures.
    GpuSpanKind {
        CommandBuffer = "command-buffer",
        #[default]
        Marker = "marker",
        /// A render pass, named after its debug name or its attachments.
        RenderPass = "render-pass",
        QueueLabel = "queue-label",
    }
}

labelled_enum! {
    /// How far the times of a [`GpuSpan`] can be trusted.
    Precision {
        /// GPU timestamps on a calibrated clock.
        Exact = "exact",
        /// The duration is measured; the place on the CPU's clock is an estimate.
        Approximate = "approximate",
        /// It ran, but could not be timed: its start and end are the time of its submit.
        #[default]
        Untimed = "untimed",
        /// The GPU began before the game had issued all of it, so the duration includes any time
        /// that the GPU waited for the rest.
        Elapsed = "elapsed",
    }
}

impl Precision {
    /// Whether the GPU was at work for all of such a span.
    pub fn is_busy_time(self) -> bool {
        matches!(self, Self::Exact | Self::Approximate)
    }
}

event! {
    /// One execution of a command buffer, marker or render pass.
    #[derive(Eq)]
    pub struct GpuSpan: NestedSpan {
        name: NameId,
        kind: GpuSpanKind,
        precision: Precision,
        /// The [`Call::link`](crate::Call::link) of the submit that began it: unique in the capture,
        /// and 0 if unknown.
        submit: u64,
        /// When that submit was entered; 0 if unknown.
        submit_time: Time as Timestamp,
        /// The submitting thread; 0 if unknown.
        tid: u32 as Thread,
    }
}

impl GpuSpan {
    /// `None` if it could not be timed.
    fn measured(&self) -> Option<&Self> {
        (self.precision != Precision::Untimed).then_some(self)
    }
}

pub(super) const GPU_SPAN_COLUMNS: ChosenColumns<GpuSpan> = columns!(|queue, span| {
    kind: Text = match span.kind {
        GpuSpanKind::QueueLabel => GpuSpanKind::Marker.label(),
        other => other.label(),
    },
    name: Text = span.name,
    queue: Text = queue.name,
    depth: Integer = span.depth,
    submit_ns: Timestamp = known(span.submit_time),
    start_ns: Timestamp = span.measured().map(|span| span.start),
    duration_ns: Duration = span.measured().map(|span| span.end - span.start),
    origin: Text = span.kind.label(),
    precision: Text = span.precision.label(),
    tid: Thread = known(span.tid),
});

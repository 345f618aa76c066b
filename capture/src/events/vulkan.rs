//! What the Vulkan layer records, besides calls.

use super::{event, labelled_enum};
use crate::{NameId, Time};

/// The entry of one `vkQueuePresentKHR` for one window. Two in a row bound a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Present {
    pub time: Time,
    /// How long the call took.
    pub blocked: Option<u64>,
    /// 0 if unknown.
    pub tid: u32,
    /// Presents may have been lost since the one before, so the two bound no frame.
    pub after_gap: bool,
}
event!(Present(time): blocked, tid, after_gap);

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
    }
}

/// One execution of a command buffer, marker or render pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuSpan {
    pub start: Time,
    pub end: Time,
    /// Among markers, or among command buffers, from 0.
    pub depth: u16,
    pub name: NameId,
    pub kind: GpuSpanKind,
    pub precision: Precision,
    /// The [`Call::link`](crate::Call::link) of the submit that began it: unique in the capture,
    /// and 0 if unknown.
    pub submit: u64,
    /// When that submit was entered; 0 if unknown.
    pub submit_time: Time,
    /// The submitting thread; 0 if unknown.
    pub tid: u32,
}
event!(GpuSpan(start, end; depth): name, kind, precision, submit, submit_time, tid);

//! What the Vulkan layer writes into its ring.
//!
//! CPU-side events are one record each. GPU work is one message for each submit call, sent once
//! the GPU has finished it and cut into [`MessagePart`]s:
//!
//! ```text
//! Work | script of Steps | texts: the queue's name, then one per render pass | u64 ticks
//! ```
//!
//! Each message repeats its queue's name, clock and label depth, so that losing one does not spoil
//! the next.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The `kind` of each record, named after its body.
pub mod kind {
    /// Followed by two texts: the GPU and its driver.
    pub const DEVICE: u16 = 1;
    pub const PRESENT: u16 = 2;
    /// A [`CallRecord`](super::Call) that can block has started.
    pub const CALL_ENTERED: u16 = 3;
    pub const CALL: u16 = 4;
    pub const MEMORY: u16 = 5;
    /// Followed by a piece of a message.
    pub const PART: u16 = 6;
    /// The body is the time.
    pub const DEVICE_LOST: u16 = 7;
    /// The body is the time, followed by the reason why the layer switched itself off.
    pub const FAULT: u16 = 8;
    /// See [`crate::pipelines`].
    pub const PIPELINE: u16 = 20;
    /// The body is a pipeline's handle, followed by the debug name that it was given.
    pub const PIPELINE_NAME: u16 = 21;
}

/// The longest text; longer labels are cut.
pub const MAX_TEXT: usize = 255;
/// The longest message.
pub const MAX_MESSAGE: usize = 4 << 20;

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct DeviceRecord {
    pub api_version: u32,
}

/// One swapchain's share of a `vkQueuePresentKHR`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct PresentRecord {
    pub start_ns: u64,
    pub end_ns: u64,
    /// The same for all swapchains of a window.
    pub window: u64,
    pub width: u32,
    pub height: u32,
    /// A `VkPresentModeKHR`.
    pub mode: i32,
    /// Counts the swapchain's presents from 0, so that the collector can tell when one is missing.
    pub number: u32,
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct CallRecord {
    pub start_ns: u64,
    pub end_ns: u64,
    /// A submit's own id, or the one that a wait waited for; 0 for none.
    pub submit: u64,
    /// Bytes or objects, depending on the function.
    pub amount: u64,
    /// A [`VulkanFunction`].
    pub function: u32,
    /// A `VkResult`.
    pub result: i32,
    /// For a submit whose [`GpuWorkHeader`] will follow, the id of its queue; otherwise 0.
    pub queue: u64,
}

/// The bytes that the process has allocated from all heaps of one sort.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct MemoryRecord {
    pub time_ns: u64,
    pub device_local: u64,
    pub host: u64,
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct MessagePart {
    pub queue: u32,
    /// Counts a queue's messages from 0 for each reader: any thread may send them, so they can
    /// arrive out of order.
    pub sequence: u32,
    pub offset: u32,
    pub message_len: u32,
}

/// The GPU's counter and the CPU's clock, read at the same moment.
#[derive(Clone, Copy, Default, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Calibration {
    pub ticks: u64,
    /// 0 if the driver cannot calibrate.
    pub time_ns: u64,
    pub error_ns: u64,
}

/// The head of a message.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct GpuWorkHeader {
    pub submit: u64,
    /// When the submit call began; the work cannot have started earlier.
    pub submit_ns: u64,
    /// When the layer saw that the work was done; it cannot have ended later.
    pub seen_ns: u64,
    pub calibration: Calibration,
    pub ns_per_tick: f32,
    pub valid_bits: u32,
    /// Command-buffer labels left open by earlier submits.
    pub open_labels: u32,
    pub open_queue_labels: u32,
    pub script_len: u32,
    pub texts_len: u32,
    /// The ticks for [`StepTiming::Stamp`]. Those for [`StepTiming::Bracket`] follow them.
    pub stamps: u32,
    pub brackets: u32,
}

/// A summary of labels and render passes that have no steps in the script.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct StepTally {
    /// Labels, render passes and command buffers begun.
    pub spans: u32,
    /// Labels closed that were opened earlier.
    pub closes: u32,
    /// Labels left open.
    pub opens: u32,
    /// Render passes begun or ended.
    pub pass_edges: u32,
}

impl StepTally {
    /// Adds what happened afterwards.
    #[inline]
    pub fn append(&mut self, later: StepTally) {
        self.spans = self.spans.saturating_add(later.spans);
        self.pass_edges = self.pass_edges.saturating_add(later.pass_edges);
        let unmatched = later.closes.saturating_sub(self.opens);
        self.closes = self.closes.saturating_add(unmatched);
        self.opens = later.depth_after(self.opens);
    }

    /// How many labels are open afterwards, if `before` were.
    #[inline]
    pub fn depth_after(self, before: u32) -> u32 {
        before
            .saturating_sub(self.closes)
            .saturating_add(self.opens)
    }
}

// A 32-bit game aligns `u64` to 4 bytes; with no padding anywhere, the layouts still agree.
const _: () = assert!(size_of::<PresentRecord>() == 40 && size_of::<CallRecord>() == 48);
const _: () = assert!(size_of::<GpuWorkHeader>() == 80 && size_of::<MessagePart>() == 16);
const _: () = assert!(size_of::<DeviceRecord>() == 4 && size_of::<MemoryRecord>() == 24);
const _: () = assert!(size_of::<Calibration>() == 24 && size_of::<StepTally>() == 16);

/// Declares an enum whose variants cross the ring as their position.
macro_rules! numbered {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            pub fn from_number(number: u32) -> Option<Self> {
                [$(Self::$variant,)*].get(number as usize).copied()
            }
        }
    };
}

numbered! {
    /// A timed Vulkan function, spelt as in the specification without its `vk`.
    VulkanFunction {
        QueueSubmit,
        QueueSubmit2,
        QueueBindSparse,
        QueuePresentKHR,
        AcquireNextImageKHR,
        AcquireNextImage2KHR,
        CreateSwapchainKHR,
        DestroySwapchainKHR,
        WaitForFences,
        WaitSemaphores,
        GetQueryPoolResults,
        QueueWaitIdle,
        DeviceWaitIdle,
        WaitForPresentKHR,
        WaitForPresent2KHR,
        LatencySleepNV,
        AntiLagUpdateAMD,
        CreateGraphicsPipelines,
        CreateComputePipelines,
        CreateRayTracingPipelinesKHR,
        CreateRayTracingPipelinesNV,
        CreateShaderModule,
        CreateShadersEXT,
        CreatePipelineBinariesKHR,
        DeferredOperationJoinKHR,
        CreatePipelineCache,
        GetPipelineCacheData,
        MergePipelineCaches,
        AllocateMemory,
        FreeMemory,
        MapMemory,
        MapMemory2,
    }
}

numbered! {
    /// Why GPU work has no times.
    Untimed {
        /// A one-time command buffer recorded while nobody listened.
        BeforeCapture,
        /// The same queries could be in use twice at once.
        SimultaneousUse,
        Protected,
        DeviceGroup,
        /// The queue family has no timestamps.
        NoTimestamps,
        /// The queue family cannot reset queries, and nor can the host.
        NoReset,
        /// The queue family cannot copy query results, which labels need.
        NoCopy,
        TileShading,
        /// No timestamp may follow a buffer, and it has none at its end.
        NoPlace,
        /// Queries, memory or one of the layer's limits ran out.
        Exhausted,
    }
}

impl Untimed {
    /// Whether such work is only counted, because listing it would cost too much.
    #[inline]
    pub fn is_unlisted(self) -> bool {
        matches!(self, Self::BeforeCapture | Self::Exhausted)
    }
}

numbered! {
    /// Where a step's time comes from.
    StepTiming {
        /// The next tick that the game's command buffers wrote.
        Stamp,
        /// The next tick that the layer's own command buffers wrote.
        Bracket,
        /// No work lies between the previous step and this one.
        Previous,
        Unknown,
    }
}

/// One item of a submit's *script*: a point that the GPU passes, such as the start of a command
/// buffer or the end of a label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GpuStep<'a> {
    /// Only a time, for later steps to refer to.
    Point,
    /// A time taken before the next batch's semaphore waits rather than after them.
    EarlyPoint,
    /// A command buffer, primary or secondary, with its debug name or an empty one.
    BufferBegin(&'a [u8]),
    BufferEnd,
    /// The colour is RGBA.
    LabelBegin([u8; 4], &'a [u8]),
    LabelEnd,
    QueueLabelBegin([u8; 4], &'a [u8]),
    QueueLabelEnd,
    /// Named by the message's next text.
    PassBegin,
    PassEnd,
    /// Says why steps nearby have no time, and sums up any that were left out.
    Skipped(Untimed, StepTally),
}

impl<'a> GpuStep<'a> {
    /// Appends one byte of step and timing, then the step's fields.
    #[inline(always)]
    pub fn write(self, timing: StepTiming, script: &mut Vec<u8>) {
        let number = match self {
            GpuStep::Point => 0,
            GpuStep::EarlyPoint => 1,
            GpuStep::BufferBegin(_) => 2,
            GpuStep::BufferEnd => 3,
            GpuStep::LabelBegin(..) => 4,
            GpuStep::LabelEnd => 5,
            GpuStep::QueueLabelBegin(..) => 6,
            GpuStep::QueueLabelEnd => 7,
            GpuStep::PassBegin => 8,
            GpuStep::PassEnd => 9,
            GpuStep::Skipped(..) => 10,
        };
        let head = number << 2 | timing as u8;
        match self {
            GpuStep::BufferBegin(name) => {
                script.push(head);
                write_text(name, script);
            }
            GpuStep::LabelBegin([r, g, b, a], name)
            | GpuStep::QueueLabelBegin([r, g, b, a], name) => {
                script.extend_from_slice(&[head, r, g, b, a]);
                write_text(name, script);
            }
            GpuStep::Skipped(reason, tally) => {
                script.extend_from_slice(&[head, reason as u8]);
                script.extend_from_slice(tally.as_bytes());
            }
            _ => script.push(head),
        }
    }

    /// Takes one step off the front of `script`; `None` if it is cut short or not a step.
    pub fn read(script: &mut &'a [u8]) -> Option<(Self, StepTiming)> {
        let head: u8 = take(script)?;
        let step = match head >> 2 {
            0 => GpuStep::Point,
            1 => GpuStep::EarlyPoint,
            2 => GpuStep::BufferBegin(read_text(script)?),
            3 => GpuStep::BufferEnd,
            4 => GpuStep::LabelBegin(take(script)?, read_text(script)?),
            5 => GpuStep::LabelEnd,
            6 => GpuStep::QueueLabelBegin(take(script)?, read_text(script)?),
            7 => GpuStep::QueueLabelEnd,
            8 => GpuStep::PassBegin,
            9 => GpuStep::PassEnd,
            10 => {
                let reason = Untimed::from_number(take::<u8>(script)?.into())?;
                GpuStep::Skipped(reason, take(script)?)
            }
            _ => return None,
        };
        Some((step, StepTiming::from_number(u32::from(head & 3))?))
    }
}

/// Appends a length byte and at most [`MAX_TEXT`] bytes, which need not be UTF-8.
#[inline(always)]
pub fn write_text(text: &[u8], out: &mut Vec<u8>) {
    let text = &text[..text.len().min(MAX_TEXT)];
    out.push(text.len() as u8);
    out.extend_from_slice(text);
}

/// Takes what [`write_text`] wrote off the front of `bytes`.
pub fn read_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len: u8 = take(bytes)?;
    bytes.split_off(..usize::from(len))
}

pub(crate) fn take<T: FromBytes>(bytes: &mut &[u8]) -> Option<T> {
    let (value, rest) = T::read_from_prefix(bytes).ok()?;
    *bytes = rest;
    Some(value)
}

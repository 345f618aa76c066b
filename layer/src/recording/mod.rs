//! The game's command buffers, and the timestamps that the layer writes into them.
//!
//! Vulkan lets one thread at a time use a command pool and its buffers, and all state here
//! belongs to a pool or a buffer, so recording threads share no lock.

mod recorder;

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use ash::vk::{self, Handle};
use orbit_shared_mem::vulkan::{StepTally, Untimed};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) use self::recorder::TimestampRecorder;
use crate::device::LayerDevice;
use crate::device::objects::RecordedPass;
use crate::device::queries::{QueryChunk, QueryCursor, QueryRanges};
use crate::handle_map::HandleMap;

pub(crate) static BUFFERS: HandleMap<CommandBufferState, 4096> = HandleMap::new();

pub(crate) struct CommandPoolState {
    /// Why no buffer of this pool may hold timestamps.
    pub(crate) untimed: Option<Untimed>,
    /// Whether two queues could run one of its buffers at once.
    pub(crate) several_queues: bool,
    pub(crate) cursor: QueryCursor,
    pub(crate) buffers: FxHashMap<vk::CommandBuffer, NonNull<CommandBufferState>>,
}

pub(crate) struct CommandBufferState {
    pub(crate) device: &'static LayerDevice,
    pool: NonNull<CommandPoolState>,
    secondary: bool,
    pub(crate) name: Mutex<Vec<u8>>,
    pub(crate) recording: UnsafeCell<BufferRecording>,
}

/// Where a command buffer stands with respect to render passes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum PassPosition {
    /// It has done no work yet, and may be between the halves of a suspended render pass.
    #[default]
    Undecided,
    Outside,
    /// In a subpass, where a timestamp takes one query for each view.
    Inline {
        views: u32,
    },
    /// In a subpass that allows nothing but secondary buffers.
    SecondariesOnly,
    Suspended,
}

/// What one recording of a command buffer leaves for its submits.
#[derive(Default)]
pub(crate) struct BufferRecording {
    /// Its steps, with those of the secondary buffers that it executes.
    pub(crate) script: Vec<u8>,
    /// The render passes that the script begins.
    pub(crate) passes: Vec<RecordedPass>,
    /// The queries that hold the script's stamps, in order.
    pub(crate) stamps: QueryRanges,
    /// All queries that it writes. They need a reset before every submit, capture or no capture.
    pub(crate) written: QueryRanges,
    pub(crate) chunks: SmallVec<[Arc<QueryChunk>; 2]>,
    pub(crate) tally: StepTally,
    pub(crate) place: PassPosition,
    pub(crate) simultaneous: bool,
    /// Whether its script's last time is that of its end.
    pub(crate) ends_timed: bool,
    progress: recorder::RecorderState,
}

impl BufferRecording {
    /// Reads a little of everything that clearing it will touch.
    pub(crate) fn warm(&self) {
        let chunk = self.chunks.first().map(Arc::strong_count);
        let sizes = (
            self.script.len(),
            self.passes.len(),
            self.stamps.len(),
            self.written.len(),
        );
        std::hint::black_box((chunk, sizes, self.tally, self.script.first().copied()));
    }

    /// Releases the queries, and keeps allocations of an ordinary size for the next recording.
    pub(crate) fn clear(&mut self) {
        fn emptied<T>(items: &mut Vec<T>) -> Vec<T> {
            items.clear();
            items.shrink_to((16 << 10) / size_of::<T>());
            std::mem::take(items)
        }
        *self = Self {
            script: emptied(&mut self.script),
            passes: emptied(&mut self.passes),
            ..Self::default()
        };
    }
}

impl CommandBufferState {
    pub(crate) fn new(
        device: &'static LayerDevice,
        pool: NonNull<CommandPoolState>,
        level: vk::CommandBufferLevel,
    ) -> Self {
        Self {
            device,
            pool,
            secondary: level == vk::CommandBufferLevel::SECONDARY,
            name: Default::default(),
            recording: Default::default(),
        }
    }

    /// # Safety
    /// The buffer must not be freed during `'a`.
    #[inline]
    pub(crate) unsafe fn of<'a>(handle: vk::CommandBuffer) -> Option<&'a Self> {
        // SAFETY: the caller's promise.
        Some(unsafe { BUFFERS.get(handle.as_raw())?.as_ref() })
    }

    /// # Safety
    /// The buffer must not be recorded or reset while the result lives, as holds during a call
    /// that submits or executes it.
    pub(crate) unsafe fn recording(&self) -> &BufferRecording {
        // SAFETY: the caller's promise.
        unsafe { &*self.recording.get() }
    }

    /// # Safety
    /// The calling hook must have sole use of the buffer and of its pool while the result lives.
    #[inline(always)]
    pub(crate) unsafe fn recorder(&self, handle: vk::CommandBuffer) -> TimestampRecorder<'_> {
        // SAFETY: the caller's promise.
        unsafe {
            TimestampRecorder {
                handle,
                secondary: self.secondary,
                device: self.device,
                pool: &mut *self.pool.as_ptr(),
                recording: &mut *self.recording.get(),
            }
        }
    }
}

impl Drop for CommandPoolState {
    fn drop(&mut self) {
        for buffer in self.buffers.keys() {
            // SAFETY: buffers end with their pool.
            drop(unsafe { BUFFERS.remove(buffer.as_raw()) });
        }
    }
}

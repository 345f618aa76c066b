//! Which submit will signal each fence and timeline value, so that a wait can be linked to the work
//! that it waited for.

use std::collections::VecDeque;

use ash::vk;
use rustc_hash::FxHashMap;

/// How far a queue has come, as the ids of submits.
#[derive(Clone, Copy)]
pub(crate) struct QueueProgress {
    pub(crate) submit: u64,
    /// The latest submit up to there that had command buffers.
    pub(crate) work: u64,
}

/// How many of the latest timeline signals are remembered.
const MAX_TIMELINE_SIGNALS: usize = 256;

#[derive(Default)]
pub(crate) struct SubmitSignals {
    /// The position of the queue in its device, and how far it has come when the fence signals.
    pub(crate) fences: FxHashMap<vk::Fence, (usize, QueueProgress)>,
    timelines: VecDeque<((vk::Semaphore, u64), u64)>,
}

impl SubmitSignals {
    pub(crate) fn add_fence(&mut self, fence: vk::Fence, queue: usize, progress: QueueProgress) {
        self.fences.insert(fence, (queue, progress));
    }

    pub(crate) fn add_timeline(&mut self, signal: (vk::Semaphore, u64), submit: u64) {
        if self.timelines.len() == MAX_TIMELINE_SIGNALS {
            self.timelines.pop_front();
        }
        self.timelines.push_back((signal, submit));
    }

    pub(crate) fn timeline(&self, signal: (vk::Semaphore, u64)) -> Option<u64> {
        Some(self.timelines.iter().rfind(|it| it.0 == signal)?.1)
    }
}

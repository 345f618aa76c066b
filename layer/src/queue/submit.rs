//! One submit call: what is prepared before it, and what is kept after it.

use std::mem;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ash::vk::{self, Handle};
use orbit_shared_mem::vulkan::{
    GpuStep, MAX_MESSAGE, StepTally, StepTiming, Untimed, VulkanFunction,
};

use super::batch::{SplicedBatches, SubmitBatch};
use super::plan::{SubmittedBuffer, TimingMode};
use super::{LayerQueue, MAX_PENDING, PendingWork, QueueState, unless_leaked};
use crate::device::LayerDevice;
use crate::process::{lock, wants_gpu_times};
use crate::recording::{BufferRecording, CommandBufferState};
use crate::timer::CallTimer;

/// The game's own waits usually show what has finished. The layer adds a submit just for a fence
/// only when this many submits, or one this old, are still unaccounted for.
const MAX_UNFENCED: usize = 32;
const MAX_UNFENCED_NS: u64 = 100_000_000;

static NEXT_SUBMIT: AtomicU64 = AtomicU64::new(1);

impl SubmittedBuffer for &CommandBufferState {
    fn recording(&self) -> &BufferRecording {
        // SAFETY: plans are made during the call that submits the buffer.
        unsafe { CommandBufferState::recording(self) }
    }

    fn write_begin(&self, script: &mut Vec<u8>) {
        GpuStep::BufferBegin(&lock(&self.name)).write(StepTiming::Previous, script);
    }
}

struct PreparedSubmit<B: SubmitBatch> {
    entry: PendingWork,
    tally: StepTally,
    spliced: Option<SplicedBatches<B>>,
    fence: Option<vk::Fence>,
}

/// Makes the game's submit call through `down`, with the layer's additions.
///
/// # Safety
/// The arguments must be valid for a submit.
pub(crate) unsafe fn submit<B: SubmitBatch>(
    device: &LayerDevice,
    queue: Option<&LayerQueue>,
    function: VulkanFunction,
    batches: &[B],
    fence: vk::Fence,
    down: impl FnOnce(&[B], vk::Fence) -> vk::Result,
) -> vk::Result {
    let count: usize = batches.iter().map(|batch| batch.entries().len()).sum();
    let mut timer = CallTimer::start(device, function, count as u64);
    let Some(queue) = queue.filter(|_| !device.is_inherited()) else {
        return timer.time(|| down(batches, fence));
    };
    let state = &mut *lock(&queue.state);
    timer.call.submit = NEXT_SUBMIT.fetch_add(1, Relaxed);
    // The collector expects the times of each submit that names its queue.
    let is_timed = count > 0 && timer.ring.filter(wants_gpu_times).is_some();
    timer.call.queue = if is_timed { queue.id.into() } else { 0 };

    // SAFETY: the caller's promise.
    let is_plain = || unsafe { are_plain(batches) };
    let needs_plan = is_timed || device.guard(is_plain) != Some(true);
    if !needs_plan && timer.ring.is_none() && state.pending.is_empty() {
        return timer.time(|| down(batches, fence));
    }
    // SAFETY: the caller's promise.
    let prepare = || unsafe { queue.prepare(device, state, &timer, batches, fence) };
    let prepared = needs_plan.then(|| device.guard(prepare)).flatten();
    let spliced = prepared.as_ref().and_then(|it| it.spliced.as_ref());
    let own_fence = prepared.as_ref().and_then(|it| it.fence);
    let result = timer.run(|| {
        down(
            spliced.map_or(batches, |it| &it.batches),
            own_fence.unwrap_or(fence),
        )
    });

    device.guard(|| {
        let id = timer.call.submit;
        if let Some(fence) = own_fence {
            state
                .fences
                .put_back(fence, result.result().ok().map(|()| id));
        }
        if result == vk::Result::SUCCESS {
            queue.note_signals(device, &timer, batches, fence);
            queue.keep(device, state, &timer, prepared);
        } else if let Some(prepared) = prepared {
            // The submit has changed nothing, or else the device is lost and it counts as finished.
            state.recycle(device, prepared.entry);
        }
    });
    timer.finish();
    result
}

/// Whether no buffer holds queries of the layer's, or leaves a label open or closes one. An untimed
/// submit of such buffers needs nothing of the layer.
///
/// # Safety
/// The batches must be valid for a submit.
unsafe fn are_plain<B: SubmitBatch>(batches: &[B]) -> bool {
    batches.iter().flat_map(SubmitBatch::entries).all(|entry| {
        // SAFETY: submitted buffers are live.
        let buffer = unsafe { CommandBufferState::of(B::buffer(entry)) };
        buffer.is_some_and(|buffer| {
            let BufferRecording { written, tally, .. } = SubmittedBuffer::recording(&buffer);
            written.is_empty() && (tally.opens, tally.closes) == (0, 0)
        })
    })
}

impl LayerQueue {
    /// # Safety
    /// The batches must be valid for a submit.
    unsafe fn prepare<B: SubmitBatch>(
        &self,
        device: &LayerDevice,
        state: &mut QueueState,
        timer: &CallTimer,
        batches: &[B],
        fence: vk::Fence,
    ) -> PreparedSubmit<B> {
        let entries = batches.iter().flat_map(SubmitBatch::entries);
        // SAFETY: submitted buffers are live.
        let buffers: Option<Vec<_>> = entries
            .map(|it| unsafe { CommandBufferState::of(B::buffer(it)) })
            .collect();
        let buffers = buffers.expect("every command buffer is allocated through the layer");
        let mut rest = &buffers[..];
        let shaped: Vec<_> = (batches.iter())
            .map(|batch| {
                (
                    batch.shape(),
                    rest.split_off(..batch.entries().len()).unwrap_or_default(),
                )
            })
            .collect();

        let ring = timer
            .ring
            .filter(|_| timer.call.queue != 0)
            .filter(|_| state.pending.len() < 2 * MAX_PENDING && !device.is_lost());
        let script_len: usize = buffers
            .iter()
            .map(|it| SubmittedBuffer::recording(it).script.len())
            .sum();
        let mode = match device.family(self.identity.0).buffers_untimed {
            _ if ring.is_none() => TimingMode::Untimed(Untimed::BeforeCapture),
            _ if state.pending.len() >= MAX_PENDING || script_len > MAX_MESSAGE / 4 => {
                TimingMode::Untimed(Untimed::Exhausted)
            }
            Some(reason) => TimingMode::Untimed(reason),
            None => TimingMode::Timed,
        };

        let mut entry = state.new_entry(timer.call.submit, timer.call.start_ns, ring);
        let QueueState {
            plan,
            resource_pool,
            ..
        } = state;
        // If resources run out, the spare sets are freed and it is tried again. If that fails too,
        // the submit gets only its resets, and goes untimed.
        for mode in [mode, mode, TimingMode::Untimed(Untimed::Exhausted)] {
            plan.make(&shaped, mode);
            if plan.insertions.is_empty() {
                break;
            }
            entry.resources = resource_pool.prepare(device, plan);
            if entry.resources.is_some() {
                break;
            }
            resource_pool.discard_spare(device);
        }
        mem::swap(&mut entry.chunks, &mut plan.chunks);
        (entry.work.stamps, entry.work.brackets) = (plan.stamps, plan.brackets);
        if ring.is_some() {
            mem::swap(&mut entry.message, &mut plan.script);
            self.describe(device, &mut entry, &plan.passes);
        }

        let spliced = entry
            .resources
            .as_ref()
            .map(|resources| SplicedBatches::new(batches, &plan.insertions, &resources.buffers));
        let tally = plan.tally;
        // The layer learns that work is done from fences. If the game passes none, the layer can
        // pass its own, but that costs some system calls. Most games put a fence on one submit of
        // each frame, which shows that all earlier ones are done too.
        let game_will_tell = state.fenceless_submits < MAX_UNFENCED / 2
            && batches
                .iter()
                .flat_map(SubmitBatch::signals)
                .all(|it| it.1 == 0);
        let wanted = entry.work.brackets > 0 && !game_will_tell
            || state.unfenced().count() >= MAX_UNFENCED / 2;
        state.fenceless_submits = if fence.is_null() {
            state.fenceless_submits.saturating_add(1)
        } else {
            0
        };
        let fence = (fence.is_null() && wanted)
            .then(|| state.fences.take(device))
            .flatten();
        PreparedSubmit {
            entry,
            tally,
            spliced,
            fence,
        }
    }

    fn note_signals<B: SubmitBatch>(
        &self,
        device: &LayerDevice,
        timer: &CallTimer,
        batches: &[B],
        fence: vk::Fence,
    ) {
        self.submitted.store(timer.call.submit, Relaxed);
        if timer.call.amount > 0 {
            self.submitted_work.store(timer.call.submit, Relaxed);
        }
        let progress = self.submitted();
        if !fence.is_null() {
            lock(&device.signals).add_fence(fence, self.position, progress);
        }
        if timer.ring.is_some() {
            for signal in batches
                .iter()
                .flat_map(SubmitBatch::signals)
                .filter(|it| it.1 > 0)
            {
                lock(&device.signals).add_timeline(signal, progress.work);
            }
        }
    }

    fn keep<B: SubmitBatch>(
        &self,
        device: &LayerDevice,
        state: &mut QueueState,
        timer: &CallTimer,
        prepared: Option<PreparedSubmit<B>>,
    ) {
        if let Some(PreparedSubmit { entry, tally, .. }) = prepared {
            state.open_labels = unless_leaked(tally.depth_after(state.open_labels));
            if entry.resources.is_some() || entry.reader != 0 {
                state.pending.push_back(entry);
            } else {
                state.recycle(device, entry);
            }
        }
        self.collect(device, state);

        let is_old = |entry: &PendingWork| {
            entry.reader != 0 && timer.call.start_ns > entry.work.submit_ns + MAX_UNFENCED_NS
        };
        let overdue = (1..)
            .zip(state.unfenced())
            .any(|(count, it)| count >= MAX_UNFENCED || is_old(it));
        if let Some(fence) = overdue.then(|| state.fences.take(device)).flatten() {
            // SAFETY: this is still inside the game's own call on the queue.
            let result = unsafe { device.vk.queue_submit(self.handle(), &[], fence) };
            state
                .fences
                .put_back(fence, result.ok().map(|()| timer.call.submit));
        }
    }
}

impl QueueState {
    /// The pending submits that no fence of the layer's follows, newest first.
    fn unfenced(&self) -> impl Iterator<Item = &PendingWork> {
        let fenced = self.fences.latest();
        let submits = self
            .pending
            .iter()
            .rev()
            .filter(|entry| entry.work.submit != 0);
        submits.take_while(move |entry| entry.work.submit > fenced)
    }
}

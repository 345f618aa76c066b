//! A queue's submits, from the game's call until their times are published.

mod batch;
mod fences;
mod plan;
mod resources;
mod results;
mod submit;

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, TryLockError};

use ash::vk::{self, Handle};
use orbit_shared_mem::vulkan::{
    Calibration, GpuStep, GpuWorkHeader, MessagePart, StepTiming, kind, write_text,
};
use orbit_shared_mem::{MAX_PAYLOAD, Ring, now_ns};
use zerocopy::IntoBytes;

pub(crate) use self::batch::SubmitBatch;
use self::plan::HEAD;
use self::resources::{SubmitResourcePool, SubmitResources};
pub(crate) use self::submit::submit;
use crate::device::LayerDevice;
use crate::device::objects::RecordedPass;
use crate::device::queries::QueryChunk;
use crate::device::signals::QueueProgress;
use crate::process::{lock, wants_gpu_times};

/// Often enough to follow a clock that is being slewed.
const CALIBRATION_PERIOD_NS: u64 = 100_000_000;
/// More labels than this left open between submits are taken for a leak, and forgotten.
const MAX_OPEN_LABELS: u32 = 64;
/// Beyond this many messages waiting for the GPU, work goes untimed.
const MAX_PENDING: usize = 4096;
const MAX_SPARE_ENTRIES: usize = 64;
const MAX_SPARE_BYTES: usize = 64 << 10;

/// A queue's family, flags and index.
pub(crate) type QueueIdentity = (u32, vk::DeviceQueueCreateFlags, u32);

pub(crate) struct LayerQueue {
    /// Unique in the process.
    id: u32,
    /// Its place among the queues of its device.
    pub(crate) position: usize,
    pub(crate) identity: QueueIdentity,
    default_name: String,
    /// Null until the game fetches the queue.
    handle: AtomicU64,
    submitted: AtomicU64,
    submitted_work: AtomicU64,
    /// Every submit up to this id has finished.
    finished: AtomicU64,
    /// Whether there may be something to collect.
    busy: AtomicBool,
    /// Held during the game's submit. Other threads only try to lock it, so a thread never waits
    /// because of a queue that it is not using.
    state: Mutex<QueueState>,
}

struct QueueState {
    resource_pool: SubmitResourcePool,
    fences: fences::Fences,
    plan: plan::SubmitPlan,
    pending: VecDeque<PendingWork>,
    spare: Vec<PendingWork>,
    /// How many submits the game has made since the last one to which it gave a fence.
    fenceless_submits: usize,
    open_labels: u32,
    open_queue_labels: u32,
    calibration: Calibration,
    calibrated_ns: u64,
    /// The reader that `sequence` counts messages for.
    reader: u32,
    sequence: u32,
}

/// A submit or a queue label, waiting for the GPU to get there.
#[derive(Default)]
struct PendingWork {
    work: GpuWorkHeader,
    /// The generation of the reader that was listening at the submit, or 0 if none was.
    reader: u32,
    /// The message for the collector. Its header and its ticks are filled in when the GPU has
    /// finished.
    message: Vec<u8>,
    resources: Option<SubmitResources>,
    chunks: Vec<Arc<QueryChunk>>,
}

impl LayerQueue {
    pub(crate) fn new(
        info: &vk::DeviceQueueCreateInfo,
        index: u32,
        abilities: vk::QueueFlags,
        position: usize,
    ) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(1);
        let kinds = [
            (vk::QueueFlags::GRAPHICS, "Graphics"),
            (vk::QueueFlags::COMPUTE, "Compute"),
            (vk::QueueFlags::VIDEO_DECODE_KHR, "Video decode"),
            (vk::QueueFlags::VIDEO_ENCODE_KHR, "Video encode"),
            (vk::QueueFlags::TRANSFER, "Transfer"),
        ];
        let kind = kinds
            .iter()
            .find(|it| abilities.contains(it.0))
            .map_or("Other", |it| it.1);
        let family = info.queue_family_index;
        Self {
            id: COUNT.fetch_add(1, Relaxed),
            position,
            identity: (family, info.flags, index),
            default_name: format!("{kind} queue {family}.{index}"),
            handle: AtomicU64::new(0),
            submitted: AtomicU64::new(0),
            submitted_work: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            busy: AtomicBool::new(false),
            state: Mutex::new(QueueState {
                resource_pool: SubmitResourcePool::new(family),
                fences: Default::default(),
                plan: Default::default(),
                pending: VecDeque::new(),
                spare: Vec::new(),
                fenceless_submits: usize::MAX,
                open_labels: 0,
                open_queue_labels: 0,
                calibration: Calibration::default(),
                calibrated_ns: 0,
                reader: 0,
                sequence: 0,
            }),
        }
    }

    pub(crate) fn handle(&self) -> vk::Queue {
        Handle::from_raw(self.handle.load(Relaxed))
    }

    /// Returns whether this is the first time that the game has fetched the queue.
    pub(crate) fn set_handle(&self, handle: vk::Queue) -> bool {
        self.handle.swap(handle.as_raw(), Relaxed) == 0
    }

    pub(crate) fn submitted(&self) -> QueueProgress {
        QueueProgress {
            submit: self.submitted.load(Relaxed),
            work: self.submitted_work.load(Relaxed),
        }
    }

    /// Notes that the GPU has been seen to come this far.
    pub(crate) fn reached(&self, progress: QueueProgress) {
        self.finished.fetch_max(progress.submit, Release);
    }

    /// Publishes finished work, unless another thread is busy with the queue.
    pub(crate) fn try_collect(&self, device: &LayerDevice) {
        if !self.busy.load(Relaxed) {
            return;
        }
        match self.state.try_lock() {
            Ok(mut state) => self.collect(device, &mut state),
            Err(TryLockError::Poisoned(state)) => self.collect(device, &mut state.into_inner()),
            Err(TryLockError::WouldBlock) => {}
        }
    }

    fn collect(&self, device: &LayerDevice, state: &mut QueueState) {
        let polled = state.fences.poll(device);
        if polled > 0 {
            self.finished.fetch_max(polled, Release);
        }
        // A game may go on submitting to a lost device, whose work counts as finished.
        if device.is_lost() && state.pending.len() > MAX_PENDING {
            self.reached(self.submitted());
        }
        let finished = self.finished.load(Acquire);
        let is_done =
            |entry: &mut PendingWork| entry.resources.is_none() || entry.work.submit <= finished;
        while let Some(mut entry) = state.pending.pop_front_if(is_done) {
            let ring = device
                .listener()
                .filter(|ring| ring.generation() == entry.reader);
            // After a loss, waits succeed although the work never ran.
            if let Some(ring) = ring.filter(|_| !device.is_lost()) {
                self.publish(device, state, &mut entry, ring);
            }
            state.recycle(device, entry);
        }
        self.busy.store(!state.pending.is_empty(), Relaxed);
    }

    fn publish(
        &self,
        device: &LayerDevice,
        state: &mut QueueState,
        entry: &mut PendingWork,
        ring: &Ring,
    ) {
        let PendingWork { work, message, .. } = entry;
        work.seen_ns = now_ns();
        if let Some(resources) = entry.resources.as_ref().filter(|_| work.brackets > 0) {
            // SAFETY: the submit has finished. If the driver fails, the message stays short of
            // its ticks, and the collector counts it as lost.
            let read = unsafe {
                state
                    .resource_pool
                    .read(device, resources, work.stamps + work.brackets, message)
            };
            device.check(read.err().unwrap_or_default());
            work.calibration = state.calibrate(device, work.seen_ns);
        }
        message[..HEAD].copy_from_slice(work.as_bytes());

        if state.reader != entry.reader {
            (state.reader, state.sequence) = (entry.reader, 0);
        }
        let mut part = MessagePart {
            queue: self.id,
            sequence: state.sequence,
            offset: 0,
            message_len: message.len() as u32,
        };
        state.sequence = state.sequence.wrapping_add(1);
        for piece in message.chunks(MAX_PAYLOAD - size_of::<MessagePart>()) {
            if !ring.write(kind::PART, &part, piece) {
                break;
            }
            part.offset += piece.len() as u32;
        }
    }

    /// Adds to a message's script all else that is known before the GPU has run: the clock's
    /// period, and the names of the queue and of the render passes.
    fn describe(&self, device: &LayerDevice, entry: &mut PendingWork, passes: &[RecordedPass]) {
        let PendingWork { work, message, .. } = entry;
        work.ns_per_tick = device.gpu.ns_per_tick;
        work.valid_bits = device.family(self.identity.0).valid_bits;
        work.script_len = (message.len() - HEAD) as u32;

        let start = message.len();
        let objects = lock(&device.objects);
        write_text(
            objects
                .name(self.handle())
                .unwrap_or(self.default_name.as_bytes()),
            message,
        );
        let mut name = Vec::new();
        for pass in passes {
            name.clear();
            objects.name_pass(pass, &mut name);
            write_text(&name, message);
        }
        work.texts_len = (message.len() - start) as u32;
    }

    /// Opens or closes a queue label.
    pub(crate) fn label(&self, device: &LayerDevice, step: GpuStep) {
        let state = &mut *lock(&self.state);
        if let Some(ring) = device
            .listener()
            .filter(wants_gpu_times)
            .filter(|_| state.pending.len() < MAX_PENDING)
        {
            let mut entry = state.new_entry(0, now_ns(), Some(ring));
            entry.message.resize(HEAD, 0);
            step.write(StepTiming::Unknown, &mut entry.message);
            self.describe(device, &mut entry, &[]);
            state.pending.push_back(entry);
            self.collect(device, state);
        }
        state.open_queue_labels = match step {
            GpuStep::QueueLabelEnd => state.open_queue_labels.saturating_sub(1),
            _ => unless_leaked(state.open_queue_labels + 1),
        };
    }

    /// Publishes what is left, and destroys the layer's objects.
    ///
    /// # Safety
    /// The device must be about to be destroyed.
    pub(crate) unsafe fn shut_down(&self, device: &LayerDevice) {
        let state = &mut *lock(&self.state);
        // SAFETY: the caller has sole use of the queue. The game's work is done, so this waits
        // at most for what the layer put behind it.
        unsafe {
            if !state.pending.is_empty() || state.fences.latest() > 0 {
                match device.vk.queue_wait_idle(self.handle()) {
                    Ok(()) => self.reached(self.submitted()),
                    Err(error) => device.check(error),
                }
                self.collect(device, state);
            }
            state.fences.destroy(device);
            state.resource_pool.destroy(device);
        }
    }
}

fn unless_leaked(open_labels: u32) -> u32 {
    if open_labels > MAX_OPEN_LABELS {
        0
    } else {
        open_labels
    }
}

impl QueueState {
    fn new_entry(&mut self, submit: u64, submit_ns: u64, ring: Option<&Ring>) -> PendingWork {
        PendingWork {
            work: GpuWorkHeader {
                submit,
                submit_ns,
                open_labels: self.open_labels,
                open_queue_labels: self.open_queue_labels,
                ..GpuWorkHeader::default()
            },
            reader: ring.map_or(0, Ring::generation),
            ..self.spare.pop().unwrap_or_default()
        }
    }

    fn recycle(&mut self, device: &LayerDevice, mut entry: PendingWork) {
        if let Some(resources) = entry.resources.take() {
            self.resource_pool.put_back(device, resources);
        }
        if self.spare.len() < MAX_SPARE_ENTRIES && entry.message.capacity() <= MAX_SPARE_BYTES {
            entry.message.clear();
            entry.chunks.clear();
            self.spare.push(entry);
        }
    }

    fn calibrate(&mut self, device: &LayerDevice, now_ns: u64) -> Calibration {
        if let Some(clock) = &device.clock
            && now_ns - self.calibrated_ns >= CALIBRATION_PERIOD_NS
        {
            self.calibration = clock.calibrate().unwrap_or_default();
            self.calibrated_ns = now_ns;
        }
        self.calibration
    }
}

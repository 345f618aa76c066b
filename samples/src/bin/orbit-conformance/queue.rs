//! A queue that remembers what it was given.

use std::collections::HashSet;
use std::ffi::CString;
use std::mem;

use anyhow::Result;
use ash::prelude::VkResult;
use ash::vk;
use orbit_samples::{MappedBuffer, ObjectList, monotonic_ns, thread_id, vulkan};

use crate::commands::LoggingCommandBuffer;
use crate::device::CaseDevice;
use crate::expected::{self, ExpectedKind, LoggedSubmit, QueueStep};

/// Filling this much takes several times longer than the tests' allowance for clock error.
const SCRATCH_BYTES: u64 = 8 << 20;

pub(crate) struct LoggingQueue<'a> {
    pub(crate) rig: &'a CaseDevice<'a>,
    pub(crate) handle: vk::Queue,
    /// Where [`LoggingQueue::primary`] and [`LoggingQueue::secondary`] allocate. A case may replace it.
    pub(crate) pool: vk::CommandPool,
    pub(crate) scratch: MappedBuffer,
    pub(crate) can_stamp: bool,
    name: String,
    steps: Vec<(QueueStep, usize)>,
    submits: Vec<LoggedSubmit>,
    /// How many of the steps and of the submits have been waited for.
    settled: (usize, usize),
    fences: Vec<vk::Fence>,
    fence_objects: ObjectList,
}

impl<'a> LoggingQueue<'a> {
    pub(crate) fn new(
        rig: &'a CaseDevice,
        handle: vk::Queue,
        family: u32,
        name: &str,
    ) -> Result<Self> {
        rig.name(handle, name)?;
        let properties = rig.device.instance.queue_families()[family as usize];
        let can_reset_queries = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE;
        let mut objects = rig.objects();
        Ok(Self {
            pool: objects.command_pool(family)?,
            scratch: objects.buffer(SCRATCH_BYTES, vk::BufferUsageFlags::TRANSFER_DST)?,
            can_stamp: properties.timestamp_valid_bits != 0
                && properties.queue_flags.intersects(can_reset_queries),
            name: name.into(),
            steps: Vec::new(),
            submits: Vec::new(),
            settled: (0, 0),
            fences: Vec::new(),
            fence_objects: ObjectList::new(&rig.device),
            rig,
            handle,
        })
    }

    fn allocate(
        &self,
        level: vk::CommandBufferLevel,
        name: &str,
    ) -> Result<LoggingCommandBuffer<'a>> {
        let handle = self.rig.device.command_buffer(self.pool, level)?;
        LoggingCommandBuffer::new(self.rig, handle, name, self.scratch, self.can_stamp)
    }

    pub(crate) fn primary(&self, name: &str) -> Result<LoggingCommandBuffer<'a>> {
        self.allocate(vk::CommandBufferLevel::PRIMARY, name)
    }

    pub(crate) fn secondary(&self, name: &str) -> Result<LoggingCommandBuffer<'a>> {
        self.allocate(vk::CommandBufferLevel::SECONDARY, name)
    }

    /// A primary buffer, recorded with no usage flags.
    pub(crate) fn recorded(
        &self,
        name: &str,
        record: impl for<'c> FnOnce(
            &'c mut LoggingCommandBuffer<'a>,
        ) -> &'c mut LoggingCommandBuffer<'a>,
    ) -> Result<LoggingCommandBuffer<'a>> {
        self.primary(name)?.recorded(Default::default(), record)
    }

    /// A primary buffer with work before, inside and after one label, `NAME label`.
    pub(crate) fn labelled(&self, name: &str) -> Result<LoggingCommandBuffer<'a>> {
        self.recorded(name, |c| c.work().section(&format!("{name} label")).work())
    }

    /// Submits the buffers as one batch, with a fence.
    pub(crate) fn submit(&mut self, buffers: &[&LoggingCommandBuffer]) -> Result<()> {
        let handles = LoggingCommandBuffer::handles(buffers);
        self.submit_batches(
            buffers,
            &[vk::SubmitInfo::default().command_buffers(&handles)],
        )
    }

    pub(crate) fn submit_and_wait(&mut self, buffers: &[&LoggingCommandBuffer]) -> Result<()> {
        self.submit(buffers)?;
        self.wait()
    }

    /// Submits batches that hold `buffers` in this order, with a fence.
    pub(crate) fn submit_batches(
        &mut self,
        buffers: &[&LoggingCommandBuffer],
        batches: &[vk::SubmitInfo],
    ) -> Result<()> {
        let (device, queue, fence) = (&self.rig.device, self.handle, self.fence()?);
        self.submit_by(buffers, || {
            vulkan!(device.queue_submit(queue, batches, fence))
        })
    }

    /// A fence that must be submitted before the next [`LoggingQueue::wait`], which waits for it.
    pub(crate) fn fence(&mut self) -> Result<vk::Fence> {
        let fence = self.fence_objects.fence(Default::default())?;
        self.fences.push(fence);
        Ok(fence)
    }

    /// Notes that `call` submits `buffers` in this order.
    pub(crate) fn submit_by(
        &mut self,
        buffers: &[&LoggingCommandBuffer],
        call: impl FnOnce() -> VkResult<()>,
    ) -> Result<()> {
        let entry_ns = monotonic_ns();
        call()?;
        let return_ns = monotonic_ns();
        let (steps, index) = (buffers.iter().flat_map(|c| c.steps()), self.submits.len());
        self.steps.extend(steps.map(|step| (step, index)));
        self.submits.push(LoggedSubmit {
            tid: thread_id(),
            entry_ns,
            return_ns,
            ready_ns: entry_ns,
            done_ns: u64::MAX,
        });
        Ok(())
    }

    /// Notes that the last few submits could not start before this time.
    pub(crate) fn were_held_until(&mut self, submits: usize, time_ns: u64) {
        for submit in self.submits.iter_mut().rev().take(submits) {
            submit.ready_ns = submit.ready_ns.max(time_ns);
        }
    }

    /// Puts a queue label around `submit`, which must submit something.
    pub(crate) fn label(
        &mut self,
        name: &str,
        submit: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let debug_utils = self.rig.device.debug_utils.as_ref().expect("labels");
        let text = CString::new(name)?;
        let label = vk::DebugUtilsLabelEXT::default().label_name(&text);
        vulkan!(debug_utils.queue_begin_debug_utils_label(self.handle, &label));
        (self.steps).push((
            QueueStep::Open(ExpectedKind::QueueLabel, name.into()),
            self.submits.len(),
        ));
        submit(self)?;
        vulkan!(debug_utils.queue_end_debug_utils_label(self.handle));
        (self.steps).push((
            QueueStep::Close(ExpectedKind::QueueLabel),
            self.submits.len() - 1,
        ));
        Ok(())
    }

    /// Waits for all submits: for their fences if each has one, otherwise for the queue.
    pub(crate) fn wait(&mut self) -> Result<()> {
        let (device, fences) = (&self.rig.device, mem::take(&mut self.fences));
        let (first_step, first_submit) = self.settled;
        if fences.len() < self.submits.len() - first_submit {
            vulkan!(device.queue_wait_idle(self.handle))?;
        } else if !fences.is_empty() {
            vulkan!(device.wait_for_fences(&fences, true, u64::MAX))?;
        }
        let done_ns = monotonic_ns();
        for submit in &mut self.submits[first_submit..] {
            submit.done_ns = done_ns;
        }
        self.fence_objects.destroy();

        // A query that was written several times holds its last time only.
        let mut read = HashSet::new();
        for (step, _) in self.steps[first_step..].iter_mut().rev() {
            if let QueueStep::Stamp(query) = *step
                && read.insert(query)
            {
                let (pool, mut time) = (self.rig.truth_pool, [0]);
                let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
                vulkan!(device.get_query_pool_results(pool, query, &mut time, flags))?;
                *step = QueueStep::Time(time[0]);
            }
        }
        self.settled = (self.steps.len(), self.submits.len());
        Ok(())
    }

    /// Waits, logs the spans so far, and forgets them.
    pub(crate) fn log_spans(&mut self) -> Result<()> {
        self.wait()?;
        for row in expected::spans(&self.name, &self.steps, &self.submits) {
            self.rig.log.write(row)?;
        }
        (self.steps, self.submits, self.settled) = Default::default();
        Ok(())
    }
}

impl CaseDevice<'_> {
    /// Runs `case` on the first queue, then waits for it and logs its spans.
    pub(crate) fn on_queue(
        &self,
        name: &str,
        case: impl FnOnce(&mut LoggingQueue) -> Result<()>,
    ) -> Result<()> {
        let mut queue = self.queue(0, 0, name)?;
        case(&mut queue)?;
        queue.log_spans()
    }

    pub(crate) fn queue(&self, family: u32, index: u32, name: &str) -> Result<LoggingQueue<'_>> {
        let handle = vulkan!(self.device.get_device_queue(family, index));
        LoggingQueue::new(self, handle, family, name)
    }
}

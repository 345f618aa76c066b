//! A queue that remembers what it was given.

use std::collections::HashSet;
use std::ffi::CString;
use std::mem;

use anyhow::Result;
use ash::prelude::VkResult;
use ash::vk;
use orbit_samples::{Buffer, Objects, monotonic_ns, thread_id, vulkan};

use crate::commands::Commands;
use crate::expected::{self, Kind, Step, Submit};
use crate::rig::Rig;

/// Filling this much takes several times longer than the tests' allowance for clock error.
const SCRATCH_BYTES: u64 = 8 << 20;

pub(crate) struct Queue<'a> {
    pub(crate) rig: &'a Rig<'a>,
    pub(crate) handle: vk::Queue,
    /// Where [`Queue::primary`] and [`Queue::secondary`] allocate. A case may replace it.
    pub(crate) pool: vk::CommandPool,
    pub(crate) scratch: Buffer,
    pub(crate) can_stamp: bool,
    name: String,
    steps: Vec<(Step, usize)>,
    submits: Vec<Submit>,
    /// How many of the steps and of the submits have been waited for.
    settled: (usize, usize),
    fences: Vec<vk::Fence>,
    fence_objects: Objects,
}

impl<'a> Queue<'a> {
    pub(crate) fn new(rig: &'a Rig, handle: vk::Queue, family: u32, name: &str) -> Result<Self> {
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
            fence_objects: Objects::new(&rig.device),
            rig,
            handle,
        })
    }

    pub(crate) fn primary(&self, name: &str) -> Result<Commands<'a>> {
        Commands::new(self, vk::CommandBufferLevel::PRIMARY, name)
    }

    pub(crate) fn secondary(&self, name: &str) -> Result<Commands<'a>> {
        Commands::new(self, vk::CommandBufferLevel::SECONDARY, name)
    }

    /// A primary buffer, recorded with no usage flags.
    pub(crate) fn recorded(
        &self,
        name: &str,
        record: impl for<'c> FnOnce(&'c mut Commands<'a>) -> &'c mut Commands<'a>,
    ) -> Result<Commands<'a>> {
        self.primary(name)?.recorded(Default::default(), record)
    }

    /// A primary buffer with work before, inside and after one label, `NAME label`.
    pub(crate) fn labelled(&self, name: &str) -> Result<Commands<'a>> {
        self.recorded(name, |c| c.work().section(&format!("{name} label")).work())
    }

    /// Submits the buffers as one batch, with a fence.
    pub(crate) fn submit(&mut self, buffers: &[&Commands]) -> Result<()> {
        let handles = Commands::handles(buffers);
        self.submit_batches(
            buffers,
            &[vk::SubmitInfo::default().command_buffers(&handles)],
        )
    }

    pub(crate) fn submit_and_wait(&mut self, buffers: &[&Commands]) -> Result<()> {
        self.submit(buffers)?;
        self.wait()
    }

    /// Submits batches that hold `buffers` in this order, with a fence.
    pub(crate) fn submit_batches(
        &mut self,
        buffers: &[&Commands],
        batches: &[vk::SubmitInfo],
    ) -> Result<()> {
        let (device, queue, fence) = (&self.rig.device, self.handle, self.fence()?);
        self.submit_by(buffers, || {
            vulkan!(device.queue_submit(queue, batches, fence))
        })
    }

    /// A fence that must be submitted before the next [`Queue::wait`], which waits for it.
    pub(crate) fn fence(&mut self) -> Result<vk::Fence> {
        let fence = self.fence_objects.fence(Default::default())?;
        self.fences.push(fence);
        Ok(fence)
    }

    /// Notes that `call` submits `buffers` in this order.
    pub(crate) fn submit_by(
        &mut self,
        buffers: &[&Commands],
        call: impl FnOnce() -> VkResult<()>,
    ) -> Result<()> {
        let entry_ns = monotonic_ns();
        call()?;
        let return_ns = monotonic_ns();
        let (steps, index) = (buffers.iter().flat_map(|c| c.steps()), self.submits.len());
        self.steps.extend(steps.map(|step| (step, index)));
        self.submits.push(Submit {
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
            Step::Open(Kind::QueueLabel, name.into()),
            self.submits.len(),
        ));
        submit(self)?;
        vulkan!(debug_utils.queue_end_debug_utils_label(self.handle));
        (self.steps).push((Step::Close(Kind::QueueLabel), self.submits.len() - 1));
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
            if let Step::Stamp(query) = *step
                && read.insert(query)
            {
                let (pool, mut time) = (self.rig.truth_pool, [0]);
                let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
                vulkan!(device.get_query_pool_results(pool, query, &mut time, flags))?;
                *step = Step::Time(time[0]);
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

//! The layer's own command buffers, queries and result space for one submit call.

use std::collections::VecDeque;
use std::mem;

use ash::prelude::VkResult;
use ash::vk::{self, Handle};
use zerocopy::IntoBytes;

use super::plan::{PlannedCommand, SubmitPlan};
use super::results::{ResultBuffer, TICK_SIZE};
use crate::device::queries::{CHUNK_LEN, QueryChunk, QueryRange};
use crate::device::{FamilyTiming, LayerDevice};

/// A game that reuses its command buffers repeats a few plans. This many spare sets keep their
/// recorded commands, so that such a plan needs no recording.
const KEPT_AS_RECORDED: usize = 8;
const MAX_SPARE: usize = 64;
/// A spare resource set keeps result space for at most this many ticks.
const MAX_SPARE_TICKS: usize = 4096;
const EXHAUSTED: vk::Result = vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;

/// The *resource set* of one submit call. It is reused once that submit has finished.
#[derive(Default)]
pub(super) struct SubmitResources {
    pub(super) buffers: Vec<vk::CommandBuffer>,
    /// The commands that are recorded in `buffers`.
    commands: Vec<PlannedCommand>,
    /// The queries for the timestamps that the layer's own buffers take.
    chunks: Vec<QueryChunk>,
    ticks: std::ops::Range<u32>,
}

impl SubmitResources {
    fn brackets(&self, count: u32) -> impl Iterator<Item = QueryRange> {
        let starts = (0..count).step_by(CHUNK_LEN as usize);
        starts
            .zip(&self.chunks)
            .map(move |(start, chunk)| QueryRange {
                count: (count - start).min(CHUNK_LEN),
                ..chunk.range
            })
    }
}

/// Makes and recycles a queue's [`SubmitResources`]. Its user holds the queue's lock, which also
/// gives the exclusive use that Vulkan requires for the command pool.
pub(super) struct SubmitResourcePool {
    family_index: u32,
    pool: vk::CommandPool,
    results: Option<ResultBuffer>,
    spare: VecDeque<SubmitResources>,
}

impl SubmitResourcePool {
    pub(super) fn new(family_index: u32) -> Self {
        Self {
            family_index,
            pool: vk::CommandPool::null(),
            results: None,
            spare: VecDeque::new(),
        }
    }

    fn family(&self, device: &LayerDevice) -> FamilyTiming {
        device.family(self.family_index)
    }

    /// Resources with the plan's commands recorded. `None` if queries, memory or command buffers
    /// have run out.
    pub(super) fn prepare(
        &mut self,
        device: &LayerDevice,
        plan: &SubmitPlan,
    ) -> Option<SubmitResources> {
        let recorded = self
            .spare
            .iter()
            .position(|resources| resources.commands == plan.commands);
        let reusable = recorded.or((self.spare.len() >= KEPT_AS_RECORDED).then_some(0));
        let mut resources = reusable
            .and_then(|index| self.spare.remove(index))
            .unwrap_or_default();
        if recorded.is_none() {
            resources.commands.clear();
            if self
                .equip(device, &mut resources, plan)
                .and_then(|()| self.record(device, &resources, plan))
                .is_err()
            {
                self.discard(device, resources);
                return None;
            }
            resources.commands.extend_from_slice(&plan.commands);
        }
        if let Some(reset) = device.reset_queries.filter(|_| !self.family(device).copies) {
            for range in resources.brackets(plan.brackets) {
                // SAFETY: the feature is on, and the resource set's last submit has finished.
                unsafe { reset(device.vk.handle(), range.pool, range.first, range.count) };
            }
        }
        Some(resources)
    }

    fn equip(
        &mut self,
        device: &LayerDevice,
        resources: &mut SubmitResources,
        plan: &SubmitPlan,
    ) -> VkResult<()> {
        let chunks = plan.brackets.div_ceil(CHUNK_LEN) as usize;
        resources.chunks.truncate(chunks);
        while resources.chunks.len() < chunks {
            resources
                .chunks
                .push(device.queries.take(&device.vk).ok_or(EXHAUSTED)?);
        }
        let ticks = plan.stamps + plan.brackets;
        if self.family(device).copies && ticks as usize > resources.ticks.len() {
            if self.results.is_none() {
                self.results = ResultBuffer::new(device);
            }
            let space = &mut self.results.as_mut().ok_or(EXHAUSTED)?.space;
            space.give_back(mem::take(&mut resources.ticks));
            resources.ticks = space.take(ticks).ok_or(EXHAUSTED)?;
        }
        let missing = plan
            .insertions
            .len()
            .saturating_sub(resources.buffers.len());
        if missing > 0 {
            resources
                .buffers
                .extend(self.allocate(device, missing as u32)?);
        }
        Ok(())
    }

    fn allocate(&mut self, device: &LayerDevice, count: u32) -> VkResult<Vec<vk::CommandBuffer>> {
        let set_loader_data = device.set_loader_data.ok_or(EXHAUSTED)?;
        if self.pool.is_null() {
            let info = vk::CommandPoolCreateInfo::default()
                .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
                .queue_family_index(self.family_index);
            // SAFETY: the device has a queue of this family.
            self.pool = unsafe { device.vk.create_command_pool(&info, None) }?;
        }
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(self.pool)
            .command_buffer_count(count);
        // SAFETY: the pool is this queue's own.
        let buffers = unsafe { device.vk.allocate_command_buffers(&info) }?;
        for buffer in &buffers {
            // SAFETY: these buffers missed the loader's trampoline, so they need this call.
            unsafe { set_loader_data(device.vk.handle(), buffer.as_raw() as _) }.result()?;
        }
        Ok(buffers)
    }

    fn record(
        &self,
        device: &LayerDevice,
        resources: &SubmitResources,
        plan: &SubmitPlan,
    ) -> VkResult<()> {
        let mut writer = PlanRecorder {
            device,
            resources,
            results: self.results.as_ref().map(|results| results.buffer),
            brackets: plan.brackets,
            bracketed: 0,
            copied: resources.ticks.start,
        };
        let insertions = plan
            .commands
            .split(|command| *command == PlannedCommand::NextBuffer)
            .skip(1);
        for (commands, &buffer) in insertions.zip(&resources.buffers) {
            // SAFETY: the buffer is not pending, and the resource set is equipped for the plan.
            unsafe {
                device
                    .vk
                    .begin_command_buffer(buffer, &Default::default())?;
                commands
                    .iter()
                    .for_each(|&command| writer.write(buffer, command));
                device.vk.end_command_buffer(buffer)?;
            }
        }
        Ok(())
    }

    /// Appends a submit's ticks to `out`.
    ///
    /// # Safety
    /// The resource set's submit must have finished.
    pub(super) unsafe fn read(
        &self,
        device: &LayerDevice,
        resources: &SubmitResources,
        count: u32,
        out: &mut Vec<u8>,
    ) -> VkResult<()> {
        if let Some(results) = &self.results {
            // SAFETY: the caller's promise.
            out.extend_from_slice(unsafe {
                results.read(resources.ticks.start..resources.ticks.start + count)
            });
            return Ok(());
        }
        for range in resources.brackets(count) {
            let ticks = &mut [0u64; CHUNK_LEN as usize][..range.count as usize];
            let flags = vk::QueryResultFlags::TYPE_64;
            // SAFETY: the queries were reset and then written.
            unsafe {
                device
                    .vk
                    .get_query_pool_results(range.pool, range.first, ticks, flags)
            }?;
            out.extend_from_slice(ticks.as_bytes());
        }
        Ok(())
    }

    /// Takes back a resource set that is not pending.
    pub(super) fn put_back(&mut self, device: &LayerDevice, resources: SubmitResources) {
        if resources.ticks.len() > MAX_SPARE_TICKS || self.spare.len() >= MAX_SPARE {
            return self.discard(device, resources);
        }
        self.spare.push_back(resources);
    }

    /// Frees the space that spare resource sets hold. Returns whether there were any.
    pub(super) fn discard_spare(&mut self, device: &LayerDevice) -> bool {
        let spare = mem::take(&mut self.spare);
        let any = !spare.is_empty();
        spare
            .into_iter()
            .for_each(|resources| self.discard(device, resources));
        any
    }

    fn discard(&mut self, device: &LayerDevice, resources: SubmitResources) {
        if let Some(results) = &mut self.results {
            results.space.give_back(resources.ticks);
        }
        if !resources.buffers.is_empty() {
            // SAFETY: the buffers are from this pool and not pending.
            unsafe {
                device
                    .vk
                    .free_command_buffers(self.pool, &resources.buffers)
            };
        }
    }

    /// # Safety
    /// The queue must be idle, and nothing may use this afterwards.
    pub(super) unsafe fn destroy(&mut self, device: &LayerDevice) {
        // SAFETY: the caller's promise.
        unsafe {
            if !self.pool.is_null() {
                device.vk.destroy_command_pool(self.pool, None);
            }
            if let Some(results) = self.results.take() {
                results.destroy(device);
            }
        }
    }
}

/// Records a plan's commands.
struct PlanRecorder<'a> {
    device: &'a LayerDevice,
    resources: &'a SubmitResources,
    /// `None` where the host resets and reads the queries.
    results: Option<vk::Buffer>,
    brackets: u32,
    bracketed: u32,
    copied: u32,
}

impl PlanRecorder<'_> {
    /// # Safety
    /// `buffer` must be recording, and the resource set equipped for the plan that `command` is from.
    unsafe fn write(&mut self, buffer: vk::CommandBuffer, command: PlannedCommand) {
        let (vk, resources) = (&self.device.vk, self.resources);
        // SAFETY: the caller's promise. A copy may wait, since the plan copies only queries that
        // earlier commands of the same submit write.
        unsafe {
            match (command, self.results) {
                (PlannedCommand::Reset(range), _) => {
                    vk.cmd_reset_query_pool(buffer, range.pool, range.first, range.count);
                }
                (PlannedCommand::Bracket, _) => {
                    let chunk = resources.chunks[(self.bracketed / CHUNK_LEN) as usize].range;
                    let first = chunk.first + self.bracketed % CHUNK_LEN;
                    self.device
                        .write_timestamp(buffer, QueryRange { first, ..chunk });
                    self.bracketed += 1;
                }
                (PlannedCommand::Copy(QueryRange { pool, first, count }), Some(results)) => {
                    let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
                    let offset = u64::from(self.copied) * TICK_SIZE;
                    vk.cmd_copy_query_pool_results(
                        buffer, pool, first, count, results, offset, TICK_SIZE, flags,
                    );
                    self.copied += count;
                }
                (PlannedCommand::ResetBrackets, Some(_)) => {
                    resources
                        .brackets(self.brackets)
                        .for_each(|it| self.write(buffer, PlannedCommand::Reset(it)));
                }
                (PlannedCommand::Finish, Some(_)) => {
                    resources
                        .brackets(self.brackets)
                        .for_each(|it| self.write(buffer, PlannedCommand::Copy(it)));
                    let barrier = vk::MemoryBarrier::default()
                        .src_access_mask(vk::AccessFlags::TRANSFER_WRITE)
                        .dst_access_mask(vk::AccessFlags::HOST_READ);
                    let (from, to) = (
                        vk::PipelineStageFlags::TRANSFER,
                        vk::PipelineStageFlags::HOST,
                    );
                    vk.cmd_pipeline_barrier(
                        buffer,
                        from,
                        to,
                        Default::default(),
                        &[barrier],
                        &[],
                        &[],
                    );
                }
                (PlannedCommand::NextBuffer, _) | (_, None) => {}
            }
        }
    }
}

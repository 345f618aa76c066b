//! The layer's own command buffers, queries and result space for one submit call.

use std::collections::VecDeque;
use std::mem;

use ash::prelude::VkResult;
use ash::vk::{self, Handle};
use zerocopy::IntoBytes;

use super::plan::{Command, Plan};
use super::results::{Results, TICK_SIZE};
use crate::device::queries::{CHUNK_LEN, Chunk, Range};
use crate::device::{Device, Family};

/// A game that reuses its command buffers repeats a few plans. This many spare sets keep their
/// recorded commands, so that such a plan needs no recording.
const KEPT_AS_RECORDED: usize = 8;
const MAX_SPARE: usize = 64;
/// A spare kit keeps result space for at most this many ticks.
const MAX_SPARE_TICKS: usize = 4096;
const EXHAUSTED: vk::Result = vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;

#[derive(Default)]
pub(super) struct Kit {
    pub(super) buffers: Vec<vk::CommandBuffer>,
    /// The commands that are recorded in `buffers`.
    commands: Vec<Command>,
    /// The queries for the timestamps that the layer's own buffers take.
    chunks: Vec<Chunk>,
    ticks: std::ops::Range<u32>,
}

impl Kit {
    fn brackets(&self, count: u32) -> impl Iterator<Item = Range> {
        let starts = (0..count).step_by(CHUNK_LEN as usize);
        starts.zip(&self.chunks).map(move |(start, chunk)| Range {
            count: (count - start).min(CHUNK_LEN),
            ..chunk.range
        })
    }
}

/// Makes and recycles a queue's [`Kit`]s. Its user holds the queue's lock, which also gives the
/// exclusive use that Vulkan requires for the command pool.
pub(super) struct Workshop {
    family_index: u32,
    pool: vk::CommandPool,
    results: Option<Results>,
    spare: VecDeque<Kit>,
}

impl Workshop {
    pub(super) fn new(family_index: u32) -> Self {
        Self {
            family_index,
            pool: vk::CommandPool::null(),
            results: None,
            spare: VecDeque::new(),
        }
    }

    fn family(&self, device: &Device) -> Family {
        device.family(self.family_index)
    }

    /// Resources with the plan's commands recorded. `None` if queries, memory or command buffers
    /// have run out.
    pub(super) fn prepare(&mut self, device: &Device, plan: &Plan) -> Option<Kit> {
        let recorded = self
            .spare
            .iter()
            .position(|kit| kit.commands == plan.commands);
        let reusable = recorded.or((self.spare.len() >= KEPT_AS_RECORDED).then_some(0));
        let mut kit = reusable
            .and_then(|index| self.spare.remove(index))
            .unwrap_or_default();
        if recorded.is_none() {
            kit.commands.clear();
            if self
                .equip(device, &mut kit, plan)
                .and_then(|()| self.record(device, &kit, plan))
                .is_err()
            {
                self.discard(device, kit);
                return None;
            }
            kit.commands.extend_from_slice(&plan.commands);
        }
        if let Some(reset) = device.reset_queries.filter(|_| !self.family(device).copies) {
            for range in kit.brackets(plan.brackets) {
                // SAFETY: the feature is on, and the kit's last submit has finished.
                unsafe { reset(device.vk.handle(), range.pool, range.first, range.count) };
            }
        }
        Some(kit)
    }

    fn equip(&mut self, device: &Device, kit: &mut Kit, plan: &Plan) -> VkResult<()> {
        let chunks = plan.brackets.div_ceil(CHUNK_LEN) as usize;
        kit.chunks.truncate(chunks);
        while kit.chunks.len() < chunks {
            kit.chunks
                .push(device.queries.take(&device.vk).ok_or(EXHAUSTED)?);
        }
        let ticks = plan.stamps + plan.brackets;
        if self.family(device).copies && ticks as usize > kit.ticks.len() {
            if self.results.is_none() {
                self.results = Results::new(device);
            }
            let space = &mut self.results.as_mut().ok_or(EXHAUSTED)?.space;
            space.give_back(mem::take(&mut kit.ticks));
            kit.ticks = space.take(ticks).ok_or(EXHAUSTED)?;
        }
        let missing = plan.joints.len().saturating_sub(kit.buffers.len());
        if missing > 0 {
            kit.buffers.extend(self.allocate(device, missing as u32)?);
        }
        Ok(())
    }

    fn allocate(&mut self, device: &Device, count: u32) -> VkResult<Vec<vk::CommandBuffer>> {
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

    fn record(&self, device: &Device, kit: &Kit, plan: &Plan) -> VkResult<()> {
        let mut writer = Writer {
            device,
            kit,
            results: self.results.as_ref().map(|results| results.buffer),
            brackets: plan.brackets,
            bracketed: 0,
            copied: kit.ticks.start,
        };
        let joints = plan
            .commands
            .split(|command| *command == Command::Joint)
            .skip(1);
        for (commands, &buffer) in joints.zip(&kit.buffers) {
            // SAFETY: the buffer is not pending, and the kit is equipped for the plan.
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
    /// The kit's submit must have finished.
    pub(super) unsafe fn read(
        &self,
        device: &Device,
        kit: &Kit,
        count: u32,
        out: &mut Vec<u8>,
    ) -> VkResult<()> {
        if let Some(results) = &self.results {
            // SAFETY: the caller's promise.
            out.extend_from_slice(unsafe {
                results.read(kit.ticks.start..kit.ticks.start + count)
            });
            return Ok(());
        }
        for range in kit.brackets(count) {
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

    /// Takes back a kit that is not pending.
    pub(super) fn put_back(&mut self, device: &Device, kit: Kit) {
        if kit.ticks.len() > MAX_SPARE_TICKS || self.spare.len() >= MAX_SPARE {
            return self.discard(device, kit);
        }
        self.spare.push_back(kit);
    }

    /// Frees the space that spare kits hold. Returns whether there were any.
    pub(super) fn discard_spare(&mut self, device: &Device) -> bool {
        let spare = mem::take(&mut self.spare);
        let any = !spare.is_empty();
        spare.into_iter().for_each(|kit| self.discard(device, kit));
        any
    }

    fn discard(&mut self, device: &Device, kit: Kit) {
        if let Some(results) = &mut self.results {
            results.space.give_back(kit.ticks);
        }
        if !kit.buffers.is_empty() {
            // SAFETY: the buffers are from this pool and not pending.
            unsafe { device.vk.free_command_buffers(self.pool, &kit.buffers) };
        }
    }

    /// # Safety
    /// The queue must be idle, and nothing may use this afterwards.
    pub(super) unsafe fn destroy(&mut self, device: &Device) {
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
struct Writer<'a> {
    device: &'a Device,
    kit: &'a Kit,
    /// `None` where the host resets and reads the queries.
    results: Option<vk::Buffer>,
    brackets: u32,
    bracketed: u32,
    copied: u32,
}

impl Writer<'_> {
    /// # Safety
    /// `buffer` must be recording, and the kit equipped for the plan that `command` is from.
    unsafe fn write(&mut self, buffer: vk::CommandBuffer, command: Command) {
        let (vk, kit) = (&self.device.vk, self.kit);
        // SAFETY: the caller's promise. A copy may wait, since the plan copies only queries that
        // earlier commands of the same submit write.
        unsafe {
            match (command, self.results) {
                (Command::Reset(range), _) => {
                    vk.cmd_reset_query_pool(buffer, range.pool, range.first, range.count);
                }
                (Command::Bracket, _) => {
                    let chunk = kit.chunks[(self.bracketed / CHUNK_LEN) as usize].range;
                    let first = chunk.first + self.bracketed % CHUNK_LEN;
                    self.device
                        .write_timestamp(buffer, Range { first, ..chunk });
                    self.bracketed += 1;
                }
                (Command::Copy(Range { pool, first, count }), Some(results)) => {
                    let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
                    let offset = u64::from(self.copied) * TICK_SIZE;
                    vk.cmd_copy_query_pool_results(
                        buffer, pool, first, count, results, offset, TICK_SIZE, flags,
                    );
                    self.copied += count;
                }
                (Command::ResetBrackets, Some(_)) => {
                    kit.brackets(self.brackets)
                        .for_each(|it| self.write(buffer, Command::Reset(it)));
                }
                (Command::Finish, Some(_)) => {
                    kit.brackets(self.brackets)
                        .for_each(|it| self.write(buffer, Command::Copy(it)));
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
                (Command::Joint, _) | (_, None) => {}
            }
        }
    }
}

//! A command buffer that remembers what was recorded into it.

use std::ffi::CString;

use anyhow::Result;
use ash::vk;
use orbit_samples::{Buffer, Device, full_barrier, vulkan};

use crate::expected::{Kind, Step};
use crate::queue::Queue;
use crate::rig::{Rig, STAMPS_PER_BUFFER};

pub(crate) struct Commands<'a> {
    pub(crate) handle: vk::CommandBuffer,
    pub(crate) can_stamp: bool,
    rig: &'a Rig<'a>,
    name: String,
    scratch: Buffer,
    first_query: u32,
    stamps: u32,
    steps: Vec<Step>,
}

impl<'a> Commands<'a> {
    pub(crate) fn new(
        queue: &Queue<'a>,
        level: vk::CommandBufferLevel,
        name: &str,
    ) -> Result<Self> {
        let rig = queue.rig;
        let handle = rig.device.command_buffer(queue.pool, level)?;
        rig.name(handle, name)?;
        Ok(Self {
            handle,
            can_stamp: queue.can_stamp,
            rig,
            name: name.into(),
            scratch: queue.scratch,
            first_query: rig.reserve_queries(),
            stamps: 0,
            steps: Vec::new(),
        })
    }

    pub(crate) fn handles(buffers: &[&Commands]) -> Vec<vk::CommandBuffer> {
        buffers.iter().map(|buffer| buffer.handle).collect()
    }

    /// What one execution does.
    pub(crate) fn steps(&self) -> impl Iterator<Item = Step> {
        let open = [Step::Open(Kind::CommandBuffer, self.name.clone())];
        let steps = open.into_iter().chain(self.steps.iter().cloned());
        steps.chain([Step::Close(Kind::CommandBuffer)])
    }

    pub(crate) fn recorded(
        mut self,
        flags: vk::CommandBufferUsageFlags,
        record: impl FnOnce(&mut Self) -> &mut Self,
    ) -> Result<Self> {
        self.record(flags, record)?;
        Ok(self)
    }

    /// Replaces the recording. A secondary buffer is for use outside render passes.
    pub(crate) fn record(
        &mut self,
        flags: vk::CommandBufferUsageFlags,
        record: impl FnOnce(&mut Self) -> &mut Self,
    ) -> Result<()> {
        let nothing = vk::CommandBufferInheritanceInfo::default();
        let info = vk::CommandBufferBeginInfo::default().flags(flags);
        self.record_with(&info.inheritance_info(&nothing), record)
    }

    pub(crate) fn record_with(
        &mut self,
        info: &vk::CommandBufferBeginInfo,
        record: impl FnOnce(&mut Self) -> &mut Self,
    ) -> Result<()> {
        (self.stamps, self.steps) = Default::default();
        vulkan!(self.rig.device.begin_command_buffer(self.handle, info))?;
        record(self);
        Ok(vulkan!(self.rig.device.end_command_buffer(self.handle))?)
    }

    /// Records anything that no span comes of.
    pub(crate) fn raw(&mut self, record: impl FnOnce(&Device, vk::CommandBuffer)) -> &mut Self {
        record(&self.rig.device, self.handle);
        self
    }

    pub(crate) fn note(&mut self, step: Step) -> &mut Self {
        self.steps.push(step);
        self
    }

    /// A timestamp of the program's own between two barriers. Not for use inside a render pass.
    pub(crate) fn stamp(&mut self) -> &mut Self {
        self.raw(full_barrier);
        if !self.can_stamp {
            return self;
        }
        assert!(self.stamps < STAMPS_PER_BUFFER, "too many timestamps");
        let (device, pool) = (&self.rig.device, self.rig.truth_pool);
        let (query, bottom) = (
            self.first_query + self.stamps,
            vk::PipelineStageFlags::BOTTOM_OF_PIPE,
        );
        self.stamps += 1;
        vulkan!(device.cmd_reset_query_pool(self.handle, pool, query, 1));
        vulkan!(device.cmd_write_timestamp(self.handle, bottom, pool, query));
        self.note(Step::Stamp(query)).raw(full_barrier)
    }

    /// Work that takes a while, between two timestamps. Not for use inside a render pass.
    pub(crate) fn work(&mut self) -> &mut Self {
        let Buffer { handle, size, .. } = self.scratch;
        self.stamp()
            .raw(|device, commands| vulkan!(device.cmd_fill_buffer(commands, handle, 0, size, 7)))
            .stamp()
    }

    /// A label around one piece of work.
    pub(crate) fn section(&mut self, name: &str) -> &mut Self {
        self.begin(name).work().end()
    }

    pub(crate) fn begin(&mut self, name: &str) -> &mut Self {
        let text = CString::new(name).expect("a name without a zero byte");
        if let Some(markers) = &self.rig.debug_marker {
            let marker = vk::DebugMarkerMarkerInfoEXT::default().marker_name(&text);
            vulkan!(markers.cmd_debug_marker_begin(self.handle, &marker));
        } else if let Some(debug_utils) = &self.rig.device.debug_utils {
            let label = vk::DebugUtilsLabelEXT::default().label_name(&text);
            vulkan!(debug_utils.cmd_begin_debug_utils_label(self.handle, &label));
        } else {
            return self;
        }
        self.note(Step::Open(Kind::Marker, name.into()))
    }

    pub(crate) fn end(&mut self) -> &mut Self {
        if let Some(markers) = &self.rig.debug_marker {
            vulkan!(markers.cmd_debug_marker_end(self.handle));
        } else if let Some(debug_utils) = &self.rig.device.debug_utils {
            vulkan!(debug_utils.cmd_end_debug_utils_label(self.handle));
        }
        self.note(Step::Close(Kind::Marker))
    }

    /// A label that marks a point, and so makes no span.
    pub(crate) fn insert(&mut self) -> &mut Self {
        if let Some(markers) = &self.rig.debug_marker {
            let marker = vk::DebugMarkerMarkerInfoEXT::default().marker_name(c"point");
            vulkan!(markers.cmd_debug_marker_insert(self.handle, &marker));
        } else if let Some(debug_utils) = &self.rig.device.debug_utils {
            let label = vk::DebugUtilsLabelEXT::default().label_name(c"point");
            vulkan!(debug_utils.cmd_insert_debug_utils_label(self.handle, &label));
        }
        self
    }

    pub(crate) fn execute(&mut self, secondaries: &[&Commands]) -> &mut Self {
        let handles = Self::handles(secondaries);
        (self.steps).extend(secondaries.iter().flat_map(|secondary| secondary.steps()));
        self.raw(|device, commands| vulkan!(device.cmd_execute_commands(commands, &handles)))
    }

    pub(crate) fn repeat(
        &mut self,
        times: u32,
        record: impl Fn(&mut Self) -> &mut Self,
    ) -> &mut Self {
        (0..times).fold(self, |commands, _| record(commands))
    }
}

//! A command buffer that remembers what was recorded into it.

use std::ffi::CString;

use anyhow::Result;
use ash::vk;
use orbit_samples::{MappedBuffer, SampleDevice, full_barrier, vulkan};

use crate::device::{CaseDevice, STAMPS_PER_BUFFER};
use crate::expected::{ExpectedKind, QueueStep};

pub(crate) struct LoggingCommandBuffer<'a> {
    pub(crate) handle: vk::CommandBuffer,
    pub(crate) can_stamp: bool,
    rig: &'a CaseDevice<'a>,
    name: String,
    scratch: MappedBuffer,
    first_query: u32,
    stamps: u32,
    steps: Vec<QueueStep>,
}

impl<'a> LoggingCommandBuffer<'a> {
    /// `scratch` is what its work writes to. `can_stamp` says whether its queue has timestamps.
    pub(crate) fn new(
        rig: &'a CaseDevice<'a>,
        handle: vk::CommandBuffer,
        name: &str,
        scratch: MappedBuffer,
        can_stamp: bool,
    ) -> Result<Self> {
        rig.name(handle, name)?;
        Ok(Self {
            handle,
            can_stamp,
            rig,
            name: name.into(),
            scratch,
            first_query: rig.reserve_queries(),
            stamps: 0,
            steps: Vec::new(),
        })
    }

    pub(crate) fn handles(buffers: &[&LoggingCommandBuffer]) -> Vec<vk::CommandBuffer> {
        buffers.iter().map(|buffer| buffer.handle).collect()
    }

    /// What one execution does.
    pub(crate) fn steps(&self) -> impl Iterator<Item = QueueStep> {
        let open = [QueueStep::Open(
            ExpectedKind::CommandBuffer,
            self.name.clone(),
        )];
        let steps = open.into_iter().chain(self.steps.iter().cloned());
        steps.chain([QueueStep::Close(ExpectedKind::CommandBuffer)])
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

    /// Records commands for which the log expects no span.
    pub(crate) fn raw(
        &mut self,
        record: impl FnOnce(&SampleDevice, vk::CommandBuffer),
    ) -> &mut Self {
        record(&self.rig.device, self.handle);
        self
    }

    pub(crate) fn note(&mut self, step: QueueStep) -> &mut Self {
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
        self.note(QueueStep::Stamp(query)).raw(full_barrier)
    }

    /// Work that takes a while, between two timestamps. Not for use inside a render pass.
    pub(crate) fn work(&mut self) -> &mut Self {
        let MappedBuffer { handle, size, .. } = self.scratch;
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
        self.note(QueueStep::Open(ExpectedKind::Marker, name.into()))
    }

    pub(crate) fn end(&mut self) -> &mut Self {
        if let Some(markers) = &self.rig.debug_marker {
            vulkan!(markers.cmd_debug_marker_end(self.handle));
        } else if let Some(debug_utils) = &self.rig.device.debug_utils {
            vulkan!(debug_utils.cmd_end_debug_utils_label(self.handle));
        }
        self.note(QueueStep::Close(ExpectedKind::Marker))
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

    pub(crate) fn execute(&mut self, secondaries: &[&LoggingCommandBuffer]) -> &mut Self {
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

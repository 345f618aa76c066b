//! Commands that every sample records.

use std::ffi::CStr;

use ash::vk;

use crate::{SampleDevice, ViewedImage, vulkan};

/// Orders everything before against everything after.
///
/// Debian's lavapipe takes a timestamp at its next flush, and a barrier is such a flush, so work
/// whose time is checked stands between two of these.
pub fn full_barrier(device: &SampleDevice, commands: vk::CommandBuffer) {
    let memory = [vk::MemoryBarrier::default()
        .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
        .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE)];
    let (all, flags) = (vk::PipelineStageFlags::ALL_COMMANDS, Default::default());
    vulkan!(device.cmd_pipeline_barrier(commands, all, all, flags, &memory, &[], &[]));
}

impl ViewedImage {
    /// Changes the layout of a colour image, after all earlier work and before all later work.
    pub fn change_layout(
        &self,
        device: &SampleDevice,
        commands: vk::CommandBuffer,
        from: vk::ImageLayout,
        to: vk::ImageLayout,
    ) {
        let range = vk::ImageSubresourceRange::default()
            .aspect_mask(vk::ImageAspectFlags::COLOR)
            .level_count(1)
            .layer_count(vk::REMAINING_ARRAY_LAYERS);
        let images = [vk::ImageMemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
            .dst_access_mask(vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE)
            .old_layout(from)
            .new_layout(to)
            .image(self.handle)
            .subresource_range(range)];
        let (all, flags) = (vk::PipelineStageFlags::ALL_COMMANDS, Default::default());
        vulkan!(device.cmd_pipeline_barrier(commands, all, all, flags, &[], &[], &images));
    }
}

/// A debug label that ends when dropped. It does nothing on a device without labels.
pub struct DebugLabel<'a> {
    device: &'a SampleDevice,
    commands: vk::CommandBuffer,
}

impl<'a> DebugLabel<'a> {
    pub fn begin(
        device: &'a SampleDevice,
        commands: vk::CommandBuffer,
        name: &CStr,
        rgb: u32,
    ) -> Self {
        if let Some(debug_utils) = &device.debug_utils {
            let [_, red, green, blue] = rgb.to_be_bytes().map(|byte| f32::from(byte) / 255.0);
            let label = vk::DebugUtilsLabelEXT::default()
                .label_name(name)
                .color([red, green, blue, 1.0]);
            vulkan!(debug_utils.cmd_begin_debug_utils_label(commands, &label));
        }
        Self { device, commands }
    }
}

impl Drop for DebugLabel<'_> {
    fn drop(&mut self) {
        if let Some(debug_utils) = &self.device.debug_utils {
            vulkan!(debug_utils.cmd_end_debug_utils_label(self.commands));
        }
    }
}

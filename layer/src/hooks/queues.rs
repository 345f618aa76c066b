//! The hooks that fetch, label and submit to a queue.

use ash::vk;
use orbit_shared_mem::vulkan::{GpuStep, VulkanFunction};

use super::labels;
use crate::ffi::array;
use crate::queue::{self, SubmitBatch};
use crate::registry::DeviceState;

pub(super) unsafe extern "system" fn get<const C: usize>(
    handle: vk::Device,
    family: u32,
    index: u32,
    queue: *mut vk::Queue,
) {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    down!(device, C(handle, family, index, queue));
    // SAFETY: the call has filled in the handle.
    device.remember_queue((family, Default::default(), index), unsafe { *queue });
}

pub(super) unsafe extern "system" fn get2<const C: usize>(
    handle: vk::Device,
    info: &vk::DeviceQueueInfo2,
    queue: *mut vk::Queue,
) {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    down!(device, C(handle, info, queue));
    let identity = (info.queue_family_index, info.flags, info.queue_index);
    // SAFETY: the call has filled in the handle.
    device.remember_queue(identity, unsafe { *queue });
}

/// # Safety
/// The arguments must be valid for the submit function that `C` stands for.
unsafe fn submit_batches<B: SubmitBatch, const C: usize>(
    function: VulkanFunction,
    queue: vk::Queue,
    count: u32,
    batches: *const B,
    fence: vk::Fence,
) -> vk::Result {
    // SAFETY: the caller's promise.
    let (device, batches) = unsafe { (DeviceState::of(queue), array(batches, count)) };
    let down = |batches: &[B], fence: vk::Fence| down!(device, C(queue, batches.len() as u32, batches.as_ptr(), fence) -> vk::Result);
    // SAFETY: the caller's promise.
    unsafe { queue::submit(device, device.queue(queue), function, batches, fence, down) }
}

pub(super) unsafe extern "system" fn submit<const C: usize>(
    queue: vk::Queue,
    count: u32,
    batches: *const vk::SubmitInfo,
    fence: vk::Fence,
) -> vk::Result {
    // SAFETY: the game's own arguments.
    unsafe { submit_batches::<_, C>(VulkanFunction::QueueSubmit, queue, count, batches, fence) }
}

pub(super) unsafe extern "system" fn submit2<const C: usize>(
    queue: vk::Queue,
    count: u32,
    batches: *const vk::SubmitInfo2,
    fence: vk::Fence,
) -> vk::Result {
    // SAFETY: the game's own arguments.
    unsafe { submit_batches::<_, C>(VulkanFunction::QueueSubmit2, queue, count, batches, fence) }
}

pub(super) unsafe extern "system" fn begin_label<const C: usize>(
    handle: vk::Queue,
    label: Option<&vk::DebugUtilsLabelEXT>,
) {
    // SAFETY: the queue is live, and the label is valid during the call.
    let (device, (color, name)) = unsafe { (DeviceState::of(handle), labels::read(label)) };
    if let Some(queue) = device.queue(handle) {
        device.guard(|| queue.label(device, GpuStep::QueueLabelBegin(color, name)));
    }
    down!(device, C(handle, label))
}

pub(super) unsafe extern "system" fn end_label<const C: usize>(handle: vk::Queue) {
    // SAFETY: the queue is live.
    let device = unsafe { DeviceState::of(handle) };
    if let Some(queue) = device.queue(handle) {
        device.guard(|| queue.label(device, GpuStep::QueueLabelEnd));
    }
    down!(device, C(handle))
}

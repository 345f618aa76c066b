//! Device memory: the calls, and how much is in use.

use std::sync::atomic::Ordering::Relaxed;

use ash::vk;
use orbit_shared_mem::vulkan::VulkanFunction;

use super::timed::timed_hooks;
use crate::device::LayerDevice;
use crate::device::allocations::{Allocations, DEVICE_LOCAL, HOST, publish};
use crate::ffi::Opaque;
use crate::process::lock;
use crate::registry::DeviceState;
use crate::timer::CallTimer;

/// Changes a device's allocations, and publishes the totals before another thread changes them.
fn update<R>(device: &LayerDevice, change: impl FnOnce(&mut Allocations) -> R) -> R {
    let mut allocations = lock(&device.allocations);
    let result = change(&mut allocations);
    if let Some(ring) = device.listener() {
        publish(ring);
    }
    result
}

/// Counts what the game leaked as freed with its device.
pub(super) fn release_all(device: &LayerDevice) {
    update(device, |allocations| {
        for (_, (size, total)) in allocations.drain() {
            total.fetch_sub(size, Relaxed);
        }
    });
}

pub(super) unsafe extern "system" fn allocate<const C: usize>(
    handle: vk::Device,
    info: &vk::MemoryAllocateInfo,
    allocator: Opaque,
    created: *mut vk::DeviceMemory,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let result = CallTimer::start(device, VulkanFunction::AllocateMemory, info.allocation_size)
        .time(|| down!(device, C(handle, info, allocator, created) -> vk::Result));
    device.on_success(result, || {
        let memory = &device.gpu.memory;
        let heap = memory.memory_types[info.memory_type_index as usize].heap_index;
        let flags = memory.memory_heaps[heap as usize].flags;
        let local = flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL);
        let total = if local { &DEVICE_LOCAL } else { &HOST };
        update(device, |allocations| {
            total.fetch_add(info.allocation_size, Relaxed);
            // SAFETY: success has filled in the handle.
            allocations.insert(unsafe { *created }, (info.allocation_size, total));
        });
    })
}

pub(super) unsafe extern "system" fn free<const C: usize>(
    handle: vk::Device,
    memory: vk::DeviceMemory,
    allocator: Opaque,
) {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let release = |allocations: &mut Allocations| {
        let (size, total) = allocations.remove(&memory)?;
        total.fetch_sub(size, Relaxed);
        Some(size)
    };
    let size = device.guard(|| update(device, release)).flatten();
    let _ = CallTimer::start(device, VulkanFunction::FreeMemory, size.unwrap_or(0)).time(|| {
        down!(device, C(handle, memory, allocator));
        vk::Result::SUCCESS
    });
}

/// The bytes that a mapping covers, or 0 if that is not known.
///
/// # Safety
/// The device must be live.
unsafe fn mapped(handle: vk::Device, memory: vk::DeviceMemory, offset: u64, size: u64) -> u64 {
    if size != vk::WHOLE_SIZE {
        return size;
    }
    // SAFETY: the caller's promise.
    let device = unsafe { DeviceState::of(handle) };
    let whole = device.guard(|| Some(lock(&device.allocations).get(&memory)?.0));
    whole.flatten().unwrap_or(0).saturating_sub(offset)
}

timed_hooks! {
    map(handle: vk::Device, memory: vk::DeviceMemory, offset: u64, size: u64, flags: u32, data: Opaque)
        // SAFETY: the device is live.
        => MapMemory, unsafe { mapped(handle, memory, offset, size) };
    map2(handle: vk::Device, info: &vk::MemoryMapInfoKHR, data: Opaque)
        // SAFETY: the device is live.
        => MapMemory2, unsafe { mapped(handle, info.memory, info.offset, info.size) };
    bind_sparse(queue: vk::Queue, count: u32, infos: Opaque, fence: vk::Fence)
        => QueueBindSparse, count;
}

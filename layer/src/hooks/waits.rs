//! Waits for the GPU. Each is linked to the submit that it waited for, and tells the layer, at no
//! cost, that the work is done.

use ash::vk;
use orbit_shared_mem::vulkan::VulkanFunction;
use smallvec::SmallVec;

use crate::device::LayerDevice;
use crate::device::signals::QueueProgress;
use crate::ffi::{Opaque, array};
use crate::process::lock;
use crate::registry::DeviceState;
use crate::timer::CallTimer;

/// The queue and the submit that will signal each of these fences. This must be read before the
/// wait: afterwards, another thread may already have reused a fence for later work.
fn awaited(device: &LayerDevice, fences: &[vk::Fence]) -> SmallVec<[(usize, QueueProgress); 4]> {
    let look_up = || {
        let signals = lock(&device.signals);
        fences
            .iter()
            .filter_map(|fence| signals.fences.get(fence).copied())
            .collect()
    };
    device.guard(look_up).unwrap_or_default()
}

/// Times a wait. If it succeeds, the `awaited` submits have finished, and their results are
/// published.
fn wait(
    device: &DeviceState,
    mut timer: CallTimer,
    awaited: &[(usize, QueueProgress)],
    wait: impl FnOnce() -> vk::Result,
) -> vk::Result {
    timer.call.submit = awaited.iter().map(|it| it.1.work).max().unwrap_or(0);
    device.on_success(timer.time(wait), || reached(device, awaited))
}

fn reached(device: &DeviceState, awaited: &[(usize, QueueProgress)]) {
    for &(queue, progress) in awaited {
        device.queues[queue].reached(progress);
    }
    device.collect();
}

pub(super) unsafe extern "system" fn wait_for_fences<const C: usize>(
    handle: vk::Device,
    count: u32,
    fences: *const vk::Fence,
    all: vk::Bool32,
    timeout: u64,
) -> vk::Result {
    // SAFETY: the device is live, and the array is valid during the call.
    let (device, handles) = unsafe { (DeviceState::of(handle), array(fences, count)) };
    // A wait for any of several fences does not say which one signalled.
    let certain = if all != 0 || count == 1 { handles } else { &[] };
    let timer = CallTimer::start(device, VulkanFunction::WaitForFences, count.into());
    let down = || down!(device, C(handle, count, fences, all, timeout) -> vk::Result);
    wait(
        device,
        timer.unless_polling(timeout == 0),
        &awaited(device, certain),
        down,
    )
}

pub(super) unsafe extern "system" fn get_fence_status<const C: usize>(
    handle: vk::Device,
    fence: vk::Fence,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let awaited = awaited(device, &[fence]);
    let result = down!(device, C(handle, fence) -> vk::Result);
    device.check(result);
    device.on_success(result, || reached(device, &awaited))
}

/// Forgets which submits the fences belong to, as they have been reset, destroyed or shared.
fn forget(device: &LayerDevice, fences: &[vk::Fence]) {
    device.guard(|| {
        let mut signals = lock(&device.signals);
        for fence in fences {
            signals.fences.remove(fence);
        }
    });
}

pub(super) unsafe extern "system" fn reset_fences<const C: usize>(
    handle: vk::Device,
    count: u32,
    fences: *const vk::Fence,
) -> vk::Result {
    // SAFETY: the device is live, and the array is valid during the call.
    let (device, handles) = unsafe { (DeviceState::of(handle), array(fences, count)) };
    forget(device, handles);
    down!(device, C(handle, count, fences) -> vk::Result)
}

pub(super) unsafe extern "system" fn destroy_fence<const C: usize>(
    handle: vk::Device,
    fence: vk::Fence,
    allocator: Opaque,
) {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    forget(device, &[fence]);
    down!(device, C(handle, fence, allocator))
}

pub(super) unsafe extern "system" fn export_fence<const C: usize>(
    handle: vk::Device,
    info: &vk::FenceGetFdInfoKHR,
    descriptor: Opaque,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    forget(device, &[info.fence]);
    down!(device, C(handle, info, descriptor) -> vk::Result)
}

pub(super) unsafe extern "system" fn import_fence<const C: usize>(
    handle: vk::Device,
    info: &vk::ImportFenceFdInfoKHR,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    forget(device, &[info.fence]);
    down!(device, C(handle, info) -> vk::Result)
}

pub(super) unsafe extern "system" fn wait_semaphores<const C: usize>(
    handle: vk::Device,
    info: &vk::SemaphoreWaitInfo,
    timeout: u64,
) -> vk::Result {
    let count = info.semaphore_count;
    // SAFETY: the device is live, and both arrays are valid during the call.
    let (device, semaphores, values) = unsafe {
        (
            DeviceState::of(handle),
            array(info.p_semaphores, count),
            array(info.p_values, count),
        )
    };
    let timer = CallTimer::start(device, VulkanFunction::WaitSemaphores, count.into());
    let mut timer = timer.unless_polling(timeout == 0);
    let result = timer.run(|| down!(device, C(handle, info, timeout) -> vk::Result));
    // The signal may have been submitted only during the wait.
    if timer.ring.is_some() && (count == 1 || !info.flags.contains(vk::SemaphoreWaitFlags::ANY)) {
        device.guard(|| {
            let signals = lock(&device.signals);
            let awaited = semaphores.iter().copied().zip(values.iter().copied());
            timer.call.submit = awaited
                .filter_map(|it| signals.timeline(it))
                .max()
                .unwrap_or(0);
        });
    }
    timer.finish();
    device.on_success(result, || device.collect())
}

pub(super) unsafe extern "system" fn get_query_results<const C: usize>(
    handle: vk::Device,
    pool: vk::QueryPool,
    first: u32,
    count: u32,
    size: usize,
    data: Opaque,
    stride: u64,
    flags: vk::QueryResultFlags,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let timer = CallTimer::start(device, VulkanFunction::GetQueryPoolResults, count.into());
    let polling = !flags.contains(vk::QueryResultFlags::WAIT);
    let down =
        || down!(device, C(handle, pool, first, count, size, data, stride, flags) -> vk::Result);
    wait(device, timer.unless_polling(polling), &[], down)
}

pub(super) unsafe extern "system" fn queue_wait_idle<const C: usize>(
    queue: vk::Queue,
) -> vk::Result {
    // SAFETY: the queue is live.
    let device = unsafe { DeviceState::of(queue) };
    let awaited = device.queue(queue).map(|it| (it.position, it.submitted()));
    let timer = CallTimer::start(device, VulkanFunction::QueueWaitIdle, 0);
    wait(
        device,
        timer,
        awaited.as_slice(),
        || down!(device, C(queue) -> vk::Result),
    )
}

pub(super) unsafe extern "system" fn device_wait_idle<const C: usize>(
    handle: vk::Device,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let awaited: Vec<_> = device
        .queues
        .iter()
        .map(|it| it.submitted())
        .enumerate()
        .collect();
    let timer = CallTimer::start(device, VulkanFunction::DeviceWaitIdle, 0);
    wait(
        device,
        timer,
        &awaited,
        || down!(device, C(handle) -> vk::Result),
    )
}

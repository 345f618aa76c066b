//! Swapchains, acquires and presents.

use ash::vk::{self, Handle};
use orbit_shared_mem::vulkan::{PresentRecord, VulkanFunction, kind};

use super::timed::timed_hooks;
use super::{display_times, objects};
use crate::device::{LayerDevice, TrackedSwapchain};
use crate::display::SwapchainDisplay;
use crate::ffi::{Opaque, array};
use crate::process::lock;
use crate::registry::DeviceState;
use crate::timer::CallTimer;

fn remember(
    device: &LayerDevice,
    info: &vk::SwapchainCreateInfoKHR,
    swapchain: vk::SwapchainKHR,
    mut display: SwapchainDisplay,
) {
    display.timing = display.timing.and_then(|timing| timing.start(swapchain));
    let present = PresentRecord {
        window: device.instance.surfaces.window(info.surface).id,
        width: info.image_extent.width,
        height: info.image_extent.height,
        mode: info.present_mode.as_raw(),
        ..PresentRecord::default()
    };
    let images = Vec::new();
    lock(&device.swapchains).insert(
        swapchain,
        TrackedSwapchain {
            present,
            images,
            display,
        },
    );
}

pub(super) unsafe extern "system" fn create<const C: usize>(
    handle: vk::Device,
    info: &vk::SwapchainCreateInfoKHR,
    allocator: Opaque,
    created: *mut vk::SwapchainKHR,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let mut info = *info;
    let display = device.guard(|| display_times::plan(device, &mut info));
    let result = CallTimer::start(device, VulkanFunction::CreateSwapchainKHR, 0)
        .time(|| down!(device, C(handle, &info, allocator, created) -> vk::Result));
    device.guard(|| match (display, result) {
        (Some(display), vk::Result::SUCCESS) => {
            // SAFETY: success has filled in the handle.
            remember(device, &info, unsafe { *created }, display)
        }
        (Some(display), _) => display_times::close(device, display),
        (None, _) => {}
    });
    result
}

pub(super) unsafe extern "system" fn create_shared<const C: usize>(
    handle: vk::Device,
    count: u32,
    infos: *const vk::SwapchainCreateInfoKHR,
    allocator: Opaque,
    created: *mut vk::SwapchainKHR,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let result = down!(device, C(handle, count, infos, allocator, created) -> vk::Result);
    device.on_success(result, || {
        // SAFETY: there are `count` infos, and success has filled in as many handles.
        let pairs = unsafe { array(infos, count).iter().zip(array(created, count)) };
        for (info, &swapchain) in pairs {
            remember(
                device,
                info,
                swapchain,
                display_times::watch(device, info.surface),
            );
        }
    })
}

pub(super) unsafe extern "system" fn destroy<const C: usize>(
    handle: vk::Device,
    swapchain: vk::SwapchainKHR,
    allocator: Opaque,
) {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let state = device.guard(|| lock(&device.swapchains).remove(&swapchain));
    if let Some(state) = state.flatten() {
        for image in state.images {
            objects::forget(device, image);
        }
        device.guard(|| display_times::close(device, state.display));
    }
    let _ = CallTimer::start(device, VulkanFunction::DestroySwapchainKHR, 0).time(|| {
        down!(device, C(handle, swapchain, allocator));
        vk::Result::SUCCESS
    });
}

/// Names the images, so that a render pass into one says where it draws.
pub(super) unsafe extern "system" fn get_images<const C: usize>(
    handle: vk::Device,
    swapchain: vk::SwapchainKHR,
    count: *mut u32,
    images: *mut vk::Image,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let result = down!(device, C(handle, swapchain, count, images) -> vk::Result);
    device.on_success(result, || {
        // SAFETY: success has filled in the count, and that many images unless there is no array.
        let images = unsafe { array(images, *count) };
        match lock(&device.swapchains).get_mut(&swapchain) {
            Some(state) if state.images.is_empty() => state.images = images.to_vec(),
            _ => return,
        }
        let mut objects = lock(&device.objects);
        for image in images {
            objects.set_name(vk::ObjectType::IMAGE, image.as_raw(), b"swapchain");
        }
    })
}

/// An acquire that only polls is shown if it gets an image.
fn time_acquire(
    device: &LayerDevice,
    function: VulkanFunction,
    timeout: u64,
    acquire: impl FnOnce() -> vk::Result,
) -> vk::Result {
    let mut timer = CallTimer::start(device, function, 0);
    let result = if timeout == 0 {
        timer.poll(acquire)
    } else {
        timer.run(acquire)
    };
    timer
        .unless_polling(result == vk::Result::NOT_READY)
        .finish();
    result
}

pub(super) unsafe extern "system" fn acquire<const C: usize>(
    handle: vk::Device,
    swapchain: vk::SwapchainKHR,
    timeout: u64,
    semaphore: vk::Semaphore,
    fence: vk::Fence,
    index: Opaque,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let down =
        || down!(device, C(handle, swapchain, timeout, semaphore, fence, index) -> vk::Result);
    time_acquire(device, VulkanFunction::AcquireNextImageKHR, timeout, down)
}

pub(super) unsafe extern "system" fn acquire2<const C: usize>(
    handle: vk::Device,
    info: &vk::AcquireNextImageInfoKHR,
    index: Opaque,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let down = || down!(device, C(handle, info, index) -> vk::Result);
    time_acquire(
        device,
        VulkanFunction::AcquireNextImage2KHR,
        info.timeout,
        down,
    )
}

pub(super) unsafe extern "system" fn present<const C: usize>(
    queue: vk::Queue,
    info: &vk::PresentInfoKHR,
) -> vk::Result {
    // SAFETY: the queue is live.
    let device = unsafe { DeviceState::of(queue) };
    let count = info.swapchain_count;
    let mut timer = CallTimer::start(device, VulkanFunction::QueuePresentKHR, count.into());
    let down = |info: &vk::PresentInfoKHR| down!(device, C(queue, info) -> vk::Result);
    let recorded = timer.ring.map(|ring| (ring, timer.call.start_ns));
    let result = timer.run(|| match recorded {
        Some(recorded) => display_times::present(device, recorded, info, down),
        None => down(info),
    });
    let (ring, call) = (timer.ring, timer.call);
    timer.finish();
    let Some(ring) = ring else {
        return result;
    };
    device.guard(|| {
        // SAFETY: the array is valid during the call.
        for handle in unsafe { array(info.p_swapchains, count) } {
            if let Some(TrackedSwapchain { present, .. }) = lock(&device.swapchains).get_mut(handle)
            {
                (present.start_ns, present.end_ns) = (call.start_ns, call.end_ns);
                ring.write_reserved(kind::PRESENT, present, &[]);
                present.number = present.number.wrapping_add(1);
            }
        }
        device.collect();
        orbit_shared_mem::stack_timer::serve(ring);
    });
    result
}

timed_hooks! {
    wait_for_present(handle: vk::Device, swapchain: vk::SwapchainKHR, id: u64, timeout: u64)
        => WaitForPresentKHR, 0;
    wait_for_present2(handle: vk::Device, swapchain: vk::SwapchainKHR, info: Opaque)
        => WaitForPresent2KHR, 0;
    latency_sleep(handle: vk::Device, swapchain: vk::SwapchainKHR, info: Opaque)
        => LatencySleepNV, 0;
}

pub(super) unsafe extern "system" fn anti_lag_update<const C: usize>(
    handle: vk::Device,
    data: Opaque,
) {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let _ = CallTimer::start(device, VulkanFunction::AntiLagUpdateAMD, 0).time(|| {
        down!(device, C(handle, data));
        vk::Result::SUCCESS
    });
}

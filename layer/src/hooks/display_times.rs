//! What the hooks of swapchains do to learn when presents reach the screen.

use ash::vk;
use orbit_display::present_timing as ext;
use orbit_display::{DisplayWatch, NativeWindow};
use orbit_shared_mem::Ring;

use crate::device::LayerDevice;
use crate::display::SwapchainDisplay;
use crate::display::timing::SwapchainTiming;
use crate::ffi::array;
use crate::process::lock;
use crate::registry::DeviceState;

/// For a swapchain that is about to be made. The driver's round trips while it makes the swapchain
/// bring the compositor's answers along, so that even the first frame has a display time.
pub(super) fn watch(device: &LayerDevice, surface: vk::SurfaceKHR) -> SwapchainDisplay {
    let window = device.instance.surfaces.window(surface);
    // SAFETY: Vulkan requires the window to outlive the surface, and that to outlive the swapchain.
    // The watch is used only in the game's calls on the swapchain.
    let mut watch = unsafe { DisplayWatch::new(window.id, window.native) };
    if let Some(ring) = device.listener() {
        watch.prepare(ring, orbit_shared_mem::now_ns());
    }
    let timing = None;
    SwapchainDisplay { watch, timing }
}

/// Like [`watch`], and changes `info` as far as the driver needs that to report display times.
pub(super) fn plan(
    device: &LayerDevice,
    info: &mut vk::SwapchainCreateInfoKHR,
) -> SwapchainDisplay {
    let window = device.instance.surfaces.window(info.surface);
    let timing = match window.native {
        NativeWindow::Wayland { .. } => None,
        _ => SwapchainTiming::plan(&device.timing, info, window.id),
    };
    SwapchainDisplay {
        timing,
        ..watch(device, info.surface)
    }
}

/// For a swapchain that is about to be destroyed, or that could not be made.
pub(super) fn close(device: &LayerDevice, display: SwapchainDisplay) {
    if let (Some(mut timing), Some(ring)) = (display.timing, device.listener()) {
        timing.collect(ring);
    }
    display.watch.close();
}

/// Makes a present that is being recorded, through `down`, and asks what becomes of it.
pub(super) fn present(
    device: &LayerDevice,
    (ring, start_ns): (&'static Ring, u64),
    info: &vk::PresentInfoKHR,
    down: impl Fn(&vk::PresentInfoKHR) -> vk::Result,
) -> vk::Result {
    // SAFETY: the array is valid during the call.
    let handles = unsafe { array(info.p_swapchains, info.swapchain_count) };
    let mut request = None;
    for_each_display(device, handles, |display| {
        display.watch.before_present(ring, start_ns);
        // A request would have to suit every swapchain of the call.
        if let (Some(timing), [_]) = (&mut display.timing, handles) {
            timing.collect(ring);
            request = timing.request(info, start_ns);
        }
    });

    let first = match &request {
        Some(request) => request.attach(info, &down),
        None => down(info),
    };
    // The layer leaves room in that queue. Should a driver count otherwise, the game must not suffer.
    // The refused present has already taken on the wait for the semaphores.
    let result = match request.is_some() && first == ext::ERROR_QUEUE_FULL {
        true => down(&info.wait_semaphores(&[])),
        false => first,
    };

    if first.as_raw() < 0 {
        for_each_display(device, handles, |display| {
            if result.as_raw() < 0 {
                display.watch.present_failed();
            }
            (display.timing.iter_mut()).for_each(SwapchainTiming::present_failed);
        });
    }
    result
}

fn for_each_display(
    device: &LayerDevice,
    handles: &[vk::SwapchainKHR],
    mut work: impl FnMut(&mut SwapchainDisplay),
) {
    device.guard(|| {
        let mut swapchains = lock(&device.swapchains);
        for handle in handles {
            if let Some(swapchain) = swapchains.get_mut(handle) {
                work(&mut swapchain.display);
            }
        }
    });
}

/// Shows the layer the results that the game has read for itself.
fn observe(
    device: &LayerDevice,
    swapchain: vk::SwapchainKHR,
    result: vk::Result,
    publish: impl Fn(&mut SwapchainTiming, &Ring),
) -> vk::Result {
    let ring = device.guard(|| device.listener()).flatten();
    if let Some(ring) = ring.filter(|_| result.as_raw() >= 0) {
        for_each_display(device, &[swapchain], |display| {
            (display.timing.iter_mut()).for_each(|timing| publish(timing, ring));
        });
    }
    result
}

pub(super) unsafe extern "system" fn get_past_timing<const C: usize>(
    handle: vk::Device,
    query: &ext::ResultsQuery,
    results: *mut ext::Results,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let result = down!(device, C(handle, query, results) -> vk::Result);
    observe(device, query.swapchain, result, |timing, ring| {
        // SAFETY: the driver has just filled them in.
        unsafe { timing.publish_present_timing(&*results, ring) }
    })
}

pub(super) unsafe extern "system" fn get_past_timing_google<const C: usize>(
    handle: vk::Device,
    swapchain: vk::SwapchainKHR,
    count: *mut u32,
    timings: *mut vk::PastPresentationTimingGOOGLE,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let result = down!(device, C(handle, swapchain, count, timings) -> vk::Result);
    observe(device, swapchain, result, |timing, ring| {
        // SAFETY: success has filled in the count, and that many results unless there is no array.
        timing.publish_google(unsafe { array(timings, *count) }, ring)
    })
}

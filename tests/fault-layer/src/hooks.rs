//! Which functions the layer replaces.

use std::ffi::{CStr, c_char};
use std::mem::transmute;

use ash::vk::{self, Handle};

use crate::faults::FAULTS;
use crate::state::{device_of, instance_of};
use crate::{chain, clock, display, failures, hardware, labels, queues};

macro_rules! table {
    ($name:expr; $($($alias:literal)|+ => $hook:path,)+) => {
        match $name {
            // SAFETY: whoever resolves a name calls the result with that function's own type.
            $($($alias)|+ => unsafe { transmute::<*const (), vk::PFN_vkVoidFunction>($hook as *const ()) },)+
            _ => None,
        }
    };
}

fn instance_hook(name: &str) -> vk::PFN_vkVoidFunction {
    table! { name;
        "vkDestroyInstance" => chain::destroy_instance,
        "vkCreateDevice" => chain::create_device,
        "vkEnumerateDeviceExtensionProperties" => hardware::extensions,
        "vkGetPhysicalDeviceProperties" => hardware::properties,
        "vkGetPhysicalDeviceProperties2" | "vkGetPhysicalDeviceProperties2KHR" => hardware::properties2,
        "vkGetPhysicalDeviceFeatures2" | "vkGetPhysicalDeviceFeatures2KHR" => hardware::features2,
        "vkGetPhysicalDeviceQueueFamilyProperties" => hardware::families,
        "vkGetPhysicalDeviceQueueFamilyProperties2"
            | "vkGetPhysicalDeviceQueueFamilyProperties2KHR" => hardware::families2,
        "vkGetPhysicalDeviceCalibrateableTimeDomainsEXT"
            | "vkGetPhysicalDeviceCalibrateableTimeDomainsKHR" => hardware::time_domains,
    }
}

fn device_hook(name: &str) -> vk::PFN_vkVoidFunction {
    table! { name;
        "vkGetDeviceProcAddr" => get_device_proc_addr,
        "vkDestroyDevice" => chain::destroy_device,
        "vkGetDeviceQueue" => queues::get,
        "vkGetDeviceQueue2" => queues::get2,
        "vkCreateCommandPool" => queues::create_command_pool,
        "vkQueueSubmit" => queues::submit,
        "vkQueueSubmit2" | "vkQueueSubmit2KHR" => queues::submit2,
        "vkQueuePresentKHR" => queues::present,
        "vkQueueWaitIdle" => queues::wait_idle,
        "vkDeviceWaitIdle" => queues::wait_device_idle,
        "vkWaitForFences" => failures::wait_for_fences,
        "vkGetFenceStatus" => failures::fence_status,
        "vkAllocateMemory" => failures::allocate_memory,
        "vkCreateQueryPool" => failures::create_query_pool,
        "vkCmdResetQueryPool" => failures::record_query_reset,
        "vkResetQueryPool" | "vkResetQueryPoolEXT" => failures::reset_queries,
        "vkBindBufferMemory" => clock::bind_buffer,
        "vkMapMemory" => clock::map_memory,
        "vkBeginCommandBuffer" => clock::begin_commands,
        "vkCmdCopyQueryPoolResults" => clock::record_copy,
        "vkGetQueryPoolResults" => clock::query_results,
        "vkGetCalibratedTimestampsEXT" | "vkGetCalibratedTimestampsKHR" => clock::calibrate,
    }
}

/// These end here, since the driver does not know the layer's queues.
fn debug_utils_hook(name: &str) -> vk::PFN_vkVoidFunction {
    table! { name;
        "vkCmdBeginDebugUtilsLabelEXT" | "vkQueueBeginDebugUtilsLabelEXT" => labels::begin,
        "vkCmdEndDebugUtilsLabelEXT" | "vkQueueEndDebugUtilsLabelEXT" => labels::end,
        "vkCmdInsertDebugUtilsLabelEXT" | "vkQueueInsertDebugUtilsLabelEXT" => labels::insert,
        "vkSetDebugUtilsObjectNameEXT" | "vkSetDebugUtilsObjectTagEXT" => labels::name,
    }
}

fn debug_marker_hook(name: &str) -> vk::PFN_vkVoidFunction {
    table! { name;
        "vkCmdDebugMarkerBeginEXT" => labels::begin,
        "vkCmdDebugMarkerEndEXT" => labels::end,
        "vkCmdDebugMarkerInsertEXT" => labels::insert,
        "vkDebugMarkerSetObjectNameEXT" | "vkDebugMarkerSetObjectTagEXT" => labels::name,
    }
}

fn display_hook(name: &str) -> vk::PFN_vkVoidFunction {
    table! { name;
        "vkGetPhysicalDeviceSurfaceCapabilities2KHR" => display::surface_capabilities,
        "vkCreateSwapchainKHR" => display::create_swapchain,
        "vkSetSwapchainPresentTimingQueueSizeEXT" => display::set_queue_size,
        "vkGetSwapchainTimingPropertiesEXT" => display::properties,
        "vkGetSwapchainTimeDomainPropertiesEXT" => display::domains,
        "vkGetPastPresentationTimingEXT" => display::results,
        "vkGetCalibratedTimestampsKHR" => clock::calibrate,
        "vkGetRefreshCycleDurationGOOGLE" => display::google_refresh,
        "vkGetPastPresentationTimingGOOGLE" => display::google_results,
    }
}

/// Chooses between our function and `below`, the next layer's.
fn choose(name: &str, below: vk::PFN_vkVoidFunction) -> vk::PFN_vkVoidFunction {
    if let Some(hook) = debug_marker_hook(name) {
        return FAULTS.debug_marker.then_some(hook);
    }
    if let Some(hook) = debug_utils_hook(name) {
        return (!FAULTS.no_debug).then_some(hook);
    }
    let is_offered = match name.ends_with("GOOGLE") {
        true => FAULTS.google_display_timing,
        false => FAULTS.present_timing,
    };
    if let Some(hook) = display_hook(name).filter(|_| is_offered) {
        return Some(hook);
    }
    below.and(device_hook(name).or(instance_hook(name)).or(below))
}

fn text<'a>(name: *const c_char) -> &'a str {
    trust!(CStr::from_ptr(name)).to_str().unwrap_or_default()
}

pub(crate) extern "system" fn get_instance_proc_addr(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    let global = table! { text(name);
        "vkGetInstanceProcAddr" => get_instance_proc_addr,
        "vkCreateInstance" => chain::create_instance,
    };
    // Like RenderDoc's layer, this one gives nothing else without a real instance.
    if global.is_some() || instance.is_null() {
        return global;
    }
    choose(
        text(name),
        trust!((instance_of(instance).resolve)(instance, name)),
    )
}

pub(crate) extern "system" fn get_device_proc_addr(
    device: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    let own = table! { text(name); "vkInjectFaultORBIT" => failures::inject, };
    own.or_else(|| {
        choose(
            text(name),
            trust!((device_of(device).resolve)(device, name)),
        )
    })
}

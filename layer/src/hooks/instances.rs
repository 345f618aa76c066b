//! Creating and destroying an instance.
//!
//! All of the next layer's functions are resolved while the instance is being created. Later on,
//! the loader answers with the top of the chain, and a hook would call itself.

use std::ffi::{CStr, c_char};
use std::{env, ptr};

use ash::khr::get_surface_capabilities2;
use ash::vk::{self, Handle};
use orbit_shared_mem::handover;

use super::commands;
use crate::ffi::{Extensions, NextChain};
use crate::instance::{INSTANCES, LayerInstance, resolve};
use crate::loader::{self, dispatch_key};
use crate::surfaces::Surfaces;

/// The names of the 64-bit and the 32-bit layer both start like this.
const LAYER_NAME: &[u8] = b"VK_LAYER_ORBIT_profiler";

pub(super) unsafe extern "system" fn create(
    info: &vk::InstanceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    created: *mut vk::Instance,
) -> vk::Result {
    // SAFETY: the create info's pointers are valid during the call.
    let (chain, mut extensions, application) = unsafe {
        (
            NextChain::new(info.p_next),
            Extensions::new(
                info.pp_enabled_extension_names,
                info.enabled_extension_count,
            ),
            info.p_application_info.as_ref(),
        )
    };
    let Some(link) = loader::take_link(chain, vk::StructureType::LOADER_INSTANCE_CREATE_INFO)
    else {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    };
    let next = link.get_instance_proc_addr;
    // SAFETY: the type goes with the name.
    let create: Option<vk::PFN_vkCreateInstance> =
        unsafe { resolve(next, vk::Instance::null(), c"vkCreateInstance") };
    let Some(create) = create else {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    };

    // On Vulkan 1.0, the device extensions that the layer adds depend on this one. The loader
    // drops it for a driver that lacks it.
    let properties2 = if application.is_some_and(|it| it.api_version >= vk::API_VERSION_1_1) {
        Some(c"vkGetPhysicalDeviceProperties2")
    } else if extensions.add(ash::khr::get_physical_device_properties2::NAME) {
        None
    } else {
        Some(c"vkGetPhysicalDeviceProperties2KHR")
    };
    // `VK_EXT_present_timing` depends on this one. That extension changes how a driver makes
    // swapchains, so it is only for a game that a recorder has launched.
    let is_launched = env::var_os(handover::VARIABLE).is_some();
    if is_launched && extensions.has(ash::khr::surface::NAME) {
        extensions.add(get_surface_capabilities2::NAME);
    }
    let info = info.enabled_extension_names(&extensions.0);
    // SAFETY: the game's own arguments, with two more extensions at most.
    let result = unsafe { create(&info, allocator, created) };
    if result != vk::Result::SUCCESS {
        return result;
    }

    // SAFETY: the instance now exists, and each type goes with its name.
    unsafe {
        let handle = *created;
        let load = |name: &CStr| resolve(next, handle, name).unwrap_or(ptr::null());
        let instance = LayerInstance {
            vk: ash::Instance::load_with(load, handle),
            next,
            get_properties2: properties2.and_then(|name| resolve(next, handle, name)),
            get_time_domains: [
                c"vkGetPhysicalDeviceCalibrateableTimeDomainsEXT",
                c"vkGetPhysicalDeviceCalibrateableTimeDomainsKHR",
            ]
            .map(|name| resolve(next, handle, name)),
            api_version: application.map_or(0, |it| it.api_version),
            get_surface_capabilities2: resolve(
                next,
                handle,
                c"vkGetPhysicalDeviceSurfaceCapabilities2KHR",
            )
            .filter(|_| is_launched && extensions.has(get_surface_capabilities2::NAME)),
            has_direct_display: extensions.has(ash::khr::display::NAME),
            has_debug_utils: extensions.has(ash::ext::debug_utils::NAME),
            debug_utils: commands::resolve_debug_utils(|name| resolve(next, handle, name)),
            surfaces: Surfaces::new(|name| resolve(next, handle, name)),
        };
        INSTANCES.insert(dispatch_key(handle), Box::new(instance));
    }
    result
}

pub(super) unsafe extern "system" fn destroy(
    handle: vk::Instance,
    allocator: Option<&vk::AllocationCallbacks>,
) {
    if handle.is_null() {
        return;
    }
    // SAFETY: the game has finished with the instance.
    if let Some(instance) = unsafe { INSTANCES.remove(dispatch_key(handle)) } {
        // SAFETY: the game's own call.
        unsafe { instance.vk.destroy_instance(allocator) };
    }
}

/// Answers a question about this layer's own extensions, and passes on any other.
pub(super) unsafe extern "system" fn enumerate_device_extensions(
    gpu: vk::PhysicalDevice,
    layer: *const c_char,
    count: &mut u32,
    properties: *mut vk::ExtensionProperties,
) -> vk::Result {
    // SAFETY: the name is null or a C string.
    if !unsafe { crate::ffi::text(layer) }.starts_with(LAYER_NAME) {
        // SAFETY: the game's own call, on a live physical device.
        return unsafe {
            LayerInstance::of(gpu).map_or(vk::Result::ERROR_INITIALIZATION_FAILED, |instance| {
                let next = instance.vk.fp_v1_0().enumerate_device_extension_properties;
                next(gpu, layer, count, properties)
            })
        };
    }
    if !properties.is_null() {
        if *count == 0 {
            return vk::Result::INCOMPLETE;
        }
        let marker = vk::ExtensionProperties::default()
            .spec_version(ash::ext::debug_marker::SPEC_VERSION)
            .extension_name(ash::ext::debug_marker::NAME);
        // SAFETY: the array has room for `count` entries.
        unsafe { properties.write(marker.unwrap_or_default()) };
    }
    *count = 1;
    vk::Result::SUCCESS
}

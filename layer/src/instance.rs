//! What the layer keeps for a Vulkan instance.

use std::ffi::CStr;
use std::mem;

use ash::vk::{self, Handle};

use crate::ffi::NextFunctions;
use crate::handle_map::HandleMap;
use crate::loader::dispatch_key;
use crate::surfaces::Surfaces;

pub(crate) static INSTANCES: HandleMap<Box<LayerInstance>, 16> = HandleMap::new();

pub(crate) struct LayerInstance {
    pub(crate) vk: ash::Instance,
    pub(crate) next: vk::PFN_vkGetInstanceProcAddr,
    /// Only if the game itself may call it: old loaders overlook an extension that a layer adds.
    pub(crate) get_properties2: Option<vk::PFN_vkGetPhysicalDeviceProperties2>,
    /// Of the EXT extension, then of the KHR one.
    pub(crate) get_time_domains:
        [Option<vk::PFN_vkGetPhysicalDeviceCalibrateableTimeDomainsKHR>; 2],
    /// The highest version of Vulkan that the game said it would use.
    pub(crate) api_version: u32,
    /// Only in a game that a recorder has launched.
    pub(crate) get_surface_capabilities2:
        Option<vk::PFN_vkGetPhysicalDeviceSurfaceCapabilities2KHR>,
    /// Whether the game may present with no window system, through `VK_KHR_display`.
    pub(crate) has_direct_display: bool,
    pub(crate) has_debug_utils: bool,
    pub(crate) debug_utils: NextFunctions,
    pub(crate) surfaces: Surfaces,
}

impl LayerInstance {
    /// # Safety
    /// `handle` must be a live instance or physical device.
    pub(crate) unsafe fn of(handle: impl Handle) -> Option<&'static Self> {
        // SAFETY: the state lives until the instance is destroyed.
        unsafe { Some(INSTANCES.get(dispatch_key(handle))?.as_ref()) }
    }
}

/// The next layer's function of this name.
///
/// # Safety
/// `F` must be that function's pointer type, and `instance` null or live.
pub(crate) unsafe fn resolve<F>(
    next: vk::PFN_vkGetInstanceProcAddr,
    instance: vk::Instance,
    name: &CStr,
) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe { next(instance, name.as_ptr()).map(|function| mem::transmute_copy(&function)) }
}

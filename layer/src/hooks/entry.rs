//! The library's export, and the two resolvers through which the loader gets every other hook.

use std::ffi::{CStr, c_char};
use std::mem;

use ash::vk::{self, Handle};

use super::commands::{HookCondition, find};
use super::{device_creation, instances, surfaces};
use crate::instance::LayerInstance;
use crate::loader::LayerNegotiation;
use crate::process;
use crate::registry::DeviceState;

const INTERFACE_VERSION: u32 = 2;

/// The library's only export.
#[unsafe(no_mangle)]
extern "system" fn vkNegotiateLoaderLayerInterfaceVersion(
    loader: &mut LayerNegotiation,
) -> vk::Result {
    if loader.version < INTERFACE_VERSION {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    }
    process::prepare();
    loader.version = INTERFACE_VERSION;
    loader.get_instance_proc_addr = Some(get_instance_proc_addr);
    loader.get_device_proc_addr = Some(get_device_proc_addr);
    loader.get_physical_device_proc_addr = None;
    vk::Result::SUCCESS
}

fn erase(hook: *const ()) -> vk::PFN_vkVoidFunction {
    // SAFETY: it is a function's address, and the loader casts it back to that function's type.
    unsafe { mem::transmute::<*const (), vk::PFN_vkVoidFunction>(hook) }
}

unsafe extern "system" fn get_instance_proc_addr(
    handle: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the name is a C string.
    let wanted = unsafe { CStr::from_ptr(name) };
    let hook = match wanted.to_bytes() {
        b"vkGetInstanceProcAddr" => return erase(get_instance_proc_addr as _),
        b"vkGetDeviceProcAddr" => return erase(get_device_proc_addr as _),
        b"vkCreateInstance" => return erase(instances::create as _),
        b"vkCreateDevice" => return erase(device_creation::create as _),
        b"vkDestroyInstance" => Some(instances::destroy as _),
        b"vkEnumerateDeviceExtensionProperties" => {
            Some(instances::enumerate_device_extensions as _)
        }
        _ => surfaces::hook(wanted).or_else(|| find(wanted).map(|command| (command.hook)())),
    };
    if handle.is_null() {
        return None;
    }
    // SAFETY: the instance is live, and the question is the caller's own.
    let (instance, next) = unsafe {
        let instance = LayerInstance::of(handle)?;
        (instance, (instance.next)(handle, name))
    };
    let provided = || {
        instance.has_debug_utils
            && find(wanted).is_some_and(|it| it.offer == HookCondition::DebugUtils)
    };
    hook.filter(|_| next.is_some() || provided())
        .map_or(next, erase)
}

unsafe extern "system" fn get_device_proc_addr(
    handle: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the device is live and the name is a C string.
    let (device, wanted) = unsafe { (DeviceState::of(handle), CStr::from_ptr(name)) };
    if wanted == c"vkGetDeviceProcAddr" {
        return erase(get_device_proc_addr as _);
    }
    if device.hidden.contains(&wanted) {
        return None;
    }
    // SAFETY: the question is the caller's own.
    let next = unsafe { (device.resolver)(handle, name) };
    let hooked = find(wanted).filter(|command| match command.offer {
        HookCondition::Forwarded => next.is_some(),
        HookCondition::DebugUtils => next.is_some() || device.instance.has_debug_utils,
        HookCondition::DebugMarker => next.is_some() || device.enabled.debug_marker,
        HookCondition::Action => next.is_some() && device.enabled.dynamic_rendering,
    });
    hooked.map_or(next, |command| erase((command.hook)()))
}

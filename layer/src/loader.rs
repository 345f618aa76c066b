//! Version 2 of the interface between the loader and its layers, which `ash` does not declare.

use std::ffi::c_void;

use ash::vk::{self, Handle};

use crate::ffi::{NextChain, Opaque};

const LINK_INFO: u32 = 0;
const DATA_CALLBACK: u32 = 1;

/// Makes an object that the layer created itself dispatchable.
pub(crate) type SetLoaderData = unsafe extern "system" fn(vk::Device, *mut c_void) -> vk::Result;

#[repr(C)]
pub(crate) struct LayerNegotiation {
    tag: u32,
    next: *mut c_void,
    pub(crate) version: u32,
    pub(crate) get_instance_proc_addr: Option<vk::PFN_vkGetInstanceProcAddr>,
    pub(crate) get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
    pub(crate) get_physical_device_proc_addr: vk::PFN_vkVoidFunction,
}

/// `VkLayerInstanceCreateInfo` and `VkLayerDeviceCreateInfo`.
#[repr(C)]
struct CreateInfo {
    tag: vk::StructureType,
    next: Opaque,
    function: u32,
    value: *mut c_void,
}

/// The resolvers of the next layer.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct LayerLink {
    next: *mut c_void,
    pub(crate) get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    /// An instance's link has another resolver in this place.
    pub(crate) get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
}

const WORD: usize = size_of::<usize>();
const _: () =
    assert!(size_of::<LayerNegotiation>() == 6 * WORD && size_of::<CreateInfo>() == 4 * WORD);

fn find(chain: NextChain, tag: vk::StructureType, function: u32) -> Option<*mut CreateInfo> {
    chain
        .nodes()
        .filter(|node| node.0 == tag)
        .map(|node| node.1.cast::<CreateInfo>().cast_mut())
        // SAFETY: the tag says that the node is one of the loader's create infos.
        .find(|&info| unsafe { (*info).function } == function)
}

/// Takes this layer's link out of a create info's chain, leaving the next layer's in its place.
pub(crate) fn take_link(chain: NextChain, tag: vk::StructureType) -> Option<LayerLink> {
    let info = find(chain, tag, LINK_INFO)?;
    // SAFETY: the loader owns this node, and requires each layer to advance it in place.
    unsafe {
        let link = *(*info).value.cast::<LayerLink>().as_ref()?;
        (*info).value = link.next;
        Some(link)
    }
}

pub(crate) fn data_callback(chain: NextChain) -> Option<SetLoaderData> {
    let tag = vk::StructureType::LOADER_DEVICE_CREATE_INFO;
    let info = find(chain, tag, DATA_CALLBACK)?;
    // SAFETY: for this function, the node's value is the callback.
    unsafe { std::mem::transmute::<*mut c_void, Option<SetLoaderData>>((*info).value) }
}

/// What an instance shares with its physical devices, and a device with its queues and buffers.
///
/// # Safety
/// `handle` must be a live dispatchable object.
#[inline]
pub(crate) unsafe fn dispatch_key(handle: impl Handle) -> u64 {
    // SAFETY: the first word of a dispatchable object is the loader's dispatch table.
    unsafe { *(handle.as_raw() as *const usize) as u64 }
}

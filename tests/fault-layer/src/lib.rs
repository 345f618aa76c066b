//! A Vulkan layer that makes lavapipe behave like hardware that a test machine lacks.
//!
//! It sits next to the driver. `ORBIT_FAULTS` lists its faults, separated by commas, as described
//! in [`faults::Faults`]. A program can also cause one at a moment of its choosing, through the
//! device function `vkInjectFaultORBIT`.

/// Calls the next layer or the driver, or reads an argument of the call being handled.
macro_rules! trust {
    ($operation:expr) => {{
        // SAFETY: pointers and handles come from our caller, who must keep Vulkan's rules of valid
        // usage, and are read or passed on within the call that brought them.
        let result = unsafe { $operation };
        result
    }};
}

mod chain;
mod clock;
mod failures;
mod faults;
mod hardware;
mod hooks;
mod labels;
mod queues;

use ash::vk;

/// The loader's `VkNegotiateLayerInterface`.
#[repr(C)]
pub struct Negotiation {
    kind: u32,
    next: *mut std::ffi::c_void,
    version: u32,
    get_instance_proc_addr: Option<vk::PFN_vkGetInstanceProcAddr>,
    get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
    get_physical_device_proc_addr: vk::PFN_vkVoidFunction,
}

/// The layer's entry point.
#[unsafe(export_name = "vkNegotiateLoaderLayerInterfaceVersion")]
pub extern "system" fn negotiate(negotiation: &mut Negotiation) -> vk::Result {
    negotiation.version = 2;
    negotiation.get_instance_proc_addr = Some(hooks::get_instance_proc_addr);
    negotiation.get_device_proc_addr = Some(hooks::get_device_proc_addr);
    negotiation.get_physical_device_proc_addr = None;
    vk::Result::SUCCESS
}

/// Vulkan allows a null pointer for an empty array, which a Rust slice does not.
fn array<'a, T>(start: *const T, count: u32) -> &'a [T] {
    match count {
        0 => &[],
        _ => trust!(std::slice::from_raw_parts(start, count as usize)),
    }
}

/// Answers a call that follows Vulkan's convention of asking for the count first.
fn enumerate<T: Copy>(items: &[T], count: &mut u32, output: *mut T) -> vk::Result {
    if output.is_null() {
        *count = items.len() as u32;
        return vk::Result::SUCCESS;
    }
    *count = (*count).min(items.len() as u32);
    trust!(output.copy_from_nonoverlapping(items.as_ptr(), *count as usize));
    if (*count as usize) < items.len() {
        return vk::Result::INCOMPLETE;
    }
    vk::Result::SUCCESS
}

/// The structures of a `pNext` chain that have this type.
fn chained(
    first: *const std::ffi::c_void,
    kind: vk::StructureType,
) -> impl Iterator<Item = *mut vk::BaseOutStructure<'static>> {
    let some = |node: *mut vk::BaseOutStructure<'static>| (!node.is_null()).then_some(node);
    std::iter::successors(some(first.cast_mut().cast()), move |&node| {
        some(trust!((*node).p_next))
    })
    .filter(move |&node| trust!((*node).s_type) == kind)
}

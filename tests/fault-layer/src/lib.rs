//! A Vulkan layer that makes lavapipe behave like hardware that a test machine lacks.
//!
//! It sits next to the driver. `ORBIT_FAULTS` lists its faults, separated by commas, as described
//! in [`faults::RequestedFaults`]. A program can also cause one at a moment of its choosing, through the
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

mod arguments;
mod chain;
mod clock;
mod display;
mod failures;
mod faults;
mod hardware;
mod hooks;
mod labels;
mod queues;
mod state;

use ash::vk;

/// The loader's `VkNegotiateLayerInterface`.
#[repr(C)]
pub struct FaultLayerNegotiation {
    kind: u32,
    next: *mut std::ffi::c_void,
    version: u32,
    get_instance_proc_addr: Option<vk::PFN_vkGetInstanceProcAddr>,
    get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
    get_physical_device_proc_addr: vk::PFN_vkVoidFunction,
}

/// The layer's entry point.
#[unsafe(export_name = "vkNegotiateLoaderLayerInterfaceVersion")]
pub extern "system" fn negotiate(negotiation: &mut FaultLayerNegotiation) -> vk::Result {
    negotiation.version = 2;
    negotiation.get_instance_proc_addr = Some(hooks::get_instance_proc_addr);
    negotiation.get_device_proc_addr = Some(hooks::get_device_proc_addr);
    negotiation.get_physical_device_proc_addr = None;
    vk::Result::SUCCESS
}

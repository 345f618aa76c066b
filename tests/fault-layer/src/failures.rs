//! Calls that fail or take long.

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::SeqCst;

use ash::vk;

use crate::arguments::Allocator;
use crate::faults::{FAULTS, TRUTH_POOL_SIZE};
use crate::queues;
use crate::state::{FaultyDevice, device_of, lock};

/// `vkInjectFaultORBIT`, by which a sample makes its device fail.
pub(crate) extern "system" fn inject(handle: vk::Device, fault: *const c_char) {
    let failures = &device_of(handle).failures;
    let fault = trust!(CStr::from_ptr(fault)).to_string_lossy();
    match &*fault {
        "lose-device" => {
            // Work on a lost device counts as finished, so its objects may be destroyed at once.
            let _ = queues::wait_device_idle(handle);
            failures.is_lost.store(true, SeqCst);
        }
        "fail-submits" => failures.is_out_of_memory.store(true, SeqCst),
        "accept-submits" => failures.is_out_of_memory.store(false, SeqCst),
        _ => panic!("unknown fault: {fault}"),
    }
}

pub(crate) extern "system" fn wait_for_fences(
    handle: vk::Device,
    count: u32,
    fences: *const vk::Fence,
    all: vk::Bool32,
    timeout_ns: u64,
) -> vk::Result {
    let device = device_of(handle);
    if device.failures.is_lost.load(SeqCst) {
        return vk::Result::ERROR_DEVICE_LOST;
    }
    trust!((device.next.fp_v1_0().wait_for_fences)(
        handle, count, fences, all, timeout_ns
    ))
}

pub(crate) extern "system" fn fence_status(handle: vk::Device, fence: vk::Fence) -> vk::Result {
    let device = device_of(handle);
    let status = trust!((device.next.fp_v1_0().get_fence_status)(handle, fence));
    device.failures.unless_lost(status)
}

pub(crate) extern "system" fn allocate_memory(
    handle: vk::Device,
    info: &vk::MemoryAllocateInfo,
    allocator: Allocator,
    output: *mut vk::DeviceMemory,
) -> vk::Result {
    let device = device_of(handle);
    device.failures.allocations.apply(FAULTS.slow_allocation_ms);
    trust!((device.next.fp_v1_0().allocate_memory)(
        handle, info, allocator, output
    ))
}

pub(crate) extern "system" fn create_query_pool(
    handle: vk::Device,
    info: &vk::QueryPoolCreateInfo,
    allocator: Allocator,
    output: &mut vk::QueryPool,
) -> vk::Result {
    let device = device_of(handle);
    let is_truth = info.query_count == TRUTH_POOL_SIZE;
    let is_beyond = |limit| device.failures.query_pools.fetch_add(1, SeqCst) >= limit;
    if !is_truth && FAULTS.query_pools.is_some_and(is_beyond) {
        return vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;
    }
    let result = trust!((device.next.fp_v1_0().create_query_pool)(
        handle, info, allocator, output
    ));
    if result == vk::Result::SUCCESS {
        let is_faked = !is_truth && info.query_type == vk::QueryType::TIMESTAMP;
        lock(&device.clock).set_faked(*output, is_faked);
    }
    result
}

fn keeps_resets(device: &FaultyDevice, pool: vk::QueryPool) -> bool {
    !(FAULTS.drop_resets && lock(&device.clock).is_faked(pool))
}

pub(crate) extern "system" fn record_query_reset(
    commands: vk::CommandBuffer,
    pool: vk::QueryPool,
    first: u32,
    count: u32,
) {
    let device = device_of(commands);
    if keeps_resets(&device, pool) {
        trust!(
            device
                .next
                .cmd_reset_query_pool(commands, pool, first, count)
        );
    }
}

pub(crate) extern "system" fn reset_queries(
    handle: vk::Device,
    pool: vk::QueryPool,
    first: u32,
    count: u32,
) {
    let device = device_of(handle);
    let reset: vk::PFN_vkResetQueryPool =
        device.function(&[c"vkResetQueryPool", c"vkResetQueryPoolEXT"]);
    if keeps_resets(&device, pool) {
        trust!(reset(handle, pool, first, count));
    }
}

//! The life of command pools and command buffers.

use ash::vk::{self, Handle};
use orbit_shared_mem::vulkan::Untimed;

use crate::device::queries::QueryCursor;
use crate::device::{LayerDevice, view_count};
use crate::ffi::{NextChain, Opaque, array};
use crate::process::lock;
use crate::recording::{BUFFERS, CommandBufferState, CommandPoolState};
use crate::registry::{DeviceState, record};

pub(super) unsafe extern "system" fn create_pool<const C: usize>(
    handle: vk::Device,
    info: &vk::CommandPoolCreateInfo,
    allocator: Opaque,
    created: *mut vk::CommandPool,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let result = down!(device, C(handle, info, allocator, created) -> vk::Result);
    device.on_success(result, || {
        let family = device.family(info.queue_family_index);
        let protected = info.flags.contains(vk::CommandPoolCreateFlags::PROTECTED);
        let pool = CommandPoolState {
            untimed: protected
                .then_some(Untimed::Protected)
                .or(family.labels_untimed),
            several_queues: family.queues > 1,
            cursor: QueryCursor::default(),
            buffers: Default::default(),
        };
        // SAFETY: success has filled in the handle.
        device.pools.insert(unsafe { *created }.as_raw(), pool);
    })
}

/// Lets `work` change a pool's state.
///
/// # Safety
/// The calling hook must have sole use of the pool.
unsafe fn with_pool(
    device: &DeviceState,
    pool: vk::CommandPool,
    work: impl FnOnce(&mut CommandPoolState),
) {
    if let Some(mut pool) = device.pools.get(pool.as_raw()) {
        // SAFETY: the caller's promise.
        device.guard(|| work(unsafe { pool.as_mut() }));
    }
}

pub(super) unsafe extern "system" fn reset_pool<const C: usize>(
    handle: vk::Device,
    pool: vk::CommandPool,
    flags: vk::CommandPoolResetFlags,
) -> vk::Result {
    // SAFETY: the device is live, and the call has sole use of the pool and so of its buffers.
    let device = unsafe {
        let device = DeviceState::of(handle);
        with_pool(device, pool, |pool| {
            pool.cursor = QueryCursor::default();
            let recordings = || {
                pool.buffers
                    .values()
                    .map(|buffer| buffer.as_ref().recording.get())
            };
            // The recordings have left the CPU's cache by now. Touching them all first lets the
            // misses overlap. In the clearing loop, atomic operations would make them come one
            // after another.
            recordings().for_each(|recording| (*recording).warm());
            recordings().for_each(|recording| (*recording).clear());
        });
        device
    };
    down!(device, C(handle, pool, flags) -> vk::Result)
}

pub(super) unsafe extern "system" fn destroy_pool<const C: usize>(
    handle: vk::Device,
    pool: vk::CommandPool,
    allocator: Opaque,
) {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    // SAFETY: the game has finished with the pool.
    device.guard(|| drop(unsafe { device.pools.remove(pool.as_raw()) }));
    down!(device, C(handle, pool, allocator))
}

pub(super) unsafe extern "system" fn allocate<const C: usize>(
    handle: vk::Device,
    info: &vk::CommandBufferAllocateInfo,
    created: *mut vk::CommandBuffer,
) -> vk::Result {
    // SAFETY: the device is live.
    let device = unsafe { DeviceState::of(handle) };
    let result = down!(device, C(handle, info, created) -> vk::Result);
    device.on_success(result, || {
        let Some(pool) = device.pools.get(info.command_pool.as_raw()) else {
            return;
        };
        // SAFETY: success has filled in the handles.
        for &buffer in unsafe { array(created, info.command_buffer_count) } {
            let state = BUFFERS.insert(
                buffer.as_raw(),
                CommandBufferState::new(device, pool, info.level),
            );
            // SAFETY: the call has sole use of the pool.
            unsafe { (*pool.as_ptr()).buffers.insert(buffer, state) };
        }
    })
}

pub(super) unsafe extern "system" fn free<const C: usize>(
    handle: vk::Device,
    pool: vk::CommandPool,
    count: u32,
    buffers: *const vk::CommandBuffer,
) {
    // SAFETY: the call has sole use of the pool, and the game has finished with the buffers.
    let device = unsafe {
        let device = DeviceState::of(handle);
        with_pool(device, pool, |pool| {
            for buffer in array(buffers, count) {
                if pool.buffers.remove(buffer).is_some() {
                    BUFFERS.remove(buffer.as_raw());
                }
            }
        });
        device
    };
    down!(device, C(handle, pool, count, buffers))
}

pub(super) unsafe extern "system" fn reset<const C: usize>(
    handle: vk::CommandBuffer,
    flags: vk::CommandBufferResetFlags,
) -> vk::Result {
    // SAFETY: the call has sole use of the buffer and its pool.
    let device = unsafe { record(handle, |recorder| recorder.recording.clear()) };
    down!(device, C(handle, flags) -> vk::Result)
}

pub(super) unsafe extern "system" fn begin<const C: usize>(
    handle: vk::CommandBuffer,
    info: &vk::CommandBufferBeginInfo,
) -> vk::Result {
    // SAFETY: the buffer is live.
    let device = unsafe { DeviceState::of(handle) };
    let result = down!(device, C(handle, info) -> vk::Result);
    if result == vk::Result::SUCCESS {
        let continues = info
            .flags
            .contains(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE);
        // SAFETY: the game is recording this buffer. The inheritance info is read only for a
        // secondary one, since a primary's may be garbage.
        unsafe {
            record(handle, |recorder| {
                let inherited = (recorder.secondary && continues)
                    .then(|| inherited_views(device, &*info.p_inheritance_info));
                recorder.begin(info.flags, inherited);
            })
        };
    }
    result
}

/// # Safety
/// `info` must be valid, with its chain.
unsafe fn inherited_views(device: &LayerDevice, info: &vk::CommandBufferInheritanceInfo) -> u32 {
    if !info.render_pass.is_null() {
        return device.views(info.render_pass, info.subpass);
    }
    // SAFETY: the caller's promise.
    let chain = unsafe { NextChain::new(info.p_next) };
    let rendering = chain.find::<vk::CommandBufferInheritanceRenderingInfo>();
    view_count(rendering.map_or(0, |rendering| rendering.view_mask))
}

pub(super) unsafe extern "system" fn end<const C: usize>(handle: vk::CommandBuffer) -> vk::Result {
    // SAFETY: the game is recording this buffer.
    let device = unsafe { record(handle, |recorder| recorder.end()) };
    down!(device, C(handle) -> vk::Result)
}

pub(super) unsafe extern "system" fn execute<const C: usize>(
    handle: vk::CommandBuffer,
    count: u32,
    secondaries: *const vk::CommandBuffer,
) {
    let mut singly = false;
    // SAFETY: the game is recording this buffer.
    let device = unsafe { record(handle, |it| singly = it.brackets_secondaries()) };
    if !singly {
        down!(device, C(handle, count, secondaries));
    }
    // SAFETY: the array is valid during the call.
    for secondary in unsafe { array(secondaries, count) } {
        // SAFETY: a buffer that is being executed is live and has been recorded.
        let other =
            unsafe { CommandBufferState::of(*secondary).map(|it| (it.recording(), &it.name)) };
        let mut included = false;
        if let Some((other, name)) = other {
            // SAFETY: the game is recording this buffer.
            unsafe {
                record(handle, |it| {
                    included = it.begin_secondary(other, &lock(name))
                })
            };
        }
        if singly {
            down!(device, C(handle, 1u32, secondary));
        }
        if let Some((other, _)) = other.filter(|_| included) {
            // SAFETY: the game is recording this buffer.
            unsafe { record(handle, |it| it.end_secondary(other)) };
        }
    }
}

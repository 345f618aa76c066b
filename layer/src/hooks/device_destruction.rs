//! Destroying a device.

use ash::vk::{self, Handle};

use super::memory;
use crate::ffi::{NextFunctions, Opaque};
use crate::loader::dispatch_key;
use crate::process;
use crate::registry::{DEVICES, QUEUES};

pub(super) unsafe extern "system" fn destroy<const C: usize>(
    handle: vk::Device,
    allocator: Opaque,
) {
    if handle.is_null() {
        return;
    }
    // SAFETY: the game has finished with the device.
    let Some(device) = (unsafe { DEVICES.remove(dispatch_key(handle)) }) else {
        return;
    };
    // SAFETY: the game's work is done and no other thread uses the device or its queues.
    device.guard(|| unsafe {
        device
            .queues
            .iter()
            .for_each(|queue| queue.shut_down(&device));
        device.queries.destroy(&device.vk);
        memory::release_all(&device);
    });
    for queue in &device.queues {
        // SAFETY: the queues end with their device.
        unsafe { QUEUES.remove(queue.handle().as_raw()) };
    }
    // The driver may reuse the addresses of the game's command buffers, so forget them first.
    struct DestroyedDevice {
        next: NextFunctions,
    }
    let remains = DestroyedDevice { next: device.next };
    if device.is_inherited() {
        std::mem::forget(device);
    } else {
        process::contain(|| drop(device));
    }
    down!(remains, C(handle, allocator));
}

//! Finds the layer's state for a device from the handle that a hook is given.

use std::ops::Deref;

use ash::vk::{self, Handle};

use crate::device::LayerDevice;
use crate::handle_map::HandleMap;
use crate::loader::dispatch_key;
use crate::queue::{LayerQueue, QueueIdentity};
use crate::recording::{CommandBufferState, CommandPoolState, TimestampRecorder};

pub(crate) static DEVICES: HandleMap<Box<DeviceState>, 16> = HandleMap::new();
pub(crate) static QUEUES: HandleMap<&DeviceState, 16> = HandleMap::new();

/// A device, with the state of its queues and command pools.
pub(crate) struct DeviceState {
    pub(crate) device: LayerDevice,
    pub(crate) queues: Vec<LayerQueue>,
    pub(crate) pools: HandleMap<CommandPoolState, 256>,
}

impl Deref for DeviceState {
    type Target = LayerDevice;

    #[inline]
    fn deref(&self) -> &LayerDevice {
        &self.device
    }
}

impl DeviceState {
    /// # Safety
    /// `handle` must be a live device, queue or command buffer.
    #[inline]
    pub(crate) unsafe fn of(handle: impl Handle) -> &'static Self {
        let handle = handle.as_raw();
        // SAFETY: the state lives until the device is destroyed, and so as long as the handle.
        unsafe {
            match DEVICES.get(dispatch_key(vk::Device::from_raw(handle))) {
                Some(device) => device.as_ref(),
                None => Self::of_stray(handle),
            }
        }
    }

    /// A layer above this one may use queues and buffers that it never made dispatchable.
    ///
    /// # Safety
    /// `handle` must be a live queue or command buffer.
    #[cold]
    unsafe fn of_stray(handle: u64) -> &'static Self {
        // SAFETY: the caller's promise.
        let device = unsafe {
            let owner =
                |buffer: &CommandBufferState| DEVICES.get(dispatch_key(buffer.device.vk.handle()));
            let of_buffer = CommandBufferState::of(Handle::from_raw(handle)).and_then(owner);
            of_buffer
                .map(|state| &**state.as_ref())
                .or_else(|| Some(*QUEUES.get(handle)?.as_ref()))
        };
        device.expect("every queue and command buffer has come through the layer")
    }

    /// Notes the handle of the queue with this family, these flags and this index.
    pub(crate) fn remember_queue(&'static self, identity: QueueIdentity, handle: vk::Queue) {
        let queue = self.queues.iter().find(|queue| queue.identity == identity);
        if !handle.is_null() && queue.is_some_and(|queue| queue.set_handle(handle)) {
            QUEUES.insert(handle.as_raw(), self);
        }
    }

    pub(crate) fn queue(&self, handle: vk::Queue) -> Option<&LayerQueue> {
        self.queues.iter().find(|queue| queue.handle() == handle)
    }

    /// Publishes whatever work has finished. It never waits.
    pub(crate) fn collect(&self) {
        self.queues.iter().for_each(|queue| queue.try_collect(self));
    }
}

/// Lets `work` change the recording of a command buffer, and returns the buffer's device.
///
/// # Safety
/// The buffer must be live, and the calling hook must have sole use of it and of its pool.
#[inline(always)]
pub(crate) unsafe fn record(
    handle: vk::CommandBuffer,
    work: impl FnOnce(&mut TimestampRecorder),
) -> &'static LayerDevice {
    // SAFETY: the caller's promise.
    unsafe {
        let Some(buffer) = CommandBufferState::of(handle) else {
            return DeviceState::of(handle);
        };
        let mut recorder = buffer.recorder(handle);
        buffer.device.guard(|| work(&mut recorder));
        buffer.device
    }
}

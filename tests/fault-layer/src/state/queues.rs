//! The queues that a device pretends to have, and the driver's only real one.

use std::sync::Mutex;

use ash::vk::{self, Handle};

use crate::arguments::dispatch_key;

/// What a queue's handle points to. The loader expects its table pointer first.
#[repr(C)]
pub(crate) struct FakeQueue {
    pub(crate) dispatch_key: usize,
    pub(crate) family: u32,
    pub(crate) index: u32,
    pub(crate) flags: vk::DeviceQueueCreateFlags,
}

pub(crate) struct FakeQueues {
    pub(crate) real: Mutex<vk::Queue>,
    pub(crate) offered: Box<[FakeQueue]>,
}

impl FakeQueues {
    pub(crate) fn new(next: &ash::Device, wanted: &[vk::DeviceQueueCreateInfo]) -> Self {
        let dispatch_key = dispatch_key(next.handle());
        let real = trust!(next.get_device_queue(0, 0));
        // The loader never sees this handle, and a layer below would find no table in it.
        trust!(*(real.as_raw() as *mut usize) = dispatch_key);
        let offered = wanted.iter().flat_map(|info| {
            (0..info.queue_count).map(|index| FakeQueue {
                dispatch_key,
                family: info.queue_family_index,
                index,
                flags: info.flags,
            })
        });
        Self {
            real: Mutex::new(real),
            offered: offered.collect(),
        }
    }
}

//! Times the Vulkan calls that cause hitches, on the thread that makes them.

use ash::vk;
use orbit_shared_mem::vulkan::{CallRecord, VulkanFunction, kind};
use orbit_shared_mem::{Ring, now_ns};

use crate::device::LayerDevice;

/// A call in progress. With nobody listening it does not even read the clock.
pub(crate) struct CallTimer<'a> {
    device: &'a LayerDevice,
    pub(crate) ring: Option<&'static Ring>,
    pub(crate) call: CallRecord,
}

impl<'a> CallTimer<'a> {
    pub(crate) fn start(device: &'a LayerDevice, function: VulkanFunction, amount: u64) -> Self {
        let ring = device.guard(|| device.listener()).flatten();
        let call = CallRecord {
            start_ns: ring.map_or(0, |_| now_ns()),
            function: function as u32,
            amount,
            ..CallRecord::default()
        };
        Self { device, ring, call }
    }

    /// Leaves out a call that only polls, since a game may make millions.
    pub(crate) fn unless_polling(mut self, polling: bool) -> Self {
        self.ring = self.ring.filter(|_| !polling);
        self
    }

    /// Makes the call. Its start is published first, so that a capture shows a call that hangs.
    pub(crate) fn run(&mut self, call: impl FnOnce() -> vk::Result) -> vk::Result {
        self.write(kind::CALL_ENTERED);
        self.poll(call)
    }

    /// Makes a call that cannot hang.
    pub(crate) fn poll(&mut self, call: impl FnOnce() -> vk::Result) -> vk::Result {
        let result = call();
        self.call.end_ns = self.ring.map_or(0, |_| now_ns());
        self.call.result = result.as_raw();
        result
    }

    pub(crate) fn finish(self) {
        self.write(kind::CALL);
        self.device.check(vk::Result::from_raw(self.call.result));
    }

    pub(crate) fn time(mut self, call: impl FnOnce() -> vk::Result) -> vk::Result {
        let result = self.run(call);
        self.finish();
        result
    }

    fn write(&self, kind: u16) {
        if let Some(ring) = self.ring {
            self.device.guard(|| ring.write(kind, &self.call, &[]));
        }
    }
}

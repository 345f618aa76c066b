//! The failures and delays that are in force on a device.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use ash::vk;

use crate::faults::FAULTS;

#[derive(Default)]
pub(crate) struct Failures {
    pub(crate) is_lost: AtomicBool,
    pub(crate) is_out_of_memory: AtomicBool,
    pub(crate) query_pools: AtomicU32,
    pub(crate) presents: Delay,
    pub(crate) allocations: Delay,
}

/// Makes some calls of one function slow.
#[derive(Default)]
pub(crate) struct Delay {
    pub(crate) calls: AtomicU32,
}

impl Delay {
    pub(crate) fn apply(&self, regular_ms: Option<u64>) {
        let call = self.calls.fetch_add(1, SeqCst) + 1;
        let regular_ms = regular_ms.filter(|_| call.is_multiple_of(FAULTS.slow_every.unwrap_or(1)));
        std::thread::sleep(Duration::from_millis(regular_ms.unwrap_or(0)));
    }
}

impl Failures {
    pub(crate) fn for_submit(&self) -> Option<vk::Result> {
        if self.is_lost.load(SeqCst) {
            return Some(vk::Result::ERROR_DEVICE_LOST);
        }
        (self.is_out_of_memory.load(SeqCst)).then_some(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)
    }

    pub(crate) fn unless_lost(&self, result: vk::Result) -> vk::Result {
        if self.is_lost.load(SeqCst) {
            return vk::Result::ERROR_DEVICE_LOST;
        }
        result
    }
}

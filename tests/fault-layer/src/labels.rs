//! Counts the debug calls that arrive, so that a test can see whether they were forwarded.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use ash::vk;

use crate::state::device_of;

/// The first argument of these may also be a queue, which finds its device in the same way.
pub(crate) extern "system" fn begin(commands: vk::CommandBuffer, _label: *const c_void) {
    device_of(commands).labels.begins.fetch_add(1, Relaxed);
}

pub(crate) extern "system" fn end(commands: vk::CommandBuffer) {
    device_of(commands).labels.ends.fetch_add(1, Relaxed);
}

pub(crate) extern "system" fn insert(commands: vk::CommandBuffer, _label: *const c_void) {
    device_of(commands).labels.inserts.fetch_add(1, Relaxed);
}

pub(crate) extern "system" fn name(_: vk::Device, _info: *const c_void) -> vk::Result {
    vk::Result::SUCCESS
}

//! Counts the debug calls that arrive, so that a test can see whether they were forwarded.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ash::vk;

use crate::chain::device_of;

#[derive(Default)]
pub(crate) struct LabelCounts {
    begins: AtomicU64,
    ends: AtomicU64,
    inserts: AtomicU64,
}

impl LabelCounts {
    pub(crate) fn print(&self) {
        let [begins, ends, inserts] = [&self.begins, &self.ends, &self.inserts];
        eprintln!("fault layer saw labels: {begins:?} begun, {ends:?} ended, {inserts:?} inserted");
    }
}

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

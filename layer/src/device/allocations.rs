//! How much device memory the process has allocated.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ash::vk;
use orbit_shared_mem::vulkan::{MemoryRecord, kind};
use orbit_shared_mem::{Ring, now_ns};
use rustc_hash::FxHashMap;

pub(crate) static DEVICE_LOCAL: AtomicU64 = AtomicU64::new(0);
pub(crate) static HOST: AtomicU64 = AtomicU64::new(0);

/// Each allocation's size, and the total that it counts towards.
pub(crate) type Allocations = FxHashMap<vk::DeviceMemory, (u64, &'static AtomicU64)>;

pub(crate) fn publish(ring: &Ring) {
    let memory = MemoryRecord {
        time_ns: now_ns(),
        device_local: DEVICE_LOCAL.load(Relaxed),
        host: HOST.load(Relaxed),
    };
    ring.write(kind::MEMORY, &memory, &[]);
}

//! A GPU's counter, faked from lavapipe's timestamps, which are `CLOCK_MONOTONIC` nanoseconds.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem;

use ash::vk;

use crate::faults::FAULTS;

/// Where the counter starts unless it is to wrap. An `f64` cannot hold such a number exactly.
const FIRST_TICK: u64 = (1 << 60) + (1 << 20) + 1;

#[derive(Default)]
pub(crate) struct FakeClock {
    pub(crate) origin_ns: u64,
    pub(crate) has_calibrated: bool,
    pub(crate) faked_pools: HashSet<vk::QueryPool>,
    pub(crate) bindings: HashMap<vk::Buffer, (vk::DeviceMemory, u64)>,
    /// Where each mapped allocation's first byte is, or would be if it were mapped whole.
    pub(crate) mappings: HashMap<vk::DeviceMemory, u64>,
    /// The buffer and offset of each timestamp that a recording copies.
    pub(crate) copies: HashMap<vk::CommandBuffer, Vec<(vk::Buffer, u64)>>,
}

impl FakeClock {
    pub(crate) fn start() -> Self {
        Self {
            origin_ns: now_ns(libc::CLOCK_MONOTONIC),
            ..Self::default()
        }
    }

    pub(crate) fn set_faked(&mut self, pool: vk::QueryPool, is_faked: bool) {
        if is_faked {
            self.faked_pools.insert(pool);
        } else {
            self.faked_pools.remove(&pool);
        }
    }

    pub(crate) fn is_faked(&self, pool: vk::QueryPool) -> bool {
        self.faked_pools.contains(&pool)
    }

    pub(crate) fn ticks_at(&self, time_ns: u64) -> u64 {
        if !FAULTS.changes_ticks() {
            return time_ns;
        }
        let speed = 1.0 + FAULTS.drift_ppm.unwrap_or(0.0) / 1e6;
        let ticks = |ns: u64| (ns as f64 * speed / f64::from(FAULTS.period.unwrap_or(1.0))) as u64;
        let first = (FAULTS.wrap_ms).map_or(FIRST_TICK, |ms| ticks(ms * 1_000_000).wrapping_neg());
        let unused_bits = 64 - FAULTS.valid_bits.unwrap_or(64);
        let count = first.wrapping_add(ticks(time_ns.saturating_sub(self.origin_ns)));
        count & u64::MAX.checked_shr(unused_bits).unwrap_or(0)
    }

    /// Converts a 64-bit query result in place. Lavapipe gives 0 for a query that was not written.
    pub(crate) fn convert(&self, result: *mut u64) {
        let (time_ns, shift_ns) = (trust!(*result), FAULTS.shift_ms.unwrap_or(0) * 1_000_000);
        if time_ns != 0 {
            trust!(*result = self.ticks_at(time_ns + shift_ns));
        }
    }

    /// Converts what these command buffers, which have just run, copied to mapped memory.
    pub(crate) fn convert_copies(&self, commands: impl Iterator<Item = vk::CommandBuffer>) {
        let copies = commands.filter_map(|commands| self.copies.get(&commands));
        let addresses = copies.flatten().map(|(buffer, offset)| {
            let (memory, start) = self.bindings[buffer];
            self.mappings[&memory] + start + offset
        });
        for address in addresses.collect::<BTreeSet<_>>() {
            self.convert(address as *mut u64);
        }
    }
}

pub(crate) fn now_ns(clock: libc::clockid_t) -> u64 {
    // SAFETY: all zeroes are a valid time.
    let mut time: libc::timespec = unsafe { mem::zeroed() };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

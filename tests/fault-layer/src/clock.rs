//! Turns lavapipe's timestamps, which are `CLOCK_MONOTONIC` nanoseconds, into another GPU's ticks.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::c_void;
use std::mem;

use ash::vk::{self, QueryResultFlags};

use crate::array;
use crate::chain::{device_of, lock};
use crate::faults::FAULTS;

/// Where the counter starts unless it is to wrap. An `f64` cannot hold such a number exactly.
const FIRST_TICK: u64 = (1 << 60) + (1 << 20) + 1;

#[derive(Default)]
pub(crate) struct Clock {
    origin_ns: u64,
    has_calibrated: bool,
    faked_pools: HashSet<vk::QueryPool>,
    bindings: HashMap<vk::Buffer, (vk::DeviceMemory, u64)>,
    /// Where each mapped allocation's first byte is, or would be if it were mapped whole.
    mappings: HashMap<vk::DeviceMemory, u64>,
    /// The buffer and offset of each timestamp that a recording copies.
    copies: HashMap<vk::CommandBuffer, Vec<(vk::Buffer, u64)>>,
}

impl Clock {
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

    fn ticks_at(&self, time_ns: u64) -> u64 {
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
    fn convert(&self, result: *mut u64) {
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

fn now_ns(clock: libc::clockid_t) -> u64 {
    // SAFETY: all zeroes are a valid time.
    let mut time: libc::timespec = unsafe { mem::zeroed() };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub(crate) extern "system" fn calibrate(
    device: vk::Device,
    count: u32,
    infos: *const vk::CalibratedTimestampInfoKHR,
    output: *mut u64,
    deviation_ns: &mut u64,
) -> vk::Result {
    let device = device_of(device);
    let mut clock = lock(&device.clock);
    let monotonic_ns = now_ns(libc::CLOCK_MONOTONIC);
    let raw_ns = now_ns(libc::CLOCK_MONOTONIC_RAW);
    *deviation_ns = now_ns(libc::CLOCK_MONOTONIC) - monotonic_ns + 1;
    if mem::replace(&mut clock.has_calibrated, true) && FAULTS.poor_calibration {
        *deviation_ns += 5_000_000;
    }
    for (index, info) in array(infos, count).iter().enumerate() {
        let time = match info.time_domain {
            vk::TimeDomainKHR::DEVICE => clock.ticks_at(monotonic_ns),
            vk::TimeDomainKHR::CLOCK_MONOTONIC_RAW => raw_ns,
            vk::TimeDomainKHR::CLOCK_MONOTONIC if !FAULTS.raw_clock_only => monotonic_ns,
            other => panic!("time domain {} was not offered", other.as_raw()),
        };
        trust!(*output.add(index) = time);
    }
    vk::Result::SUCCESS
}

pub(crate) extern "system" fn bind_buffer(
    handle: vk::Device,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    offset: u64,
) -> vk::Result {
    let device = device_of(handle);
    lock(&device.clock)
        .bindings
        .insert(buffer, (memory, offset));
    trust!((device.next.fp_v1_0().bind_buffer_memory)(
        handle, buffer, memory, offset
    ))
}

pub(crate) extern "system" fn map_memory(
    handle: vk::Device,
    memory: vk::DeviceMemory,
    offset: u64,
    size: u64,
    flags: vk::MemoryMapFlags,
    output: &mut *mut c_void,
) -> vk::Result {
    let device = device_of(handle);
    let result = trust!((device.next.fp_v1_0().map_memory)(
        handle, memory, offset, size, flags, output
    ));
    if result == vk::Result::SUCCESS {
        lock(&device.clock)
            .mappings
            .insert(memory, *output as u64 - offset);
    }
    result
}

pub(crate) extern "system" fn begin_commands(
    commands: vk::CommandBuffer,
    info: &vk::CommandBufferBeginInfo,
) -> vk::Result {
    let device = device_of(commands);
    lock(&device.clock).copies.remove(&commands);
    trust!((device.next.fp_v1_0().begin_command_buffer)(commands, info))
}

pub(crate) extern "system" fn record_copy(
    commands: vk::CommandBuffer,
    pool: vk::QueryPool,
    first: u32,
    count: u32,
    buffer: vk::Buffer,
    offset: u64,
    stride: u64,
    flags: QueryResultFlags,
) {
    let device = device_of(commands);
    let mut clock = lock(&device.clock);
    if clock.is_faked(pool) && flags.contains(QueryResultFlags::TYPE_64) {
        let places = (0..u64::from(count)).map(|index| (buffer, offset + index * stride));
        clock.copies.entry(commands).or_default().extend(places);
    }
    let copy = device.next.fp_v1_0().cmd_copy_query_pool_results;
    trust!(copy(
        commands, pool, first, count, buffer, offset, stride, flags
    ));
}

pub(crate) extern "system" fn query_results(
    handle: vk::Device,
    pool: vk::QueryPool,
    first: u32,
    count: u32,
    size: usize,
    output: *mut c_void,
    stride: u64,
    flags: QueryResultFlags,
) -> vk::Result {
    let device = device_of(handle);
    let get = device.next.fp_v1_0().get_query_pool_results;
    let result = trust!(get(handle, pool, first, count, size, output, stride, flags));
    let clock = lock(&device.clock);
    if clock.is_faked(pool) && flags.contains(QueryResultFlags::TYPE_64) {
        for index in 0..u64::from(count) {
            clock.convert(output.wrapping_byte_add((index * stride) as usize).cast());
        }
    }
    device.failures.unless_lost(result)
}

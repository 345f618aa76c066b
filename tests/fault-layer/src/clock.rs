//! The calls through which timestamps reach the program, in which they become another GPU's ticks.

use std::ffi::c_void;
use std::mem;

use ash::vk::{self, QueryResultFlags};

use crate::arguments::array;
use crate::display;
use crate::faults::FAULTS;
use crate::state::clock::now_ns;
use crate::state::{device_of, lock};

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
            _ if let Some(time) = display::stage_clock(info) => time,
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

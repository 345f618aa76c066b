//! What the physical device says about itself.

use std::ffi::{CStr, c_char, c_void};

use ash::vk::{self, QueueFlags, TimeDomainKHR};
use ash::{ext, khr};

use crate::arguments::{chained, enumerate};
use crate::display;
use crate::faults::FAULTS;
use crate::state::instance_of;

pub(crate) fn is_hidden(extension: &CStr) -> bool {
    let calibration = [
        ext::calibrated_timestamps::NAME,
        khr::calibrated_timestamps::NAME,
    ];
    FAULTS.no_calibration && calibration.contains(&extension)
}

pub(crate) extern "system" fn extensions(
    physical: vk::PhysicalDevice,
    layer: *const c_char,
    count: &mut u32,
    output: *mut vk::ExtensionProperties,
) -> vk::Result {
    let next = &instance_of(physical).next;
    if !layer.is_null() {
        let list = next.fp_v1_0().enumerate_device_extension_properties;
        return trust!(list(physical, layer, count, output));
    }
    let mut all = match trust!(next.enumerate_device_extension_properties(physical)) {
        Ok(all) => all,
        Err(error) => return error,
    };
    all.retain(|extension| !extension.extension_name_as_c_str().is_ok_and(is_hidden));

    if FAULTS.debug_marker {
        let marker = vk::ExtensionProperties::default().spec_version(4);
        all.extend(marker.extension_name(ext::debug_marker::NAME));
    }
    for name in display::extensions() {
        all.retain(|known| known.extension_name_as_c_str() != Ok(name));
        all.extend(
            vk::ExtensionProperties::default()
                .spec_version(1)
                .extension_name(name),
        );
    }
    enumerate(&all, count, output)
}

pub(crate) extern "system" fn properties(
    physical: vk::PhysicalDevice,
    output: &mut vk::PhysicalDeviceProperties,
) {
    *output = trust!(
        instance_of(physical)
            .next
            .get_physical_device_properties(physical)
    );
    change_limits(&mut output.limits);
}

pub(crate) extern "system" fn properties2(
    physical: vk::PhysicalDevice,
    output: &mut vk::PhysicalDeviceProperties2,
) {
    trust!((instance_of(physical).get_properties2)(physical, output));
    change_limits(&mut output.properties.limits);
}

fn change_limits(limits: &mut vk::PhysicalDeviceLimits) {
    limits.timestamp_period = FAULTS.period.unwrap_or(limits.timestamp_period);
    if FAULTS.many_queues {
        limits.timestamp_compute_and_graphics = vk::FALSE;
    }
}

pub(crate) extern "system" fn features2(
    physical: vk::PhysicalDevice,
    output: &mut vk::PhysicalDeviceFeatures2,
) {
    trust!((instance_of(physical).get_features2)(physical, output));
    if let Some(feature) = protection_feature(output.p_next) {
        trust!(feature.write(FAULTS.protected_queues.into()));
    }
    for feature in display::features(output.p_next) {
        trust!(feature.write(vk::TRUE));
    }
}

/// Where a chain holds `protectedMemory`.
pub(crate) fn protection_feature(chain: *const c_void) -> Option<*mut vk::Bool32> {
    let kind = vk::StructureType::PHYSICAL_DEVICE_PROTECTED_MEMORY_FEATURES;
    let features = chained(chain, kind).next()?;
    let features = features.cast::<vk::PhysicalDeviceProtectedMemoryFeatures>();
    Some(trust!(&raw mut (*features).protected_memory))
}

fn family_list(physical: vk::PhysicalDevice) -> Vec<vk::QueueFamilyProperties> {
    let next = &instance_of(physical).next;
    let mut real = trust!(next.get_physical_device_queue_family_properties(physical))[0];
    real.timestamp_valid_bits = FAULTS.valid_bits.unwrap_or(real.timestamp_valid_bits);
    if FAULTS.protected_queues {
        real.queue_flags |= QueueFlags::PROTECTED;
    }
    if !FAULTS.many_queues {
        return vec![real];
    }
    vec![
        real.queue_count(2),
        real.queue_flags(QueueFlags::COMPUTE | QueueFlags::TRANSFER),
        real.queue_flags(QueueFlags::TRANSFER),
        real.timestamp_valid_bits(0),
    ]
}

pub(crate) extern "system" fn families(
    physical: vk::PhysicalDevice,
    count: &mut u32,
    output: *mut vk::QueueFamilyProperties,
) {
    let _ = enumerate(&family_list(physical), count, output);
}

pub(crate) extern "system" fn families2(
    physical: vk::PhysicalDevice,
    count: &mut u32,
    output: *mut vk::QueueFamilyProperties2,
) {
    let mut list = family_list(physical);
    if !output.is_null() {
        list.truncate(*count as usize);
        for (index, family) in list.iter().enumerate() {
            trust!((*output.add(index)).queue_family_properties = *family);
        }
    }
    *count = list.len() as u32;
}

pub(crate) extern "system" fn time_domains(
    _: vk::PhysicalDevice,
    count: &mut u32,
    output: *mut TimeDomainKHR,
) -> vk::Result {
    let mut domains = vec![TimeDomainKHR::DEVICE, TimeDomainKHR::CLOCK_MONOTONIC_RAW];
    if !FAULTS.raw_clock_only {
        domains.push(TimeDomainKHR::CLOCK_MONOTONIC);
    }
    domains.extend(
        FAULTS
            .present_timing
            .then_some(orbit_display::present_timing::STAGE_LOCAL),
    );
    enumerate(&domains, count, output)
}

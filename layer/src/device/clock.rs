//! Reading the GPU's counter and the CPU's clock together.

use std::ffi::CStr;
use std::ptr;

use ash::vk::{self, TimeDomainKHR as Domain};
use orbit_shared_mem::now_ns;
use orbit_shared_mem::vulkan::Calibration;

use crate::instance::LayerInstance;

/// Preemption spoils a reading, so take the best of a few; never wait for a good one.
const TRIES: usize = 3;

/// One of the two equivalent extensions for calibrated timestamps.
#[derive(Clone, Copy)]
pub(crate) struct CalibrationExtension {
    pub(crate) extension: &'static CStr,
    pub(crate) function: &'static CStr,
    host: Domain,
}

impl CalibrationExtension {
    pub(crate) fn find(
        instance: &LayerInstance,
        gpu: vk::PhysicalDevice,
        is_supported: impl Fn(&CStr) -> bool,
    ) -> Option<Self> {
        let names = [
            (
                ash::ext::calibrated_timestamps::NAME,
                c"vkGetCalibratedTimestampsEXT",
            ),
            (
                ash::khr::calibrated_timestamps::NAME,
                c"vkGetCalibratedTimestampsKHR",
            ),
        ];
        let mut candidates = names.into_iter().zip(instance.get_time_domains);
        candidates.find_map(|((extension, function), get_domains)| {
            let get_domains = get_domains.filter(|_| is_supported(extension))?;
            let mut domains = [Domain::DEVICE; 16];
            let mut count = domains.len() as u32;
            // SAFETY: the device has the extension, and the array has room for `count` domains.
            let result = unsafe { get_domains(gpu, &mut count, domains.as_mut_ptr()) };
            let domains = domains.get(..count as usize)?;
            let host = [Domain::CLOCK_MONOTONIC, Domain::CLOCK_MONOTONIC_RAW]
                .into_iter()
                .find(|host| domains.contains(host))?;
            let usable = result.as_raw() >= 0 && domains.contains(&Domain::DEVICE);
            usable.then_some(Self {
                extension,
                function,
                host,
            })
        })
    }
}

pub(crate) struct DeviceClock {
    device: vk::Device,
    read: vk::PFN_vkGetCalibratedTimestampsKHR,
    host: Domain,
}

impl DeviceClock {
    /// # Safety
    /// `device` must have the extension enabled, and outlive the result.
    pub(crate) unsafe fn new(
        support: CalibrationExtension,
        device: vk::Device,
        resolver: vk::PFN_vkGetDeviceProcAddr,
    ) -> Option<Self> {
        // SAFETY: both extensions' functions have this type.
        let read =
            unsafe { std::mem::transmute_copy(&resolver(device, support.function.as_ptr())?) };
        let host = support.host;
        Some(Self { device, read, host })
    }

    pub(crate) fn calibrate(&self) -> Option<Calibration> {
        let readings = (0..TRIES).filter_map(|_| self.read_once());
        readings.min_by_key(|reading| reading.error_ns)
    }

    fn read_once(&self) -> Option<Calibration> {
        let domains = [Domain::DEVICE, self.host]
            .map(|domain| vk::CalibratedTimestampInfoKHR::default().time_domain(domain));
        let (mut values, mut error_ns) = ([0; 2], 0);
        // SAFETY: the driver listed both domains, and there is room for two values.
        let result = unsafe {
            (self.read)(
                self.device,
                2,
                domains.as_ptr(),
                values.as_mut_ptr(),
                &mut error_ns,
            )
        };
        result.result().ok()?;
        let [ticks, mut time_ns] = values;
        if self.host == Domain::CLOCK_MONOTONIC_RAW {
            let (before, raw, after) = (now_ns(), raw_now_ns(), now_ns());
            time_ns = before
                .midpoint(after)
                .wrapping_sub(raw)
                .wrapping_add(time_ns);
            error_ns = error_ns.saturating_add((after - before) / 2);
        }
        Some(Calibration {
            ticks,
            time_ns,
            error_ns,
        })
    }
}

fn raw_now_ns() -> u64 {
    // SAFETY: zero is a valid `timespec`, and the call only writes to it.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, ptr::from_mut(&mut time));
        time
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

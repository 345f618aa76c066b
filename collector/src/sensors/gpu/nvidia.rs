//! The sensors of NVIDIA's own driver, through its library NVML, which is loaded at run time.
//!
//! Its calls take locks that the game needs too. Two are known to make games stutter, and are never
//! made: the list of processes, and the throttle reasons of the moment. The time that each limit
//! has applied so far says the same, however seldom it is read.

use nvml_wrapper::Nvml;
use nvml_wrapper::bitmasks::InitFlags;
use nvml_wrapper::enum_wrappers::device::{Clock, PerformancePolicy, TemperatureSensor};
use nvml_wrapper::error::NvmlError;
use orbit_capture::Sensor;

use super::super::polling::{Readings, SensorGroup};

pub(super) struct NvidiaSensors {
    nvml: Nvml,
    address: String,
}

impl NvidiaSensors {
    pub(super) fn open(address: &str) -> Result<Self, NvmlError> {
        // Without this flag NVML attaches to every GPU, which wakes those that sleep.
        let nvml = Nvml::init_with_flags(InitFlags::NO_ATTACH)?;
        nvml.device_by_pci_bus_id(address)?;
        let address = address.to_owned();
        Ok(Self { nvml, address })
    }
}

impl SensorGroup for NvidiaSensors {
    fn read(&mut self, out: &mut Readings) {
        let Ok(gpu) = self.nvml.device_by_pci_bus_id(self.address.as_str()) else {
            return;
        };
        let number = |value: Result<u32, NvmlError>| value.ok().map(f64::from);
        out.level(Sensor::GpuClock, number(gpu.clock_info(Clock::Graphics)));
        out.level(
            Sensor::GpuLoad,
            number(gpu.utilization_rates().map(|it| it.gpu)),
        );
        out.level(
            Sensor::GpuPower,
            number(gpu.power_usage()).map(|mw| mw / 1e3),
        );
        out.level(
            Sensor::GpuTemperature,
            number(gpu.temperature(TemperatureSensor::Gpu)),
        );
        if let Ok(memory) = gpu.memory_info() {
            out.level(Sensor::VideoMemoryTotal, Some(memory.total as f64));
            let used = memory.total.saturating_sub(memory.free);
            out.level(Sensor::VideoMemoryUsed, Some(used as f64));
        }
        for (sensor, policy) in [
            (Sensor::GpuPowerThrottling, PerformancePolicy::Power),
            (Sensor::GpuHeatThrottling, PerformancePolicy::Thermal),
        ] {
            let ns = gpu
                .violation_status(policy)
                .ok()
                .map(|it| it.violation_time);
            out.total(sensor, ns.map(|ns| ns as f64 / 1e7));
        }
    }
}

//! The processor's clocks, its thermal throttling, and the settings that trade speed for power.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use orbit_capture::{Instant, Sensor, SharedWriter, Time, TrackKind, setup_facts};

use super::polling::{NumberFile, Readings, SensorGroup, entries, read_text};

const CPUS: &str = "devices/system/cpu";

/// The clock of each group of cores that share one.
pub(super) struct CpuClocks(Vec<NumberFile>);

fn of_each_policy(sys: &Path, file: &str) -> Vec<NumberFile> {
    let policies = entries(sys.join(CPUS).join("cpufreq"), "policy");
    Vec::from_iter(policies.iter().map(|it| NumberFile::open(it.join(file))))
}

fn greatest_megahertz(kilohertz: &mut [NumberFile]) -> Option<f64> {
    let values = kilohertz.iter_mut().filter_map(|it| it.divided(1000.0));
    values.reduce(f64::max).map(f64::round)
}

impl CpuClocks {
    pub(super) fn open(sys: &Path) -> Self {
        Self(of_each_policy(sys, "scaling_cur_freq"))
    }
}

impl SensorGroup for CpuClocks {
    /// Idle cores are slow on purpose. The fastest is one that works, as the game's threads do.
    fn read(&mut self, out: &mut Readings) {
        out.level(Sensor::CpuClock, greatest_megahertz(&mut self.0));
    }
}

/// What holds the clocks down. It changes rarely, and some of it asks slow firmware.
pub(super) struct PowerLimits {
    clock_limits: Vec<NumberFile>,
    /// Only Intel's processors count these.
    throttle_counts: Vec<NumberFile>,
    /// Empty on a machine without a battery of its own.
    chargers: Vec<NumberFile>,
}

impl PowerLimits {
    pub(super) fn open(sys: &Path) -> Self {
        let counters = entries(sys.join(CPUS), "cpu").into_iter();
        let of_cores = counters.map(|it| it.join("thermal_throttle/core_throttle_count"));
        let of_package = sys
            .join(CPUS)
            .join("cpu0/thermal_throttle/package_throttle_count");
        let counters = of_cores.chain([of_package]).filter(|it| it.exists());
        // A mouse or a gamepad has a battery too.
        let supplies = entries(sys.join("class/power_supply"), "").into_iter();
        let supplies =
            supplies.filter(|it| read_text(it.join("scope")).as_deref() != Some("Device"));
        let (batteries, chargers): (Vec<_>, Vec<_>) =
            supplies.partition(|it| read_text(it.join("type")).as_deref() == Some("Battery"));
        let chargers = chargers.iter().filter(|_| !batteries.is_empty());
        Self {
            clock_limits: of_each_policy(sys, "scaling_max_freq"),
            throttle_counts: counters.map(NumberFile::open).collect(),
            chargers: chargers
                .map(|it| NumberFile::open(it.join("online")))
                .collect(),
        }
    }
}

impl SensorGroup for PowerLimits {
    fn read(&mut self, out: &mut Readings) {
        out.level(
            Sensor::CpuClockLimit,
            greatest_megahertz(&mut self.clock_limits),
        );
        let counts = self.throttle_counts.iter_mut().filter_map(NumberFile::read);
        out.total(Sensor::CpuHeatThrottling, counts.reduce(|a, b| a + b));
        let online = self.chargers.iter_mut().filter_map(NumberFile::read);
        let on_battery = online.reduce(f64::max).map(|it| f64::from(it == 0.0));
        out.level(Sensor::OnBattery, on_battery);
    }
}

/// The governor and its like. Each is a fact, and each change is a mark on the timeline.
pub(super) struct PowerSettings {
    files: [(&'static str, PathBuf); 4],
    last: BTreeMap<&'static str, String>,
}

impl PowerSettings {
    pub(super) fn new(sys: &Path) -> Self {
        let of_cpu = |file| sys.join(CPUS).join("cpu0/cpufreq").join(file);
        Self {
            files: [
                (setup_facts::CPU_GOVERNOR, of_cpu("scaling_governor")),
                (setup_facts::CPU_FREQUENCY_DRIVER, of_cpu("scaling_driver")),
                (
                    setup_facts::CPU_ENERGY_PREFERENCE,
                    of_cpu("energy_performance_preference"),
                ),
                (
                    setup_facts::POWER_PROFILE,
                    sys.join("firmware/acpi/platform_profile"),
                ),
            ],
            last: BTreeMap::new(),
        }
    }

    pub(super) fn write_changes(&mut self, time: Time, writer: &SharedWriter) {
        for (key, path) in &self.files {
            let Some(value) = read_text(path).filter(|it| self.last.get(key) != Some(it)) else {
                continue;
            };
            let mut out = writer.lock();
            out.fact(key, &value);
            let track = out.track(TrackKind::Instants, 0, 0, "power settings");
            let name = out.name(&format!("{key}: {value}"));
            out.push(
                track,
                Instant {
                    time,
                    name,
                    link: 0,
                },
            );
            self.last.insert(key, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::polling::Reading::*;
    use super::super::tests::{read, tree};
    use super::*;

    #[test]
    fn a_laptop_on_battery() {
        let sys = tree(&[
            (
                "devices/system/cpu/cpufreq/policy0/scaling_cur_freq",
                "400000",
            ),
            (
                "devices/system/cpu/cpufreq/policy0/scaling_max_freq",
                "2000000",
            ),
            (
                "devices/system/cpu/cpufreq/policy1/scaling_cur_freq",
                "1900000",
            ),
            (
                "devices/system/cpu/cpufreq/policy2/scaling_cur_freq",
                "<unknown>",
            ),
            (
                "devices/system/cpu/cpu0/thermal_throttle/core_throttle_count",
                "3",
            ),
            (
                "devices/system/cpu/cpu0/thermal_throttle/package_throttle_count",
                "4",
            ),
            ("class/power_supply/AC/type", "Mains"),
            ("class/power_supply/AC/online", "0"),
            ("class/power_supply/BAT0/type", "Battery"),
        ]);
        assert_eq!(
            read(CpuClocks::open(sys.path())),
            [(Sensor::CpuClock, Level(1900.0))]
        );
        let expected = [
            (Sensor::CpuClockLimit, Level(2000.0)),
            (Sensor::CpuHeatThrottling, Total(7.0)),
            (Sensor::OnBattery, Level(1.0)),
        ];
        assert_eq!(read(PowerLimits::open(sys.path())), expected);
    }

    #[test]
    fn a_desktop_with_a_wireless_mouse_and_an_idle_usb_port_is_not_on_battery() {
        let sys = tree(&[
            ("class/power_supply/hidpp_battery_0/type", "Battery"),
            ("class/power_supply/hidpp_battery_0/scope", "Device"),
            ("class/power_supply/ucsi/type", "USB"),
            ("class/power_supply/ucsi/online", "0"),
        ]);
        assert_eq!(read(PowerLimits::open(sys.path())), []);
        assert_eq!(read(CpuClocks::open(sys.path())), []);
    }
}

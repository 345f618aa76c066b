//! The sensors of amdgpu: one binary file, `gpu_metrics`, and text files for what that lacks.

use std::ops::RangeInclusive;

use orbit_capture::Sensor;

use super::super::polling::{NumberFile, Readings, SensorGroup};
use super::cards::Card;
use crate::polled_file::PolledFile;

/// Where some versions of `gpu_metrics` keep each field, as the kernel's `kgd_pp_interface.h` lays
/// them out. Other versions are not read, since a field at a guessed place would be a wrong number.
struct MetricsLayout {
    format: u8,
    revisions: RangeInclusive<u8>,
    /// Each of these is a `u16`.
    clock: usize,
    temperature: usize,
    temperature_steps_a_degree: f64,
    /// The socket's power: its offset, its width, and its steps in a watt.
    power: Option<(usize, usize, f64)>,
    throttling: Throttling,
}

enum Throttling {
    /// The bits differ from chip to chip.
    Unknown,
    /// The offset of a `u64` whose bits mean the same on every chip.
    Bits(usize),
    /// The offsets of `u32` counters that grow while a limit on power or on heat applies.
    Residencies([usize; 3], [usize; 4]),
}

const CARD: MetricsLayout = MetricsLayout {
    format: 1,
    revisions: 3..=3,
    clock: 54,
    temperature: 4,
    temperature_steps_a_degree: 1.0,
    power: Some((22, 2, 1.0)),
    throttling: Throttling::Bits(112),
};

const APU: MetricsLayout = MetricsLayout {
    format: 2,
    revisions: 2..=4,
    clock: 76,
    temperature: 4,
    temperature_steps_a_degree: 100.0,
    power: Some((40, 2, 1000.0)),
    throttling: Throttling::Bits(120),
};

const LAYOUTS: [MetricsLayout; 4] = [
    CARD,
    APU,
    // Chips of this version disagree about the unit of power.
    MetricsLayout {
        revisions: 1..=1,
        power: None,
        throttling: Throttling::Unknown,
        ..APU
    },
    MetricsLayout {
        format: 3,
        revisions: 0..=0,
        clock: 174,
        power: Some((112, 4, 1000.0)),
        throttling: Throttling::Residencies([232, 236, 240], [228, 244, 248, 252]),
        ..APU
    },
];

/// Limits on power and on current.
const POWER_BITS: u64 = 0x00ff_00ff;
/// Limits on temperature, without that of the hot spot, which RDNA 3 nearly always sets.
const HEAT_BITS: u64 = 0xffff << 32 & !(1 << 36);

pub(super) struct AmdgpuSensors {
    metrics: Option<PolledFile>,
    residencies: Option<[u64; 2]>,
    /// Each with its sensor and its divisor, for what `gpu_metrics` does not give.
    text_files: [(Sensor, NumberFile, f64); 6],
}

impl AmdgpuSensors {
    pub(super) fn open(card: &Card) -> Self {
        let (device, hwmon) = (card.device(), card.hwmon());
        let of_device = |file| NumberFile::open(device.join(file));
        let of_hwmon = |file| NumberFile::open(hwmon.join(file));
        let metrics = PolledFile::open(device.join("gpu_metrics"));
        // Reading `power1_average` can hang the old cards, which have no `gpu_metrics`.
        let power: &[&str] = match metrics {
            Some(_) => &["power1_input", "power1_average"],
            None => &["power1_input"],
        };
        Self {
            metrics,
            residencies: None,
            text_files: [
                (Sensor::GpuClock, of_hwmon("freq1_input"), 1e6),
                // The load in `gpu_metrics` is in hundredths of a percent on some chips only.
                (Sensor::GpuLoad, of_device("gpu_busy_percent"), 1.0),
                (Sensor::GpuPower, NumberFile::first_of(&hwmon, power), 1e6),
                (Sensor::GpuTemperature, of_hwmon("temp1_input"), 1e3),
                (
                    Sensor::VideoMemoryTotal,
                    of_device("mem_info_vram_total"),
                    1.0,
                ),
                (
                    Sensor::VideoMemoryUsed,
                    of_device("mem_info_vram_used"),
                    1.0,
                ),
            ],
        }
    }

    fn read_metrics(&mut self, out: &mut Readings) -> Option<()> {
        let bytes = self.metrics.as_mut()?.read()?;
        let &[size_low, size_high, format, revision] = bytes.first_chunk()?;
        let bytes = bytes.get(..u16::from_le_bytes([size_low, size_high]).into())?;
        let fits = |it: &&MetricsLayout| it.format == format && it.revisions.contains(&revision);
        let layout = LAYOUTS.iter().find(fits)?;
        // A field that the chip lacks is all ones.
        let field = |offset: usize, width: usize| {
            let field = bytes.get(offset..offset + width)?;
            let mut value = [0; 8];
            value[..width].copy_from_slice(field);
            field
                .iter()
                .any(|byte| *byte != 0xff)
                .then_some(u64::from_le_bytes(value))
        };
        let number = |offset, width, steps: f64| Some(field(offset, width)? as f64 / steps);
        out.level(Sensor::GpuClock, number(layout.clock, 2, 1.0));
        let power = layout
            .power
            .and_then(|(at, width, steps)| number(at, width, steps));
        out.level(Sensor::GpuPower, power);
        let degrees = number(layout.temperature, 2, layout.temperature_steps_a_degree);
        out.level(Sensor::GpuTemperature, degrees);
        let [power, heat] = match layout.throttling {
            Throttling::Unknown => return None,
            Throttling::Bits(offset) => {
                let bits = field(offset, 8)?;
                [POWER_BITS, HEAT_BITS].map(|mask| bits & mask != 0)
            }
            Throttling::Residencies(power, heat) => {
                let sum = |offsets: &[usize]| offsets.iter().filter_map(|it| field(*it, 4)).sum();
                let now = [sum(&power), sum(&heat)];
                let before = self.residencies.replace(now)?;
                [0, 1].map(|it| now[it] != before[it])
            }
        };
        out.flag(Sensor::GpuPowerThrottling, Some(power));
        out.flag(Sensor::GpuHeatThrottling, Some(heat));
        Some(())
    }
}

impl SensorGroup for AmdgpuSensors {
    fn read(&mut self, out: &mut Readings) {
        self.read_metrics(out);
        for (sensor, file, divisor) in &mut self.text_files {
            if !out.has(*sensor) {
                out.level(*sensor, file.divided(*divisor));
            }
        }
    }
}

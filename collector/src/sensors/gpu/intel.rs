//! The sensors of i915 and xe, which are the same ones under other names.

use orbit_capture::Sensor;
use orbit_shared_mem::now_ns;

use super::super::polling::{MS, NumberFile, Readings, SensorGroup};
use super::cards::Card;

const POWER_REASONS: [&str; 4] = ["pl1", "pl2", "pl4", "vr_tdc"];
const HEAT_REASONS: [&str; 4] = ["thermal", "prochot", "ratl", "vr_thermalert"];

pub(super) struct IntelSensors {
    clock: NumberFile,
    /// The time so far in which the GPU was powered down for lack of work.
    idle_ms: NumberFile,
    /// When `idle_ms` was last read, and its value.
    last_idle: Option<(u64, f64)>,
    /// Only cards have these two.
    microjoules: NumberFile,
    temperature: NumberFile,
    /// Whether any of the reasons applies.
    is_throttled: NumberFile,
    reasons: [(Sensor, [NumberFile; 4]); 2],
}

impl IntelSensors {
    pub(super) fn open(card: &Card) -> Self {
        let (clock, idle, status, reason): (_, &[_], _, _) = match &*card.driver {
            "xe" => (
                "device/tile0/gt0/freq0/act_freq",
                &["device/tile0/gt0/gtidle/idle_residency_ms"],
                "device/tile0/gt0/freq0/throttle/status",
                "device/tile0/gt0/freq0/throttle/reason_",
            ),
            _ => (
                "gt_act_freq_mhz",
                &["gt/gt0/rc6_residency_ms", "power/rc6_residency_ms"],
                "gt/gt0/throttle_reason_status",
                "gt/gt0/throttle_reason_",
            ),
        };
        let open = |file: &str| NumberFile::open(card.folder.join(file));
        let reasons = |names: [&str; 4]| names.map(|name| open(&format!("{reason}{name}")));
        let hwmon = card.hwmon();
        Self {
            clock: open(clock),
            idle_ms: NumberFile::first_of(&card.folder, idle),
            last_idle: None,
            microjoules: NumberFile::first_of(&hwmon, &["energy1_input", "energy2_input"]),
            temperature: NumberFile::first_of(&hwmon, &["temp1_input", "temp2_input"]),
            is_throttled: open(status),
            reasons: [
                (Sensor::GpuPowerThrottling, reasons(POWER_REASONS)),
                (Sensor::GpuHeatThrottling, reasons(HEAT_REASONS)),
            ],
        }
    }

    /// The share of the time since the last reading in which the GPU was not idle.
    fn load(&mut self) -> Option<f64> {
        // A GPU that may not power down, or never has, says nothing by this.
        let (idle, now) = (self.idle_ms.read().filter(|it| *it > 0.0)?, now_ns());
        let (then, before) = self.last_idle.replace((now, idle))?;
        let idle_share = (idle - before) * MS as f64 / (now - then) as f64;
        Some(100.0 * (1.0 - idle_share.min(1.0)))
    }
}

impl SensorGroup for IntelSensors {
    fn read(&mut self, out: &mut Readings) {
        out.level(Sensor::GpuClock, self.clock.read());
        out.level(Sensor::GpuLoad, self.load());
        out.total(Sensor::GpuPower, self.microjoules.divided(1e6));
        out.level(Sensor::GpuTemperature, self.temperature.divided(1e3));
        let is_throttled = self.is_throttled.read().map(|it| it > 0.0);
        for (sensor, files) in &mut self.reasons {
            let applies = |any: bool| any && files.iter_mut().any(|it| it.read() == Some(1.0));
            out.flag(*sensor, is_throttled.map(applies));
        }
    }
}

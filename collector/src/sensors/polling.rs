//! Reads groups of sensors on a schedule that backs off, and writes their values as counters.

use std::path::Path;

use orbit_capture::{Counter, Sensor, SharedWriter, Time, TimeRange, TrackKind, Value, Writer};
use orbit_shared_mem::now_ns;
use rustc_hash::FxHashMap;

use crate::polled_file::PolledFile;

pub(super) const MS: u64 = 1_000_000;
pub(super) const SECOND: u64 = 1000 * MS;

/// A group rests for this many times as long as its reading takes, so it costs at most 0.04% of a
/// core, and holds a driver's lock for no more than that.
const REST_FACTOR: u64 = 2500;
const LONGEST_REST: u64 = 60 * SECOND;
/// An unchanged value is written again after this long, so that each window of the flight recorder
/// has it.
const REPEAT_AFTER: u64 = SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reading {
    /// The sensor's value now.
    Level(f64),
    /// A sum that only grows. The sensor's value is its growth in a second.
    Total(f64),
}

/// What one reading of a group found. A sensor that is absent or odd is left out.
#[derive(Debug, Default)]
pub(super) struct Readings(pub(super) Vec<(Sensor, Reading)>);

impl Readings {
    pub(super) fn level(&mut self, sensor: Sensor, value: Option<f64>) {
        let value = value.filter(|it| is_plausible(sensor, *it));
        self.0.extend(value.map(|it| (sensor, Reading::Level(it))));
    }

    pub(super) fn total(&mut self, sensor: Sensor, sum: Option<f64>) {
        self.0.extend(sum.map(|it| (sensor, Reading::Total(it))));
    }

    /// A throttle reason that is on or off at this moment.
    pub(super) fn flag(&mut self, sensor: Sensor, is_on: Option<bool>) {
        self.level(sensor, is_on.map(|on| if on { 100.0 } else { 0.0 }));
    }

    pub(super) fn has(&self, sensor: Sensor) -> bool {
        self.0.iter().any(|it| it.0 == sensor)
    }
}

/// Firmware reports a missing sensor as 0 or as all ones, and an idle GPU has a clock of 0.
fn is_plausible(sensor: Sensor, value: f64) -> bool {
    let range = match sensor {
        Sensor::GpuClock | Sensor::CpuClock | Sensor::CpuClockLimit => 1.0..=10_000.0,
        Sensor::GpuLoad => 0.0..=100.0,
        Sensor::GpuPower => 0.001..=2000.0,
        Sensor::GpuTemperature => 1.0..=150.0,
        Sensor::VideoMemoryTotal => 1.0..=f64::MAX,
        _ => 0.0..=f64::MAX,
    };
    range.contains(&value)
}

/// A file that holds one number, or that does not exist.
pub(super) struct NumberFile(Option<PolledFile>);

impl NumberFile {
    pub(super) fn open(path: impl AsRef<Path>) -> Self {
        Self(PolledFile::open(path))
    }

    /// The first of several files that exists.
    pub(super) fn first_of(folder: &Path, names: &[&str]) -> Self {
        Self(
            names
                .iter()
                .find_map(|it| PolledFile::open(folder.join(it))),
        )
    }

    pub(super) fn read(&mut self) -> Option<f64> {
        Some(crate::polled_file::word(self.0.as_mut()?.read()?, 0)? as f64)
    }

    /// Its number in a unit that is `divisor` times as large.
    pub(super) fn divided(&mut self, divisor: f64) -> Option<f64> {
        Some(self.read()? / divisor)
    }
}

/// The text of a small file, without the space around it.
pub(super) fn read_text(path: impl AsRef<Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

/// The entries of a folder whose names begin with `start`, in order.
pub(super) fn entries(folder: impl AsRef<Path>, start: &str) -> Vec<std::path::PathBuf> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let wanted = all.filter(|it| {
        it.file_name()
            .as_encoded_bytes()
            .starts_with(start.as_bytes())
    });
    let mut paths = Vec::from_iter(wanted.map(|it| it.path()));
    paths.sort();
    paths
}

/// Sensors that are read together.
pub(super) trait SensorGroup {
    fn read(&mut self, out: &mut Readings);
}

/// Says when to read again: after a period, or later if readings take long.
pub(super) struct ReadSchedule {
    period: u64,
    /// Of the last three readings. Their median ignores one during which we lost our core.
    durations: [u64; 3],
    due: Time,
}

impl ReadSchedule {
    pub(super) fn every(period: u64) -> Self {
        Self {
            period,
            durations: [0; 3],
            due: 0,
        }
    }

    pub(super) fn is_due(&self, now: Time) -> bool {
        // The thread wakes at a fixed rate, and must not skip a turn for being slightly early.
        now + self.period / 8 >= self.due
    }

    pub(super) fn was_read(&mut self, during: &TimeRange) {
        self.durations.rotate_left(1);
        self.durations[2] = during.end.saturating_sub(during.start);
        let mut sorted = self.durations;
        sorted.sort_unstable();
        let rest = sorted[1].saturating_mul(REST_FACTOR);
        self.due = during.start + rest.clamp(self.period, LONGEST_REST);
    }
}

#[derive(Default)]
struct SensorHistory {
    last_total: Option<(Time, f64)>,
    last_written: Option<(Time, f64)>,
}

/// Turns readings into counters.
#[derive(Default)]
pub(super) struct SensorCounters(FxHashMap<Sensor, SensorHistory>);

impl SensorCounters {
    pub(super) fn write(&mut self, now: Time, readings: &Readings, out: &mut Writer) {
        for &(sensor, reading) in &readings.0 {
            let history = self.0.entry(sensor).or_default();
            let (time, value) = match reading {
                Reading::Level(value) => (now, value),
                // A counter holds until its next value, so a rate stands at the start of its time.
                Reading::Total(sum) => match history.last_total.replace((now, sum)) {
                    Some((then, before)) if sum >= before && now > then => {
                        (then, (sum - before) * SECOND as f64 / (now - then) as f64)
                    }
                    _ => continue,
                },
            };
            let value = (value * 100.0).round() / 100.0;
            let is_repeat =
                |&(then, last): &(Time, f64)| last == value && time < then + REPEAT_AFTER;
            if history.last_written.as_ref().is_some_and(is_repeat) || !is_plausible(sensor, value)
            {
                continue;
            }
            history.last_written = Some((time, value));
            let track = out.track(sensor.track_kind(), 0, 0, sensor.name());
            let value = match sensor.track_kind() {
                TrackKind::ByteCounter => Value::Unsigned(value as u64),
                _ => Value::Float(value),
            };
            out.push(track, Counter { time, value });
        }
    }
}

/// A group of sensors with its schedule and its counters.
pub(super) struct Polled<G> {
    pub(super) group: G,
    schedule: ReadSchedule,
    counters: SensorCounters,
}

impl<G: SensorGroup> Polled<G> {
    pub(super) fn every(period: u64, group: G) -> Self {
        Self {
            group,
            schedule: ReadSchedule::every(period),
            counters: SensorCounters::default(),
        }
    }

    /// Reads the group if that is due, and returns how long it took.
    pub(super) fn poll(&mut self, writer: &SharedWriter) -> Option<TimeRange> {
        (self.schedule.is_due(now_ns())).then(|| self.read_now(writer))
    }

    pub(super) fn read_now(&mut self, writer: &SharedWriter) -> TimeRange {
        let (start, mut readings) = (now_ns(), Readings::default());
        self.group.read(&mut readings);
        let during = start..now_ns();
        self.schedule.was_read(&during);
        self.counters
            .write(during.end, &readings, &mut writer.lock());
        during
    }
}

#[cfg(test)]
mod tests {
    use orbit_capture::ALL_TIME;

    use super::*;

    #[test]
    fn slow_readings_back_off_and_a_single_one_does_not() {
        let mut schedule = ReadSchedule::every(250 * MS);
        let mut next_after = |took: u64| {
            schedule.was_read(&(0..took));
            schedule.due
        };
        let rests = [10_000, 4 * MS, 10_000, 4 * MS, 10_000, 10_000].map(&mut next_after);
        assert_eq!(rests.map(|it| it / MS), [250, 250, 250, 10_000, 250, 250]);
    }

    #[test]
    fn a_total_becomes_a_rate_and_one_that_was_reset_is_unknown() {
        let (mut counters, mut writer) = (SensorCounters::default(), Writer::new());
        for (ms, sum) in [(0, 50.0), (500, 60.0), (1000, 3.0), (2000, 4.0)] {
            let mut readings = Readings::default();
            readings.total(Sensor::SwappedIn, Some(sum));
            readings.level(Sensor::GpuClock, Some(65_535.0));
            counters.write(ms * MS, &readings, &mut writer);
        }
        let capture = writer.into_capture();
        let events = capture
            .tracks()
            .flat_map(|it| it.events::<Counter>(&ALL_TIME));
        let values = Vec::from_iter(events.map(|it| (it.time / MS, it.value.as_f64())));
        assert_eq!(values, [(0, 20.0), (1000, 1.0)]);
    }
}

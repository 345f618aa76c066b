//! The machine's state during slow frames, beside its state around good ones.

use std::collections::BTreeMap;

use orbit_capture::{
    Capture, Counter, Holdup, ProcessUsage, Sensor, Time, TimeRange, Track, TrackKind,
};

use super::thresholds::{LONGEST_READING, REFERENCE_REACH};
use crate::frames::Frame;
use crate::selection::{clip, length};
use crate::stats::covered;

const SECOND: f64 = 1e9;

/// The tracks of the machine's state, which are looked up once for a capture.
pub(super) struct MachineTracks<'a> {
    capture: &'a Capture,
    sensors: BTreeMap<Sensor, &'a Track>,
    usage: Vec<&'a Track>,
    holdups: Vec<&'a Track>,
}

impl<'a> MachineTracks<'a> {
    pub(super) fn of(capture: &'a Capture) -> Self {
        let of_machine = capture.tracks().filter(|it| it.info().pid == 0);
        let sensors = of_machine.filter_map(|track| {
            let name = capture.text(track.info().name);
            Some((*Sensor::ALL.iter().find(|it| it.name() == name)?, track))
        });
        Self {
            capture,
            sensors: sensors.collect(),
            usage: capture.tracks_of(TrackKind::ProcessUsage).collect(),
            holdups: capture.tracks_of(TrackKind::Holdups).collect(),
        }
    }

    /// The holdups that touch `range`: of process `pid` or, with 0, Orbit's own slow readings.
    pub(super) fn holdups(&self, pid: u32, range: &TimeRange) -> Vec<Holdup> {
        let tracks = self.holdups.iter().filter(|it| it.info().pid == pid);
        tracks.flat_map(|it| it.events_touching(range)).collect()
    }
}

/// A value during the slow frames, and what it is otherwise.
#[derive(Clone, Copy, Debug)]
pub(super) struct Change {
    pub(super) now: f64,
    pub(super) usual: f64,
}

/// What the processes of one name used of a resource during the slow frames.
#[derive(Clone, Debug)]
pub(super) struct Consumer<'a> {
    pub(super) name: &'a str,
    pub(super) amount: f64,
    /// The part of that beyond what they use around good frames.
    pub(super) new: f64,
}

/// Some slow frames, and the time around good ones that they are compared with.
pub(super) struct MachineComparison<'a> {
    tracks: &'a MachineTracks<'a>,
    slow: &'a [Frame],
    /// From the start of the first slow frame to the end of the last.
    pub(super) slow_range: TimeRange,
    /// It may enclose `slow_range`, and what touches that is no part of it.
    reference: TimeRange,
}

fn extent(frames: &[Frame]) -> Option<TimeRange> {
    Some(frames.iter().map(|it| it.start).min()?..frames.iter().map(|it| it.end).max()?)
}

pub(super) fn touch(one: &TimeRange, other: &TimeRange) -> bool {
    one.start < other.end && other.start < one.end
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values.filter(|it| it.is_finite()));
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

impl<'a> MachineComparison<'a> {
    pub(super) fn new(
        tracks: &'a MachineTracks<'a>,
        slow: &'a [Frame],
        typical: &[Frame],
    ) -> Option<Self> {
        let (slow_range, mut reference) = (extent(slow)?, extent(typical)?);
        // Sensors are read more seldom than frames come, so it reaches out, away from the slow ones.
        if reference.start < slow_range.start {
            reference.start = reference.start.saturating_sub(REFERENCE_REACH);
        }
        if reference.end > slow_range.end {
            reference.end = reference.end.saturating_add(REFERENCE_REACH);
        }
        Some(Self {
            tracks,
            slow,
            slow_range,
            reference,
        })
    }

    pub(super) fn has(&self, sensor: Sensor) -> bool {
        self.tracks.sensors.contains_key(&sensor)
    }

    fn readings(
        &self,
        sensor: Sensor,
        range: &TimeRange,
    ) -> impl Iterator<Item = Counter> + use<'a> {
        let track = self.tracks.sensors.get(&sensor).copied();
        track.map(|it| it.events(range)).into_iter().flatten()
    }

    /// The last reading until `time`.
    pub(super) fn level_at(&self, sensor: Sensor, time: Time) -> Option<f64> {
        let last: Counter = self.tracks.sensors.get(&sensor)?.last_until(time)?;
        Some(last.value.as_f64())
    }

    /// For a sensor that is read at moments, such as a clock: the medians of its readings. `None`
    /// unless it was read while frames were slow.
    pub(super) fn level(&self, sensor: Sensor) -> Option<Change> {
        let value = |it: Counter| it.value.as_f64();
        let now = median(self.readings(sensor, &self.slow_range).map(value))?;
        let around = self.readings(sensor, &self.reference);
        let usual = median(
            around
                .filter(|it| !self.slow_range.contains(&it.time))
                .map(value),
        );
        let usual = usual.or_else(|| self.level_at(sensor, self.reference.start))?;
        Some(Change { now, usual })
    }

    /// For a level that stays once it has risen: its peak until `delay` after the slow frames, and
    /// its value before them and the good ones.
    pub(super) fn rise(&self, sensor: Sensor, delay: u64) -> Option<Change> {
        let (start, end) = (self.slow_range.start, self.slow_range.end);
        let readings = self.readings(sensor, &(start..end.saturating_add(delay)));
        let now = readings.map(|it| it.value.as_f64()).reduce(f64::max)?;
        let good_until = start.min(self.reference.end.saturating_sub(1));
        let before = (self.readings(sensor, &(self.reference.start..good_until)))
            .map(|it| it.value.as_f64());
        let usual = median(before).or_else(|| self.level_at(sensor, start))?;
        Some(Change { now, usual })
    }

    /// A rate's values that touch `range`, each with the time that it is the mean of.
    fn rates(&self, sensor: Sensor, range: &TimeRange) -> Vec<(TimeRange, f64)> {
        let around =
            range.start.saturating_sub(LONGEST_READING)..range.end.saturating_add(LONGEST_READING);
        let readings = Vec::from_iter(self.readings(sensor, &around));
        let ends =
            (readings.iter().skip(1).map(|it| it.time)).chain([self.tracks.capture.range().end]);
        let spans = readings.iter().zip(ends).map(|(it, end)| {
            (
                it.time..end.min(it.time.saturating_add(LONGEST_READING)),
                it.value.as_f64(),
            )
        });
        spans
            .filter(|(span, value)| touch(span, range) && value.is_finite())
            .collect()
    }

    /// The time within `span` that the slow frames take.
    fn overlap(&self, span: &TimeRange) -> f64 {
        let frames = self.slow.iter().filter(|it| touch(&it.range(), span));
        frames
            .map(|it| length(&clip(it.range(), span)) as f64)
            .sum()
    }

    /// How much of what happened during `span` counts for the slow frames. A `burst` in a lone hitch
    /// can be all of it. Among many frames it evens out.
    fn share_in_slow_frames(&self, span: &TimeRange, burst: bool) -> f64 {
        match (self.slow, self.overlap(span)) {
            ([_], 1.0..) if burst => 1.0,
            (_, overlap) => overlap / length(span).max(1) as f64,
        }
    }

    /// For a rate a second: how much happened in the slow frames, and how much usually does in
    /// that time. `None` if the sensor was not read then.
    pub(super) fn amount(&self, sensor: Sensor) -> Option<Change> {
        let (mut now, mut seconds) = (0.0, 0.0);
        for (span, rate) in self.rates(sensor, &self.slow_range) {
            let part = self.share_in_slow_frames(&span, true) * length(&span) as f64 / SECOND;
            (now, seconds) = (now + rate * part, seconds + part);
        }
        let (mut sum, mut time) = (0.0, 0.0);
        for (span, rate) in self.rates(sensor, &self.reference) {
            if !touch(&span, &self.slow_range) {
                (sum, time) = (
                    sum + rate * length(&span) as f64,
                    time + length(&span) as f64,
                );
            }
        }
        let usual = sum / time.max(1.0) * seconds;
        (seconds > 0.0).then_some(Change { now, usual })
    }

    /// For a sensor in percent of the time: the nanoseconds beyond the usual ones.
    pub(super) fn added_time(&self, sensor: Sensor) -> Option<f64> {
        let Change { now, usual } = self.amount(sensor)?;
        Some((now - usual) * SECOND / 100.0)
    }

    /// The processes that used a resource during the slow frames, by name, since a build's many
    /// compilers are one hog. `measure` gives `None` for a process that is to be left out.
    pub(super) fn consumers(
        &self,
        measure: impl Fn(&ProcessUsage) -> Option<u64>,
    ) -> Vec<Consumer<'a>> {
        let during = |range: &TimeRange| {
            let tracks = self.tracks.usage.iter();
            Vec::from_iter(tracks.flat_map(|it| it.events_touching::<ProcessUsage>(range)))
        };
        let span = |it: &ProcessUsage| it.start..it.end;
        let name = |it: &ProcessUsage| self.tracks.capture.text(it.process);
        let mut around = during(&self.reference);
        around.retain(|it| !touch(&span(it), &self.slow_range));
        let usual_time = covered(around.iter().map(span)).max(1) as f64;
        let mut usual_rates: BTreeMap<&str, f64> = BTreeMap::new();
        for usage in &around {
            *usual_rates.entry(name(usage)).or_default() +=
                measure(usage).unwrap_or(0) as f64 / usual_time;
        }

        let (mut amounts, mut scans) = (BTreeMap::<&str, f64>::new(), BTreeMap::new());
        let usages = during(&self.slow_range);
        // Where scans were made during the hitch, they show who ran in it, and a long one that only
        // reaches into it would add whoever ran before.
        let is_inside = |it: &TimeRange| 2.0 * self.overlap(it) >= length(it) as f64;
        let inside = usages.iter().map(span).filter(is_inside);
        let was_watched = 3 * covered(inside) >= length(&self.slow_range);
        for usage in usages {
            let scan = scans.entry((usage.start, usage.end));
            let share =
                *scan.or_insert_with(|| self.share_in_slow_frames(&span(&usage), !was_watched));
            if let Some(amount) = measure(&usage) {
                *amounts.entry(name(&usage)).or_default() += share * amount as f64;
            }
        }
        let time: f64 = (scans.iter())
            .map(|((start, end), share)| length(&(*start..*end)) as f64 * share)
            .sum();
        let consumer = |(name, amount): (&'a str, f64)| Consumer {
            name,
            amount,
            new: amount - usual_rates.get(name).unwrap_or(&0.0) * time,
        };
        amounts.into_iter().map(consumer).collect()
    }
}

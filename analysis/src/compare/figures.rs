//! The numbers that are compared: frame times, and the time a frame in each pass, call and function.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use orbit_capture::{Capture, TrackKind};
use serde::Serialize;

use super::load::FrameLoad;
use crate::frames::Frame;
use crate::gaps::Gaps;
use crate::samples::{Measure, Profile};
use crate::selection::Selection;
use crate::spans::{self, SpanOrigin};
use crate::stats::{Moments, Sorted};

/// Each unbroken series of frames costs a pass over every track, so only this many are used.
const MOST_SERIES: usize = 64;

/// A figure that sums up a run: of the distribution of frame times, or a mean time a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Statistic {
    Mean,
    P50,
    P95,
    P99,
    /// The game's thread was on a core.
    CpuBusy,
    /// The sampled CPU time of all threads, without loops that only wait. Unlike `CpuBusy`, it grows
    /// when workers do more, or when work takes the place of a limiter's spinning.
    CpuWork,
    GpuBusy,
    /// The time lost to hitches.
    Hitches,
}

impl Statistic {
    pub const ALL: [Self; 8] = {
        use Statistic::*;
        [Mean, P50, P95, P99, CpuBusy, CpuWork, GpuBusy, Hitches]
    };

    fn words(self) -> [&'static str; 2] {
        match self {
            Self::Mean => ["mean", "mean frame time"],
            Self::P50 => ["p50", "median frame time"],
            Self::P95 => ["p95", "p95 frame time"],
            Self::P99 => ["p99", "p99 frame time"],
            Self::CpuBusy => ["cpu-busy", "CPU busy"],
            Self::CpuWork => ["cpu-work", "CPU work of all threads"],
            Self::GpuBusy => ["gpu-busy", "GPU busy"],
            Self::Hitches => ["hitches", "time lost to hitches"],
        }
    }

    /// As it is typed, and as JSON has it.
    pub fn name(self) -> &'static str {
        self.words()[0]
    }

    /// As a sentence has it.
    pub fn title(self) -> &'static str {
        self.words()[1]
    }

    pub(super) fn is_frame_time(self) -> bool {
        self <= Self::P99
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Figure {
    Overall(Statistic),
    Spans(SpanOrigin, String),
    /// By name alone: a library's file name changes with its version.
    Function {
        name: String,
        inclusive: bool,
    },
}

impl Figure {
    /// The events that it is computed from.
    fn events(&self) -> TrackKind {
        match self {
            Self::Overall(_) => TrackKind::Presents,
            Self::Spans(SpanOrigin::Cpu(_), _) => TrackKind::Calls,
            Self::Spans(SpanOrigin::Gpu(_), _) => TrackKind::GpuCommandBuffers,
            Self::Function { .. } => TrackKind::Samples,
        }
    }
}

/// The figures of some frames: nanoseconds, or nanoseconds a frame.
#[derive(Clone, Default)]
pub(super) struct Figures {
    pub(super) values: BTreeMap<Figure, f64>,
    /// The kinds of event that were missing from every one of the frames.
    unobserved: Vec<TrackKind>,
}

impl Figures {
    /// A time a frame is taken over the frames in which its events were observed. Otherwise a
    /// loss, or the time between a flight recorder's windows, would look like a speed-up.
    pub(super) fn new(
        capture: &Capture,
        frames: &[Frame],
        loads: &[FrameLoad],
        selection: &Selection,
    ) -> Self {
        let mut figures = Self::default();
        if frames.is_empty() {
            return figures;
        }
        let durations: Sorted = frames.iter().map(Frame::duration).collect();
        let mean = Moments::from_iter(durations.values().iter().copied()).mean();
        for (statistic, ns) in [
            (Statistic::Mean, mean),
            (Statistic::P50, durations.median()),
            (Statistic::P95, durations.percentile(95)),
            (Statistic::P99, durations.percentile(99)),
        ] {
            (figures.values).insert(Figure::Overall(statistic), ns.unwrap_or(0) as f64);
        }
        let mut average = |statistic, of: fn(&FrameLoad) -> Option<u64>| {
            let mean = Moments::from_iter(loads.iter().filter_map(of)).mean();
            (figures.values).extend(mean.map(|ns| (Figure::Overall(statistic), ns as f64)));
        };
        average(Statistic::CpuBusy, |load| load.cpu_busy_ns);
        average(Statistic::CpuWork, |load| load.cpu_work_ns);
        average(Statistic::GpuBusy, |load| load.gpu_busy_ns);
        average(Statistic::Hitches, |load| Some(load.lost_ns));
        for events in [
            TrackKind::Calls,
            TrackKind::GpuCommandBuffers,
            TrackKind::Samples,
        ] {
            let series = observed_series(frames, &Gaps::of(capture, events));
            let count: usize = series.iter().map(|frames| frames.len()).sum();
            figures.unobserved.extend((count == 0).then_some(events));
            for frames in series {
                let range = frames[0].start..frames[frames.len() - 1].end;
                for (figure, ns) in totals(
                    capture,
                    events,
                    &Selection {
                        range,
                        ..selection.clone()
                    },
                ) {
                    *figures.values.entry(figure).or_default() += ns as f64 / count as f64;
                }
            }
        }
        figures
    }

    /// `None` if it was not observed. What was observed and did not occur took no time.
    pub(super) fn get(&self, figure: &Figure) -> Option<f64> {
        if let Figure::Overall(_) = figure {
            return self.values.get(figure).copied();
        }
        let is_observed = !self.unobserved.contains(&figure.events());
        is_observed.then(|| self.values.get(figure).copied().unwrap_or(0.0))
    }
}

/// The longest series of frames that follow each other and that no gap touches.
fn observed_series<'a>(frames: &'a [Frame], gaps: &Gaps) -> Vec<&'a [Frame]> {
    let is_observed = |frame: &Frame| !gaps.touch(&frame.range());
    let series = frames.chunk_by(|a, b| a.end == b.start && is_observed(a) == is_observed(b));
    let mut series = Vec::from_iter(series.filter(|frames| is_observed(&frames[0])));
    series.sort_by_key(|frames| Reverse(frames.len()));
    series.truncate(MOST_SERIES);
    series
}

/// The total time of each figure that is computed from `events`.
fn totals(capture: &Capture, events: TrackKind, selection: &Selection) -> Vec<(Figure, u64)> {
    if events != TrackKind::Samples {
        let spans = spans::statistics(capture, selection).into_iter();
        let totals = spans.map(|it| {
            (
                Figure::Spans(it.subject.origin, it.subject.name),
                it.durations.total,
            )
        });
        return totals
            .filter(|(figure, _)| figure.events() == events)
            .collect();
    }
    let mut totals = Vec::new();
    for function in Profile::new(capture, selection, Measure::Cpu).functions() {
        for (inclusive, cost) in [(true, function.inclusive), (false, function.exclusive)] {
            let name = function.label.name(capture).to_string();
            totals.push((Figure::Function { name, inclusive }, cost.weight));
        }
    }
    totals
}

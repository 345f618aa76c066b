//! What the hitches of a capture have in common, and what paces its ordinary frames.

use std::collections::BTreeMap;
use std::ops::Range;

use orbit_capture::{Capture, TimeRange};
use serde::Serialize;

use super::activity::{self, Class};
use super::{Findings, Hitch, Kind};
use crate::breakdown::breakdowns;
use crate::frames::FrameTrack;
use crate::stats::Sorted;

/// Hitches with the same largest cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Group {
    pub kind: Kind,
    pub title: String,
    /// The culprit of its worst hitch.
    pub culprit: Option<String>,
    pub frames: Vec<usize>,
    /// The whole excess of its hitches.
    pub lost_ns: u64,
    /// If they recur at a fixed period.
    pub period_ns: Option<u64>,
}

/// What sets the pace of ordinary frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bound {
    Cpu,
    Gpu,
    Presentation,
    Limiter,
    #[default]
    Unknown,
}

impl Bound {
    /// Ends the sentence "Ordinary frames are …".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Cpu => "bound by the CPU",
            Self::Gpu => "bound by the GPU",
            Self::Presentation => "bound by presentation, as with vsync",
            Self::Limiter => "paced by the game's own limiter",
            Self::Unknown => "bound by something that the capture does not show",
        }
    }
}

/// The gap that at least three of four gaps keep to, within a tenth.
fn period(hitches: &[&Hitch]) -> Option<u64> {
    let gaps = Sorted::from_iter(
        hitches
            .windows(2)
            .map(|pair| pair[1].start_ns - pair[0].start_ns),
    );
    let median = gaps.median().filter(|_| hitches.len() >= 4)?;
    let regular = gaps
        .values()
        .iter()
        .filter(|gap| gap.abs_diff(median) <= median / 10);
    (4 * regular.count() >= 3 * gaps.values().len()).then_some(median)
}

pub(super) fn groups(hitches: &[Hitch]) -> Vec<Group> {
    let mut alike: BTreeMap<(Kind, &str), Vec<&Hitch>> = BTreeMap::new();
    for hitch in hitches {
        let title = hitch
            .causes
            .first()
            .map_or("as slow as the frames around", |cause| &cause.title);
        alike.entry((hitch.kind(), title)).or_default().push(hitch);
    }
    let group = |((kind, title), hitches): ((Kind, &str), Vec<&Hitch>)| {
        let worst = hitches.iter().max_by_key(|hitch| hitch.excess());
        Group {
            kind,
            title: title.to_owned(),
            culprit: worst.and_then(|hitch| hitch.causes.first()?.culprit.clone()),
            frames: hitches.iter().map(|hitch| hitch.frame).collect(),
            lost_ns: hitches
                .iter()
                .map(|hitch| hitch.excess())
                .fold(0, u64::saturating_add),
            period_ns: period(&hitches),
        }
    };
    let mut groups: Vec<Group> = alike.into_iter().map(group).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.lost_ns));
    groups
}

/// Adds up the classes along the critical path through a range.
fn add_path(
    capture: &Capture,
    tid: u32,
    range: TimeRange,
    hops: usize,
    times: &mut BTreeMap<Class, f64>,
) {
    for activity in activity::of_thread(capture, tid, &[range]) {
        match activity
            .waker
            .filter(|_| activity.class == Class::Lock && hops > 0)
        {
            Some(waker) => add_path(capture, waker.tid, activity.range, hops - 1, times),
            None => *times.entry(activity.class).or_default() += activity.ns as f64,
        }
    }
}

pub(super) fn bound(
    capture: &Capture,
    track: &FrameTrack,
    findings: &Findings,
    numbers: Range<usize>,
) -> Bound {
    const LOOKED_AT: usize = 100;
    let ordinary = Vec::from_iter(numbers.filter(|number| findings.is_ordinary(*number)));
    let (mut times, mut gpu_busy, mut total) = (BTreeMap::new(), 0.0, 0.0);
    for number in ordinary
        .iter()
        .step_by(ordinary.len().div_ceil(LOOKED_AT).max(1))
    {
        let frame = track.frames[*number];
        add_path(capture, frame.tid, frame.range(), 3, &mut times);
        let breakdown = breakdowns(capture, track, &[frame]);
        gpu_busy += breakdown
            .iter()
            .filter_map(|it| it.gpu_busy_ns)
            .sum::<u64>() as f64;
        total += frame.duration() as f64;
    }
    let share = |classes: &[Class]| {
        classes
            .iter()
            .filter_map(|class| times.get(class))
            .sum::<f64>()
            / total
    };
    let on_cpu = share(&[
        Class::Running,
        Class::Unsampled,
        Class::PageFault,
        Class::Preempted,
        Class::Compile,
        Class::Memory,
    ]);
    let for_driver = share(&[Class::Swapchain, Class::GpuWait]);
    if share(&[Class::Sleep]) > 0.15 && gpu_busy / total < 0.9 {
        Bound::Limiter
    } else if for_driver > 0.25 && gpu_busy / total > 0.85 * for_driver {
        // The GPU's work accounts for the waits. With vsync they are longer than it.
        Bound::Gpu
    } else if for_driver > 0.25 && on_cpu < 0.7 {
        Bound::Presentation
    } else if on_cpu > 0.5 {
        Bound::Cpu
    } else {
        Bound::Unknown
    }
}

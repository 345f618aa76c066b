//! Follows the critical path from a frame's thread, and splits the frame's excess among causes.

use std::collections::BTreeMap;

use orbit_capture::{Capture, TimeRange};

use super::activity::{self, Activity, Class, Waker};
use super::code::Step;
use super::excess::{self, Finding};
use super::gpu::{self, Growth};
use super::{Cause, Evidence, Place, wording};
use crate::frames::Frame;

const MOST_HOPS: usize = 6;
/// With frames in flight, a cause can lie this many frames before the wait that it makes.
const LOOK_BACK: u64 = 2;

/// A thread on the critical path that waited for the next one.
#[derive(Clone, Debug)]
pub(super) struct Hop {
    pub(super) tid: u32,
    pub(super) path: Vec<Step>,
    pub(super) is_inferred: bool,
    range: TimeRange,
}

/// The end of one critical path.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub(super) hops: Vec<Hop>,
    pub(super) tid: u32,
    pub(super) class: Class,
    pub(super) path: Vec<Step>,
    pub(super) routine: usize,
    pub(super) range: TimeRange,
    /// The longest unbroken piece of `range`.
    pub(super) longest: TimeRange,
    pub(super) growth: Option<Growth>,
    /// For a wait that could not be followed.
    pub(super) waker: Option<u32>,
    excess: f64,
}

/// What the activity of a thread is measured against.
#[derive(Clone, Copy, PartialEq)]
enum Yardstick {
    Typical,
    /// The same, with the frames before the wait included.
    TypicalAndEarlier,
    /// Nothing: the thread always does this, and what is new is that it was waited for.
    Nothing,
}

struct Tracer<'a> {
    capture: &'a Capture,
    pid: u32,
    typical: Vec<TimeRange>,
    typical_frames: &'a [Frame],
    typical_ns: u64,
    period: u64,
}

fn total(parts: &[Part]) -> f64 {
    parts.iter().map(|part| part.excess).sum()
}

fn scaled(mut parts: Vec<Part>, to: f64) -> Vec<Part> {
    let factor = to / total(&parts);
    parts.iter_mut().for_each(|part| part.excess *= factor);
    parts
}

fn hull<'a>(activities: impl Iterator<Item = &'a Activity>) -> TimeRange {
    let ranges = activities.map(|activity| activity.range.clone());
    ranges
        .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
        .unwrap_or(0..0)
}

impl Tracer<'_> {
    fn thread(
        &self,
        tid: u32,
        ranges: &[TimeRange],
        hops: &[Hop],
        yardstick: Yardstick,
    ) -> Vec<Part> {
        let mut ranges = ranges.to_vec();
        let mut frames = 1.0;
        if let (Yardstick::TypicalAndEarlier, Some(first)) = (yardstick, ranges.first_mut()) {
            first.start = first
                .start
                .saturating_sub(LOOK_BACK.saturating_mul(self.typical_ns));
            frames += LOOK_BACK as f64;
        }
        let now = activity::of_thread(self.capture, tid, &ranges);
        let findings = match yardstick {
            Yardstick::Nothing => excess::findings(&now, &[], 0.0, self.period),
            _ => {
                // Each frame alone, as the hitch is: unsampled time is judged a frame at a time.
                let usual = self
                    .typical
                    .chunks(1)
                    .flat_map(|frame| activity::of_thread(self.capture, tid, frame));
                let weight = frames / self.typical.len().max(1) as f64;
                excess::findings(&now, &Vec::from_iter(usual), weight, self.period)
            }
        };
        let resolve = |finding| self.resolve(finding, tid, &now, hops);
        findings.into_iter().flat_map(resolve).collect()
    }

    fn resolve(&self, finding: Finding, tid: u32, now: &[Activity], hops: &[Hop]) -> Vec<Part> {
        let is_its =
            |it: &&Activity| it.class == finding.class && it.path.starts_with(&finding.path);
        let activities: Vec<&Activity> = now.iter().filter(is_its).collect();
        let longest = activities.iter().max_by_key(|activity| activity.ns);
        let part = Part {
            hops: hops.to_vec(),
            tid,
            class: finding.class,
            path: finding.path,
            routine: finding.routine,
            range: hull(activities.iter().copied()),
            longest: hull(longest.into_iter().copied()),
            growth: None,
            waker: longest.and_then(|activity| Some(activity.waker?.tid)),
            excess: finding.excess,
        };
        match part.class {
            Class::Lock => self.follow(&part, &activities).unwrap_or(vec![part]),
            Class::GpuWait | Class::Swapchain => self.gpu(part, &activities),
            _ => vec![part],
        }
    }

    /// Splits a wait among what its wakers were doing, if the capture shows that.
    fn follow(&self, wait: &Part, activities: &[&Activity]) -> Option<Vec<Part>> {
        let mut by_waker: BTreeMap<Waker, Vec<TimeRange>> = BTreeMap::new();
        for activity in activities.iter().filter(|_| wait.hops.len() < MOST_HOPS) {
            if let Some(waker) = activity.waker {
                by_waker
                    .entry(waker)
                    .or_default()
                    .push(activity.range.clone());
            }
        }
        let attempt = |yardstick| {
            let of_waker = |(waker, ranges): (&Waker, &Vec<TimeRange>)| {
                let hop = Hop {
                    tid: wait.tid,
                    path: wait.path.clone(),
                    is_inferred: waker.is_inferred,
                    range: wait.range.clone(),
                };
                self.thread(
                    waker.tid,
                    ranges,
                    &[&wait.hops[..], &[hop]].concat(),
                    yardstick,
                )
            };
            Vec::from_iter(by_waker.iter().flat_map(of_waker))
        };
        let yardsticks = [
            Yardstick::Typical,
            Yardstick::TypicalAndEarlier,
            Yardstick::Nothing,
        ];
        let mut attempts = yardsticks.into_iter().map(attempt);
        let enough = attempts.find(|parts| total(parts) >= 0.4 * wait.excess)?;
        Some(scaled(enough, wait.excess))
    }

    /// Gives a wait for the GPU or the swapchain to the GPU work that grew.
    fn gpu(&self, wait: Part, activities: &[&Activity]) -> Vec<Part> {
        // A software driver compiles on its queue's thread, and that looks like GPU time.
        if let Some(mut parts) = self.follow(&wait, activities) {
            parts.retain(|part| matches!(part.class, Class::Compile | Class::DriverCompile));
            if total(&parts) > 0.5 * wait.excess {
                return scaled(parts, wait.excess);
            }
        }
        let earlier = wait
            .range
            .start
            .saturating_sub(LOOK_BACK.saturating_mul(self.typical_ns));
        let growth = [wait.range.clone(), earlier..wait.range.end]
            .into_iter()
            .find_map(|during| {
                let growth = gpu::growth(self.capture, self.pid, &during, self.typical_frames);
                growth.filter(|growth| growth.total_growth as f64 >= 0.3 * wait.excess)
            });
        let Some(growth) = growth else {
            return vec![wait];
        };
        // After late work, a swapchain waits for the next refresh: less than a frame, and part of it.
        let rest = wait.excess - growth.total_growth as f64;
        let is_all = wait.class == Class::GpuWait || rest < self.typical_ns as f64;
        let on_gpu = Part {
            class: Class::GpuWait,
            excess: if is_all {
                wait.excess
            } else {
                wait.excess - rest
            },
            growth: Some(growth),
            ..wait.clone()
        };
        let in_swapchain = (!is_all).then_some(Part {
            excess: rest,
            ..wait
        });
        [on_gpu].into_iter().chain(in_swapchain).collect()
    }
}

fn evidence(part: &Part) -> Vec<Evidence> {
    let waits = part
        .hops
        .iter()
        .map(|hop| (Place::Thread(hop.tid), hop.range.clone()));
    let own = (Place::Thread(part.tid), part.range.clone());
    let gpu = part
        .growth
        .iter()
        .map(|it| (Place::Track(it.track), it.range.clone()));
    let places = waits.chain([own]).chain(gpu);
    places
        .map(|(place, range)| Evidence { place, range })
        .collect()
}

/// The causes of a frame's excess over `typical_ns`, largest first. They add up to it.
pub(super) fn of_frame(
    capture: &Capture,
    pid: u32,
    frame: &Frame,
    typical: &[Frame],
    typical_ns: u64,
) -> Vec<Cause> {
    let excess = frame.duration().saturating_sub(typical_ns);
    let period = capture
        .facts()
        .get("sampling-period-ns")
        .and_then(|ns| ns.parse().ok());
    let tracer = Tracer {
        capture,
        pid,
        typical: typical.iter().map(Frame::range).collect(),
        typical_frames: typical,
        typical_ns,
        period: period.unwrap_or(1_000_000),
    };
    let mut parts = match typical.is_empty() {
        true => Vec::new(),
        false => tracer.thread(frame.tid, &[frame.range()], &[], Yardstick::Typical),
    };
    // Slack, such as a limiter's sleep, absorbs some of the extra work.
    if total(&parts) > excess as f64 {
        parts = scaled(parts, excess as f64);
    }
    parts.sort_by(|a, b| b.excess.total_cmp(&a.excess));

    let mut causes: Vec<Cause> = Vec::new();
    for part in &parts {
        let cause = Cause {
            excess_ns: part.excess as u64,
            evidence: evidence(part),
            ..wording::cause(capture, part)
        };
        match causes
            .iter_mut()
            .find(|it| (it.kind, &it.title) == (cause.kind, &cause.title))
        {
            Some(alike) => alike.excess_ns = alike.excess_ns.saturating_add(cause.excess_ns),
            None => causes.push(cause),
        }
    }
    causes.retain(|cause| cause.excess_ns >= (excess / 20).clamp(1, 1_000_000));
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.excess_ns));
    let rest = (causes.iter().map(|cause| cause.excess_ns)).fold(excess, u64::saturating_sub);
    match causes.first_mut() {
        // No more than rounding.
        Some(largest) if rest < 1000 => largest.excess_ns += rest,
        _ if rest > 0 => causes.push(wording::unexplained(capture, frame, rest)),
        _ => {}
    }
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.excess_ns));
    causes
}

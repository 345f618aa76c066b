//! Turns the segments of a path into activities: amounts of time, each with a class and the code
//! that spent it. Activities are what a slow frame and typical frames are compared by.

use std::collections::BTreeMap;
use std::rc::Rc;

use orbit_capture::{Sample, Slice, Time, TimeRange, TrackKind};
use rustc_hash::FxHashMap;

use super::classify::{ActivityClass, CallContext};
use super::critical_path::{Hop, PathSegment, hops};
use super::spans::{CpuSample, Doing};
use super::thresholds::*;
use super::timeline::thread_events;
use super::verdict::Dependency;
use super::waits::WaitEnd;
use super::window::CaptureWindow;
use crate::call_stack::{CallStack, Polling, Step};
use crate::code::CodeOrigin;
use crate::selection::{clip, length};

/// What an activity is known from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Basis {
    /// A CPU sample, and what the thread was polling if it was spinning.
    Sample(Option<Polling>),
    /// A thread state, a Vulkan call or a scope, whose times are exact.
    Exact,
    /// What such a call or such a gap usually means.
    Assumed,
}

#[derive(Clone, Debug)]
pub(super) struct Activity {
    pub(super) class: ActivityClass,
    /// What tells it from others of its class, from the outside in: mostly scopes and functions.
    pub(super) path: Vec<Step>,
    pub(super) ns: f64,
    pub(super) range: TimeRange,
    pub(super) tid: u32,
    pub(super) chain: Option<Rc<Hop>>,
    pub(super) stack: Option<Rc<CallStack>>,
    pub(super) basis: Basis,
}

impl Activity {
    pub(super) fn is_sample(&self) -> bool {
        matches!(self.basis, Basis::Sample(_))
    }

    /// Whether it is on the path only because it had the core that the path needed.
    pub(super) fn holds_core(&self) -> bool {
        (self.chain.as_ref()).is_some_and(|hop| hop.dependency == Dependency::Preempted)
    }

    pub(super) fn is_inferred(&self) -> bool {
        self.basis == Basis::Assumed || hops(&self.chain).any(|hop| hop.is_inferred)
    }
}

pub(super) fn total_ns<'a>(activities: impl IntoIterator<Item = &'a Activity>) -> f64 {
    activities.into_iter().map(|activity| activity.ns).sum()
}

/// The key with the greatest sum.
pub(super) fn heaviest<K: Ord>(weights: impl Iterator<Item = (K, f64)>) -> Option<K> {
    let mut sums: BTreeMap<K, f64> = BTreeMap::new();
    weights.for_each(|(key, weight)| *sums.entry(key).or_default() += weight);
    Some(sums.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?.0)
}

/// The activities along a critical path. Time that the capture does not show is left out.
pub(super) fn of_path(window: &CaptureWindow<'_>, path: &[PathSegment]) -> Vec<Activity> {
    let mut reader = ActivityReader::new(window);
    path.iter().for_each(|segment| reader.add_segment(segment));
    reader.finish()
}

/// What one thread did itself during `range`, without its waits for other threads or for a core.
pub(super) fn of_thread(window: &CaptureWindow<'_>, tid: u32, range: &TimeRange) -> Vec<Activity> {
    let mut reader = ActivityReader::new(window);
    for (range, span) in window.timeline(tid).spans_in(range) {
        let is_own = match &span.doing {
            Doing::Waiting(wait) => {
                !matches!(wait.end, WaitEnd::Thread(it) if window.subject.is_recorded(it))
            }
            Doing::Runnable(_) => false,
            _ => true,
        };
        if is_own {
            let (doing, chain) = (span.doing.clone(), None);
            reader.add_segment(&PathSegment {
                tid,
                range,
                doing,
                chain,
            });
        }
    }
    reader.finish()
}

struct ActivityReader<'a> {
    window: &'a CaptureWindow<'a>,
    found: Vec<Activity>,
    /// The time on a core that is too short to tell whether a sample is missing from it. Most of
    /// these stays have no sample, and the samples that they do have stand for all of them.
    short_stays: Vec<PathSegment>,
}

impl<'a> ActivityReader<'a> {
    fn new(window: &'a CaptureWindow<'a>) -> Self {
        Self {
            window,
            found: Vec::new(),
            short_stays: Vec::new(),
        }
    }

    fn add(
        &mut self,
        segment: &PathSegment,
        class: ActivityClass,
        path: Vec<Step>,
        basis: Basis,
    ) -> &mut Activity {
        self.found.push_mut(Activity {
            class,
            path,
            ns: length(&segment.range) as f64,
            range: segment.range.clone(),
            tid: segment.tid,
            chain: segment.chain.clone(),
            stack: None,
            basis,
        })
    }

    fn context(&self, segment: &PathSegment, time: Time) -> CallContext {
        CallContext::at(
            self.window.subject.capture,
            segment.tid,
            &segment.chain,
            time,
        )
    }

    fn add_segment(&mut self, segment: &PathSegment) {
        match &segment.doing {
            Doing::Running | Doing::Spinning(..) => self.add_running(segment),
            Doing::Runnable(core) => self.add_runnable(segment, *core),
            Doing::Waiting(wait) => {
                let context =
                    self.context(segment, segment.range.start.midpoint(segment.range.end));
                let (class, is_assumed) = match (context.class_of_wait(wait), wait.end) {
                    // The path stopped short of the game's thread that ended it, which is no outsider.
                    (
                        (ActivityClass::Io | ActivityClass::OutsideLock, _),
                        WaitEnd::Thread(waker),
                    ) if self.window.subject.is_recorded(waker) && !wait.is_for_disk() => {
                        (ActivityClass::Blocked, true)
                    }
                    (class, _) => class,
                };
                if let (ActivityClass::Swapchain, WaitEnd::Thread(_)) = (class, wait.end)
                    && let Some(process) = self.holder_of_every_core(&segment.range)
                {
                    // We have no states of the display server, but it cannot have had a core.
                    self.add(
                        segment,
                        ActivityClass::Preempted,
                        vec![Step::Process(process)],
                        Basis::Assumed,
                    );
                    return;
                }
                let path = context.path(class, wait.stack.as_deref());
                let basis = if is_assumed {
                    Basis::Assumed
                } else {
                    Basis::Exact
                };
                self.add(segment, class, path, basis).stack = wait.stack.clone();
            }
            Doing::Stopped => {
                _ = self.add(segment, ActivityClass::Stopped, Vec::new(), Basis::Exact)
            }
            Doing::Unobserved | Doing::Unborn(_) => {
                for gap in self.add_samples(segment) {
                    self.add_probes(&part_of(segment, gap), false);
                }
            }
        }
    }

    fn add_running(&mut self, segment: &PathSegment) {
        let period = self.window.subject.sampling_period;
        if let (true, Some(period)) = (self.window.subject.is_polled, period) {
            return self.add_nearest_samples(segment, NEAREST_SAMPLE_PERIODS * period);
        }
        if period.is_some_and(|period| length(&segment.range) / 2 < period) {
            return self.short_stays.push(segment.clone());
        }
        let first = self.found.len();
        let gaps = self.add_samples(segment);
        // The samples stand for exactly the time that the gaps leave.
        let sampled = length(&segment.range) - gaps.iter().map(length).sum::<u64>();
        let scale = sampled as f64 / total_ns(&self.found[first..]).max(1.0);
        self.found[first..].iter_mut().for_each(|it| it.ns *= scale);
        for gap in gaps {
            self.add_unsampled(&part_of(segment, gap));
        }
    }

    /// A polled state has its true length but not quite its true place, so the samples that belong to
    /// it may lie beside it. Each part of it goes to the sample that is nearest, within `reach`.
    fn add_nearest_samples(&mut self, segment: &PathSegment, reach: u64) {
        let timeline = self.window.timeline(segment.tid);
        let (range, samples) = (&segment.range, &timeline.samples);
        let first = samples
            .partition_point(|it| it.time < range.start)
            .saturating_sub(1);
        let mut reached = range.start;
        for (index, sample) in samples.iter().enumerate().skip(first) {
            let reach = reach.max(sample.weight);
            let next = samples
                .get(index + 1)
                .map_or(Time::MAX, |it| it.time.midpoint(sample.time));
            let own =
                sample.time.saturating_sub(reach)..next.min(sample.time.saturating_add(reach));
            let own = clip(own, &(reached..range.end));
            if !own.is_empty() {
                self.add_probes(&part_of(segment, reached..own.start), true);
                reached = own.end;
                self.add_sample(segment, sample, own);
            }
            if next >= range.end {
                break;
            }
        }
        self.add_probes(&part_of(segment, reached..range.end), true);
    }

    /// Adds a segment's samples, and returns the parts of it in which samples are missing.
    fn add_samples(&mut self, segment: &PathSegment) -> Vec<TimeRange> {
        let timeline = self.window.timeline(segment.tid);
        let period = self.window.subject.sampling_period.unwrap_or(0);
        let is_gap =
            |gap: &TimeRange| length(gap) as f64 > (SAMPLE_GAP_PERIODS - 1.0) * period as f64;
        let (mut gaps, mut reached) = (Vec::new(), segment.range.start);
        for sample in timeline.samples_in(&segment.range) {
            let start = sample.time.saturating_sub(sample.weight / 2);
            gaps.push(reached..start);
            reached = reached.max(start.saturating_add(sample.weight));
            self.add_sample(segment, sample, start..reached);
        }
        gaps.push(reached..segment.range.end);
        gaps.retain(is_gap);
        gaps
    }

    fn add_sample(&mut self, segment: &PathSegment, sample: &CpuSample, range: TimeRange) {
        let context = self.context(segment, sample.time);
        let class = context.class_of_sample(&sample.stack, sample.spin);
        let path = context.path(class, Some(&sample.stack));
        let activity = self.add(
            &part_of(segment, range),
            class,
            path,
            Basis::Sample(sample.spin),
        );
        activity.stack = Some(sample.stack.clone());
    }

    /// A thread that runs without being sampled is in the kernel, out of an ordinary user's sight.
    /// Page faults are sampled even so, and may account for that.
    fn add_unsampled(&mut self, gap: &PathSegment) {
        let near =
            gap.range.start.saturating_sub(FAULT_REACH)..gap.range.end.saturating_add(FAULT_REACH);
        let capture = self.window.subject.capture;
        let faults: Vec<Sample> =
            thread_events(capture, TrackKind::PageFaults, gap.tid, &near).collect();
        // A lone sample may stand for faults that were spread over seconds.
        if faults.len() < 2 || faults.len() as u64 * FAULT_REACH < length(&gap.range) {
            return self.add_time_in_system_call(gap);
        }
        for fault in &faults {
            let (context, stack) = (
                self.context(gap, fault.time),
                self.window.stacks.get(fault.stack),
            );
            let class = match context.class_of_sample(&stack, None) {
                ActivityClass::Running | ActivityClass::Io => ActivityClass::PageFault,
                other => other,
            };
            let activity = self.add(
                gap,
                class,
                context.path(class, Some(&stack)),
                Basis::Assumed,
            );
            activity.ns /= faults.len() as f64;
            activity.stack = Some(stack);
        }
    }

    /// An ordinary user has a few samples in system calls, which timers took once the frame was overdue.
    /// The waits of a loop that reads a file show its call too.
    fn add_time_in_system_call(&mut self, gap: &PathSegment) {
        let timeline = self.window.timeline(gap.tid);
        let near = gap.range.start.saturating_sub(NOTICE_DELAY)
            ..gap.range.end.saturating_add(SYSTEM_CALL_REACH);
        let mut near = timeline.samples_in(&near).iter();
        let in_call = near
            .find(|it| it.stack.kernel.is_some())
            .map(|it| &it.stack);
        let stack = timeline.disk_wait_near(&gap.range).or(in_call);
        let Some(stack) = stack.filter(|_| !self.window.subject.samples_kernel) else {
            return self.add_probes(gap, true);
        };
        let sample = CpuSample {
            time: gap.range.start.midpoint(gap.range.end),
            weight: length(&gap.range),
            stack: stack.clone(),
            spin: None,
        };
        self.add_sample(gap, &sample, gap.range.clone());
    }

    /// Where there are no samples, Vulkan calls and scopes still say what a thread was doing.
    fn add_probes(&mut self, gap: &PathSegment, is_running: bool) {
        let spacing = PROBE_SPACING.max(length(&gap.range) / MOST_PROBES);
        for start in gap.range.clone().step_by(spacing as usize) {
            let probe = part_of(gap, start..gap.range.end.min(start.saturating_add(spacing)));
            let context = self.context(gap, start.midpoint(probe.range.end));
            if let Some((class, is_assumed)) = context.class_without_samples(is_running) {
                let basis = if is_assumed {
                    Basis::Assumed
                } else {
                    Basis::Exact
                };
                self.add(&probe, class, context.path(class, None), basis);
            }
        }
    }

    /// A wait for a core goes to whoever had it: another process, or what the game's own thread ran.
    fn add_runnable(&mut self, segment: &PathSegment, core: Option<u32>) {
        let subject = self.window.subject;
        let core = core.filter(|_| length(&segment.range) >= SHORTEST_PREEMPTION);
        let slices = match core.and_then(|core| subject.cores.get(&core)) {
            Some(track) => Vec::from_iter(
                subject
                    .capture
                    .track(*track)
                    .events_touching(&segment.range),
            ),
            None => Vec::from_iter(self.own_thread_on_every_core(segment)),
        };
        let mut unheld = length(&segment.range);
        for slice in slices.into_iter().filter(|slice| slice.tid != segment.tid) {
            let held = part_of(segment, clip(slice.start..slice.end, &segment.range));
            unheld = unheld.saturating_sub(length(&held.range));
            if hops(&segment.chain).any(|hop| hop.tid == slice.tid)
                || self.shares_work(&held, slice.tid)
            {
                // A thread that spins for this one, or that has a part of the same job, kept it off the
                // core. The work is still the cause.
                let timeline = self.window.timeline(segment.tid);
                let next = timeline.samples_in(&(held.range.start..Time::MAX)).first();
                if let Some(sample) = next.or(timeline.samples.last()) {
                    self.add_sample(segment, sample, held.range);
                }
            } else if subject.is_recorded(slice.tid) {
                let hop = Hop {
                    tid: segment.tid,
                    range: segment.range.clone(),
                    dependency: Dependency::Preempted,
                    is_inferred: core.is_none() || subject.is_polled,
                    stack: None,
                    previous: segment.chain.clone(),
                };
                let (tid, chain) = (slice.tid, Some(Rc::new(hop)));
                self.add_running(&PathSegment { tid, chain, ..held });
            } else {
                let process = subject.namesake(if slice.pid == 0 { slice.tid } else { slice.pid });
                self.add(
                    &held,
                    ActivityClass::Preempted,
                    vec![Step::Process(process)],
                    Basis::Exact,
                );
            }
        }
        // Without root other processes have no slices. With root, the core was idle or unseen. Polls
        // cannot even rule out that the game's own threads had it.
        let basis = if subject.samples_kernel || subject.is_polled {
            Basis::Assumed
        } else {
            Basis::Exact
        };
        if unheld > 0 {
            self.add(segment, ActivityClass::Preempted, Vec::new(), basis)
                .ns = unheld as f64;
        }
    }

    /// Whether the thread of `segment` and thread `other` were in the same function of the game.
    fn shares_work(&self, segment: &PathSegment, other: u32) -> bool {
        let reach = NEAREST_SAMPLE_PERIODS * self.window.subject.sampling_period.unwrap_or(0);
        let function = |tid, from: Time| {
            let timeline = self.window.timeline(tid);
            let near = from..segment.range.end.saturating_add(reach);
            let sample = timeline
                .samples_in(&near)
                .first()
                .filter(|it| it.spin.is_none())?;
            sample.stack.innermost_game_step()
        };
        self.window.subject.is_recorded(other)
            && (function(segment.tid, segment.range.end))
                .is_some_and(|own| Some(own) == function(other, segment.range.start))
    }

    /// Where the capture does not say which core a thread waited for: if the game's own threads filled
    /// all of them, the one that ran most stands for the holder.
    fn own_thread_on_every_core(&self, segment: &PathSegment) -> Option<Slice> {
        let (subject, range) = (self.window.subject, &segment.range);
        let cores: f64 = subject.capture.facts().get("cores")?.parse().ok()?;
        let threads = self.window.threads().iter();
        let threads = threads.filter(|_| !subject.samples_kernel && length(range) >= JITTER);
        let around =
            range.start.saturating_sub(NOTICE_DELAY)..range.end.saturating_add(NOTICE_DELAY);
        let running = Vec::from_iter(threads.map(|&tid| {
            let timeline = self.window.timeline(tid);
            let spans = timeline.spans_in(&around);
            let on_core =
                spans.filter(|it| matches!(it.1.doing, Doing::Running | Doing::Spinning(..)));
            (tid, on_core.map(|it| length(&it.0) as f64).sum::<f64>())
        }));
        let is_full = running.iter().map(|it| it.1).sum::<f64>()
            >= HOG_SHARE * cores * length(&around) as f64;
        let tid = heaviest(
            running
                .into_iter()
                .filter(|it| is_full && it.0 != segment.tid),
        )?;
        Some(Slice {
            start: range.start,
            end: range.end,
            pid: subject.capture.thread(tid)?.pid,
            tid,
        })
    }

    /// Another program that kept all the cores busy during `range`, if one did.
    fn holder_of_every_core(&self, range: &TimeRange) -> Option<u32> {
        let subject = self.window.subject;
        let cores = subject
            .cores
            .values()
            .filter(|_| length(range) >= SHORTEST_INFERRED_WAIT);
        let slices =
            cores.flat_map(|core| subject.capture.track(*core).events_touching::<Slice>(range));
        let held = slices
            .filter(|it| it.pid != 0 && !subject.is_recorded(it.tid))
            .map(|it| {
                (
                    subject.namesake(it.pid),
                    length(&clip(it.start..it.end, range)) as f64,
                )
            });
        let held = Vec::from_iter(held);
        let process = heaviest(held.iter().copied())?;
        let ns: f64 = held
            .iter()
            .filter(|it| it.0 == process)
            .map(|it| it.1)
            .sum();
        (subject.cores.len() > 1
            && ns >= HOG_SHARE * length(range) as f64 * subject.cores.len() as f64
            && !self.were_cores_to_be_had(range))
        .then_some(process)
    }

    /// Whether the game's threads got a core whenever they wanted one. A program of low priority fills
    /// the cores during any wait, and keeps nobody from them.
    fn were_cores_to_be_had(&self, range: &TimeRange) -> bool {
        let (mut waits, mut waited) = (0, 0);
        for &tid in self.window.threads() {
            for (during, span) in self.window.timeline(tid).spans_in(range) {
                if matches!(span.doing, Doing::Runnable(_)) {
                    (waits, waited) = (waits + 1, waited + length(&during));
                }
            }
        }
        waits >= FEWEST_PROMPT_WAKEUPS && waited < waits * PROMPT_WAKEUP
    }

    fn finish(mut self) -> Vec<Activity> {
        let (stays, first) = (std::mem::take(&mut self.short_stays), self.found.len());
        stays.iter().for_each(|stay| _ = self.add_samples(stay));
        let ran = stays.iter().map(|it| length(&it.range) as f64).sum::<f64>();
        let sampled = total_ns(&self.found[first..]);
        // The count of samples varies by its square root. A greater lack is time in the kernel, or on
        // threads that ended before their first sample.
        let period = self.window.subject.sampling_period.unwrap_or(0) as f64;
        if ran - sampled > 2.0 * (ran * period).sqrt() {
            let first = self.found.len();
            stays
                .iter()
                .for_each(|stay| self.add_time_in_system_call(stay));
            self.found[first..]
                .iter_mut()
                .for_each(|it| it.ns *= 1.0 - sampled / ran);
        }
        include_compiler_front_ends(&mut self.found);
        self.found
    }
}

fn part_of(segment: &PathSegment, range: TimeRange) -> PathSegment {
    PathSegment {
        range,
        ..segment.clone()
    }
}

/// In a stripped driver only the compiler's back end can be recognised, by its library. Where that
/// is busy, the driver's other samples on the same thread are the rest of the compile.
fn include_compiler_front_ends(activities: &mut [Activity]) {
    let is_in_driver = |activity: &Activity| {
        let owner = activity.stack.as_ref().and_then(|stack| stack.owner());
        activity.is_sample() && matches!(owner, Some(CodeOrigin::Driver | CodeOrigin::SoftwareGpu))
    };
    let mut by_thread: FxHashMap<u32, (f64, f64)> = FxHashMap::default();
    for activity in activities.iter() {
        let (compiler, driver) = by_thread.entry(activity.tid).or_default();
        if activity.stack.as_ref().is_some_and(|it| it.is_compiling()) {
            *compiler += activity.ns;
        } else if is_in_driver(activity) {
            *driver += activity.ns;
        }
    }
    for activity in activities.iter_mut().filter(|it| is_in_driver(it)) {
        let (compiler, driver) = by_thread[&activity.tid];
        if compiler > COMPILER_SHARE * (compiler + driver)
            && activity.class != ActivityClass::Compile
        {
            (activity.class, activity.path) = (ActivityClass::Compile, Vec::new());
        }
    }
}

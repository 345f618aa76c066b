//! Compares the critical paths of slow frames with typical frames, and divides the excess.
//!
//! A slow frame's path often holds more than its excess, because slack absorbed the rest, and it
//! holds routine work that is normally hidden behind the GPU or the display. So the excess is handed
//! out in this order:
//!
//! 1. to what the threads on the path do not do in typical frames;
//! 2. to the same in the frames just before, whose delay may only now have reached the screen;
//! 3. to routine work that typical frames do not have to wait for.
//!
//! Pacing gets none of it while there is another cause: it only rounds a late frame up to the next
//! refresh.

use std::collections::BTreeSet;

use orbit_capture::TimeRange;
use rustc_hash::FxHashSet;

use super::activity::{self, Activity, Basis, total_ns};
use super::classify::ActivityClass;
use super::critical_path::{PathTracer, hops};
use super::excess::{self, Excess};
use super::gpu::{self, GpuGrowth};
use super::habits::Habits;
use super::thresholds::*;
use super::window::{CaptureWindow, Subject};
use crate::call_stack::{CallStacks, Step};
use crate::frames::Frame;
use crate::selection::length;

/// A part of the excess, and the activities that it was found in.
#[derive(Clone, Debug)]
pub(super) struct Finding {
    pub(super) excess: Excess,
    pub(super) activities: Vec<Activity>,
    /// Whether the step from the activities to the frame's delay is deduced.
    pub(super) is_deduced: bool,
    pub(super) growth: Option<GpuGrowth>,
    /// For a wait that could not be followed: new work that the samples show at the same time.
    pub(super) meanwhile: Option<Box<Finding>>,
}

impl Finding {
    fn new(excess: Excess, among: &[Activity]) -> Self {
        let its_own = among
            .iter()
            .filter(|it| excess.includes(it.class, &it.path));
        Self {
            activities: its_own.cloned().collect(),
            excess,
            is_deduced: false,
            growth: None,
            meanwhile: None,
        }
    }

    /// The share of its time that the chosen activities have.
    pub(super) fn share(&self, is_chosen: impl Fn(&Activity) -> bool) -> f64 {
        total_ns(self.activities.iter().filter(|it| is_chosen(it)))
            / total_ns(&self.activities).max(1.0)
    }

    /// From the start of its first activity to the end of its last.
    pub(super) fn range(&self) -> TimeRange {
        let ranges = self.activities.iter().map(|it| it.range.clone());
        (ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))).unwrap_or(0..0)
    }
}

fn sum(findings: &[Finding]) -> f64 {
    findings.iter().map(|finding| finding.excess.ns).sum()
}

fn scale(findings: &mut [Finding], to: f64) {
    let factor = to.max(0.0) / sum(findings).max(1.0);
    findings.iter_mut().for_each(|it| it.excess.ns *= factor);
}

fn limit(findings: &mut [Finding], most: f64) {
    scale(findings, sum(findings).min(most));
}

/// The findings on some slow frames.
#[derive(Default)]
pub(super) struct Blame {
    /// Together they are no more than the frames' excess.
    pub(super) findings: Vec<Finding>,
    /// The functions and scopes that typical frames pass through, and that so tell the least.
    pub(super) routine_steps: FxHashSet<Step>,
    /// Those of them that are most of typical frames.
    pub(super) trunk_steps: FxHashSet<Step>,
}

/// Joins neighbouring frames of one thread, since one long path costs less than many short ones.
fn runs(frames: &[Frame]) -> Vec<Frame> {
    let mut frames = frames.to_vec();
    frames.sort_by_key(|frame| frame.start);
    let runs = frames.chunk_by(|a, b| (a.end, a.tid) == (b.start, b.tid));
    runs.map(|run| Frame {
        end: run[run.len() - 1].end,
        ..run[0]
    })
    .collect()
}

/// The activities on the critical paths of ordinary frames, as seen from thread `tid`.
pub(super) fn ordinary_path(window: &CaptureWindow<'_>, tid: u32) -> Vec<Activity> {
    activity::of_path(
        window,
        &PathTracer::new(window, None, 0).trace(tid, &window.range),
    )
}

/// Some slow frames beside typical ones.
struct PathComparison<'a> {
    subject: &'a Subject<'a>,
    slow: &'a [Frame],
    slow_windows: &'a [CaptureWindow<'a>],
    typical: &'a [Frame],
    typical_windows: &'a [CaptureWindow<'a>],
    typical_ns: u64,
    /// The activities on the slow frames' critical paths, and on the typical frames'.
    slow_path: Vec<Activity>,
    typical_path: Vec<Activity>,
}

/// Makes a comparison, and hands it to `judge`.
fn with_comparison<T>(
    subject: &Subject<'_>,
    slow: &[Frame],
    typical: &[Frame],
    typical_ns: u64,
    judge: impl FnOnce(&PathComparison<'_>) -> T,
) -> T {
    let stacks: CallStacks<'_> = subject.stacks();
    let window = |range| CaptureWindow::new(subject, &stacks, range);
    let typical_runs = runs(typical);
    let typical_windows = Vec::from_iter(typical_runs.iter().map(|run| window(run.range())));
    let typical_paths = (typical_runs.iter().zip(&typical_windows))
        .flat_map(|(run, it)| ordinary_path(it, run.tid));

    // A window reaches back to the frames in flight, and on to where an awaited thread would stop.
    let earlier = typical_ns.saturating_mul(FRAMES_IN_FLIGHT);
    let around =
        |frame: &Frame| frame.start.saturating_sub(earlier)..frame.end.saturating_add(NOTICE_DELAY);
    let slow_windows = Vec::from_iter(slow.iter().map(|frame| window(around(frame))));
    let habits = Habits::new(&typical_windows);
    let slow_paths = slow.iter().zip(&slow_windows).flat_map(|(frame, window)| {
        let habits = (!typical.is_empty()).then_some(&habits);
        let path = PathTracer::new(window, habits, typical_ns).trace(frame.tid, &frame.range());
        activity::of_path(window, &path)
    });
    judge(&PathComparison {
        subject,
        slow,
        slow_windows: &slow_windows,
        typical,
        typical_windows: &typical_windows,
        typical_ns,
        slow_path: slow_paths.collect(),
        typical_path: typical_paths.collect(),
    })
}

/// Divides the time that `slow` frames took beyond `typical_ns` each among its causes.
pub(super) fn of_excess(
    subject: &Subject<'_>,
    slow: &[Frame],
    typical: &[Frame],
    typical_ns: u64,
) -> Blame {
    match typical.is_empty() {
        true => Blame::default(),
        false => with_comparison(subject, slow, typical, typical_ns, |it| it.divide_excess()),
    }
}

/// Divides the whole of a frame, whether or not typical frames have the same parts.
pub(super) fn of_whole(
    subject: &Subject<'_>,
    frame: Frame,
    typical: &[Frame],
    typical_ns: u64,
) -> Blame {
    with_comparison(subject, &[frame], typical, typical_ns, |comparison| {
        let path = &comparison.slow_path;
        let parts = excess::whole(path)
            .into_iter()
            .map(|it| Finding::new(it, path));
        let mut findings = Vec::from_iter(parts);
        limit(&mut findings, frame.duration() as f64);
        if !typical.is_empty() {
            (findings.iter_mut()).for_each(|it| comparison.check_against_samples(it));
        }
        Blame {
            findings,
            ..Blame::default()
        }
    })
}

impl PathComparison<'_> {
    fn divide_excess(&self) -> Blame {
        let excess: f64 = self
            .slow
            .iter()
            .map(|it| it.duration().saturating_sub(self.typical_ns) as f64)
            .sum();
        let threads = self.threads_involved();
        let mut usual = self.usual_work(&threads);
        // Workers take turns, so those on typical paths need not be those on this one.
        usual.extend(
            self.typical_path
                .iter()
                .filter(|it| !threads.contains(&it.tid) || it.class == ActivityClass::Preempted)
                .cloned(),
        );

        let mut found = self.findings(&self.slow_path, &usual, self.slow.len() as f64);
        let mut pacing = Vec::from_iter(found.extract_if(.., |it| self.is_pacing(it, &usual)));
        let slack: f64 = pacing.iter().map(|it| it.excess.usual_ns).sum();
        let missed_refresh =
            |found: &[Finding]| sum(found) >= (SLACK_USED * slack).max(SHORTEST_CAUSE as f64);
        let absorbed = if missed_refresh(&found) {
            sum(&pacing)
        } else {
            0.0
        };
        if sum(&found) + absorbed < MOST_OF_EXCESS * excess {
            let mut earlier = self.earlier_findings(&threads, &usual);
            limit(&mut earlier, excess - sum(&found));
            found.append(&mut earlier);
        }
        found
            .iter_mut()
            .for_each(|it| it.is_deduced |= !self.has_enough_samples(it));
        if missed_refresh(&found) {
            let with_pacing = sum(&found) + sum(&pacing);
            scale(&mut found, with_pacing);
            pacing.clear();
        }
        limit(&mut found, excess);

        let mut exposed = self.exposed_routine(&found, &usual);
        pacing.iter_mut().for_each(|it| it.is_deduced = true);
        exposed.append(&mut pacing);
        limit(&mut exposed, excess - sum(&found));
        found.append(&mut exposed);

        found.retain(|it| it.excess.ns >= 1.0);
        found
            .iter_mut()
            .for_each(|it| self.check_against_samples(it));
        let stacks = usual.iter().chain(&self.typical_path).flat_map(|it| {
            let waits = hops(&it.chain).filter_map(|hop| hop.stack.as_deref());
            waits.flat_map(|stack| &stack.steps).chain(&it.path)
        });
        Blame {
            routine_steps: stacks.copied().collect(),
            trunk_steps: super::unnamed::trunk(&usual),
            findings: found,
        }
    }

    /// Every thread on the slow paths, and those that make frames.
    fn threads_involved(&self) -> BTreeSet<u32> {
        let makers = self
            .slow
            .iter()
            .flat_map(|it| [it.tid, self.subject.frame_threads.game_thread(it)]);
        let on_path = self
            .slow_path
            .iter()
            .flat_map(|it| hops(&it.chain).map(|hop| hop.tid).chain([it.tid]));
        makers.chain(on_path).collect()
    }

    /// What some threads do in the typical frames, on the critical path or off it.
    fn usual_work(&self, threads: &BTreeSet<u32>) -> Vec<Activity> {
        let of_window = |window| {
            threads
                .iter()
                .flat_map(move |tid| activity::of_thread(window, *tid, &window.range))
        };
        self.typical_windows.iter().flat_map(of_window).collect()
    }

    /// Where `now` exceeds as much of `usual` as is done in so many `frames`.
    fn findings(&self, now: &[Activity], usual: &[Activity], frames: f64) -> Vec<Finding> {
        let (weight, period) = (
            frames / self.typical.len() as f64,
            self.subject.sampling_period,
        );
        let excesses = excess::compare(now, usual, weight, period.unwrap_or(0));
        (excesses.into_iter())
            .flat_map(|it| self.with_gpu_growth(Finding::new(it, now)))
            .collect()
    }

    /// New work in the frames before a lone slow one. With frames in flight, or when a late frame
    /// then waits for the next refresh, the delay shows only a frame or two after its cause.
    fn earlier_findings(&self, threads: &BTreeSet<u32>, usual: &[Activity]) -> Vec<Finding> {
        let ([frame], [window]) = (self.slow, self.slow_windows) else {
            return Vec::new();
        };
        let before = window.range.start..frame.start;
        let makers = threads
            .iter()
            .filter(|tid| self.subject.frame_threads.contains(frame, **tid));
        let mut work =
            Vec::from_iter(makers.flat_map(|tid| activity::of_thread(window, *tid, &before)));
        work.retain(|it| {
            use ActivityClass::*;
            matches!(
                it.class,
                Running | PageFault | Io | Compile | DeviceMemory | Sleep | Gc | Jit
            )
        });
        let mut found = self.findings(&work, usual, FRAMES_IN_FLIGHT as f64);
        // Only work that is clearly new counts, since nothing else ties it to this frame.
        found.retain(|it| {
            it.excess.ns > it.excess.usual_ns / 2.0
                && it.excess.ns >= 2.0 * SHORTEST_CAUSE as f64
                && !self.is_pacing(it, usual)
        });
        found.iter_mut().for_each(|it| it.is_deduced = true);
        found
    }

    /// What the slow paths have beyond typical paths, less what was `found` to be new work.
    fn exposed_routine(&self, found: &[Finding], usual: &[Activity]) -> Vec<Finding> {
        let mut exposed =
            self.findings(&self.slow_path, &self.typical_path, self.slow.len() as f64);
        exposed.retain(|it| !self.is_pacing(it, usual));
        for finding in &mut exposed {
            let (class, path) = (finding.excess.class, &finding.excess.path);
            let overlaps = |it: &&Finding| {
                it.excess.includes(class, path)
                    || finding.excess.includes(it.excess.class, &it.excess.path)
            };
            let counted: f64 = found.iter().filter(overlaps).map(|it| it.excess.ns).sum();
            finding.excess.ns = (finding.excess.ns - counted).max(0.0);
            finding.is_deduced |= !self.has_enough_samples(finding);
        }
        exposed
    }

    /// Whether this is a wait that typical frames make too, and that lasted no longer than it takes
    /// to reach the next refresh: a limiter, or vsync.
    fn is_pacing(&self, finding: &Finding, usual: &[Activity]) -> bool {
        let frames_ns = self.typical_ns as f64 * self.slow.len() as f64;
        let weight = self.slow.len() as f64 / self.typical.len() as f64;
        let usual_ns = match finding.excess.class {
            ActivityClass::Sleep => {
                // Without root a short sleep has no stack, and so is not known to be one.
                let is_unseen_wait = |it: &&Activity| {
                    it.class == ActivityClass::Blocked
                        && it.stack.is_none()
                        && finding.activities.iter().any(|own| own.tid == it.tid)
                };
                finding.excess.usual_ns + weight * total_ns(usual.iter().filter(is_unseen_wait))
            }
            ActivityClass::Swapchain | ActivityClass::Gpu if finding.growth.is_none() => {
                let is_alike = |it: &&Activity| {
                    matches!(it.class, ActivityClass::Swapchain | ActivityClass::Gpu)
                };
                weight * total_ns(self.typical_path.iter().filter(is_alike))
            }
            ActivityClass::Running
                if finding.share(|it| matches!(it.basis, Basis::Sample(Some(_)))) > 0.5 =>
            {
                finding.excess.usual_ns
            }
            _ => 0.0,
        };
        usual_ns >= PACING_SHARE * frames_ns
            && total_ns(&finding.activities) <= LONGEST_PACING_FRAMES * frames_ns
    }

    /// Gives a wait for the GPU or the swapchain to the GPU work that grew, if any did.
    fn with_gpu_growth(&self, wait: Finding) -> Vec<Finding> {
        if !matches!(
            wait.excess.class,
            ActivityClass::Gpu | ActivityClass::Swapchain
        ) {
            return vec![wait];
        }
        let with_earlier_frames = Vec::from_iter(
            self.slow_windows
                .iter()
                .zip(self.slow)
                .map(|(window, frame)| window.range.start..frame.end),
        );
        let growth = [&[wait.range()][..], &with_earlier_frames]
            .into_iter()
            .skip(usize::from(self.slow.len() > 1))
            .find_map(|during| {
                let growth = gpu::growth(self.subject, during, self.typical)?;
                (growth.total_growth as f64 >= GPU_GROWTH_SHARE * wait.excess.ns).then_some(growth)
            });
        let Some(growth) = growth else {
            return vec![wait];
        };
        // After late work, a swapchain waits for the next refresh. That is part of the same cause.
        let rest = wait.excess.ns - growth.total_growth as f64;
        let is_all = wait.excess.class == ActivityClass::Gpu
            || rest < (self.typical_ns as f64) * self.slow.len() as f64;
        let (mut on_gpu, mut in_swapchain) = (wait.clone(), wait);
        (on_gpu.excess.class, on_gpu.growth) = (ActivityClass::Gpu, Some(growth));
        if is_all {
            return vec![on_gpu];
        }
        (on_gpu.excess.ns, in_swapchain.excess.ns) = (on_gpu.excess.ns - rest, rest);
        vec![on_gpu, in_swapchain]
    }

    fn has_enough_samples(&self, finding: &Finding) -> bool {
        let samples = finding
            .activities
            .iter()
            .filter(|it| it.is_sample())
            .count();
        let period = self.subject.sampling_period.unwrap_or(0) as f64;
        let exact = total_ns(finding.activities.iter().filter(|it| !it.is_sample()));
        // With polled states, one sample may have been given several activities.
        let is_brief =
            self.subject.is_polled && finding.excess.ns < 2.0 * LEAST_SAMPLES as f64 * period;
        !is_brief
            && (samples >= LEAST_SAMPLES || exact > samples as f64 * period)
            && exact + samples as f64 * period >= LEAST_EVIDENCE_SHARE * finding.excess.ns
    }

    /// A wait whose end the capture does not show says little. If some thread was doing new work all
    /// the while, that is as likely to be the cause as what the name of the call suggests.
    fn check_against_samples(&self, wait: &mut Finding) {
        use ActivityClass::*;
        let (&[_], [window]) = (self.slow, self.slow_windows) else {
            return;
        };
        let is_vague = matches!(wait.excess.class, Swapchain | Gpu | Blocked)
            && wait.share(Activity::is_sample) < 0.5;
        if !is_vague || wait.excess.ns < LEAST_EXCESS as f64 {
            return;
        }
        let range = wait.range();
        let samples = |activities: Vec<Activity>| {
            Vec::from_iter(
                activities
                    .into_iter()
                    .filter(|it| it.basis == Basis::Sample(None)),
            )
        };
        let now = samples(
            window
                .threads()
                .iter()
                .flat_map(|tid| activity::of_thread(window, *tid, &range))
                .collect(),
        );
        let usual = samples(self.usual_work(&now.iter().map(|it| it.tid).collect()));
        // A thread that is always busy does more in a longer frame, so this compares rates.
        let frames = length(&range) as f64 / self.typical_ns.max(1) as f64;
        let (weight, period) = (
            frames / self.typical.len() as f64,
            self.subject.sampling_period.unwrap_or(0),
        );
        let mut seen = excess::compare(&now, &usual, weight, period);
        // On crowded cores a compile takes far longer than its samples, which are still most of all.
        let enough = |class| {
            if class == Compile {
                total_ns(&now).max(LEAST_EXCESS as f64).min(wait.excess.ns)
            } else {
                wait.excess.ns
            }
        };
        seen.retain(|it| {
            it.ns >= CONTRADICTING_SHARE * enough(it.class)
                && it.ns > it.usual_ns
                && !matches!(it.class, Gpu | Swapchain)
        });
        let Some(seen) = seen.into_iter().max_by(|a, b| a.ns.total_cmp(&b.ns)) else {
            return;
        };
        let mut seen = Finding::new(seen, &now);
        if seen.excess.class == Compile && wait.excess.class != Blocked {
            // A software driver compiles at the first draw, and its timestamps count that as GPU time.
            (seen.excess.ns, seen.is_deduced) = (wait.excess.ns, true);
            *wait = seen;
        } else if wait.growth.is_none() && total_ns(&wait.activities) >= length(&range) as f64 / 2.0
        {
            // Waits that lie far apart say nothing about the work between them.
            wait.meanwhile = Some(Box::new(seen));
        }
    }
}

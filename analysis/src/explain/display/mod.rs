//! Finds the stutter and the latency that show only on screen.
//!
//! It looks at each *step* from one displayed picture to the next. A step that is longer than those
//! around it, while the game's own was not, is blamed by when the late picture was ready: as early as
//! others that made their refresh, or later.

mod wording;

use std::collections::BTreeMap;
use std::ops::Range;

use orbit_capture::{GpuSpan, GpuSpanKind, Precision, Time, TrackKind};

use self::wording::Particulars;
use super::detect::SlowFrames;
use super::thresholds::*;
use super::verdict::{Bound, Confidence, DisplayFinding, DisplayFindingKind as Kind};
use super::window::Subject;
use crate::frames::share_on_grid;
use crate::stats::Sorted;

/// From one displayed picture to the next.
#[derive(Clone, Copy)]
struct Step {
    /// The number of the frame that is shown at its end.
    frame: usize,
    /// How many frames it moves on: 1, and 1 more for each that was dropped.
    frames: usize,
    /// When the picture before it was displayed.
    start: Time,
    on_screen_ns: u64,
    /// The time between the two presents.
    game_ns: u64,
    /// When the first frame after the one on screen had been presented and drawn.
    next_ready: Time,
    /// How long after its present that was.
    gpu_ns: u64,
    /// How long the frame that is shown had been ready by then.
    waited_ns: u64,
}

/// When each frame had been presented and the GPU had finished it. The flag says whether GPU work was seen.
fn ready_times(subject: &Subject<'_>) -> (Vec<Time>, bool) {
    let track = subject.track;
    let mut ready = Vec::from_iter(track.display.frames().iter().map(|it| it.presented_ns));
    let queues = subject.capture.tracks_of(TrackKind::GpuCommandBuffers);
    let work = (queues.filter(|queue| queue.info().pid == track.pid))
        .flat_map(|queue| queue.events::<GpuSpan>(&orbit_capture::ALL_TIME))
        .filter(|it| it.kind == GpuSpanKind::CommandBuffer && it.precision != Precision::Untimed);
    let mut has_gpu_times = false;
    for span in work {
        if let Some(number) = track.number_at(span.submit_time) {
            // Work that outlasts the picture's display was not for that picture.
            let displayed = track.display.of_frame(number).displayed_ns;
            if displayed.is_none_or(|displayed| span.end <= displayed) {
                ready[number] = ready[number].max(span.end);
                has_gpu_times = true;
            }
        }
    }
    (ready, has_gpu_times)
}

fn steps(subject: &Subject<'_>, ready: &[Time]) -> Vec<Step> {
    let (frames, displays) = (&subject.track.frames, subject.track.display.frames());
    let mut steps = Vec::new();
    let mut on_screen: Option<(usize, Time)> = None;
    for (frame, display) in displays.iter().enumerate() {
        let follows = frame > 0 && frames[frame - 1].end == frames[frame].start;
        on_screen.take_if(|_| display.dropped.is_none() || !follows);
        let Some(displayed) = display.displayed_ns else {
            continue;
        };
        if let Some((before, start)) = on_screen.replace((frame, displayed)) {
            steps.push(Step {
                frame,
                frames: frame - before,
                start,
                on_screen_ns: displayed.saturating_sub(start),
                game_ns: (display.presented_ns).saturating_sub(displays[before].presented_ns),
                next_ready: ready[before + 1],
                gpu_ns: ready[before + 1] - displays[before + 1].presented_ns,
                waited_ns: displayed.saturating_sub(ready[frame]),
            });
        }
    }
    steps
}

/// What is ordinary in one stretch of steps.
struct Cadence {
    /// How often the screen can change.
    cycle_ns: f64,
    on_screen_ns: u64,
    frames: usize,
    gpu_ns: u64,
    /// The mean duration of a frame, if all are about equally long.
    steady_frame_ns: Option<f64>,
    /// A frame that is ready this long before a refresh is as early as many that were shown at it.
    safe_margin_ns: u64,
}

struct Judge<'a> {
    subject: &'a Subject<'a>,
    slow_frames: &'a SlowFrames,
    bound: Bound,
}

impl Judge<'_> {
    /// `steps` is not empty.
    fn cadence(&self, steps: &[Step]) -> Cadence {
        let sorted = |of: fn(&Step) -> u64| Sorted::from_iter(steps.iter().map(of));
        let on_screen = sorted(|it| it.on_screen_ns);
        let on_screen_ns = on_screen.median().unwrap_or(0);
        let refresh = self.subject.track.display.refresh;
        let period = (refresh.period_ns).filter(|&period| {
            !refresh.is_variable && share_on_grid(on_screen.values(), period) >= 0.5
        });

        let numbers = steps[0].frame..=steps[steps.len() - 1].frame;
        let frames = &self.subject.track.frames[numbers];
        let durations = Sorted::from_iter(frames.iter().map(|it| it.duration()));
        let median = durations.median().unwrap_or(0) as f64;
        let durations = durations.values().iter().map(|&ns| ns as f64);
        let tolerance = match self.bound {
            Bound::Limiter | Bound::Unknown => LIMITER_JITTER,
            _ => EVEN_PACE_JITTER,
        };
        let even = Vec::from_iter(durations.filter(|ns| (ns / median - 1.0).abs() <= tolerance));
        let is_steady = even.len() as f64 >= STEADY_SHARE * frames.len() as f64;
        Cadence {
            cycle_ns: period.unwrap_or(on_screen_ns) as f64,
            on_screen_ns,
            frames: sorted(|it| it.frames as u64).median().unwrap_or(1) as usize,
            gpu_ns: sorted(|it| it.gpu_ns).median().unwrap_or(0),
            steady_frame_ns: is_steady.then(|| even.iter().sum::<f64>() / even.len() as f64),
            safe_margin_ns: sorted(|it| it.waited_ns).percentile(25).unwrap_or(0),
        }
    }

    /// Whether a frame of the step is already explained as a hitch, or as part of an episode.
    fn has_slow_frame(&self, step: &Step) -> bool {
        let mut numbers = step.frame + 1 - step.frames..=step.frame;
        numbers.any(|number| !self.slow_frames.is_ordinary(number))
    }

    /// Whether the game keeps a pace of its own that slides across the refreshes. `spread_ns` is how
    /// much the waits of its frames differ: by up to a whole cycle then, and hardly at all under vsync.
    fn is_beating(&self, steps: &[&Step], cadence: &Cadence, spread_ns: f64) -> bool {
        let Some(frame_ns) = cadence.steady_frame_ns else {
            return false;
        };
        let shorter_ns = frame_ns.min(cadence.cycle_ns);
        let ratio = frame_ns.max(cadence.cycle_ns) / shorter_ns;
        let slip = (ratio - ratio.round()).abs();
        // One frame that is held back leaves all later ones waiting longer, too, but shows neither.
        let drifts_or_drops =
            slip * steps.len() as f64 > LEAST_DRIFT || steps.iter().any(|it| it.frames > 1);
        let slides =
            slip > GRID_SLACK / 2.0 || drifts_or_drops && spread_ns >= shorter_ns * LEAST_SPREAD;
        slides
            && frame_ns >= cadence.cycle_ns * FASTEST_BEAT
            && !matches!(self.bound, Bound::Gpu | Bound::Presentation)
            && !self.subject.track.display.refresh.is_variable
    }

    /// The steps of a stretch that the eye would catch, each with its reason.
    fn judge(&self, steps: &[Step], cadence: &Cadence) -> Vec<(Kind, Step)> {
        let cycle = cadence.cycle_ns;
        let excess = |step: &Step| step.on_screen_ns as f64 - cadence.on_screen_ns as f64;
        let is_visible = |ns: f64| ns >= (cycle / 2.0).max(SHORTEST_STUTTER as f64);
        // A step that is as long on screen as in the game is a slow frame, not a fault of display.
        let is_held = |step: &Step| {
            let in_game = step.game_ns as f64 / step.frames as f64 * cadence.frames as f64;
            is_visible(excess(step)) && step.on_screen_ns as f64 - in_game >= cycle * GRID_SLACK
        };
        let is_out_of_step =
            |step: &Step| is_visible(excess(step).abs()) || step.frames != cadence.frames;
        let steps = Vec::from_iter(steps.iter().filter(|step| !self.has_slow_frame(step)));

        let waits = Sorted::from_iter(steps.iter().map(|it| it.waited_ns));
        let [least, most] = [5, 95].map(|it| waits.percentile(it).unwrap_or(0) as f64);
        let is_beating = self.is_beating(&steps, cadence, most - least);

        let blame = |step: &Step| {
            let due = step.start.saturating_add(cadence.on_screen_ns);
            let margin = due as f64 - step.next_ready as f64;
            let was_in_time = margin >= cadence.safe_margin_ns as f64 - cycle * MARGIN_SLACK
                && (!is_beating || margin >= least + cycle * GRID_SLACK);
            match (is_held(step), was_in_time) {
                (true, true) => Some(Kind::LateCompositor),
                _ if is_beating && is_out_of_step(step) => Some(Kind::LimiterBeat),
                (true, false) => Some(Kind::MissedRefresh),
                (false, _) => None,
            }
        };
        Vec::from_iter((steps.into_iter()).filter_map(|step| Some((blame(step)?, *step))))
    }
}

/// The frames that were presented while at least [`QUEUED_FRAMES`] others still waited for the screen,
/// for long on end, and how long each waited for those.
fn queued(subject: &Subject<'_>, steps: &[Step]) -> Vec<(usize, u64)> {
    let ahead = |index: usize| {
        let step = steps[index];
        let presented = subject.track.display.of_frame(step.frame).presented_ns;
        let earlier = steps[..=index].iter().rev().take(QUEUED_FRAMES);
        let is_queued = earlier.filter(|it| it.start > presented).count() == QUEUED_FRAMES;
        is_queued.then(|| (step.frame, step.start - presented))
    };
    let all = Vec::from_iter((0..steps.len()).map(ahead));
    let mostly_queued = all.chunks(QUEUE_STRETCH).filter_map(|stretch| {
        let queued = Vec::from_iter(stretch.iter().flatten().copied());
        (2 * queued.len() > QUEUE_STRETCH).then_some(queued)
    });
    mostly_queued.flatten().collect()
}

/// What the screen did wrong with the frames `numbers`, the costliest first.
pub(super) fn findings(
    subject: &Subject<'_>,
    slow_frames: &SlowFrames,
    bound: Bound,
    numbers: &Range<usize>,
) -> Vec<DisplayFinding> {
    let display = &subject.track.display;
    if display.frames().is_empty() {
        return Vec::new();
    }
    let (ready, has_gpu_times) = ready_times(subject);
    let steps = steps(subject, &ready);
    let judge = Judge {
        subject,
        slow_frames,
        bound,
    };
    let mut found: BTreeMap<Kind, Particulars> = BTreeMap::new();
    // Stretches of equal length, so that the last is not too short to have a cadence.
    let stretch = steps.len().div_ceil((steps.len() / CADENCE_STEPS).max(1));
    for steps in steps
        .chunks(stretch.max(1))
        .filter(|it| it.len() >= FEWEST_FRAMES)
    {
        let cadence = judge.cadence(steps);
        let judged = judge.judge(steps, &cadence).into_iter();
        for (kind, step) in judged.filter(|(_, step)| numbers.contains(&step.frame)) {
            let all = found.entry(kind).or_default();
            let excess = step.on_screen_ns.saturating_sub(cadence.on_screen_ns);
            all.add(step.frame, excess);
            let first = subject.track.frames[step.frame + 1 - step.frames];
            let late_present = first
                .duration()
                .saturating_sub(cadence.on_screen_ns / cadence.frames as u64);
            all.gpu_was_last +=
                usize::from(step.gpu_ns.saturating_sub(cadence.gpu_ns) > late_present);
            (all.cycle_ns, all.frame_ns) = (cadence.cycle_ns, cadence.steady_frame_ns);
        }
    }
    for (frame, waited) in queued(subject, &steps) {
        if numbers.contains(&frame) {
            found
                .entry(Kind::FrameQueue)
                .or_default()
                .add(frame, waited);
        }
    }

    let describe = |(kind, particulars): (Kind, Particulars)| {
        let is_measured = !display.latency_is_least
            && match kind {
                Kind::LimiterBeat => bound == Bound::Limiter,
                // Without them, a frame that the GPU finished late looks the same.
                Kind::LateCompositor => has_gpu_times,
                Kind::MissedRefresh | Kind::FrameQueue => true,
            };
        let confidence = match is_measured {
            true => Confidence::Measured,
            false => Confidence::Inferred,
        };
        particulars.into_finding(kind, confidence)
    };
    let mut findings = Vec::from_iter(found.into_iter().map(describe));
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.lost_ns));
    findings
}

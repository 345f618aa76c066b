//! What one thread did during a window of time, as an unbroken series of spans.

use std::rc::Rc;

use orbit_capture::{
    Call, Capture, CoreDelay, Event, FileAccess, Sample, State, ThreadState, Time, TimeRange,
    TrackKind, Wakeup,
};
use rustc_hash::FxHashMap;

use super::bursts::{KnownFaults, place_short_waits};
use super::runtimes::RuntimeWaits;
use super::spans::{CpuSample, Doing, ThreadSpan, time_covered};
use super::thinned;
use super::thresholds::{
    FEWEST_YIELDS, LONGEST_YIELD, LOOP_BODY, SPIN_FUNCTION_SHARE, SPIN_NEIGHBOURS,
};
use super::waits::{Wait, WaitEnd, split_off_core_delays};
use crate::call_stack::{CallStack, CallStacks, Polling, Step};
use crate::selection::{clip, length};

pub(super) struct ThreadTimeline {
    /// They cover the window without gaps, in order.
    pub(super) spans: Vec<ThreadSpan>,
    pub(super) samples: Vec<CpuSample>,
}

/// The events of one of a thread's tracks that touch `range`.
pub(super) fn thread_events<'a, E: Event>(
    capture: &'a Capture,
    kind: TrackKind,
    tid: u32,
    range: &TimeRange,
) -> impl Iterator<Item = E> + use<'a, E> {
    let track = capture
        .thread_track(kind, tid)
        .filter(|_| !range.is_empty());
    track
        .map(|track| track.events_touching(range))
        .into_iter()
        .flatten()
}

/// The calls that a thread was in at `time`, outermost first.
pub(super) fn calls_at(capture: &Capture, tid: u32, time: Time) -> impl Iterator<Item = Call> {
    let moment = time..time.saturating_add(1);
    thread_events(capture, TrackKind::Calls, tid, &moment)
}

/// Whether a thread waited for the file in a page fault, rather than in a system call.
pub(super) fn is_fault(capture: &Capture, access: &FileAccess) -> bool {
    matches!(capture.text(access.operation), "mapped file" | "swap")
}

impl ThreadTimeline {
    /// `has_continuous_samples` says that states were thinned in the window, and samples were not.
    pub(super) fn read(
        capture: &Capture,
        stacks: &CallStacks<'_>,
        tid: u32,
        window: &TimeRange,
        has_continuous_samples: bool,
    ) -> Self {
        let mut timeline = Self {
            spans: Vec::new(),
            samples: cpu_samples(capture, stacks, tid, window),
        };
        let mut states: Vec<ThreadState> =
            thread_events(capture, TrackKind::ThreadStates, tid, window).collect();
        let delays: Vec<CoreDelay> =
            thread_events(capture, TrackKind::CoreDelays, tid, window).collect();
        split_off_core_delays(&mut states, &delays);
        let spins = timeline.spins(&states);
        let mut reached = window.start;
        for (index, state) in states.iter().enumerate() {
            let range = clip(state.start..state.end, &(reached..window.end));
            let before = match (state.wakeup, state.waker) {
                (Wakeup::Created, Some(creator)) => Doing::Unborn(creator),
                _ => Doing::Unobserved,
            };
            timeline.push(reached..range.start, before);
            reached = range.end.max(reached);
            let doing = match state.state {
                State::Running => {
                    timeline.push_running(range, &spins);
                    continue;
                }
                State::Runnable => Doing::Runnable(state.cpu),
                State::Stopped | State::Traced => Doing::Stopped,
                State::Dead | State::Zombie => Doing::Unobserved,
                _ => {
                    let with_next = (state, states.get(index + 1));
                    Doing::Waiting(Wait::read(capture, stacks, tid, with_next, window))
                }
            };
            timeline.push(range, doing);
        }
        timeline.push(reached..window.end, Doing::Unobserved);
        mark_yields(&mut timeline.spans);
        let accesses = thread_events::<FileAccess>(capture, TrackKind::FileAccesses, tid, window);
        let major = Vec::from_iter(
            accesses
                .filter(|it| is_fault(capture, it))
                .map(|it| it.time),
        );
        let sampled = thread_events::<Sample>(capture, TrackKind::PageFaults, tid, window)
            .take_while(|_| !major.is_empty());
        let faults = KnownFaults {
            stacks: sampled.map(|it| (it.time, stacks.get(it.stack))).collect(),
            major,
        };
        place_short_waits(&mut timeline.spans, &timeline.samples, &faults);
        if has_continuous_samples {
            timeline.fill_in_thinned_states(&spins);
        }
        let runtime_waits = RuntimeWaits::read(capture, stacks, tid, window);
        for span in &mut timeline.spans {
            if let Doing::Waiting(wait) = &mut span.doing
                && runtime_waits.include(&span.range, wait.stack.as_deref())
            {
                wait.end = WaitEnd::Runtime;
            }
        }
        timeline
    }

    fn fill_in_thinned_states(&mut self, spins: &[ThreadSpan]) {
        thinned::extend_first_waits(&mut self.spans, &self.samples);
        for span in std::mem::take(&mut self.spans) {
            let mut reached = span.range.start;
            if matches!(span.doing, Doing::Unobserved) {
                for part in thinned::sampled_parts(self.samples_in(&span.range)) {
                    let part = clip(part, &(reached..span.range.end));
                    self.push(reached..part.start, Doing::Unobserved);
                    reached = part.end.max(reached);
                    self.push_running(part, spins);
                }
            }
            self.push(reached..span.range.end, span.doing);
        }
    }

    fn push(&mut self, range: TimeRange, doing: Doing) {
        if !range.is_empty() {
            self.spans.push(ThreadSpan { range, doing });
        }
    }

    /// Adds time on a core, split where the thread began or ceased to spin.
    fn push_running(&mut self, range: TimeRange, spins: &[ThreadSpan]) {
        let first = spins.partition_point(|spin| spin.range.end <= range.start);
        let mut reached = range.start;
        for spin in spins[first..]
            .iter()
            .take_while(|it| it.range.start < range.end)
        {
            let spinning = clip(spin.range.clone(), &(reached..range.end));
            self.push(reached..spinning.start, Doing::Running);
            reached = spinning.end.max(reached);
            self.push(spinning, spin.doing.clone());
        }
        self.push(reached..range.end, Doing::Running);
    }

    /// The times from the first to the last sample of each spin, whether on a core or not.
    fn spins(&self, states: &[ThreadState]) -> Vec<ThreadSpan> {
        let span = |run: &[CpuSample]| {
            let sampled = time_covered(run)?;
            let end = self.end_of_yields(run, states).unwrap_or(0);
            Some(ThreadSpan {
                range: sampled.start..sampled.end.max(end),
                doing: Doing::Spinning(run[0].spin?, run[run.len() / 2].stack.clone()),
            })
        };
        self.samples
            .chunk_by(|a, b| a.spin == b.spin)
            .filter_map(span)
            .collect()
    }

    /// A loop that yields is mostly in the kernel, where only root has samples. So it may have gone
    /// on after its last sample for as long as it went between two, unless something else was seen.
    fn end_of_yields(&self, run: &[CpuSample], states: &[ThreadState]) -> Option<Time> {
        let last = (run.last()).filter(|it| it.stack.polling == Some(Polling::Thread))?;
        let longest_gap = run
            .windows(2)
            .map(|it| it[1].time.saturating_sub(it[0].time))
            .max()?;
        let end = last.time.saturating_add(longest_gap);
        let next_sample =
            time_covered(self.samples_in(&(last.time.saturating_add(1)..end))).map(|it| it.start);
        let later = &states[states.partition_point(|it| it.start <= last.time)..];
        let next_wait = (later.iter().take_while(|it| it.start < end))
            .find(|it| !matches!(it.state, State::Running | State::Runnable));
        let seen = next_sample.into_iter().chain(next_wait.map(|it| it.start));
        Some(seen.fold(end, Time::min))
    }

    /// The index of the span that holds the last moment before `time`.
    pub(super) fn index_before(&self, time: Time) -> Option<usize> {
        self.spans
            .partition_point(|span| span.range.start < time)
            .checked_sub(1)
    }

    /// The spans that touch `range`, cut to it.
    pub(super) fn spans_in(
        &self,
        range: &TimeRange,
    ) -> impl Iterator<Item = (TimeRange, &ThreadSpan)> {
        let first = self
            .spans
            .partition_point(|span| span.range.end <= range.start);
        let touching = self.spans[first..]
            .iter()
            .take_while(|it| it.range.start < range.end);
        touching.map(|span| (clip(span.range.clone(), range), span))
    }

    /// The stack of a wait for a disk just before or after `range`.
    pub(super) fn disk_wait_near(&self, range: &TimeRange) -> Option<&Rc<CallStack>> {
        let near = range.start.saturating_sub(LOOP_BODY)..range.end.saturating_add(LOOP_BODY);
        self.spans_in(&near)
            .find_map(|(_, span)| match &span.doing {
                Doing::Waiting(wait) if wait.is_for_disk() => wait.stack.as_ref(),
                _ => None,
            })
    }

    pub(super) fn samples_in(&self, range: &TimeRange) -> &[CpuSample] {
        let before = |time| self.samples.partition_point(|sample| sample.time < time);
        &self.samples[before(range.start)..before(range.end.max(range.start))]
    }
}

/// A thread that yields to another on the same core runs too little to be sampled. Its states give
/// it away: again and again it gets the core and gives it up at once, which no scheduler makes it do.
fn mark_yields(spans: &mut [ThreadSpan]) {
    let is_part = |span: &ThreadSpan| match span.doing {
        Doing::Running => length(&span.range) <= LONGEST_YIELD,
        Doing::Runnable(_) | Doing::Spinning(Polling::Thread, _) => true,
        _ => false,
    };
    for run in spans.chunk_by_mut(|a, b| is_part(a) && is_part(b)) {
        let turns = Vec::from_iter(
            run.iter_mut()
                .filter(|it| matches!(it.doing, Doing::Running)),
        );
        if turns.len() >= FEWEST_YIELDS {
            let unknown_place = Rc::new(CallStack::default());
            for turn in turns {
                turn.doing = Doing::Spinning(Polling::Thread, unknown_place.clone());
            }
        }
    }
}

/// A function that often pauses or yields is a spin loop in its other samples too, where it may be
/// counting its turns or looking through a queue.
fn mark_spin_functions(samples: &mut [CpuSample]) {
    let mut counts: FxHashMap<Option<Step>, (f64, f64)> = FxHashMap::default();
    for sample in samples.iter() {
        let (spinning, all) = counts
            .entry(sample.stack.innermost_game_step())
            .or_default();
        *spinning += f64::from(u8::from(sample.spin == Some(Polling::Thread)));
        *all += 1.0;
    }
    for sample in samples {
        let function = sample.stack.innermost_game_step();
        let (spinning, all) = counts[&function];
        if function.is_some() && spinning > SPIN_FUNCTION_SHARE * all {
            sample.spin.get_or_insert(Polling::Thread);
        }
    }
}

/// A loop that polls spends some time between its calls, and work reads the clock now and then. So
/// a sample is part of a spin if most of its neighbours poll, whether or not it does itself.
fn cpu_samples(
    capture: &Capture,
    stacks: &CallStacks<'_>,
    tid: u32,
    window: &TimeRange,
) -> Vec<CpuSample> {
    let read = |sample: Sample| {
        let stack = stacks.get(sample.stack);
        CpuSample {
            time: sample.time,
            weight: sample.weight,
            spin: (stack.polling).or(sample.is_spinning.then_some(Polling::Thread)),
            stack,
        }
    };
    let mut samples =
        Vec::from_iter(thread_events(capture, TrackKind::Samples, tid, window).map(read));
    mark_spin_functions(&mut samples);
    let polls = Vec::from_iter(samples.iter().map(|sample| sample.spin));
    for (index, sample) in samples.iter_mut().enumerate() {
        let near = &polls
            [index.saturating_sub(SPIN_NEIGHBOURS)..polls.len().min(index + SPIN_NEIGHBOURS + 1)];
        let is_spin = 2 * near.iter().flatten().count() > near.len();
        // A loop that yields and reads the clock waits for a thread, with a timeout.
        sample.spin = near.iter().flatten().max().copied().filter(|_| is_spin);
    }
    samples
}

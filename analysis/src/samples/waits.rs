//! Joins a thread's waits with the stacks that were taken for them.
//!
//! States and stacks come from separate kernel events, whose times differ by microseconds.

use orbit_capture::{
    Capture, Sample, StackStatus, State, ThreadState, Time, TimeRange, Track, TrackKind,
};

/// How far apart two records of one moment can be, when the machine is itself preempted.
const SLACK_NS: u64 = 1_000_000;
/// How long it can take to turn thread states on again, on crowded cores.
const RESUMING_NS: u64 = 20_000_000;

/// Whether a thread in this state is alive and has no use for a core.
pub fn is_wait(state: State) -> bool {
    !matches!(
        state,
        State::Running | State::Runnable | State::Dead | State::Zombie
    )
}

/// Where thread `tid` stood during `wait`, one of its states.
pub fn wait_stack(capture: &Capture, tid: u32, wait: &ThreadState) -> Option<Sample> {
    let stacks = capture.thread_track(TrackKind::WaitStacks, tid)?;
    let sample = stacks.last_until::<Sample>(wait.end.max(wait.start + 1) - 1)?;
    let is_its_own = sample.time >= wait.start || {
        // An earlier wait's stack was taken before the thread last got a core.
        let states = capture.thread_track(TrackKind::ThreadStates, tid)?;
        let ran = states.last_until::<ThreadState>(wait.start - 1);
        match ran {
            // States were thinned. The wait was in progress when they resumed, and may have been looked
            // at a moment sooner.
            Some(earlier) if earlier.end < sample.time && earlier.end < wait.start => {
                let samples = capture.thread_track(TrackKind::Samples, tid);
                let latest = samples.and_then(|it| it.last_until::<Sample>(wait.start));
                wait.start - sample.time <= RESUMING_NS
                    && latest.is_none_or(|it| it.time < sample.time)
            }
            _ => {
                wait.start - sample.time <= SLACK_NS
                    && ran.is_none_or(|ran| ran.start <= sample.time && !is_wait(ran.state))
            }
        }
    };
    (is_its_own && is_wait(wait.state)).then_some(sample)
}

/// Where thread `waker` stood when it woke thread `woken`, whose wait ended at `time`.
pub fn waker_stack(capture: &Capture, waker: u32, woken: u32, time: Time) -> Option<Sample> {
    // Only a wake-up between the two runs around this wait can be the one that ended it.
    let states = capture.thread_track(TrackKind::ThreadStates, woken)?;
    let mut around = time.saturating_sub(SLACK_NS)..time.saturating_add(SLACK_NS);
    for state in states.events::<ThreadState>(&around.clone()) {
        match state.state {
            State::Running if state.start < time => around.start = state.start,
            State::Running => around.end = around.end.min(state.start),
            _ => {}
        }
    }
    let stacks = capture.thread_track(TrackKind::WakeStacks, waker)?;
    let mut stacks = stacks.events::<Sample>(&around);
    stacks.find(|sample| sample.detail == Some(woken.into()))
}

/// The system call that a sample is in, such as `futex`, if that is known.
pub fn system_call<'a>(capture: &'a Capture, sample: &Sample) -> Option<&'a str> {
    let location = capture.stack(sample.stack).next()?;
    let function = capture.source_frames(location).first()?.function;
    let in_kernel = capture.module(capture.function(function).module).path == "[kernel]";
    let name = capture.function_name(function).strip_prefix("sys_");
    name.filter(|_| in_kernel)
}

/// A sample for each wait of a recorded thread, which weighs as much as lies in `range`.
pub(super) fn weighed(
    capture: &Capture,
    states: &Track,
    range: &TimeRange,
) -> impl Iterator<Item = Sample> {
    let tid = states.info().tid().unwrap_or_default();
    let no_stack = Sample {
        status: StackStatus::Complete,
        ..Sample::default()
    };
    let waits = states.events_touching::<ThreadState>(range);
    let waits = waits.filter(|state| is_wait(state.state));
    waits.map(move |wait| Sample {
        weight: (wait.end.min(range.end)).saturating_sub(wait.start.max(range.start)),
        ..wait_stack(capture, tid, &wait).unwrap_or(no_stack)
    })
}

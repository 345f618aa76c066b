//! Totals of GPU jobs, scheduling, thread states and counters in a selection.
//!
//! Slices and states count with the part of them that lies in the range; jobs and counter values
//! count if they start in it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use orbit_capture::{
    Capture, Counter, GpuJob, Slice, State, ThreadState, Time, Track, TrackKind, Value, Wakeup,
};
use rustc_hash::FxHashMap;

use crate::Selection;
use crate::selection::{clip, length};
use crate::stats::{Sorted, covered};

/// What one process had of the cores, or of a GPU timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProcessShare {
    /// `None` where the capture knows only the thread, as a `trace.dat` often does.
    pub pid: Option<u32>,
    /// Only if `pid` is not known.
    pub tid: Option<u32>,
    pub name: String,
    /// Slices, or jobs.
    pub count: u64,
    pub time: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuTimeline {
    pub name: String,
    pub jobs: u64,
    /// The time in which the hardware executed any job.
    pub busy: u64,
    pub software_queue: Sorted,
    pub hardware_queue: Sorted,
    pub execution: Sorted,
    /// By time on the hardware, most first.
    pub processes: Vec<ProcessShare>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoreUsage {
    pub cpu: u32,
    pub slices: u64,
    pub busy: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scheduling {
    pub cores: Vec<CoreUsage>,
    /// By CPU time, most first.
    pub processes: Vec<ProcessShare>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ThreadTimes {
    /// 0 if unknown.
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    pub states: BTreeMap<State, u64>,
    /// How often it became runnable, by cause.
    pub wakeups: BTreeMap<Wakeup, u64>,
    /// The thread that woke it most, and how often.
    pub main_waker: Option<(u32, u64)>,
}

impl ThreadTimes {
    pub fn time_in(&self, state: State) -> u64 {
        self.states.get(&state).copied().unwrap_or(0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct CounterSummary {
    pub name: String,
    pub is_bytes: bool,
    pub count: u64,
    pub least: Value,
    pub greatest: Value,
    pub last: Value,
}

/// Adds up time by process, or by thread where the process is unknown.
#[derive(Default)]
struct ShareTotals(FxHashMap<(Option<u32>, Option<u32>), (u64, u64)>);

impl ShareTotals {
    fn add(&mut self, pid: Option<u32>, tid: Option<u32>, time: u64) {
        let (count, total) = self
            .0
            .entry((pid, tid.filter(|_| pid.is_none())))
            .or_default();
        (*count, *total) = (*count + 1, total.saturating_add(time));
    }

    fn finish(self, capture: &Capture) -> Vec<ProcessShare> {
        let share = |((pid, tid), (count, time)): ((Option<u32>, Option<u32>), _)| {
            let process = pid.and_then(|pid| capture.process(pid)).map(|it| &it.name);
            let name = process.or_else(|| Some(&capture.thread(pid.or(tid)?)?.name));
            ProcessShare {
                pid,
                tid,
                name: name.cloned().unwrap_or_default(),
                count,
                time,
            }
        };
        let mut shares: Vec<_> = self.0.into_iter().map(share).collect();
        shares.sort_by_key(|share| (Reverse(share.time), share.pid, share.tid));
        shares
    }
}

pub fn timelines(capture: &Capture, selection: &Selection) -> Vec<GpuTimeline> {
    let timeline = |track: &Track| {
        let is_selected = |job: &GpuJob| selection.has_thread(job.tid.unwrap_or(0));
        let jobs: Vec<GpuJob> = track.events(&selection.range).filter(is_selected).collect();
        let stage = |ends: fn(&GpuJob) -> Option<(Time, Time)>| {
            jobs.iter()
                .filter_map(ends)
                .map(|(from, to)| to.saturating_sub(from))
                .collect()
        };
        let mut processes = ShareTotals::default();
        let mut executions = Vec::new();
        for job in &jobs {
            let (from, to) = job.started.zip(job.finished).unwrap_or_default();
            processes.add(job.pid, job.tid, to.saturating_sub(from));
            executions.push(from..to);
        }
        executions.sort_by_key(|range| range.start);
        GpuTimeline {
            name: capture.text(track.info().name).to_owned(),
            jobs: jobs.len() as u64,
            busy: covered(executions),
            software_queue: stage(|job| job.submitted.zip(job.scheduled)),
            hardware_queue: stage(|job| job.scheduled.zip(job.started)),
            execution: stage(|job| job.started.zip(job.finished)),
            processes: processes.finish(capture),
        }
    };
    let timelines = capture.tracks_of(TrackKind::GpuJobs).map(timeline);
    let mut timelines: Vec<_> = timelines.filter(|timeline| timeline.jobs > 0).collect();
    timelines.sort_by(|one, other| one.name.cmp(&other.name));
    timelines
}

pub fn scheduling(capture: &Capture, selection: &Selection) -> Scheduling {
    let mut processes = ShareTotals::default();
    let mut cores = Vec::new();
    for track in capture.tracks_of(TrackKind::Cpu) {
        let mut core = CoreUsage {
            cpu: track.info().id as u32,
            slices: 0,
            busy: 0,
        };
        let slices = track.events_touching::<Slice>(&selection.range);
        for slice in slices.filter(|slice| selection.has_thread(slice.tid)) {
            let time = length(&clip(slice.start..slice.end, &selection.range));
            (core.slices, core.busy) = (core.slices + 1, core.busy.saturating_add(time));
            processes.add(
                Some(slice.pid).filter(|&pid| pid != 0),
                Some(slice.tid),
                time,
            );
        }
        cores.extend(Some(core).filter(|core| core.slices > 0));
    }
    cores.sort_by_key(|core| core.cpu);
    Scheduling {
        cores,
        processes: processes.finish(capture),
    }
}

/// By running time, most first.
pub fn thread_states(capture: &Capture, selection: &Selection) -> Vec<ThreadTimes> {
    let times = |track: &Track| {
        let tid = track
            .info()
            .tid()
            .filter(|&tid| selection.has_thread(tid))?;
        let name = capture
            .thread(tid)
            .map(|it| it.name.clone())
            .unwrap_or_default();
        let mut times = ThreadTimes {
            pid: track.info().pid,
            tid,
            name,
            ..ThreadTimes::default()
        };
        let mut wakers: FxHashMap<u32, u64> = FxHashMap::default();
        for state in track.events_touching::<ThreadState>(&selection.range) {
            let total = times.states.entry(state.state).or_default();
            *total = total.saturating_add(length(&clip(state.start..state.end, &selection.range)));
            if state.state == State::Runnable && state.start >= selection.range.start {
                *times.wakeups.entry(state.wakeup).or_default() += 1;
                if let Some(waker) = state.waker.filter(|_| state.wakeup == Wakeup::Thread) {
                    *wakers.entry(waker).or_default() += 1;
                }
            }
        }
        times.main_waker = wakers
            .into_iter()
            .max_by_key(|&(tid, count)| (count, Reverse(tid)));
        (!times.states.is_empty()).then_some(times)
    };
    let mut threads: Vec<_> = capture
        .tracks_of(TrackKind::ThreadStates)
        .filter_map(times)
        .collect();
    threads.sort_by_key(|thread| (Reverse(thread.time_in(State::Running)), thread.tid));
    threads
}

/// In the order that they were first written.
pub fn counters(capture: &Capture, selection: &Selection) -> Vec<CounterSummary> {
    let summary = |track: &Track| {
        let mut values = track
            .events::<Counter>(&selection.range)
            .map(|counter| counter.value);
        let first = values.next()?;
        let mut summary = CounterSummary {
            name: capture.text(track.info().name).to_owned(),
            is_bytes: track.kind() == TrackKind::ByteCounter,
            count: 1,
            least: first,
            greatest: first,
            last: first,
        };
        for value in values {
            (summary.count, summary.last) = (summary.count + 1, value);
            if is_less(value, summary.least) || summary.least.as_f64().is_nan() {
                summary.least = value;
            }
            if is_less(summary.greatest, value) || summary.greatest.as_f64().is_nan() {
                summary.greatest = value;
            }
        }
        Some(summary)
    };
    let is_counter =
        |track: &&Track| matches!(track.kind(), TrackKind::Counter | TrackKind::ByteCounter);
    capture
        .tracks()
        .filter(is_counter)
        .filter_map(summary)
        .collect()
}

/// Exact for integers that a float cannot tell apart.
fn is_less(one: Value, other: Value) -> bool {
    match (one, other) {
        (Value::Unsigned(one), Value::Unsigned(other)) => one < other,
        (Value::Signed(one), Value::Signed(other)) => one < other,
        _ => one.as_f64() < other.as_f64(),
    }
}

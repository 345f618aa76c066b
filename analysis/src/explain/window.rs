//! The capture as `explain` reads it: facts about the whole, and threads' timelines in a window.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use orbit_capture::{
    ALL_TIME, Capture, LossSource, ThreadState, Time, TimeRange, TrackId, TrackKind,
};
use rustc_hash::FxHashMap;

use super::machine_state::MachineTracks;
use super::timeline::ThreadTimeline;
use crate::call_stack::{CallStacks, Step};
use crate::code::CodeOrigins;
use crate::frames::FrameTrack;
use crate::game_thread::{FrameThreads, is_polled};
use crate::gaps::Gaps;

/// What is worked out once for a frame track, and shared by the verdicts on all its frames.
pub(super) struct Subject<'a> {
    pub(super) capture: &'a Capture,
    pub(super) track: &'a FrameTrack,
    pub(super) origins: CodeOrigins<'a>,
    pub(super) frame_threads: FrameThreads,
    /// The time between two CPU samples of a thread, if there are samples.
    pub(super) sampling_period: Option<u64>,
    /// Whether threads were sampled in the kernel too, which takes root.
    pub(super) samples_kernel: bool,
    /// Whether perf events were refused, so that timers took the samples and states were polled.
    pub(super) is_polled: bool,
    /// The times that the capture leaves out, such as those between a flight recorder's windows.
    pub(super) left_out: Gaps,
    /// The times at which thread states were left out to keep the recorder's cost down.
    thinned_states: Gaps,
    /// The track of each core's slices, by core.
    pub(super) cores: FxHashMap<u32, TrackId>,
    /// The game's tracks of GPU markers and command buffers.
    pub(super) gpu_tracks: Vec<TrackId>,
    pub(super) machine: MachineTracks<'a>,
    /// Each thread that has states, and the time that they cover.
    lifetimes: Vec<(u32, TimeRange)>,
    /// For each process, the first one with the same name.
    namesakes: FxHashMap<u32, u32>,
}

impl<'a> Subject<'a> {
    pub(super) fn new(capture: &'a Capture, track: &'a FrameTrack) -> Self {
        let origins = CodeOrigins::new(capture);
        let fact = |key: &str| capture.facts().get(key);
        let first_sample = capture.tracks_of(TrackKind::Samples).find_map(|it| {
            let sample: orbit_capture::Sample = it.events(&ALL_TIME).next()?;
            Some(sample.weight)
        });
        let lifetime = |states: &orbit_capture::Track| {
            let first: ThreadState = states.events(&ALL_TIME).next()?;
            let last: ThreadState = states.last_until(Time::MAX)?;
            Some((states.info().tid()?, first.start..last.end))
        };
        let mut first_by_name = FxHashMap::default();
        let namesake = |process: &orbit_capture::Process| {
            let name = Step::Process(process.pid).name(capture);
            (
                process.pid,
                *first_by_name.entry(name).or_insert(process.pid),
            )
        };
        Self {
            namesakes: capture.processes().map(namesake).collect(),
            capture,
            track,
            frame_threads: FrameThreads::of(capture, &origins, track),
            origins,
            machine: MachineTracks::of(capture),
            left_out: Gaps::of_everything(capture),
            thinned_states: Gaps::of_losses(capture, |it| {
                it.source == LossSource::ThinnedScheduling
            }),
            // A sample that a timer took may stand for several periods.
            sampling_period: first_sample
                .map(|weight| {
                    fact("sampling-period-ns")
                        .and_then(|it| it.parse().ok())
                        .unwrap_or(weight)
                        .min(weight)
                })
                .filter(|period| *period > 0),
            is_polled: is_polled(capture),
            samples_kernel: fact("sampling-covers").is_none_or(|it| it.contains("kernel")),
            cores: (capture.tracks_of(TrackKind::Cpu))
                .map(|core| (core.info().id as u32, core.id()))
                .collect(),
            gpu_tracks: [TrackKind::GpuMarkers, TrackKind::GpuCommandBuffers]
                .into_iter()
                .flat_map(|kind| capture.tracks_of(kind))
                .filter(|it| it.info().pid == track.pid)
                .map(|it| it.id())
                .collect(),
            lifetimes: (capture
                .tracks_of(TrackKind::ThreadStates)
                .filter_map(lifetime))
            .collect(),
        }
    }

    /// Whether a thread is one of the game's, in any of its processes, as opposed to an outsider's.
    pub(super) fn is_recorded(&self, tid: u32) -> bool {
        self.capture
            .thread_track(TrackKind::ThreadStates, tid)
            .is_some()
    }

    /// One process that stands for all of the same name, such as the many compilers of a build.
    pub(super) fn namesake(&self, pid: u32) -> u32 {
        self.namesakes.get(&pid).copied().unwrap_or(pid)
    }

    pub(super) fn stacks(&self) -> CallStacks<'_> {
        CallStacks::new(self.capture, &self.origins)
    }
}

/// A range of time, in which each thread's timeline is read when it is first needed.
pub(super) struct CaptureWindow<'a> {
    pub(super) subject: &'a Subject<'a>,
    pub(super) stacks: &'a CallStacks<'a>,
    pub(super) range: TimeRange,
    timelines: RefCell<FxHashMap<u32, Rc<ThreadTimeline>>>,
    threads: OnceCell<Vec<u32>>,
}

impl<'a> CaptureWindow<'a> {
    pub(super) fn new(
        subject: &'a Subject<'a>,
        stacks: &'a CallStacks<'a>,
        range: TimeRange,
    ) -> Self {
        Self {
            subject,
            stacks,
            range,
            timelines: RefCell::default(),
            threads: OnceCell::new(),
        }
    }

    pub(super) fn timeline(&self, tid: u32) -> Rc<ThreadTimeline> {
        let read = || {
            let (subject, range) = (self.subject, &self.range);
            let is_thinned =
                subject.thinned_states.touch(range) && subject.sampling_period.is_some();
            ThreadTimeline::read(subject.capture, self.stacks, tid, range, is_thinned)
        };
        let mut timelines = self.timelines.borrow_mut();
        timelines
            .entry(tid)
            .or_insert_with(|| Rc::new(read()))
            .clone()
    }

    /// The recorded threads that were alive in the window.
    pub(super) fn threads(&self) -> &[u32] {
        self.threads.get_or_init(|| {
            let overlaps =
                |life: &TimeRange| life.start < self.range.end && life.end > self.range.start;
            let alive = self
                .subject
                .lifetimes
                .iter()
                .filter(|(_, life)| overlaps(life));
            alive.map(|(tid, _)| *tid).collect()
        })
    }
}

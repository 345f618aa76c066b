//! Writes a made-up capture from the stories of its threads. Each thread has a clock of its own,
//! which moves on as its story is told.

use orbit_capture::*;

use super::super::{Explainer, Explanation};
use crate::frames::frame_tracks;

pub(super) const MS: u64 = 1_000_000;
pub(super) const MAIN: u32 = 1;
pub(super) const RENDER: u32 = 2;
pub(super) const SUBMIT: u32 = 3;
pub(super) const WORKER: u32 = 4;
pub(super) const DRIVER: u32 = 5;
pub(super) const SERVER: u32 = 6;
pub(super) const AUDIO: u32 = 7;
/// Further workers have the ids from this on.
pub(super) const POOL: u32 = 20;
/// A process that is not the game's.
pub(super) const OUTSIDER: u32 = 900;
/// The number of the frame that is special in each story.
pub(super) const SPECIAL: usize = 40;

const START: Time = 1024 * MS;
/// Threads that are always busy and never matter, as on a machine with 16 cores.
const BYSTANDERS: std::ops::Range<u32> = 100..112;

/// Who recorded the capture.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RecordedBy {
    Root,
    /// Has no wakers, no samples in the kernel, and stacks only for long waits.
    User,
}

pub(super) struct Story {
    pub(super) writer: Writer,
    recorder: RecordedBy,
    clocks: std::collections::BTreeMap<u32, Time>,
    /// Whether thread states and the stacks of waits are being left out.
    is_thinned: bool,
    /// How many milliseconds lie between two samples.
    pub(super) sampling_ms: u64,
}

impl Story {
    pub(super) fn new(recorder: RecordedBy) -> Self {
        let mut writer = Writer::new();
        let covers = if recorder == RecordedBy::Root {
            "user and kernel"
        } else {
            "user"
        };
        writer.fact("sampling-covers", covers);
        for (tid, name) in [
            (MAIN, "game"),
            (RENDER, "render"),
            (SUBMIT, "submit"),
            (WORKER, "worker"),
        ] {
            writer.thread(MAIN, tid, name);
        }
        writer.thread(SERVER, SERVER, "wineserver");
        writer.process(OUTSIDER, "backup", false);
        Self {
            writer,
            recorder,
            clocks: Default::default(),
            is_thinned: false,
            sampling_ms: 1,
        }
    }

    /// Eighty frames. `tell` is told whether a frame is the special one, and ends with a present.
    pub(super) fn of_frames(recorder: RecordedBy, tell: impl Fn(&mut Self, bool)) -> Self {
        let mut story = Self::new(recorder);
        (0..=2 * SPECIAL).for_each(|presents| tell(&mut story, presents == SPECIAL + 1));
        story
    }

    pub(super) fn into_capture(mut self) -> Capture {
        let end = self.clocks.values().copied().max().unwrap_or(START);
        for tid in BYSTANDERS {
            self.run(
                tid,
                (end - START) / MS,
                &format!("decode_{tid} < bystander"),
            );
        }
        self.writer.into_capture()
    }

    pub(super) fn explained(self) -> Explanation {
        let capture = self.into_capture();
        let track = &frame_tracks(&capture)[0];
        Explainer::new(&capture, track, None).explain(0..track.frames.len())
    }

    pub(super) fn now(&self, tid: u32) -> Time {
        self.clocks.get(&tid).copied().unwrap_or(START)
    }

    pub(super) fn present(&mut self, tid: u32) {
        let (time, window) = (
            self.now(tid),
            self.writer
                .frame_track(FrameSource::Vulkan, MAIN, 0, "game"),
        );
        self.writer.push(
            window,
            Present {
                time,
                tid,
                ..Present::default()
            },
        );
    }

    /// `stack` is written as `sys_futex < libc.so.6!lock < update`, innermost first. A function
    /// without a module is the game's, and is at line 7 of a file of its own name.
    pub(super) fn sample(&mut self, kind: TrackKind, tid: u32, time: Time, stack: &str) {
        let writer = &mut self.writer;
        let frame = |name: &str| {
            let (path, name) = match name.split_once('!') {
                Some((module, name)) => (format!("/opt/{module}"), name),
                None if name.starts_with("sys_") || name.starts_with('[') => {
                    ("[kernel]".into(), name)
                }
                None => ("/games/game".into(), name),
            };
            let module = writer.module(&Module {
                path,
                ..Module::default()
            });
            let (function, file) = (
                writer.function(module, name),
                writer.name(&format!("{name}.cc")),
            );
            let location = writer.location(module, function.0.into());
            writer.symbolize(
                location,
                &[SourceFrame {
                    function,
                    file,
                    line: 7,
                    column: 0,
                }],
            );
            location
        };
        let frames = Vec::from_iter(stack.split(" < ").map(frame));
        let (stack, track) = (writer.stack(&frames), writer.thread_track(kind, MAIN, tid));
        let weight = if kind == TrackKind::Samples {
            self.sampling_ms * MS
        } else {
            0
        };
        writer.push(
            track,
            Sample {
                time,
                stack,
                weight,
                ..Sample::default()
            },
        );
    }

    pub(super) fn state(&mut self, tid: u32, ns: u64, state: ThreadState) -> Time {
        let (start, track) = (
            self.now(tid),
            self.writer.thread_track(TrackKind::ThreadStates, MAIN, tid),
        );
        if !self.is_thinned {
            let end = start + ns;
            self.writer.push(
                track,
                ThreadState {
                    start,
                    end,
                    ..state
                },
            );
        }
        self.clocks.insert(tid, start + ns);
        start
    }

    pub(super) fn push(&mut self, kind: TrackKind, tid: u32, event: impl Event) {
        let track = self.writer.thread_track(kind, MAIN, tid);
        self.writer.push(track, event);
    }

    /// Runs for too short a time to be sampled.
    pub(super) fn run_briefly(&mut self, tid: u32) {
        self.state(
            tid,
            MS / 50,
            ThreadState {
                state: State::Running,
                ..Default::default()
            },
        );
    }

    pub(super) fn run(&mut self, tid: u32, ms: u64, stack: &str) {
        let start = self.state(
            tid,
            ms * MS,
            ThreadState {
                state: State::Running,
                ..Default::default()
            },
        );
        (0..ms).step_by(self.sampling_ms as usize).for_each(|tick| {
            self.sample(TrackKind::Samples, tid, start + tick * MS + MS / 2, stack)
        });
    }

    /// Waits for `ns`, and then runs for a moment.
    pub(super) fn wait(
        &mut self,
        tid: u32,
        ns: u64,
        stack: &str,
        wakeup: Wakeup,
        waker: Option<u32>,
    ) {
        let is_root = self.recorder == RecordedBy::Root;
        let state = if is_root {
            State::Sleeping
        } else {
            State::Blocked
        };
        let start = self.state(
            tid,
            ns,
            ThreadState {
                state,
                ..Default::default()
            },
        );
        if !self.is_thinned && (is_root || ns > 6 * MS) {
            self.sample(TrackKind::WaitStacks, tid, start, stack);
        }
        if is_root {
            self.state(
                tid,
                1,
                ThreadState {
                    state: State::Runnable,
                    wakeup,
                    waker,
                    ..Default::default()
                },
            );
        }
        self.run_briefly(tid);
    }

    pub(super) fn sleep(&mut self, tid: u32, ns: u64, caller: &str) {
        let stack = format!("sys_clock_nanosleep < libc.so.6!usleep < {caller}");
        self.wait(tid, ns, &stack, Wakeup::Timer, None);
    }

    /// Sleeps until the next multiple of 16 ms, as a limiter or vsync would.
    pub(super) fn sleep_to_refresh(&mut self, tid: u32, caller: &str) {
        self.sleep(tid, self.until_refresh(tid), caller);
    }

    pub(super) fn until_refresh(&self, tid: u32) -> u64 {
        16 * MS - self.now(tid) % (16 * MS)
    }

    /// `tid` waits at `stack` until `other` has got to where it is now, and is woken by it.
    pub(super) fn wait_in(&mut self, tid: u32, other: u32, stack: &str) {
        if let Some(ns) = self
            .now(other)
            .checked_sub(self.now(tid))
            .filter(|ns| *ns > 0)
        {
            self.wait(tid, ns, stack, Wakeup::Thread, Some(other));
        }
    }

    pub(super) fn wait_for(&mut self, tid: u32, other: u32, caller: &str) {
        self.wait_in(
            tid,
            other,
            &format!("sys_futex < libc.so.6!wait < {caller}"),
        );
    }

    /// A new thread, which `creator` makes now.
    pub(super) fn create(&mut self, tid: u32, creator: u32) {
        self.clocks.insert(tid, self.now(creator));
        let (wakeup, waker) = (Wakeup::Created, Some(creator));
        self.state(
            tid,
            1,
            ThreadState {
                state: State::Runnable,
                wakeup,
                waker,
                ..Default::default()
            },
        );
    }

    /// `tid` is ready to run for `ms`, while `holder` has its core.
    pub(super) fn lose_core(&mut self, tid: u32, ms: u64, holder: u32) {
        let runnable = ThreadState {
            state: State::Runnable,
            wakeup: Wakeup::Preempted,
            cpu: Some(0),
            ..Default::default()
        };
        let (start, core) = (
            self.state(tid, ms * MS, runnable),
            self.writer.track(TrackKind::Cpu, 0, 0, ""),
        );
        let pid = if holder == OUTSIDER { OUTSIDER } else { MAIN };
        self.writer.push(
            core,
            Slice {
                start,
                end: start + ms * MS,
                pid,
                tid: holder,
            },
        );
    }

    /// Process `pid` has four cores for the next `ms` of thread `tid`.
    pub(super) fn fill_cores(&mut self, tid: u32, ms: u64, pid: u32) {
        let start = self.now(tid);
        for core in 0..4 {
            let track = self.writer.track(TrackKind::Cpu, 0, core, "");
            self.writer.push(
                track,
                Slice {
                    start,
                    end: start + ms * MS,
                    pid,
                    tid: pid,
                },
            );
        }
    }

    /// What `tell` makes thread `tid` do happens inside a Vulkan call, or inside a scope.
    pub(super) fn inside(&mut self, tid: u32, name: &str, tell: impl FnOnce(&mut Self)) {
        let start = self.now(tid);
        tell(self);
        let source = if name.starts_with("vk") {
            CallSource::Vulkan
        } else {
            CallSource::Scope
        };
        let (end, name) = (self.now(tid), self.writer.name(name));
        let calls = self.writer.thread_track(TrackKind::Calls, MAIN, tid);
        self.writer.push(
            calls,
            Call {
                start,
                end,
                name,
                source,
                ..Call::default()
            },
        );
    }

    /// Submits a command buffer that starts at once, with markers of so many milliseconds one after
    /// the other. Returns its length.
    pub(super) fn submit(&mut self, tid: u32, markers: &[(&str, u64)]) -> u64 {
        let (submit_time, precision) = (self.now(tid), Precision::Exact);
        let span = GpuSpan {
            submit_time,
            precision,
            ..GpuSpan::default()
        };
        let (track, mut start) = (
            self.writer.track(TrackKind::GpuMarkers, MAIN, 0, "queue"),
            submit_time,
        );
        for (name, ms) in markers {
            let (name, end) = (self.writer.name(name), start + ms * MS);
            self.writer.push(
                track,
                GpuSpan {
                    start,
                    end,
                    name,
                    ..span
                },
            );
            start = end;
        }
        let buffers = self
            .writer
            .track(TrackKind::GpuCommandBuffers, MAIN, 0, "queue");
        let kind = GpuSpanKind::CommandBuffer;
        self.writer.push(
            buffers,
            GpuSpan {
                start: submit_time,
                end: start,
                kind,
                ..span
            },
        );
        start - submit_time
    }

    /// The capture has only the samples of what `tell` makes thread `tid` do.
    pub(super) fn thinned(&mut self, tid: u32, tell: impl FnOnce(&mut Self)) {
        let start = self.now(tid);
        self.is_thinned = true;
        tell(self);
        self.is_thinned = false;
        let end = self.now(tid);
        self.writer.loss(Loss {
            source: LossSource::ThinnedScheduling,
            cause: String::new(),
            count: 0,
            start,
            end,
            tid: None,
            omitted: true,
        });
    }

    /// Gives a function of the game the texts that it refers to.
    pub(super) fn clues(&mut self, function: &str, texts: &[&str]) {
        let module = self.writer.module(&Module {
            path: "/games/game".into(),
            ..Module::default()
        });
        let clues = FunctionClues {
            texts: texts.iter().map(|it| it.to_string()).collect(),
            addresses: vec![0; texts.len()],
            calls: Vec::new(),
        };
        let function = self.writer.function(module, function);
        self.writer.function_clues(function, clues);
    }

    /// What `tell` makes thread `tid` do is a pause of the garbage collector.
    pub(super) fn paused(&mut self, tid: u32, tell: impl FnOnce(&mut Self)) {
        let start = self.now(tid);
        tell(self);
        let (end, track) = (
            self.now(tid),
            self.writer.track(TrackKind::GcPauses, MAIN, 0, ""),
        );
        self.writer.push(
            track,
            GcPause {
                start,
                end,
                ..GcPause::default()
            },
        );
    }

    /// What `tell` makes thread `tid` do is the creation of a pipeline that was in no cache.
    pub(super) fn creating_pipeline(&mut self, tid: u32, name: &str, tell: impl FnOnce(&mut Self)) {
        let start = self.now(tid);
        self.inside(tid, "vkCreateGraphicsPipelines", tell);
        let compile = PipelineCompile {
            start,
            end: self.now(tid),
            name: self.writer.name(name),
            cache: PipelineCacheUse::Miss,
            ..PipelineCompile::default()
        };
        let track = self.writer.thread_track(TrackKind::Pipelines, MAIN, tid);
        self.writer.push(track, compile);
    }

    /// Lets time pass of which the capture has nothing.
    pub(super) fn skip(&mut self, tid: u32, ms: u64) {
        self.clocks.insert(tid, self.now(tid) + ms * MS);
    }
}

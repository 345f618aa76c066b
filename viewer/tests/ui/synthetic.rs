//! A made-up game whose every event is known.

use orbit_capture::*;

pub(crate) const MS: u64 = 1_000_000;
/// The first present, after half a year of uptime.
pub(crate) const START: Time = 180 * 86_400_000 * MS;
pub(crate) const PID: u32 = 100;
pub(crate) const MAIN: u32 = 100;
pub(crate) const LOADER: u32 = 101;
/// These frames take 40 ms and 25 ms; the others take 10 ms.
pub(crate) const SLOW_FRAMES: [(u64, u64); 2] = [(30, 40 * MS), (70, 25 * MS)];

pub(crate) struct SyntheticGame {
    pub(crate) writer: Writer,
    /// The start of the next frame.
    pub(crate) now: Time,
    /// The file in which each function is at ten times the length of its name. Empty for no lines.
    pub(crate) source: String,
    pub(crate) samples_loader: bool,
    frame: u64,
}

impl SyntheticGame {
    pub(crate) fn new() -> Self {
        let mut writer = Writer::new();
        writer.process(PID, "game", true);
        writer.process(7, "compositor", false);
        writer.thread(PID, MAIN, "main");
        writer.thread(PID, LOADER, "loader");
        let mut game = Self {
            writer,
            now: START,
            source: String::new(),
            samples_loader: false,
            frame: 0,
        };
        game.present();
        game
    }

    fn present(&mut self) {
        let track = self.writer.track(TrackKind::Presents, PID, 1, "game");
        let present = Present {
            time: self.now,
            tid: MAIN,
            ..Present::default()
        };
        self.writer.push(track, present);
    }

    fn push<E: Event>(&mut self, kind: TrackKind, tid: u32, event: E) {
        let track = self.writer.thread_track(kind, PID, tid);
        self.writer.push(track, event);
    }

    /// Adds a frame. Its thread runs `update` (with `physics` inside) from 0 to 4 ms, submits at
    /// 5 ms, and waits from 6 ms to the end, when the loader wakes it. The GPU runs from 6 to 9 ms.
    pub(crate) fn add_frame(&mut self) {
        let slow = SLOW_FRAMES.iter().find(|slow| slow.0 == self.frame);
        let end = self.now + slow.map_or(10 * MS, |slow| slow.1);
        self.frame += 1;
        self.calls();
        self.gpu();
        self.kernel(end);
        self.samples(end);
        let health = self.writer.track(TrackKind::Counter, PID, 0, "health");
        let (time, value) = (self.now, Value::Unsigned(1000 + self.frame));
        self.writer.push(health, Counter { time, value });
        self.now = end;
        self.present();
    }

    fn calls(&mut self) {
        for (name, from, to, depth, source, link) in [
            ("update", 0, 4, 0, CallSource::Scope, 0),
            ("physics", 1, 3, 1, CallSource::Scope, 0),
            ("vkQueueSubmit", 5, 6, 0, CallSource::Vulkan, self.frame),
        ] {
            let call = Call {
                start: self.now + from * MS,
                end: self.now + to * MS,
                name: self.writer.name(name),
                depth,
                source,
                link,
                ..Call::default()
            };
            self.push(TrackKind::Calls, MAIN, call);
        }
    }

    fn gpu(&mut self) {
        use {GpuSpanKind::*, TrackKind::*};
        for (name, from, to, track, kind) in [
            ("scene", 6, 9, GpuCommandBuffers, CommandBuffer),
            ("shadows", 6, 7, GpuMarkers, Marker),
            ("lighting", 7, 9, GpuMarkers, Marker),
        ] {
            let span = GpuSpan {
                start: self.now + from * MS,
                end: self.now + to * MS,
                name: self.writer.name(name),
                kind,
                precision: Precision::Exact,
                submit: self.frame,
                submit_time: self.now + 5 * MS,
                tid: MAIN,
                ..GpuSpan::default()
            };
            let track = self.writer.track(track, PID, 0, "graphics");
            self.writer.push(track, span);
        }
        let at = |tenths: u64| self.now + tenths * MS / 10;
        let job = GpuJob {
            start: at(52),
            end: at(90),
            context: 3,
            seqno: self.frame,
            pid: Some(PID),
            tid: Some(MAIN),
            submitted: Some(at(52)),
            scheduled: Some(at(55)),
            started: Some(at(60)),
            finished: Some(at(90)),
        };
        let timeline = self.writer.track(GpuJobs, 0, 0, "gfx");
        self.writer.push(timeline, job);
    }

    fn kernel(&mut self, end: Time) {
        let (start, blocked, woken) = (self.now, self.now + 6 * MS, end - MS / 2);
        for (tid, start, end, state, waker) in [
            (MAIN, start, blocked, State::Running, None),
            (MAIN, blocked, woken, State::Sleeping, Some(LOADER)),
            (MAIN, woken, end, State::Runnable, Some(LOADER)),
            (LOADER, start, blocked, State::Sleeping, None),
            (LOADER, blocked, end, State::Running, None),
        ] {
            let state = ThreadState {
                start,
                end,
                state,
                wakeup: waker.map_or(Wakeup::Unknown, |_| Wakeup::Thread),
                waker,
                cpu: None,
            };
            self.push(TrackKind::ThreadStates, tid, state);
        }
        for (core, start, end, pid, tid) in [
            (0, start, blocked, PID, MAIN),
            (0, blocked, end, PID, LOADER),
            (1, start, blocked, 7, 7),
        ] {
            let track = self.writer.track(TrackKind::Cpu, 0, core, "");
            self.writer.push(
                track,
                Slice {
                    start,
                    end,
                    pid,
                    tid,
                },
            );
        }
    }

    /// A sample each millisecond that the main thread runs, of which the last failed to unwind.
    fn samples(&mut self, end: Time) {
        let sample = |time, stack, detail| Sample {
            time,
            stack,
            status: StackStatus::Complete,
            weight: MS,
            detail,
            is_spinning: false,
        };
        let stack = self.stack(&["solve_contacts", "game_loop"]);
        for tick in 0..6 {
            let mut sample = sample(self.now + tick * MS + MS / 2, stack, None);
            if tick == 5 {
                sample.status = StackStatus::StackTooSmall;
            }
            self.push(TrackKind::Samples, MAIN, sample);
        }
        if self.samples_loader {
            let stack = self.stack(&["unpack_texture", "run_loader"]);
            for time in (self.now + 6 * MS + MS / 4..end).step_by(MS as usize) {
                self.push(TrackKind::Samples, LOADER, sample(time, stack, None));
            }
        }
        let waiting = self.stack(&["wait_for_assets", "game_loop"]);
        self.push(
            TrackKind::WaitStacks,
            MAIN,
            sample(self.now + 6 * MS, waiting, None),
        );
        let waking = self.stack(&["publish_assets"]);
        self.push(
            TrackKind::WakeStacks,
            LOADER,
            sample(end - MS / 2, waking, Some(MAIN.into())),
        );
    }

    /// The stack of these functions, innermost first.
    pub(crate) fn stack(&mut self, functions: &[&str]) -> StackId {
        let writer = &mut self.writer;
        let module = writer.module(&Module {
            path: "/opt/game/bin/demo".into(),
            ..Module::default()
        });
        let (file, has_lines) = (writer.name(&self.source), !self.source.is_empty());
        let locate = |name: &&str| {
            let function = writer.function(module, name);
            let location = writer.location(module, u64::from(function.0) << 8);
            let frame = SourceFrame {
                function,
                file,
                line: if has_lines { 10 * name.len() as u32 } else { 0 },
                column: 0,
            };
            writer.symbolize(location, &[frame]);
            location
        };
        let frames: Vec<LocationId> = functions.iter().map(locate).collect();
        writer.stack(&frames)
    }
}

/// A game that has run for 100 frames.
pub(crate) fn game() -> SyntheticGame {
    let mut game = SyntheticGame::new();
    (0..100).for_each(|_| game.add_frame());
    game
}

//! A made-up game that has every kind of event.
//!
//! In each frame the main thread runs `physics` inside `update`, submits, and sleeps until the loader
//! wakes it. Frame 20 has 30 ms more of `physics`, and in frame 49 the loader takes 40 ms longer.

use orbit_capture::*;

pub(crate) const BUILD_ID: &str = "0123456789abcdef";
const MS: u64 = 1_000_000;
const START: Time = 1000 * 1000 * MS;
const MAIN: u32 = 100;
const LOADER: u32 = 101;
const FRAMES: u64 = 100;

pub(crate) struct ScriptedGame {
    writer: Writer,
    module: ModuleId,
    /// The start of the frame that is being made.
    now: Time,
    frame: u64,
}

impl ScriptedGame {
    pub(crate) fn new(executable: &str) -> Self {
        let mut writer = Writer::new();
        writer.process(MAIN, "game", true);
        writer.process(7, "compositor", false);
        writer.thread(MAIN, MAIN, "main");
        writer.thread(MAIN, LOADER, "loader");
        for (key, value) in [
            ("id", "made-up"),
            ("command", "game --level 1"),
            ("gpu", "A GPU"),
            ("driver", "A driver 1.0"),
            ("cpu", "A CPU"),
            ("sampling-period-ns", "1000000"),
        ] {
            writer.fact(key, value);
        }
        writer.notice(Level::Info, "sampling", "this capture is made up");
        let (path, build_id) = (executable.into(), BUILD_ID.into());
        let module = writer.module(&Module {
            path,
            build_id,
            ..Module::default()
        });
        Self {
            writer,
            module,
            now: START,
            frame: 0,
        }
    }

    /// The capture's file, if `physics` usually takes this long.
    pub(crate) fn play(mut self, physics_ms: u64) -> Vec<u8> {
        self.once();
        self.present();
        while self.frame < FRAMES {
            let physics_end = 1 + physics_ms + if self.frame == 20 { 30 } else { 0 };
            let end = physics_end + 7 + if self.frame == 49 { 40 } else { 0 };
            self.calls(physics_end);
            self.gpu(physics_end + 1);
            self.threads(physics_end + 2, end);
            self.samples(physics_end, end);
            (self.now, self.frame) = (self.at(end), self.frame + 1);
            self.present();
        }
        let (start, end) = (START + 900 * MS, START + 901 * MS);
        let (source, cause) = (LossSource::Sampling, "the buffer was full".into());
        self.writer.loss(Loss {
            source,
            cause,
            count: 3,
            start,
            end,
            ..Loss::default()
        });
        self.writer.into_file()
    }

    /// So many milliseconds into the frame.
    fn at(&self, ms: u64) -> Time {
        self.now + ms * MS
    }

    fn on_thread<E: Event>(&mut self, kind: TrackKind, tid: u32, event: E) {
        let track = self.writer.thread_track(kind, MAIN, tid);
        self.writer.push(track, event);
    }

    fn on_track<E: Event>(&mut self, kind: TrackKind, pid: u32, name: &str, event: E) {
        let track = self.writer.track(kind, pid, 0, name);
        self.writer.push(track, event);
    }

    fn present(&mut self) {
        let present = Present {
            time: self.now,
            blocked: Some(50_000),
            tid: MAIN,
            after_gap: false,
        };
        self.on_track(TrackKind::Presents, MAIN, "game", present);
    }

    /// The events that only the first frame has.
    fn once(&mut self) {
        for (name, ms, ending) in [
            ("load level", 0, Ending::Returned),
            ("request", 1, Ending::Unfinished),
        ] {
            let call = Call {
                start: self.at(ms),
                end: self.at(ms + 8),
                name: self.writer.name(name),
                detail: self.writer.name("=level1.pak"),
                source: CallSource::Async,
                ending,
                ..Call::default()
            };
            self.on_track(TrackKind::Async, MAIN, "loading", call);
        }
        let arguments = CallArguments {
            time: self.at(1),
            values: [1, 2, 3, 4, 5, u64::MAX],
        };
        self.on_thread(TrackKind::CallArguments, MAIN, arguments);
        let fault = Sample {
            weight: 4,
            ..self.sample(2, &["physics", "update", "main"])
        };
        self.on_thread(TrackKind::PageFaults, MAIN, fault);
        let broken = Sample {
            status: StackStatus::DwarfError,
            ..self.sample(1, &["decompress"])
        };
        self.on_thread(TrackKind::Samples, LOADER, broken);
        for (kind, name, value) in [
            (TrackKind::Counter, "health", Value::Signed(-5)),
            (TrackKind::Counter, "speed", Value::Float(1.5)),
            (
                TrackKind::ByteCounter,
                "memory/resident",
                Value::Unsigned(3 << 20),
            ),
        ] {
            self.on_track(
                kind,
                MAIN,
                name,
                Counter {
                    time: self.now,
                    value,
                },
            );
        }
        let vblank = Instant {
            time: self.at(9),
            name: self.writer.name("vblank"),
            link: 77,
        };
        self.on_track(TrackKind::Instants, 0, "vblank 0", vblank);
    }

    fn calls(&mut self, physics_end: u64) {
        for (name, from, to, depth, source, link) in [
            ("update", 0, physics_end + 1, 0, CallSource::Scope, 0),
            ("physics", 1, physics_end, 1, CallSource::Hook, 0),
            (
                "vkQueueSubmit",
                physics_end + 1,
                physics_end + 2,
                0,
                CallSource::Vulkan,
                self.frame + 1,
            ),
        ] {
            let (start, end, name) = (self.at(from), self.at(to), self.writer.name(name));
            let call = Call {
                start,
                end,
                name,
                depth,
                source,
                link,
                ..Call::default()
            };
            self.on_thread(TrackKind::Calls, MAIN, call);
        }
    }

    fn gpu(&mut self, submit: u64) {
        use {GpuSpanKind::*, Precision::*, TrackKind::*};
        for (name, from, to, track, kind, precision) in [
            ("scene", 1, 4, GpuCommandBuffers, CommandBuffer, Exact),
            ("upload", 0, 0, GpuMarkers, QueueLabel, Untimed),
            ("shadows", 1, 2, GpuMarkers, Marker, Exact),
            ("lighting", 2, 4, GpuMarkers, RenderPass, Approximate),
        ] {
            let span = GpuSpan {
                start: self.at(submit + from),
                end: self.at(submit + to),
                name: self.writer.name(name),
                kind,
                precision,
                submit: self.frame + 1,
                submit_time: self.at(submit),
                tid: MAIN,
                depth: 0,
            };
            self.on_track(track, MAIN, "graphics", span);
        }
        let [submitted, started, finished] = [0, 1, 4].map(|ms| self.at(submit + ms));
        let job = GpuJob {
            start: submitted,
            end: finished,
            context: 3,
            seqno: self.frame,
            pid: Some(MAIN),
            tid: Some(MAIN),
            submitted: Some(submitted),
            scheduled: Some(submitted + MS / 2),
            started: Some(started),
            finished: Some(finished),
        };
        self.on_track(GpuJobs, 0, "gfx", job);
    }

    /// The main thread sleeps from `sleeps`, and the loader runs meanwhile.
    fn threads(&mut self, sleeps: u64, end: u64) {
        for (tid, state, from, to) in [
            (MAIN, State::Running, 0, sleeps),
            (MAIN, State::Sleeping, sleeps, end - 1),
            (MAIN, State::Runnable, end - 1, end),
            (LOADER, State::Sleeping, 0, sleeps),
            (LOADER, State::Running, sleeps, end - 1),
            (LOADER, State::Sleeping, end - 1, end),
        ] {
            let (start, end) = (self.at(from), self.at(to));
            let waker = (state == State::Runnable).then_some(LOADER);
            let wakeup = waker.map_or(Wakeup::Unknown, |_| Wakeup::Thread);
            let cpu = (state != State::Sleeping).then_some(0);
            self.on_thread(
                TrackKind::ThreadStates,
                tid,
                ThreadState {
                    start,
                    end,
                    state,
                    wakeup,
                    waker,
                    cpu,
                },
            );
            let owner = match state {
                State::Running => (MAIN, tid),
                State::Runnable => (7, 7),
                _ => continue,
            };
            self.on_track(
                TrackKind::Cpu,
                0,
                "",
                Slice {
                    start,
                    end,
                    pid: owner.0,
                    tid: owner.1,
                },
            );
        }
        let wait = Sample {
            weight: 0,
            ..self.sample(sleeps, &["wait_for_assets", "main"])
        };
        self.on_thread(TrackKind::WaitStacks, MAIN, wait);
        let wake = self.sample(end - 1, &["finish_asset", "loader_main"]);
        self.on_thread(
            TrackKind::WakeStacks,
            LOADER,
            Sample {
                weight: 0,
                detail: Some(MAIN.into()),
                ..wake
            },
        );
    }

    fn samples(&mut self, physics_end: u64, end: u64) {
        for ms in 0..end - 1 {
            let (tid, stack): (u32, &[&str]) = match ms {
                _ if (1..physics_end).contains(&ms) => (MAIN, &["physics", "update", "main"]),
                _ if ms <= physics_end => (MAIN, &["update", "main"]),
                _ if ms == physics_end + 1 => (MAIN, &["submit", "main"]),
                _ => (LOADER, &["decompress", "loader_main"]),
            };
            let sample = self.sample(ms, stack);
            self.on_thread(TrackKind::Samples, tid, sample);
        }
    }

    /// A sample of these functions, innermost first.
    fn sample(&mut self, ms: u64, functions: &[&str]) -> Sample {
        let locations = Vec::from_iter(functions.iter().map(|name| self.location(name, ms)));
        Sample {
            time: self.at(ms),
            stack: self.writer.stack(&locations),
            status: StackStatus::Complete,
            weight: MS,
            ..Sample::default()
        }
    }

    /// `physics` is at two instructions of `game.S` in turn. The other functions are nowhere in it.
    fn location(&mut self, name: &str, ms: u64) -> LocationId {
        let function = self.writer.function(self.module, name);
        let (address, line) = match name {
            "physics" => (0x40_1002 + ms % 2 * 3, 8 + ms as u32 % 2),
            _ => (0x50_0000 + u64::from(function.0), 100 + function.0),
        };
        let (location, file) = (
            self.writer.location(self.module, address),
            self.writer.name("game.S"),
        );
        self.writer.symbolize(
            location,
            &[SourceFrame {
                function,
                file,
                line,
                column: 0,
            }],
        );
        location
    }
}

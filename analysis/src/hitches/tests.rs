//! Verdicts on made-up captures, where the truth is exact. `tests/` has those on real programs.

use orbit_capture::*;

use super::*;
use crate::frames::frame_tracks;

const MS: u64 = 1_000_000;
const RENDER: u32 = 1;
const GAME: u32 = 2;
const WORKER: u32 = 3;

/// Writes each thread's story from its own clock on.
struct Story {
    writer: Writer,
    clocks: [Time; 4],
}

impl Story {
    /// Forty frames, of which `tell` makes number 20 special.
    fn explained(tell: impl Fn(&mut Self, bool)) -> Explanation {
        let mut story = Self {
            writer: Writer::new(),
            clocks: [1000 * MS; 4],
        };
        for (tid, name) in [(RENDER, "render"), (GAME, "game"), (WORKER, "worker")] {
            story.writer.thread(1, tid, name);
        }
        let window = story.writer.track(TrackKind::Presents, 1, 0, "game");
        for number in 0..=40 {
            let time = story.clocks[RENDER as usize];
            story.writer.push(
                window,
                Present {
                    time,
                    tid: RENDER,
                    ..Present::default()
                },
            );
            tell(&mut story, number == 20);
        }
        let capture = story.writer.into_capture();
        let explanation = explain(&capture, &frame_tracks(&capture)[0], 0..40, None);
        let [hitch] = &explanation.hitches[..] else {
            panic!("one hitch was expected: {explanation:#?}");
        };
        assert_eq!(hitch.frame, 20);
        assert_eq!(
            hitch
                .causes
                .iter()
                .map(|cause| cause.excess_ns)
                .sum::<u64>(),
            hitch.excess()
        );
        explanation
    }

    /// `stack` is as `sys_futex < libc:lock < update`.
    fn sample(&mut self, kind: TrackKind, tid: u32, time: Time, stack: &str) {
        let writer = &mut self.writer;
        let frame = |name: &str| {
            let (path, name) = match name.split_once(':') {
                Some((_, name)) => ("/usr/lib/libc.so.6", name),
                None if name.starts_with("sys_") => ("[kernel]", name),
                None => ("/games/game", name),
            };
            let module = writer.module(&Module {
                path: path.into(),
                ..Module::default()
            });
            let function = writer.function(module, name);
            let location = writer.location(module, function.0.into());
            writer.symbolize(
                location,
                &[SourceFrame {
                    function,
                    ..SourceFrame::default()
                }],
            );
            location
        };
        let frames = Vec::from_iter(stack.split(" < ").map(frame));
        let (stack, track) = (writer.stack(&frames), writer.thread_track(kind, 1, tid));
        writer.push(
            track,
            Sample {
                time,
                stack,
                weight: MS,
                ..Sample::default()
            },
        );
    }

    fn state(&mut self, tid: u32, ns: u64, state: ThreadState) -> Time {
        let start = self.clocks[tid as usize];
        let track = self.writer.thread_track(TrackKind::ThreadStates, 1, tid);
        self.writer.push(
            track,
            ThreadState {
                start,
                end: start + ns,
                ..state
            },
        );
        self.clocks[tid as usize] += ns;
        start
    }

    fn run(&mut self, tid: u32, ms: u64, stack: &str) {
        let start = self.state(
            tid,
            ms * MS,
            ThreadState {
                state: State::Running,
                ..Default::default()
            },
        );
        (0..ms).for_each(|tick| {
            self.sample(TrackKind::Samples, tid, start + tick * MS + MS / 2, stack)
        });
    }

    fn wait(&mut self, tid: u32, ns: u64, stack: &str, waker: Option<u32>) {
        let start = self.state(
            tid,
            ns,
            ThreadState {
                state: State::Sleeping,
                ..Default::default()
            },
        );
        self.sample(TrackKind::WaitStacks, tid, start, stack);
        let wakeup = waker.map_or(Wakeup::Timer, |_| Wakeup::Thread);
        self.state(
            tid,
            0,
            ThreadState {
                state: State::Runnable,
                wakeup,
                waker,
                ..Default::default()
            },
        );
    }

    /// `tid` waits until `other` has got to where it is.
    fn wait_for(&mut self, tid: u32, other: u32, place: &str) {
        let ns = self.clocks[other as usize] - self.clocks[tid as usize];
        self.wait(
            tid,
            ns,
            &format!("sys_futex < libc:wait < {place}"),
            Some(other),
        );
    }
}

fn verdicts(explanation: &Explanation) -> Vec<(Kind, u64, &str)> {
    let causes = explanation.hitches[0].causes.iter();
    causes
        .map(|it| {
            (
                it.kind,
                (it.excess_ns + MS / 2) / MS,
                it.culprit.as_deref().unwrap_or(""),
            )
        })
        .collect()
}

#[test]
fn work_of_every_frame_is_never_blamed_and_two_causes_are_told_apart() {
    let explanation = Story::explained(|story, special| {
        story.run(RENDER, 30, "physics < update < main");
        if special {
            story.run(RENDER, 14, "libc:memcpy < find_path < update < main");
            story.wait(
                RENDER,
                9 * MS,
                "sys_read < libc:read < load < update < main",
                Some(WORKER),
            );
        }
    });
    let expected = [
        (Kind::Cpu, 14, "memcpy < find_path < update"),
        (Kind::Io, 9, "load < update"),
    ];
    assert_eq!(verdicts(&explanation), expected);
    assert_eq!(explanation.bound, Bound::Cpu);
}

#[test]
fn a_sleep_that_replaces_the_limiters_is_found() {
    let explanation = Story::explained(|story, special| {
        story.run(RENDER, 2, "update < main");
        let (ms, place) = if special {
            (22, "autosave")
        } else {
            (14, "limit")
        };
        story.wait(
            RENDER,
            ms * MS,
            &format!("sys_clock_nanosleep < libc:usleep < {place} < main"),
            None,
        );
    });
    assert_eq!(verdicts(&explanation), [(Kind::Sleep, 8, "autosave")]);
    assert_eq!(explanation.bound, Bound::Limiter);
}

#[test]
fn waits_are_followed_over_two_hops() {
    let explanation = Story::explained(|story, special| {
        story.run(WORKER, 6, "animate < job");
        if special {
            story.run(WORKER, 12, "inflate < load_chunk < job");
        }
        story.wait_for(GAME, WORKER, "World::update");
        story.run(GAME, 2, "World::update");
        story.wait_for(RENDER, GAME, "next_frame");
        story.wait_for(WORKER, GAME, "job");
    });
    assert_eq!(
        verdicts(&explanation),
        [(Kind::Lock, 12, "inflate < load_chunk < job")]
    );
    let cause = &explanation.hitches[0].causes[0];
    assert_eq!(
        (cause.tid, &cause.waiting_tids[..]),
        (Some(WORKER), &[RENDER, GAME][..])
    );
    assert!(
        cause
            .summary
            .starts_with("waited in next_frame for thread \"game\", which waited")
    );
}

#[test]
fn a_wait_in_present_goes_to_the_innermost_marker_that_grew() {
    let explanation = Story::explained(|story, special| {
        let start = story.clocks[RENDER as usize];
        let shadows = if special { 30 * MS } else { 2 * MS };
        let end = start + 6 * MS + shadows;
        let queue = story.writer.track(TrackKind::GpuMarkers, 1, 0, "queue");
        for (name, depth, start, end) in [
            ("frame", 0, start, end),
            ("shadows", 1, start, start + shadows),
            ("sky", 1, start + shadows, end),
        ] {
            let (name, precision) = (story.writer.name(name), Precision::Exact);
            story.writer.push(
                queue,
                GpuSpan {
                    start,
                    end,
                    depth,
                    name,
                    precision,
                    ..GpuSpan::default()
                },
            );
        }
        let (name, source) = (story.writer.name("vkQueuePresentKHR"), CallSource::Vulkan);
        let calls = story.writer.thread_track(TrackKind::Calls, 1, RENDER);
        story.writer.push(
            calls,
            Call {
                start,
                end,
                name,
                source,
                ..Call::default()
            },
        );
        story.clocks[RENDER as usize] = end;
    });
    assert_eq!(verdicts(&explanation), [(Kind::Gpu, 28, "shadows")]);
    assert!(
        explanation.hitches[0].causes[0]
            .summary
            .ends_with("took 30.0 ms instead of 2.00 ms")
    );
}

#[test]
fn without_evidence_the_cause_is_unknown() {
    let explanation = Story::explained(|story, special| {
        story.clocks[RENDER as usize] += if special { 50 * MS } else { 8 * MS };
    });
    assert_eq!(verdicts(&explanation), [(Kind::Unknown, 42, "")]);
    assert_eq!(
        (explanation.bound, explanation.notes.len()),
        (Bound::Unknown, 2)
    );
}

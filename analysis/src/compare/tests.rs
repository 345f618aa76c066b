//! Comparisons and gates on made-up runs.

use orbit_capture::*;

use super::*;
use crate::frames::{Frame, FrameTrack, frame_tracks};
use crate::selection::Selection;

const MS: u64 = 1_000_000;

fn normal(rng: &mut fastrand::Rng) -> f64 {
    (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0
}

/// Each frame keeps 90% of the last one's deviation, and each run has an offset of its own.
fn run(rng: &mut fastrand::Rng, mean: f64, between_runs: f64, count: usize) -> ComparedRun {
    let (mut end, mut deviation) = (0, normal(rng));
    let mean = mean * (1.0 + between_runs * normal(rng));
    let frame = |_| {
        deviation = 0.9 * deviation + 0.19f64.sqrt() * normal(rng);
        let start = end;
        end += (mean * (1.0 + 0.1 * deviation)) as u64;
        Frame { start, end, tid: 1 }
    };
    let frames = (0..count).map(frame).collect();
    let track = FrameTrack {
        frames,
        ..FrameTrack::default()
    };
    ComparedRun::new(&Capture::default(), &track, &Selection::all())
}

#[test]
fn intervals_cover_the_truth_95_times_in_100_on_correlated_frames() {
    let mut rng = fastrand::Rng::with_seed(11);
    for (runs, between_runs, frames) in [(1, 0.0, 800), (5, 0.03, 60)] {
        let mut covers = |_: &usize| {
            let [before, after] = [1e7, 1.1e7].map(|mean| {
                Vec::from_iter((0..runs).map(|_| run(&mut rng, mean, between_runs, frames)))
            });
            let [low, high] = compare(&before, &after).frame_time[&Statistic::Mean]
                .interval_percent
                .unwrap();
            (low..high).contains(&10.0)
        };
        let covered = (0..300).filter(&mut covers).count();
        assert!(
            (275..=294).contains(&covered),
            "{covered} of 300 with {runs} a side"
        );
    }
}

#[test]
fn frames_whose_calls_were_left_out_do_not_lower_the_time_a_frame() {
    let run = |saved_from: u64| {
        let mut writer = Writer::new();
        let window = writer.track(TrackKind::Presents, 1, 0, "game");
        let (calls, name) = (
            writer.thread_track(TrackKind::Calls, 1, 1),
            writer.name("ai"),
        );
        for time in (1000..21_000).step_by(100) {
            writer.push(
                window,
                Present {
                    time,
                    ..Present::default()
                },
            );
            if time >= saved_from {
                writer.push(
                    calls,
                    Call {
                        start: time,
                        end: time + 40,
                        name,
                        ..Call::default()
                    },
                );
            }
        }
        let (source, end) = (LossSource::FlightRecorder, saved_from - 1);
        writer.loss(Loss {
            source,
            end,
            omitted: true,
            ..Loss::default()
        });
        let capture = writer.into_capture();
        ComparedRun::new(&capture, &frame_tracks(&capture)[0], &Selection::all())
    };
    let comparison = compare(&[run(1000)], &[run(15_000)]);
    assert_eq!(comparison.calls, []);
    assert!(
        comparison
            .notes
            .concat()
            .contains("flight recorder's windows")
    );
}

#[test]
fn a_short_run_gives_no_verdict() {
    let mut rng = fastrand::Rng::with_seed(1);
    let comparison = compare(
        &[run(&mut rng, 1e7, 0.0, 50)],
        &[run(&mut rng, 2e7, 0.0, 50)],
    );
    assert!(!comparison.frame_time[&Statistic::Mean].significant);
    assert!(comparison.notes[0].starts_with("too little to tell"));
}

/// A game that is capped at 60 FPS.
#[derive(Clone, Copy, Default)]
struct CappedGame {
    physics_ms: u64,
    /// Whether its limiter reads the clock instead of sleeping.
    spins: bool,
    /// Whether a worker runs the physics.
    has_worker: bool,
    /// Whether three frames in 240 load a sector.
    loads: bool,
}

impl CappedGame {
    const USUAL: Self = Self {
        physics_ms: 4,
        spins: false,
        has_worker: false,
        loads: false,
    };

    fn run(self, rng: &mut fastrand::Rng) -> ComparedRun {
        let (mut writer, mut now) = (Writer::new(), 1000 * MS);
        let window = writer.frame_track(FrameSource::Vulkan, 1, 0, "game");
        let speed = 1.0 + 0.03 * normal(rng);
        for frame in 0..=240 {
            writer.push(
                window,
                Present {
                    time: now,
                    tid: 1,
                    ..Present::default()
                },
            );
            let (start, scaled) = (now, |ns: u64| (ns as f64 * speed) as u64);
            let tid = if self.has_worker { 2 } else { 1 };
            // A sixteenth of the physics is in the C library.
            let physics = scaled(self.physics_ms * MS);
            let libm = work(
                &mut writer,
                tid,
                now,
                physics / 16,
                &["libm.so.6!reduce_sincos", "physics"],
            );
            let done = work(&mut writer, tid, libm, physics - physics / 16, &["physics"]);
            now = work(
                &mut writer,
                1,
                if self.has_worker { now } else { done },
                scaled(MS),
                &["draw"],
            );
            if self.loads && frame % 80 == 40 {
                now = work(&mut writer, 1, now, rng.u64(45..85) * MS, &["load_sector"]);
            }
            let end = (start + 16_666_667).max(now) + rng.u64(1..20_000);
            if self.spins {
                work(
                    &mut writer,
                    1,
                    now,
                    end - now,
                    &["libc.so.6!clock_gettime", "limit"],
                );
            } else {
                let states = writer.thread_track(TrackKind::ThreadStates, 1, 1);
                let state = State::Sleeping;
                writer.push(
                    states,
                    ThreadState {
                        start: now,
                        end,
                        state,
                        ..ThreadState::default()
                    },
                );
            }
            now = end;
        }
        let capture = writer.into_capture();
        ComparedRun::new(&capture, &frame_tracks(&capture)[0], &Selection::all())
    }

    fn runs(self, count: usize, rng: &mut fastrand::Rng) -> Vec<ComparedRun> {
        (0..count).map(|_| self.run(rng)).collect()
    }
}

/// Has a thread run `functions`, innermost first and below `main`. Returns when it is done.
fn work(writer: &mut Writer, tid: u32, start: Time, ns: u64, functions: &[&str]) -> Time {
    let locate = |name: &&str| {
        let (path, name) = name.split_once('!').unwrap_or(("game", name));
        let module = writer.module(&Module {
            path: format!("/opt/{path}"),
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
    let locations = Vec::from_iter(functions.iter().chain(&["main"]).map(locate));
    let (stack, status, end) = (writer.stack(&locations), StackStatus::Complete, start + ns);
    let samples = writer.thread_track(TrackKind::Samples, 1, tid);
    for time in (start..end).step_by(MS as usize) {
        let weight = MS.min(end - time);
        writer.push(
            samples,
            Sample {
                time,
                stack,
                status,
                weight,
                ..Sample::default()
            },
        );
    }
    let (states, state) = (
        writer.thread_track(TrackKind::ThreadStates, 1, tid),
        State::Running,
    );
    writer.push(
        states,
        ThreadState {
            start,
            end,
            state,
            ..ThreadState::default()
        },
    );
    end
}

fn gate(before: &[ComparedRun], after: &[ComparedRun], statistics: &[Statistic]) -> Gate {
    let mut gate = Gate::default();
    gate.limit_change([before, after], &compare(before, after), 5.0, statistics)
        .unwrap();
    gate
}

#[test]
fn tripled_work_under_a_cap_fails_and_is_blamed_on_its_function() {
    let mut rng = fastrand::Rng::with_seed(2);
    for (spins, has_worker) in [(false, false), (true, false), (false, true)] {
        let usual = CappedGame {
            spins,
            has_worker,
            ..CappedGame::USUAL
        };
        let before = usual.runs(3, &mut rng);
        let after = CappedGame {
            physics_ms: 12,
            ..usual
        }
        .runs(3, &mut rng);
        let failed = gate(&before, &after, &[]);
        assert_eq!(failed.verdict(), GateVerdict::Failed, "{failed}");
        assert_eq!(failed.culprit.as_deref(), Some("physics"), "{failed}");
        assert_eq!(compare(&before, &after).culprit.unwrap().name, "physics");
        assert_eq!(
            gate(&before, &after, &[Statistic::Mean]).verdict(),
            GateVerdict::Passed
        );
        assert_eq!(gate(&after, &before, &[]).verdict(), GateVerdict::Passed);
    }
}

#[test]
fn new_hitches_fail_and_their_cause_is_listed() {
    let mut rng = fastrand::Rng::with_seed(3);
    let before = CappedGame::USUAL.runs(4, &mut rng);
    let after = CappedGame {
        loads: true,
        ..CappedGame::USUAL
    }
    .runs(4, &mut rng);
    let failed = gate(&before, &after, &[]).to_string();
    assert!(
        failed.starts_with("failed: ") && failed.contains("time lost to hitches"),
        "{failed}"
    );
    assert!(failed.contains("load_sector"), "{failed}");
    let new = compare(&before, &after).new_causes;
    assert_eq!((new.len(), new[0].hitches), (1, [0.0, 3.0]));
    assert_eq!(
        compare(&after, &before).vanished_causes[0].title,
        new[0].title
    );

    let limited = |limit: &str| {
        let mut gate = Gate::default();
        gate.limit_runs(&after, limit.parse().unwrap()).unwrap();
        gate.verdict() == GateVerdict::Passed
    };
    let limits = [
        "hitches=3",
        "hitches=2",
        "P50 = 17 ms",
        "p99=20ms",
        "longest=0.1s",
    ];
    assert_eq!(limits.map(limited), [true, false, true, false, true]);
    let unknown = Gate::default().limit_runs(&after, "gpu-busy=1ms".parse().unwrap());
    assert!(unknown.is_err() && "p99=20".parse::<FixedLimit>().is_err());
}

#[test]
fn equal_runs_fail_at_most_once_in_twenty() {
    let mut rng = fastrand::Rng::with_seed(4);
    let pool = CappedGame::USUAL.runs(30, &mut rng);
    for count in [1, 3, 5] {
        let mut fails = |_: &usize| {
            let mut runs = pool.clone();
            rng.shuffle(&mut runs);
            gate(&runs[..count], &runs[count..2 * count], &[]).verdict() == GateVerdict::Failed
        };
        let failures = (0..100).filter(&mut fails).count();
        assert!(failures <= 5, "{failures} of 100 with {count} a side");
    }
}

#[test]
fn noisy_runs_are_inconclusive_until_there_are_as_many_as_it_asks_for() {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut side = |mean: f64, count: usize| {
        let offsets = [-0.08, 0.0, 0.08].into_iter().cycle().take(count);
        Vec::from_iter(offsets.map(|offset| run(&mut rng, mean * (1.0 + offset), 0.0, 400)))
    };
    let unsure = gate(&side(1e7, 3), &side(1.12e7, 3), &[]);
    assert_eq!(unsure.verdict(), GateVerdict::Inconclusive, "{unsure}");
    let enough = (3 + unsure.more_runs().unwrap()).next_multiple_of(3);
    assert!(enough <= 15, "{unsure}");
    assert_eq!(
        gate(&side(1e7, enough), &side(1.12e7, enough), &[]).verdict(),
        GateVerdict::Failed
    );
}

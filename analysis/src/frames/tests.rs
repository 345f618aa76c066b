mod display;

use orbit_capture::*;

use super::*;
use crate::Selection;

const MS: u64 = 1_000_000;

fn stats(milliseconds: impl IntoIterator<Item = u64>) -> FrameStats {
    let frame = |ms| Frame {
        start: 0,
        end: ms * MS,
        tid: 0,
    };
    let frames: Vec<Frame> = milliseconds.into_iter().map(frame).collect();
    FrameStats::of(&frames, DEFAULT_BUDGET)
}

#[test]
fn the_rate_comes_from_times_not_from_rates() {
    assert_eq!(stats([10, 30].repeat(50)).fps, Some(50.0));
}

#[test]
fn the_low_is_the_mean_of_the_worst_and_not_a_percentile() {
    let stats = stats([vec![10; 990], vec![20; 9], vec![220]].concat());
    assert_eq!(stats.low_1_percent_fps, Some(25.0));
    assert_eq!(stats.low_01_percent_fps, Some(1000.0 / 220.0));
    assert_eq!((stats.p99_ns, stats.over_budget), (Some(10 * MS), 10));
}

#[test]
fn too_few_frames_give_no_figure() {
    assert_eq!(stats([]).mean_ns, None);
    assert_eq!(stats([0]).fps, None);
    assert_eq!(stats([10; 99]).low_1_percent_fps, None);
}

#[test]
fn lost_presents_make_no_long_frame() {
    let mut writer = Writer::new();
    let track = writer.track(TrackKind::Presents, 1, 0, "game");
    for (time, after_gap) in [(0, false), (10, false), (500, true), (510, false)] {
        writer.push(
            track,
            Present {
                time,
                after_gap,
                ..Present::default()
            },
        );
    }
    let track = &frame_tracks(&writer.into_capture())[0];
    let durations: Vec<u64> = track.frames.iter().map(Frame::duration).collect();
    assert_eq!(durations, [10, 10]);
    assert_eq!(
        [9, 10, 500].map(|time| track.number_at(time)),
        [Some(0), None, Some(1)]
    );
}

#[test]
fn a_recursive_function_starts_a_frame_only_at_its_outermost_call() {
    let mut writer = Writer::new();
    let track = writer.thread_track(TrackKind::Calls, 1, 1);
    let name = writer.name("World::step(float)");
    for (start, end, depth) in [(0, 8, 0), (2, 4, 1), (10, 18, 0), (25, 30, 0)] {
        writer.push(
            track,
            Call {
                start,
                end,
                depth,
                name,
                ..Call::default()
            },
        );
    }
    let capture = writer.into_capture();
    for name in ["World::step(float)", "World::step", "step"] {
        let frames = named_track(&capture, name).unwrap().frames;
        assert_eq!(
            Vec::from_iter(frames.iter().map(Frame::range)),
            [0..10, 10..25]
        );
    }
    assert_eq!(named_track(&capture, "tep"), None);
}

#[test]
fn only_the_parameter_list_is_left_out_of_a_name() {
    for (text, name) in [
        ("(anonymous namespace)::tick(float)", "tick"),
        ("(anonymous namespace)::World::tick() const", "World::tick"),
        ("Task::operator()(void (*)(int))", "operator()"),
        ("tick(float) [clone .constprop.0]", "tick"),
    ] {
        assert!(is_called(text, name), "{text}");
    }
    assert!(!is_called("run(int)::Local::tick()", "run"));
}

fn over(microseconds: &[&[u64]]) -> Vec<usize> {
    let frame = |us| Frame {
        start: 0,
        end: us * 1000,
        tid: 0,
    };
    let frames = Vec::from_iter(microseconds.concat().into_iter().map(frame));
    let over = over_budget(&frames, DEFAULT_BUDGET);
    (0..over.len()).filter(|number| over[*number]).collect()
}

#[test]
fn jitter_that_misses_no_refresh_is_within_budget() {
    let mut rng = fastrand::Rng::with_seed(5);
    for period in [16_667, 16_683] {
        let presents = Vec::from_iter((0..2000).map(|index| index * period + rng.u64(..6000)));
        let frames = Vec::from_iter(presents.windows(2).map(|pair| pair[1] - pair[0]));
        assert_eq!(over(&[&frames]), [0usize; 0]);
    }
}

#[test]
fn a_missed_refresh_is_over_budget_and_the_jitter_around_it_is_not() {
    let locked = [16_200, 17_100].repeat(20);
    assert_eq!(over(&[&locked, &[33_300], &locked]), [40]);
    assert_eq!(over(&[&[5_000; 40], &[20_000], &[5_000; 40]]), [40]);
}

#[test]
fn every_frame_of_a_steadily_slow_game_is_over_budget() {
    for slow in [17_000, 18_182] {
        let found = over(&[&[16_667; 50], &[slow; 101], &[16_667; 50]]);
        assert_eq!(found, Vec::from_iter(50..151));
    }
}

/// Each window is its process, its thread, and the milliseconds of its presents.
fn windows(windows: &[(u32, u32, Vec<u64>)]) -> Writer {
    let mut writer = Writer::new();
    for (id, (pid, tid, times)) in (0..).zip(windows) {
        let track = writer.track(TrackKind::Presents, *pid, id, &format!("window {id}"));
        for time in times {
            writer.push(
                track,
                Present {
                    time: time * MS,
                    tid: *tid,
                    ..Present::default()
                },
            );
        }
    }
    writer
}

fn tens(milliseconds: std::ops::Range<u64>) -> Vec<u64> {
    milliseconds.step_by(10).collect()
}

fn lengths(writer: Writer) -> Vec<usize> {
    let tracks = frame_tracks(&writer.into_capture());
    tracks.iter().map(|track| track.frames.len()).collect()
}

#[test]
fn successive_windows_are_one_track_with_a_frame_between_them_unless_presents_were_lost() {
    let successive = [(1, 1, tens(0..500)), (1, 2, tens(800..1000))];
    let track = &frame_tracks(&windows(&successive).into_capture())[0];
    assert_eq!(
        (track.frames.len(), track.frames[49].duration()),
        (69, 310 * MS)
    );

    let mut lossy = windows(&successive);
    lossy.loss(Loss {
        source: LossSource::Layer,
        start: 600 * MS,
        end: 700 * MS,
        ..Loss::default()
    });
    assert_eq!(lengths(lossy), [68]);
}

#[test]
fn a_return_to_an_earlier_window_continues_the_track() {
    let windowed = (1, 1, [tens(0..500), tens(1000..1500)].concat());
    assert_eq!(
        lengths(windows(&[windowed.clone(), (1, 1, tens(500..1000))])),
        [149]
    );
    assert_eq!(
        lengths(windows(&[windowed, (1, 2, tens(500..1000))])),
        [99, 49]
    );
}

#[test]
fn simultaneous_windows_and_other_processes_stay_apart_and_are_named_when_left_out() {
    let capture = windows(&[
        (1, 1, tens(0..1000)),
        (1, 1, tens(105..605)),
        (1, 1, tens(1000..2000)),
        (2, 2, tens(3000..3100)),
    ])
    .into_capture();
    let chosen = choose_track(&capture, &Selection::all()).unwrap();
    assert_eq!(chosen.track.frames.len(), 199);
    let left_out = chosen.left_out.unwrap();
    assert!(
        left_out.contains("`window 1` (49 frames), `window 3` (9 frames)"),
        "{left_out}"
    );

    let late = choose_track(&capture, &Selection::during(2500 * MS..Time::MAX)).unwrap();
    assert_eq!((&*late.track.name, late.left_out), ("window 3", None));
}

fn cut(capture: &Capture, range: TimeRange) -> Capture {
    let mut file = Vec::new();
    copy_excerpt(capture, &excerpt(capture, &range), &mut file).unwrap();
    read(&file).unwrap()
}

#[test]
fn an_excerpt_keeps_every_frame_and_its_number_and_shows_only_its_range() {
    let mut writer = windows(&[(1, 1, tens(0..1000)), (1, 1, tens(1000..3000))]);
    let (calls, name) = (
        writer.thread_track(TrackKind::Calls, 1, 1),
        writer.name("tick"),
    );
    for start in tens(2..3000).into_iter().map(|ms| ms * MS) {
        writer.push(
            calls,
            Call {
                start,
                end: start + MS,
                name,
                ..Call::default()
            },
        );
    }
    writer.frame_tracks(vec!["tick".into()]);
    let waits = writer.thread_track(TrackKind::WaitStacks, 1, 2);
    [10, 20].into_iter().for_each(|time| {
        writer.push(
            waits,
            Sample {
                time,
                ..Sample::default()
            },
        )
    });
    let (start, end) = (100 * MS, 120 * MS);
    writer.loss(Loss {
        source: LossSource::File,
        count: 3,
        start,
        end,
        ..Loss::default()
    });
    let whole = writer.into_capture();

    let range = 2000 * MS..2030 * MS;
    let once = cut(&whole, range.clone());
    let twice = cut(&once, ALL_TIME);
    for part in [once, twice] {
        assert_eq!((part.range(), part.lost_events()), (range.clone(), 0));
        let (before, after) = (frame_tracks(&whole), frame_tracks(&part));
        assert_eq!(after.len(), 2);
        for (before, after) in before.iter().zip(after) {
            assert_eq!((&before.name, &before.frames), (&after.name, &after.frames));
            assert_eq!(before.numbers_in(&range), after.numbers_in(&ALL_TIME));
        }
        let calls = part.thread_track(TrackKind::Calls, 1).unwrap();
        assert!((73..76).contains(&calls.len()), "{}", calls.len());
        let waits = part.thread_track(TrackKind::WaitStacks, 2).unwrap();
        assert_eq!(
            Vec::from_iter(waits.events::<Sample>(&ALL_TIME).map(|it| it.time)),
            [20]
        );
    }
}

#[test]
fn frames_survive_the_limit_on_tracks() {
    let mut writer = Writer::new();
    for tid in 2..limits::TRACKS as u32 + 2 {
        writer.thread_track(TrackKind::Calls, 1, tid);
    }
    let [worker, main] = [0, 1].map(|tid| writer.thread_track(TrackKind::Samples, 1, tid));
    let window = writer.frame_track(FrameSource::Vulkan, 1, 0, "game");
    let (calls, name) = (
        writer.thread_track(TrackKind::Calls, 1, 1),
        writer.name("tick"),
    );
    writer.frame_tracks(vec!["tick".into()]);
    for time in tens(0..1010) {
        writer.push(
            window,
            Present {
                time,
                ..Present::default()
            },
        );
        writer.push(
            calls,
            Call {
                start: time,
                end: time + 1,
                name,
                ..Call::default()
            },
        );
        writer.push(
            main,
            Sample {
                time,
                ..Sample::default()
            },
        );
        writer.push(
            worker,
            Sample {
                time,
                ..Sample::default()
            },
        );
    }
    assert_eq!(lengths(writer), [100, 100]);
}

#[test]
fn an_older_capture_with_too_many_tracks_keeps_its_frames() {
    let mut writer = windows(&[(1, 1, tens(0..1010))]);
    let (source, cause) = ("capture".into(), "there were too many tracks".into());
    writer.loss(Loss {
        source,
        cause,
        end: 1000 * MS,
        ..Loss::default()
    });
    assert_eq!(lengths(writer), [100]);
}

#[test]
fn frames_of_a_scope_survive_a_link_that_drops_its_calls() {
    let (mut writer, mut file) = (Writer::new(), FILE_HEADER.to_vec());
    writer.frame_tracks(vec!["tick".into()]);
    let mut copier = CallStartCopier::new(&["tick".into()]);
    for (from, is_dropped) in [(0, false), (100, true), (200, false)] {
        let calls = writer.thread_track(TrackKind::Calls, 1, 1);
        for start in tens(from..from + 100) {
            for (start, text) in [(start, "tick"), (start + 5, "Audio::tick()")] {
                let name = writer.name(text);
                writer.push(
                    calls,
                    Call {
                        start,
                        end: start + 1,
                        name,
                        ..Call::default()
                    },
                );
            }
        }
        let batch = writer.take();
        copier.learn(&batch);
        if is_dropped {
            copier.copy(&batch, &mut writer);
            writer.loss(Loss {
                source: LossSource::Link,
                start: 100,
                end: 196,
                ..Loss::default()
            });
        } else {
            batch.encode(&mut file);
        }
    }
    let capture = read(&file).unwrap();
    for capture in [cut(&capture, 150..160), capture] {
        let frames = &frame_tracks(&capture)[0].frames;
        assert_eq!(Vec::from_iter(frames.iter().map(Frame::duration)), [10; 29]);
    }
}

#[test]
fn a_live_recording_reports_the_change_of_window_as_a_hitch_once() {
    let mut writer = windows(&[(1, 1, tens(0..500)), (1, 1, tens(800..1000))]);
    let mut recent = RecentFrames::default();
    recent.add(&writer.take());
    let slow = |frames: &[Frame]| {
        (0..frames.len())
            .filter(|it| frames[*it].duration() > 20 * MS)
            .collect()
    };
    let found =
        [(); 2].map(|()| Vec::from_iter(recent.new_hitches(slow).iter().map(Frame::duration)));
    assert_eq!(found, [vec![310 * MS], vec![]]);
}

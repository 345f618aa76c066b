use orbit_capture::{ALL_TIME, Builder, Call, CallSource::*, Capture, Ending as Ended};

use super::*;

const THREAD: GameThread = GameThread { pid: 1, tid: 2 };
const ANY_TIME: RangeInclusive<Time> = 0..=1 << 40;

fn calls_of(capture: &Capture) -> Vec<Call> {
    let tracks = capture.tracks_of(TrackKind::Calls);
    let mut calls: Vec<_> = tracks
        .flat_map(|track| track.events::<Call>(&ALL_TIME))
        .collect();
    calls.sort_by_key(|call| (call.start, call.depth));
    calls
}

fn finish(calls: CallNester, mut writer: Writer) -> Vec<(Time, Time, u16, Ended)> {
    calls.finish(0..=1000, &mut writer);
    let calls = calls_of(&writer.into_capture());
    calls
        .iter()
        .map(|call| (call.start, call.end, call.depth, call.ending))
        .collect()
}

fn fresh() -> (CallNester, Writer, impl Fn(CallSource) -> CallInfo) {
    let mut writer = Writer::new();
    let name = writer.name("f");
    (CallNester::default(), writer, move |source| {
        CallInfo::new(source, name)
    })
}

#[test]
fn a_random_call_tree_comes_back_from_sources_that_lag_differently() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut calls, mut writer, span) = fresh();
        let feeds = CallFeeds::default();
        let mut probes = CallFeed::new(&feeds);
        probes.advance(0);
        let (mut open, mut expected) = (Vec::new(), Vec::new());
        for time in (10..20_000).step_by(10) {
            let source = random
                .choice([None, Some(Scope), Some(Hook), Some(Vulkan)])
                .unwrap();
            if random.bool() && source == Some(Vulkan) {
                calls.complete(THREAD, span(Vulkan), time, time + 5);
                expected.push((time, time + 5, open.len() as u16));
            } else if random.bool() {
                let to = if source.is_some() {
                    &mut calls
                } else {
                    &mut *probes
                };
                to.begin(THREAD, span(source.unwrap_or(Hook)), time);
                expected.push((time, *ANY_TIME.end(), open.len() as u16));
                open.push((source, expected.len() - 1));
            } else if let Some((source, index)) = open.pop() {
                let to = if source.is_some() {
                    &mut calls
                } else {
                    &mut *probes
                };
                to.end(THREAD, source.unwrap_or(Hook), time);
                expected[index].1 = time;
            }
            if random.u8(..40) == 0 {
                probes.advance(time);
            }
            let watermark = feeds.deliver(&mut calls).min(time);
            calls.advance(watermark, ANY_TIME, &mut writer);
        }
        drop(probes);
        feeds.deliver(&mut calls);
        calls.finish(ANY_TIME, &mut writer);
        let found = calls_of(&writer.into_capture());
        let found: Vec<_> = found
            .iter()
            .map(|call| (call.start, call.end, call.depth))
            .collect();
        assert_eq!(found, expected, "seed {seed}");
    }
}

#[test]
fn a_scope_may_outlive_the_hooked_function_that_started_it() {
    let (mut calls, writer, span) = fresh();
    calls.end(THREAD, Scope, 5);
    calls.begin(THREAD, span(Hook), 10);
    calls.begin(THREAD, span(Scope), 20);
    calls.end(THREAD, Hook, 30);
    calls.end(THREAD, Scope, 40);
    assert_eq!(
        finish(calls, writer),
        [(10, 30, 0, Ended::Returned), (20, 40, 1, Ended::Returned)]
    );
}

#[test]
fn a_call_whose_end_is_unknown_lasts_only_as_long_as_is_known() {
    let (mut calls, writer, span) = fresh();
    calls.begin(THREAD, span(Scope), 10);
    calls.begin(THREAD, span(Hook), 20);
    calls.begin(THREAD, span(Hook), 30);
    calls.abandon(THREAD, Hook);
    calls.complete(THREAD, span(Vulkan), 40, 45);
    calls.process_ended(THREAD.pid, 50, 60);
    let unfinished =
        [(10, 50, 0), (20, 30, 1), (30, 30, 2)].map(|(a, b, c)| (a, b, c, Ended::Unfinished));
    assert_eq!(
        finish(calls, writer),
        [&unfinished[..], &[(40, 45, 1, Ended::Returned)]].concat()
    );
}

#[test]
fn an_impossible_time_is_counted_and_holds_nothing_up() {
    let (mut calls, mut writer, span) = fresh();
    calls.begin(THREAD, span(Scope), Time::MAX);
    calls.begin(THREAD, span(Scope), 10);
    calls.end(THREAD, Scope, 20);
    calls.advance(30, 0..=40, &mut writer);
    let capture = writer.into_capture();
    assert_eq!((calls_of(&capture).len(), capture.lost_events()), (1, 1));
}

#[test]
fn a_long_call_is_shown_while_open_and_once_when_ended() {
    const SECOND: Time = 1_000_000_000;
    let (mut calls, mut writer, span) = fresh();
    let mut builder = Builder::new();
    let mut look = |calls: &mut CallNester, time| {
        calls.advance(time, ANY_TIME, &mut writer);
        builder.add_batch(writer.take());
        calls_of(&builder.snapshot())
            .iter()
            .map(|call| (call.end, call.ending))
            .collect::<Vec<_>>()
    };
    calls.begin(THREAD, span(Vulkan), 10);
    assert_eq!(look(&mut calls, SECOND), [(SECOND, Ended::Unfinished)]);
    calls.end(THREAD, Vulkan, SECOND + 1);
    assert_eq!(
        look(&mut calls, SECOND + 2),
        [(SECOND + 1, Ended::Returned)]
    );
}

#[test]
fn starts_without_stops_and_a_stalled_source_take_bounded_memory() {
    let (mut calls, mut writer, span) = fresh();
    let starts = MAX_WAITING_STEPS + 1;
    (0..starts as Time).for_each(|time| calls.begin(THREAD, span(Scope), time));
    calls.advance(0, ANY_TIME, &mut writer);
    assert_eq!(calls.waiting_steps(), 0);
    assert_eq!(writer.pending_events(), starts - stack::MAX_OPEN);
}

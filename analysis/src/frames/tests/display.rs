//! The figures that follow from display times.

use super::*;

/// A frame track of presents 10 ms apart that each take 1 ms. `result` is told each one's index.
fn track_of(presents: u64, result: impl Fn(u64) -> Vec<DisplayResult>) -> FrameTrack {
    let mut writer = Writer::new();
    let window = writer.frame_track(FrameSource::Vulkan, 1, 5, "game");
    let results = writer.track(TrackKind::DisplayResults, 1, 5, "game");
    for index in 0..presents {
        let time = (100 + 10 * index) * MS;
        let present = Present {
            time,
            blocked: Some(MS),
            ..Present::default()
        };
        writer.push(window, present);
        for result in result(index) {
            writer.push(results, DisplayResult { time, ..result });
        }
    }
    frame_tracks(&writer.into_capture()).remove(0)
}

fn shown(source: DisplaySource, displayed: Time) -> DisplayResult {
    DisplayResult {
        source,
        displayed,
        ..DisplayResult::default()
    }
}

#[test]
fn a_picture_stays_until_the_next_that_is_shown_and_an_unknown_one_breaks_the_chain() {
    let times = [
        Some(104),
        Some(120),
        Some(0),
        Some(136),
        None,
        Some(168),
        Some(184),
    ];
    let track = track_of(7, |index| {
        Vec::from_iter(times[index as usize].map(|ms| shown(DisplaySource::Wayland, ms * MS)))
    });
    let in_ms = |it: &FrameDisplay| {
        let error = it.animation_error_ns.map(|ns| ns / MS as i64);
        let ms = |ns: Option<u64>| Some(ns? / MS);
        (
            it.dropped,
            ms(it.on_screen_ns),
            ms(it.display_latency_ns),
            error,
        )
    };
    let expected = [
        (Some(false), Some(16), Some(19), None),
        (Some(true), None, None, None),
        (Some(false), None, Some(15), Some(4)),
        (None, None, None, None),
        (Some(false), Some(16), Some(27), None),
        (Some(false), None, Some(33), Some(-6)),
    ];
    assert_eq!(
        Vec::from_iter(track.display.frames().iter().map(in_ms)),
        expected
    );
    let stats = DisplayStats::of(track.display.frames().iter().copied());
    assert_eq!((stats.displayed, stats.dropped, stats.unknown), (4, 1, 1));
    assert_eq!(stats.displayed_fps, Some(62.5));
}

#[test]
fn of_two_sources_the_one_that_tells_more_is_used_alone() {
    let track = track_of(20, |index| {
        let time = (105 + 10 * index) * MS;
        let guessed = DisplayResult {
            latest_possible: true,
            ..shown(DisplaySource::X11, time)
        };
        vec![guessed, shown(DisplaySource::PresentTiming, time + MS)]
    });
    assert_eq!(track.display.source, Some(DisplaySource::PresentTiming));
    assert!(!track.display.latency_is_least);
}

#[test]
fn the_refresh_period_is_stated_or_counted_and_is_the_budget() {
    // `step` gives the microseconds and the refreshes from the first picture to each.
    let refresh = |stated: Option<u64>, step: fn(u64) -> (u64, u64)| {
        let track = track_of(40, |index| {
            let (us, count) = step(index);
            vec![DisplayResult {
                refresh: stated,
                refresh_count: Some(count),
                ..shown(DisplaySource::X11, 1000 * MS + us * 1000)
            }]
        });
        (track.budget(), track.display.refresh.is_variable)
    };
    let every_other = |index| (index * 10_000, index * 2);
    assert_eq!(refresh(None, every_other), (5 * MS, false));
    assert_eq!(refresh(Some(5 * MS), every_other), (5 * MS, false));
    let late_reports = |index| (index * 10_000 + index % 2 * 2000, index);
    assert_eq!(refresh(Some(10 * MS), late_reports), (10 * MS, false));
    let waiting = |index| (index * 10_000 + index % 2 * 1000, index);
    assert_eq!(refresh(Some(7 * MS), waiting), (7 * MS, true));
    let hidden = |index| (index * 1_000_000, index);
    assert_eq!(refresh(None, hidden), (DEFAULT_BUDGET, false));
}

#[test]
fn a_log_has_a_refresh_period_only_if_the_display_set_the_pace() {
    let period = |displayed: fn(u64) -> u64| {
        let track = track_of(40, |index| {
            vec![shown(DisplaySource::Log, displayed(index) * MS)]
        });
        track.display.refresh.period_ns
    };
    assert_eq!(period(|index| 105 + 10 * index), None);
    assert_eq!(
        period(|index| index % 2 * (105 + 10 * index)),
        Some(20 * MS)
    );
    assert_eq!(period(|index| (110 + 10 * index) / 8 * 8), Some(8 * MS));
}

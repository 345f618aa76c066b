//! When each frame reached the screen, and the figures that follow from that, as PresentMon defines
//! them. A frame's picture is the one that the present at its end hands over.

use std::cmp::Reverse;

use orbit_capture::{
    ALL_TIME, Capture, DISPLAY_TIMES_FACT, DISPLAY_TIMES_UNKNOWN, DisplayResult, DisplaySource,
    Event, LoggedFrame, Present, Time, TrackId, TrackKind,
};
use serde::Serialize;

use super::refresh::Refresh;
use crate::stats::{Moments, Sorted};

/// What became of one frame's picture. A figure is `None` where it is unknown, and for a dropped frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FrameDisplay {
    /// When the call that presented it began.
    pub presented_ns: Time,
    /// Whether it never reached the screen.
    pub dropped: Option<bool>,
    pub displayed_ns: Option<Time>,
    /// Until the next picture replaced it.
    pub on_screen_ns: Option<u64>,
    /// From the return of the present before it, when work on it could begin, to the screen.
    pub display_latency_ns: Option<u64>,
    /// How far the game's time moved since the last picture shown, less how far the display's did.
    pub animation_error_ns: Option<i64>,
}

/// The display times of a frame track.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DisplayTimes {
    /// One for each frame, or none at all.
    frames: Vec<FrameDisplay>,
    /// In time order.
    logged: Vec<LoggedFrame>,
    pub source: Option<DisplaySource>,
    pub refresh: Refresh,
    /// Whether some pictures may belong to earlier presents than they were given, which would make
    /// their latency longer.
    pub latency_is_least: bool,
}

/// The events on the tracks of `kind` that go with a window.
fn events_of<E: Event>(capture: &Capture, kind: TrackKind, window: TrackId) -> Vec<E> {
    let identity = |track: &orbit_capture::Track| (track.info().pid, track.info().id);
    let window = identity(capture.track(window));
    let tracks = capture.tracks_of(kind).filter(|it| identity(it) == window);
    tracks.flat_map(|track| track.events(&ALL_TIME)).collect()
}

/// A window's results from one source: two sources time slightly different moments, and a mixture
/// would look like jitter. It is the one that tells most.
fn results_of(capture: &Capture, window: TrackId) -> Vec<DisplayResult> {
    let mut results: Vec<DisplayResult> = events_of(capture, TrackKind::DisplayResults, window);
    let worth = |source: &&DisplaySource| {
        let own = results.iter().filter(|it| it.source == **source);
        let worth = own.map(|it| if it.latest_possible { 1 } else { 2 });
        (worth.sum::<usize>(), Reverse(**source))
    };
    let best = DisplaySource::ALL.iter().max_by_key(worth);
    results.retain(|it| Some(&it.source) == best);
    results
}

/// The one of some events, in time order, that happened at `time`.
fn at<E: Event>(events: &[E], time: Time) -> Option<&E> {
    events.get(events.binary_search_by_key(&time, E::start).ok()?)
}

impl DisplayTimes {
    /// `presents` are those of `windows`, in order. `ends` are the times at which frames end.
    pub(super) fn of(
        capture: &Capture,
        windows: &[TrackId],
        presents: &[Present],
        ends: impl Iterator<Item = Time>,
    ) -> Self {
        let mut results = Vec::from_iter(windows.iter().flat_map(|it| results_of(capture, *it)));
        results.sort_by_key(|result| result.time);
        let logged = |window: &TrackId| events_of(capture, TrackKind::LoggedFrames, *window);
        let mut logged: Vec<LoggedFrame> = windows.iter().flat_map(logged).collect();
        logged.sort_by_key(|frame| frame.time);

        let mut frames = Vec::new();
        if !results.is_empty() {
            let mut all = follow(presents, &results, &logged)
                .into_iter()
                .zip(presents);
            // The first present, and one after a gap, ends no frame.
            let ending_at = |end| Some(all.find(|(_, present)| present.time == end)?.0);
            frames.extend(ends.map(ending_at).map(Option::unwrap_or_default));
        }
        Self {
            frames,
            logged,
            source: results.first().map(|result| result.source),
            refresh: Refresh::of(&results),
            latency_is_least: results.iter().any(|result| result.latest_possible),
        }
    }

    /// Empty if nothing is known.
    pub fn frames(&self) -> &[FrameDisplay] {
        &self.frames
    }

    pub fn of_frame(&self, number: usize) -> FrameDisplay {
        self.frames.get(number).copied().unwrap_or_default()
    }

    /// What an imported log states about the frame that ends at `end`.
    pub fn logged(&self, end: Time) -> LoggedFrame {
        at(&self.logged, end).copied().unwrap_or_default()
    }
}

/// The picture that is on screen, while the presents after it are gone through.
struct ShownPicture {
    index: usize,
    displayed: Time,
    /// When work on it began, which stands for the game's own time in it.
    began: Option<Time>,
}

/// What became of the picture of each present.
fn follow(
    presents: &[Present],
    results: &[DisplayResult],
    logged: &[LoggedFrame],
) -> Vec<FrameDisplay> {
    let mut all: Vec<FrameDisplay> = Vec::with_capacity(presents.len());
    let mut shown: Option<ShownPicture> = None;
    for (index, present) in presents.iter().enumerate() {
        let logged = at(logged, present.time).copied().unwrap_or_default();
        let result = at(results, present.time);
        let displayed = result.map(|it| it.displayed).filter(|&time| time != 0);
        let mut display = FrameDisplay {
            presented_ns: present.time.saturating_sub(logged.in_present.unwrap_or(0)),
            dropped: result.map(|_| displayed.is_none()),
            displayed_ns: displayed,
            ..FrameDisplay::default()
        };
        // Any present whose fate is unknown may have replaced the picture.
        shown.take_if(|_| present.after_gap || result.is_none());
        if let Some(displayed) = displayed {
            let previous = presents[..index].last().filter(|_| !present.after_gap);
            let began = match logged.display_latency {
                Some(latency) => displayed.checked_sub(latency),
                None => previous.and_then(|it| it.time.checked_add(it.blocked?)),
            };
            display.on_screen_ns = logged.on_screen;
            display.display_latency_ns = began.and_then(|began| displayed.checked_sub(began));
            display.animation_error_ns = logged.animation_error;
            if let Some(before) = shown.filter(|it| it.displayed <= displayed) {
                let display_step = displayed - before.displayed;
                all[before.index].on_screen_ns.get_or_insert(display_step);
                let game_step = began
                    .zip(before.began)
                    .map(|(now, then)| now.wrapping_sub(then));
                let error = game_step.map(|step| step.wrapping_sub(display_step) as i64);
                display.animation_error_ns = logged.animation_error.or(error);
            }
            shown = Some(ShownPicture {
                index,
                displayed,
                began,
            });
        }
        all.push(display);
    }
    all
}

/// Why a recording has no display times, if it says.
pub fn why_no_display_times(capture: &Capture) -> Option<&str> {
    let fact = capture.facts().get(DISPLAY_TIMES_FACT)?;
    fact.strip_prefix(DISPLAY_TIMES_UNKNOWN)
}

/// Statistics of what the screen showed. A figure is `None` where no frame has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct DisplayStats {
    /// The three add up to all frames.
    pub displayed: u64,
    pub dropped: u64,
    pub unknown: u64,
    /// Displayed frames divided by their time on screen.
    pub displayed_fps: Option<f64>,
    pub on_screen_p99_ns: Option<u64>,
    pub on_screen_max_ns: Option<u64>,
    pub latency_mean_ns: Option<u64>,
    pub latency_p50_ns: Option<u64>,
    pub latency_p99_ns: Option<u64>,
    /// Of its absolute value.
    pub animation_error_mean_ns: Option<u64>,
    pub animation_error_p99_ns: Option<u64>,
}

impl DisplayStats {
    pub fn of(frames: impl Iterator<Item = FrameDisplay> + Clone) -> Self {
        let count = |dropped| frames.clone().filter(|it| it.dropped == dropped).count() as u64;
        let sorted = |of: fn(FrameDisplay) -> _| Sorted::from_iter(frames.clone().filter_map(of));
        let on_screen = sorted(|it| it.on_screen_ns);
        let latency = sorted(|it| it.display_latency_ns);
        let error = sorted(|it| it.animation_error_ns.map(i64::unsigned_abs));
        let mean = |values: &Sorted| Moments::from_iter(values.values().iter().copied()).mean();
        let mean_on_screen = on_screen.mean_of_worst(1).filter(|mean| *mean > 0.0);
        Self {
            displayed: count(Some(false)),
            dropped: count(Some(true)),
            unknown: count(None),
            displayed_fps: mean_on_screen.map(|mean| 1e9 / mean),
            on_screen_p99_ns: on_screen.percentile(99),
            on_screen_max_ns: on_screen.values().last().copied(),
            latency_mean_ns: mean(&latency),
            latency_p50_ns: latency.median(),
            latency_p99_ns: latency.percentile(99),
            animation_error_mean_ns: mean(&error),
            animation_error_p99_ns: error.percentile(99),
        }
    }
}

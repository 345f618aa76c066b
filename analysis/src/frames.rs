//! Frames, from presents or from the starts of any call or marker, and their statistics.

use std::ops::Range;

use orbit_capture::{ALL_TIME, Capture, Loss, Present, Time, TimeRange, Track, TrackId, TrackKind};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Selection;
use crate::spans::{self, Instance, Origin};
use crate::stats::{Moments, Sorted};

/// The budget of a frame at 60 Hz.
pub const DEFAULT_BUDGET: u64 = 16_666_667;

/// From one present, or one start of a call, to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub start: Time,
    pub end: Time,
    /// The thread whose present or call ended it; 0 if unknown.
    pub tid: u32,
}

impl Frame {
    pub fn duration(&self) -> u64 {
        self.end - self.start
    }

    pub fn range(&self) -> TimeRange {
        self.start..self.end
    }
}

/// Frames in time order. A frame's number is its index.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FrameTrack {
    pub name: String,
    pub pid: u32,
    /// The track of its presents, if it comes from presents.
    pub presents: Option<TrackId>,
    /// Where events were lost, one frame need not end where the next begins.
    pub frames: Vec<Frame>,
}

impl FrameTrack {
    fn of_presents(capture: &Capture, track: &Track, damage: &Losses) -> Self {
        let presents: Vec<Present> = track.events(&ALL_TIME).collect();
        let pairs = presents.windows(2).filter(|pair| !pair[1].after_gap);
        let frames = pairs.map(|pair| Frame {
            start: pair[0].time,
            end: pair[1].time,
            tid: pair[1].tid,
        });
        Self {
            name: capture.text(track.info().name).to_owned(),
            pid: track.info().pid,
            presents: Some(track.id()),
            frames: frames.filter(|f| !damage.touch(&f.range())).collect(),
        }
    }

    /// Frames from start to start of the calls, scopes or markers of a name. A function may be
    /// named without its parameters or its namespace.
    pub fn named(capture: &Capture, name: &str) -> Option<Self> {
        let tiers: [&dyn Fn(&str) -> bool; 3] = [
            &|text| text == name,
            &|text| bare_name(text) == name,
            &|text| is_called(text, name),
        ];
        // A scope and a GPU marker often share a name; together they would halve every frame.
        let mut searches = tiers.iter().flat_map(|tier| [(tier, false), (tier, true)]);
        let starts = searches.find_map(|(tier, on_gpu)| {
            let origin = |origin| matches!(origin, Origin::Gpu(_)) == on_gpu;
            let found = spans::matching(capture, &Selection::all(), origin, tier);
            (!found.is_empty()).then(|| outermost(found))
        })?;

        let threads: Vec<u32> = Sorted::from_iter(starts.iter().map(|start| start.tid.into()))
            .values()
            .chunk_by(u64::eq)
            .map(|same| same[0] as u32)
            .collect();
        let losses = Losses::new(capture, |loss| {
            let is_ours = loss
                .tid
                .is_some_and(|tid| threads.binary_search(&tid).is_ok());
            loses_anything(loss) || is_ours && !loss.omitted
        });
        let frames = starts.windows(2).map(|pair| Frame {
            start: pair[0].start,
            end: pair[1].start,
            tid: pair[1].tid,
        });
        Some(Self {
            name: name.to_owned(),
            pid: capture.track(starts[0].track).info().pid,
            presents: None,
            frames: frames.filter(|f| !losses.touch(&f.range())).collect(),
        })
    }

    /// The numbers of the frames that start in `range`.
    pub fn numbers_in(&self, range: &TimeRange) -> Range<usize> {
        let first_from = |time| self.frames.partition_point(|frame| frame.start < time);
        first_from(range.start)..first_from(range.end.max(range.start))
    }

    /// The number of the frame that holds `time`.
    pub fn number_at(&self, time: Time) -> Option<usize> {
        let number = self.frames.partition_point(|frame| frame.end <= time);
        (self.frames.get(number)?.start <= time).then_some(number)
    }
}

/// A copy that the compiler specialised goes by the name of its original.
fn bare_name(function: &str) -> &str {
    let original = function.split_once(" [clone ").map(|(name, _)| name);
    orbit_symbols::without_parameters(original.unwrap_or(function))
}

/// Whether `name` is a call's whole name, or that without its parameters or namespaces.
pub fn is_called(text: &str, name: &str) -> bool {
    let namespace = bare_name(text).strip_suffix(name);
    text == name || namespace.is_some_and(|it| it.is_empty() || it.ends_with("::"))
}

/// Leaves out the calls that a recursion nests inside another.
fn outermost(mut instances: Vec<Instance>) -> Vec<Instance> {
    let mut enclosing: FxHashMap<TrackId, Instance> = FxHashMap::default();
    instances.retain(|instance| {
        let outer = enclosing.entry(instance.track).or_default();
        let nested = instance.start < outer.end && instance.depth > outer.depth;
        if !nested {
            *outer = *instance;
        }
        !nested
    });
    instances
}

/// The source of the losses that mark what a flight recorder did not save. It keeps all presents.
pub const FLIGHT_RECORDER: &str = "flight recorder";

/// The source of the losses that a slow link to a service causes. It too keeps all presents.
pub const LINK: &str = "link";

/// Whether a loss can be of events of any kind and thread.
pub(crate) fn loses_anything(loss: &Loss) -> bool {
    matches!(&*loss.source, "file" | "capture" | FLIGHT_RECORDER | LINK)
}

/// Times at which events went missing.
pub(crate) struct Losses {
    /// By start, each with the latest end so far.
    ranges: Vec<TimeRange>,
}

impl Losses {
    pub(crate) fn new(capture: &Capture, matters: impl Fn(&Loss) -> bool) -> Self {
        let lost = capture.losses().iter().filter(|loss| matters(loss));
        let mut ranges: Vec<TimeRange> = lost.map(|loss| loss.start..loss.end).collect();
        ranges.sort_by_key(|range| range.start);
        for index in 1..ranges.len() {
            ranges[index].end = ranges[index].end.max(ranges[index - 1].end);
        }
        Self { ranges }
    }

    pub(crate) fn touch(&self, range: &TimeRange) -> bool {
        let begun = self.ranges.partition_point(|loss| loss.start < range.end);
        begun > 0 && self.ranges[begun - 1].end >= range.start
    }
}

/// The capture's own frame tracks by name, then those of its windows, the longest first.
pub fn frame_tracks(capture: &Capture) -> Vec<FrameTrack> {
    let named = capture.frame_tracks().iter();
    let loses_presents = |loss: &Loss| !loss.omitted && loss.source != LINK;
    let damage = Losses::new(capture, |loss| loses_anything(loss) && loses_presents(loss));
    let mut tracks: Vec<FrameTrack> = (capture.tracks_of(TrackKind::Presents))
        .map(|track| FrameTrack::of_presents(capture, track, &damage))
        .collect();
    tracks.sort_by_key(|track| std::cmp::Reverse(track.frames.len()));
    let mut uses: FxHashMap<String, usize> = FxHashMap::default();
    for track in &mut tracks {
        let uses = uses.entry(track.name.clone()).or_default();
        *uses += 1;
        if *uses > 1 {
            track.name = format!("{} ({uses})", track.name);
        }
    }
    let mut named: Vec<_> = named
        .filter_map(|name| FrameTrack::named(capture, name))
        .collect();
    named.append(&mut tracks);
    named
}

/// A figure is `None` where there are too few frames for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct FrameStats {
    pub frames: u64,
    pub mean_ns: Option<u64>,
    pub p50_ns: Option<u64>,
    pub p95_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub min_ns: Option<u64>,
    pub max_ns: Option<u64>,
    pub deviation_ns: Option<u64>,
    /// Frames divided by their total time.
    pub fps: Option<f64>,
    /// The rate of the slowest 1% of frames: their number divided by their total time.
    pub low_1_percent_fps: Option<f64>,
    /// The same for the slowest 0.1%.
    pub low_01_percent_fps: Option<f64>,
    pub budget_ns: u64,
    pub over_budget: u64,
}

impl FrameStats {
    pub fn of<'a>(frames: impl IntoIterator<Item = &'a Frame>, budget_ns: u64) -> Self {
        let sorted: Sorted = frames.into_iter().map(Frame::duration).collect();
        let durations = sorted.values();
        let moments: Moments = durations.iter().copied().collect();
        let rate = |share| {
            let mean = sorted.mean_of_worst(share).filter(|mean| *mean > 0.0);
            mean.map(|mean| 1e9 / mean)
        };
        let within_budget = durations.partition_point(|duration| *duration <= budget_ns);
        Self {
            frames: moments.count,
            mean_ns: moments.mean(),
            p50_ns: sorted.median(),
            p95_ns: sorted.percentile(95),
            p99_ns: sorted.percentile(99),
            min_ns: durations.first().copied(),
            max_ns: durations.last().copied(),
            deviation_ns: moments.deviation(),
            fps: rate(1),
            low_1_percent_fps: rate(100),
            low_01_percent_fps: rate(1000),
            budget_ns,
            over_budget: (durations.len() - within_budget) as u64,
        }
    }
}

#[cfg(test)]
mod tests {
    use orbit_capture::{Call, Writer};

    use super::*;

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
            let frames = FrameTrack::named(&capture, name).unwrap().frames;
            assert_eq!(
                Vec::from_iter(frames.iter().map(Frame::range)),
                [0..10, 10..25]
            );
        }
        assert_eq!(FrameTrack::named(&capture, "tep"), None);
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
}

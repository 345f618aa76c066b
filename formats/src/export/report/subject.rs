//! What both reports say, before it is given a form.

use std::cmp::Reverse;
use std::io;

use orbit_analysis::caveats::caveats;
use orbit_analysis::explain::{Explainer, Explanation, Hitch};
use orbit_analysis::frames::{ChosenTrack, DEFAULT_BUDGET, FrameStats, FrameTrack, choose_track};
use orbit_analysis::{Selection, units};
use orbit_capture::Capture;

use super::privacy::Redactor;

/// The facts of a capture that describe the machine. The others stay out, since a command line or a
/// path can hold anything.
const MACHINE_FACTS: [(&str, &str); 8] = [
    ("cpu", "CPU"),
    ("cores", "Cores"),
    ("gpu", "GPU"),
    ("driver", "Driver"),
    ("vulkan", "Vulkan"),
    ("kernel", "Kernel"),
    ("imported-from", "Imported from"),
    ("orbit", "Orbit"),
];
/// A text from the capture is cut to this many characters.
const LONGEST_TEXT: usize = 600;

pub(super) struct Report<'a> {
    pub(super) capture: &'a Capture,
    pub(super) track: FrameTrack,
    /// The numbers of the frames that it covers.
    pub(super) numbers: std::ops::Range<usize>,
    pub(super) explanation: Explanation,
    stats: FrameStats,
    redactor: Redactor,
}

impl<'a> Report<'a> {
    pub(super) fn new(capture: &'a Capture, selection: &Selection) -> io::Result<Self> {
        let ChosenTrack { track, left_out } =
            choose_track(capture, selection).map_err(io::Error::other)?;
        let numbers = track.numbers_in(&selection.range);
        let mut explanation = Explainer::new(capture, &track, None).explain(numbers.clone());
        explanation.notes.extend(left_out);
        (explanation.notes).extend(
            caveats(capture, &selection.range)
                .iter()
                .map(ToString::to_string),
        );
        Ok(Self {
            capture,
            stats: FrameStats::of(&track.frames[numbers.clone()], DEFAULT_BUDGET),
            track,
            numbers,
            explanation,
            redactor: Redactor::new(capture),
        })
    }

    /// Any text that came from the capture, made fit to publish: on one line, of bounded length, and
    /// without names of users or secrets.
    pub(super) fn public(&self, text: &str) -> String {
        let text = self.redactor.redact(text);
        match text.char_indices().nth(LONGEST_TEXT) {
            Some((cut, _)) => format!("{}…", units::printable(&text[..cut])),
            None => units::printable(&text).into(),
        }
    }

    pub(super) fn game(&self) -> &str {
        Some(self.track.name.as_str())
            .filter(|it| !it.is_empty())
            .unwrap_or("a capture without frames")
    }

    /// Such as `3 hitches in 600 frames (10.2 s), 180 ms lost.`
    pub(super) fn headline(&self) -> String {
        let frames = &self.track.frames[self.numbers.clone()];
        let length = frames
            .first()
            .zip(frames.last())
            .map_or(0, |(first, last)| last.end - first.start);
        let frames = format!(
            "{} ({})",
            units::counted(self.stats.frames, "frame"),
            units::duration(length)
        );
        match self.explanation.describe_findings() {
            Some(found) => format!(
                "{found} in {frames}, {} lost.",
                units::duration(self.explanation.lost_ns)
            ),
            None => format!("No hitches in {frames}."),
        }
    }

    /// The statistics of the frames that are known, each with its name.
    pub(super) fn figures(&self) -> Vec<(&'static str, String)> {
        let stats = &self.stats;
        let rates = [("FPS", stats.fps), ("1% low", stats.low_1_percent_fps)];
        let rates = rates.map(|(name, rate)| Some((name, format!("{:.1}", rate?))));
        let times = [
            ("Median", stats.p50_ns),
            ("p95", stats.p95_ns),
            ("p99", stats.p99_ns),
            ("Longest", stats.max_ns),
        ];
        let times = times.map(|(name, ns)| Some((name, units::duration(ns?))));
        rates.into_iter().chain(times).flatten().collect()
    }

    pub(super) fn machine(&self) -> impl Iterator<Item = (&'static str, &'a str)> {
        let facts = self.capture.facts();
        (MACHINE_FACTS.into_iter()).filter_map(|(key, name)| Some((name, facts.get(key)?.as_str())))
    }

    /// The hitches in the order in which they deserve room: the worst of each cause, and then the
    /// others by the time that they lost.
    pub(super) fn hitches_by_worth(&self) -> Vec<&Hitch> {
        let explanation = &self.explanation;
        let mut hitches = Vec::new();
        for group in &explanation.groups {
            let mut own =
                Vec::from_iter(group.frames.iter().filter_map(|it| explanation.hitch(*it)));
            own.sort_by_key(|it| Reverse(it.excess()));
            hitches.extend(
                own.into_iter()
                    .enumerate()
                    .map(|(rank, hitch)| (rank > 0, hitch)),
            );
        }
        hitches.sort_by_key(|(is_repeat, hitch)| (*is_repeat, Reverse(hitch.excess())));
        hitches.into_iter().map(|(_, hitch)| hitch).collect()
    }

    /// Such as `Frame 12 took 80.0 ms (typical: 16.7 ms), at 1.20 s`.
    pub(super) fn describe(&self, hitch: &Hitch) -> String {
        let since_start = hitch.start_ns.saturating_sub(self.capture.range().start);
        let [took, typical, at] =
            [hitch.duration_ns, hitch.typical_ns, since_start].map(units::duration);
        format!(
            "Frame {} took {took} (typical: {typical}), at {at}",
            hitch.frame
        )
    }
}

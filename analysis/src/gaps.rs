//! The times at which a capture did not observe some kind of event.
//!
//! A figure that is computed over such a time would be too low, so it is unknown instead.

use orbit_capture::{Capture, Loss, LossSource, Time, TimeRange, TrackKind};

/// Times at which events may be missing.
#[derive(Clone, Debug, Default)]
pub struct Gaps {
    /// In order, and apart from each other.
    ranges: Vec<TimeRange>,
}

impl Gaps {
    /// When tracks of a kind are incomplete: around losses, between a flight recorder's windows,
    /// outside an excerpt, and after the last such event of a capture that is cut short.
    pub fn of(capture: &Capture, kind: TrackKind) -> Self {
        let mut gaps = Self::of_losses(capture, |loss| loss.affects(kind)).ranges;
        if !capture.is_complete() {
            // Each source reaches the file with a delay of its own, so each ends at another time.
            let lanes = capture.tracks_of(kind).flat_map(|track| track.lanes());
            let last = lanes.map(|lane| lane.end(lane.len() - 1)).max();
            gaps.push(last.unwrap_or(0)..Time::MAX);
        }
        Self::from_iter(gaps)
    }

    /// When the capture does not show what threads did: between a flight recorder's windows, and where
    /// samples or states were thinned.
    pub(crate) fn of_everything(capture: &Capture) -> Self {
        use LossSource::{ThinnedSamples, ThinnedScheduling};
        let kinds = [TrackKind::Samples, TrackKind::ThreadStates];
        Self::of_losses(capture, |loss| {
            matches!(loss.source, ThinnedSamples | ThinnedScheduling)
                || kinds.iter().all(|kind| loss.affects(*kind))
        })
    }

    /// The times of the losses that `matter`.
    pub fn of_losses(capture: &Capture, matter: impl Fn(&Loss) -> bool) -> Self {
        let losses = capture.losses().iter().filter(|loss| matter(loss));
        Self::from_iter(losses.map(|loss| loss.start..loss.end.saturating_add(1)))
    }

    /// Whether events of `range` may be missing.
    pub fn touch(&self, range: &TimeRange) -> bool {
        let begun = self.ranges.partition_point(|gap| gap.start < range.end);
        begun > 0 && self.ranges[begun - 1].end > range.start
    }
}

impl FromIterator<TimeRange> for Gaps {
    fn from_iter<I: IntoIterator<Item = TimeRange>>(ranges: I) -> Self {
        let ranges = crate::stats::merged(ranges);
        Self { ranges }
    }
}

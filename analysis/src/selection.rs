//! The part of a capture that a question is about.

use orbit_capture::{ALL_TIME, Capture, TimeRange};

/// A range of time, on some threads or on all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    pub range: TimeRange,
    /// `None` for every thread.
    pub threads: Option<Vec<u32>>,
    /// The name of the frame track, for questions about one. `None` lets Orbit choose.
    pub frame_track: Option<String>,
}

impl Selection {
    pub fn all() -> Self {
        Self::during(ALL_TIME)
    }

    pub fn during(range: TimeRange) -> Self {
        Self {
            range,
            threads: None,
            frame_track: None,
        }
    }

    /// Leaves out the context that an [excerpt](Capture::excerpt) has around its range.
    pub fn within(mut self, capture: &Capture) -> Self {
        let range = clip(self.range, capture.excerpt().unwrap_or(&ALL_TIME));
        self.range = range.start..range.end.max(range.start);
        self
    }

    pub fn has_frame_track(&self, name: &str) -> bool {
        self.frame_track.as_ref().is_none_or(|it| it == name)
    }

    pub fn has_thread(&self, tid: u32) -> bool {
        self.threads.as_ref().is_none_or(|tids| tids.contains(&tid))
    }
}

impl Default for Selection {
    fn default() -> Self {
        Self::all()
    }
}

/// The part of `span` within `to`. Its end is before its start if there is none.
pub(crate) fn clip(span: TimeRange, to: &TimeRange) -> TimeRange {
    span.start.max(to.start)..span.end.min(to.end)
}

pub(crate) fn length(range: &TimeRange) -> u64 {
    range.end.saturating_sub(range.start)
}

//! The part of a capture that a question is about.

use orbit_capture::{ALL_TIME, TimeRange};

/// A range of time, on some threads or on all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    pub range: TimeRange,
    /// `None` for every thread.
    pub threads: Option<Vec<u32>>,
}

impl Selection {
    pub fn all() -> Self {
        Self::during(ALL_TIME)
    }

    pub fn during(range: TimeRange) -> Self {
        let threads = None;
        Self { range, threads }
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

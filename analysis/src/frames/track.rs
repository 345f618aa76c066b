//! A frame, and a sequence of them.

use std::ops::Range;

use orbit_capture::{ALL_TIME, Capture, FrameSource, LossScope, Present, Time, TimeRange};

use super::display::DisplayTimes;
use crate::gaps::Gaps;
use crate::selection::clip;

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

/// Frames in time order. A frame's number is its index, in an excerpt too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FrameTrack {
    pub name: String,
    pub pid: u32,
    pub source: FrameSource,
    /// Those of the whole run. Where events were lost, one need not end where the next begins.
    pub frames: Vec<Frame>,
    /// [`Capture::excerpt`]: if there is one, only the frames that start in it are to be shown.
    pub excerpt: Option<TimeRange>,
    pub display: DisplayTimes,
}

impl FrameTrack {
    /// The time that a frame may take unless the user says otherwise: one refresh of its display.
    pub fn budget(&self) -> u64 {
        self.display.refresh.period_ns.unwrap_or(DEFAULT_BUDGET)
    }

    /// The numbers of the frames that start in `range` and, in an excerpt, are part of it.
    pub fn numbers_in(&self, range: &TimeRange) -> Range<usize> {
        let range = clip(range.clone(), self.excerpt.as_ref().unwrap_or(&ALL_TIME));
        let first_from = |time| self.frames.partition_point(|frame| frame.start < time);
        first_from(range.start)..first_from(range.end.max(range.start))
    }

    /// The frames that [`Self::numbers_in`] numbers.
    pub fn frames_in(&self, range: &TimeRange) -> &[Frame] {
        &self.frames[self.numbers_in(range)]
    }

    /// The number of the frame that holds `time`.
    pub fn number_at(&self, time: Time) -> Option<usize> {
        let number = self.frames.partition_point(|frame| frame.end <= time);
        (self.frames.get(number)?.start <= time).then_some(number)
    }
}

/// When presents may be missing without [`Present::after_gap`] saying so.
pub(super) fn unmarked_gaps(capture: &Capture) -> Gaps {
    Gaps::of_losses(capture, |loss| loss.source.scope() == LossScope::Everything)
}

/// The frames between presents in time order, except where one may be missing.
pub(super) fn frames_between(presents: &[Present], gaps: &Gaps) -> Vec<Frame> {
    let pairs = presents.windows(2).filter(|pair| !pair[1].after_gap);
    let frames = pairs.map(|pair| Frame {
        start: pair[0].time,
        end: pair[1].time,
        tid: pair[1].tid,
    });
    frames.filter(|frame| !gaps.touch(&frame.range())).collect()
}

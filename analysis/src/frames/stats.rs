//! Statistics of frame times.

use serde::Serialize;

use super::budget::over_budget;
use super::track::Frame;
use crate::stats::{Moments, Sorted};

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
    pub fn of(frames: &[Frame], budget_ns: u64) -> Self {
        let sorted: Sorted = frames.iter().map(Frame::duration).collect();
        let durations = sorted.values();
        let moments: Moments = durations.iter().copied().collect();
        let rate = |share| {
            let mean = sorted.mean_of_worst(share).filter(|mean| *mean > 0.0);
            mean.map(|mean| 1e9 / mean)
        };
        let over = over_budget(frames, budget_ns);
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
            over_budget: over.into_iter().map(u64::from).sum(),
        }
    }
}

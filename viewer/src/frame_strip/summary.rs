//! The histogram and the statistics of the frames, or of those in the selected range.

use std::ops::Range;

use egui::{Rect, RichText, Ui};
use orbit_analysis::breakdown::Breakdown;
use orbit_analysis::frames::{Frame, FrameStats, over_budget};
use orbit_analysis::stats::{Histogram, Sorted};

use crate::context::ViewContext;
use crate::frames::{FrameGrade, FrameSet};
use crate::selection::ViewAction;
use crate::{histogram, theme, units};

pub(super) struct FrameSummary {
    stats: FrameStats,
    histogram: Histogram,
    /// For each bin, the grade of most of its frames.
    grades: Vec<FrameGrade>,
    typical: Breakdown,
}

impl FrameSummary {
    pub(super) fn new(frames: &[Frame], breakdowns: &[Breakdown], budget: u64) -> Self {
        let histogram =
            Sorted::from_iter(frames.iter().map(Frame::duration)).histogram(histogram::BINS);
        // For each bin: how many of its frames are over budget.
        let mut bins = vec![0; histogram.counts.len()];
        for (frame, is_over) in frames.iter().zip(over_budget(frames, budget)) {
            bins[histogram.bin_of(frame.duration())] += u64::from(is_over);
        }
        let grade = |(over, count): (u64, &u64)| FrameGrade::of(over * 2 > *count);
        Self {
            stats: FrameStats::of(frames, budget),
            grades: bins.into_iter().zip(&histogram.counts).map(grade).collect(),
            histogram,
            typical: Breakdown::mean(breakdowns),
        }
    }

    pub(super) fn frames(&self) -> u64 {
        self.stats.frames
    }

    pub(super) fn statistics_ui(&self, ui: &mut Ui) {
        let (stats, time) = (&self.stats, units::known_duration);
        let rate = |fps: Option<f64>| fps.map_or(units::UNKNOWN.into(), |fps| format!("{fps:.1}"));
        #[rustfmt::skip]
        let cells = [
            ("Mean", time(stats.mean_ns), "The mean frame time"),
            ("FPS", rate(stats.fps), "Frames divided by their total time"),
            ("Median", time(stats.p50_ns), "Half of the frames took no longer"),
            ("1% low", rate(stats.low_1_percent_fps), "The FPS of the slowest 1% of the frames; it needs 100"),
            ("p95", time(stats.p95_ns), "95% of the frames took no longer"),
            ("0.1% low", rate(stats.low_01_percent_fps), "The FPS of the slowest 0.1% of the frames; it needs 1,000"),
            ("p99", time(stats.p99_ns), "99% of the frames took no longer"),
            ("Over budget", units::count(stats.over_budget), "Frames that missed a refresh at the budget's rate; jitter does not count"),
            ("Max", time(stats.max_ns), "The longest frame"),
            ("CPU busy", time(self.typical.cpu_busy_ns), "The mean time that a frame's thread was not waiting"),
            ("Latency", time(self.typical.latency_ns), "The mean time from a frame's first submit until the GPU was done"),
            ("GPU busy", time(self.typical.gpu_busy_ns), "The mean time that the GPU ran a frame's command buffers"),
        ];
        ui.spacing_mut().interact_size.y = 14.0;
        let grid = egui::Grid::new("frame statistics").spacing([8.0, 1.5]);
        grid.min_col_width(50.0).show(ui, |ui| {
            for row in cells.chunks(2) {
                for (name, value, meaning) in row {
                    let name = ui.label(RichText::new(*name).size(11.5).weak());
                    let name = name.on_hover_text(*meaning);
                    let value = RichText::new(value).size(11.5).color(theme::STRONG);
                    ui.label(value).labelled_by(name.id);
                }
                ui.end_row();
            }
        });
    }

    /// A click on a bin goes to the next of its frames among those of `run`.
    pub(super) fn histogram_ui(
        &self,
        ui: &Ui,
        area: Rect,
        (context, set): (&ViewContext<'_>, &FrameSet),
        run: Range<usize>,
    ) {
        let clicked = histogram::ui(
            ui,
            area,
            &self.histogram,
            "frame",
            Some((context.budget, &self.grades)),
        );
        if let Some(durations) = clicked {
            let selected = context.selection.frame.as_ref().map(|frame| frame.index);
            let mut frames = run.filter(|&index| durations.contains(&set.duration(index)));
            let later = frames.clone().find(|&index| Some(index) > selected);
            context.request_all(later.or_else(|| frames.next()).map(ViewAction::GoToFrame));
        }
    }
}

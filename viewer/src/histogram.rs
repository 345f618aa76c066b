//! A histogram of durations.

use std::ops::Range;

use egui::{Align2, Rect, Role, Sense, Ui, WidgetInfo, pos2};
use orbit_analysis::stats::Histogram;

use crate::canvas::Canvas;
use crate::frames::FrameGrade;
use crate::{theme, units, widgets};

pub(crate) const BINS: usize = 56;

/// Fills `area` with counts of `noun`s. For frames, `budget` is the budget and each bin's grade.
/// Returns the durations of the bin that was clicked.
pub(crate) fn ui(
    ui: &Ui,
    area: Rect,
    histogram: &Histogram,
    noun: &str,
    budget: Option<(u64, &[FrameGrade])>,
) -> Option<Range<u64>> {
    let Histogram {
        start,
        width,
        counts,
    } = histogram;
    let rect = area.with_max_y(area.bottom() - 14.0);
    let mut canvas = Canvas::new(ui.painter(), area);
    canvas.fill_rect(rect, theme::CANVAS);
    let most = *counts.iter().max()?;
    let response = ui.interact(rect, egui::Id::unique(("histogram", noun)), Sense::CLICK);
    response
        .widget_info(|| WidgetInfo::labeled(Role::Canvas, true, format!("Histogram of {noun}s")));
    let edge = |bin: usize| start.saturating_add(width.saturating_mul(bin as u64));
    let step = rect.width() / counts.len() as f32;
    let bin_at = |at: egui::Pos2| (((at.x - rect.left()) / step) as usize).min(counts.len() - 1);
    let hovered = response.hover_pos().map(bin_at);
    for (bin, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
        // A logarithmic height keeps a single slow frame visible beside thousands of others.
        let share = (count as f32).ln_1p() / (most as f32).ln_1p();
        let left = rect.left() + step * bin as f32;
        let fill = budget
            .map_or(FrameGrade::Good, |(_, grades)| grades[bin])
            .color();
        let fill = if hovered == Some(bin) {
            theme::lighter(fill)
        } else {
            fill
        };
        let y = rect.bottom() - (rect.height() - 4.0) * share..=rect.bottom();
        canvas.fill(left..=left + step - canvas.pixel(), y, fill);
    }
    let (least, greatest) = (edge(0), edge(counts.len()));
    if let Some((budget, _)) = budget.filter(|(budget, _)| (least..greatest).contains(budget)) {
        let x = rect.left() + step * (budget - least) as f32 / *width as f32;
        for dash in (0..rect.height() as usize)
            .step_by(6)
            .map(|y| rect.top() + y as f32)
        {
            canvas.column(x, dash..=dash + 3.0, theme::STRONG.gamma_multiply(0.8));
        }
    }
    for (x, anchor, time) in [
        (area.left(), Align2::LEFT_BOTTOM, least),
        (area.right(), Align2::RIGHT_BOTTOM, greatest),
    ] {
        canvas.note(
            pos2(x, area.bottom()),
            anchor,
            units::round_duration(time),
            theme::WEAK,
        );
    }

    let bin = hovered?;
    let durations = edge(bin)..edge(bin + 1);
    widgets::pointer_tooltip(&response, |ui| {
        let [from, to] = [durations.start, durations.end].map(units::round_duration);
        widgets::section(ui, &units::counted(counts[bin], noun));
        ui.label(format!("from {from} to {to}"));
        ui.weak("Heights are logarithmic.");
    });
    response.clicked().then_some(durations)
}

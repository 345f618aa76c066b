//! The time axis.

use egui::{Align2, Rangef, pos2};

use crate::canvas::Canvas;
use crate::viewport::Scale;
use crate::{theme, units};

/// The least distance between labelled ticks, in points.
const LABEL_SPACING: f64 = 100.0;
const SECOND: u64 = 1_000_000_000;

/// The time between labelled ticks, and the number of parts that small ticks divide it into.
fn step(scale: &Scale) -> (u64, u64) {
    let least = scale.ns_per_point * LABEL_SPACING;
    let step = if least <= 10.0 * SECOND as f64 {
        units::round_step(least)
    } else if least <= 30.0 * SECOND as f64 {
        30 * SECOND
    } else {
        units::round_step(least / (60 * SECOND) as f64) * 60 * SECOND
    };
    let is_two = step == 2 * 10u64.pow(step.ilog10());
    (step, if is_two { 4 } else { 5 })
}

/// The multiples of `step` after the capture's start that are in view, and the one before them.
fn ticks(scale: &Scale, step: u64) -> impl Iterator<Item = u64> + use<> {
    let visible = scale.visible();
    let index = |time: u64| time.saturating_sub(scale.origin) / step;
    (index(visible.start)..=index(visible.end)).map(move |index| index * step)
}

/// Draws the ticks and their labels into the band `y`.
pub(super) fn paint(canvas: &mut Canvas, scale: &Scale, y: Rangef) {
    let (step, parts) = step(scale);
    for tick in ticks(scale, step) {
        let x = scale.x_of(scale.origin.saturating_add(tick));
        canvas.column(x, y.min + 6.0..=y.max, theme::GREY);
        let width = (step as f64 / scale.ns_per_point) as f32;
        for part in 1..parts {
            let x = x + width * part as f32 / parts as f32;
            canvas.column(x, y.max - 4.0..=y.max, theme::GREY);
        }
        let label = units::moment(tick, step);
        canvas.note(
            pos2(x + 5.0, y.min + 5.0),
            Align2::LEFT_TOP,
            label,
            theme::WEAK,
        );
    }
}

/// Continues the labelled ticks down through `y`.
pub(super) fn paint_grid(canvas: &mut Canvas, scale: &Scale, y: Rangef) {
    for tick in ticks(scale, step(scale).0) {
        canvas.column(
            scale.x_of(scale.origin.saturating_add(tick)),
            y,
            theme::GRID,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::viewport::Viewport;

    #[test]
    fn labels_are_neither_crowded_nor_sparse_nor_alike_at_any_zoom() {
        let mut view = Viewport::new(77..77 + 5 * 3600 * SECOND);
        for _ in 0..70 {
            let scale = view.scale(Rangef::new(0.0, 1000.0));
            let step = step(&scale).0;
            let mut labels: Vec<_> = ticks(&scale, step)
                .map(|t| units::moment(t, step))
                .collect();
            let count = labels.len();
            labels.dedup();
            assert!((3..=12).contains(&count), "{labels:?}");
            assert_eq!(labels.len(), count, "{labels:?}");
            view.zoom(1.5, 0.6);
        }
    }
}

//! Graphs of values over time.

use egui::{Align2, Color32, Rangef, pos2};
use orbit_capture::{ALL_TIME, Capture, Counter, Lane, Track, TrackId, TrackKind, Value};

use super::pass::{Hover, Pass};
use crate::{details, theme};

const SERIES_COLORS: [Color32; 6] = [
    theme::ACCENT,
    theme::WARNING,
    theme::GREEN,
    theme::PURPLE,
    theme::HIGHLIGHT,
    theme::WEAK,
];

/// Counters that share an axis.
pub(super) struct Graph {
    /// With the part of each name that follows the group's.
    series: Vec<(TrackId, String)>,
    /// The axis runs from zero, or from a lower value, to the greatest value of the capture.
    low: f64,
    high: f64,
    in_bytes: bool,
}

fn value(lane: &Lane, row: usize) -> f64 {
    lane.get::<Counter>(row).value.as_f64()
}

impl Graph {
    pub(super) fn new(capture: &Capture, tracks: &[&Track]) -> Self {
        let (mut low, mut high) = (0.0, 0.0);
        let whole = capture.range();
        for lane in tracks.iter().flat_map(|track| track.lanes()) {
            // Several buckets, so that an infinite value hides only its neighbours from the axis.
            lane.summarize(&ALL_TIME, (whole.end - whole.start) / 32, |bucket| {
                let extremes = [bucket.peak, bucket.trough].map(|row| value(lane, row));
                for value in extremes.into_iter().filter(|value| value.is_finite()) {
                    (low, high) = (value.min(low), value.max(high));
                }
            });
        }
        let series = tracks.iter().map(|track| {
            let name = capture.text(track.info().name);
            (track.id(), name.rsplit('/').next().unwrap_or(name).into())
        });
        Self {
            series: series.collect(),
            low,
            high: if high > low { high } else { low + 1.0 },
            in_bytes: (tracks.iter()).all(|track| track.kind() == TrackKind::ByteCounter),
        }
    }

    pub(super) fn paint(&self, pass: &mut Pass<'_>, y: Rangef) {
        let capture = pass.scene.capture;
        let colored = || self.series.iter().zip(SERIES_COLORS.into_iter().cycle());
        for ((track, _), color) in colored() {
            for lane in capture.track(*track).lanes() {
                self.paint_steps(pass, lane, y, color);
            }
        }
        if y.span() > 30.0 {
            let top = details::value(Value::Float(self.high), self.in_bytes);
            let corner = pos2(pass.scale.x.min + 4.0, y.min);
            let mut next = pass
                .canvas
                .badge(corner, Align2::LEFT_TOP, top, theme::PANEL);
            for ((_, name), color) in colored().filter(|_| self.series.len() > 1) {
                let at = next.right_center() + egui::vec2(10.0, 0.0);
                next = pass.canvas.note(at, Align2::LEFT_CENTER, name, color);
            }
        }
        if let Some(x) = pass.pointer_in(y) {
            let time = pass.scale.time_at(x);
            let readings = colored().filter_map(|((track, name), color)| {
                let counter = capture.track(*track).last_until::<Counter>(time)?;
                Some((
                    color,
                    name.clone(),
                    details::value(counter.value, self.in_bytes),
                ))
            });
            let readings: Vec<_> = readings.collect();
            if !readings.is_empty() && capture.range().contains(&time) {
                pass.hover = Some(Hover::Readings(readings));
            }
        }
    }

    /// A value holds until the next, so the line is made of steps.
    fn paint_steps(&self, pass: &mut Pass<'_>, lane: &Lane, y: Rangef, color: Color32) {
        let (scale, canvas) = (pass.scale, &mut pass.canvas);
        let y_of = |row| {
            let share = (value(lane, row) - self.low) / (self.high - self.low);
            y.max - 1.0 - (y.span() - 2.0) * share.clamp(0.0, 1.0) as f32
        };
        let shade = color.gamma_multiply(0.22 / self.series.len() as f32);
        let hold = |canvas: &mut crate::canvas::Canvas, (from, level): (f32, f32), to: f32| {
            if !level.is_nan() && to > from {
                canvas.fill(from..=to, level..=y.max, shade);
                canvas.row(from..=to, level, color);
            }
        };
        let before = lane.first_from(pass.visible.start).checked_sub(1);
        let mut held = (scale.x.min, before.map_or(f32::NAN, y_of));
        lane.summarize(&pass.visible, pass.resolution, |bucket| {
            let x = scale.x_of(bucket.start).round();
            let (top, bottom) = (y_of(bucket.peak), y_of(bucket.trough));
            if top == held.1 && bottom == held.1 {
                return;
            }
            hold(canvas, held, x);
            let (top, bottom) = (top.min(held.1), bottom.max(held.1));
            if top <= bottom {
                canvas.column(x, top..=bottom + canvas.hairline(), color);
            }
            held = (x, y_of(bucket.rows.end - 1));
        });
        hold(canvas, held, scale.x_of(pass.scene.capture.range().end));
    }
}

//! Graphs of values over time.

use egui::{Align2, Color32, Rangef, pos2, vec2};
use orbit_capture::{ALL_TIME, Capture, Counter, Lane, Track, TrackId, TrackKind, Value};

use super::pass::{Hover, PaintPass};
use crate::{details, theme, units, widgets};

const SERIES_COLORS: [Color32; 6] = [
    theme::ACCENT,
    theme::WARNING,
    theme::GREEN,
    theme::PURPLE,
    theme::HIGHLIGHT,
    theme::WEAK,
];

/// A legend or a tooltip names no more series than this.
const MOST_NAMED: usize = 24;

struct CounterSeries {
    track: TrackId,
    /// The part of its name that follows the group's.
    name: String,
    color: Color32,
}

impl CounterSeries {
    /// Whether the others of its graph add up to it.
    fn is_sum(&self) -> bool {
        matches!(self.name.as_str(), "total" | "limit")
    }
}

/// Counters that share an axis. Amounts of memory that come with their sum are stacked.
pub(super) struct CounterGraph {
    series: Vec<CounterSeries>,
    /// The axis runs from zero, or from a lower value, to the greatest value of the capture.
    low: f64,
    high: f64,
    in_bytes: bool,
    /// Its values only count up, so their rate is drawn instead.
    is_cumulative: bool,
}

fn value(lane: &Lane, row: usize) -> f64 {
    lane.get::<Counter>(row).value.as_f64()
}

impl CounterGraph {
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
        let colors = SERIES_COLORS.into_iter().cycle();
        let series = tracks.iter().zip(colors).map(|(track, color)| {
            let name = capture.name(track.info().name);
            CounterSeries {
                track: track.id(),
                name: name.text.rsplit('/').next().unwrap_or_default().into(),
                color: match name.color {
                    Some(_) => theme::lighter(theme::name_fill(name)),
                    None if name.text.ends_with("/unused") => theme::GREY,
                    None => color,
                },
            }
        });
        Self {
            series: series.collect(),
            is_cumulative: tracks
                .iter()
                .all(|track| capture.text(track.info().name).contains(" page faults/")),
            low,
            high: if high > low { high } else { low + 1.0 },
            in_bytes: (tracks.iter()).all(|track| track.kind() == TrackKind::ByteCounter),
        }
    }

    pub(super) fn paint(&self, pass: &mut PaintPass<'_>, y: Rangef) {
        let capture = pass.context.capture;
        let high = match self.is_cumulative {
            true => format!(
                "{}/s",
                units::count(self.paint_rates(pass, y).round() as u64)
            ),
            false => {
                self.paint_values(pass, y);
                details::value(Value::Float(self.high), self.in_bytes)
            }
        };
        if y.span() > 30.0 {
            self.paint_legend(pass, &high, y.min + 2.0);
        }
        if let Some(x) = pass.pointer_in(y) {
            let time = pass.scale.time_at(x);
            let readings = self.series.iter().filter_map(|series| {
                let counter = capture.track(series.track).last_until::<Counter>(time)?;
                let so_far = if self.is_cumulative { " so far" } else { "" };
                let value = details::value(counter.value, self.in_bytes) + so_far;
                Some((series.color, widgets::shortened(&series.name, 60), value))
            });
            let readings: Vec<_> = readings.take(MOST_NAMED).collect();
            if !readings.is_empty() && capture.range().contains(&time) {
                pass.hover = Some(Hover::Readings(readings));
            }
        }
    }

    fn paint_values(&self, pass: &mut PaintPass<'_>, y: Rangef) {
        let is_stacked = self.in_bytes && self.series.iter().any(CounterSeries::is_sum);
        if is_stacked {
            self.paint_stack(pass, y);
        }
        for series in self
            .series
            .iter()
            .filter(|series| !is_stacked || series.is_sum())
        {
            for lane in pass.context.capture.track(series.track).lanes() {
                self.paint_steps(pass, lane, y, series.color);
            }
        }
    }

    /// Draws each count's growth per second, with smaller ones in front. Returns the greatest in
    /// view, which fills the row.
    fn paint_rates(&self, pass: &mut PaintPass<'_>, y: Rangef) -> f64 {
        let mut bars = Vec::new();
        for series in &self.series {
            for lane in pass.context.capture.track(series.track).lanes() {
                // The reading after the view says what happened at its end.
                let next = lane.first_from(pass.visible.end).min(lane.len() - 1);
                let range = pass.visible.start..lane.start(next).saturating_add(1);
                lane.summarize(&range, pass.resolution, |bucket| {
                    let (from, to) = (bucket.rows.start.saturating_sub(1), bucket.rows.end - 1);
                    let time = lane.start(from)..lane.start(to);
                    let rate = (value(lane, to) - value(lane, from)) * 1e9
                        / (time.end - time.start) as f64;
                    if rate > 0.0 && rate.is_finite() {
                        bars.push((rate, pass.scale.x_range(&time), series.color));
                    }
                });
            }
        }
        bars.sort_by(|a, b| b.0.total_cmp(&a.0));
        let high = bars.first().map_or(0.0, |bar| bar.0);
        for (rate, x, color) in bars {
            let top = y.max - y.span() * (rate / high) as f32;
            pass.canvas
                .fill(x, top..=y.max, color.lerp_to_gamma(theme::CANVAS, 0.3));
        }
        high
    }

    fn paint_legend(&self, pass: &PaintPass<'_>, high: &str, top: f32) {
        let (plate, high) = (theme::PANEL.gamma_multiply(0.9), format!("max {high}"));
        let corner = pos2(pass.scale.x.min + 4.0, top);
        let mut last = pass.canvas.badge(corner, Align2::LEFT_TOP, high, plate);
        for series in self
            .series
            .iter()
            .take(MOST_NAMED)
            .filter(|_| self.series.len() > 1)
        {
            let text = format!("    {}", widgets::shortened(&series.name, 24));
            let at = last.right_top() + vec2(2.0, 0.0);
            if at.x > pass.scale.x.max - 120.0 {
                break;
            }
            last = pass.canvas.badge(at, Align2::LEFT_TOP, text, plate);
            (pass.canvas).circle_filled(last.left_center() + vec2(9.0, 0.0), 3.5, series.color);
        }
    }

    /// Where readings share a pixel, the one at which the first series peaked is drawn.
    fn paint_stack(&self, pass: &mut PaintPass<'_>, y: Rangef) {
        let capture = pass.context.capture;
        let parts = self.series.iter().filter(|series| !series.is_sum());
        let lane_of = |series: &CounterSeries| {
            Some((
                &**capture.track(series.track).lanes().first()?,
                series.color,
            ))
        };
        let parts: Vec<(&Lane, Color32)> = parts.filter_map(lane_of).collect();
        let Some(&(first, _)) = parts.first() else {
            return;
        };
        let mut readings = vec![(pass.visible.start, pass.visible.start)];
        first.summarize(&pass.visible, pass.resolution, |bucket| {
            readings.push((bucket.start, first.start(bucket.peak)));
        });
        let ends = readings[1..]
            .iter()
            .map(|next| next.0)
            .chain([capture.range().end]);
        for (&(start, time), end) in readings
            .iter()
            .zip(ends)
            .filter(|((start, _), end)| start < end)
        {
            let (x, mut floor) = (pass.scale.x_range(&(start..end)), y.max);
            for &(lane, color) in &parts {
                let row = lane.first_from(time.saturating_add(1)).checked_sub(1);
                let share = row.map_or(0.0, |row| value(lane, row) / self.high);
                let height = ((y.span() - 1.0) * share as f32).min(floor - y.min);
                if height > 0.0 {
                    (pass.canvas).fill(
                        x,
                        floor - height..=floor,
                        color.lerp_to_gamma(theme::CANVAS, 0.45),
                    );
                    floor -= height;
                }
            }
        }
    }

    /// A value holds until the next, so the line is made of steps.
    fn paint_steps(&self, pass: &mut PaintPass<'_>, lane: &Lane, y: Rangef, color: Color32) {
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
        hold(canvas, held, scale.x_of(pass.context.capture.range().end));
    }
}

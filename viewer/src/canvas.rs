//! Fast, sharp drawing of many rectangles and their labels.

use std::ops::Deref;

use egui::layers::ShapeIdx;
use egui::{Align2, Color32, Mesh, Painter, Pos2, Rangef, Rect, Shape, pos2, vec2};

use crate::{theme, units, widgets};

/// No letter of [`theme::small`] is narrower than this, in points.
const NARROWEST_LETTER: f32 = 2.5;
const USUAL_LETTER: f32 = 6.0;
/// Labels are cut to this many characters before layout, however wide their box.
const LONGEST_LABEL: usize = 200;

/// A painter that gathers rectangles, snapped to whole pixels, into one mesh. The mesh lies below
/// everything else that is drawn through the canvas.
pub(crate) struct Canvas {
    painter: Painter,
    mesh: Mesh,
    slot: ShapeIdx,
    pixels_per_point: f32,
}

impl Canvas {
    pub(crate) fn new(painter: &Painter, clip: Rect) -> Self {
        let painter = painter.with_clip_rect(clip);
        Self {
            slot: painter.add(Shape::Noop),
            pixels_per_point: painter.pixels_per_point(),
            mesh: Mesh::default(),
            painter,
        }
    }

    /// The size of a physical pixel, in points.
    pub(crate) fn pixel(&self) -> f32 {
        1.0 / self.pixels_per_point
    }

    /// The thickness of a thin line: a point, in whole pixels.
    pub(crate) fn hairline(&self) -> f32 {
        self.pixels_per_point.floor().max(1.0) / self.pixels_per_point
    }

    /// `range` on pixel boundaries, at least one pixel long.
    fn snap(&self, range: Rangef) -> Rangef {
        // `f32::round` is a library call on x86-64, and this runs for every rectangle.
        let whole = |points: f32| (points * self.pixels_per_point + 0.5) as i32 as f32;
        let min = whole(range.min);
        let max = whole(range.max).max(min + 1.0);
        Rangef::new(min / self.pixels_per_point, max / self.pixels_per_point)
    }

    /// Fills a rectangle of at least one pixel.
    pub(crate) fn fill(&mut self, x: impl Into<Rangef>, y: impl Into<Rangef>, color: Color32) {
        let (rect, clip) = (
            Rect::from_x_y_ranges(x, y),
            self.painter.clip_rect().expand(1.0),
        );
        if rect.intersects(clip) {
            let rect = rect.intersect(clip);
            let rect = Rect::from_x_y_ranges(self.snap(rect.x_range()), self.snap(rect.y_range()));
            self.mesh.add_colored_rect(rect, color);
        }
    }

    pub(crate) fn fill_rect(&mut self, rect: Rect, color: Color32) {
        self.fill(rect.x_range(), rect.y_range(), color);
    }

    pub(crate) fn column(&mut self, x: f32, y: impl Into<Rangef>, color: Color32) {
        self.fill(x..=x + self.hairline(), y, color);
    }

    pub(crate) fn row(&mut self, x: impl Into<Rangef>, y: f32, color: Color32) {
        self.fill(x, y..=y + self.hairline(), color);
    }

    /// Draws a line of `width` just inside `rect`.
    pub(crate) fn outline(&mut self, rect: Rect, width: f32, color: Color32) {
        let (x, y) = (self.snap(rect.x_range()), self.snap(rect.y_range()));
        let width = (width * self.pixels_per_point).floor().max(1.0) / self.pixels_per_point;
        self.fill(x, y.min..=y.min + width, color);
        self.fill(x, y.max - width..=y.max, color);
        self.fill(x.min..=x.min + width, y, color);
        self.fill(x.max - width..=x.max, y, color);
    }

    /// Writes `name` into the visible part of `rect`, and `detail` after it if both fit.
    pub(crate) fn label(
        &self,
        rect: Rect,
        name: &str,
        detail: impl FnOnce() -> String,
        color: Color32,
    ) {
        let clip = self.painter.clip_rect();
        let x = rect.x_range().intersection(clip.x_range()).shrink(3.0);
        if x.span() < 18.0 {
            return;
        }
        let is_tight = x.span() < name.len() as f32 * USUAL_LETTER;
        let name = if is_tight { essence(name) } else { name };
        // The length is cut in coarse steps, so that while zooming the laid-out text can be reused.
        let most = ((x.span() / NARROWEST_LETTER) as usize).next_power_of_two();
        let name = widgets::shortened(name, most.min(LONGEST_LABEL));
        let painter = self
            .painter
            .with_clip_rect(Rect::from_x_y_ranges(x, clip.y_range()));
        let galley = painter.layout_no_wrap(name, theme::small(), color);
        let at = pos2(x.min, rect.center().y - galley.size().y / 2.0);
        let used = galley.size().x + 7.0;
        painter.galley(at, galley, color);
        if x.span() - used > 52.0 {
            let color = color.gamma_multiply(0.75);
            let galley = painter.layout_no_wrap(detail(), theme::small(), color);
            painter.galley(at + vec2(used, 0.0), galley, color);
        }
    }

    pub(crate) fn note(
        &self,
        at: Pos2,
        anchor: Align2,
        text: impl ToString,
        color: Color32,
    ) -> Rect {
        self.painter.text(at, anchor, text, theme::small(), color)
    }

    /// Writes `text` on a rounded plate, moved sideways if need be to stay in view.
    pub(crate) fn badge(&self, at: Pos2, anchor: Align2, text: String, fill: Color32) -> Rect {
        let color = theme::text_on(fill);
        let galley = self.painter.layout_no_wrap(text, theme::small(), color);
        let padding = vec2(5.0, 1.0);
        let plate = anchor.anchor_size(at, galley.size() + 2.0 * padding);
        let clip = self.painter.clip_rect();
        let shift = (clip.left() - plate.left()).max(0.0) + (clip.right() - plate.right()).min(0.0);
        let plate = plate.translate(vec2(shift, 0.0));
        self.painter.rect_filled(plate, 3.0, fill);
        self.painter.galley(plate.min + padding, galley, color);
        plate
    }

    /// Writes the durations of bars that were cut off beside their right edges, the longest first,
    /// where there is room.
    pub(crate) fn label_outliers(&self, mut outliers: Vec<(u64, f32)>, top: f32) {
        outliers.sort_by_key(|(duration, _)| std::cmp::Reverse(*duration));
        let mut taken: Vec<f32> = Vec::new();
        for (duration, x) in outliers.into_iter().take(8) {
            if self.clip_rect().x_range().contains(x)
                && taken.iter().all(|other| (x - other).abs() > 64.0)
            {
                let (at, text) = (pos2(x + 1.0, top), units::duration(duration));
                self.badge(
                    at,
                    Align2::LEFT_TOP,
                    text,
                    theme::PANEL.gamma_multiply(0.85),
                );
                taken.push(x);
            }
        }
    }

    /// Draws a curved arrow that leaves and arrives vertically.
    pub(crate) fn link(&self, from: Pos2, to: Pos2, color: Color32) {
        let sign = if to.y < from.y { -1.0 } else { 1.0 };
        let bend = vec2(0.0, sign * ((to.y - from.y).abs() * 0.5).clamp(8.0, 60.0));
        let neck = to - vec2(0.0, sign * 6.0);
        self.painter
            .add(egui::epaint::CubicBezierShape::from_points_stroke(
                [from, from + bend, neck - bend, neck],
                false,
                Color32::TRANSPARENT,
                (1.5, color),
            ));
        self.painter.circle_filled(from, 2.5, color);
        let wing = vec2(sign * 3.5, 0.0);
        let head = vec![to, neck - wing, neck + wing];
        self.painter
            .add(Shape::convex_polygon(head, color, egui::Stroke::NONE));
    }
}

/// What tells a function from its neighbours: its name without parameters, scope or API prefix.
fn essence(name: &str) -> &str {
    let name = name.strip_prefix("(anonymous namespace)::").unwrap_or(name);
    let head = name
        .split(['(', '<'])
        .next()
        .filter(|head| !head.is_empty());
    let own = head
        .and_then(|head| head.rsplit("::").find(|part| !part.is_empty()))
        .unwrap_or(name);
    let prefixes = ["vkQueue", "vk"].into_iter();
    let mut rests = prefixes.filter_map(|prefix| own.strip_prefix(prefix));
    rests
        .find(|rest| rest.starts_with(char::is_uppercase))
        .unwrap_or(own)
}

impl Deref for Canvas {
    type Target = Painter;

    fn deref(&self) -> &Painter {
        &self.painter
    }
}

impl Drop for Canvas {
    fn drop(&mut self) {
        self.painter.set(self.slot, std::mem::take(&mut self.mesh));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tight_labels_keep_what_tells_them_apart() {
        let names = [
            "game::World::step<float>(a::B)",
            "vkQueueSubmit2",
            "vkcube",
            "<T as Draw>::run",
        ];
        assert_eq!(
            names.map(essence),
            ["step", "Submit2", "vkcube", "<T as Draw>::run"]
        );
    }
}

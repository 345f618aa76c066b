//! Vertical scrolling of a band of tracks.

use egui::{Id, Rangef, Rect, Sense, Ui};

use crate::theme;

const WIDTH: f32 = 10.0;

#[derive(Default)]
pub(super) struct Scroll {
    /// How much lies above the band, in points.
    pub(super) offset: f32,
    /// How much does not fit in it.
    excess: f32,
}

impl Scroll {
    pub(super) fn can_move(&self) -> bool {
        self.excess > 0.0
    }

    /// Takes the heights of the content and of the band.
    pub(super) fn fit(&mut self, content: f32, band: f32) {
        self.excess = (content - band).max(0.0);
        self.offset = self.offset.clamp(0.0, self.excess);
    }

    /// Scrolls just enough to show `y`, a range of the content, or else its top.
    pub(super) fn reveal(&mut self, y: Rangef, band: f32) {
        let offset = self.offset.max(y.max + 30.0 - band).min(y.min - 30.0);
        self.offset = offset.clamp(0.0, self.excess);
    }

    /// Shows a scroll bar at the right edge of `band`, if it is needed.
    pub(super) fn bar(&mut self, ui: &Ui, id: Id, band: Rect) {
        if !self.can_move() || band.height() < 30.0 {
            return;
        }
        let rail = band.with_min_x(band.right() - WIDTH);
        let response = ui.interact(rail, id, Sense::CLICK | Sense::DRAG);
        let length = (rail.height().powi(2) / (rail.height() + self.excess)).max(24.0);
        let travel = (rail.height() - length).max(0.1);
        if response.dragged() {
            self.offset += response.drag_delta().y / travel * self.excess;
        } else if let Some(at) = response
            .interact_pointer_pos()
            .filter(|_| response.clicked())
        {
            self.offset = (at.y - rail.top() - length / 2.0) / travel * self.excess;
        }
        self.offset = self.offset.clamp(0.0, self.excess);
        let top = rail.top() + travel * self.offset / self.excess;
        let (inset, color) = match response.hovered() || response.dragged() {
            true => (1.0, theme::WEAK),
            false => (2.5, theme::GREY),
        };
        let thumb = Rect::from_x_y_ranges(rail.x_range(), top..=top + length).shrink(inset);
        ui.painter().rect_filled(thumb, 4.0, color);
    }
}

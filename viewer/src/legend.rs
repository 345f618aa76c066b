//! The markers of causes, and the list of what each colour means.

use std::collections::BTreeSet;

use egui::{Color32, Painter, Pos2, RichText, Sense, Shape, Ui, vec2};
use orbit_analysis::explain::CauseKind;
use orbit_capture::State;

use crate::{theme, widgets};

/// Half the width of a marker, in points.
pub(crate) const MARKER: f32 = 5.0;

pub(crate) fn paint_marker(painter: &Painter, centre: Pos2, kind: CauseKind) {
    let corners = kind
        .shape()
        .iter()
        .map(|&[x, y]| centre + vec2(x, y) * MARKER);
    let color = theme::cause_fill(kind);
    painter.add(match kind.is_hollow() {
        true => Shape::closed_line(corners.collect(), egui::Stroke::new(1.5, color)),
        false => Shape::convex_polygon(corners.collect(), color, egui::Stroke::NONE),
    });
}

/// A kind's marker and its name.
pub(crate) fn kind_ui(ui: &mut Ui, kind: CauseKind) {
    let text = ui
        .painter()
        .layout_no_wrap(kind.label().into(), theme::small(), theme::TEXT);
    let (rect, response) = ui.allocate_exact_size(vec2(text.size().x + 15.0, 16.0), Sense::hover());
    response.widget_info(|| egui::WidgetInfo::labeled(egui::Role::Label, true, kind.label()));
    paint_marker(ui.painter(), rect.left_center() + vec2(MARKER, 0.0), kind);
    ui.painter().galley(
        rect.left_center() + vec2(15.0, -text.size().y / 2.0),
        text,
        theme::TEXT,
    );
}

/// The colour of the part of a frame's bar in which its thread waited.
pub(crate) fn waiting(fill: Color32) -> Color32 {
    fill.lerp_to_gamma(theme::CANVAS, 0.45)
}

/// `kinds` are those of the capture's hitches.
pub(crate) fn ui(ui: &mut Ui, kinds: &BTreeSet<CauseKind>) {
    ui.spacing_mut().interact_size.y = 16.0;
    ui.horizontal_top(|ui| {
        ui.vertical(|ui| {
            widgets::section(ui, "Frames");
            for (color, meaning) in [
                (theme::FRAME, "its thread was busy"),
                (waiting(theme::FRAME), "its thread waited"),
                (theme::GPU, "the GPU was busy this long"),
                (theme::SLOW_FRAME, "over budget"),
                (theme::TROUBLE, "events were lost"),
            ] {
                widgets::legend(ui, color, meaning);
            }
        });
        ui.vertical(|ui| {
            widgets::section(ui, "Threads");
            use State::*;
            for state in [
                Running,
                Runnable,
                Sleeping,
                Uninterruptible,
                Stopped,
                Traced,
            ] {
                widgets::legend(ui, theme::state_fill(state), state.label());
            }
        });
        ui.vertical(|ui| {
            widgets::section(ui, "Hitches, by cause");
            kinds.iter().for_each(|kind| kind_ui(ui, *kind));
            kinds
                .is_empty()
                .then(|| ui.label(RichText::new("none").small().weak()));
        });
    });
}

//! Draws the causes of a frame or an episode, with links to the source and the remedy.

use egui::{Label, RichText, Sense, Ui};
use orbit_analysis::explain::{Cause, CauseKind};
use orbit_analysis::own_code::SourcePlace;
use orbit_analysis::samples::StackLabel;
use orbit_capture::TimeRange;

use crate::context::ViewContext;
use crate::hitches::CausePlaces;
use crate::selection::{CriticalPath, ViewAction};
use crate::{functions, legend, theme, units, widgets};

/// The width of the column of durations and kinds.
const MARGIN: f32 = 138.0;
const LONGEST_TEXT: usize = 1000;

/// Text that may hold names from the game.
pub(super) fn text(text: &str) -> RichText {
    RichText::new(widgets::shortened(text, LONGEST_TEXT))
}

pub(super) fn remark(ui: &mut Ui, remark: &str) {
    ui.add(Label::new(text(remark).weak()).wrap());
}

/// Shows `contents` to the right of what `margin` shows or, in a narrow window, below it.
fn row(ui: &mut Ui, margin: impl FnOnce(&mut Ui), contents: impl FnOnce(&mut Ui)) {
    if ui.available_width() < 4.0 * MARGIN {
        ui.horizontal(margin);
        return contents(ui);
    }
    ui.horizontal_top(|ui| {
        ui.horizontal(|ui| {
            ui.set_min_width(MARGIN);
            margin(ui);
        });
        ui.vertical(contents);
    });
}

pub(super) fn timed_row(ui: &mut Ui, ns: u64, kind: CauseKind, contents: impl FnOnce(&mut Ui)) {
    let margin = |ui: &mut Ui| {
        ui.add_sized(
            [50.0, 16.0],
            Label::new(RichText::new(units::duration(ns)).color(theme::STRONG)),
        );
        legend::kind_ui(ui, kind);
    };
    row(ui, margin, contents);
}

pub(super) fn remedy_ui(ui: &mut Ui, remedy: &str) {
    let margin = |ui: &mut Ui| {
        widgets::section(ui, "Remedy");
    };
    row(ui, margin, |ui| {
        _ = ui.add(Label::new(text(remedy)).wrap().selectable(true))
    });
}

/// Such as `world.cc:12` or, where lines are not known, `World::step`.
fn place_ui(ui: &mut Ui, place: &SourcePlace, context: &ViewContext<'_>) {
    let name = match &place.line {
        Some((file, line)) => format!("{}:{line}", widgets::file_name(file)).into(),
        None => StackLabel::Function(place.function).short_name(context.capture),
    };
    let link = ui.link(text(&name).underline());
    functions::link_to(link.on_hover_text("Show the source"), place, context);
}

/// `range` is the time of the frame or the episode. The largest cause has its remedy beneath it.
pub(super) fn causes_ui(
    ui: &mut Ui,
    causes: &[Cause],
    places: &[CausePlaces],
    range: &TimeRange,
    context: &ViewContext<'_>,
) {
    for (index, ((cause, details), places)) in Cause::worth_showing(causes).zip(places).enumerate()
    {
        timed_row(ui, cause.excess_ns, cause.kind, |ui| {
            ui.horizontal_wrapped(|ui| {
                let color = if index == 0 {
                    theme::STRONG
                } else {
                    theme::TEXT
                };
                let verdict =
                    ui.add(Label::new(text(&cause.verdict()).color(color)).sense(Sense::CLICK));
                if index == 0 {
                    // A screen reader then says the verdict whenever another frame is selected.
                    ui.ctx().accesskit_node_builder(verdict.id, |node| {
                        node.set_live(egui::accesskit::Live::Polite)
                    });
                }
                if let Some(place) = &places.culprit {
                    functions::link_to(verdict, place, context);
                    place_ui(ui, place, context);
                }
                let path = CriticalPath::of(cause, range.clone());
                let is_drawn = context.path == Some(&path);
                if !is_drawn && !cause.evidence.is_empty() && ui.link("Show its path").clicked() {
                    context.request(ViewAction::ZoomTo(range.clone()));
                    context.request(ViewAction::ShowPath(path));
                }
            });
        });
        if index == 0 {
            remedy_ui(ui, &cause.remedy);
        }
        // The wait that is nearest to the culprit says most. A later cause mostly has the first one's chain.
        let is_news = !details.is_empty() && (index == 0 || cause.chain != causes[0].chain);
        for (link, place) in cause
            .chain
            .iter()
            .zip(&places.waits)
            .rev()
            .filter(|_| is_news)
        {
            row(
                ui,
                |_| {},
                |ui| {
                    ui.horizontal_wrapped(|ui| {
                        remark(ui, &link.summary);
                        place.as_ref().inspect(|place| place_ui(ui, place, context));
                    });
                },
            );
        }
    }
}

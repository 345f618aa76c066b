//! The Log tab: what is missing from the capture and why, and where it was recorded.

use egui::{Color32, Label, RichText, Ui};
use orbit_capture::{Level, Loss};

use super::tab::Tab;
use crate::context::ViewContext;
use crate::selection::ViewAction;
use crate::{details, theme, units, widgets};

/// Further losses are only counted.
const MOST_LOSSES: usize = 200;

pub(crate) const TITLE: &str = "Log";

pub(super) struct LogTab;

impl Tab for LogTab {
    fn title(&self) -> &'static str {
        TITLE
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let capture = context.capture;
        let is_at_rest = !context.workers.is_growing() && context.version > 0;
        egui::ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
            ui.style_mut().interaction.selectable_labels = true;
            ui.spacing_mut().interact_size.y = 16.0;
            ui.add_space(2.0);
            if is_at_rest && !capture.is_complete() {
                entry(ui, "Warning", theme::WARNING, "file", |ui| {
                    let text = "The capture was not closed cleanly, is damaged, or was not read to its end. All that is whole is shown.";
                    ui.add(Label::new(text).wrap());
                });
            }
            let warnings_first = [Level::Warning, Level::Info].into_iter().flat_map(|level| {
                let notices = capture.notices().iter();
                notices.filter(move |notice| notice.level == level)
            });
            for notice in warnings_first {
                let (kind, color) = match notice.level {
                    Level::Warning => ("Warning", theme::WARNING),
                    Level::Info => ("Note", theme::ACCENT),
                };
                entry(ui, kind, color, &notice.source, |ui| {
                    ui.add(Label::new(widgets::shortened(&notice.message, 2000)).wrap());
                });
            }
            for loss in capture.losses().iter().take(MOST_LOSSES) {
                loss_ui(ui, loss, context);
            }
            if let Some(more @ 1..) = capture.losses().len().checked_sub(MOST_LOSSES) {
                let more = units::counted(more as u64, "more loss");
                let lost = units::counted(capture.lost_events(), "event");
                ui.weak(format!("And {more}, which make {lost} lost in all."));
            }
            if capture.notices().is_empty() && capture.losses().is_empty() {
                ui.label("There are no notices, and no events were reported lost.");
            }
            ui.add_space(6.0);
            let facts = capture.facts().iter().take(100);
            let facts = facts.map(|(key, value)| (widgets::shortened(key, 40), widgets::shortened(value, 200)));
            let events = ("events".into(), units::count(capture.event_count() as u64));
            widgets::facts(ui, "capture", &Vec::from_iter(facts.chain([events])));
        });
    }
}

fn entry(ui: &mut Ui, kind: &str, color: Color32, source: &str, message: impl FnOnce(&mut Ui)) {
    ui.horizontal_top(|ui| {
        let source = RichText::new(widgets::shortened(source, 14)).weak();
        for (text, width) in [(RichText::new(kind).color(color), 56.0), (source, 76.0)] {
            ui.vertical(|ui| {
                ui.set_width(width);
                ui.add(Label::new(text).truncate());
            });
        }
        message(ui);
    });
}

fn loss_ui(ui: &mut Ui, loss: &Loss, context: &ViewContext<'_>) {
    let capture = context.capture;
    let (kind, color) = match loss.omitted {
        true => ("Omitted", theme::WEAK),
        false => ("Lost", theme::TROUBLE),
    };
    entry(ui, kind, color, loss.source.label(), |ui| {
        if ui.link(details::moment(capture, loss.start)).clicked() {
            context.request(ViewAction::ZoomTo(
                loss.start..loss.end.max(loss.start.saturating_add(1_000_000)),
            ));
        }
        let thread = loss
            .tid
            .map(|tid| format!(" of {}", details::thread_label(capture, tid)));
        let (events, thread) = (
            units::counted(loss.count, "event"),
            thread.unwrap_or_default(),
        );
        let text = format!("{events}{thread}: {}", loss.cause);
        ui.add(Label::new(widgets::shortened(&text, 2000)).wrap());
    });
}

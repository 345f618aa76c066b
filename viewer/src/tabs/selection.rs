//! The Selection tab: all that is known of the selected event or frame.

use egui::Ui;

use super::tab::Tab;
use crate::context::ViewContext;
use crate::{details, widgets};

pub(crate) const TITLE: &str = "Selection";

pub(super) struct SelectionTab;

impl Tab for SelectionTab {
    fn title(&self) -> &'static str {
        TITLE
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let (event, frame) = (&context.selection.event, &context.selection.frame);
        let description = match (event, frame) {
            (Some(picked), _) => details::of_event(context.capture, picked),
            (None, Some(frame)) => details::of_frame(context, frame),
            (None, None) => {
                let hint = "Click a frame or an event. Right-drag to measure. F1 lists the keys.";
                return widgets::empty_state(ui, "Nothing is selected", hint);
            }
        };
        egui::ScrollArea::both().auto_shrink(false).show(ui, |ui| {
            ui.style_mut().interaction.selectable_labels = true;
            ui.horizontal_wrapped(|ui| {
                description.title_ui(ui, 400);
                ui.add_space(12.0);
                match (event, frame) {
                    (Some(picked), _) => details::event_buttons(ui, context, picked),
                    (None, Some(frame)) => details::frame_buttons(ui, context, frame),
                    (None, None) => {}
                }
            });
            ui.horizontal_top(|ui| {
                ui.vertical(|ui| widgets::facts(ui, "facts", &description.facts));
                for (heading, sample) in &description.stacks {
                    ui.add_space(24.0);
                    ui.vertical(|ui| details::stack_ui(ui, context, heading, sample, 256));
                }
            });
        });
    }
}

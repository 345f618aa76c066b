//! The Selection tab: all that is known of the selected event or frame.

use egui::Ui;

use crate::scene::Scene;
use crate::selection::Action;
use crate::{details, widgets};

pub(super) fn ui(ui: &mut Ui, scene: &Scene<'_>, actions: &mut Vec<Action>) {
    let (event, frame) = (&scene.selection.event, &scene.selection.frame);
    let description = match (event, frame) {
        (Some(picked), _) => details::of_event(scene.capture, picked),
        (None, Some(frame)) => details::of_frame(scene, frame),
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
                (Some(picked), _) => details::event_buttons(ui, scene, picked, actions),
                (None, Some(frame)) => details::frame_buttons(ui, frame, actions),
                (None, None) => {}
            }
        });
        ui.horizontal_top(|ui| {
            ui.vertical(|ui| widgets::facts(ui, "facts", &description.facts));
            for (heading, sample) in &description.stacks {
                ui.add_space(24.0);
                ui.vertical(|ui| details::stack_ui(ui, scene.capture, heading, sample, 256));
            }
        });
    });
}

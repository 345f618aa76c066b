//! The form that launches a program.

use egui::{Button, Ui};

use super::choice::StartChoice;
use crate::app::target::TypedLaunch;
use crate::widgets;

/// Of its whole card.
pub(super) const HEIGHT: f32 = 110.0;
const BUTTON_WIDTH: f32 = 76.0;

pub(super) fn ui(ui: &mut Ui, typed: &mut TypedLaunch) -> Option<StartChoice> {
    let gap = ui.spacing().item_spacing.x;
    let width = ui.available_width() - BUTTON_WIDTH - gap;
    let mut is_asked = false;
    ui.horizontal(|ui| {
        let hint = "Command line to launch and record; it needs no install";
        is_asked |= widgets::submitted(&widgets::text_box(ui, &mut typed.command, hint, width));
        ui.add_enabled_ui(!typed.command.trim().is_empty(), |ui| {
            is_asked |= ui
                .add_sized([BUTTON_WIDTH, 22.0], Button::new("Launch"))
                .clicked();
        });
    });
    ui.horizontal(|ui| {
        for (text, hint) in [
            (&mut typed.directory, "Working folder"),
            (&mut typed.environment, "Environment, as NAME=value …"),
        ] {
            is_asked |= widgets::submitted(&widgets::text_box(ui, text, hint, (width - gap) / 2.0));
        }
    });
    (is_asked && !typed.command.trim().is_empty()).then(|| StartChoice::Launch(typed.clone()))
}

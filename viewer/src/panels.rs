//! The sizes that the user gave the window's panels.

use egui::Ui;
use serde::{Deserialize, Serialize};

/// In points. `None` leaves a size to the window's. It is stored, so a field keeps its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PanelSizes {
    pub(crate) frames: Option<f32>,
    pub(crate) tabs: Option<f32>,
    pub(crate) headers: Option<f32>,
    pub(crate) tabs_hidden: bool,
}

/// Tells a height that the user dragged from one that followed from the window's.
pub(crate) struct PanelHeight {
    pub(crate) chosen: Option<f32>,
    last: Option<f32>,
}

impl PanelHeight {
    pub(crate) fn new(chosen: Option<f32>) -> Self {
        Self { chosen, last: None }
    }

    /// Takes the height that the panel had in this pass.
    pub(crate) fn follow(&mut self, ui: &Ui, height: f32) {
        let has_changed = self.last.replace(height).is_some_and(|last| last != height);
        if has_changed
            && ui.input(|input| input.pointer.primary_down() || input.pointer.primary_released())
        {
            self.chosen = Some(height);
        }
    }
}

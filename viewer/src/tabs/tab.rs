//! What a tab has to provide.

use egui::Ui;

use crate::context::ViewContext;

/// One tab below the timeline. It is made anew for each capture.
pub(crate) trait Tab {
    fn title(&self) -> &'static str;

    /// Draws the tab. It runs only while the tab is in front.
    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>);
}

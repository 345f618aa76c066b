//! The Hitches tab: why the slow frames were slow, and what to do about it.

mod causes;
mod verdicts;

use egui::{RichText, Ui};

use self::verdicts::{groups_ui, overview_ui, verdict_ui};
use super::tab::Tab;
use crate::context::ViewContext;
use crate::table::halves;
use crate::{flame, functions, units, widgets};

pub(crate) const TITLE: &str = "Hitches";

/// In a narrower tab the verdict needs the room of the flame graph.
const WIDTH_FOR_FLAMES: f32 = 1500.0;

pub(super) struct HitchesTab;

impl Tab for HitchesTab {
    fn title(&self) -> &'static str {
        TITLE
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let Some(explained) = context.explained else {
            let (what, hint) = match context.frame_track() {
                None => (
                    "No frames",
                    "Without presents, right-click a call or a scope and add a frame track.",
                ),
                Some(_) if context.is_loading() => {
                    ("Hitches are explained once the capture has loaded", "")
                }
                Some(_) => ("Looking for hitches", ""),
            };
            return widgets::empty_state(ui, what, hint);
        };
        let is_wide = ui.available_width() >= WIDTH_FOR_FLAMES;
        let [mut left, mut right] = halves(ui, if is_wide { 0.3 } else { 0.38 });
        groups_ui(&mut left, &explained.explanation, context);
        let Some(verdict) = context.verdict else {
            return overview_ui(&mut right, explained, context);
        };
        if verdict.flames.is_empty() || !is_wide {
            return verdict_ui(&mut right, verdict, explained, context);
        }
        let [mut middle, mut right] = halves(&mut right, 0.62);
        verdict_ui(&mut middle, verdict, explained, context);
        right.label(
            RichText::new("Its samples, innermost first; red is more than in a typical frame")
                .small()
                .weak(),
        );
        let (response, hovered) =
            flame::graph_ui(&mut right, context.capture, &verdict.flames, |block| {
                let samples = units::counted(block.cost.samples, "sample");
                format!("{samples}; typical: {:.1}", verdict.typical[&block.key])
            });
        functions::graph_menu(&response, hovered.map(|block| block.label), context);
    }
}

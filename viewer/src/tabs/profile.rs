//! What the tabs about samples share: the profile of the selection, and what to do with a function.

use std::cell::RefCell;
use std::rc::Rc;

use egui::{Color32, Ui};
use orbit_analysis::samples::{Cost, Measure, Profile, StackLabel, failure_advice};
use orbit_capture::Capture;

use crate::context::ViewContext;
use crate::jobs::BackgroundJob;
use crate::{functions, theme, units, widgets};

const MEASURES: [(Measure, &str); 4] = [
    (Measure::Cpu, "CPU time"),
    (Measure::Waiting, "Waiting time"),
    (Measure::PageFaults, "Page faults"),
    (Measure::WakeUps, "Wake-ups"),
];

/// The tabs about samples show the same profile, so it is computed once for all of them.
pub(super) type SharedProfile = Rc<RefCell<SelectionProfile>>;

#[derive(Default)]
pub(super) struct SelectionProfile {
    measure: Measure,
    profile: BackgroundJob<(orbit_analysis::Selection, Measure), Profile>,
}

impl SelectionProfile {
    /// Shows the controls that all these tabs have, and then `controls`. Returns the profile and
    /// its version, or says why there is none.
    pub(super) fn header(
        &mut self,
        ui: &mut Ui,
        context: &ViewContext<'_>,
        controls: impl FnOnce(&mut Ui),
    ) -> Option<(Profile, u64)> {
        let (selection, measure) = (context.selected(), self.measure);
        let profile = self
            .profile
            .update(context.workers, (selection.clone(), measure), || {
                let capture = context.capture.clone();
                move || Profile::new(&capture, &selection, measure)
            });
        let profile = profile.cloned();
        ui.horizontal(|ui| {
            let name = MEASURES
                .iter()
                .find(|known| known.0 == measure)
                .map_or("", |known| known.1);
            let choice = egui::ComboBox::from_id_salt("measure")
                .selected_text(name)
                .show_ui(ui, |ui| {
                    for (measure, name) in MEASURES {
                        ui.selectable_value(&mut self.measure, measure, name);
                    }
                });
            choice.response.accessible_name("Measure");
            controls(ui);
            match &profile {
                Some(profile) => self.total_ui(ui, profile),
                None => _ = ui.weak("Counting…"),
            }
        });
        let profile = profile?;
        if profile.total().samples == 0 {
            let hint =
                "Select another range or thread. If none has any, see Options and the Log tab.";
            widgets::empty_state(ui, "No samples of this kind in the selection", hint);
            return None;
        }
        Some((profile, self.profile.version()))
    }

    fn total_ui(&self, ui: &mut Ui, profile: &Profile) {
        ui.weak(format!("{} in all", self.amount(profile.total())));
        let failed: u64 = profile.failures().values().map(|cost| cost.samples).sum();
        if failed > 0 {
            let text = units::counted(failed, "incomplete stack");
            ui.colored_label(theme::WARNING, text).on_hover_ui(|ui| {
                for (status, cost) in profile.failures() {
                    ui.label(format!("{}: {}", cost.samples, failure_advice(*status)));
                }
            });
        }
    }

    /// A cost of the current profile: a count for samples, and a time for waits.
    pub(super) fn count(&self, cost: Cost) -> String {
        match self.profile.key().map(|key| key.1) {
            Some(Measure::Waiting) => units::duration(cost.weight),
            Some(Measure::PageFaults) => units::count(cost.weight),
            _ => units::count(cost.samples),
        }
    }

    /// Like [`Self::count`], with its unit.
    pub(super) fn amount(&self, cost: Cost) -> String {
        match self.profile.key().map(|key| key.1) {
            Some(Measure::Waiting) => units::duration(cost.weight),
            Some(Measure::PageFaults) => units::counted(cost.weight, "fault"),
            _ => units::counted(cost.samples, "sample"),
        }
    }
}

/// Hooked functions stand out, and what is not code recedes.
pub(super) fn color_of(label: StackLabel, context: &ViewContext<'_>) -> Color32 {
    let capture: &Capture = context.capture;
    match label {
        StackLabel::Failed(_) => theme::WARNING,
        StackLabel::All | StackLabel::NoStack => theme::WEAK,
        StackLabel::Function(_)
            if functions::is_hooked(
                label.module(capture).unwrap_or(""),
                &label.name(capture),
                context,
            ) =>
        {
            theme::GPU
        }
        _ => theme::TEXT,
    }
}

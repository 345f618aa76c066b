//! The strip above the timeline: the graph of the frames, their histogram and their statistics.

mod graph;
mod summary;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use egui::{Align, Layout, Ui, UiBuilder};
use orbit_analysis::units::parse_budget;
use orbit_capture::{ALL_TIME, TimeRange};

use self::graph::FrameGraph;
use self::summary::FrameSummary;
use crate::context::ViewContext;
use crate::frames::FrameSet;
use crate::jobs::BackgroundJob;
use crate::selection::ViewAction;
use crate::{legend, theme, units, widgets};

const RATES: [u64; 4] = [30, 60, 120, 144];
const STATISTICS_WIDTH: f32 = 250.0;
/// In a narrower window the graph needs the room of the histogram and the statistics.
const WIDTH_FOR_STATISTICS: f32 = 860.0;

/// What a [`FrameSummary`] depends on.
#[derive(Clone, PartialEq)]
struct SummaryKey {
    track: Arc<str>,
    run: Range<usize>,
    budget: u64,
    versions: [u64; 2],
}

/// The strip above the timeline.
#[derive(Default)]
pub(crate) struct FrameStrip {
    graph: FrameGraph,
    summary: BackgroundJob<SummaryKey, FrameSummary>,
    typed_budget: String,
    budget_problem: Option<String>,
}

impl FrameStrip {
    /// `in_timeline` is the time that the timeline shows.
    pub(crate) fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>, in_timeline: &TimeRange) {
        let Some(set) = context.frames else { return };
        let range = context.selection.range.as_ref();
        let run = set.track().numbers_in(range.unwrap_or(&ALL_TIME));
        let key = SummaryKey {
            track: set.name().clone(),
            run: run.clone(),
            budget: context.budget,
            versions: [context.frames_version, context.breakdowns_version],
        };
        self.summary.update(context.workers, key, || {
            let (track, run, budget) = (set.track().clone(), run.clone(), context.budget);
            let all = context.breakdowns.clone();
            move || {
                let known = run.start.min(all.len())..run.end.min(all.len());
                FrameSummary::new(&track.frames[run], &all[known], budget)
            }
        });

        let area = ui.available_rect_before_wrap();
        ui.take_available_space();
        let (rest, statistics) = area.split_left_right_at_x(area.right() - STATISTICS_WIDTH);
        let width = (rest.width() * 0.17).min(320.0);
        let (graph, histogram) = rest.split_left_right_at_x(rest.right() - width - 24.0);
        let has_statistics = area.width() >= WIDTH_FOR_STATISTICS;
        let graph = if has_statistics { graph } else { area };
        let (controls, graph) = graph.split_top_bottom_at_y(area.top() + 27.0);
        let (heading, histogram) = histogram.split_top_bottom_at_y(graph.top());
        let mut within =
            |rect: egui::Rect, layout| ui.new_child(UiBuilder::new().max_rect(rect).layout(layout));
        let line = Layout::left_to_right(Align::Center);
        let mut controls = within(controls.with_max_y(controls.bottom() - 5.0), line);
        let heading = heading
            .with_max_y(heading.bottom() - 5.0)
            .with_max_x(area.right());
        let mut heading = within(heading.shrink2(egui::vec2(12.0, 0.0)), line);
        let mut statistics = within(statistics.with_min_y(graph.top()), Layout::default());

        self.controls_ui(&mut controls, context, set);
        self.graph.ui(ui, graph, (context, set), in_timeline);
        if let Some(summary) = self.summary.value().filter(|_| has_statistics) {
            widgets::section(&mut heading, &units::counted(summary.frames(), "frame"));
            if range.is_some() {
                heading.colored_label(theme::ACCENT, "in the selected range");
            }
            summary.statistics_ui(&mut statistics);
            let histogram = histogram.shrink2(egui::vec2(12.0, 0.0));
            summary.histogram_ui(ui, histogram, (context, set), run);
        }
    }

    fn controls_ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>, set: &FrameSet) {
        let name = widgets::shortened(set.name(), 28);
        if context.frame_sets.len() > 1 {
            let choice = egui::ComboBox::from_id_salt("frame track").selected_text(name);
            let choice = choice.show_ui(ui, |ui| {
                for other in context.frame_sets {
                    let name = widgets::shortened(other.name(), 60);
                    if ui
                        .selectable_label(other.name() == set.name(), name)
                        .clicked()
                    {
                        context.request(ViewAction::UseFrameTrack(other.name().clone()));
                    }
                }
            });
            choice.response.accessible_name("Frame track");
        } else {
            widgets::section(ui, "Frames");
        }
        self.budget_ui(ui, context);
        ui.add_space(4.0);
        ui.weak("Frame");
        let step = widgets::stepper(ui, "frame");
        context.request_all(step.map(|step| ViewAction::StepFrame { step, slow: false }));
        let groups = context
            .explained
            .map_or(&[][..], |it| &it.explanation.groups);
        if !groups.is_empty() {
            ui.weak("Hitch");
            context.request_all(widgets::stepper(ui, "hitch").map(ViewAction::StepHitch));
            if ui
                .button("Worst")
                .on_hover_text("Go to the worst hitch (H)")
                .clicked()
            {
                context.request(ViewAction::GoToWorstHitch);
            }
        }
        if ui.available_width() < 70.0 {
            return;
        }
        let kinds = BTreeSet::from_iter(groups.iter().map(|it| it.kind));
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            egui::Popup::menu(&ui.button("Legend")).show(|ui| legend::ui(ui, &kinds));
            let mut listed = BTreeSet::new();
            for group in groups {
                if ui.available_width() > 110.0 && listed.insert(group.kind) {
                    legend::kind_ui(ui, group.kind);
                }
            }
        });
    }

    fn budget_ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let budget = context.budget;
        let of_rate = |rate: u64| (1_000_000_000 + rate / 2) / rate;
        let rate = (1e9 / budget as f64).round().max(1.0) as u64;
        let text = match of_rate(rate) == budget {
            true => format!("Budget: {rate} Hz"),
            false => format!("Budget: {}", units::duration(budget)),
        };
        let button = ui.button(text);
        let menu = egui::Popup::menu(&button);
        menu.close_behavior(egui::PopupCloseBehavior::CloseOnClickOutside)
            .show(|ui| {
                let mut chosen = None;
                for rate in RATES {
                    let button =
                        egui::Button::selectable(of_rate(rate) == budget, format!("{rate} Hz"));
                    if ui.add(button).clicked() {
                        chosen = Some(Ok(of_rate(rate)));
                    }
                }
                let typed =
                    widgets::text_box(ui, &mut self.typed_budget, "90 Hz or 12.5 ms", 150.0);
                if widgets::submitted(&typed) {
                    chosen = Some(parse_budget(&self.typed_budget));
                }
                match chosen {
                    Some(Ok(budget)) => {
                        context.request(ViewAction::SetBudget(budget));
                        self.budget_problem = None;
                        ui.close();
                    }
                    Some(Err(problem)) => self.budget_problem = Some(problem),
                    None => {}
                }
                if let Some(problem) = &self.budget_problem {
                    ui.colored_label(theme::WARNING, problem);
                }
                ui.separator();
                let hint = "For every game that has no budget of its own";
                if ui
                    .button("Make it the default")
                    .on_hover_text(hint)
                    .clicked()
                {
                    context.request(ViewAction::SetDefaultBudget(budget));
                    ui.close();
                }
            });
    }
}

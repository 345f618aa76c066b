//! The frames of a capture: their graph, their histogram and their statistics.

mod graph;
mod set;
mod summary;

use std::ops::Range;
use std::sync::Arc;

use egui::{Align, Color32, Layout, Ui, UiBuilder};
use orbit_analysis::breakdown::{Breakdown, breakdowns};
use orbit_analysis::frames::{frame_tracks, named_track};
use orbit_analysis::units::parse_budget;
use orbit_capture::{ALL_TIME, Capture, TimeRange};

use self::graph::Graph;
pub(crate) use self::set::{FrameSet, Grade};
use self::summary::Summary;
use crate::jobs::{Job, Workers};
use crate::scene::Scene;
use crate::selection::Action;
use crate::{theme, units, widgets};

const RATES: [u64; 4] = [30, 60, 120, 144];
const STATISTICS_WIDTH: f32 = 250.0;

/// The colour of the part of a frame's bar in which its thread waited.
fn waiting(fill: Color32) -> Color32 {
    fill.lerp_to_gamma(theme::CANVAS, 0.45)
}

/// The frame tracks of the latest snapshot, and the breakdown of the one in use.
#[derive(Default)]
pub(crate) struct FrameData {
    /// By the names of the frame tracks that were added in the viewer.
    sets: Job<Vec<String>, Vec<FrameSet>>,
    chosen: Option<Arc<str>>,
    /// By the track's name and the version of the sets.
    breakdowns: Job<(Arc<str>, u64), Arc<[Breakdown]>>,
}

impl FrameData {
    /// The tracks named in `added` come after the capture's own, so that a capture opens on the track
    /// that `orbit explain` takes.
    pub(crate) fn update(&mut self, workers: &Workers, capture: &Capture, added: &[String]) {
        let is_new = |name: &&String| !capture.frame_tracks().contains(name);
        let added = Vec::from_iter(added.iter().filter(is_new).cloned());
        self.sets.update(workers, added.clone(), || {
            let capture = capture.clone();
            move || {
                let added = added.iter();
                let added = added.filter_map(|name| named_track(&capture, name));
                let tracks = frame_tracks(&capture).into_iter().chain(added);
                let tracks = tracks.filter(|track| !track.frames_in(&ALL_TIME).is_empty());
                tracks.map(FrameSet::new).collect()
            }
        });
        // It is nearly always that quick, and a live frame would otherwise show a snapshot late.
        if workers.is_growing() {
            self.sets.wait(std::time::Duration::from_millis(3));
        }
        let Some(set) = self.active() else { return };
        let (name, track) = (set.name().clone(), set.track().clone());
        // While frames arrive, the job runs at its own pace; afterwards, once more for the last.
        let version = if workers.is_growing() {
            0
        } else {
            self.version()
        };
        self.breakdowns.update(workers, (name, version), || {
            let capture = capture.clone();
            move || breakdowns(&capture, &track, &track.frames).into()
        });
    }

    /// The names of the frame tracks that were added in the viewer, and that the capture lacks.
    pub(crate) fn added(&self) -> &[String] {
        self.sets.key().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn choose(&mut self, name: Arc<str>) {
        self.chosen = Some(name);
    }

    pub(crate) fn sets(&self) -> &[FrameSet] {
        self.sets.value().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn version(&self) -> u64 {
        self.sets.version()
    }

    /// The track that the user chose, or else the first.
    pub(crate) fn active(&self) -> Option<&FrameSet> {
        let chosen = |set: &&FrameSet| Some(set.name()) == self.chosen.as_ref();
        self.sets().iter().find(chosen).or(self.sets().first())
    }

    pub(crate) fn breakdowns(&self) -> Option<&Arc<[Breakdown]>> {
        let is_current = self.breakdowns.key()?.0 == *self.active()?.name();
        self.breakdowns.value().filter(|_| is_current)
    }
}

/// What a [`Summary`] depends on.
#[derive(Clone, PartialEq)]
struct SummaryKey {
    track: Arc<str>,
    run: Range<usize>,
    budget: u64,
    versions: [u64; 2],
}

/// The strip above the timeline.
#[derive(Default)]
pub(crate) struct FramesView {
    graph: Graph,
    summary: Job<SummaryKey, Summary>,
    typed_budget: String,
    budget_problem: Option<String>,
}

impl FramesView {
    /// `in_timeline` is the time that the timeline shows.
    pub(crate) fn ui(
        &mut self,
        ui: &mut Ui,
        scene: &Scene<'_>,
        (data, workers): (&FrameData, &Workers),
        in_timeline: &TimeRange,
        actions: &mut Vec<Action>,
    ) {
        let Some(set) = scene.frames else { return };
        let range = scene.selection.range.as_ref();
        let run = set.track().numbers_in(range.unwrap_or(&ALL_TIME));
        let key = SummaryKey {
            track: set.name().clone(),
            run: run.clone(),
            budget: scene.budget,
            versions: [data.version(), data.breakdowns.version()],
        };
        self.summary.update(workers, key, || {
            let (track, run, budget) = (set.track().clone(), run.clone(), scene.budget);
            let all = data.breakdowns().cloned().unwrap_or_default();
            move || {
                let known = run.start.min(all.len())..run.end.min(all.len());
                Summary::new(&track.frames[run], &all[known], budget)
            }
        });

        let area = ui.available_rect_before_wrap();
        ui.take_available_space();
        let (rest, statistics) = area.split_left_right_at_x(area.right() - STATISTICS_WIDTH);
        let width = (rest.width() * 0.17).min(320.0);
        let (graph, histogram) = rest.split_left_right_at_x(rest.right() - width - 24.0);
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

        self.controls_ui(&mut controls, scene, set, actions);
        self.graph.ui(ui, graph, (scene, set), in_timeline, actions);
        if let Some(summary) = self.summary.value() {
            widgets::section(&mut heading, &units::counted(summary.frames(), "frame"));
            if range.is_some() {
                heading.colored_label(theme::ACCENT, "in the selected range");
            }
            summary.statistics_ui(&mut statistics);
            let histogram = histogram.shrink2(egui::vec2(12.0, 0.0));
            summary.histogram_ui(ui, histogram, (scene, set), run, actions);
        }
    }

    fn controls_ui(
        &mut self,
        ui: &mut Ui,
        scene: &Scene<'_>,
        set: &FrameSet,
        actions: &mut Vec<Action>,
    ) {
        let name = widgets::shortened(set.name(), 28);
        if scene.frame_sets.len() > 1 {
            let choice = egui::ComboBox::from_id_salt("frame track").selected_text(name);
            let choice = choice.show_ui(ui, |ui| {
                for other in scene.frame_sets {
                    let name = widgets::shortened(other.name(), 60);
                    if ui
                        .selectable_label(other.name() == set.name(), name)
                        .clicked()
                    {
                        actions.push(Action::UseFrameTrack(other.name().clone()));
                    }
                }
            });
            choice.response.accessible_name("Frame track");
        } else {
            widgets::section(ui, "Frames");
        }
        self.budget_ui(ui, scene.budget, actions);
        for (label, what, slow) in [("Frame", "frame", false), ("Slow", "slow frame", true)] {
            ui.add_space(4.0);
            ui.weak(label);
            if let Some(step) = widgets::stepper(ui, what) {
                actions.push(Action::StepFrame { step, slow });
            }
        }
        if ui.available_width() > 300.0 {
            ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                widgets::legend(ui, theme::WARNING, "slow");
                if scene.has_breakdowns() {
                    widgets::legend(ui, theme::GPU, "GPU busy");
                    widgets::legend(ui, waiting(theme::BLUE), "waiting");
                    widgets::legend(ui, theme::BLUE, "CPU busy");
                }
            });
        }
    }

    fn budget_ui(&mut self, ui: &mut Ui, budget: u64, actions: &mut Vec<Action>) {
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
                        actions.push(Action::SetBudget(budget));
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
                    actions.push(Action::SetDefaultBudget(budget));
                    ui.close();
                }
            });
    }
}

//! The connection window: which machine, what to record there, and what was recorded before.

mod choice;
mod launch;
mod machine;
mod processes;
mod recent;
mod watcher;

use egui::emath::GuiRounding;
use egui::{Rect, RichText, Ui, UiBuilder, vec2};
use orbit_control::Machine;
use orbit_user::Dirs;

use self::processes::ProcessPicker;
use self::watcher::{MachineSnapshot, MachineWatcher};
use super::preferences::Preferences;
use super::target::CaptureTarget;
use crate::jobs::JobRunner;
use crate::{theme, widgets};

pub(super) use self::choice::StartChoice;
pub(super) use self::machine::WHAT_ROOT_ADDS;

const MOST_SIZE: egui::Vec2 = vec2(1240.0, 980.0);
const SIDE_WIDTH: f32 = 360.0;
const GAP: f32 = 10.0;
const PADDING: f32 = 14.0;

pub(super) struct StartScreen {
    machine: Machine,
    watcher: MachineWatcher,
    sight: Option<MachineSnapshot>,
    processes: ProcessPicker,
    summaries: recent::Summaries,
    dirs: Dirs,
}

impl StartScreen {
    pub(super) fn new(ctx: &egui::Context, machine: &Machine, dirs: &Dirs) -> Self {
        Self {
            machine: machine.clone(),
            watcher: MachineWatcher::start(ctx.clone(), machine.clone(), dirs.clone()),
            sight: None,
            processes: ProcessPicker::default(),
            summaries: recent::Summaries::default(),
            dirs: dirs.clone(),
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.sight.is_some()
    }

    /// Looks at the processes and the captures again, without waiting for the next turn.
    pub(super) fn refresh(&self) {
        self.watcher.hurry();
    }

    /// The one running game or else, if there is none, the one process with the name `last`.
    pub(super) fn obvious_target(&self, last: &str) -> Option<CaptureTarget> {
        let all = self
            .sight
            .as_ref()?
            .processes
            .as_ref()
            .ok()?
            .iter()
            .map(|row| &row.process);
        let has_games = all.clone().any(|it| it.has_layer);
        let mut candidates = Vec::from_iter(all.filter(|it| {
            if has_games {
                it.has_layer
            } else {
                it.permitted && it.name == last
            }
        }));
        if candidates.len() > 1 {
            candidates.retain(|it| it.name == last);
        }
        let [only] = candidates[..] else { return None };
        Some(only.into())
    }

    pub(super) fn ui(
        &mut self,
        ui: &mut Ui,
        typed: &mut Preferences,
        workers: &JobRunner,
    ) -> Option<StartChoice> {
        self.sight = self.watcher.latest().or(self.sight.take());
        let room = ui.available_rect_before_wrap().shrink(GAP + 2.0);
        let area = Rect::from_center_size(room.center(), room.size().min(MOST_SIZE)).round_ui();
        let side_width = SIDE_WIDTH.min(area.width() * 0.4).round();
        let (side, main) = area.split_left_right_at_x(area.left() + side_width);
        let main = main.with_min_x(main.left() + GAP);
        let (list, launch) = main.split_top_bottom_at_y(main.bottom() - launch::HEIGHT);
        let list = list.with_max_y(list.bottom() - GAP);

        let sight = self.sight.as_ref();
        let processes = sight.map(|sight| &sight.processes);
        let problem = processes.and_then(|it| it.as_ref().err());
        let mut choices = Vec::new();
        let mut side_ui = ui.new_child(UiBuilder::new().id_salt("side").max_rect(side));
        egui::ScrollArea::vertical()
            .auto_shrink(false)
            .show(&mut side_ui, |ui| {
                masthead(ui);
                choices.push(card(ui, "Machine", 0.0, |ui| {
                    machine::ui(ui, &self.machine, problem, typed)
                }));
                ui.add_space(GAP - ui.spacing().item_spacing.y);
                let height = side.height() - (ui.cursor().top() - ui.min_rect().top());
                let recent = sight.map_or(&[][..], |sight| &sight.recent);
                self.summaries.update(workers, &self.dirs, recent);
                choices.push(card(ui, "Captures", height, |ui| {
                    recent::ui(ui, &self.summaries, height)
                }));
            });

        let whereabouts = match self
            .machine
            .service()
            .filter(|_| !self.machine.is_this_one())
        {
            Some((_, about)) => format!("on {}", widgets::shortened(&about.host, 40)),
            None => "on this machine".into(),
        };
        let mut list_ui = ui.new_child(UiBuilder::new().id_salt("list").max_rect(list));
        choices.push(card(
            &mut list_ui,
            &format!("Processes {whereabouts}"),
            list.height(),
            |ui| match processes {
                Some(Ok(rows)) => {
                    self.processes
                        .ui(ui, rows, &typed.process, self.machine.is_this_one())
                }
                Some(Err(_)) => {
                    widgets::empty_state(
                        ui,
                        "The machine does not answer",
                        "Connect again, or choose another.",
                    );
                    None
                }
                None => None,
            },
        ));
        let mut launch_ui = ui.new_child(UiBuilder::new().id_salt("launch").max_rect(launch));
        let title = format!("Launch a program {whereabouts}");
        choices.push(card(&mut launch_ui, &title, launch.height(), |ui| {
            launch::ui(ui, &mut typed.launch)
        }));
        choices.into_iter().flatten().next()
    }
}

fn masthead(ui: &mut Ui) {
    ui.horizontal(|ui| {
        widgets::logo(ui, 46.0);
        ui.vertical(|ui| {
            ui.spacing_mut().item_spacing.y = 0.0;
            ui.label(
                RichText::new("Orbit")
                    .font(theme::bold(24.0))
                    .color(theme::STRONG),
            );
            ui.weak("Why was this frame slow?");
        });
    });
    ui.add_space(6.0);
}

/// It is at least `height` high.
fn card<R>(ui: &mut Ui, title: &str, height: f32, contents: impl FnOnce(&mut Ui) -> R) -> R {
    let frame = egui::Frame::new()
        .fill(theme::PANEL)
        .stroke((1.0, theme::BORDER));
    let shown = frame.corner_radius(8).inner_margin(PADDING).show(ui, |ui| {
        ui.take_available_width();
        ui.set_min_height((height - 2.0 * PADDING - 2.0).max(0.0));
        ui.add(egui::Label::new(RichText::new(title).heading()).truncate());
        ui.add_space(4.0);
        contents(ui)
    });
    shown.inner
}

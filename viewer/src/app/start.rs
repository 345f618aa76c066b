//! The start screen: what can be recorded, and what was.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use egui::{Align, AtomExt, Button, Layout, RichText, Ui, vec2};
use orbit_control::processes::{self, Game};
use orbit_control::{Dirs, Recent};

use super::target::Target;
use crate::{theme, units, widgets};

const WIDTH: f32 = 760.0;
const ROW: f32 = 28.0;
/// How often the running games are looked for.
const POLL: Duration = Duration::from_secs(1);
const RECENT_SHOWN: usize = 8;

/// What the user chose.
pub(super) enum Choice {
    Pick(Target),
    Record(Target),
    Open(PathBuf),
    Browse,
    Install,
    Refused(String),
}

#[derive(Clone, PartialEq)]
struct Listing {
    games: Vec<Game>,
    recent: Vec<Recent>,
}

pub(super) struct StartScreen {
    listing: Option<Listing>,
    listings: Receiver<Listing>,
    /// The thread that looks for games ends when this is dropped.
    _watching: Sender<()>,
    typed_process: String,
}

impl StartScreen {
    pub(super) fn new(ctx: &egui::Context, dirs: &Dirs) -> Self {
        let ((sender, listings), (_watching, closed)) = (channel(), channel());
        let (ctx, dirs) = (ctx.clone(), dirs.clone());
        std::thread::spawn(move || {
            let mut last = None;
            loop {
                let (games, recent) = (processes::games(), dirs.recent());
                let listing = Listing { games, recent };
                if last.replace(listing.clone()).as_ref() != Some(&listing) {
                    let _ = sender.send(listing);
                    ctx.request_repaint();
                }
                if closed.recv_timeout(POLL) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
        });
        Self {
            listing: None,
            listings,
            _watching,
            typed_process: String::new(),
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.listing.is_some()
    }

    /// The one running game, if there is exactly one.
    pub(super) fn only_game(&self) -> Option<Target> {
        match self.listing.as_ref()?.games.as_slice() {
            [game] => Some(game.into()),
            _ => None,
        }
    }

    /// `command` is the text of the box that launches a program.
    pub(super) fn ui(&mut self, ui: &mut Ui, command: &mut String) -> Option<Choice> {
        self.listing = self.listings.try_iter().last().or(self.listing.take());
        let listing = self.listing.as_ref()?;
        let mut choice = None;
        egui::ScrollArea::vertical()
            .auto_shrink(false)
            .show(ui, |ui| {
                let spare = ui.available_size() - vec2(WIDTH, 640.0);
                let corner =
                    ui.cursor().min + (spare * vec2(0.5, 0.3)).max(vec2(12.0, 20.0)).round();
                let size = vec2(WIDTH.min(ui.available_width() - 24.0), f32::INFINITY);
                let column =
                    egui::UiBuilder::new().max_rect(egui::Rect::from_min_size(corner, size));
                ui.scope_builder(column, |ui| {
                    masthead(ui);
                    let choices = [
                        card(ui, "Running games", |ui| games_ui(ui, &listing.games)),
                        card(ui, "Any other program", |ui| {
                            others_ui(ui, command, &mut self.typed_process)
                        }),
                        card(ui, "Recent captures", |ui| recent_ui(ui, &listing.recent)),
                    ];
                    choice = choices.into_iter().flatten().next();
                });
            });
        choice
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
    ui.add_space(14.0);
}

fn card<R>(ui: &mut Ui, title: &str, contents: impl FnOnce(&mut Ui) -> R) -> R {
    let frame = egui::Frame::new()
        .fill(theme::PANEL)
        .stroke((1.0, theme::BORDER));
    let shown = frame.corner_radius(8).inner_margin(14).show(ui, |ui| {
        ui.take_available_width();
        ui.heading(title);
        ui.add_space(4.0);
        contents(ui)
    });
    ui.add_space(8.0);
    shown.inner
}

/// A wide button with a name and a remark, which leaves `spare` points to its right.
fn row(ui: &mut Ui, name: &str, remark: &str, end: &str, spare: f32) -> egui::Response {
    let name = widgets::shortened(name, 56);
    let remark = widgets::shortened(remark, 200);
    let texts = (
        RichText::new(&name).color(theme::STRONG),
        RichText::new(remark).weak().atom_shrink(true),
    );
    let button = Button::selectable(false, texts)
        .gap(10.0)
        .right_text(RichText::new(end).weak())
        .truncate();
    let size = vec2(ui.available_width() - spare, ROW);
    ui.add_sized(size, button.min_size(size))
        .accessible_name(name)
}

fn games_ui(ui: &mut Ui, games: &[Game]) -> Option<Choice> {
    if games.is_empty() {
        return how_to_ui(ui);
    }
    let mut choice = None;
    for game in games {
        ui.horizontal(|ui| {
            let state = if game.recorded {
                "being recorded · "
            } else {
                ""
            };
            let end = format!("{state}pid {}", game.pid);
            let name = format!("{} ({})", widgets::shortened(&game.name, 40), game.pid);
            let picked = row(ui, &game.name, &game.command, &end, 84.0);
            if picked.accessible_name(format!("Pick {name}")).clicked() {
                choice = Some(Choice::Pick(game.into()));
            }
            let capture = ui.add_sized([76.0, 24.0], widgets::main_button("Capture"));
            if capture.accessible_name(format!("Capture {name}")).clicked() {
                choice = Some(Choice::Record(game.into()));
            }
        });
    }
    choice
}

fn how_to_ui(ui: &mut Ui) -> Option<Choice> {
    ui.label("No running game has Orbit's layer on. A game appears here as soon as it does.");
    ui.add_space(4.0);
    let mut choice = None;
    egui::Grid::new("how to")
        .spacing([12.0, 6.0])
        .show(ui, |ui| {
            for (step, command) in [
                ("Install the layer, once", "orbit install"),
                (
                    "Then start the game with it on",
                    "ENABLE_ORBIT_VULKAN_LAYER=1 ./game",
                ),
                (
                    "or set this launch option in Steam",
                    "ENABLE_ORBIT_VULKAN_LAYER=1 %command%",
                ),
            ] {
                ui.weak(step);
                ui.label(RichText::new(command).monospace().color(theme::ACCENT));
                if command == "orbit install" {
                    choice = ui.button("Install").clicked().then_some(Choice::Install);
                } else if ui.button("Copy").clicked() {
                    ui.ctx().copy_text(command.into());
                }
                ui.end_row();
            }
        });
    choice
}

fn others_ui(ui: &mut Ui, command: &mut String, process: &mut String) -> Option<Choice> {
    let mut entered = |text: &mut String, hint, verb| {
        let line = ui.horizontal(|ui| {
            let edit = widgets::text_box(ui, text, hint, ui.available_width() - 84.0);
            let button = ui.add_sized([76.0, 24.0], Button::new(verb));
            (button.clicked() || widgets::submitted(&edit)) && !text.trim().is_empty()
        });
        line.inner
    };
    let launch = entered(
        command,
        "Command line to launch and record; it needs no install",
        "Launch",
    );
    let attach = entered(
        process,
        "Name or id of a running process, with or without Vulkan",
        "Pick",
    );
    if launch {
        return Some(Choice::Record(Target::Command {
            line: command.trim().into(),
            program: None,
        }));
    }
    let typed = attach.then(|| process.trim())?;
    let pids = typed
        .parse()
        .map_or_else(|_| processes::named(typed), |pid| vec![pid]);
    Some(
        match (
            pids.as_slice(),
            pids.first().and_then(|&pid| processes::name_of(pid)),
        ) {
            (&[pid], Some(name)) => Choice::Pick(Target::Process { pid, name }),
            ([_, _, ..], _) => Choice::Refused(format!(
                "Several processes are called {typed}; type one of their ids: {pids:?}"
            )),
            _ => Choice::Refused(format!("No running process has the name or id {typed}.")),
        },
    )
}

fn recent_ui(ui: &mut Ui, recent: &[Recent]) -> Option<Choice> {
    let mut choice = None;
    ui.spacing_mut().item_spacing.y = 0.0;
    for Recent {
        path,
        bytes,
        modified,
    } in recent.iter().take(RECENT_SHOWN)
    {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let age = modified.elapsed().map_or(0, |age| age.as_secs());
        let end = format!("{} · {}", units::bytes(*bytes), ago(age));
        if row(ui, &name, "", &end, 0.0)
            .on_hover_text(path.display().to_string())
            .clicked()
        {
            choice = Some(Choice::Open(path.clone()));
        }
    }
    ui.add_space(6.0);
    let line = vec2(ui.available_width(), 24.0);
    ui.allocate_ui_with_layout(line, Layout::left_to_right(Align::Center), |ui| {
        if ui.button("Open a file…").clicked() {
            choice = Some(Choice::Browse);
        }
        ui.weak("or drop one here: .orbitcap, Google's .orbit, trace.dat or a MangoHud log");
    });
    choice
}

fn ago(seconds: u64) -> String {
    let (count, unit) = match seconds {
        0..60 => return "just now".into(),
        60..3600 => (seconds / 60, "minute"),
        3600..86_400 => (seconds / 3600, "hour"),
        _ => (seconds / 86_400, "day"),
    };
    format!("{} ago", units::counted(count, unit))
}

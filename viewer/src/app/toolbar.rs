//! The bar at the top of the window, and the message below it.

use egui::{Align, Button, Color32, Label, Layout, RichText, Ui};
use orbit_capture::Level;
use orbit_formats::export::Format;
use orbit_launch::GameId;
use orbit_service::client::ServiceLocation;

use super::dialogs::Dialog;
use super::options::OptionsDialog;
use super::permissions::PermissionHint;
use super::source::CaptureSource;
use super::start::WHAT_ROOT_ADDS;
use super::target::CaptureTarget;
use super::{App, Banner};
use crate::selection::ViewAction;
use crate::widgets::{self, Icon};
use crate::{tabs, theme, units};

fn flat(text: &str) -> Button<'_> {
    Button::new(text).frame_when_inactive(false)
}

impl App {
    pub(super) fn toolbar_ui(&mut self, ui: &mut Ui) {
        let frame = egui::Frame::new().fill(theme::PANEL);
        let frame = frame.inner_margin(egui::Margin::symmetric(8, 5));
        egui::Panel::top("toolbar").frame(frame).show(ui, |ui| {
            ui.horizontal(|ui| {
                self.buttons_ui(ui);
                ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                    self.end_ui(ui);
                    ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
                        self.status_ui(ui)
                    });
                });
            });
        });
        self.permission_ui(ui);
        let Some(Banner { text, is_problem }) = &self.message else {
            return;
        };
        let color = if *is_problem {
            theme::TROUBLE
        } else {
            theme::ACCENT
        };
        let frame = frame.fill(color.lerp_to_gamma(theme::PANEL, 0.75));
        let shown = egui::Panel::top("message").frame(frame).show(ui, |ui| {
            let line = ui.horizontal_top(|ui| {
                let is_dismissed = widgets::icon_button(ui, Icon::Close, "Dismiss").clicked();
                ui.vertical(|ui| {
                    ui.add_space(2.0);
                    ui.add(
                        Label::new(RichText::new(widgets::sentence(text)).color(theme::STRONG))
                            .selectable(true),
                    );
                });
                is_dismissed
            });
            line.inner
        });
        if shown.inner {
            self.message = None;
        }
    }

    /// Says in a line what a permission would add to the capture, and offers its command.
    fn permission_ui(&mut self, ui: &mut Ui) {
        let dismissed = &mut self.remembered.viewer.dismissed_hints;
        let capture = self
            .workspace
            .as_ref()
            .filter(|_| self.start.is_none())
            .map(|it| it.capture());
        let Some(hint) = capture.and_then(|it| PermissionHint::of(it, dismissed)) else {
            return;
        };
        // Root's reach may have been given since.
        if hint.is_about_root()
            && self
                .machine
                .service()
                .is_some_and(|(_, about)| about.is_root)
        {
            return;
        }
        let frame = egui::Frame::new()
            .fill(theme::RAISED)
            .inner_margin(egui::Margin::symmetric(8, 1));
        egui::Panel::top("permission").frame(frame).show(ui, |ui| {
            ui.horizontal_wrapped(|ui| {
                if widgets::icon_button(ui, Icon::Close, "Do not show this again").clicked() {
                    dismissed.push(hint.command.into());
                }
                ui.label(hint.gain);
                ui.add(
                    Label::new(RichText::new(hint.command).monospace().color(theme::ACCENT))
                        .selectable(true),
                );
                if ui.small_button("Copy the command").clicked() {
                    ui.ctx().copy_text(hint.command.into());
                }
            });
        });
    }

    fn export_menu_ui(&mut self, ui: &mut Ui) {
        let is_shown = self.source.document().is_some() && self.start.is_none();
        let button = ui.add_enabled(is_shown, flat("Export"));
        let Some(workspace) = &mut self.workspace else {
            return;
        };
        egui::Popup::menu(&button).show(|ui| {
            for (name, action) in [
                (
                    "A report for a bug (HTML)…",
                    ViewAction::Export(Format::Html),
                ),
                ("Copy a summary (Markdown)", ViewAction::CopyReport),
                ("For another tool…", ViewAction::Export(Format::Csv)),
            ] {
                if ui.button(name).clicked() {
                    workspace.request(action);
                }
            }
        });
    }

    /// Opens on the game that is in view. In the connection window none is, so it opens on the
    /// choices that wait for a game.
    fn ask_for_options(&mut self) {
        let settings = &self.remembered.settings;
        let game = match self.start {
            None => Some(&self.shown_game),
            Some(_) => settings.games().find(|game| game.is_placeholder()),
        };
        let game = game.cloned().unwrap_or_else(GameId::next_picked);
        let target = self.target.as_ref().map(|target| target.game().clone());
        self.dialog = Some(Dialog::Options(OptionsDialog::new(game, target, settings)));
    }

    fn buttons_ui(&mut self, ui: &mut Ui) {
        widgets::logo(ui, 22.0);
        self.capture_button_ui(ui);
        ui.spacing_mut().item_spacing.x = 1.0;
        let is_free = !self.source.is_recording();
        if self.workspace.is_some() {
            let text = if self.start.is_some() {
                "Back"
            } else {
                "Targets"
            };
            if ui.add_enabled(is_free, flat(text)).clicked() {
                self.start = self.start.is_none().then(|| self.new_start_screen());
            }
        }
        if ui.add(flat("Options")).clicked() {
            self.ask_for_options();
        }
        if ui.add_enabled(is_free, flat("Open…")).clicked() {
            self.dialog = Some(Dialog::open(self.source.path()));
        }
        if ui
            .add_enabled(self.source.document().is_some(), flat("Save as…"))
            .clicked()
        {
            let shown = self.source.path().zip(self.workspace.as_ref());
            self.dialog = shown.map(|(path, workspace)| Dialog::save(path, workspace));
        }
        self.export_menu_ui(ui);
    }

    fn capture_button_ui(&mut self, ui: &mut Ui) {
        let (button, is_enabled) = match &self.source {
            CaptureSource::Starting(..) => (Button::new("Starting… Cancel"), true),
            CaptureSource::Recording {
                is_stopping: true, ..
            } => (Button::new("Stopping…"), false),
            CaptureSource::Recording { .. } => {
                let fill = theme::TROUBLE.lerp_to_gamma(Color32::BLACK, 0.35);
                (widgets::main_button("Stop (F5)").fill(fill), true)
            }
            _ => (
                widgets::main_button("Capture (F5)"),
                self.next_target().is_some(),
            ),
        };
        let button = ui.add_enabled(is_enabled, button.min_size(egui::vec2(100.0, 24.0)));
        let button = match self.next_target() {
            Some(target) if !self.source.is_recording() => {
                button.on_hover_text(format!("Record {}", target.name()))
            }
            Some(_) => button,
            None => button.on_disabled_hover_text("Pick a game first"),
        };
        if button.clicked() {
            self.toggle_capture();
        }
    }

    /// From right to left.
    fn end_ui(&mut self, ui: &mut Ui) {
        for (text, dialog) in [
            ("About", Dialog::About(self.renderer.clone())),
            ("Help", Dialog::Help),
        ] {
            if ui.add(flat(text)).clicked() {
                self.dialog = Some(dialog);
            }
        }
        ui.spacing_mut().item_spacing.x = 7.0;
        ui.add_space(6.0);
        if self.start.is_some() {
            return;
        }
        if let Some(workspace) = &mut self.workspace {
            workspace.search.ui(ui);
        }
        if ui.available_width() > 320.0 {
            self.machine_ui(ui);
        }
        let Some(workspace) = &mut self.workspace else {
            return;
        };
        let capture = workspace.capture();
        let warnings = capture
            .notices()
            .iter()
            .filter(|notice| notice.level == Level::Warning);
        let (warnings, lost) = (warnings.count() as u64, capture.lost_events());
        let is_cut_short = self.source.document().is_some() && !capture.is_complete();
        for (applies, text, color) in [
            (
                warnings > 0,
                units::counted(warnings, "warning"),
                theme::WARNING,
            ),
            (
                lost > 0,
                format!("{} lost", units::counted(lost, "event")),
                theme::TROUBLE,
            ),
            (is_cut_short, "Incomplete".into(), theme::WARNING),
        ] {
            let badge = Button::new(RichText::new(text).color(color)).stroke(egui::Stroke::NONE);
            if applies && ui.add(badge.fill(color.gamma_multiply(0.14))).clicked() {
                workspace.tabs.show(tabs::log::TITLE);
            }
        }
    }

    /// Names the machine that F5 records on, or offers root's reach on this one.
    fn machine_ui(&mut self, ui: &mut Ui) {
        match self.machine.service() {
            Some((place, about)) => {
                let name = match (self.machine.is_this_one(), about.is_root) {
                    (true, true) => "as root".into(),
                    (true, false) => "through a service".into(),
                    (false, is_root) => format!(
                        "on {}{}",
                        widgets::shortened(&about.host, 20),
                        if is_root { " as root" } else { "" }
                    ),
                };
                ui.colored_label(theme::GREEN, name)
                    .on_hover_text(format!("Captures are collected by {place}"));
            }
            None if self.target.is_none() || orbit_user::is_root() => {}
            None => {
                let hint = format!(
                    "{WHAT_ROOT_ADDS} A capture that is running is saved, and starts again."
                );
                if ui
                    .add(flat("Collect as root"))
                    .on_hover_text(hint)
                    .clicked()
                {
                    self.connect(ServiceLocation::Root);
                }
            }
        }
    }

    /// Says what is open, and how far it has come.
    fn status_ui(&mut self, ui: &mut Ui) {
        if ui.available_width() < 40.0 {
            return;
        }
        ui.separator();
        let mut detail = String::new();
        if let Some(workspace) = self.workspace.as_ref().filter(|_| self.previous.is_none()) {
            let range = workspace.capture().range();
            detail = units::duration(range.end - range.start);
            if let frames @ 1.. = workspace.frame_count() as u64 {
                detail = format!("{detail} · {}", units::counted(frames, "frame"));
            }
        }
        let file = self.source.path().and_then(|path| path.file_name());
        let mut name = file.map(|name| name.to_string_lossy().into_owned());
        match &self.source {
            &CaptureSource::Opening { share, .. } => {
                let bar = egui::ProgressBar::new(share)
                    .desired_width(120.0)
                    .desired_height(8.0);
                ui.add(bar.fill(theme::ACCENT)).accessible_name("Loading");
                if ui.button("Cancel").clicked() {
                    self.source.stop();
                }
            }
            CaptureSource::Recording { recording, .. } => {
                widgets::swatch(ui, theme::TROUBLE);
                name = self
                    .target
                    .as_ref()
                    .map(|target| format!("Recording {}", target.name()));
                detail = format!("{detail} · {}", units::bytes(recording.status().bytes));
            }
            CaptureSource::Changing(..) => detail = "saving…".into(),
            CaptureSource::Open(document) if document.has_unsaved_changes() => {
                detail += " · not saved"
            }
            CaptureSource::Open(_) => {}
            CaptureSource::Nothing | CaptureSource::Starting(..) => {
                name = self.target.as_ref().map(CaptureTarget::name);
                detail.clear();
            }
        }
        let Some(name) = name else { return };
        let name = widgets::shortened(&name, 48);
        let name = ui.add(Label::new(RichText::new(name).color(theme::STRONG)).truncate());
        if let Some(path) = self.source.path() {
            name.on_hover_text(path.display().to_string());
        }
        if let Some(path) = self
            .source
            .document()
            .map(|it| it.path.clone())
            .filter(|_| ui.available_width() > 24.0)
            && widgets::icon_button(ui, Icon::Pencil, "Rename the capture").clicked()
        {
            self.dialog = Some(Dialog::rename(path, None));
        }
        if ui.available_width() > 40.0 {
            ui.add(Label::new(RichText::new(detail).weak()).truncate());
        }
    }
}

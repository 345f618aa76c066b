//! The dialogs that cover the window.

use std::path::{Path, PathBuf};

use egui::{Align, Layout, RichText, Ui};
use orbit_capture::TimeRange;
use orbit_files::Document;
use orbit_files::kinds::CAPTURE;
use orbit_launch::GameId;

use super::App;
use super::options::OptionsDialog;
use super::source::CaptureSource;
use crate::picker::FilePicker;
use crate::{keys, theme, widgets};

pub(super) enum Dialog {
    Help,
    About,
    Options(OptionsDialog),
    Open(FilePicker),
    Save(SaveDialog),
    Rename(RenameDialog),
}

pub(super) struct RenameDialog {
    path: PathBuf,
    typed: String,
    is_new: bool,
    problem: Option<String>,
}

pub(super) struct SaveDialog {
    picker: FilePicker,
    /// The selected range, and whether to save only that.
    range: Option<(TimeRange, bool)>,
    /// The frame tracks that were added in the viewer, and whether the new file gets them.
    added_tracks: (Vec<String>, bool),
    /// A chosen file that exists already.
    taken: Option<PathBuf>,
}

impl App {
    /// Opens on the game that is in view. In the connection window none is, so it opens on the
    /// choices that wait for a game.
    pub(super) fn ask_for_options(&mut self) {
        let settings = &self.remembered.settings;
        let game = match self.start {
            None => Some(&self.shown_game),
            Some(_) => settings.games().find(|game| game.is_placeholder()),
        };
        let game = game.cloned().unwrap_or_else(GameId::next_picked);
        let target = self.target.as_ref().map(|target| target.game().clone());
        self.dialog = Some(Dialog::Options(OptionsDialog::new(game, target, settings)));
    }

    pub(super) fn ask_what_to_open(&mut self) {
        let beside = self
            .source
            .path()
            .and_then(|path| Some(std::path::absolute(path).ok()?.parent()?.to_owned()));
        let folder = beside.or(std::env::current_dir().ok()).unwrap_or_default();
        self.dialog = Some(Dialog::Open(FilePicker::new(&folder.join(""))));
    }

    pub(super) fn ask_where_to_save(&mut self) {
        let (Some(path), Some(workspace)) = (self.source.path(), &self.workspace) else {
            return;
        };
        self.dialog = Some(Dialog::Save(SaveDialog {
            picker: FilePicker::new(&path.with_extension("orbitcap")),
            range: workspace.selection().time().map(|range| (range, false)),
            added_tracks: (workspace.added_frame_tracks(), false),
            taken: None,
        }));
    }

    pub(super) fn ask_for_new_name(&mut self, path: PathBuf) {
        self.dialog = Some(Dialog::Rename(RenameDialog {
            typed: path
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            path,
            is_new: true,
            problem: None,
        }));
    }

    pub(super) fn dialog_ui(&mut self, ctx: &egui::Context) {
        let Some(mut dialog) = self.dialog.take() else {
            return;
        };
        let id = egui::Id::unique(std::mem::discriminant(&dialog));
        let frame = egui::Frame::window(&ctx.global_style());
        let shown = egui::Modal::new(id).frame(frame).show(ctx, |ui| {
            let is_done = self.contents_ui(ui, &mut dialog);
            ui.add_space(6.0);
            let line = egui::vec2(ui.min_rect().width(), 24.0);
            let close = |ui: &mut Ui| ui.button("Close").clicked();
            is_done
                | ui.allocate_ui_with_layout(line, Layout::right_to_left(Align::Center), close)
                    .inner
        });
        if !shown.inner && !shown.should_close() {
            self.dialog = Some(dialog);
        }
    }

    /// Says whether the dialog has done its job.
    fn contents_ui(&mut self, ui: &mut Ui, dialog: &mut Dialog) -> bool {
        match dialog {
            Dialog::Help => keys::help_ui(ui),
            Dialog::About => about_ui(ui, &self.renderer),
            Dialog::Options(options) => options.ui(ui, &mut self.remembered.settings),
            Dialog::Open(picker) => {
                ui.heading("Open a capture");
                let chosen = picker.ui(ui, &self.workers, "Open");
                return chosen.map(|path| self.open(path)).is_some();
            }
            Dialog::Save(save) => return self.save_ui(ui, save),
            Dialog::Rename(rename) => return self.rename_ui(ui, rename),
        }
        false
    }

    fn rename_ui(&mut self, ui: &mut Ui, dialog: &mut RenameDialog) -> bool {
        ui.heading("Rename the capture");
        let line = ui.horizontal(|ui| {
            let edit = widgets::text_box(ui, &mut dialog.typed, "New name", 380.0);
            if std::mem::take(&mut dialog.is_new) {
                widgets::focus_and_select_all(&edit);
            }
            ui.add(widgets::main_button("Rename")).clicked() || widgets::submitted(&edit)
        });
        if let Some(problem) = &dialog.problem {
            ui.colored_label(theme::TROUBLE, widgets::sentence(problem));
        }
        if line.inner {
            dialog.problem = self.rename(&dialog.path, &dialog.typed).err();
            dialog.is_new = true;
        }
        line.inner && dialog.problem.is_none()
    }

    fn rename(&mut self, path: &Path, name: &str) -> Result<(), String> {
        let is_shown = self
            .source
            .path()
            .is_some_and(|shown| shown.canonicalize().ok() == path.canonicalize().ok());
        if is_shown && self.source.document().is_none() {
            return Err("the capture is being read or written; try again in a moment".into());
        }
        let new = orbit_files::library::rename(&self.dirs, path, name)
            .map_err(|error| error.to_string())?;
        if let (CaptureSource::Open(document), true) = (&mut self.source, is_shown) {
            document.path = new;
            self.set_title();
        }
        self.start.as_ref().inspect(|start| start.refresh());
        Ok(())
    }

    fn save_ui(&mut self, ui: &mut Ui, dialog: &mut SaveDialog) -> bool {
        ui.heading("Save the capture as");
        let mut chosen = dialog.picker.ui(ui, &self.workers, "Save");
        if let Some(path) = chosen.take_if(|path| path.exists()) {
            dialog.taken = Some(path);
        }
        if let Some((_, only)) = &mut dialog.range {
            ui.checkbox(only, "Only the selected time");
        }
        if !dialog.added_tracks.0.is_empty() {
            let label = "With the added frame tracks, which commands will then take first";
            ui.checkbox(&mut dialog.added_tracks.1, label);
        }
        if let Some(path) = &dialog.taken {
            ui.horizontal_wrapped(|ui| {
                let warning = format!(
                    "{} exists. A capture there will be kept, with .old added to its name.",
                    path.display()
                );
                ui.colored_label(theme::WARNING, warning);
                if ui.button("Replace it").clicked() {
                    chosen = Some(path.clone());
                }
            });
        }
        let Some(path) = chosen else { return false };
        let range = dialog
            .range
            .take()
            .and_then(|(range, only)| only.then_some(range));
        let (added, keeps_added) = std::mem::take(&mut dialog.added_tracks);
        let save = move |document: &mut Document| {
            let mut saved = document.clone();
            if keeps_added {
                let names = [&added, saved.capture.frame_tracks()].concat();
                saved.amend_in_memory(|writer| writer.frame_tracks(names));
            }
            match range {
                Some(range) => orbit_user::output::write_file(&path, &CAPTURE, |out| {
                    let excerpt = orbit_analysis::frames::excerpt(&saved.capture, &range);
                    orbit_capture::copy_excerpt(&saved.capture, &excerpt, out)
                })
                .map(drop),
                None => saved.save_as(&path).map(|()| *document = saved),
            }
        };
        let change = |document: &mut Document| save(document).map_err(|error| error.to_string());
        self.changes.push_back(Box::new(change));
        true
    }
}

fn about_ui(ui: &mut Ui, renderer: &str) {
    ui.horizontal(|ui| {
        widgets::logo(ui, 40.0);
        let name = concat!("Orbit ", env!("CARGO_PKG_VERSION"));
        ui.label(
            RichText::new(name)
                .font(theme::bold(20.0))
                .color(theme::STRONG),
        );
    });
    ui.label("A profiler for Linux games.");
    ui.label("Its ideas come from Google's Orbit, with which it has no affiliation.");
    ui.add_space(6.0);
    let facts = [
        ("Renderer", renderer.to_owned()),
        ("Licence", env!("CARGO_PKG_LICENSE").into()),
        (
            "Typefaces",
            "Inter (SIL Open Font License) and Hack (MIT)".into(),
        ),
    ];
    widgets::facts(ui, "about", &facts);
}

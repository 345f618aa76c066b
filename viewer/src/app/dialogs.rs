//! The dialogs that cover the window. They change nothing but the settings, and leave the rest to the app.

use std::path::{Path, PathBuf};

use egui::{Align, Layout, RichText, Ui};
use orbit_capture::TimeRange;
use orbit_files::kinds::CAPTURE;
use orbit_files::{Document, Settings};

use super::options::OptionsDialog;
use crate::jobs::JobRunner;
use crate::picker::FilePicker;
use crate::selection::DocumentChange;
use crate::workspace::Workspace;
use crate::{keys, theme, widgets};

pub(super) enum Dialog {
    Help,
    /// With the description of the renderer.
    About(String),
    Options(OptionsDialog),
    Open(FilePicker),
    Save(SaveDialog),
    Rename(RenameDialog),
}

/// How a dialog ended.
pub(super) enum DialogOutcome {
    Dismissed,
    Open(PathBuf),
    Change(DocumentChange),
    /// A capture's path, and its new name.
    Rename(PathBuf, String),
}

impl Dialog {
    /// Opens in the folder of the file that is `shown`.
    pub(super) fn open(shown: Option<&Path>) -> Self {
        let beside =
            shown.and_then(|path| Some(std::path::absolute(path).ok()?.parent()?.to_owned()));
        let folder = beside.or(std::env::current_dir().ok()).unwrap_or_default();
        Self::Open(FilePicker::new(&folder.join("")))
    }

    pub(super) fn save(path: &Path, workspace: &Workspace) -> Self {
        Self::Save(SaveDialog {
            picker: FilePicker::new(&path.with_extension("orbitcap")),
            range: workspace.selection().time().map(|range| (range, false)),
            added_tracks: (workspace.added_frame_tracks(), false),
            taken: None,
        })
    }

    /// `refused` is the name that was tried last, and why it would not do.
    pub(super) fn rename(path: PathBuf, refused: Option<(String, String)>) -> Self {
        let (typed, problem) = refused.unzip();
        let typed = typed.unwrap_or_else(|| {
            path.file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into()
        });
        Self::Rename(RenameDialog {
            path,
            typed,
            is_new: true,
            problem,
        })
    }

    pub(super) fn ui(
        &mut self,
        ctx: &egui::Context,
        settings: &mut Settings,
        workers: &JobRunner,
    ) -> Option<DialogOutcome> {
        let id = egui::Id::unique(std::mem::discriminant(self));
        let frame = egui::Frame::window(&ctx.global_style());
        let shown = egui::Modal::new(id).frame(frame).show(ctx, |ui| {
            let outcome = self.contents_ui(ui, settings, workers);
            ui.add_space(6.0);
            let line = egui::vec2(ui.min_rect().width(), 24.0);
            let close = |ui: &mut Ui| ui.button("Close").clicked();
            let is_closed = ui
                .allocate_ui_with_layout(line, Layout::right_to_left(Align::Center), close)
                .inner;
            outcome.or(is_closed.then_some(DialogOutcome::Dismissed))
        });
        let is_dismissed = shown.should_close();
        shown
            .inner
            .or(is_dismissed.then_some(DialogOutcome::Dismissed))
    }

    fn contents_ui(
        &mut self,
        ui: &mut Ui,
        settings: &mut Settings,
        workers: &JobRunner,
    ) -> Option<DialogOutcome> {
        match self {
            Self::Help => keys::help_ui(ui),
            Self::About(renderer) => about_ui(ui, renderer),
            Self::Options(options) => options.ui(ui, settings),
            Self::Open(picker) => {
                ui.heading("Open a capture");
                return picker.ui(ui, workers, "Open").map(DialogOutcome::Open);
            }
            Self::Save(save) => return save.ui(ui, workers).map(DialogOutcome::Change),
            Self::Rename(rename) => return rename.ui(ui),
        }
        None
    }
}

pub(super) struct RenameDialog {
    path: PathBuf,
    typed: String,
    is_new: bool,
    problem: Option<String>,
}

impl RenameDialog {
    fn ui(&mut self, ui: &mut Ui) -> Option<DialogOutcome> {
        ui.heading("Rename the capture");
        let line = ui.horizontal(|ui| {
            let edit = widgets::text_box(ui, &mut self.typed, "New name", 380.0);
            if std::mem::take(&mut self.is_new) {
                widgets::focus_and_select_all(&edit);
            }
            ui.add(widgets::main_button("Rename")).clicked() || widgets::submitted(&edit)
        });
        if let Some(problem) = &self.problem {
            ui.colored_label(theme::TROUBLE, widgets::sentence(problem));
        }
        line.inner
            .then(|| DialogOutcome::Rename(self.path.clone(), self.typed.clone()))
    }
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

impl SaveDialog {
    fn ui(&mut self, ui: &mut Ui, workers: &JobRunner) -> Option<DocumentChange> {
        ui.heading("Save the capture as");
        let mut chosen = self.picker.ui(ui, workers, "Save");
        if let Some(path) = chosen.take_if(|path| path.exists()) {
            self.taken = Some(path);
        }
        if let Some((_, only)) = &mut self.range {
            ui.checkbox(only, "Only the selected time");
        }
        if !self.added_tracks.0.is_empty() {
            let label = "With the added frame tracks, which commands will then take first";
            ui.checkbox(&mut self.added_tracks.1, label);
        }
        if let Some(path) = &self.taken {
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
        let path = chosen?;
        let range = self
            .range
            .take()
            .and_then(|(range, only)| only.then_some(range));
        let (added, keeps_added) = std::mem::take(&mut self.added_tracks);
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
        Some(Box::new(|document: &mut Document| {
            save(document).map_err(|error| error.to_string())
        }))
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

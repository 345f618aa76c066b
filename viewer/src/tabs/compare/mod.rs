//! The Compare tab: this capture, and more runs like it, against earlier ones.

mod charts;
mod runs;

use std::path::Path;

use egui::{Label, RichText, Ui};
use orbit_analysis::compare::GateVerdict;
use orbit_files::library::runs_in;

use self::charts::{SIDES, changes_ui, distributions_ui};
use self::runs::{ComparedCaptures, GATE_PERCENT, RunFiles};
use super::tab::Tab;
use crate::context::ViewContext;
use crate::jobs::BackgroundJob;
use crate::picker::FilePicker;
use crate::selection::ViewAction;
use crate::table::halves;
use crate::widgets::{self, Icon};
use crate::{flame, functions, theme, units};

#[derive(Default)]
pub(super) struct CompareTab {
    files: RunFiles,
    picker: Option<FilePicker>,
    /// The side that the picker adds to.
    picked_side: usize,
    compared: BackgroundJob<(RunFiles, Option<u64>, String), Result<ComparedCaptures, String>>,
}

impl CompareTab {
    fn add_picked(&mut self, ui: &Ui, context: &ViewContext<'_>) {
        let title = "Add a run, or a folder of runs";
        let Some(path) = FilePicker::dialog(&mut self.picker, ui.ctx(), context.workers, title)
        else {
            return;
        };
        let identity = |path: &Path| path.canonicalize().ok();
        match runs_in(&path) {
            Ok(files) => {
                for file in files {
                    // A run that counted twice would make the noise look smaller.
                    let mut known = self
                        .files
                        .iter()
                        .flatten()
                        .map(|it| it.as_path())
                        .chain(context.app.file);
                    if !known.any(|it| identity(it) == identity(&file)) {
                        self.files[self.picked_side].push(file);
                    }
                }
            }
            Err(error) => context.request(ViewAction::Report(error.to_string())),
        }
    }

    /// Names the runs of a side. A menu lists them all, each with a button to take it out.
    fn side_ui(&mut self, ui: &mut Ui, side: usize, context: &ViewContext<'_>) {
        let (title, color) = SIDES[side];
        widgets::swatch(ui, color);
        widgets::section(ui, title);
        let open = (side == 1).then(|| context.app.file.map_or("this capture".into(), name));
        let mut names = open
            .iter()
            .cloned()
            .chain(self.files[side].iter().map(|it| name(it)));
        if let Some(first) = names.next() {
            let label = match names.count() {
                0 => first,
                more => format!("{first} and {more} more"),
            };
            egui::Popup::menu(&ui.button(label)).show(|ui| {
                open.inspect(|name| _ = ui.label(format!("{name}, which is open")));
                self.files[side].retain(|file| {
                    let line = ui.horizontal(|ui| {
                        let remove = widgets::icon_button(
                            ui,
                            Icon::Close,
                            &format!("Remove {}", name(file)),
                        );
                        ui.label(name(file))
                            .on_hover_text(file.display().to_string());
                        !remove.clicked()
                    });
                    line.inner
                });
            });
        }
        if ui
            .button(["Add earlier runs…", "Add later runs…"][side])
            .clicked()
        {
            let beside = context
                .app
                .file
                .and_then(|it| Some(std::path::absolute(it).ok()?.parent()?.to_owned()));
            let folder = beside.unwrap_or_else(|| context.app.dirs.captures());
            (self.picker, self.picked_side) = (
                Some(FilePicker::new(&folder.join("")).taking_folders()),
                side,
            );
        }
        ui.add_space(12.0);
    }
}

impl Tab for CompareTab {
    fn title(&self) -> &'static str {
        "Compare"
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let Some(track) = context.frame_track().filter(|_| !context.is_loading()) else {
            return widgets::empty_state(
                ui,
                "Nothing to compare",
                "It takes a capture with frames.",
            );
        };
        self.add_picked(ui, context);
        ui.horizontal(|ui| (0..2).for_each(|side| self.side_ui(ui, side, context)));
        if self.files[0].is_empty() {
            let hint = "Whole captures are compared, per frame. About five runs a side tell a change from noise.";
            return widgets::empty_state(ui, "Add the runs from before the change", hint);
        }
        let key = (
            self.files.clone(),
            context.settled_version(),
            track.name.clone(),
        );
        self.compared.update(&context.unhurried(), key.clone(), || {
            let (files, capture, track) =
                (self.files.clone(), context.capture.clone(), track.clone());
            move || ComparedCaptures::new(&files, &capture, &track)
        });
        let compared = match self
            .compared
            .value()
            .filter(|_| self.compared.key() == Some(&key))
        {
            None => return widgets::empty_state(ui, "Comparing…", ""),
            Some(Err(problem)) => {
                return widgets::empty_state(ui, "Not compared", &widgets::shortened(problem, 400));
            }
            Some(Ok(compared)) => compared,
        };
        headline_ui(ui, compared);
        let [mut left, mut right] = halves(ui, 0.52);
        changes_ui(&mut left, &compared.comparison, context);
        let [middle, mut right] = halves(&mut right, 0.5);
        distributions_ui(&middle, &compared.durations);
        right.label(
            RichText::new("Innermost first; red costs more a frame, blue less")
                .small()
                .weak(),
        );
        let (response, hovered) =
            flame::graph_ui(&mut right, context.capture, &compared.flames, |block| {
                let [before, after] =
                    compared.costs[&block.key].map(|ns| units::duration(ns as u64));
                format!("{after} a frame; before: {before}")
            });
        functions::graph_menu(&response, hovered.map(|block| block.label), context);
    }
}

/// With its folder, since the runs of both sides tend to be numbered alike.
fn name(run: &Path) -> String {
    let path = std::path::absolute(run).unwrap_or_else(|_| run.into());
    let parts = [path.parent().and_then(Path::file_name), path.file_stem()];
    parts
        .map(|it| widgets::shortened(&it.unwrap_or_default().to_string_lossy(), 28))
        .join("/")
}

/// What `orbit compare --fail-above` would end with, and the notes.
fn headline_ui(ui: &mut Ui, compared: &ComparedCaptures) {
    let notes = &compared.comparison.notes;
    ui.horizontal(|ui| {
        if !notes.is_empty() {
            ui.colored_label(theme::WARNING, units::counted(notes.len() as u64, "note"))
                .on_hover_ui(|ui| {
                    notes
                        .iter()
                        .for_each(|note| _ = ui.label(widgets::shortened(note, 600)));
                });
        }
        let (line, color) = match &compared.gate {
            Some(gate) if gate.verdict() == GateVerdict::Failed => {
                (gate.to_string(), theme::TROUBLE)
            }
            Some(gate) => (gate.to_string(), theme::STRONG),
            None => (
                "cannot tell, as the runs are too short".into(),
                theme::WARNING,
            ),
        };
        let line = widgets::shortened(&format!("At {GATE_PERCENT}%, {line}"), 600);
        ui.add(Label::new(RichText::new(line).color(color)).wrap());
    });
}

//! The Hooks tab: what the next capture hooks, and presets of that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use egui::Ui;
use orbit_annotate::symbols;
use orbit_capture::Capture;
use orbit_control::Machine;
use orbit_control::hooks::Hook;
use orbit_files::GameSettings;
use orbit_files::presets::{self, Applies, Preset, PresetFit, PresetFunction};
use rustc_hash::FxHashMap;

use super::tab::Tab;
use crate::context::ViewContext;
use crate::functions::{self, NamedFunction, record_frames_of, set_hooked};
use crate::jobs::BackgroundJob;
use crate::picker::FilePicker;
use crate::selection::ViewAction;
use crate::table::{TableView, halves};
use crate::{theme, units, widgets};

/// What functions can be looked up in: `capture` if it knows modules, or else the process `pid`.
pub(super) fn with_modules(capture: Capture, machine: &Machine, pid: Option<u32>) -> Capture {
    let pid = pid.filter(|_| capture.modules().next().is_none());
    pid.map_or(capture, |pid| machine.modules(pid))
}

/// The game's hooks and all its frame tracks.
fn preset_of(game: &GameSettings) -> Preset {
    let hooks = &game.hooks;
    let tracks = game.frame_tracks.iter().chain(&game.viewer_frame_tracks);
    let tracks = BTreeSet::from_iter(tracks);
    let hooked = hooks.iter().map(|hook| PresetFunction {
        module: hook.module.clone().unwrap_or_default(),
        name: hook.function.clone(),
        hook: true,
        frame_track: tracks.contains(&hook.function),
    });
    let others = tracks
        .iter()
        .copied()
        .filter(|name| hooks.iter().all(|hook| hook.function != **name));
    let others = others.map(|name| PresetFunction {
        module: String::new(),
        name: name.clone(),
        hook: false,
        frame_track: true,
    });
    Preset {
        functions: hooked.chain(others).collect(),
    }
}

/// A preset file, and how it fits the game; or why it cannot be read.
type ListedPreset = (PathBuf, Result<PresetFit, String>);

/// The presets of `folder`, and then `others`. Where no module is known, each applies fully.
fn list(
    folder: &Path,
    others: &[PathBuf],
    known: &Capture,
    machine: &Machine,
    locations: &[PathBuf],
) -> Vec<ListedPreset> {
    let mut loaded = FxHashMap::default();
    let mut has = |module: &str, function: &str| {
        let hook = Hook::exact(module, function);
        let mut modules = known
            .modules()
            .filter(|(_, it)| symbols::has_file(it) && hook.is_in(it.name()));
        known.modules().next().is_none()
            || modules.any(|(id, _)| {
                let functions = loaded
                    .entry(id)
                    .or_insert_with(|| machine.functions(known, id, locations.to_vec()));
                functions
                    .as_ref()
                    .is_ok_and(|functions| !functions.find(function).is_empty())
            })
    };
    let others = others.iter().map(|path| (path.clone(), Preset::load(path)));
    let all = presets::list(folder).into_iter().chain(others);
    all.map(|(path, preset)| {
        (
            path,
            preset
                .map(|preset| preset.fit(&mut has))
                .map_err(|error| error.to_string()),
        )
    })
    .collect()
}

#[derive(Default)]
pub(super) struct HooksTab {
    /// Listed again whenever `saves` or `others` change.
    presets: BackgroundJob<(u32, Vec<PathBuf>), Vec<ListedPreset>>,
    saves: u32,
    others: Vec<PathBuf>,
    typed_name: String,
    picker: Option<FilePicker>,
}

impl HooksTab {
    fn presets_ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let folder = presets::directory(context.app.dirs);
        ui.horizontal(|ui| {
            let edit = widgets::text_box(ui, &mut self.typed_name, "Name of a new preset", 180.0);
            let name = self.typed_name.trim().replace('/', "-");
            let path = folder.join(format!("{name}.{}", presets::EXTENSION));
            let verb = if path.exists() {
                "Replace preset"
            } else {
                "Save preset"
            };
            let is_asked =
                ui.button(verb).clicked() || (widgets::submitted(&edit) && !path.exists());
            if is_asked && !name.is_empty() {
                let saved = preset_of(context.game_settings()).save(&path);
                context.request_all(
                    saved
                        .err()
                        .map(|error| ViewAction::Report(error.to_string())),
                );
                (self.saves, self.typed_name) = (self.saves + 1, String::new());
            }
            if ui.button("Add a file…").clicked() {
                self.picker = Some(FilePicker::new(Path::new("./")));
            }
        });
        self.others.extend(FilePicker::dialog(
            &mut self.picker,
            ui.ctx(),
            context.workers,
            "Open a preset",
        ));
        let listed =
            self.presets
                .update(context.workers, (self.saves, self.others.clone()), || {
                    let (capture, pid, others) = (
                        context.capture.clone(),
                        context.app.pid,
                        self.others.clone(),
                    );
                    let (machine, locations) = (
                        context.app.machine.clone(),
                        context.app.settings.capture.symbols.clone(),
                    );
                    move || {
                        list(
                            &folder,
                            &others,
                            &with_modules(capture, &machine, pid),
                            &machine,
                            &locations,
                        )
                    }
                });
        let listed = listed.map_or(&[][..], Vec::as_slice);
        let columns = [
            ("Preset (click to load; several add up)", 0.0),
            ("Applies", 80.0),
        ];
        TableView::new(&columns, listed.len()).ui(ui, "presets", |index, row| {
            let (path, fit) = &listed[index];
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            let fit = match fit {
                Ok(fit) => fit,
                Err(problem) => return row.name(0.0, &name, problem, theme::WARNING),
            };
            let missing = Vec::from_iter(fit.missing.iter().map(|function| function.name.as_str()))
                .join(", ");
            let remark = match missing.as_str() {
                "" => units::counted(fit.found.functions.len() as u64, "function"),
                _ => format!("not found: {missing}"),
            };
            row.name(0.0, &name, &remark, theme::TEXT);
            row.number(
                1,
                match fit.applies {
                    Applies::Fully => "fully",
                    Applies::Partly => "partly",
                    Applies::NotAtAll => "not at all",
                }
                .into(),
            );
            if row.response.clicked() {
                for function in fit.found.functions.iter().filter(|function| function.hook) {
                    set_hooked(&function.module, &function.name, true, context);
                }
                for name in fit.found.frame_tracks() {
                    record_frames_of(name, context);
                }
                if !missing.is_empty() {
                    let text = format!("This game lacks some functions of {name}: {missing}");
                    context.request(ViewAction::Report(widgets::shortened(&text, 1000)));
                }
            }
        });
    }
}

impl Tab for HooksTab {
    fn title(&self) -> &'static str {
        "Hooks"
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let [mut left, mut right] = halves(ui, 0.5);
        self.presets_ui(&mut right, context);
        let functions = preset_of(context.game_settings()).functions;
        if functions.is_empty() {
            let hint = "Choose functions in the Symbols tab, or right-click one in a report.";
            return widgets::empty_state(&mut left, "Nothing is hooked", hint);
        }
        let remove = |function: &PresetFunction, context: &ViewContext<'_>| {
            set_hooked(&function.module, &function.name, false, context);
            if function.frame_track {
                let name = function.name.clone();
                context.request(ViewAction::RemoveFrameTrack(name.clone()));
                context.edit_game_settings(move |game| game.frame_tracks.retain(|it| *it != name));
            }
        };
        left.horizontal(|ui| {
            if ui.button("Remove all").clicked() {
                functions.iter().for_each(|it| remove(it, context));
            }
            let game = widgets::shortened(context.app.game.name(), 40);
            ui.weak(format!("These apply to {game} only."));
        });
        let columns = [
            ("In the next capture (right-click to remove)", 0.0),
            ("Frame track", 80.0),
        ];
        TableView::new(&columns, functions.len()).ui(&mut left, "hooked", |index, row| {
            let function = &functions[index];
            row.name(0.0, &function.name, &function.module, theme::TEXT);
            let is_recorded = context
                .game_settings()
                .frame_tracks
                .contains(&function.name);
            let frame_track = match function.frame_track {
                true if is_recorded => "yes",
                true => "viewer only",
                false => "",
            };
            row.number(1, frame_track.into());
            row.response.context_menu(|ui| {
                if ui.button("Remove").clicked() {
                    remove(function, context);
                }
                ui.separator();
                functions::menu(
                    ui,
                    &NamedFunction::called(context.capture, &function.module, &function.name),
                    context,
                );
            });
        });
    }
}

//! The Symbols tab: modules, their functions, and where symbols are looked for.

use std::path::PathBuf;
use std::sync::Arc;

use egui::Ui;
use orbit_analysis::own_code::likeliest_game_module;
use orbit_annotate::symbols::{self, Functions, MissingSymbols};
use orbit_capture::{Capture, ModuleId};
use orbit_files::{Document, Settings};

use super::hooks::with_modules;
use super::tab::Tab;
use crate::context::ViewContext;
use crate::functions::{NamedFunction, is_hooked, menu, set_hooked};
use crate::jobs::BackgroundJob;
use crate::selection::ViewAction;
use crate::table::{TableView, halves};
use crate::widgets::{self, Icon};
use crate::{theme, units};

#[derive(Default)]
pub(super) struct SymbolsTab {
    modules: BackgroundJob<Option<u32>, Capture>,
    /// The modules most of whose sampled code has no name, as with a stripped game's few exports.
    mostly_unnamed: BackgroundJob<(), Vec<ModuleId>>,
    module_query: String,
    /// By path, since ids change when a capture takes the place of the process's own list.
    selected: Option<String>,
    functions: BackgroundJob<(String, Vec<PathBuf>), Result<Arc<Functions>, MissingSymbols>>,
    query: String,
    found: BackgroundJob<(u64, String), (Arc<Functions>, Vec<u32>)>,
    typed_location: String,
}

impl SymbolsTab {
    fn modules_ui(&mut self, ui: &mut Ui, known: &Capture, context: &ViewContext<'_>) {
        ui.horizontal(|ui| {
            widgets::text_box(ui, &mut self.module_query, "Filter modules", 150.0);
            let menu = egui::Popup::menu(&ui.button("Symbol locations…"));
            let menu = menu.close_behavior(egui::PopupCloseBehavior::CloseOnClickOutside);
            menu.show(|ui| locations_ui(ui, &mut self.typed_location, context));
        });
        let mut listed = Vec::from_iter(
            known
                .modules()
                .filter(|(_, module)| symbols::has_file(module)),
        );
        let mut first_shown = None;
        if self.selected.is_none() {
            first_shown = likeliest_game_module(known, listed.iter().map(|(id, _)| *id));
            self.selected = first_shown.map(|id| known.module(id).path.clone());
        }
        let mostly_unnamed = self.mostly_unnamed.update(context.workers, (), || {
            let capture = context.capture.clone();
            move || {
                let modules = symbols::coverage(&capture).into_iter();
                Vec::from_iter(
                    modules
                        .filter(|it| it.named < it.locations / 2)
                        .map(|it| it.id),
                )
            }
        });
        listed.retain(|(_, module)| widgets::has_words(module.name(), &self.module_query));
        let mut table = TableView::new(&[("Module", 0.0), ("Symbols", 70.0)], listed.len());
        table.scroll_to = listed.iter().position(|(id, _)| Some(*id) == first_shown);
        table.ui(ui, "modules", |index, mut row| {
            let (id, module) = listed[index];
            let is_selected = self.selected.as_ref() == Some(&module.path);
            row.select(is_selected);
            row.name(0.0, module.name(), "", theme::TEXT);
            let status = known.symbol_status(id);
            let is_loaded = match self.functions.value().filter(|_| is_selected) {
                Some(functions) => Some(functions.is_ok()),
                None => status.map(|status| status.loaded_from.is_some()),
            };
            row.number(
                1,
                match is_loaded {
                    _ if is_selected && self.functions.is_running() => "loading",
                    Some(true) if mostly_unnamed.is_some_and(|it| it.contains(&id)) => "few",
                    Some(true) => "loaded",
                    Some(false) => "not found",
                    None => "",
                }
                .into(),
            );
            let response = row.response.on_hover_ui(|ui| {
                ui.label(widgets::shortened(&module.path, 300));
                let from = status
                    .and_then(|status| status.loaded_from.as_ref())
                    .map(|file| format!("Loaded from {file}"));
                for line in from
                    .iter()
                    .chain(status.iter().flat_map(|status| &status.tried))
                    .take(20)
                {
                    ui.weak(widgets::shortened(line, 300));
                }
            });
            if response.clicked() {
                self.selected = Some(module.path.clone());
            }
        });
    }

    fn functions_ui(
        &mut self,
        ui: &mut Ui,
        known: &Capture,
        id: ModuleId,
        context: &ViewContext<'_>,
    ) {
        let module = known.module(id);
        let key = (
            module.path.clone(),
            context.app.settings.capture.symbols.clone(),
        );
        // A new snapshot does not change a module's functions.
        let steady = context.workers.for_snapshot(0, false);
        self.functions.update(&steady, key.clone(), || {
            let (known, machine, locations) =
                (known.clone(), context.app.machine.clone(), key.1.clone());
            move || machine.functions(&known, id, locations)
        });
        let functions = match self
            .functions
            .value()
            .filter(|_| self.functions.key() == Some(&key))
        {
            None => return widgets::empty_state(ui, "Loading symbols", ""),
            Some(Ok(functions)) => functions.clone(),
            Some(Err(missing)) => {
                ui.colored_label(theme::WARNING, missing.to_string());
                let tried = TableView::new(&[("Places tried", 0.0)], missing.tried.len());
                return tried.ui(ui, "tried", |index, row| {
                    row.name(0.0, &missing.tried[index], "", theme::TEXT)
                });
            }
        };
        let version = self.functions.version();
        self.found
            .update(&steady, (version, self.query.clone()), || {
                let query = self.query.clone();
                move || (functions.clone(), functions.search(&query))
            });
        let found = self
            .found
            .value()
            .filter(|_| self.found.key().is_some_and(|key| key.0 == version));
        ui.horizontal(|ui| {
            widgets::text_box(ui, &mut self.query, "Find a function", 260.0);
            let count = units::counted(found.map_or(0, |found| found.1.len() as u64), "function");
            ui.weak(format!(
                "{count}. Click one to hook it in the next capture."
            ));
        });
        let Some((functions, found)) = found else {
            return;
        };
        let columns = [
            ("Function", 0.0),
            ("Hook", 60.0),
            ("Size", 70.0),
            ("Address", 90.0),
        ];
        TableView::new(&columns, found.len()).ui(ui, "functions", |index, row| {
            let function = functions.get(found[index] as usize);
            let is_hooked = is_hooked(module.name(), &function.name, context);
            row.name(
                0.0,
                &function.name,
                "",
                if is_hooked { theme::GPU } else { theme::TEXT },
            );
            row.number(1, if is_hooked { "hooked" } else { "" }.into());
            row.number(2, units::bytes(function.size));
            row.number(3, format!("{:#x}", function.address));
            if row.response.clicked() {
                set_hooked(module.name(), &function.name, !is_hooked, context);
            }
            row.response.context_menu(|ui| {
                menu(
                    ui,
                    &NamedFunction::called(context.capture, module.name(), &function.name),
                    context,
                );
            });
        });
    }
}

impl Tab for SymbolsTab {
    fn title(&self) -> &'static str {
        "Symbols"
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let known = self.modules.update(context.workers, context.app.pid, || {
            let (capture, machine, pid) = (
                context.capture.clone(),
                context.app.machine.clone(),
                context.app.pid,
            );
            move || with_modules(capture, &machine, pid)
        });
        let Some(known) = known.cloned() else { return };
        let [mut left, mut right] = halves(ui, 0.3);
        self.modules_ui(&mut left, &known, context);
        match known
            .modules()
            .find(|(_, module)| Some(&module.path) == self.selected.as_ref())
        {
            Some((id, _)) => self.functions_ui(&mut right, &known, id, context),
            None => widgets::empty_state(
                &mut right,
                "No module",
                "Modules are known from samples, or from a picked process.",
            ),
        }
    }
}

fn locations_ui(ui: &mut Ui, typed: &mut String, context: &ViewContext<'_>) {
    let mut locations = context.app.settings.capture.symbols.clone();
    ui.weak("Folders and files in which to look for symbols, besides the usual places.");
    locations.retain(|location| {
        let name = location.display().to_string();
        let line = ui.horizontal(|ui| {
            let is_removed =
                widgets::icon_button(ui, Icon::Close, &format!("Remove {name}")).clicked();
            ui.label(widgets::shortened(&name, 80));
            !is_removed
        });
        line.inner
    });
    let edit = widgets::text_box(ui, typed, "Add a path, then press Enter", 420.0);
    if widgets::submitted(&edit) {
        match crate::picker::path_of(typed).canonicalize() {
            Ok(path) => {
                locations.retain(|known| *known != path);
                locations.push(path);
                typed.clear();
            }
            Err(error) => context.request(ViewAction::Report(format!(
                "Cannot use {}: {error}",
                typed.trim()
            ))),
        }
    }
    if locations != context.app.settings.capture.symbols {
        let locations = locations.clone();
        let edit = |settings: &mut Settings| settings.capture.symbols = locations;
        context.request(ViewAction::EditSettings(Box::new(edit)));
    }
    let hint = "Also asks the servers in DEBUGINFOD_URLS. Save as… keeps what is found.";
    let button = ui.button("Look for this capture's symbols again");
    if button.on_hover_text(hint).clicked() {
        let search = context.app.machine.search(locations);
        let search = search.with_default_servers();
        context.request(ViewAction::Change(Box::new(
            move |document: &mut Document| {
                let capture = document.capture.clone();
                document.amend_in_memory(|writer| drop(symbols::add(&capture, &search, writer)));
                Ok(())
            },
        )));
        ui.close();
    }
}

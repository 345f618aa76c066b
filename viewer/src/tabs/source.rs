//! The Source tab: a function's source and instructions, with their samples.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use egui::{Align2, FontId, Ui, vec2};
use orbit_analysis::Selection;
use orbit_analysis::names::short_name;
use orbit_annotate::{Annotation, FunctionListing, ListingOptions, PathMapping};
use orbit_capture::ModuleId;

use super::tab::Tab;
use crate::context::ViewContext;
use crate::functions::{self, NamedFunction};
use crate::jobs::BackgroundJob;
use crate::picker::FilePicker;
use crate::table::{ROW, TableColumn, TableRow, TableView, halves};
use crate::{theme, units, widgets};

pub(crate) const TITLE: &str = "Source";

/// A function's module and name, the symbol locations and the source mappings.
type ListingKey = (ModuleId, String, Vec<PathBuf>, Vec<PathMapping>);

#[derive(Default)]
pub(super) struct SourceTab {
    listing: BackgroundJob<ListingKey, Result<Arc<FunctionListing>, String>>,
    annotation: BackgroundJob<(u64, Selection), Annotation>,
    cursor: SourceCursor,
    /// The version of the listing that the cursor is in, and the request that placed it.
    aimed: (u64, u64),
    /// The lines from which inlined code was stepped into, the outermost first.
    entered_from: Vec<(String, u32)>,
    picker: Option<FilePicker>,
}

/// The chosen line, and which of the two lists has yet to scroll to it.
#[derive(Default)]
struct SourceCursor {
    file: usize,
    line: u32,
    is_unseen: [bool; 2],
}

impl SourceCursor {
    fn at(annotation: &Annotation, file: &str, line: u32, is_unseen: [bool; 2]) -> Self {
        let file = annotation
            .files
            .iter()
            .position(|known| known.path == file)
            .unwrap_or(0);
        Self {
            file,
            line,
            is_unseen,
        }
    }
}

impl Tab for SourceTab {
    fn title(&self) -> &'static str {
        TITLE
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let Some(request) = &context.selection.source else {
            let hint =
                "Click the culprit of a hitch, or right-click any function and choose Show source.";
            return widgets::empty_state(ui, "No function is chosen", hint);
        };
        let target = request.function.clone();
        let key = (
            target.module,
            target.name.clone(),
            context.app.settings.capture.symbols.clone(),
            context.app.settings.source_mappings_for(context.app.game),
        );
        self.listing
            .update(&context.workers.for_snapshot(0, false), key.clone(), || {
                let options = ListingOptions {
                    search: context.app.machine.search(key.2.clone()),
                    mappings: key.3.clone(),
                };
                let capture = context.capture.clone();
                move || {
                    FunctionListing::load(&capture, &target, &options)
                        .map(Arc::new)
                        .map_err(|error| error.to_string())
                }
            });
        let listing = match self
            .listing
            .value()
            .filter(|_| self.listing.key() == Some(&key))
        {
            None => return widgets::empty_state(ui, "Loading", ""),
            Some(Err(problem)) => {
                return widgets::empty_state(ui, "Its code is not available", problem);
            }
            Some(Ok(listing)) => listing.clone(),
        };
        let version = self.listing.version();
        self.annotation
            .update(context.workers, (version, context.selected()), || {
                let (capture, selection) = (context.capture.clone(), context.selected());
                move || listing.annotate(&capture, &selection)
            });
        let is_current = self.annotation.key().is_some_and(|key| key.0 == version);
        let Some(annotation) = self.annotation.value().filter(|_| is_current) else {
            return;
        };
        let aim = (version, request.serial);
        if std::mem::replace(&mut self.aimed, aim) != aim {
            let hottest = annotation.hottest_line().or(annotation.lines.first());
            let line = request
                .line
                .clone()
                .or(hottest.map(|it| (it.file.clone(), it.line)));
            // Without lines, the disassembly still scrolls to its hottest instruction.
            let (file, line) = line.unwrap_or_default();
            self.cursor = SourceCursor::at(annotation, &file, line, [true; 2]);
            self.entered_from.clear();
        }
        let file = annotation.files.get(self.cursor.file);
        ui.horizontal(|ui| {
            let name = widgets::shortened(&short_name(&annotation.function), 60);
            let name = egui::RichText::new(name)
                .font(theme::bold(12.5))
                .color(theme::STRONG);
            let name = ui.add(egui::Label::new(name).sense(egui::Sense::CLICK));
            name.on_hover_text(widgets::shortened(&annotation.function, 600))
                .context_menu(|ui| {
                    let function = NamedFunction::called(
                        context.capture,
                        &annotation.module,
                        &annotation.function,
                    );
                    functions::menu(ui, &function, context);
                });
            if let Some(file) = file {
                let name = widgets::shortened(widgets::file_name(&file.path), 60);
                (ui.label(format!("{name}:{}", self.cursor.line)))
                    .on_hover_text(widgets::shortened(&file.path, 600));
            }
            ui.weak(format!(
                "{} of {}",
                units::count(annotation.samples),
                units::counted(annotation.total_samples, "sample")
            ));
            if file.is_some() && ui.button("Locate the file…").clicked() {
                self.picker = Some(FilePicker::new(Path::new("./")));
            }
            inlining_ui(ui, annotation, &mut self.cursor, &mut self.entered_from);
            for warning in &annotation.warnings {
                ui.add(
                    egui::Label::new(egui::RichText::new(warning).color(theme::WARNING)).truncate(),
                );
            }
        });
        let located = FilePicker::dialog(
            &mut self.picker,
            ui.ctx(),
            context.workers,
            "Locate the source file",
        );
        if let Some((file, located)) = file.zip(located) {
            let located = std::path::absolute(&located).unwrap_or(located);
            let mapping = PathMapping::infer(Path::new(&file.path), &located);
            context.edit_game_settings(move |game| {
                game.source_mappings.retain(|it| it.from != mapping.from);
                game.source_mappings.insert(0, mapping);
            });
        }
        let [mut left, mut right] = halves(ui, 0.55);
        lines_ui(&mut left, annotation, &mut self.cursor);
        instructions_ui(&mut right, annotation, &mut self.cursor);
    }
}

/// The buttons that step into the code that was inlined at the cursor, and out to where it was called.
fn inlining_ui(
    ui: &mut Ui,
    annotation: &Annotation,
    cursor: &mut SourceCursor,
    entered_from: &mut Vec<(String, u32)>,
) {
    let Some(file) = annotation.files.get(cursor.file) else {
        return;
    };
    let here = (file.path.clone(), cursor.line);
    if let Some(outer) = annotation
        .step_out_of(&here.0, here.1)
        .map(|it| (it.file.to_owned(), it.line))
        .or(entered_from.last().cloned())
        && ui.button("Step out").clicked()
    {
        let (file, line) = entered_from.pop().unwrap_or(outer);
        *cursor = SourceCursor::at(annotation, &file, line, [true; 2]);
        ui.ctx().request_repaint();
    }
    if let Some(inner) = annotation.step_into(&here.0, here.1)
        && ui
            .button(format!(
                "Step into {}",
                widgets::shortened(&short_name(inner.function), 40)
            ))
            .clicked()
    {
        entered_from.push(here);
        *cursor = SourceCursor::at(annotation, inner.file, inner.line, [true; 2]);
        ui.ctx().request_repaint();
    }
}

const fn columns(title: &'static str) -> [TableColumn; 3] {
    [(title, 0.0), ("Share", 64.0), ("Samples", 58.0)]
}

fn code(row: &mut TableRow<'_>, indent: f32, text: &str, samples: u64, annotation: &Annotation) {
    let (cell, text) = (
        row.cell(0),
        widgets::shortened(&text.replace('\t', "    "), 300),
    );
    let at = cell.left_center() + vec2(4.0 + indent, 0.0);
    (row.canvas.with_clip_rect(cell)).text(
        at,
        Align2::LEFT_CENTER,
        text,
        FontId::monospace(11.5),
        theme::TEXT,
    );
    if samples > 0 {
        row.share(1, samples as f64 / annotation.samples.max(1) as f64);
        row.number(2, units::count(samples));
    }
}

fn lines_ui(ui: &mut Ui, annotation: &Annotation, cursor: &mut SourceCursor) {
    let Some(file) = annotation.files.get(cursor.file) else {
        return widgets::empty_state(
            ui,
            "No line information",
            "Build with -g, or add a symbol location.",
        );
    };
    if file.found.is_none() {
        return widgets::empty_state(
            ui,
            "The source file was not found",
            &widgets::shortened(file.warning.as_ref().unwrap_or(&file.path), 300),
        );
    }
    let columns = columns("Line");
    let mut table = TableView::new(&columns, file.lines.len());
    table.scroll_to = std::mem::take(&mut cursor.is_unseen[0])
        .then_some((cursor.line as usize).saturating_sub(1));
    if let Some(doubt) = &file.warning {
        ui.add(egui::Label::new(egui::RichText::new(doubt).color(theme::WARNING)).wrap());
    }
    table.ui(ui, "lines", |index, mut row| {
        let number = index as u32 + 1;
        let line = annotation
            .lines
            .iter()
            .find(|line| line.line == number && line.file == file.path);
        row.select(number == cursor.line);
        let samples = line.map_or(0, |line| line.samples + line.inlined_samples);
        code(
            &mut row,
            0.0,
            &format!("{number:>5}  {}", file.lines[index]),
            samples,
            annotation,
        );
        if row.response.clicked() {
            (cursor.line, cursor.is_unseen[1]) = (number, true);
            row.ui.ctx().request_repaint();
        }
    });
}

fn instructions_ui(ui: &mut Ui, annotation: &Annotation, cursor: &mut SourceCursor) {
    const LANE: f32 = 5.0;
    const MOST_LANES: usize = 10;
    let (instructions, columns) = (&annotation.instructions, columns("Instruction"));
    let (path, line) = (
        annotation.files.get(cursor.file).map(|file| &file.path),
        cursor.line,
    );
    let is_chosen = |index: usize| {
        let own = &instructions[index];
        let calls = own
            .inlined
            .iter()
            .map(|it| (it.call_file.as_ref(), it.call_line));
        path.is_some()
            && calls
                .chain([(own.file.as_ref(), own.line)])
                .any(|it| it == (path, line))
    };
    let mut table = TableView::new(&columns, instructions.len());
    if std::mem::take(&mut cursor.is_unseen[1]) {
        let chosen = (0..instructions.len())
            .rev()
            .filter(|&index| path.is_none() || is_chosen(index));
        table.scroll_to = chosen.max_by_key(|&index| instructions[index].samples);
    }
    let jumps = || {
        annotation
            .jumps
            .iter()
            .filter(|jump| jump.lane < MOST_LANES)
    };
    let gutter = jumps().map(|jump| jump.lane + 1).max().unwrap_or(0) as f32 * LANE + 4.0;
    table.ui(ui, "instructions", |index, mut row| {
        let instruction = &instructions[index];
        row.select(is_chosen(index));
        let text = format!("{:x}  {}", instruction.address, instruction.text);
        code(&mut row, gutter, &text, instruction.samples, annotation);
        let end = row.cell(0).left_center() + vec2(gutter, 0.0);
        for jump in jumps()
            .filter(|jump| (jump.from.min(jump.to)..=jump.from.max(jump.to)).contains(&index))
        {
            let x = end.x - LANE * (jump.lane + 1) as f32;
            let reach = |continues: bool| if continues { ROW / 2.0 } else { 0.0 };
            let y = end.y - reach(index > jump.from.min(jump.to))
                ..=end.y + reach(index < jump.from.max(jump.to));
            row.canvas.column(x, y, theme::GREY);
            if index == jump.from || index == jump.to {
                row.canvas.row(
                    x..=end.x,
                    end.y,
                    if index == jump.to {
                        theme::ACCENT
                    } else {
                        theme::GREY
                    },
                );
            }
        }
        if let Some(file) = instruction.file.as_ref().filter(|_| row.response.clicked()) {
            *cursor = SourceCursor::at(annotation, file, instruction.line, [true, false]);
            row.ui.ctx().request_repaint();
        }
    });
}

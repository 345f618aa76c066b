//! The live list of processes.

use egui::{
    Align2, Button, FontId, Rect, RichText, Role, Sense, Ui, UiBuilder, WidgetInfo, pos2, vec2,
};
use orbit_recorder::processes::ProcessEntry;
use rustc_hash::FxHashMap;

use super::choice::StartChoice;
use super::watcher::ProcessRow;
use crate::app::target::CaptureTarget;
use crate::{theme, units, widgets};

/// The distance from the right edge of a row to that of each column, in points.
const BUTTON: f32 = 12.0;
const CPU: f32 = BUTTON + 88.0;
const PID: f32 = CPU + 56.0;
const NAME: f32 = PID + 72.0;

/// The list holds still under a pointer that has moved within this time, as it may be about to click.
const AIMING_SECONDS: f32 = 4.0;

#[derive(Default)]
pub(super) struct ProcessPicker {
    filter: String,
    /// Where each process was when the pointer came over the list. Rows must not move under a click.
    pinned: Option<FxHashMap<u32, usize>>,
}

impl ProcessPicker {
    /// `last` is the name of what was recorded last.
    pub(super) fn ui(
        &mut self,
        ui: &mut Ui,
        all: &[ProcessRow],
        last: &str,
        is_here: bool,
    ) -> Option<StartChoice> {
        let mut choice = None;
        if !all.iter().any(|row| row.process.has_layer) {
            choice = how_to_ui(ui, is_here);
            ui.add_space(6.0);
        }
        let edit = widgets::text_box(
            ui,
            &mut self.filter,
            "Filter by name, id or command",
            ui.available_width(),
        );
        let matches = |row: &&ProcessRow| {
            let ProcessEntry {
                pid, name, command, ..
            } = &row.process;
            widgets::has_words(&format!("{pid} {name} {command}"), &self.filter)
        };
        let (mut rows, foreign): (Vec<_>, Vec<_>) = all
            .iter()
            .filter(matches)
            .partition(|row| row.process.permitted);
        let typed = self.filter.trim();
        let is_named =
            |it: &ProcessEntry| it.name.eq_ignore_ascii_case(typed) || typed.parse() == Ok(it.pid);
        rows.sort_by_key(|row| !is_named(&row.process));
        if widgets::submitted(&edit) && !typed.is_empty() {
            choice = rows
                .first()
                .map(|row| StartChoice::Pick((&row.process).into()))
                .or(choice);
        }

        let mut area = ui.available_rect_before_wrap();
        let note = (!foreign.is_empty()).then(|| area.with_min_y(area.bottom() - 18.0));
        area.max.y = note.map_or(area.bottom(), |note| note.top());
        if let Some(note) = note {
            let text = format!(
                "Not shown: {} of other users, which only root can record.",
                units::count(foreign.len() as u64)
            );
            ui.painter().text(
                note.left_bottom(),
                Align2::LEFT_BOTTOM,
                text,
                theme::small(),
                theme::WEAK,
            );
        }
        let is_resting =
            ui.input(|input| input.pointer.time_since_last_movement() > AIMING_SECONDS);
        if edit.changed() || is_resting || !ui.rect_contains_pointer(area) {
            self.pinned = None;
        } else {
            let places = || {
                rows.iter()
                    .enumerate()
                    .map(|(at, row)| (row.process.pid, at))
                    .collect()
            };
            let pinned = self.pinned.get_or_insert_with(places);
            rows.sort_by_key(|row| {
                pinned
                    .get(&row.process.pid)
                    .copied()
                    .unwrap_or(if row.process.has_layer { 0 } else { usize::MAX })
            });
        }

        let ui = &mut ui.new_child(UiBuilder::new().max_rect(area));
        if rows.is_empty() {
            widgets::empty_state(
                ui,
                if typed.is_empty() {
                    "You have no other process"
                } else {
                    "No process matches"
                },
                "A program can be launched below.",
            );
            return choice;
        }
        ui.spacing_mut().item_spacing.y = 0.0;
        let (_, titles) = ui.allocate_space(vec2(ui.available_width(), 22.0));
        let font = theme::small();
        ui.painter().text(
            titles.left_center() + vec2(8.0, 0.0),
            Align2::LEFT_CENTER,
            "Process",
            font.clone(),
            theme::WEAK,
        );
        for (title, edge) in [("Id", PID), ("CPU", CPU)] {
            ui.painter().text(
                titles.right_center() - vec2(edge, 0.0),
                Align2::RIGHT_CENTER,
                title,
                font.clone(),
                theme::WEAK,
            );
        }
        let scroll = egui::ScrollArea::vertical()
            .auto_shrink(false)
            .min_scrolled_height(0.0);
        scroll.show_rows(ui, theme::LIST_ROW, rows.len(), |ui, shown| {
            for row in &rows[shown] {
                choice = row_ui(ui, row, row.process.name == last).or(choice.take());
            }
        });
        choice
    }
}

fn row_ui(
    ui: &mut Ui,
    ProcessRow {
        process,
        cpu_percent,
    }: &ProcessRow,
    was_last: bool,
) -> Option<StartChoice> {
    let (_, rect) = ui.allocate_space(vec2(ui.available_width(), theme::LIST_ROW));
    let target = CaptureTarget::from(process);
    let name = target.name();
    let response = ui.interact(rect, ui.scope_id().with(process.pid), Sense::click());
    response.widget_info(|| WidgetInfo::labeled(Role::Button, true, format!("Pick {name}")));
    let is_lit = ui.rect_contains_pointer(rect) || response.has_focus();
    if is_lit {
        ui.painter().rect_filled(rect, 4.0, theme::RAISED);
    }

    let font = FontId::proportional(13.0);
    let mut at = rect.left_center() + vec2(8.0, 0.0);
    let mut write = |text: String, font: &FontId, color| {
        at = widgets::paint_truncated(
            ui.painter(),
            at,
            rect.right() - NAME,
            text,
            font.clone(),
            color,
        ) + vec2(10.0, 0.0);
    };
    write(widgets::shortened(&process.name, 56), &font, theme::STRONG);
    for (applies, tag, color) in [
        (process.has_layer, "layer on", theme::GREEN),
        (process.recorded, "being recorded", theme::WARNING),
        (was_last, "last target", theme::ACCENT),
    ] {
        applies.then(|| write(tag.into(), &theme::small(), color));
    }
    write(
        widgets::shortened(&process.command, 300),
        &theme::small(),
        theme::WEAK,
    );
    let cpu = cpu_percent
        .map(|percent| format!("{percent}%"))
        .unwrap_or_default();
    let cpu_color = if *cpu_percent > Some(0) {
        theme::TEXT
    } else {
        theme::WEAK
    };
    for (text, edge, color) in [
        (process.pid.to_string(), PID, theme::WEAK),
        (cpu, CPU, cpu_color),
    ] {
        ui.painter().text(
            rect.right_center() - vec2(edge, 0.0),
            Align2::RIGHT_CENTER,
            text,
            font.clone(),
            color,
        );
    }

    if process.has_layer || is_lit {
        let place = Rect::from_min_size(
            pos2(rect.right() - BUTTON - 72.0, rect.top() + 3.0),
            vec2(72.0, theme::LIST_ROW - 6.0),
        );
        let button = if process.has_layer {
            widgets::main_button("Capture")
        } else {
            Button::new("Capture")
        };
        let mut corner = ui.new_child(UiBuilder::new().id_salt(process.pid).max_rect(place));
        if corner
            .put(place, button)
            .accessible_name(format!("Capture {name}"))
            .clicked()
        {
            return Some(StartChoice::Record(target));
        }
    }
    let hint = match process.has_layer {
        true => "Click to choose hooks first.",
        false => "Without the layer it has samples and hooks, but no frames or GPU times.",
    };
    let response = response.on_hover_text(format!(
        "{}\n\n{hint}",
        widgets::shortened(&process.command, 400)
    ));
    response.clicked().then_some(StartChoice::Pick(target))
}

fn how_to_ui(ui: &mut Ui, is_here: bool) -> Option<StartChoice> {
    ui.label("No running game has Orbit's layer on. One that does appears at the top.");
    let mut choice = None;
    let place = if is_here { "" } else { " there" };
    ui.horizontal_wrapped(|ui| {
        if ui
            .button("Install the layer")
            .on_hover_text("The same as `orbit install`")
            .clicked()
        {
            choice = Some(StartChoice::Install);
        }
        ui.weak(format!("once{place}, and start the game with"));
        const VARIABLE: &str = "ENABLE_ORBIT_VULKAN_LAYER=1";
        ui.label(RichText::new(VARIABLE).monospace().color(theme::ACCENT));
        let steam = format!("{VARIABLE} %command%");
        if ui
            .button("Copy for Steam")
            .on_hover_text(format!("Copies the launch option {steam}"))
            .clicked()
        {
            ui.ctx().copy_text(steam);
        }
    });
    choice
}

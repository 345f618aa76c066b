//! The dialog of capture options.

use std::collections::BTreeSet;
use std::time::Duration;

use egui::{DragValue, Ui};
use orbit_control::hooks::{Hook, Method};
use orbit_control::{Options, Unwind};
use orbit_files::{GameSettings, Settings};
use orbit_launch::GameId;

use crate::widgets::{self, Icon};

const WIDTH: f32 = 520.0;

pub(super) struct OptionsDialog {
    /// The game whose own options are shown.
    game: GameId,
    /// What `game` can be switched to.
    games: BTreeSet<GameId>,
    typed_hook: String,
    typed_frame_track: String,
}

impl OptionsDialog {
    pub(super) fn new(game: GameId, target: Option<GameId>, settings: &Settings) -> Self {
        let known = settings.games().cloned().chain(target);
        Self {
            games: known.chain([game.clone(), GameId::next_picked()]).collect(),
            game,
            typed_hook: String::new(),
            typed_frame_track: String::new(),
        }
    }

    pub(super) fn ui(&mut self, ui: &mut Ui, settings: &mut Settings) {
        ui.set_width(WIDTH);
        ui.heading("Capture options");
        ui.weak("They apply from the next capture on, and are remembered.");
        let height = ui.ctx().content_rect().height() - 170.0;
        let scroll = egui::ScrollArea::vertical().auto_shrink([false, true]);
        scroll
            .max_height(height)
            .min_scrolled_height(height)
            .show(ui, |ui| {
                group(ui, "For every game", |ui| {
                    frequency_ui(ui, &mut settings.capture);
                    kernel_ui(ui, &mut settings.capture);
                });
                ui.add_space(4.0);
                ui.separator();
                self.game_choice_ui(ui);
                settings.edit_game(&self.game.clone(), |own| self.game_ui(ui, own));
            });
    }

    fn game_choice_ui(&mut self, ui: &mut Ui) {
        let label = |game: &GameId, name: &str| match game.is_placeholder() {
            true if *game == GameId::next_picked() => "the next game that you pick".into(),
            true => widgets::shortened(&format!("the next game called {}", game.name()), 60),
            false => widgets::shortened(name, 70),
        };
        ui.horizontal(|ui| {
            widgets::section(ui, "Only for");
            let choice = egui::ComboBox::from_id_salt("game")
                .selected_text(label(&self.game, self.game.name()))
                .show_ui(ui, |ui| {
                    for game in &self.games {
                        let text = label(game, game.as_str());
                        ui.selectable_value(&mut self.game, game.clone(), text);
                    }
                });
            choice.response.accessible_name("Game");
        });
    }

    fn game_ui(&mut self, ui: &mut Ui, own: &mut GameSettings) {
        unwinding_ui(ui, own);
        let label = "Limit the depth of GPU markers to";
        optional(ui, &mut own.marker_depth, 3, label, |depth| {
            DragValue::new(depth).range(0..=1023).speed(0.1)
        });
        group(ui, "Hooks", |ui| {
            ui.horizontal(|ui| {
                let method = &mut own.hook_method;
                ui.radio_value(method, None, "Automatic");
                ui.radio_value(method, Some(Method::Uprobes), "uprobes");
                ui.radio_value(method, Some(Method::UserSpace), "User space");
            });
            let (name, hint) = (|hook: &Hook| hook.function.clone(), "Function to hook");
            let typed = &mut self.typed_hook;
            list(ui, &mut own.hooks, name, typed, hint, Hook::parse);
        });
        group(ui, "Frame tracks", |ui| {
            let hint = "Function, scope or marker that starts each frame";
            let (tracks, typed) = (&mut own.frame_tracks, &mut self.typed_frame_track);
            list(ui, tracks, String::clone, typed, hint, str::to_owned);
        });
    }
}

fn group(ui: &mut Ui, title: &str, contents: impl FnOnce(&mut Ui)) {
    ui.add_space(8.0);
    widgets::section(ui, title);
    ui.push_id(title, contents);
}

fn frequency_ui(ui: &mut Ui, options: &mut Options) {
    let mut frequency = Some(options.frequency).filter(|&hertz| hertz > 0);
    optional(
        ui,
        &mut frequency,
        Options::default().frequency,
        "Sample each running thread at",
        |hertz| {
            DragValue::new(hertz)
                .range(1..=20_000)
                .speed(10)
                .suffix(" Hz")
        },
    );
    options.frequency = frequency.unwrap_or(0);
}

fn unwinding_ui(ui: &mut Ui, options: &mut GameSettings) {
    ui.horizontal(|ui| {
        ui.label("Unwind with");
        ui.radio_value(&mut options.unwind, Unwind::Dwarf, "DWARF");
        ui.radio_value(&mut options.unwind, Unwind::FramePointers, "Frame pointers");
    });
    optional(
        ui,
        &mut options.stack_size,
        32_768,
        "Set the copy of the stack to",
        |bytes| {
            DragValue::new(bytes)
                .range(256..=65_000)
                .speed(64)
                .suffix(" bytes")
        },
    );
}

fn kernel_ui(ui: &mut Ui, options: &mut Options) {
    ui.checkbox(&mut options.thread_states, "Thread states");
    let stacks = egui::Checkbox::new(
        &mut options.wait_stacks,
        "Stacks of waits and wake-ups (as root)",
    );
    ui.add_enabled(options.thread_states, stacks);
    ui.checkbox(&mut options.page_faults, "Stacks of page faults");
    let period = options.memory_period.as_millis() as u32;
    let mut memory = options.memory.then_some(period);
    optional(ui, &mut memory, period, "Memory use, every", |period| {
        DragValue::new(period).range(1..=10_000).suffix(" ms")
    });
    options.memory = memory.is_some();
    if let Some(changed) = memory.filter(|&changed| changed != period) {
        options.memory_period = Duration::from_millis(changed.into());
    }
}

/// A check box, and beside it a number that starts as `usual`.
fn optional(
    ui: &mut Ui,
    value: &mut Option<u32>,
    usual: u32,
    label: &str,
    editor: impl FnOnce(&mut u32) -> DragValue<'_>,
) {
    ui.horizontal(|ui| {
        let (mut is_set, mut number) = (value.is_some(), value.unwrap_or(usual));
        let check = ui.checkbox(&mut is_set, label);
        let editor = editor(&mut number).clamp_existing_to_range(false);
        ui.add_enabled(is_set, editor).labelled_by(check.id);
        *value = is_set.then_some(number);
    });
}

/// Items that can be removed, and a box in which to type another.
fn list<T: PartialEq>(
    ui: &mut Ui,
    items: &mut Vec<T>,
    name: impl Fn(&T) -> String,
    typed: &mut String,
    hint: &str,
    parse: impl FnOnce(&str) -> T,
) {
    let mut removed = None;
    egui::ScrollArea::vertical()
        .max_height(100.0)
        .show_rows(ui, 22.0, items.len(), |ui, rows| {
            for index in rows {
                let name = widgets::shortened(&name(&items[index]), 70);
                ui.horizontal(|ui| {
                    if widgets::icon_button(ui, Icon::Close, &format!("Remove {name}")).clicked() {
                        removed = Some(index);
                    }
                    ui.label(name);
                });
            }
        });
    if let Some(index) = removed {
        items.remove(index);
    }
    ui.horizontal(|ui| {
        let edit = widgets::text_box(ui, typed, hint, WIDTH - 80.0);
        if (ui.button("Add").clicked() || widgets::submitted(&edit)) && !typed.trim().is_empty() {
            let item = parse(std::mem::take(typed).trim());
            if !items.contains(&item) {
                items.push(item);
            }
        }
    });
}

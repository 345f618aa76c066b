//! The keyboard. One table drives both the shortcuts and the help overlay.

use egui::{Event, Key, Modifiers, RichText, Ui};

use crate::{theme, widgets};

/// What a key press asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum KeyCommand {
    ToggleCapture,
    Open,
    Help,
    Search,
    StepMatch(isize),
    StepFrame(isize),
    StepSlowFrame(isize),
    StepHitch(isize),
    WorstHitch,
    StepNeighbour(isize),
    StepIterators(isize),
    AddIterator,
    FitSelection,
    ShowAll,
    ShowEnd,
    TogglePanel,
    Deselect,
}

struct HelpEntry {
    shown: &'static str,
    does: &'static str,
    bindings: &'static [(Modifiers, Key, KeyCommand)],
}

const NONE: Modifiers = Modifiers::NONE;
const SHIFT: Modifiers = Modifiers::SHIFT;
const CTRL: Modifiers = Modifiers::COMMAND;

const fn entry(
    shown: &'static str,
    does: &'static str,
    bindings: &'static [(Modifiers, Key, KeyCommand)],
) -> HelpEntry {
    HelpEntry {
        shown,
        does,
        bindings,
    }
}

/// Entries without bindings describe the mouse and the held keys, which the timeline reads itself.
#[rustfmt::skip]
const SECTIONS: [(&str, &[HelpEntry]); 4] = {
    use KeyCommand::*;
    [
        ("Move", &[
            entry("W S", "Zoom in and out at the pointer", &[]),
            entry("Ctrl+wheel", "Zoom at the pointer", &[]),
            entry("A D", "Pan left and right", &[]),
            entry("Drag", "Pan in both directions", &[]),
            entry("Wheel", "Scroll the tracks; with Shift, pan", &[]),
            entry("F", "Fit the selection", &[(NONE, Key::F, FitSelection)]),
            entry("Home", "Show the whole capture", &[(NONE, Key::Home, ShowAll)]),
            entry("Space", "Show the last 2 s and follow the end", &[(NONE, Key::Space, ShowEnd)]),
        ]),
        ("Select", &[
            entry("Click", "Select an event, a frame or a thread", &[]),
            entry("Double-click", "Zoom to an event", &[]),
            entry("Right-drag", "Measure and select a range", &[]),
            entry("Shift+drag", "The same, as is a drag on the ruler", &[]),
            entry("Right-click", "Iterators, frame tracks and more", &[]),
            entry("Esc", "Select nothing", &[(NONE, Key::Escape, Deselect)]),
        ]),
        ("Step", &[
            entry("K J", "Previous and next hitch",
                &[(NONE, Key::K, StepHitch(-1)), (NONE, Key::J, StepHitch(1))]),
            entry("H", "The worst hitch", &[(NONE, Key::H, WorstHitch)]),
            entry("← →", "Previous and next frame",
                &[(NONE, Key::ArrowLeft, StepFrame(-1)), (NONE, Key::ArrowRight, StepFrame(1))]),
            entry("Shift+← Shift+→", "Previous and next slow frame",
                &[(SHIFT, Key::ArrowLeft, StepSlowFrame(-1)), (SHIFT, Key::ArrowRight, StepSlowFrame(1))]),
            entry(", .", "Previous and next event in the row",
                &[(NONE, Key::Comma, StepNeighbour(-1)), (NONE, Key::Period, StepNeighbour(1))]),
            entry("I", "Add an iterator on the selection", &[(NONE, Key::I, AddIterator)]),
            entry("P N", "Move all iterators back and on",
                &[(NONE, Key::P, StepIterators(-1)), (NONE, Key::N, StepIterators(1))]),
            entry("Ctrl+F", "Search names, causes, frame numbers", &[(CTRL, Key::F, Search), (NONE, Key::Slash, Search)]),
            entry("Shift+F3 F3", "Previous and next match",
                &[(SHIFT, Key::F3, StepMatch(-1)), (NONE, Key::F3, StepMatch(1))]),
        ]),
        ("Window", &[
            entry("F5", "Start or stop a capture", &[(NONE, Key::F5, ToggleCapture)]),
            entry("Ctrl+O", "Open a capture", &[(CTRL, Key::O, Open)]),
            entry("T", "Hide or show the tabs", &[(NONE, Key::T, TogglePanel)]),
            entry("Ctrl+Plus Ctrl+Minus", "Larger and smaller text", &[]),
            entry("F1 ?", "This help", &[(NONE, Key::F1, Help), (NONE, Key::Questionmark, Help)]),
        ]),
    ]
};

/// Whether plain keys are meant for a text box, a dialog or a menu.
pub(crate) fn are_taken(ctx: &egui::Context) -> bool {
    let has_dialog = ctx.memory(|memory| memory.top_modal_layer().is_some());
    ctx.text_edit_focused() || has_dialog || egui::Popup::is_any_open(ctx)
}

/// The commands typed since the last pass. While `taken`, only those that type nothing count.
pub(crate) fn pressed(ctx: &egui::Context, taken: bool) -> Vec<KeyCommand> {
    let command_of = |event: &Event| {
        let &Event::Key {
            key,
            pressed: true,
            repeat,
            modifiers,
            ..
        } = event
        else {
            return None;
        };
        let types = !modifiers.command && !matches!(key, Key::F1 | Key::F3 | Key::F5);
        // Some keyboard layouts need Shift for these.
        let shifted = matches!(key, Key::Questionmark | Key::Slash | Key::Period);
        let modifiers = Modifiers {
            shift: modifiers.shift && !shifted,
            ..modifiers
        };
        let entries = SECTIONS.iter().flat_map(|(_, entries)| *entries);
        let &(.., command) = entries
            .flat_map(|entry| entry.bindings)
            .find(|binding| binding.1 == key && modifiers.matches_exact(binding.0))?;
        let toggles = matches!(
            command,
            KeyCommand::ToggleCapture
                | KeyCommand::Help
                | KeyCommand::TogglePanel
                | KeyCommand::AddIterator
        );
        (!(taken && types || repeat && toggles)).then_some(command)
    };
    ctx.input(|input| input.events.iter().filter_map(command_of).collect())
}

pub(crate) fn help_ui(ui: &mut Ui) {
    ui.heading("Keys and mouse");
    ui.add_space(6.0);
    ui.spacing_mut().interact_size.y = 18.0;
    ui.horizontal_top(|ui| {
        for column in SECTIONS.chunks(2) {
            egui::Grid::new(column[0].0)
                .spacing([12.0, 4.0])
                .show(ui, |ui| {
                    for (title, entries) in column {
                        widgets::section(ui, title);
                        ui.end_row();
                        for entry in *entries {
                            ui.horizontal(|ui| {
                                entry.shown.split(' ').for_each(|key| keycap(ui, key))
                            });
                            ui.label(entry.does);
                            ui.end_row();
                        }
                        ui.end_row();
                    }
                });
            ui.add_space(12.0);
        }
    });
}

fn keycap(ui: &mut Ui, key: &str) {
    egui::Frame::new()
        .fill(theme::CANVAS)
        .corner_radius(4)
        .inner_margin(egui::Margin::symmetric(6, 0))
        .show(ui, |ui| ui.label(RichText::new(key).color(theme::ACCENT)));
}

//! The captures that were recorded or opened lately.

use egui::{AtomExt, Button, RichText, Ui, vec2};
use orbit_files::library::RecentCapture;

use super::choice::StartChoice;
use crate::widgets::{self, Icon};
use crate::{theme, units};

/// The height that the card needs besides its rows.
const SURROUNDINGS: f32 = 132.0;

/// `height` is that of its card.
pub(super) fn ui(ui: &mut Ui, recent: &[RecentCapture], height: f32) -> Option<StartChoice> {
    let mut choice = None;
    ui.horizontal(|ui| {
        if ui.button("Open a file…").clicked() {
            choice = Some(StartChoice::Browse);
        }
        ui.weak("or drop one on this window");
    });
    ui.label(
        RichText::new(".orbitcap, Google's .orbit, trace.dat or a MangoHud log")
            .small()
            .weak(),
    );
    ui.add_space(4.0);
    let scroll = egui::ScrollArea::vertical()
        .id_salt("recent")
        .max_height((height - SURROUNDINGS).max(4.0 * theme::LIST_ROW));
    scroll.show(ui, |ui| {
        ui.spacing_mut().item_spacing = vec2(2.0, 0.0);
        for capture in recent {
            choice = ui
                .horizontal(|ui| row_ui(ui, capture))
                .inner
                .or(choice.take());
        }
    });
    choice
}

fn row_ui(
    ui: &mut Ui,
    RecentCapture {
        path,
        bytes,
        modified,
    }: &RecentCapture,
) -> Option<StartChoice> {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let name = widgets::shortened(file.strip_suffix(".orbitcap").unwrap_or(&file), 100);
    let age = ago(modified.elapsed().map_or(0, |age| age.as_secs()));
    let button = Button::selectable(
        false,
        RichText::new(name).color(theme::STRONG).atom_shrink(true),
    );
    let button = button
        .right_text(RichText::new(age).small().weak())
        .truncate();
    let size = vec2(ui.available_width() - 26.0, theme::LIST_ROW);
    let opened = ui
        .add_sized(size, button.min_size(size))
        .accessible_name(&*file);
    if opened
        .on_hover_text(format!("{}\n{}", path.display(), units::bytes(*bytes)))
        .clicked()
    {
        return Some(StartChoice::Open(path.clone()));
    }
    let rename = widgets::icon_button(ui, Icon::Pencil, &format!("Rename {file}"));
    rename.clicked().then(|| StartChoice::Rename(path.clone()))
}

fn ago(seconds: u64) -> String {
    let (count, unit) = match seconds {
        0..60 => return "just now".into(),
        60..3600 => return format!("{} min ago", seconds / 60),
        3600..86_400 => (seconds / 3600, "hour"),
        _ => (seconds / 86_400, "day"),
    };
    format!("{} ago", units::counted(count, unit))
}

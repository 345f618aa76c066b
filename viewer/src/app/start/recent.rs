//! The captures that were recorded or opened lately.

use egui::{RichText, Role, Sense, Ui, WidgetInfo, vec2};
use orbit_files::library::{RecentCapture, local_date};
use orbit_files::summaries::{self, CaptureSummary};
use orbit_user::Dirs;

use super::choice::StartChoice;
use crate::jobs::{BackgroundJob, JobRunner};
use crate::widgets::{self, Icon};
use crate::{theme, units};

/// The height that the card needs besides its rows.
const SURROUNDINGS: f32 = 132.0;
const ROW: f32 = 40.0;

/// The summaries of the captures, which arrive after the list does.
#[derive(Default)]
pub(super) struct Summaries {
    listed: Vec<RecentCapture>,
    /// The files that were growing when the list last changed. They would be read again every second.
    growing: Vec<RecentCapture>,
    read: BackgroundJob<Vec<RecentCapture>, Vec<Option<CaptureSummary>>>,
}

impl Summaries {
    pub(super) fn update(&mut self, workers: &JobRunner, dirs: &Dirs, recent: &[RecentCapture]) {
        if self.listed != recent {
            let has_grown = |it: &&RecentCapture| {
                self.listed
                    .iter()
                    .any(|old| old.path == it.path && old.bytes < it.bytes)
            };
            self.growing = recent.iter().filter(has_grown).cloned().collect();
            self.listed = recent.to_vec();
        }
        self.growing
            .retain(|it| it.modified.elapsed().is_ok_and(|age| age.as_secs() < 3));
        let settled = Vec::from_iter(
            recent
                .iter()
                .filter(|it| !self.growing.contains(it))
                .cloned(),
        );
        self.read.update(workers, settled.clone(), || {
            let dirs = dirs.clone();
            move || summaries::of(&dirs, &settled)
        });
    }

    fn of(&self, capture: &RecentCapture) -> Option<&CaptureSummary> {
        let index = self.read.key()?.iter().position(|it| it == capture)?;
        self.read.value()?[index].as_ref()
    }
}

/// `height` is that of its card.
pub(super) fn ui(ui: &mut Ui, summaries: &Summaries, height: f32) -> Option<StartChoice> {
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
        for capture in &summaries.listed {
            choice = ui
                .horizontal(|ui| row_ui(ui, capture, summaries.of(capture)))
                .inner
                .or(choice.take());
        }
    });
    choice
}

fn row_ui(
    ui: &mut Ui,
    capture: &RecentCapture,
    summary: Option<&CaptureSummary>,
) -> Option<StartChoice> {
    let path = &capture.path;
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let name = file.strip_suffix(".orbitcap").unwrap_or(&file);
    let game = summary
        .map(|it| it.game.as_str())
        .filter(|it| !it.is_empty());
    let mut facts = vec![local_date(
        summary.map_or(capture.modified, |it| it.started),
    )];
    match summary.and_then(|it| Some((it.length_ns?, it))) {
        Some((length, summary)) => {
            let about = if summary.is_exact { "" } else { "about " };
            facts.extend([
                length_of(length),
                about.to_owned() + &units::counted(summary.hitches as u64, "hitch"),
            ]);
        }
        None => facts.push(units::bytes(capture.bytes)),
    }

    let (rect, opened) =
        ui.allocate_exact_size(vec2(ui.available_width() - 26.0, ROW), Sense::click());
    opened.widget_info(|| WidgetInfo::labeled(Role::Button, true, &*file));
    if opened.hovered() || opened.has_focus() {
        ui.painter().rect_filled(rect, 4.0, theme::RAISED);
    }
    let write = |at, text: &str, font, color| {
        widgets::paint_truncated(
            ui.painter(),
            at,
            rect.right(),
            widgets::shortened(text, 100),
            font,
            color,
        )
    };
    let title = egui::FontId::proportional(13.0);
    let end = write(
        rect.left_top() + vec2(8.0, 12.0),
        game.unwrap_or(name),
        title,
        theme::STRONG,
    );
    game.filter(|it| *it != name)
        .map(|_| write(end + vec2(8.0, 0.0), name, theme::small(), theme::WEAK));
    write(
        rect.left_top() + vec2(8.0, 29.0),
        &facts.join(" · "),
        theme::small(),
        theme::TEXT,
    );
    if opened
        .on_hover_text(format!(
            "{}\n{}",
            path.display(),
            units::bytes(capture.bytes)
        ))
        .clicked()
    {
        return Some(StartChoice::Open(path.clone()));
    }
    let rename = widgets::icon_button(ui, Icon::Pencil, &format!("Rename {file}"));
    rename.clicked().then(|| StartChoice::Rename(path.clone()))
}

fn length_of(ns: u64) -> String {
    match ns / 1_000_000_000 {
        ..120 => units::duration(ns),
        seconds => format!("{} min", (seconds + 30) / 60),
    }
}

//! The Export tab: the selection, in the format of another tool.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, TryRecvError};

use egui::Ui;
use orbit_capture::Writer;
use orbit_files::kinds::ExportKind;
use orbit_formats::export::{ExportTable, Format};

use super::tab::Tab;
use crate::context::ViewContext;
use crate::picker::path_of;
use crate::widgets;

pub(super) struct ExportTab {
    format: Format,
    table: ExportTable,
    typed_path: String,
    /// Brings what to say once the file is written.
    writing: Option<Receiver<String>>,
    outcome: String,
}

impl ExportTab {
    pub(super) fn new() -> Self {
        Self {
            format: Format::Csv,
            table: ExportTable::Frames,
            typed_path: String::new(),
            writing: None,
            outcome: String::new(),
        }
    }

    fn write(&mut self, path: PathBuf, context: &ViewContext<'_>) {
        let (mut capture, mut selection) = (context.capture.clone(), context.selected());
        let track = context.frame_track().map(|track| &track.name);
        if self.format.takes_one_frame_track(self.table) {
            selection.frame_track = track.cloned();
        }
        // This does for one export what `orbit export --frame-track` does.
        if let Some(name) = track.filter(|name| context.added_frame_tracks.contains(name)) {
            let mut writer = Writer::resume(&capture);
            writer.frame_tracks([&[name.to_owned()], capture.frame_tracks()].concat());
            capture = capture.amended(writer.take());
        }
        let (format, table) = (self.format, self.table);
        self.outcome = "Writing…".into();
        self.writing = Some(context.workers.spawn(move || {
            match orbit_user::output::write_file(&path, &ExportKind(format), |out| {
                format.write(&capture, table, &selection, out)
            }) {
                Ok(earlier) => {
                    let kept = earlier
                        .map(|it| format!("\nThe earlier capture is kept as {}", it.display()));
                    let kept = kept.unwrap_or_default();
                    let caveats = format.caveats(&capture, table, &selection).into_iter();
                    let caveats = String::from_iter(caveats.map(|it| format!("\nNote: {it}.")));
                    format!("Wrote {}{kept}{caveats}", path.display())
                }
                Err(error) => error.to_string(),
            }
        }));
    }
}

impl Tab for ExportTab {
    fn title(&self) -> &'static str {
        "Export"
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        match self.writing.as_ref().map(Receiver::try_recv) {
            None | Some(Err(TryRecvError::Empty)) => {}
            Some(outcome) => {
                self.outcome = outcome.unwrap_or("The export stopped on an internal error.".into());
                self.writing = None;
            }
        }
        ui.horizontal_wrapped(|ui| {
            ui.add_sized(
                [52.0, 18.0],
                egui::Label::new(egui::RichText::new("Format").weak()),
            );
            for &format in Format::ALL {
                ui.radio_value(&mut self.format, format, format.name());
            }
            ui.weak(self.format.description());
        });
        if self.format.has_tables() {
            ui.horizontal_wrapped(|ui| {
                ui.add_sized(
                    [52.0, 18.0],
                    egui::Label::new(egui::RichText::new("Table").weak()),
                );
                for table in ExportTable::all() {
                    ui.radio_value(&mut self.table, table, table.name());
                }
            });
        }
        ui.horizontal(|ui| {
            let edit = widgets::text_box(ui, &mut self.typed_path, "File to write", 420.0);
            let mut path = path_of(&self.typed_path);
            if path.extension().is_none() {
                path.set_extension(self.format.extension());
            }
            let is_ready = self.writing.is_none() && !self.typed_path.trim().is_empty();
            let verb = if path.is_file() {
                "Replace the file"
            } else {
                "Write the file"
            };
            let is_clicked = ui.add_enabled(is_ready, egui::Button::new(verb)).clicked();
            if is_clicked || (is_ready && widgets::submitted(&edit) && !path.exists()) {
                self.write(path, context);
            }
        });
        let takes_one_track = self.format.takes_one_frame_track(self.table);
        let is_added = |name| context.added_frame_tracks.contains(name);
        let track = context.frame_track();
        if let Some(track) = track.filter(|it| takes_one_track || is_added(&it.name)) {
            let name = widgets::shortened(&track.name, 60);
            ui.weak(format!(
                "Frames are those of {name}, as in the frame graph."
            ));
        }
        ui.label(&self.outcome);
    }
}

//! The dialog that writes a report or another tool's format, and the summary for the clipboard.

use std::io;
use std::sync::mpsc::{Receiver, TryRecvError};

use egui::Ui;
use orbit_analysis::Selection;
use orbit_capture::{Capture, Writer};
use orbit_files::kinds::ExportKind;
use orbit_formats::export::{ExportTable, Format};

use crate::context::ViewContext;
use crate::picker::path_of;
use crate::selection::ViewAction;
use crate::widgets;

const WIDTH: f32 = 560.0;
const INTERNAL_ERROR: &str = "The export stopped on an internal error.";

#[derive(Default)]
pub(crate) struct Exporter {
    /// What was asked for since the last pass.
    pub(crate) wants_dialog: Option<Format>,
    pub(crate) wants_copy: bool,
    dialog: Option<ExportDialog>,
    copying: Option<Receiver<io::Result<Vec<u8>>>>,
}

impl Exporter {
    pub(crate) fn ui(&mut self, ctx: &egui::Context, context: &ViewContext<'_>) {
        if std::mem::take(&mut self.wants_copy) {
            let export = Export::new(
                Format::Markdown,
                ExportTable::Frames,
                Selection::all(),
                context,
            );
            self.copying = Some(context.workers.spawn(move || {
                let mut text = Vec::new();
                export.write(&mut text).map(|()| text)
            }));
        }
        match arrived(&mut self.copying) {
            Some(Some(Ok(text))) => {
                ctx.copy_text(String::from_utf8_lossy(&text).into());
                context.request(ViewAction::Remark(
                    "A summary in Markdown is on the clipboard.".into(),
                ));
            }
            Some(Some(Err(error))) => context.request(ViewAction::Report(error.to_string())),
            Some(None) => context.request(ViewAction::Report(INTERNAL_ERROR.into())),
            None => {}
        }
        if let Some(format) = self.wants_dialog.take() {
            self.dialog = Some(ExportDialog::new(format, context));
        }
        let Some(dialog) = &mut self.dialog else {
            return;
        };
        let modal = egui::Modal::new(egui::Id::unique("export"))
            .frame(egui::Frame::window(&ctx.global_style()));
        let shown = modal.show(ctx, |ui| {
            dialog.ui(ui, context);
            ui.button("Close").clicked()
        });
        self.dialog.take_if(|_| shown.inner || shown.should_close());
    }
}

/// The result of some work once it has ended: `Some(None)` if it panicked.
fn arrived<T>(work: &mut Option<Receiver<T>>) -> Option<Option<T>> {
    match work.as_ref()?.try_recv() {
        Err(TryRecvError::Empty) => None,
        result => work.take().map(|_| result.ok()),
    }
}

/// All that the writing of one export needs, off the window's thread.
struct Export {
    format: Format,
    table: ExportTable,
    capture: Capture,
    selection: Selection,
}

impl Export {
    fn new(
        format: Format,
        table: ExportTable,
        mut selection: Selection,
        context: &ViewContext<'_>,
    ) -> Self {
        let (mut capture, track) = (
            context.capture.clone(),
            context.frame_track().map(|track| &track.name),
        );
        if format.takes_one_frame_track(table) {
            selection.frame_track = track.cloned();
        }
        // This does for one export what `orbit export --frame-track` does.
        if let Some(name) = track.filter(|name| context.added_frame_tracks.contains(name)) {
            let mut writer = Writer::resume(&capture);
            writer.frame_tracks([&[name.to_owned()], capture.frame_tracks()].concat());
            capture = capture.amended(writer.take());
        }
        Self {
            format,
            table,
            capture,
            selection,
        }
    }

    fn write(&self, out: &mut dyn io::Write) -> io::Result<()> {
        self.format
            .write(&self.capture, self.table, &self.selection, out)
    }

    /// Returns what to tell the user.
    fn save(&self, path: &std::path::Path) -> String {
        match orbit_user::output::write_file(path, &ExportKind(self.format), |out| self.write(out))
        {
            Ok(earlier) => {
                let kept =
                    earlier.map(|it| format!("\nThe earlier capture is kept as {}", it.display()));
                let caveats = self
                    .format
                    .caveats(&self.capture, self.table, &self.selection)
                    .into_iter();
                let caveats = String::from_iter(caveats.map(|it| format!("\nNote: {it}.")));
                format!(
                    "Wrote {}{}{caveats}",
                    path.display(),
                    kept.unwrap_or_default()
                )
            }
            Err(error) => error.to_string(),
        }
    }
}

struct ExportDialog {
    format: Format,
    table: ExportTable,
    only_selection: bool,
    typed_path: String,
    /// Brings what to say once the file is written.
    writing: Option<Receiver<String>>,
    outcome: String,
}

impl ExportDialog {
    fn new(format: Format, context: &ViewContext<'_>) -> Self {
        let beside = context
            .app
            .file
            .map(|it| it.with_extension(format.extension()).display().to_string());
        Self {
            format,
            table: ExportTable::Frames,
            only_selection: false,
            typed_path: beside.unwrap_or_default(),
            writing: None,
            outcome: String::new(),
        }
    }

    fn ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        if let Some(outcome) = arrived(&mut self.writing) {
            self.outcome = outcome.unwrap_or(INTERNAL_ERROR.into());
        }
        ui.set_width(WIDTH);
        ui.heading("Export");
        let old_ending = format!(".{}", self.format.extension());
        ui.horizontal_wrapped(|ui| {
            for &format in Format::ALL {
                ui.radio_value(&mut self.format, format, format.name());
            }
        });
        if let Some(stem) = self.typed_path.strip_suffix(&old_ending) {
            self.typed_path = format!("{stem}.{}", self.format.extension());
        }
        ui.weak(self.format.description());
        if self.format.has_tables() {
            ui.horizontal_wrapped(|ui| {
                for table in ExportTable::all() {
                    ui.radio_value(&mut self.table, table, table.name());
                }
            });
        }
        if context.selection.time().is_some() || context.selection.thread.is_some() {
            ui.checkbox(&mut self.only_selection, "Only the selection");
        }
        ui.horizontal(|ui| self.file_ui(ui, context));
        let takes_one_track = self.format.takes_one_frame_track(self.table);
        let track = context
            .frame_track()
            .filter(|_| context.frame_sets.len() > 1);
        if let Some(track) =
            track.filter(|it| takes_one_track || context.added_frame_tracks.contains(&it.name))
        {
            let name = widgets::shortened(&track.name, 60);
            ui.weak(format!(
                "Frames are those of {name}, as in the frame graph."
            ));
        }
        ui.label(&self.outcome);
    }

    fn file_ui(&mut self, ui: &mut Ui, context: &ViewContext<'_>) {
        let edit = widgets::text_box(ui, &mut self.typed_path, "File to write", WIDTH - 130.0);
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
        let is_clicked = ui
            .add_enabled(is_ready, widgets::main_button(verb))
            .clicked();
        let is_entered = is_ready && widgets::submitted(&edit) && !path.exists();
        if !is_clicked && !is_entered {
            return;
        }
        if path.exists()
            && context
                .app
                .file
                .is_some_and(|it| it.canonicalize().ok() == path.canonicalize().ok())
        {
            self.outcome = "That is the capture itself; choose another file.".into();
            return;
        }
        let selection = if self.only_selection {
            context.selected()
        } else {
            Selection::all()
        };
        let export = Export::new(self.format, self.table, selection, context);
        self.outcome = "Writing…".into();
        self.writing = Some(context.workers.spawn(move || export.save(&path)));
    }
}

//! A dialog that picks a file. It is drawn by the viewer itself, so it works on any desktop and
//! over a forwarded display.

use std::path::{Path, PathBuf};

use egui::{Button, RichText, Ui};

use crate::jobs::{BackgroundJob, JobRunner};
use crate::{theme, units, widgets};

const WIDTH: f32 = 560.0;
const ROW: f32 = 22.0;

struct FolderEntry {
    name: String,
    path: PathBuf,
    /// `None` for a folder.
    size: Option<u64>,
}

/// A typed path, and the files and folders that complete it.
pub(crate) struct FilePicker {
    typed: String,
    listing: BackgroundJob<PathBuf, Result<Vec<FolderEntry>, String>>,
    wants_focus: bool,
    /// Whether it has a button that chooses the folder in view.
    takes_folders: bool,
}

impl FilePicker {
    /// Starts with `typed` in the box. The path of a folder ends in a slash.
    pub(crate) fn new(typed: &Path) -> Self {
        Self {
            typed: typed.display().to_string(),
            listing: BackgroundJob::default(),
            wants_focus: true,
            takes_folders: false,
        }
    }

    pub(crate) fn taking_folders(self) -> Self {
        Self {
            takes_folders: true,
            ..self
        }
    }

    /// Shows `picker`, if there is one, over the window until a file is chosen or it is dismissed.
    pub(crate) fn dialog(
        picker: &mut Option<Self>,
        ctx: &egui::Context,
        workers: &JobRunner,
        title: &str,
    ) -> Option<PathBuf> {
        let open = picker.as_mut()?;
        let shown = egui::Modal::new(egui::Id::unique(title)).show(ctx, |ui| {
            ui.heading(title);
            open.ui(ui, workers, "Open")
        });
        picker.take_if(|_| shown.inner.is_some() || shown.should_close());
        shown.inner
    }

    /// Returns the path once one is chosen. `verb` labels the button that takes the typed path.
    pub(crate) fn ui(&mut self, ui: &mut Ui, workers: &JobRunner, verb: &str) -> Option<PathBuf> {
        ui.set_width(WIDTH);
        let mut chosen = None;
        ui.horizontal(|ui| {
            let path = widgets::text_box(ui, &mut self.typed, "Path", WIDTH - 80.0);
            if std::mem::take(&mut self.wants_focus) {
                path.request_focus();
            }
            if ui.button(verb).clicked() || widgets::submitted(&path) {
                chosen = Some(path_of(&self.typed));
            }
        });
        let typed = path_of(&self.typed);
        let (folder, prefix) = match (typed.parent(), typed.file_name()) {
            (Some(folder), Some(name)) if !self.typed.ends_with('/') => {
                (folder.to_owned(), name.to_string_lossy().to_lowercase())
            }
            _ => (typed, String::new()),
        };
        if self.takes_folders && ui.button("Take every file of this folder").clicked() {
            return Some(folder);
        }
        let listing = self
            .listing
            .update(workers, folder.clone(), || move || list(&folder));
        ui.allocate_ui(egui::vec2(WIDTH, 300.0), |ui| {
            ui.take_available_space();
            match listing {
                Some(Ok(entries)) => chosen = entries_ui(ui, entries, &prefix).or(chosen.take()),
                Some(Err(problem)) => drop(ui.colored_label(theme::WARNING, problem)),
                None => {}
            }
        });
        let chosen = chosen?;
        if chosen.is_dir() {
            *self = Self {
                takes_folders: self.takes_folders,
                ..Self::new(&chosen.join(""))
            };
            return None;
        }
        Some(chosen)
    }
}

fn entries_ui(ui: &mut Ui, entries: &[FolderEntry], prefix: &str) -> Option<PathBuf> {
    let is_shown = |entry: &&FolderEntry| {
        let is_hidden = entry.name.starts_with('.') && entry.name != "../";
        entry.name.to_lowercase().starts_with(prefix) && !(is_hidden && prefix.is_empty())
    };
    let shown: Vec<_> = entries.iter().filter(is_shown).collect();
    let mut chosen = None;
    let scroll = egui::ScrollArea::vertical().auto_shrink(false);
    scroll.show_rows(ui, ROW, shown.len(), |ui, rows| {
        for entry in &shown[rows] {
            let (color, size) = match entry.size {
                Some(size) => (theme::TEXT, units::bytes(size)),
                None => (theme::ACCENT, String::new()),
            };
            let button = Button::selectable(false, RichText::new(&entry.name).color(color))
                .right_text(RichText::new(size).weak())
                .truncate()
                .min_size(egui::vec2(ui.available_width(), ROW));
            if ui.add(button).clicked() {
                chosen = Some(entry.path.clone());
            }
        }
    });
    chosen
}

/// Reads a path as people type or paste it: padded, quoted, as a `file://` address or from `~`.
pub(crate) fn path_of(typed: &str) -> PathBuf {
    let typed = typed.trim().trim_matches(['"', '\'']);
    let typed = typed.strip_prefix("file://").unwrap_or(typed);
    match (typed.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => Path::new(".").join(typed),
    }
}

/// The parent, then the folders, then the files.
fn list(folder: &Path) -> Result<Vec<FolderEntry>, String> {
    let explain = |error| format!("Cannot list {}: {error}", folder.display());
    let folder = &folder.canonicalize().map_err(explain)?;
    let read = |entry: std::fs::DirEntry| {
        let path = entry.path();
        let metadata = path.metadata().ok()?;
        let slash = if metadata.is_dir() { "/" } else { "" };
        let name = format!("{}{slash}", entry.file_name().display());
        let size = (!metadata.is_dir()).then_some(metadata.len());
        Some(FolderEntry { name, path, size })
    };
    let entries = folder.read_dir().map_err(explain)?.flatten();
    let mut entries: Vec<_> = entries.filter_map(read).collect();
    entries.sort_by_cached_key(|entry| (entry.size.is_some(), entry.name.to_lowercase()));
    let parent = folder.parent().map(|parent| FolderEntry {
        name: "../".into(),
        path: parent.into(),
        size: None,
    });
    Ok(parent.into_iter().chain(entries).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pasted_paths_are_cleaned() {
        for typed in ["/a b/c", " '/a b/c'\n", "\"/a b/c\"", "file:///a b/c"] {
            assert_eq!(path_of(typed), Path::new("/a b/c"));
        }
    }
}

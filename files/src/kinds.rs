//! The kinds of file that Orbit writes where the user says, and what each does to an earlier file.

use orbit_formats::export::Format;
use orbit_user::output::{EarlierFile, FileExcerpt, OutputKind};

/// A capture cannot be recorded again, so an earlier one is always kept.
pub const CAPTURE: ExportKind = ExportKind(Format::Orbitcap);

/// An export replaces only an earlier export in the same format.
pub struct ExportKind(pub Format);

impl OutputKind for ExportKind {
    fn description(&self) -> String {
        match self.0 {
            Format::Orbitcap => "a capture of Orbit's".into(),
            format => format!("a {} export of Orbit's", format.name()),
        }
    }

    fn judge(&self, earlier: &FileExcerpt) -> EarlierFile {
        match (self.0.is_own_file(&earlier.start, &earlier.end), self.0) {
            (false, _) => EarlierFile::Refuse,
            (true, Format::Orbitcap) => EarlierFile::Keep,
            (true, _) => EarlierFile::Replace,
        }
    }
}

/// A picture of the viewer's window.
pub struct ScreenshotKind;

impl ScreenshotKind {
    /// The keyword and the text of the PNG text chunk that marks one as ours.
    pub const MARK: [&str; 2] = ["Software", "Orbit"];
}

impl OutputKind for ScreenshotKind {
    fn description(&self) -> String {
        "a PNG picture".into()
    }

    fn judge(&self, earlier: &FileExcerpt) -> EarlierFile {
        if !earlier.start.starts_with(b"\x89PNG") {
            EarlierFile::Refuse
        } else if String::from_utf8_lossy(&earlier.start).contains(&Self::MARK.join("\0")) {
            EarlierFile::Replace
        } else {
            EarlierFile::Keep
        }
    }
}

//! Borrows the system's fonts for letters that ours lack, such as Chinese, Japanese and Korean ones.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use egui::epaint::text::{FallbackRequest, FontInsert};
use egui::{FontData, FontProvider};

/// Each question holds up the window for a moment, and a name can have any number of odd letters.
/// A font that is found answers for its whole script.
const MOST_QUESTIONS: u32 = 40;

/// Asks fontconfig's `fc-match`, which every desktop has, so that `orbit` need not link to it.
#[derive(Default)]
pub(crate) struct SystemFonts {
    questions: AtomicU32,
}

impl FontProvider for SystemFonts {
    fn font_for(&self, request: &FallbackRequest<'_>) -> Option<FontInsert> {
        let letter = request
            .cluster
            .chars()
            .next()
            .filter(|it| it.is_alphanumeric() || *it >= '\u{2e80}')?;
        if self.questions.fetch_add(1, Ordering::Relaxed) >= MOST_QUESTIONS {
            return None;
        }
        let pattern = format!(
            "sans-serif:outline=true:color=false:charset={:x}",
            u32::from(letter)
        );
        let mut question = Command::new("fc-match");
        let answer = question
            .args(["--format=%{index} %{file}", &pattern])
            .output()
            .ok()?;
        let answer = String::from_utf8(answer.stdout).ok()?;
        let (index, path) = answer.split_once(' ')?;
        // The upper half of the index picks a weight of a variable font.
        let face = index.parse::<u32>().ok()? & 0xffff;
        let data = FontData::from_blob(Arc::new(std::fs::read(path).ok()?), face);
        Some(FontInsert::new(&answer, data, Vec::new()))
    }
}

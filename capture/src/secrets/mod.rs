//! Masks credentials in the text that a capture stores.
//!
//! Captures are made to be shared, and launchers put credentials on a game's command line:
//! Minecraft's `--accessToken X`, Epic's `-AUTH_PASSWORD=X`. Notes are masked when they are written,
//! and again when they are read, since older releases stored them as they were. Masking a text twice
//! changes nothing more.

mod names;
mod scan;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use self::scan::find_secrets;
use crate::notes::Note;

/// What stands in the place of a credential.
pub const MASK: &str = "[masked]";

/// The text, with [`MASK`] in the place of each credential.
pub fn mask(text: &str) -> Cow<'_, str> {
    let secrets = find_secrets(text);
    if secrets.is_empty() {
        return text.into();
    }
    let (mut masked, mut copied) = (String::new(), 0);
    for secret in secrets {
        masked.extend([&text[copied..secret.start], MASK]);
        copied = secret.end;
    }
    (masked + &text[copied..]).into()
}

/// A program and its arguments as one masked line. Where the arguments are still apart, use this
/// instead of joining them for [`mask`]: it also masks the whole of a password that has spaces.
pub fn command_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let mut line = String::new();
    for word in words {
        line.extend([word.as_ref(), "\0"]);
    }
    mask(&line).trim_end_matches('\0').replace('\0', " ")
}

/// Masks each text of a note that can quote a command line, a variable or a URL. Returns whether that
/// changed the note.
pub(crate) fn mask_note(note: &mut Note) -> bool {
    let texts = match note {
        Note::Fact { value, .. } => vec![value],
        Note::Notice(notice) => vec![&mut notice.message],
        // A program that rewrites its own arguments, as Chromium does, has them all in its name.
        Note::Process(process) => vec![&mut process.name],
        Note::Symbols { status, .. } => {
            Vec::from_iter(status.loaded_from.iter_mut().chain(&mut status.tried))
        }
        Note::Clues { clues, .. } => Vec::from_iter(&mut clues.texts),
        _ => return false,
    };
    let mut has_changed = false;
    for text in texts {
        if let Cow::Owned(masked) = mask(text) {
            has_changed |= masked != *text;
            *text = masked;
        }
    }
    has_changed
}

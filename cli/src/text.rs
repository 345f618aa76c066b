//! Output for people: aligned tables, and messages on standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use orbit_analysis::units::{self, printable};
use orbit_capture::{Level, Notice};

/// The exit status that goes with an `error:` line.
pub(crate) const BAD_INPUT: u8 = 2;

/// Prints a message on standard error. A closed stream must not end a recording, so it never fails.
pub(crate) fn say(message: impl Display) {
    let message = message.to_string();
    let lines = Vec::from_iter(message.lines().map(printable));
    let _ = io::stderr().write_all(format!("orbit: {}\n", lines.join("\n")).as_bytes());
}

/// Tells where a capture was moved to make room for a new one, if one was.
pub(crate) fn say_where_kept(earlier: Option<&std::path::Path>) {
    if let Some(path) = earlier {
        say(format_args!(
            "the earlier capture is kept as {}",
            path.display()
        ));
    }
}

pub(crate) fn notice(notice: &Notice) -> String {
    let level = match notice.level {
        Level::Info => "note",
        Level::Warning => "warning",
    };
    format!("{level}: {}: {}", notice.source, notice.message)
}

/// Writes results to standard output.
pub(crate) fn print(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let written = fill(&mut out).and_then(|()| out.flush());
    written.map_err(|error| anyhow::Error::new(error).context("cannot write to standard output"))
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

pub(crate) fn duration_or_unknown(ns: Option<u64>) -> String {
    ns.map_or("unknown".to_owned(), units::duration)
}

/// Indented columns. A heading that begins with `<` marks a column of text, aligned left; the others
/// are aligned right. Put the longest text last.
pub(crate) struct TextTable {
    is_text: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl TextTable {
    pub(crate) fn new(headings: &[&str]) -> Self {
        let labels = headings
            .iter()
            .map(|heading| heading.trim_start_matches('<').to_owned());
        Self {
            is_text: headings
                .iter()
                .map(|heading| heading.starts_with('<'))
                .collect(),
            rows: vec![labels.collect()],
        }
    }

    /// Cells may hold text from the game.
    pub(crate) fn row<T: AsRef<str>>(&mut self, cells: impl IntoIterator<Item = T>) {
        let cells = cells.into_iter().take(self.is_text.len());
        (self.rows).push(
            cells
                .map(|cell| printable(cell.as_ref()).into_owned())
                .collect(),
        );
    }

    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        const WIDEST: usize = 60;
        let mut widths = vec![0; self.is_text.len()];
        for (cell, column) in self.rows.iter().flat_map(|row| row.iter().zip(0..)) {
            widths[column] = cell.chars().count().min(WIDEST).max(widths[column]);
        }
        for row in &self.rows {
            let cells = row.iter().zip(&widths).zip(&self.is_text);
            let padded = cells.map(|((cell, &width), is_text)| match is_text {
                true => format!("  {cell:width$}"),
                false => format!("  {cell:>width$}"),
            });
            let line = String::from_iter(padded);
            if !line.trim_end().is_empty() {
                writeln!(out, "{}", line.trim_end())?;
            }
        }
        Ok(())
    }
}

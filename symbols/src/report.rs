//! What a search for a module's symbols found, and where it looked.

use std::fmt;
use std::path::PathBuf;

/// How much is known, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quality {
    None,
    /// Only the names of exported functions.
    Exports,
    Names,
    /// Names, lines and inlined functions.
    Lines,
}

/// What was found for a module, and where.
#[derive(Clone, Debug)]
pub struct SymbolReport {
    pub quality: Quality,
    /// The file that gave the most.
    pub file: Option<PathBuf>,
    pub tried: Vec<Attempt>,
    pub warnings: Vec<String>,
}

/// One place that was tried, and what was there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub place: String,
    pub outcome: String,
    /// Something was there, but it is damaged or belongs to another build.
    pub refused: bool,
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.outcome)
    }
}

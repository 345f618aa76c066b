//! A place in the source code.

/// One function of an inline chain, and the place in it. A line or column of 0 is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ResolvedFrame {
    pub function: String,
    pub file: Option<String>,
    pub line: u32,
    pub column: u32,
}

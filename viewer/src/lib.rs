//! Internal to Orbit, with no stable API: the window.

use std::path::PathBuf;

/// What the window does when it opens.
#[derive(Debug, Default)]
pub struct Startup {
    /// A capture to open, in any format that Orbit reads.
    pub file: Option<PathBuf>,
    /// Draw the window to this PNG file once everything has loaded, then exit.
    pub screenshot: Option<PathBuf>,
}

/// Why the window could not do its job.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open a window: {0}")]
    Window(String),
}

/// Opens the window and returns when it is closed.
pub fn run(_startup: Startup) -> Result<(), Error> {
    Err(Error::Window("the viewer is not built yet".into()))
}

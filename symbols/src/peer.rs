//! Symbols between two machines: one runs the game, and the other shows its capture.

use std::path::{Path, PathBuf};

pub use crate::functions::Symbol;
use crate::{Access, Artifact, Image, Quality, Recorded};

/// The machine that runs the game, as the other one sees it.
pub trait ModuleOrigin: Send + Sync {
    /// What to call it among the places that were tried.
    fn name(&self) -> String;

    /// The folder that keeps what was fetched.
    fn cache(&self) -> PathBuf;

    /// Copies one of a module's files to `path`, or says why not.
    fn fetch(&self, module: &Recorded, artifact: Artifact, path: &Path) -> Result<(), String>;
}

/// The machine that shows the capture, as the recorder sees it.
pub trait Client: Send + Sync {
    /// Is told of each module whose symbols are loaded, and may know functions that it lacks.
    fn consult(&self, image: &Image, access: &Access, known: Quality) -> Vec<Symbol>;
}

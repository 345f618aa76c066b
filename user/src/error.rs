//! Errors as the user reads them: a cause, then a remedy.

use std::io::{self, ErrorKind};
use std::path::Path;

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An I/O error as part of a sentence: in lower case, and without "(os error 2)".
pub fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    let words = text.split(" (os error").next().unwrap_or(&text);
    let mut letters = words.chars();
    let first = letters.next().into_iter().flat_map(char::to_lowercase);
    first.chain(letters).collect()
}

/// Starts a named thread.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<std::thread::JoinHandle<T>> {
    let spawned = std::thread::Builder::new().name(name.into()).spawn(work);
    spawned.map_err(|error| Error::failed("start a thread", &error))
}

impl Error {
    /// For a failure that has no particular remedy.
    pub fn failed(action: &str, error: &io::Error) -> Self {
        Self(format!("cannot {action}: {}", cause(error)))
    }

    pub fn new(message: impl std::fmt::Display) -> Self {
        Self(message.to_string())
    }

    pub fn reading(path: &Path, error: &io::Error) -> Self {
        let remedy = match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => "; check the path",
            ErrorKind::PermissionDenied => "; ask its owner for read access",
            ErrorKind::IsADirectory => "; name a file in it",
            _ => "",
        };
        Self(format!(
            "cannot read {}: {}{remedy}",
            path.display(),
            cause(error)
        ))
    }

    pub fn writing(path: &Path, error: &io::Error) -> Self {
        let remedy = match error.kind() {
            ErrorKind::NotFound => "create its folder, or choose another path",
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                "free some space, or choose a path on another disk"
            }
            ErrorKind::FileTooLarge => "raise `ulimit -f`, or choose a path on another disk",
            ErrorKind::IsADirectory => "name a file in it",
            ErrorKind::AlreadyExists => "choose another path",
            _ => "choose a path that you may write to",
        };
        Self(format!(
            "cannot write {}: {}; {remedy}",
            path.display(),
            cause(error)
        ))
    }
}

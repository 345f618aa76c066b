use std::io;

use crate::BuildId;

/// Why a module or a debug file cannot be used. The caller says which file it was.
#[derive(Debug, thiserror::Error)]
pub enum SymbolError {
    #[error("not found")]
    NotFound,
    #[error("not a regular file")]
    NotRegular,
    #[error("{0}")]
    Io(io::Error),
    #[error("not an ELF or PE file")]
    UnknownFormat,
    #[error("{0} is not supported")]
    Unsupported(String),
    #[error("damaged: {0}")]
    Damaged(String),
    #[error("another build: its build id is {found}, not {wanted}")]
    OtherBuild { found: BuildId, wanted: BuildId },
    #[error("overwritten while in use; record again")]
    Changed,
    #[error("deleted or replaced since the program loaded it; record again")]
    Replaced,
    #[error(
        "no permission to see the files of its process, which is protected or in another user's container; record with sudo"
    )]
    Shut,
}

impl From<io::Error> for SymbolError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::NotFound,
            _ => Self::Io(error),
        }
    }
}

impl From<rustix::io::Errno> for SymbolError {
    fn from(error: rustix::io::Errno) -> Self {
        io::Error::from(error).into()
    }
}

impl From<object::Error> for SymbolError {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<gimli::Error> for SymbolError {
    fn from(error: gimli::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

pub(crate) fn damaged(what: &str) -> SymbolError {
    SymbolError::Damaged(what.to_owned())
}

/// The format that [`SymbolError::Unsupported`] names for a ReadyToRun library.
pub const PRECOMPILED_DOTNET: &str = "precompiled .NET code";

use std::io;

/// Why hooks, or the library that they share with `Orbit.h`, could not be put into a process.
#[derive(Debug, thiserror::Error)]
pub enum HookError {
    /// A name that is unknown or ambiguous, with the alternatives.
    #[error("{0}")]
    Name(String),
    #[error("uprobes are unavailable: {0}; or use `--hook-method user-space`")]
    Uprobes(String),
    #[error(
        "may not attach to process {0}: collect as root (--sudo) or let Orbit start the program, and \
         detach any debugger"
    )]
    Denied(u32),
    #[error("the process has exited")]
    Gone,
    #[error("{0}")]
    Unsupported(String),
    #[error("the process could not load Orbit's library: {0}")]
    Load(String),
    #[error("timed out waiting for {0}")]
    Timeout(&'static str),
    #[error("cannot {0}: {1}")]
    Io(&'static str, io::Error),
}

impl HookError {
    /// For `map_err`: `doing` completes "cannot …".
    pub(super) fn io(doing: &'static str) -> impl Fn(io::Error) -> Self {
        move |error| match error.raw_os_error() {
            Some(libc::ESRCH | libc::ENOENT) => Self::Gone,
            _ => Self::Io(doing, error),
        }
    }
}

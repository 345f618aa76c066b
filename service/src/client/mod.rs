//! The ways to reach a service.

mod askpass;
mod connection;
mod deploy;
mod root;
mod ssh;
mod supervised;

use std::fmt;
use std::path::PathBuf;

pub use self::askpass::relay_if_run_by_ssh;
pub use self::connection::{ServiceClient, receive_file};

/// Where a service is, or is to be started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServiceLocation {
    /// On this machine, through `sudo` or `pkexec`.
    Root,
    Ssh {
        /// As `ssh` takes it.
        destination: String,
        sudo: bool,
    },
    /// One that is running already.
    Service {
        /// `HOST:PORT`, or either alone.
        address: String,
        token_file: Option<PathBuf>,
    },
}

impl fmt::Display for ServiceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => f.write_str("root's service"),
            Self::Ssh { destination, .. } => f.write_str(destination),
            Self::Service { address, .. } => f.write_str(address),
        }
    }
}

/// The user, while a connection is being made.
pub trait Prompter {
    /// Says what is being done now.
    fn progress(&self, step: &str);

    /// `None` if they would rather not answer.
    fn ask(&self, question: &str, is_secret: bool) -> Option<String>;

    /// Whether they are at a terminal, on which `ssh` can ask its own questions.
    fn is_terminal(&self) -> bool;

    fn has_cancelled(&self) -> bool {
        false
    }
}

/// The running binary, which is also the service.
fn own_binary() -> orbit_user::Result<PathBuf> {
    let path = std::env::current_exe().ok().filter(|path| path.exists());
    path.ok_or_else(|| {
        orbit_user::Error::new("Orbit's own file has been replaced or removed; start it again")
    })
}

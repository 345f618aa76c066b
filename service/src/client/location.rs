//! Where a service is, and what it takes to connect to it.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;

use crate::link::Token;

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

pub(super) enum Endpoint {
    Tcp(Vec<SocketAddr>),
    Tunnel(PathBuf),
}

/// The address and the token of a running service.
pub(super) struct ServiceAccess {
    pub(super) endpoint: Endpoint,
    pub(super) token: Token,
    /// The `ssh` or `sudo` processes that were started to reach it. Dropping this ends them.
    pub(super) helpers: Option<Box<dyn Send>>,
}

//! `orbit serve`: collects on behalf of a client that has its token.

mod accept;
mod claims;
mod client_reader;
mod known_modules;
mod launched;
mod program_output;
mod record;
mod requests;
mod state;

use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use orbit_user::output::make_folder_for;
use orbit_user::{Dirs, Error, Result, User, cause, spawn};

use self::claims::ActiveRecordings;
use self::state::ServiceState;
use crate::link::{MachineInfo, READY, Token};

/// How long the recordings get to end, and to reach their clients, when the service stops.
const GRACE: Duration = Duration::from_secs(30);

/// A running service. Dropping it ends its recordings cleanly; the games run on.
pub struct Service {
    state: Arc<ServiceState>,
    listener: Arc<TcpListener>,
    port: u16,
    token_file: Option<PathBuf>,
}

impl Service {
    /// Listens on the loopback address. Port 0 takes a free one. `user` owns the token and the programs
    /// that are launched; by default that is whoever called `sudo`, or else our own user.
    pub fn start(
        port: u16,
        user: Option<&str>,
        log: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self> {
        user.map_or(Ok(()), User::act_for)?;
        let refused = |error: std::io::Error| {
            let remedy = match error.kind() {
                ErrorKind::AddrInUse => {
                    "a service may be running already; stop it, or choose another --port"
                }
                _ => "choose another --port",
            };
            Error::new(format!(
                "cannot listen on port {port}: {}; {remedy}",
                cause(&error)
            ))
        };
        let listener = Arc::new(TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(refused)?);
        let port = listener.local_addr().map_err(refused)?.port();
        let state = Arc::new(ServiceState {
            token: Token::fresh()?,
            about: MachineInfo::this_machine(),
            dirs: Dirs::from_env(),
            modules: Arc::default(),
            recordings: ActiveRecordings::default(),
            is_closing: AtomicBool::new(false),
            log: Box::new(log),
        });
        let (accepting, shared) = (listener.clone(), state.clone());
        spawn("orbit accept", move || {
            accept::admit_all(&accepting, &shared)
        })?;
        Ok(Self {
            state,
            listener,
            port,
            token_file: None,
        })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn about(&self) -> &MachineInfo {
        &self.state.about
    }

    /// Writes the token to `path`, or to where a client on this machine looks by itself.
    pub fn save_token(&mut self, path: Option<&Path>) -> Result<&Path> {
        let usual = self.state.dirs.token_file(self.port);
        if path.is_none() {
            make_folder_for(&usual)?;
        }
        let path = path.map_or(usual, Path::to_owned);
        self.state.token.save(&path)?;
        Ok(self.token_file.insert(path))
    }

    /// The line that tells the program that started this one how to connect.
    pub fn announcement(&self) -> String {
        format!("{READY} {} {}", self.port, self.state.token)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.state.is_closing.store(true, Ordering::SeqCst);
        // This makes the blocked `accept` return.
        let _ = rustix::net::shutdown(&*self.listener, rustix::net::Shutdown::Both);
        if let Some(path) = &self.token_file {
            self.state.token.withdraw(path);
        }
        let asked = Instant::now();
        while self.state.recordings.stop_all() > 0 && asked.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

//! Asks a service for things, each on a connection of its own.

use std::io::{self, Write};
use std::net::{Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use orbit_capture::Module;
use orbit_launch::{Inheritance, Launch};
use orbit_recorder::processes::ProcessList;
use orbit_symbols::peer::ModuleOrigin;
use orbit_symbols::{Artifact, Functions, Recorded};
use orbit_user::output::{OwnFile, make_folder_for, write_file};
use orbit_user::{Dirs, Error, Result, User, cause};
use parking_lot::Mutex;

use super::location::{Endpoint, ServiceAccess, ServiceLocation};
use super::prompter::Prompter;
use super::{root, ssh};
use crate::link::{
    DEFAULT_PORT, FunctionListPart, Hello, LinkError, LinkFrame, LinkFrameKind, LinkInbox,
    LinkOutbox, MachineInfo, ServiceReply, ServiceRequest, Socket, Token, VERSION,
};

const CONNECT_TIME: Duration = Duration::from_secs(10);
const LARGEST_FILE: u64 = 16 << 30;

pub struct ServiceClient {
    pub place: ServiceLocation,
    pub about: MachineInfo,
    /// Whether the service sees our own processes and files.
    pub is_here: bool,
    endpoint: Endpoint,
    token: Token,
    helpers: Mutex<Option<Box<dyn Send>>>,
    cache: PathBuf,
}

/// Reads `HOST:PORT`, `HOST`, `:PORT` or `PORT`.
fn split_address(address: &str) -> Option<(&str, u16)> {
    let (host, port) = match address.rsplit_once(':') {
        _ if address.bytes().all(|byte| byte.is_ascii_digit()) => ("", address.parse().ok()?),
        _ if address.parse::<Ipv6Addr>().is_ok() || address.ends_with(']') => {
            (address, DEFAULT_PORT)
        }
        Some((host, port)) => (host, port.parse().ok()?),
        None => (address, DEFAULT_PORT),
    };
    let host = host.trim_start_matches('[').trim_end_matches(']');
    let is_name = host
        .chars()
        .all(|c| c.is_alphanumeric() || ".-_:%".contains(c))
        && !host.starts_with('-');
    (is_name && port != 0).then_some((if host.is_empty() { "127.0.0.1" } else { host }, port))
}

fn reach_running(address: &str, token_file: Option<&Path>, dirs: &Dirs) -> Result<ServiceAccess> {
    let (host, port) = split_address(address.trim()).ok_or_else(|| {
        Error::new(format!(
            "`{address}` is not an address; write HOST:PORT, as in localhost:{DEFAULT_PORT}"
        ))
    })?;
    // Root's service knows the user's home, but not their XDG_DATA_HOME.
    let at_home = User::acting_home().map(|home| Dirs::under(&home).token_file(port));
    let usual = at_home.into_iter().chain([dirs.token_file(port)]);
    let newest = usual.max_by_key(|path| path.metadata().and_then(|it| it.modified()).ok());
    let token = Token::load(token_file.or(newest.as_deref()).unwrap_or("".as_ref()))?;
    let found = (host, port).to_socket_addrs();
    let mut found = Vec::from_iter(
        found.map_err(|_| Error::new(format!("there is no host `{host}`; check its name")))?,
    );
    // Try IPv4 first: the service listens there, and another user could be listening on the same
    // port of IPv6 to steal the token.
    found.sort_by_key(SocketAddr::is_ipv6);
    // Whoever gets the token can use it, so it goes to another host only if the user has named it.
    if token_file.is_none() && !found.iter().all(|it| it.ip().is_loopback()) {
        return Err(Error::new(format!(
            "{host} is another machine; use --ssh, or name its token with --token-file"
        )));
    }
    Ok(ServiceAccess {
        endpoint: Endpoint::Tcp(found),
        token,
        helpers: None,
    })
}

impl ServiceClient {
    pub fn connect(place: ServiceLocation, dirs: &Dirs, prompter: &dyn Prompter) -> Result<Self> {
        let reached = match &place {
            ServiceLocation::Root => root::start(prompter)?,
            ServiceLocation::Ssh { destination, sudo } => ssh::start(destination, *sudo, prompter)?,
            ServiceLocation::Service {
                address,
                token_file,
            } => reach_running(address, token_file.as_deref(), dirs)?,
        };
        let mut client = Self {
            place,
            about: MachineInfo::default(),
            is_here: false,
            endpoint: reached.endpoint,
            token: reached.token,
            helpers: Mutex::new(reached.helpers),
            cache: dirs.cache.join("orbit/symbols"),
        };
        client.about = client.greet(true)?.0;
        client.is_here = client.about.system == MachineInfo::this_machine().system
            && !matches!(client.place, ServiceLocation::Ssh { .. });
        Ok(client)
    }

    pub fn disconnect(&self) {
        // The lock is released first, since ending them can take half a minute.
        let helpers = self.helpers.lock().take();
        drop(helpers);
    }

    fn dial(&self) -> io::Result<Socket> {
        match &self.endpoint {
            Endpoint::Tunnel(path) => UnixStream::connect(path).map(Socket::from),
            Endpoint::Tcp(addresses) => {
                let mut failure = io::ErrorKind::AddrNotAvailable.into();
                for address in addresses {
                    match TcpStream::connect_timeout(address, CONNECT_TIME) {
                        Ok(stream) => return Ok(stream.into()),
                        Err(error) => failure = error,
                    }
                }
                Err(failure)
            }
        }
    }

    fn greet(&self, is_first: bool) -> Result<(MachineInfo, LinkInbox, LinkOutbox)> {
        let hello = Hello {
            version: VERSION,
            token: self.token.clone(),
        };
        let dialled = self.dial().and_then(|socket| {
            let inbox = LinkInbox::from_service(&socket)?;
            (&socket).write_all(&hello.to_bytes())?;
            Ok((socket, inbox))
        });
        let failure = |why: &dyn std::fmt::Display| {
            if !is_first {
                return self.lost(why);
            }
            let remedy = match self.place {
                ServiceLocation::Ssh { .. } => {
                    "its sshd must allow forwarding (AllowTcpForwarding)"
                }
                _ => "check the port, and that `orbit serve` is running",
            };
            Error::new(format!("cannot connect to {}: {why}; {remedy}", self.place))
        };
        let (socket, mut inbox) = dialled.map_err(|error| failure(&cause(&error)))?;
        match inbox.message().map_err(|broken| failure(&broken))? {
            ServiceReply::Welcome(about) => Ok((about, inbox, LinkOutbox::new(&socket)?)),
            ServiceReply::Refused { message } => Err(Error::new(format!(
                "{} refused the connection: {message}",
                self.place
            ))),
            _ => Err(failure(&LinkError::Junk)),
        }
    }

    pub fn lost(&self, why: &dyn std::fmt::Display) -> Error {
        Error::new(format!("the link to {} was lost: {why}", self.place))
    }

    /// Opens a connection and sends its request. It lasts as long as the outbox.
    pub fn request(&self, request: &ServiceRequest) -> Result<(LinkInbox, LinkOutbox)> {
        let (_, inbox, outbox) = self.greet(false)?;
        outbox.send(request);
        Ok((inbox, outbox))
    }

    /// The next reply for which `wanted` gives a value. Other replies, which a later release may
    /// send, are skipped.
    fn reply<T>(
        &self,
        inbox: &mut LinkInbox,
        wanted: impl Fn(ServiceReply) -> Option<T>,
    ) -> Result<T> {
        loop {
            match inbox.message().map_err(|broken| self.lost(&broken))? {
                ServiceReply::Refused { message } => return Err(message),
                reply => match wanted(reply) {
                    Some(value) => return Ok(value),
                    None => continue,
                },
            }
        }
    }

    fn ask<T>(
        &self,
        request: &ServiceRequest,
        wanted: impl Fn(ServiceReply) -> Option<T>,
    ) -> Result<T> {
        let (mut inbox, _outbox) = self.request(request)?;
        self.reply(&mut inbox, wanted)
    }

    pub fn processes(&self, name: Option<&str>) -> Result<ProcessList> {
        let name = name.map(str::to_owned);
        self.ask(&ServiceRequest::Processes { name }, |reply| match reply {
            ServiceReply::Processes(listing) => Some(listing),
            _ => None,
        })
    }

    pub fn modules(&self, pid: u32) -> Result<Vec<Module>> {
        self.ask(&ServiceRequest::Modules { pid }, |reply| match reply {
            ServiceReply::Modules { modules } => Some(modules),
            _ => None,
        })
    }

    pub fn functions(&self, module: &Module) -> Result<Functions> {
        let module = module.clone();
        let (mut inbox, _outbox) = self.request(&ServiceRequest::Functions { module })?;
        let part = |reply| match reply {
            ServiceReply::Functions(table) => Some(table),
            _ => None,
        };
        let mut functions = Functions::default();
        functions.extend(FunctionListPart::gather(|| self.reply(&mut inbox, part))?);
        Ok(functions)
    }

    pub fn install(&self) -> Result<()> {
        self.ask(&ServiceRequest::Install, |reply| {
            matches!(reply, ServiceReply::Done).then_some(())
        })
    }

    /// On this machine, a service starts the program as we would have: with our umask, limits and
    /// signals and, if it is our own user's, in our folder and with our environment.
    pub fn adapt(&self, launch: &Launch) -> Launch {
        let mut launch = launch.clone();
        let is_ours = self.is_here && self.about.user == MachineInfo::this_machine().user;
        let program = Path::new(&launch.program);
        let is_nearby = program.is_relative() && program.components().count() > 1;
        if is_ours || self.is_here && (is_nearby || launch.directory.is_some()) {
            launch.directory =
                std::path::absolute(launch.directory.as_deref().unwrap_or(".".as_ref())).ok();
        }
        if self.is_here {
            launch.inheritance = Some(Inheritance::ours().clone());
        }
        if is_ours {
            launch.environment.splice(0..0, std::env::vars_os());
            launch.whole_environment = true;
        }
        launch
    }

    fn download(&self, module: Module, artifact: Artifact, path: &Path) -> Result<()> {
        let part = artifact.into();
        let (mut inbox, _outbox) = self.request(&ServiceRequest::File { module, part })?;
        let (size, modified) = self.reply(&mut inbox, |reply| match reply {
            ServiceReply::File { size, modified, .. } => Some((size, modified)),
            _ => None,
        })?;
        make_folder_for(path)?;
        let mut broken = None;
        let written = write_file(path, &OwnFile, |out| {
            let received = receive_file(&mut inbox, size, out);
            received.inspect_err(|error| broken = error.get_ref().map(|why| self.lost(why)))
        });
        written.map_err(|error| broken.unwrap_or(error))?;
        // Keep the binary's time: `annotate` compares it with a source file's, to warn that the
        // source has changed since the build.
        let built = modified.and_then(|it| {
            SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(it.try_into().ok()?))
        });
        if let (Some(built), Ok(file)) = (built, std::fs::File::open(path)) {
            let _ = file.set_modified(built);
        }
        Ok(())
    }
}

impl ModuleOrigin for ServiceClient {
    fn name(&self) -> String {
        self.place.to_string()
    }

    fn cache(&self) -> PathBuf {
        self.cache.clone()
    }

    fn fetch(&self, module: &Recorded, artifact: Artifact, path: &Path) -> Result<(), String> {
        let module = Module {
            path: module.path.to_string_lossy().into(),
            build_id: module
                .build_id
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default(),
            size: 0,
            code_checksum: module.code_checksum,
        };
        self.download(module, artifact, path)
            .map_err(|error| error.to_string())
    }
}

/// Copies the bytes that follow a `file` message.
pub fn receive_file(inbox: &mut LinkInbox, size: u64, out: &mut dyn Write) -> io::Result<()> {
    if size > LARGEST_FILE {
        return Err(io::Error::other("the file is over the limit of 16 GiB"));
    }
    let mut left = size;
    while left > 0 {
        match inbox.receive().map_err(io::Error::other)? {
            LinkFrame::Bytes(LinkFrameKind::File, bytes) if bytes.len() as u64 <= left => {
                left -= bytes.len() as u64;
                out.write_all(&bytes)?;
            }
            LinkFrame::Message(ServiceReply::Refused { message }) => {
                return Err(io::Error::other(message));
            }
            _ => return Err(io::Error::other(LinkError::Junk)),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_leave_out_either_part() {
        for (typed, host, port) in [
            ("localhost:7", "localhost", 7),
            ("localhost", "localhost", DEFAULT_PORT),
            (":7", "127.0.0.1", 7),
            ("7", "127.0.0.1", 7),
            ("[::1]:7", "::1", 7),
            ("[::1]", "::1", DEFAULT_PORT),
            ("::1", "::1", DEFAULT_PORT),
        ] {
            assert_eq!(split_address(typed), Some((host, port)));
        }
        for typed in ["", "a:b", "a:70000", "a:0", "-oX:1", "http://a:1", "a b:1"] {
            assert_eq!(split_address(typed), None, "{typed}");
        }
    }
}

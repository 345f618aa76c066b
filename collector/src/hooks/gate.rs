//! The gate is a socket. A thread of the game that has just started a program or loaded a library
//! connects to it, and waits until we close the connection. That gives us time to hook the new code
//! before any of it runs.

use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use orbit_process::ProcessDir;
use orbit_shared_mem::hooks::GATE_STARTED;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{SendFlags, sockopt};

use super::HookError;
use crate::{Context, Stop, Worker};

/// How often waiting threads get a byte. Without one for five seconds, they take us for stopped and
/// go on.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// A thread of the game that waits at the gate. It goes on when this is dropped.
pub(super) struct WaitingThread {
    pub pid: u32,
    /// The process has just begun a new program.
    pub has_started: bool,
    _stream: Arc<UnixStream>,
}

pub(super) struct Gate {
    pub name: String,
    pub waiting_threads: Receiver<WaitingThread>,
    _acceptor: Worker,
}

impl Gate {
    pub(super) fn open(context: &Context, name: String) -> Result<Self, HookError> {
        let listener = SocketAddr::from_abstract_name(&name)
            .and_then(|address| UnixListener::bind_addr(&address));
        let listener = listener.map_err(|error| HookError::Io("open a socket for hooks", error))?;
        let (arrivals, waiting_threads) = crossbeam_channel::bounded(1024);
        let acceptor = Worker::spawn(context, "hook gate", move |context, stop| {
            accept_until_stopped(context, stop, &listener, &arrivals)
        });
        Ok(Self {
            name,
            waiting_threads,
            _acceptor: acceptor.map_err(|error| HookError::Unsupported(error.0))?,
        })
    }
}

fn accept_until_stopped(
    context: &Context,
    stop: &Stop,
    listener: &UnixListener,
    arrivals: &Sender<WaitingThread>,
) {
    let target = ProcessDir::new(context.target.pid());
    let mut users = vec![rustix::process::geteuid().as_raw()];
    let (mut waiting, mut beaten) = (Vec::<Weak<UnixStream>>::new(), Instant::now());
    while !stop.is_requested() {
        let timeout = Timespec {
            tv_sec: 0,
            tv_nsec: 20_000_000,
        };
        let is_ready = poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&timeout)) == Ok(1);
        users.extend(target.owner().filter(|user| !users.contains(user)));
        if is_ready && let Ok(thread) = accept(listener, &users) {
            waiting.push(Arc::downgrade(&thread._stream));
            let _ = arrivals.try_send(thread);
        }
        if beaten.elapsed() > HEARTBEAT {
            beaten = Instant::now();
            let beat = |stream: Arc<UnixStream>| {
                rustix::net::send(&stream, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL).is_ok()
            };
            waiting.retain(|stream| stream.upgrade().is_some_and(beat));
        }
    }
}

/// Anyone can connect to an abstract socket, so only the game's user and ours are let in.
fn accept(listener: &UnixListener, users: &[u32]) -> io::Result<WaitingThread> {
    let (mut stream, _) = listener.accept()?;
    let peer = sockopt::socket_peercred(&stream)?;
    if !users.contains(&peer.uid.as_raw()) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut reason = [0];
    stream.set_read_timeout(Some(HEARTBEAT))?;
    stream.read_exact(&mut reason)?;
    let pid = peer.pid.as_raw_pid() as u32;
    Ok(WaitingThread {
        pid,
        has_started: reason == [GATE_STARTED],
        _stream: Arc::new(stream),
    })
}

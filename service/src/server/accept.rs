//! Accepts connections, and lets in those that present the token.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use orbit_user::{Error, spawn};

use super::requests;
use super::state::ServiceState;
use crate::link::{Hello, LinkFrameKind, ServiceReply, Socket, VERSION};

/// How long a new connection gets to send all of its hello, however slowly the bytes trickle in.
const HELLO_TIME: Duration = Duration::from_secs(5);
/// Connections that have yet to present the token. One more closes the oldest, so that a crowd of
/// silent ones cannot keep the owner out.
const MOST_UNAUTHENTICATED: usize = 64;
const MOST_CLIENTS: usize = 64;

pub(super) fn admit_all(listener: &TcpListener, state: &Arc<ServiceState>) {
    let mut unauthenticated: VecDeque<Weak<Socket>> = VecDeque::new();
    let clients = Arc::new(AtomicUsize::new(0));
    while !state.is_closing() {
        let Ok((stream, _)) = listener.accept() else {
            // The process may be out of descriptors. Trying again at once would spin.
            std::thread::sleep(Duration::from_millis(50));
            continue;
        };
        unauthenticated.retain(|stranger| stranger.strong_count() > 0);
        if unauthenticated.len() >= MOST_UNAUTHENTICATED {
            (unauthenticated
                .pop_front()
                .and_then(|oldest| oldest.upgrade()))
            .inspect(|it| it.cut());
        }
        let stranger = Arc::new(Socket::from(stream));
        unauthenticated.push_back(Arc::downgrade(&stranger));
        let (state, clients) = (state.clone(), clients.clone());
        // If no thread starts, the connection closes.
        let _ = spawn("orbit client", move || {
            let verdict = check(&stranger, &state).and_then(|()| ConnectionSlot::take(clients));
            match verdict {
                Ok(_slot) => requests::serve(&Arc::unwrap_or_clone(stranger), &state),
                Err(reason) => refuse(&stranger, reason),
            }
        });
    }
}

/// Counts one client against the service's connection limit until it is dropped.
struct ConnectionSlot(Arc<AtomicUsize>);

impl ConnectionSlot {
    fn take(clients: Arc<AtomicUsize>) -> Result<Self, String> {
        let has_room = clients.fetch_add(1, Ordering::SeqCst) < MOST_CLIENTS;
        let full = format!("the service has {MOST_CLIENTS} connections already; close some");
        Some(Self(clients)).filter(|_| has_room).ok_or(full)
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Reads the hello and checks its token and version. A peer without the token learns nothing from
/// the error about this machine, not even the service's version.
fn check(mut socket: &Socket, state: &ServiceState) -> Result<(), String> {
    const JUNK: &str = "this is Orbit's service; connect with `orbit record --connect`";
    let until = Instant::now() + HELLO_TIME;
    let (mut bytes, mut filled) = ([0; Hello::LEN], 0);
    while filled < bytes.len() {
        let left = until.checked_duration_since(Instant::now());
        let read = left.and_then(|left| {
            socket.set_patience(left).ok()?;
            socket.read(&mut bytes[filled..]).ok()
        });
        let stalled = || format!("no token came within {} seconds", HELLO_TIME.as_secs());
        filled += read.filter(|count| *count > 0).ok_or_else(stalled)?;
        if !Hello::may_start_with(&bytes[..filled]) {
            return Err(JUNK.into());
        }
    }
    let hello = Hello::parse(&bytes).ok_or(JUNK)?;
    if !hello.token.matches(&state.token) {
        return Err(
            "the token is wrong; the service writes a fresh one each time it starts".into(),
        );
    }
    match hello.version {
        VERSION => Ok(()),
        theirs => Err(format!(
            "the client speaks version {theirs} of the protocol, and the service version {VERSION}; \
             upgrade the older one, or use --ssh, which brings its own service"
        )),
    }
}

fn refuse(mut socket: &Socket, reason: String) {
    let message = Error::new(reason);
    let json = serde_json::to_vec(&ServiceReply::Refused { message }).unwrap_or_default();
    if socket
        .write_all(&LinkFrameKind::Message.frame(&json))
        .is_ok()
    {
        socket.end_writing();
        socket.linger(Duration::from_secs(1));
    }
}

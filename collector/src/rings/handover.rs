//! Receives the rings of a launched program and of its children.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use orbit_shared_mem::handover::{Invitation, VARIABLE};
use rustix::io::Errno;
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketAddrUnix};

use super::find::FoundRing;
use super::listener::{Listener, SocketFile};
use crate::Options;

/// Connections that have sent nothing yet. Beyond this many, the oldest is closed.
const MAX_SILENT: usize = 64;
/// So that a flood of connections cannot keep the rings from being drained.
const MAX_ACCEPTS_A_ROUND: usize = 256;

/// The sockets to which a launched program and its children send the descriptors of their rings.
pub struct Handover {
    listener: Listener,
    socket_file: Option<SocketFile>,
    invitation: Invitation,
    silent: Vec<OwnedFd>,
}

impl Handover {
    pub fn listen(options: &Options) -> io::Result<Self> {
        let mut random = [0; 16];
        File::open("/dev/urandom")?.read_exact(&mut random)?;
        let random = u128::from_ne_bytes(random);
        let invitation = Invitation {
            socket: format!("orbit-{:016x}", random as u64),
            token: format!("{:016x}", (random >> 64) as u64),
            settings: super::source::settings(options),
            socket_file: None,
        };
        let address = SocketAddrUnix::new_abstract_name(invitation.socket.as_bytes())?;
        Ok(Self {
            listener: Listener::at(&address)?,
            socket_file: None,
            invitation,
            silent: Vec::new(),
        })
    }

    /// Also listens in a folder that the program can see, in case it has no network.
    pub fn listen_in(&mut self, folder: &Path) -> io::Result<()> {
        let file = SocketFile::create(folder, &self.invitation.socket)?;
        let path = folder.join(&file.name).into_os_string();
        self.invitation.socket_file = Some(CString::new(path.into_vec())?);
        self.socket_file = Some(file);
        Ok(())
    }

    /// The variables to set for the program.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        vec![(VARIABLE.into(), self.invitation.to_string().into())]
    }

    /// The rings that have arrived, oldest first. It never waits.
    pub(super) fn collect(&mut self) -> Vec<FoundRing> {
        let accepted = (self.socket_file.iter().map(|file| &file.listener))
            .chain([&self.listener])
            .flat_map(|listener| listener.connections().take(MAX_ACCEPTS_A_ROUND));
        let earlier = std::mem::take(&mut self.silent);
        let mut rings = Vec::new();
        for connection in earlier.into_iter().chain(accepted) {
            match receive(&connection, &self.invitation.token) {
                Ok(found) => rings.extend(found),
                Err(Errno::AGAIN | Errno::INTR) => self.silent.push(connection),
                Err(_) => {}
            }
        }
        self.silent
            .drain(..self.silent.len().saturating_sub(MAX_SILENT));
        rings
    }
}

fn receive(connection: &OwnedFd, token: &str) -> Result<Option<FoundRing>, Errno> {
    let mut text = [0; 64];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    let message = net::recvmsg(
        connection,
        &mut [IoSliceMut::new(&mut text)],
        &mut rights,
        RecvFlags::CMSG_CLOEXEC,
    )?;
    let file = rights.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let is_invited = text.get(..message.bytes) == Some(token.as_bytes());
    Ok(file
        .filter(|_| is_invited)
        .and_then(|file| FoundRing::new(peer_pid(connection)?, file.into())))
}

/// The id of the connecting process in our PID namespace, even if it has exited. This is `None`
/// where that namespace cannot see the process; rustix's wrapper does not allow for that.
fn peer_pid(connection: &OwnedFd) -> Option<u32> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut length = size_of::<libc::ucred>() as libc::socklen_t;
    let (socket, value) = (connection.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: `peer` is valid for `length` bytes.
    unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            value,
            &mut length,
        )
    };
    (peer.pid > 0).then_some(peer.pid as u32)
}

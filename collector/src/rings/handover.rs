//! Receives the rings of a launched program and of its children.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};

use orbit_shared_mem::handover::{Invitation, VARIABLE};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketFlags,
};

use super::find::FoundRing;
use crate::Options;

/// Connections that have sent nothing yet. Beyond this many, the oldest is closed.
const MAX_SILENT: usize = 64;
/// So that a flood of connections cannot keep the rings from being drained.
const MAX_ACCEPTS_A_ROUND: usize = 256;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// The socket to which a launched program and its children send the descriptors of their rings.
pub struct Handover {
    listener: OwnedFd,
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
        };
        let listener =
            net::socket_with(AddressFamily::UNIX, net::SocketType::SEQPACKET, FLAGS, None)?;
        net::bind(
            &listener,
            &net::SocketAddrUnix::new_abstract_name(invitation.socket.as_bytes())?,
        )?;
        net::listen(&listener, 4096)?;
        Ok(Self {
            listener,
            invitation,
            silent: Vec::new(),
        })
    }

    /// The variables to set for the program.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        vec![(VARIABLE.into(), self.invitation.to_string().into())]
    }

    /// The rings that have arrived, oldest first. It never waits.
    pub(super) fn collect(&mut self) -> Vec<FoundRing> {
        let accepted = std::iter::from_fn(|| net::accept_with(&self.listener, FLAGS).ok());
        let earlier = std::mem::take(&mut self.silent);
        let mut rings = Vec::new();
        for connection in earlier
            .into_iter()
            .chain(accepted.take(MAX_ACCEPTS_A_ROUND))
        {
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

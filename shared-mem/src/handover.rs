//! How a launched program gives its rings to the recorder that launched it.
//!
//! The recorder listens on an abstract `SOCK_SEQPACKET` socket and describes it in [`VARIABLE`]. The
//! game connects, sends the token with the ring's descriptor, and hangs up. It waits for nothing,
//! and the descriptor stays in flight even if the game exits before the recorder has looked.
//!
//! An abstract socket cannot be reached from another network namespace. So the recorder also listens
//! on a socket file beside the in-game libraries, which a sandbox that lets them in usually shows.

use std::ffi::{CStr, CString, c_int};
use std::io::Write;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::{fmt, io, mem};

use crate::layout::RingSettings;
use crate::memory::{check, owned};

/// Holds an [`Invitation`].
pub const VARIABLE: &str = "ORBIT_RECORDER";

/// Written as `SOCKET:TOKEN:SETTING,SETTING…`, followed by `:FILE` if there is one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invitation {
    /// A name in the abstract namespace, without the leading zero byte.
    pub socket: String,
    /// Anybody can list abstract sockets, so this shows that the sender was invited.
    pub token: String,
    /// They hold from the program's first record on, before the recorder has seen the ring.
    pub settings: RingSettings,
    /// The path of a socket that leads to the same recorder.
    pub socket_file: Option<CString>,
}

impl fmt::Display for Invitation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = self
            .settings
            .0
            .iter()
            .rposition(|&value| value != 0)
            .unwrap_or(0);
        let settings: Vec<_> = self.settings.0[..=used]
            .iter()
            .map(u32::to_string)
            .collect();
        write!(out, "{}:{}:{}", self.socket, self.token, settings.join(","))?;
        match &self.socket_file {
            Some(path) => write!(out, ":{}", path.to_string_lossy()),
            None => Ok(()),
        }
    }
}

impl Invitation {
    pub(crate) fn from_environment() -> Option<Self> {
        // SAFETY: the call only reads the auxiliary vector.
        let is_setuid = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
        Self::parse(&std::env::var(VARIABLE).ok().filter(|_| !is_setuid)?)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.splitn(4, ':');
        let (socket, token) = (fields.next()?.to_owned(), fields.next()?.to_owned());
        let mut settings = RingSettings::default();
        for (slot, value) in settings.0.iter_mut().zip(fields.next()?.split(',')) {
            *slot = value.parse().ok()?;
        }
        (!socket.is_empty() && socket.len() < 100).then_some(Self {
            socket,
            token,
            settings,
            socket_file: fields.next().and_then(|path| CString::new(path).ok()),
        })
    }

    /// Neither blocks nor allocates.
    pub(crate) fn send(&self, ring: BorrowedFd<'_>) -> io::Result<()> {
        let abstract_name = [0].into_iter().chain(self.socket.bytes());
        let socket = connect(abstract_name)
            .or_else(|error| connect_to_file(self.socket_file.as_deref().ok_or(error)?))?;
        check_listener(socket.as_raw_fd())?;

        #[repr(C)]
        struct OneDescriptor {
            header: libc::cmsghdr,
            fd: c_int,
        }
        // SAFETY: both are plain integers and pointers, for which zero is valid.
        let (mut rights, mut message) = unsafe { mem::zeroed::<(OneDescriptor, libc::msghdr)>() };
        rights.header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<c_int>()) as _;
        rights.header.cmsg_level = libc::SOL_SOCKET;
        rights.header.cmsg_type = libc::SCM_RIGHTS;
        rights.fd = ring.as_raw_fd();
        let iov_base = self.token.as_ptr().cast_mut().cast();
        let mut token = libc::iovec {
            iov_base,
            iov_len: self.token.len(),
        };
        message.msg_iov = &mut token;
        message.msg_iovlen = 1;
        message.msg_control = (&raw mut rights).cast();
        message.msg_controllen = size_of::<OneDescriptor>() as _;
        // SAFETY: everything that `message` points to is alive, and is only read.
        let sent = unsafe { libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL) };
        check(sent as c_int).map(drop)
    }
}

fn connect(name: impl IntoIterator<Item = u8>) -> io::Result<OwnedFd> {
    let kind = libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: the descriptor is new.
    let socket = unsafe { owned(libc::socket(libc::AF_UNIX, kind, 0)) }?;
    let mut address = libc::sockaddr_un {
        sun_family: libc::AF_UNIX as _,
        sun_path: [0; 108],
    };
    let mut length = mem::offset_of!(libc::sockaddr_un, sun_path);
    for (slot, byte) in address.sun_path.iter_mut().zip(name) {
        *slot = byte as _;
        length += 1;
    }
    // SAFETY: `address` is valid for `length` bytes.
    check(unsafe { libc::connect(socket.as_raw_fd(), (&raw const address).cast(), length as _) })?;
    Ok(socket)
}

/// A socket's address holds only 108 bytes, so the file is opened first and named by its descriptor.
fn connect_to_file(path: &CStr) -> io::Result<OwnedFd> {
    // SAFETY: the path is terminated, and the descriptor is new.
    let file = unsafe { owned(libc::open(path.as_ptr(), libc::O_PATH | libc::O_CLOEXEC)) }?;
    let mut name = [0; 40];
    write!(&mut name[..], "/proc/thread-self/fd/{}", file.as_raw_fd())?;
    connect(name)
}

/// Once the recorder has gone, any other user can take its socket's name.
fn check_listener(socket: c_int) -> io::Result<()> {
    /// What a user from outside looks like in a container's user namespace.
    const UNMAPPED: libc::uid_t = 65534;
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut length = size_of::<libc::ucred>() as libc::socklen_t;
    let value = (&raw mut peer).cast();
    // SAFETY: `peer` is valid for `length` bytes.
    check(unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            value,
            &mut length,
        )
    })?;
    // SAFETY: the call has no arguments.
    if [0, UNMAPPED, unsafe { libc::geteuid() }].contains(&peer.uid) {
        Ok(())
    } else {
        Err(io::ErrorKind::PermissionDenied.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RingSetting;

    #[test]
    fn an_invitation_survives_the_environment() {
        let mut settings = RingSettings::default();
        settings.set(RingSetting::MarkerDepth, Some(0));
        let invitation = Invitation {
            socket: "orbit-1".into(),
            token: "abc".into(),
            settings,
            socket_file: Some(c"/home/a:b/orbit-1.socket".into()),
        };
        assert_eq!(Invitation::parse(&invitation.to_string()), Some(invitation));
    }

    #[test]
    fn a_garbled_invitation_is_ignored() {
        let too_long = format!("{}:b:0", "a".repeat(200));
        for text in ["", "a", "a:b", "a:b:", ":b:0", "a:b:-1", &too_long] {
            assert_eq!(Invitation::parse(text), None, "{text}");
        }
    }
}

//! A connected stream: TCP, or the Unix socket at which an SSH tunnel begins.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::net::sockopt::{self, Timeout};
use rustix::net::{RecvFlags, SendFlags, Shutdown};

/// Each side sends something every second, so this much silence means that the link is dead.
pub(super) const SILENCE: Duration = Duration::from_secs(20);
/// The kernel's send buffer is kept small, because the service cannot see how long bytes have
/// waited there, and so would notice a slow link late.
const SEND_BUFFER: usize = 256 << 10;

/// A clone refers to the same connection.
#[derive(Clone, Debug)]
pub(crate) struct Socket(Arc<OwnedFd>);

impl From<TcpStream> for Socket {
    fn from(stream: TcpStream) -> Self {
        // The connection works without these options, so failures are ignored.
        let _ = stream.set_nodelay(true);
        let _ = sockopt::set_socket_send_buffer_size(&stream, SEND_BUFFER);
        Self(Arc::new(stream.into()))
    }
}

impl From<UnixStream> for Socket {
    fn from(stream: UnixStream) -> Self {
        Self(Arc::new(stream.into()))
    }
}

impl Socket {
    /// How long one read or write may make no progress.
    pub(crate) fn set_patience(&self, patience: Duration) -> io::Result<()> {
        let patience = Some(patience.max(Duration::from_millis(1)));
        sockopt::set_socket_timeout(&self.0, Timeout::Recv, patience)?;
        Ok(sockopt::set_socket_timeout(
            &self.0,
            Timeout::Send,
            patience,
        )?)
    }

    /// Ends both directions, and wakes whoever waits on either.
    pub(crate) fn cut(&self) {
        // It fails only if the peer was quicker.
        let _ = rustix::net::shutdown(&self.0, Shutdown::Both);
    }

    pub(crate) fn end_writing(&self) {
        let _ = rustix::net::shutdown(&self.0, Shutdown::Write);
    }

    /// Waits for the peer to hang up. Closing with its bytes unread would reset the connection, and
    /// take our last ones with it.
    pub(crate) fn linger(&self, longest: Duration) {
        const MOST_READS: usize = 4096;
        let until = Instant::now() + longest;
        for _ in 0..MOST_READS {
            let Some(left) = until.checked_duration_since(Instant::now()) else {
                break;
            };
            let read = (self.set_patience(left)).and_then(|()| (&*self).read(&mut [0; 4096]));
            if !matches!(read, Ok(1..)) {
                break;
            }
        }
    }
}

impl Read for &Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let receive = || rustix::net::recv(&self.0, &mut *buffer, RecvFlags::empty());
        Ok(rustix::io::retry_on_intr(receive)?.0)
    }
}

impl Write for &Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::net::send(&self.0, bytes, SendFlags::NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! After the hello, both directions carry frames: a kind, a length and that many bytes.

use std::io::{self, ErrorKind, Read};

use orbit_user::cause;
use serde::de::DeserializeOwned;

use super::socket::{SILENCE, Socket};

/// The most that a client's frame may hold.
pub(super) const MOST_FROM_CLIENT: usize = 4 << 20;
/// The most that a service's frame may hold: one chunk of any size, with its header.
pub(super) const MOST_FROM_SERVICE: usize = orbit_capture::limits::CHUNK_BYTES + (1 << 20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum LinkFrameKind {
    Heartbeat = b'H',
    /// JSON.
    Message = b'M',
    /// Whole chunks of a capture.
    Chunks = b'C',
    /// The next part of a file.
    File = b'F',
    Stdout = b'O',
    Stderr = b'E',
}

impl LinkFrameKind {
    fn from_byte(byte: u8) -> Option<Self> {
        use LinkFrameKind::*;
        let all = [Heartbeat, Message, Chunks, File, Stdout, Stderr];
        all.into_iter().find(|kind| *kind as u8 == byte)
    }

    pub fn frame(self, body: &[u8]) -> Vec<u8> {
        [&[self as u8][..], &(body.len() as u32).to_le_bytes(), body].concat()
    }
}

pub enum LinkFrame<M> {
    Message(M),
    Bytes(LinkFrameKind, Vec<u8>),
}

/// Why nothing more can be read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error("the connection was closed")]
    Closed,
    #[error("nothing arrived for {} seconds", SILENCE.as_secs())]
    Silent,
    #[error("what arrived is not Orbit's protocol")]
    Junk,
    #[error("a message of {0} bytes is over the limit of {1}")]
    Oversized(usize, usize),
    #[error("a message was not understood ({0}); run one release of Orbit on both sides")]
    Message(String),
    #[error("{0}")]
    Other(String),
}

impl From<io::Error> for LinkError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::Silent,
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
                Self::Closed
            }
            _ => Self::Other(cause(&error)),
        }
    }
}

/// The reading half of a connection.
pub struct LinkInbox {
    socket: Socket,
    most: usize,
}

impl LinkInbox {
    pub(crate) fn from_client(socket: &Socket) -> io::Result<Self> {
        Self::new(socket, MOST_FROM_CLIENT)
    }

    pub(crate) fn from_service(socket: &Socket) -> io::Result<Self> {
        Self::new(socket, MOST_FROM_SERVICE)
    }

    fn new(socket: &Socket, most: usize) -> io::Result<Self> {
        socket.set_patience(SILENCE)?;
        let socket = socket.clone();
        Ok(Self { socket, most })
    }

    pub fn receive<M: DeserializeOwned>(&mut self) -> Result<LinkFrame<M>, LinkError> {
        read_frame(&mut &self.socket, self.most)
    }

    /// The next frame, which must be a message.
    pub fn message<M: DeserializeOwned>(&mut self) -> Result<M, LinkError> {
        match self.receive()? {
            LinkFrame::Message(message) => Ok(message),
            LinkFrame::Bytes(..) => Err(LinkError::Junk),
        }
    }
}

/// The next frame that is not a heartbeat. Memory grows with what arrives, not with what is promised.
pub(super) fn read_frame<M: DeserializeOwned>(
    from: &mut impl Read,
    most: usize,
) -> Result<LinkFrame<M>, LinkError> {
    loop {
        let mut header = [0; 5];
        from.read_exact(&mut header)?;
        let [kind, length @ ..] = header;
        let kind = LinkFrameKind::from_byte(kind).ok_or(LinkError::Junk)?;
        let length = u32::from_le_bytes(length) as usize;
        match kind {
            LinkFrameKind::Heartbeat if length == 0 => continue,
            LinkFrameKind::Heartbeat => return Err(LinkError::Junk),
            _ if length > most => return Err(LinkError::Oversized(length, most)),
            _ => {}
        }
        let mut body = Vec::with_capacity(length.min(1 << 20));
        if from.take(length as u64).read_to_end(&mut body)? < length {
            return Err(LinkError::Closed);
        }
        if kind != LinkFrameKind::Message {
            return Ok(LinkFrame::Bytes(kind, body));
        }
        return serde_json::from_slice(&body)
            .map(LinkFrame::Message)
            .map_err(|error| {
                let text = error.to_string();
                LinkError::Message(text[..text.floor_char_boundary(300)].to_owned())
            });
    }
}

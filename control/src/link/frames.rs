//! After the hello, both directions carry frames: a kind, a length and that many bytes.

use std::io::{self, ErrorKind, Read};

use serde::de::DeserializeOwned;

use super::{SILENCE, Socket};
use crate::error::cause;

/// The most that a client's frame may hold.
pub(super) const MOST_FROM_CLIENT: usize = 4 << 20;
/// The most that a service's frame may hold: one chunk of any size, with its header.
pub(super) const MOST_FROM_SERVICE: usize = orbit_capture::limits::CHUNK_BYTES + (1 << 20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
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

impl Kind {
    fn from_byte(byte: u8) -> Option<Self> {
        use Kind::*;
        let all = [Heartbeat, Message, Chunks, File, Stdout, Stderr];
        all.into_iter().find(|kind| *kind as u8 == byte)
    }

    pub(crate) fn frame(self, body: &[u8]) -> Vec<u8> {
        [&[self as u8][..], &(body.len() as u32).to_le_bytes(), body].concat()
    }
}

pub(crate) enum Frame<M> {
    Message(M),
    Bytes(Kind, Vec<u8>),
}

/// Why nothing more can be read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Broken {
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

impl From<io::Error> for Broken {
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
pub(crate) struct Inbox {
    socket: Socket,
    most: usize,
}

impl Inbox {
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

    pub(crate) fn next<M: DeserializeOwned>(&mut self) -> Result<Frame<M>, Broken> {
        read_frame(&mut &self.socket, self.most)
    }

    /// The next frame, which must be a message.
    pub(crate) fn message<M: DeserializeOwned>(&mut self) -> Result<M, Broken> {
        match self.next()? {
            Frame::Message(message) => Ok(message),
            Frame::Bytes(..) => Err(Broken::Junk),
        }
    }
}

/// The next frame that is not a heartbeat. Memory grows with what arrives, not with what is promised.
pub(super) fn read_frame<M: DeserializeOwned>(
    from: &mut impl Read,
    most: usize,
) -> Result<Frame<M>, Broken> {
    loop {
        let mut header = [0; 5];
        from.read_exact(&mut header)?;
        let [kind, length @ ..] = header;
        let kind = Kind::from_byte(kind).ok_or(Broken::Junk)?;
        let length = u32::from_le_bytes(length) as usize;
        match kind {
            Kind::Heartbeat if length == 0 => continue,
            Kind::Heartbeat => return Err(Broken::Junk),
            _ if length > most => return Err(Broken::Oversized(length, most)),
            _ => {}
        }
        let mut body = Vec::with_capacity(length.min(1 << 20));
        if from.take(length as u64).read_to_end(&mut body)? < length {
            return Err(Broken::Closed);
        }
        if kind != Kind::Message {
            return Ok(Frame::Bytes(kind, body));
        }
        return serde_json::from_slice(&body)
            .map(Frame::Message)
            .map_err(|error| {
                let text = error.to_string();
                Broken::Message(text[..text.floor_char_boundary(300)].to_owned())
            });
    }
}

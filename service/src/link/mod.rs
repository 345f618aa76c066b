//! One connection between a client and a service, as `docs/protocol.md` specifies it.

mod frames;
pub mod fuzzing;
mod machine_info;
mod messages;
mod outbox;
mod socket;
mod spool;
#[cfg(test)]
mod tests;
mod token;

use std::time::Duration;

pub use self::frames::{LinkError, LinkFrame, LinkFrameKind, LinkInbox};
pub use self::machine_info::MachineInfo;
pub use self::messages::*;
pub use self::outbox::LinkOutbox;
pub(crate) use self::socket::Socket;
pub use self::spool::Spool;
pub(crate) use self::token::Token;

pub const DEFAULT_PORT: u16 = 44765;
/// A supervised service prints this, its port and its token, on one line.
pub(crate) const READY: &str = "orbit-service-ready";
/// It rises only when an older peer could misunderstand a newer one.
pub(crate) const VERSION: u32 = 1;
const MAGIC: &[u8; 12] = b"ORBITSERVICE";
/// Each side sends something every second, so this much silence means that the link is dead.
const SILENCE: Duration = Duration::from_secs(20);

/// What a client sends first. It has this form in every version.
pub(crate) struct Hello {
    pub(crate) version: u32,
    pub(crate) token: Token,
}

impl Hello {
    pub(crate) const LEN: usize = MAGIC.len() + 4 + Token::LEN;

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        [MAGIC, &self.version.to_le_bytes()[..], self.token.bytes()].concat()
    }

    /// Whether these could be the first bytes of one.
    pub(crate) fn may_start_with(bytes: &[u8]) -> bool {
        bytes.iter().zip(MAGIC).all(|(byte, wanted)| byte == wanted)
    }

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let (version, token) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        Some(Self {
            version: u32::from_le_bytes(*version),
            token: Token::from_bytes(token)?,
        })
    }
}

//! How a client finds a service and introduces itself.

use super::token::Token;

pub const DEFAULT_PORT: u16 = 44765;
/// `orbit serve --supervised` prints this word, its port and its token, on one line.
pub(crate) const READY: &str = "orbit-service-ready";
/// The protocol's version. It rises only when an older peer could misunderstand a newer one.
pub(crate) const VERSION: u32 = 1;
const MAGIC: &[u8; 12] = b"ORBITSERVICE";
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

    /// Whether a hello could begin with these bytes, so that another protocol is refused at once.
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

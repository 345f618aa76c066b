//! The bytes of a capture, as `docs/internals/capture-format.md` specifies them.

mod batch;
mod chunk;
pub(crate) mod columns;
mod masking;

pub use batch::Batch;
pub(crate) use batch::{DefinitionRun, EventGroup};
pub use chunk::{Chunk, chunks};
pub(crate) use chunk::{Damaged, kind};
pub use masking::mask_chunks;

const MAGIC: &[u8; 12] = b"\x89ORBITCAP\r\n\x1a";
const VERSION: u32 = 1;

/// The first bytes of every capture: the magic and the format's version.
pub const FILE_HEADER: [u8; 16] = *b"\x89ORBITCAP\r\n\x1a\x01\0\0\0";

/// Why bytes cannot be read as a capture. Damage after the header is no error.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("it is not an Orbit capture")]
    NotACapture,
    #[error(
        "it has format version {0}, and this release reads versions up to {VERSION}; \
         open it with a newer Orbit"
    )]
    TooNew(u32),
    #[error("a transfer in text mode has changed its line endings; copy it again in binary mode")]
    TextMode,
}

/// Whether a file that begins with these bytes is meant to be a capture.
pub fn is_capture(start: &[u8]) -> bool {
    start.starts_with(&MAGIC[..9])
}

/// The bytes after the header.
pub(crate) fn body(file: &[u8]) -> Result<&[u8], ReadError> {
    let (header, body) = (file.split_first_chunk::<16>())
        .filter(|(header, _)| is_capture(*header))
        .ok_or(ReadError::NotACapture)?;
    let [.., a, b, c, d] = *header;
    match u32::from_le_bytes([a, b, c, d]) {
        _ if !header.starts_with(MAGIC) => Err(ReadError::TextMode),
        0 => Err(ReadError::NotACapture),
        1..=VERSION => Ok(body),
        later => Err(ReadError::TooNew(later)),
    }
}

//! Bounded reads of a file's little-endian bytes.

use std::io::Read;

use super::TraceDatError;

/// Real traces shrink to about an eighth. One that expands far more is taken to be damaged.
pub(super) const MAX_RATIO: usize = 256;

/// The unread part of some bytes. Every read gives `None` if too few are left.
#[derive(Clone, Copy)]
pub(super) struct ByteReader<'a>(pub &'a [u8]);

impl<'a> ByteReader<'a> {
    /// The part of `file` from `offset`, cut to what the file has of `length`.
    pub(super) fn within(file: &'a [u8], offset: u64, length: u64) -> Self {
        let rest = usize::try_from(offset)
            .ok()
            .and_then(|at| file.get(at..))
            .unwrap_or_default();
        Self(&rest[..length.min(rest.len() as u64) as usize])
    }

    pub(super) fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(length).ok()?)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N as u64)?.try_into().ok()
    }

    pub(super) fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub(super) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub(super) fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Bytes that follow their 32-bit length.
    pub(super) fn sized32(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()?;
        self.take(length.into())
    }

    /// Bytes that follow their 64-bit length.
    pub(super) fn sized64(&mut self) -> Option<&'a [u8]> {
        let length = self.u64()?;
        self.take(length)
    }

    /// A string that a zero ends, without the zero.
    pub(super) fn c_string(&mut self) -> Option<&'a [u8]> {
        let length = self.0.iter().position(|&byte| byte == 0)?;
        self.take(length as u64 + 1).map(|text| &text[..length])
    }

    /// A compressed block: its bytes, and the size that they claim to expand to.
    pub(super) fn block(&mut self) -> Option<(&'a [u8], usize)> {
        let (packed, unpacked) = (self.u32()?, self.u32()?);
        Some((self.take(packed.into())?, unpacked as usize))
    }
}

/// Text up to the first zero, if there is one.
pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compression {
    Zlib,
    Zstd,
}

impl Compression {
    pub(super) fn named(name: &[u8]) -> Result<Option<Self>, TraceDatError> {
        match name {
            b"none" => Ok(None),
            b"zlib" => Ok(Some(Self::Zlib)),
            b"zstd" => Ok(Some(Self::Zstd)),
            other => Err(TraceDatError::Compression(text(
                &other[..other.len().min(32)],
            ))),
        }
    }

    /// `None` if the next block is cut short or damaged, or expands to more than `limit`.
    pub(super) fn expand(self, from: &mut ByteReader<'_>, limit: usize) -> Option<Vec<u8>> {
        let (packed, size) = from.block().filter(|&(_, size)| size <= limit)?;
        let expanded = match self {
            Self::Zstd => zstd::bulk::decompress(packed, size).ok()?,
            Self::Zlib => {
                let mut expanded = Vec::new();
                let mut reader = flate2::bufread::ZlibDecoder::new(packed).take(size as u64 + 1);
                reader.read_to_end(&mut expanded).ok()?;
                expanded
            }
        };
        (expanded.len() == size).then_some(expanded)
    }
}

//! The frame around each piece of a capture: a plain header, then compressed bytes.

use std::borrow::Cow;

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::{EventKind, TimeRange, limits};

/// The kinds of chunk that hold no events; see [`EventKind`] for the others.
pub(crate) mod kind {
    pub(crate) const END: u16 = 1;
    pub(crate) const NOTES: u16 = 2;
    pub(crate) const NAMES: u16 = 3;
    pub(crate) const LOCATIONS: u16 = 4;
    pub(crate) const STACKS: u16 = 5;
    pub(crate) const FUNCTIONS: u16 = 6;
    pub(crate) const SYMBOLS: u16 = 7;
    pub(crate) const OPEN_CALLS: u16 = 8;
}

const SYNC: [u8; 4] = *b"\xf0ORC";
const STORED: u16 = 0;
const ZSTD: u16 = 1;
const ZSTD_LEVEL: i32 = 3;
/// No chunk grows by more than this, which ties a reader's memory to the size of its file.
const MOST_EXPANSION: usize = 256;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct ChunkHeader {
    sync: [u8; 4],
    kind: U16,
    compression: U16,
    start: U64,
    end: U64,
    count: U32,
    stored_len: U32,
    raw_len: U32,
    body_crc: U32,
    header_crc: U32,
}

impl ChunkHeader {
    fn crc(&self) -> u32 {
        crc32fast::hash(&self.as_bytes()[..size_of::<Self>() - 4])
    }
}

/// A chunk whose contents are not what its header promises.
#[derive(Debug)]
pub(crate) struct Damaged;

/// A chunk whose header is sound and whose bytes are all there.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    header: &'a ChunkHeader,
    bytes: &'a [u8],
}

impl<'a> Chunk<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, _) = ChunkHeader::ref_from_prefix(bytes).ok()?;
        let len = header.stored_len.get() as usize;
        if header.sync != SYNC || len > limits::CHUNK_BYTES || header.header_crc != header.crc() {
            return None;
        }
        let bytes = bytes.get(..size_of::<ChunkHeader>() + len)?;
        Some(Self { header, bytes })
    }

    /// The chunk as it is stored, header included.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The kind of its events, or `None` for definitions, notes and unknown kinds.
    pub fn event_kind(&self) -> Option<EventKind> {
        let mut kinds = EventKind::ALL.into_iter();
        kinds.find(|kind| *kind as u16 == self.kind())
    }

    /// Whether it marks a clean close.
    pub(crate) fn is_end(&self) -> bool {
        self.kind() == kind::END
    }

    /// From the first start to the last end of its events.
    pub fn range(&self) -> TimeRange {
        self.header.start.get()..self.header.end.get()
    }

    /// The number of events or definitions in it.
    pub fn count(&self) -> usize {
        self.header.count.get() as usize
    }

    pub(crate) fn kind(&self) -> u16 {
        self.header.kind.get()
    }

    /// The most memory that it and its contents take.
    pub(crate) fn expanded_len(&self) -> usize {
        self.bytes.len() + (self.header.raw_len.get() as usize).min(limits::CHUNK_BYTES)
    }

    pub(crate) fn contents(&self) -> Result<Cow<'a, [u8]>, Damaged> {
        let stored = &self.bytes[size_of::<ChunkHeader>()..];
        let raw_len = self.header.raw_len.get() as usize;
        if self.header.body_crc != crc32fast::hash(stored)
            || raw_len > limits::CHUNK_BYTES.min(stored.len() * MOST_EXPANSION)
        {
            return Err(Damaged);
        }
        match self.header.compression.get() {
            STORED => Ok(stored.into()),
            ZSTD => Ok(zstd::bulk::decompress(stored, raw_len)
                .map_err(|_| Damaged)?
                .into()),
            _ => Err(Damaged),
        }
    }
}

/// The chunks in `bytes`. Whatever lies between them, such as a file's header or damage, is passed
/// over.
pub fn chunks(mut bytes: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    std::iter::from_fn(move || {
        loop {
            if let Some(chunk) = Chunk::parse(bytes) {
                bytes = &bytes[chunk.bytes.len()..];
                return Some(chunk);
            }
            bytes = bytes.get(1..)?;
            bytes = &bytes[bytes.iter().position(|byte| *byte == SYNC[0])?..];
        }
    })
}

pub(super) fn write(out: &mut Vec<u8>, kind: u16, range: TimeRange, count: usize, raw: &[u8]) {
    let compressed = (raw.len() > 64)
        .then(|| zstd::bulk::compress(raw, ZSTD_LEVEL).ok())
        .flatten()
        .filter(|bytes| bytes.len() < raw.len() && raw.len() <= bytes.len() * MOST_EXPANSION);
    let (compression, stored) = compressed.as_deref().map_or((STORED, raw), |z| (ZSTD, z));
    let mut header = ChunkHeader {
        sync: SYNC,
        kind: kind.into(),
        compression: compression.into(),
        start: range.start.into(),
        end: range.end.into(),
        count: (count as u32).into(),
        stored_len: (stored.len() as u32).into(),
        raw_len: (raw.len() as u32).into(),
        body_crc: crc32fast::hash(stored).into(),
        header_crc: 0.into(),
    };
    header.header_crc = header.crc().into();
    out.extend_from_slice(header.as_bytes());
    out.extend_from_slice(stored);
}

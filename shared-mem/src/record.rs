//! How one record is framed.
//!
//! ```text
//! u16 kind | u16 payload length | u32 tag | payload | padding to a multiple of 8
//! ```

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The most bytes that one record carries.
pub const MAX_PAYLOAD: usize = 16 << 10;
pub(crate) const HEADER_BYTES: usize = size_of::<RecordHeader>();

/// Kinds from here on are the ring's own.
pub(crate) const FIRST_OWN_KIND: u16 = 0xff00;
/// The rest of the lane is unused, and the next record is at its start.
pub(crate) const WRAP: u16 = 0xff00;
/// Body: [`ThreadStart`].
pub(crate) const THREAD_START: u16 = 0xff01;
pub(crate) const THREAD_END: u16 = 0xff02;
/// Body: [`DroppedRecords`].
pub(crate) const DROPPED: u16 = 0xff03;

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub(crate) struct RecordHeader {
    pub kind: u16,
    pub length: u16,
    pub tag: u32,
}

/// Says whose records follow. A reader skips a lane until it meets one with its own generation.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub(crate) struct ThreadStart {
    pub tid: u32,
    pub generation: u32,
    pub name: [u8; 16],
}

/// Marks the place at which records are missing.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub(crate) struct DroppedRecords {
    /// Since the lane was made.
    pub total: u64,
    pub since_ns: u64,
    pub until_ns: u64,
}

// The 32-bit layer is compiled against these too.
const _: () = assert!(HEADER_BYTES == 8);
const _: () = assert!(size_of::<ThreadStart>() == 24 && size_of::<DroppedRecords>() == 24);

/// The room that a record takes in a lane.
#[inline(always)]
pub(crate) const fn framed_size(payload: usize) -> usize {
    (HEADER_BYTES + payload + 7) & !7
}

/// A private copy of what the game wrote. Nothing but its framing has been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingRecord<'a> {
    pub kind: u16,
    pub tag: u32,
    pub payload: &'a [u8],
}

/// The error for a record with impossible content, as from a game that wrote over its ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MalformedRecord;

impl<'a> RingRecord<'a> {
    /// Splits the payload into a body and the tail behind it.
    #[inline]
    pub fn parse<T: FromBytes>(&self) -> Result<(T, &'a [u8]), MalformedRecord> {
        T::read_from_prefix(self.payload).map_err(|_| MalformedRecord)
    }
}

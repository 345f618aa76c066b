//! Opens the `trace.dat` files of trace-cmd, versions 6 and 7.
//!
//! The manual pages `trace-cmd.dat.v6(5)` and `trace-cmd.dat.v7(5)` specify the file. Its records
//! take the same path through `orbit_tracepoints` as those of a live recording.

mod bytes;
mod error;
mod header;
mod merge;
mod pages;
mod skipped;
#[cfg(test)]
mod tests;
mod v6;
mod v7;

use orbit_capture::{Capture, Writer};

use bytes::{ByteReader, text};
pub use error::TraceDatError;

const MAGIC: &[u8] = b"\x17\x08\x44tracing";
const PAGE_SIZES: std::ops::RangeInclusive<u32> = 512..=1 << 24;

pub fn recognizes(start: &[u8]) -> bool {
    start.starts_with(MAGIC)
}

/// A file that was cut short among its events gives a torn capture of those that are whole.
pub fn read(file: &[u8]) -> Result<Capture, TraceDatError> {
    let start = || TraceDatError::Damaged("first lines");
    let mut from = ByteReader(file.strip_prefix(MAGIC).ok_or_else(start)?);
    let version = from.c_string().ok_or_else(start)?;
    let read_header = match version {
        b"6" => v6::read,
        b"7" => v7::read,
        _ => {
            return Err(TraceDatError::Version(text(
                &version[..version.len().min(16)],
            )));
        }
    };
    let byte_order_and_word_size = from.take(2).ok_or_else(start)?;
    if byte_order_and_word_size[0] != 0 {
        return Err(TraceDatError::BigEndian);
    }
    let page_size = from
        .u32()
        .filter(|size| PAGE_SIZES.contains(size))
        .ok_or_else(start)?;
    let header = read_header(file, from, page_size)?;
    header.check(file)?;
    let mut out = Writer::new();
    let is_whole = merge::replay(&header, &mut out)?;
    let capture = out.into_capture();
    Ok(if is_whole { capture } else { capture.torn() })
}

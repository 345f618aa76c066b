//! Opens the `trace.dat` files of trace-cmd, versions 6 and 7.
//!
//! The manual pages `trace-cmd.dat.v6(5)` and `trace-cmd.dat.v7(5)` specify the file. Its records
//! take the same path through `orbit_tracepoints` as those of a live recording.

mod bytes;
mod header;
mod merge;
mod pages;
#[cfg(test)]
mod tests;
mod v6;
mod v7;

use orbit_capture::{Capture, Writer};
use thiserror::Error;

use bytes::{Bytes, text};

const MAGIC: &[u8] = b"\x17\x08\x44tracing";
const PAGE_SIZES: std::ops::RangeInclusive<u32> = 512..=1 << 24;

#[derive(Debug, Error, PartialEq, Eq)]
pub enum TraceDatError {
    #[error(
        "this trace.dat has version {0:?}; convert it with `trace-cmd convert --file-version 7`"
    )]
    Version(String),
    #[error("this trace.dat comes from a big-endian machine, which is not supported")]
    BigEndian,
    #[error(
        "this trace.dat is compressed with {0:?}; convert it with `trace-cmd convert --compression zstd`"
    )]
    Compression(String),
    #[error(
        "this trace.dat holds a latency tracer's text and no events; record with `trace-cmd record -e`"
    )]
    Latency,
    #[error(
        "this trace.dat is timed by the {0:?} clock, which does not count nanoseconds; record with `-C mono`"
    )]
    Clock(String),
    #[error(
        "this trace.dat is cut short or damaged in its {0}, before any event; copy or record it again"
    )]
    Damaged(&'static str),
}

pub fn recognizes(start: &[u8]) -> bool {
    start.starts_with(MAGIC)
}

/// A file that was cut short among its events gives a torn capture of those that are whole.
pub fn read(file: &[u8]) -> Result<Capture, TraceDatError> {
    let start = || TraceDatError::Damaged("first lines");
    let mut from = Bytes(file.strip_prefix(MAGIC).ok_or_else(start)?);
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

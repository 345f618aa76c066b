//! Version 7: sections, optionally compressed, that a chain of option sections points to.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use super::TraceDatError::{self, Damaged};
use super::bytes::{ByteReader, Compression, MAX_RATIO, text};
use super::header::{MAX_STREAMS, TraceHeader};

/// A section has the same id as the option that points to it.
const OPTIONS: u16 = 0;
const BUFFER: u16 = 3;
const HEADER_INFO: u16 = 16;
const FTRACE_EVENTS: u16 = 17;
const EVENT_FORMATS: u16 = 18;
const CMDLINES: u16 = 21;
const BUFFER_TEXT: u16 = 22;

const SECTION_HEADER_BYTES: u64 = 16;
/// For all the sections that are read. The formats of every event of a kernel take about 3 MiB.
const MAX_EXPANDED_BYTES: usize = 64 << 20;

struct FileSection<'a> {
    id: u16,
    compressed: bool,
    size: u64,
    /// As much of it as the file has.
    body: ByteReader<'a>,
}

struct SectionReader<'a> {
    file: &'a [u8],
    page_size: u32,
    compression: Option<Compression>,
    header: TraceHeader<'a>,
    /// Offsets of the sections already read, so that a loop of them ends.
    seen: FxHashSet<u64>,
    bytes_left: usize,
    has_latency_text: bool,
}

pub(super) fn read<'a>(
    file: &'a [u8],
    mut from: ByteReader<'a>,
    page_size: u32,
) -> Result<TraceHeader<'a>, TraceDatError> {
    let (name, _version) = from
        .c_string()
        .zip(from.c_string())
        .ok_or(Damaged("first lines"))?;
    let first_options = from.u64().ok_or(Damaged("first lines"))?;
    let mut reader = SectionReader {
        file,
        page_size,
        compression: Compression::named(name)?,
        header: TraceHeader::default(),
        seen: FxHashSet::default(),
        bytes_left: MAX_EXPANDED_BYTES.min(file.len() * MAX_RATIO),
        has_latency_text: false,
    };
    let mut next = Some(first_options);
    while let Some(offset @ 1..) = next {
        next = reader.read_options(offset);
    }
    if reader.has_latency_text && reader.header.streams.is_empty() {
        return Err(TraceDatError::Latency);
    }
    if next.is_none() || first_options == 0 {
        reader.recover((file.len() - from.0.len()) as u64);
    }
    Ok(reader.header)
}

impl<'a> SectionReader<'a> {
    fn section(&self, offset: u64) -> Option<FileSection<'a>> {
        let mut from = ByteReader::within(self.file, offset, u64::MAX);
        let (id, flags, _description, size) = (from.u16()?, from.u16()?, from.u32()?, from.u64()?);
        Some(FileSection {
            id,
            compressed: flags & 1 != 0,
            size,
            body: ByteReader::within(from.0, 0, size),
        })
    }

    /// The content of a section that has not been read before.
    fn content(&mut self, offset: u64, id: u16) -> Option<Cow<'a, [u8]>> {
        let mut section = self.section(offset).filter(|section| section.id == id)?;
        self.seen.insert(offset).then_some(())?;
        // It is charged first, because an expansion that fails takes as long.
        let size = match section.compressed {
            true => section.body.clone().block()?.1,
            false => section.body.0.len(),
        };
        self.bytes_left = self.bytes_left.checked_sub(size)?;
        Some(match section.compressed {
            true => Cow::Owned(self.compression?.expand(&mut section.body, size)?),
            false => Cow::Borrowed(section.body.0),
        })
    }

    /// Returns the offset of the next section of options, which is 0 after the last.
    fn read_options(&mut self, offset: u64) -> Option<u64> {
        let content = self.content(offset, OPTIONS)?;
        let mut from = ByteReader(&content);
        loop {
            let (id, mut data) = (from.u16()?, ByteReader(from.sized32()?));
            match id {
                OPTIONS => return data.u64(),
                BUFFER => self.read_buffer(data)?,
                BUFFER_TEXT => self.has_latency_text = true,
                HEADER_INFO | FTRACE_EVENTS | EVENT_FORMATS | CMDLINES => {
                    self.read_description(data.u64()?, id)?;
                }
                _ => self.header.read_option(id, data.0),
            }
        }
    }

    fn read_description(&mut self, offset: u64, id: u16) -> Option<()> {
        let read = match id {
            HEADER_INFO => TraceHeader::read_page_format,
            FTRACE_EVENTS => TraceHeader::read_formats,
            EVENT_FORMATS => TraceHeader::read_systems,
            CMDLINES => TraceHeader::read_names,
            _ => return None,
        };
        let content = self.content(offset, id)?;
        read(&mut self.header, &mut ByteReader(&content))
    }

    fn read_buffer(&mut self, mut from: ByteReader<'_>) -> Option<()> {
        let offset = from.u64()?;
        let compressed = self.section(offset)?.compressed;
        let compression = self.compression.filter(|_| compressed);
        self.seen.insert(offset);
        let (_instance, clock, page_size) = (from.c_string()?, from.c_string()?, from.u32()?);
        self.header.set_clock(&text(clock));
        for _ in 0..from.u32()? {
            let (cpu, offset, size) = (from.u32()?, from.u64()?, from.u64()?);
            // The size of a compressed stream leaves out the count of chunks that starts it.
            let size = size.saturating_add(if compressed && size > 0 { 4 } else { 0 });
            self.header
                .add_stream(self.file, cpu, (offset, size), page_size, compression);
        }
        Some(())
    }

    /// The table of streams is written last, so a file that was cut has none. trace-cmd leaves no
    /// space between sections, so they can still be found, and each stream starts on a page.
    fn recover(&mut self, mut offset: u64) {
        while let Some(section) = self.section(offset) {
            let body = offset + SECTION_HEADER_BYTES;
            // The size of the data is filled in once all of it is written.
            let size = if section.id == BUFFER && section.size == 0 {
                u64::MAX
            } else {
                section.size
            };
            match section.id {
                OPTIONS => _ = self.read_options(offset),
                BUFFER if self.seen.insert(offset) => {
                    let end = body.saturating_add(size).min(self.file.len() as u64);
                    self.recover_streams(body, end, section.compressed);
                }
                id => _ = self.read_description(offset, id),
            }
            offset = body.saturating_add(size);
        }
        self.header.recovered = true;
    }

    fn recover_streams(&mut self, mut offset: u64, end: u64, compressed: bool) {
        let compression = self.compression.filter(|_| compressed);
        for cpu in 0..MAX_STREAMS as u32 {
            offset = offset.next_multiple_of(self.page_size.into());
            if offset >= end || self.header.streams.len() >= MAX_STREAMS {
                break;
            }
            let rest = ByteReader::within(self.file, offset, end - offset);
            let length = match compression {
                Some(_) => length_of_chunks(rest),
                None => length_of_ascending_pages(rest, self.page_size),
            };
            let length = length.map_or(u64::MAX, |length| length as u64);
            self.header.add_stream(
                self.file,
                cpu,
                (offset, length),
                self.page_size,
                compression,
            );
            offset = offset.saturating_add(length).min(end);
        }
    }
}

/// `None` if the stream runs past the end.
fn length_of_chunks(stream: ByteReader<'_>) -> Option<usize> {
    let mut from = stream;
    for _ in 0..from.u32()? {
        from.block()?;
    }
    Some(stream.0.len() - from.0.len())
}

/// The next CPU's pages start where time steps back. `None` if it never does.
fn length_of_ascending_pages(stream: ByteReader<'_>, page_size: u32) -> Option<usize> {
    let times = || {
        stream
            .0
            .chunks(page_size as usize)
            .map_while(|page| ByteReader(page).u64())
    };
    let last = times()
        .zip(times().skip(1))
        .position(|(time, next)| next < time)?;
    Some((last + 1) * page_size as usize)
}

//! Walks one CPU's pages of the ftrace ring buffer.
//!
//! A page has a start time, a count of its bytes in use, and entries. An entry starts with a word
//! that holds 27 bits of time since the entry before it, above 5 bits of type or length.

use std::borrow::Cow;
use std::ops::Range;

use orbit_tracepoints::{TracepointField, TracepointFormat};

use super::bytes::{ByteReader, Compression, MAX_RATIO};
use super::header::CpuStream;

const LONG_RECORD: u32 = 0;
const PADDING: u32 = 29;
const TIME_EXTEND: u32 = 30;
const TIME_STAMP: u32 = 31;
const DELTA_BITS: u32 = 27;
const STAMP_MASK: u64 = (1 << (DELTA_BITS + 32)) - 1;

/// Flags above the count of bytes: events were lost before this page, and their number follows
/// its last entry.
const MISSED_EVENTS: u64 = 1 << 31;
const MISSED_STORED: u64 = 1 << 30;
const LENGTH_MASK: u64 = MISSED_STORED - 1;

#[derive(Clone, Copy)]
pub(super) struct PageLayout {
    timestamp: TracepointField,
    commit: TracepointField,
    data_offset: usize,
}

impl PageLayout {
    pub(super) fn new(format: &TracepointFormat) -> Option<Self> {
        Some(Self {
            timestamp: format.field("timestamp").ok()?,
            commit: format.field("commit").ok()?,
            data_offset: format.field("data").ok()?.offset,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum PageEntry {
    /// Its bytes are [`Pages::record`].
    Record(Range<usize>),
    /// Events are missing before the next record: this many, if the page says.
    Lost(Option<u64>),
}

pub(super) struct Pages<'a> {
    layout: PageLayout,
    page_size: usize,
    /// The chunks still to expand, and how many they are.
    packed: Option<(Compression, ByteReader<'a>, u32)>,
    max_chunk_bytes: usize,
    /// What the rest of the chunks may expand to.
    bytes_left: usize,
    pages: Cow<'a, [u8]>,
    next_page: usize,
    /// The unread entries of the current page.
    entries: Range<usize>,
    /// The time of the last entry, on the trace's clock.
    pub ticks: u64,
    pub cut_short: bool,
}

impl<'a> Pages<'a> {
    pub(super) fn new(stream: &CpuStream<'a>, layout: PageLayout, max_chunk_bytes: usize) -> Self {
        let mut chunks = ByteReader(stream.data);
        let packed = stream
            .compression
            .map(|how| (how, chunks.u32().unwrap_or(1)));
        Self {
            layout,
            page_size: (stream.page_size as usize).max(1),
            packed: packed.map(|(how, count)| (how, chunks, count)),
            max_chunk_bytes,
            bytes_left: stream.data.len() * MAX_RATIO + max_chunk_bytes.min(8 << 20),
            pages: Cow::Borrowed(if packed.is_some() { &[] } else { stream.data }),
            next_page: 0,
            entries: 0..0,
            ticks: 0,
            cut_short: stream.cut_short,
        }
    }

    /// The bytes of the entry last returned.
    pub(super) fn record(&self, at: Range<usize>) -> &[u8] {
        &self.pages[at]
    }

    /// Returns `Some(None)` for a page with nothing lost before it.
    fn turn_page(&mut self) -> Option<Option<PageEntry>> {
        if self.next_page >= self.pages.len() {
            let (compression, chunks, left) = self.packed.as_mut()?;
            *left = left.checked_sub(1)?;
            let Some(pages) = compression.expand(chunks, self.max_chunk_bytes.min(self.bytes_left))
            else {
                (self.packed, self.cut_short) = (None, true);
                return None;
            };
            self.bytes_left -= pages.len();
            (self.pages, self.next_page) = (Cow::Owned(pages), 0);
        }
        let start = self.next_page;
        self.next_page = self.pages.len().min(start + self.page_size);
        let page = &self.pages[start..self.next_page];

        let PageLayout {
            timestamp,
            commit,
            data_offset,
        } = self.layout;
        let Some((ticks, flags)) = timestamp.int(page).zip(commit.int(page)) else {
            return Some(Some(PageEntry::Lost(None)));
        };
        let end = data_offset + (flags & LENGTH_MASK) as usize;
        if end > self.page_size {
            return Some(Some(PageEntry::Lost(None)));
        }
        self.ticks = ticks;
        self.entries = start + data_offset..start + end.min(page.len());
        let mut stored = commit;
        stored.offset = end;
        let count = stored.int(page).filter(|_| flags & MISSED_STORED != 0);
        Some((flags & MISSED_EVENTS != 0).then_some(PageEntry::Lost(count)))
    }

    /// Returns `Some(None)` for an entry that is not a record, and `None` for a damaged one.
    fn read_entry(&mut self) -> Option<Option<PageEntry>> {
        let mut from = ByteReader(&self.pages[self.entries.clone()]);
        let word = from.u32()?;
        let (kind, mut delta) = (word & 31, u64::from(word >> 5));
        let length = match kind {
            PADDING if delta == 0 => from.0.len() as u32,
            PADDING | LONG_RECORD => from.u32()?.checked_sub(4)?.checked_next_multiple_of(4)?,
            TIME_EXTEND | TIME_STAMP => {
                delta |= u64::from(from.u32()?) << DELTA_BITS;
                0
            }
            words => words * 4,
        };
        let start = self.entries.end - from.0.len();
        self.entries.start = start + from.take(length.into())?.len();
        self.ticks = match kind {
            TIME_STAMP => self.ticks & !STAMP_MASK | delta,
            _ => self.ticks.saturating_add(delta),
        };
        Some((kind < PADDING).then_some(PageEntry::Record(start..self.entries.start)))
    }
}

impl Iterator for Pages<'_> {
    type Item = PageEntry;

    fn next(&mut self) -> Option<PageEntry> {
        loop {
            let entry = if self.entries.is_empty() {
                self.turn_page()?
            } else {
                self.read_entry().unwrap_or_else(|| {
                    self.entries = 0..0;
                    Some(PageEntry::Lost(None))
                })
            };
            if entry.is_some() {
                return entry;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: usize = 128;

    fn page(ticks: u64, flags: u64, words: &[u32], after: u64) -> Vec<u8> {
        let mut page = [ticks, flags | (4 * words.len() as u64)]
            .map(u64::to_le_bytes)
            .concat();
        page.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        page.extend(after.to_le_bytes());
        page.resize(PAGE, 0);
        page
    }

    /// Each record as its time and length, and each loss as its count.
    fn read(data: &[u8]) -> Vec<Result<(u64, usize), Option<u64>>> {
        let format = "field: u64 timestamp; offset:0; size:8;\nfield: local_t commit; offset:8; \
                      size:8;\nfield: char data; offset:16; size:112;";
        let layout =
            PageLayout::new(&TracepointFormat::parse_page_header(format).unwrap()).unwrap();
        let stream = CpuStream {
            cpu: 0,
            data,
            page_size: PAGE as u32,
            compression: None,
            cut_short: false,
        };
        let mut pages = Pages::new(&stream, layout, 0);
        std::iter::from_fn(|| {
            Some(match pages.next()? {
                PageEntry::Record(at) => Ok((pages.ticks, at.len())),
                PageEntry::Lost(count) => Err(count),
            })
        })
        .collect()
    }

    #[test]
    fn follows_time_through_every_kind_of_entry() {
        let words = [
            &[5 << 5 | 2, 0, 0][..],
            &[1 << 5 | TIME_EXTEND, 2],
            &[3 << 5 | LONG_RECORD, 16, 0, 0, 0],
            &[1 << 5 | PADDING, 8, 0],
            &[1, 0],
            &[7 << 5 | TIME_STAMP, 9],
            &[1, 0],
            &[PADDING, 1, 1, 1],
        ];
        let extended = 1009 + (2 << 27);
        assert_eq!(
            read(&page(1000, 0, &words.concat(), 0)),
            [
                Ok((1005, 8)),
                Ok((extended, 12)),
                Ok((extended + 1, 4)),
                Ok((9 << 27 | 7, 4))
            ]
        );
    }

    #[test]
    fn reports_lost_events_and_damage_and_carries_on() {
        let pages = [
            page(10, MISSED_EVENTS | MISSED_STORED, &[1, 0], 77),
            page(20, MISSED_EVENTS, &[1, 0], 77),
            page(30, 0, &[1, 0, 20], 0),
            page(40, 4096, &[1, 0], 0),
            page(50, 0, &[1, 0], 0),
        ];
        let record = |time| Ok((time, 4));
        assert_eq!(
            read(&pages.concat()),
            [
                Err(Some(77)),
                record(10),
                Err(None),
                record(20),
                record(30),
                Err(None),
                Err(None),
                record(50)
            ]
        );
    }
}

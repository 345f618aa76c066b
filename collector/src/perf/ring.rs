//! One CPU's buffer, shared with the kernel.

use std::io;
use std::os::fd::OwnedFd;
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::record::PerfHeader;

const HEAD: usize = std::mem::offset_of!(perf_event_mmap_page, data_head);
const TAIL: usize = std::mem::offset_of!(perf_event_mmap_page, data_tail);

/// A control page, then `len` bytes of records. The kernel moves the head and we move the tail;
/// both only grow, and the kernel leaves the bytes between them alone.
pub(super) struct PerfRing {
    map: MmapRaw,
    /// The event that the ring is mapped from, which the real events send their records to. It is
    /// an idle one on our own process, because an event on the game would stop answering `poll`
    /// once its thread had exited.
    pub owner: OwnedFd,
    pub cpu: u32,
    pub buffer: usize,
    pub len: usize,
    head: u64,
    tail: u64,
    /// The time of the last record read.
    pub last_time: u64,
    pub throttled_at: Option<u64>,
    /// The sum of the `Lost` records read.
    pub lost: u64,
}

impl PerfRing {
    /// `len` is a power of two, and at least a page.
    pub(super) fn map(owner: OwnedFd, cpu: u32, buffer: usize, len: usize) -> io::Result<Self> {
        let map = MmapOptions::new()
            .len(rustix::param::page_size() + len)
            .map_raw(&owner)?;
        Ok(Self {
            map,
            owner,
            cpu,
            buffer,
            len,
            head: 0,
            tail: 0,
            last_time: orbit_shared_mem::now_ns(),
            throttled_at: None,
            lost: 0,
        })
    }

    fn cursor(&self, offset: usize) -> &AtomicU64 {
        let cursor = self.map.as_mut_ptr().wrapping_add(offset);
        // SAFETY: both cursors are aligned words of the control page, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(cursor.cast()) }
    }

    /// Takes in what the kernel has written so far.
    pub(super) fn refresh(&mut self) {
        self.head = self.cursor(HEAD).load(Ordering::Acquire);
    }

    /// Whether enough is unread to have woken the reader.
    pub(super) fn is_filling(&self) -> bool {
        self.head - self.tail >= self.len as u64 / 4
    }

    pub(super) fn room(&self) -> usize {
        self.len - (self.head - self.tail) as usize
    }

    /// The latest time among the unread records.
    pub(super) fn newest_time(&self) -> u64 {
        let (mut offset, mut newest) = (0, self.last_time);
        while let Some(header) = self.header_at(offset) {
            newest = newest.max(self.u64_at(offset + header.time_offset()));
            offset += header.len;
        }
        newest
    }

    /// Up to `len` unread bytes from `offset` past the tail, as far as the end of the ring.
    fn piece(&self, offset: usize, len: usize) -> &[u8] {
        assert!((offset + len) as u64 <= self.head - self.tail);
        let start = (self.tail as usize + offset) & (self.len - 1);
        let control_page = self.map.len() - self.len;
        let first = self.map.as_ptr().wrapping_add(control_page + start);
        // SAFETY: the bytes are inside the mapping and between tail and head, so the kernel does
        // not write them until `advance`, which ends this borrow.
        unsafe { slice::from_raw_parts(first, len.min(self.len - start)) }
    }

    /// Records are aligned to words, so a word never wraps.
    fn word(&self, offset: usize) -> [u8; 8] {
        self.piece(offset, 8).try_into().unwrap_or_default()
    }

    pub(super) fn u64_at(&self, offset: usize) -> u64 {
        u64::from_ne_bytes(self.word(offset))
    }

    fn header_at(&self, offset: usize) -> Option<PerfHeader> {
        let unread = (self.head - self.tail) as usize - offset;
        let header = (unread >= 8).then(|| PerfHeader::new(self.word(offset)))?;
        (header.is_plausible() && header.len <= unread).then_some(header)
    }

    /// The header of the oldest unread record. What cannot be a record is discarded.
    pub(super) fn peek(&mut self) -> Option<PerfHeader> {
        let header = self.header_at(0);
        if header.is_none() {
            self.advance((self.head - self.tail) as usize);
        }
        header
    }

    /// The oldest unread record. Only one that wraps around is copied, to `scratch`.
    pub(super) fn bytes<'a>(&'a self, len: usize, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let first = self.piece(0, len);
        if first.len() == len {
            return first;
        }
        scratch.clear();
        scratch.extend_from_slice(first);
        scratch.extend_from_slice(self.piece(first.len(), len - first.len()));
        scratch
    }

    pub(super) fn advance(&mut self, len: usize) {
        self.tail += len as u64;
        self.cursor(TAIL).store(self.tail, Ordering::Release);
    }
}

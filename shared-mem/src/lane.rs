//! Writing records to one thread's lane.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, compiler_fence};
use std::{io, ptr};

use zerocopy::{Immutable, IntoBytes};

use crate::layout::LaneHeader;
use crate::memory::KeepErrno;
use crate::record::{
    self, DroppedRecords, HEADER_BYTES, MAX_PAYLOAD, RecordHeader, ThreadStart, framed_size,
};
use crate::{Ring, lease, now_ns, thread_slot};

/// The writer looks at the reader's position once in this many bytes.
const CHECK_EVERY: u64 = 4096;
/// An empty lane starts over once this much of it is in use, so that a quiet thread does not work
/// its way through megabytes of fresh pages.
const START_OVER_FROM: u64 = 64 << 10;
/// Enough for the records that the ring itself may put before one of the caller's.
const OWN_RECORDS_BYTES: u64 = 128;
/// Text up to this long is copied without a call.
const SHORT_TEXT: usize = 64;

/// The writer's private view of a lane, so that nothing in shared memory can make it write
/// elsewhere. All zeros is a free lane. Apart from `owner`, only the owning thread and its signal
/// handlers touch it.
#[repr(C, align(128))]
pub(crate) struct LaneState {
    ring: AtomicPtr<Ring>,
    header: AtomicPtr<LaneHeader>,
    shared_news: AtomicPtr<AtomicU32>,
    /// The address that position 0 would have if the lane did not wrap. Adding a position of the
    /// current lap gives its address.
    origin: AtomicPtr<u8>,
    head: AtomicU64,
    /// Records that end by here need no further check. Never past the end of the lap.
    limit: AtomicU64,
    scratch: AtomicU64,
    news: AtomicU32,
    is_writing: AtomicBool,
    is_dropping: AtomicBool,
    records: AtomicPtr<u8>,
    floor: AtomicU64,
    /// The generation of the reader to which this lane's thread has last been announced.
    generation: AtomicU32,
    /// A thread id, or 0.
    owner: AtomicU32,
}

/// What the assembly of user-space hooks needs to repeat the quick path of [`WriterLane::write_words`].
/// It finds the state through the thread-local `orbit_lane_of_thread`.
pub mod raw {
    use std::mem::offset_of;

    use super::LaneState;

    /// A pointer to the word in which the head is published.
    pub const PUBLISHED: usize = offset_of!(LaneState, header);
    pub const RECORDS: usize = offset_of!(LaneState, records);
    pub const HEAD: usize = offset_of!(LaneState, head);
    pub const LIMIT: usize = offset_of!(LaneState, limit);
    pub const NEWS: usize = offset_of!(LaneState, news);
    pub const IS_WRITING: usize = offset_of!(LaneState, is_writing);
    /// Someone listens if the lease has any of these bits.
    pub const LEASE_MASK: u32 = crate::lease::OWNER_MASK;

    /// The same for the life of the process, and in a forked child.
    #[repr(C)]
    pub struct Shortcut {
        pub lease: *const u32,
        pub news: *const u32,
        /// From a head to its offset in the lane; 0 unless ticks are `rdtsc`'s.
        pub offset_mask: u64,
    }
}

impl LaneState {
    #[inline(always)]
    pub(crate) fn belongs_to(&self, ring: &Ring) -> bool {
        ptr::eq(self.ring.load(Relaxed), ring)
    }

    pub(crate) fn ring(&self) -> Option<&Ring> {
        // SAFETY: rings are never freed.
        unsafe { self.ring.load(Relaxed).as_ref() }
    }

    pub(crate) fn owner(&self) -> u32 {
        self.owner.load(Relaxed)
    }

    pub(crate) fn try_claim(&self, tid: u32, ring: &Ring, only_if_roomy: bool) -> bool {
        if self.owner() != 0
            || self
                .owner
                .compare_exchange(0, tid, Acquire, Relaxed)
                .is_err()
        {
            return false;
        }
        let lane = WriterLane::new(ring, self);
        if only_if_roomy && self.belongs_to(ring) && lane.room() < lane.capacity() / 2 {
            self.release(tid);
            return false;
        }
        true
    }

    /// Readies a claimed lane for its new thread, which carries on where the last one stopped.
    pub(crate) fn attach(&self, ring: &Ring, index: usize) -> io::Result<()> {
        if !self.belongs_to(ring) {
            ring.mapping.unprotect_lane(index)?;
            self.header.store(
                ptr::from_ref(ring.mapping.header(index)).cast_mut(),
                Relaxed,
            );
            self.records.store(ring.mapping.records(index), Relaxed);
            self.shared_news.store(
                ptr::from_ref(&ring.mapping.control().news).cast_mut(),
                Relaxed,
            );
            self.ring.store(ptr::from_ref(ring).cast_mut(), Relaxed);
        }
        self.generation.store(0, Relaxed);
        self.limit.store(0, Relaxed);
        self.scratch.store(0, Relaxed);
        self.is_writing.store(false, Relaxed);
        Ok(())
    }

    /// Runs `write`, during which a signal handler on this thread drops its records and counts
    /// them. A handler that interrupted earlier has finished its write.
    #[inline(always)]
    fn exclusively(&self, write: impl FnOnce() -> bool) -> bool {
        self.is_writing.store(true, Relaxed);
        compiler_fence(SeqCst);
        let written = write();
        compiler_fence(SeqCst);
        self.is_writing.store(false, Relaxed);
        written
    }

    /// Whether a record with so long a payload can be appended without further ado.
    #[inline(always)]
    fn is_ready_for(&self, length: usize) -> bool {
        self.head.load(Relaxed) + framed_size(length) as u64 <= self.limit.load(Relaxed)
            // SAFETY: only an attached lane has a limit, and the ring's mapping is never unmapped.
            && self.news.load(Relaxed) == unsafe { &*self.shared_news.load(Relaxed) }.load(Relaxed)
    }

    /// # Safety
    /// The record fits between the head and the end of the lap that `origin` is for.
    #[inline(always)]
    unsafe fn append(&self, kind: u16, tag: u32, body: &[u8], tail: &[u8]) {
        let (head, length) = (self.head.load(Relaxed), body.len() + tail.len());
        let at = self.origin.load(Relaxed).wrapping_add(head as usize);
        // SAFETY: the caller's promise; heads are multiples of 8, so the header is aligned.
        unsafe {
            at.cast::<RecordHeader>().write(RecordHeader {
                kind,
                length: length as u16,
                tag,
            });
            ptr::copy_nonoverlapping(body.as_ptr(), at.add(HEADER_BYTES), body.len());
            copy_text(tail, at.add(HEADER_BYTES + body.len()));
        }
        let head = head + framed_size(length) as u64;
        self.head.store(head, Relaxed);
        // SAFETY: an attached lane points into the ring's mapping, which is never unmapped.
        unsafe { &*self.header.load(Relaxed) }.cursors.publish(head);
    }

    pub(crate) fn release(&self, tid: u32) -> bool {
        self.owner
            .compare_exchange(tid, 0, Release, Relaxed)
            .is_ok()
    }

    /// What the kernel does to the state in a forked child, for kernels and emulators that do not.
    pub(crate) fn forget(&self) {
        if !self.ring.load(Relaxed).is_null() {
            self.ring.store(ptr::null_mut(), Relaxed);
            self.head.store(0, Relaxed);
            self.limit.store(0, Relaxed);
            self.floor.store(0, Relaxed);
            self.is_dropping.store(false, Relaxed);
            self.owner.store(0, Relaxed);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LaneRoom {
    Ordinary,
    /// Also the last eighth of the lane, which is kept for records that must not be dropped, such
    /// as presents.
    Reserved,
}

/// The calling thread's part of a [`Ring`]. A write returns false if it was dropped and counted.
#[derive(Clone, Copy)]
pub struct WriterLane<'a> {
    ring: &'a Ring,
    state: &'a LaneState,
    _one_thread: PhantomData<*const ()>,
}

impl<'a> WriterLane<'a> {
    #[inline(always)]
    pub(crate) fn new(ring: &'a Ring, state: &'a LaneState) -> Self {
        Self {
            ring,
            state,
            _one_thread: PhantomData,
        }
    }

    /// The common case of a write, for the hottest paths of a library that has one ring. It calls
    /// no function and checks no lease. If the text is long, the thread's [`scratch`](Self::scratch)
    /// is in use or anything else needs attention, it does nothing and returns false.
    #[inline(always)]
    pub fn try_write_quickly(kind: u16, tag: u32, word: u64, text: &[u8]) -> bool {
        // SAFETY: the slot is null or points to a lane's state, which is never freed.
        let Some(state) = (unsafe { thread_slot::get().cast::<LaneState>().as_ref() }) else {
            return false;
        };
        if text.len() > SHORT_TEXT
            || state.scratch.load(Relaxed) != 0
            || state.is_writing.load(Relaxed)
        {
            return false;
        }
        state.exclusively(|| {
            let fits = state.is_ready_for(size_of::<u64>() + text.len());
            if fits {
                // SAFETY: the limit says that the record fits.
                unsafe { state.append(kind, tag, word.as_bytes(), text) };
            }
            fits
        })
    }

    /// A word for the library's own use, private to the thread and zero at first.
    #[inline(always)]
    pub fn scratch(self) -> &'a AtomicU64 {
        &self.state.scratch
    }

    /// See [`Ring::write`].
    #[inline(always)]
    pub fn write(
        self,
        kind: u16,
        body: &(impl IntoBytes + Immutable + ?Sized),
        tail: &[u8],
    ) -> bool {
        self.push(kind, 0, body.as_bytes(), tail, LaneRoom::Ordinary)
    }

    /// As [`write`](Self::write), with 32 more bits that cost no room.
    #[inline(always)]
    pub fn write_tagged(
        self,
        kind: u16,
        tag: u32,
        body: &(impl IntoBytes + Immutable),
        tail: &[u8],
    ) -> bool {
        self.push(kind, tag, body.as_bytes(), tail, LaneRoom::Ordinary)
    }

    /// See [`Ring::write_reserved`].
    #[inline(always)]
    pub fn write_reserved(
        self,
        kind: u16,
        body: &(impl IntoBytes + Immutable + ?Sized),
        tail: &[u8],
    ) -> bool {
        self.push(kind, 0, body.as_bytes(), tail, LaneRoom::Reserved)
    }

    /// See [`Ring::write_words`].
    #[inline(always)]
    pub fn write_words<const N: usize>(self, kind: u16, tag: u32, words: [u64; N]) -> bool {
        self.push(kind, tag, words.as_bytes(), &[], LaneRoom::Ordinary)
    }

    fn count_dropped(self) {
        self.header().dropped.fetch_add(1, Release);
    }

    pub(crate) fn end_thread(self) {
        // Not being one of the caller's records, it is not to be counted as a dropped one.
        let size = framed_size(0) as u64;
        if self.room() >= room_needed(size) {
            self.push(record::THREAD_END, 0, &[], &[], LaneRoom::Reserved);
        }
    }

    #[inline(always)]
    fn push(self, kind: u16, tag: u32, body: &[u8], tail: &[u8], room: LaneRoom) -> bool {
        let state = self.state;
        let length = body.len() + tail.len();
        if state.is_writing.load(Relaxed) || length > MAX_PAYLOAD {
            self.refuse();
            return false;
        }
        state.exclusively(|| {
            let fits =
                state.is_ready_for(length) || self.make_room(framed_size(length) as u64, room);
            if fits {
                // SAFETY: the limit, or else `make_room`, says that the record fits.
                unsafe { state.append(kind, tag, body, tail) };
            }
            fits
        })
    }

    /// Moves the head to where `size` bytes fit. Before that it writes any records that the reader
    /// still needs: the thread's identity, and the count of dropped records.
    #[cold]
    #[inline(never)]
    fn make_room(self, size: u64, room: LaneRoom) -> bool {
        let (state, header) = (self.state, self.header());
        // First, since the reader raises it last.
        let news = self.ring.mapping.control().news.load(Acquire);
        let reserve = self.capacity() / 8;
        let free = self.room();
        if free
            < room_needed(size)
                + if room == LaneRoom::Reserved {
                    0
                } else {
                    reserve
                }
        {
            self.drop_record();
            return false;
        }
        let head = state.head.load(Relaxed);
        if free == self.capacity() && self.offset(head) >= START_OVER_FROM {
            let floor = head.next_multiple_of(self.capacity());
            state.floor.store(floor, Relaxed);
            state.head.store(floor, Relaxed);
            header.cursors.jump(floor);
        }
        let generation = self.ring.generation();
        if state.is_dropping.load(Relaxed) {
            state.is_dropping.store(false, Relaxed);
            let total = header.dropped.load(Relaxed);
            let since_ns = header.dropping_since_ns.load(Relaxed);
            self.append_own(
                record::DROPPED,
                DroppedRecords {
                    total,
                    since_ns,
                    until_ns: now_ns(),
                }
                .as_bytes(),
            );
        }
        if state.generation.load(Relaxed) != generation {
            state.generation.store(generation, Relaxed);
            let start = ThreadStart {
                tid: state.owner(),
                generation,
                name: thread_name(),
            };
            self.append_own(record::THREAD_START, start.as_bytes());
        }
        self.wrap_unless_fits(size);
        state.news.store(news, Relaxed);
        let head = state.head.load(Relaxed);
        let unchecked = self
            .room()
            .saturating_sub(reserve)
            .min(self.capacity() - self.offset(head));
        state
            .limit
            .store(head + unchecked.min(CHECK_EVERY), Relaxed);
        true
    }

    fn append_own(self, kind: u16, body: &[u8]) {
        self.wrap_unless_fits(framed_size(body.len()) as u64);
        // SAFETY: it fits in this lap, as just arranged.
        unsafe { self.state.append(kind, 0, body, &[]) };
    }

    /// Also points `origin` at the lap in which the head ends up.
    fn wrap_unless_fits(self, size: u64) {
        let (records, mut head) = (
            self.state.records.load(Relaxed),
            self.state.head.load(Relaxed),
        );
        let offset = self.offset(head);
        if offset + size > self.capacity() {
            let at = records.wrapping_add(offset as usize).cast::<RecordHeader>();
            // SAFETY: the offset is a multiple of 8 below the capacity, so a header fits, aligned.
            unsafe {
                at.write(RecordHeader {
                    kind: record::WRAP,
                    length: 0,
                    tag: 0,
                })
            };
            head = head.next_multiple_of(self.capacity());
            self.state.head.store(head, Relaxed);
        }
        let lap = head - self.offset(head);
        self.state
            .origin
            .store(records.wrapping_sub(lap as usize), Relaxed);
    }

    fn drop_record(self) {
        if !self.state.is_dropping.load(Relaxed) {
            self.state.is_dropping.store(true, Relaxed);
            self.state.limit.store(0, Relaxed);
            self.header().dropping_since_ns.store(now_ns(), Relaxed);
            let lease = &self.ring.mapping.control().lease;
            let _ = lease.compare_exchange(lease::HOPEFUL, 0, AcqRel, Relaxed);
        }
        self.count_dropped();
    }

    #[cold]
    #[inline(never)]
    fn refuse(self) {
        if !self.state.is_dropping.load(Relaxed) {
            self.header().dropping_since_ns.store(now_ns(), Relaxed);
        }
        self.count_dropped();
    }

    fn room(self) -> u64 {
        let (head, floor) = (
            self.state.head.load(Relaxed),
            self.state.floor.load(Relaxed),
        );
        self.header().cursors.room(head, floor, self.capacity())
    }

    #[inline(always)]
    fn capacity(self) -> u64 {
        self.ring.mapping.geometry.lane_bytes.into()
    }

    #[inline(always)]
    fn offset(self, position: u64) -> u64 {
        position & (self.capacity() - 1)
    }

    #[inline(always)]
    fn header(self) -> &'a LaneHeader {
        // SAFETY: an attached lane points into the ring's mapping, which is never unmapped.
        unsafe { &*self.state.header.load(Relaxed) }
    }
}

/// A record that does not fit at the end of a lap wastes less than its own size there.
fn room_needed(size: u64) -> u64 {
    2 * (size + OWN_RECORDS_BYTES)
}

/// Copies with two overlapping moves where it can: for a typical name, calling `memcpy` costs more
/// than the rest of the write.
///
/// # Safety
/// `to` is valid for `text.len()` bytes.
#[inline(always)]
unsafe fn copy_text(text: &[u8], to: *mut u8) {
    let (from, length) = (text.as_ptr(), text.len());
    let both_ends = |width: usize| {
        // SAFETY: each arm below has `width <= length`, so both moves lie within both buffers.
        unsafe {
            ptr::copy_nonoverlapping(from, to, width);
            ptr::copy_nonoverlapping(from.add(length - width), to.add(length - width), width);
        }
    };
    match length {
        // SAFETY: the caller's promise.
        _ if length > SHORT_TEXT => unsafe { ptr::copy_nonoverlapping(from, to, length) },
        _ if length.wrapping_sub(8) <= 8 => both_ends(8),
        33.. => both_ends(32),
        16.. => both_ends(16),
        4.. => both_ends(4),
        2.. => both_ends(2),
        1 => both_ends(1),
        0 => {}
    }
}

fn thread_name() -> [u8; 16] {
    let _errno = KeepErrno::new();
    let mut name = [0; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}

//! A device's timestamp queries, handed out in chunks without a lock.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use ash::vk::{self, Handle};
use smallvec::SmallVec;

pub(crate) const CHUNK_LEN: u32 = 64;
/// One word of bits tracks a query pool's chunks.
const POOL_LEN: u32 = CHUNK_LEN * u64::BITS;
const MAX_POOLS: usize = 128;

/// Consecutive queries.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct QueryRange {
    pub(crate) pool: vk::QueryPool,
    pub(crate) first: u32,
    pub(crate) count: u32,
}

/// Most recordings have one or two, which then need no memory of their own.
pub(crate) type QueryRanges = SmallVec<[QueryRange; 2]>;

impl QueryRange {
    /// Appends this range, as part of the last one if they adjoin.
    #[inline]
    pub(crate) fn append_to(self, ranges: &mut QueryRanges) {
        match ranges.last_mut() {
            Some(last) if last.pool == self.pool && last.first + last.count == self.first => {
                last.count += self.count;
            }
            _ => ranges.push(self),
        }
    }

    pub(crate) fn extend(ranges: &mut QueryRanges, more: &[QueryRange]) {
        more.iter().for_each(|range| range.append_to(ranges));
    }
}

#[derive(Default)]
struct TimestampPool {
    /// Null until one of its chunks is first taken.
    handle: AtomicU64,
    taken: AtomicU64,
}

pub(crate) struct QueryAllocator([Arc<TimestampPool>; MAX_POOLS]);

/// [`CHUNK_LEN`] queries, which are free again once it is dropped.
pub(crate) struct QueryChunk {
    pool: Arc<TimestampPool>,
    pub(crate) range: QueryRange,
}

impl Drop for QueryChunk {
    fn drop(&mut self) {
        let bit = 1 << (self.range.first / CHUNK_LEN);
        self.pool.taken.fetch_and(!bit, Release);
    }
}

impl QueryAllocator {
    pub(crate) fn new() -> Self {
        Self(std::array::from_fn(|_| Arc::default()))
    }

    /// Takes the lowest free chunk, so that successive ones tend to adjoin.
    pub(crate) fn take(&self, vk: &ash::Device) -> Option<QueryChunk> {
        let (pool, before) = self.0.iter().find_map(|pool| {
            let set_lowest_zero = |bits: u64| Some(bits | bits.checked_add(1)?);
            let before = pool.taken.try_update(AcqRel, Acquire, set_lowest_zero);
            Some((pool, before.ok()?))
        })?;
        let mut chunk = QueryChunk {
            pool: Arc::clone(pool),
            range: QueryRange {
                pool: vk::QueryPool::null(),
                first: before.trailing_ones() * CHUNK_LEN,
                count: CHUNK_LEN,
            },
        };
        chunk.range.pool = pool.get_or_create(vk)?;
        Some(chunk)
    }

    /// # Safety
    /// The GPU must have finished with every query.
    pub(crate) unsafe fn destroy(&self, vk: &ash::Device) {
        let handles = self.0.iter().map(|pool| pool.handle.load(Acquire));
        for handle in handles.filter(|&handle| handle != 0) {
            // SAFETY: the caller's promise.
            unsafe { vk.destroy_query_pool(Handle::from_raw(handle), None) };
        }
    }
}

impl TimestampPool {
    fn get_or_create(&self, vk: &ash::Device) -> Option<vk::QueryPool> {
        let existing = self.handle.load(Acquire);
        if existing != 0 {
            return Some(Handle::from_raw(existing));
        }
        let info = vk::QueryPoolCreateInfo::default()
            .query_type(vk::QueryType::TIMESTAMP)
            .query_count(POOL_LEN);
        // SAFETY: the device is live and the create info is valid.
        let created = unsafe { vk.create_query_pool(&info, None) }.ok()?;
        match self
            .handle
            .compare_exchange(0, created.as_raw(), AcqRel, Acquire)
        {
            Ok(_) => Some(created),
            Err(winner) => {
                // SAFETY: another thread was quicker, and nothing has seen this pool.
                unsafe { vk.destroy_query_pool(created, None) };
                Some(Handle::from_raw(winner))
            }
        }
    }
}

/// Hands out the queries of a chunk in order. Command buffers that are recorded in turn from one
/// pool thus get adjoining queries, which a single command can reset or copy.
#[derive(Default)]
pub(crate) struct QueryCursor {
    chunk: Option<Arc<QueryChunk>>,
    /// What is left of the chunk.
    free: QueryRange,
}

impl QueryCursor {
    /// `count` is at most 32, the number of views.
    pub(crate) fn take(
        &mut self,
        queries: &QueryAllocator,
        vk: &ash::Device,
        count: u32,
    ) -> Option<(QueryRange, &Arc<QueryChunk>)> {
        if self.free.count < count {
            self.chunk = queries.take(vk).map(Arc::new);
            self.free = self
                .chunk
                .as_ref()
                .map(|chunk| chunk.range)
                .unwrap_or_default();
        }
        self.chunk.as_ref()?;
        Some((self.advance(count), self.chunk.as_ref()?))
    }

    /// Lends out up to `most` of the queries that follow the last ones taken. Returns how many.
    pub(crate) fn lend(&mut self, most: u32) -> u32 {
        self.advance(self.free.count.min(most)).count
    }

    /// Takes back the `unused` queries that follow `used`, unless later ones have been taken.
    pub(crate) fn take_back(&mut self, used: QueryRange, unused: u32) {
        let end = used.first + used.count + unused;
        if (self.free.pool, self.free.first) == (used.pool, end) {
            self.free.first -= unused;
            self.free.count += unused;
        }
    }

    #[inline]
    fn advance(&mut self, count: u32) -> QueryRange {
        let taken = QueryRange { count, ..self.free };
        self.free.first += count;
        self.free.count -= count;
        taken
    }
}

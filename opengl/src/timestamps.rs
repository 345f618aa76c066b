//! Times one context's work on the GPU. Every method needs the context to be current.
//!
//! A *batch* is the context's commands from one swap or flush to the next. Its first timestamp is
//! issued right after that point, and waits in the driver until the batch goes to the GPU. So the
//! time that the GPU idles between batches is not counted.

use std::collections::VecDeque;

use orbit_shared_mem::opengl::{GpuSpanRecord, kind, span_flag};
use orbit_shared_mem::vulkan::Calibration;
use orbit_shared_mem::{RingSetting, now_ns};

use crate::driver::{QueryFunctions, TIMESTAMP};
use crate::process::{self, listener, timing_listener};

const QUERY_RESULT: u32 = 0x8866;
const QUERY_RESULT_AVAILABLE: u32 = 0x8867;
const QUERY_BUFFER: u32 = 0x9192;
const QUERY_BUFFER_BINDING: u32 = 0x9193;

const QUERIES_AT_A_TIME: usize = 16;
/// Beyond this many spans that wait for the GPU, further ones are untimed.
const MOST_WAITING: usize = 8192;
/// The least depth of groups that `KHR_debug` promises, not counting its default group.
const DEEPEST_GROUP: u32 = 63;
/// A game that flushes more often has the rest of its frame in one batch.
const MOST_FLUSHES_PER_FRAME: u32 = 16;
const CALIBRATION_PERIOD_NS: u64 = 500_000_000;
/// A context that never swaps has its results read once they are this old.
const OLDEST_RESULT_NS: u64 = 100_000_000;

struct Span {
    /// The query at each end; 0 if there is none.
    queries: [u32; 2],
    record: GpuSpanRecord,
    name: Box<[u8]>,
    /// The frame in which it was closed.
    frame: u32,
}

impl Span {
    fn publish(&self) {
        if let Some(ring) = listener() {
            ring.write(kind::GPU_SPAN, &self.record, &self.name);
        }
    }
}

pub(crate) struct Timestamps {
    gl: QueryFunctions,
    /// What all of the context's records have in common.
    common: GpuSpanRecord,
    /// The names of all our queries, sorted, and of those that are not in use.
    owned: Vec<u32>,
    free: Vec<u32>,
    batch: Option<Span>,
    groups: Vec<Span>,
    /// How many groups are open, timed or not.
    depth: u32,
    /// In the order in which they were closed, which is the order in which they finish.
    waiting: VecDeque<Span>,
    /// A frame, and the flushes in it.
    flushes: (u32, u32),
    /// A timestamp would become part of the display list that the game is compiling.
    pub(crate) is_in_display_list: bool,
}

impl Timestamps {
    pub(crate) fn new(gl: QueryFunctions, context: u16, is_tiled: bool) -> Self {
        Self {
            common: GpuSpanRecord {
                context,
                valid_bits: gl.valid_bits,
                flags: if is_tiled { span_flag::TILED } else { 0 },
                ..GpuSpanRecord::default()
            },
            gl,
            owned: Vec::new(),
            free: Vec::new(),
            batch: None,
            groups: Vec::new(),
            depth: 0,
            waiting: VecDeque::new(),
            flushes: (0, 0),
            is_in_display_list: false,
        }
    }

    /// Issues a timestamp, and returns its query or 0.
    fn stamp(&mut self) -> u32 {
        if self.is_in_display_list || self.waiting.len() >= MOST_WAITING {
            return 0;
        }
        if self.free.is_empty() {
            self.free.resize(QUERIES_AT_A_TIME, 0);
            // SAFETY: there is room for that many names.
            unsafe { (self.gl.generate)(QUERIES_AT_A_TIME as i32, self.free.as_mut_ptr()) };
            // A context that has been lost gives none.
            self.free.retain(|name| *name != 0);
            self.owned.extend(&self.free);
            self.owned.sort_unstable();
        }
        let Some(query) = self.free.pop() else {
            return 0;
        };
        // SAFETY: the query is ours. A timestamp may be taken while any of the game's is active.
        unsafe { (self.gl.counter)(query, TIMESTAMP) };
        query
    }

    fn open(&mut self, name: &[u8]) -> Span {
        Span {
            record: GpuSpanRecord {
                opened_ns: now_ns(),
                ..self.common
            },
            queries: [self.stamp(), 0],
            name: name.into(),
            frame: 0,
        }
    }

    fn close(&mut self, mut span: Span) {
        span.queries[1] = self.stamp();
        (span.record.closed_ns, span.frame) = (now_ns(), process::frame());
        if self.waiting.len() < MOST_WAITING {
            self.waiting.push_back(span);
        } else {
            self.retire(span);
        }
    }

    fn retire(&mut self, span: Span) {
        span.publish();
        (self.free).extend(span.queries.into_iter().filter(|query| *query != 0));
    }

    /// Only once the game has swapped: a program that shows no frames gets no timestamps.
    pub(crate) fn begin_batch(&mut self) {
        if self.batch.is_none() && process::frame() > 0 && timing_listener().is_some() {
            self.batch = Some(self.open(&[]));
        }
    }

    pub(crate) fn end_batch(&mut self) {
        if let Some(batch) = self.batch.take() {
            self.close(batch);
            self.flush_if_tiled();
        }
    }

    /// On a tiled driver, a batch is taken to begin when it is closed. So it must begin then.
    fn flush_if_tiled(&self) {
        if self.is_tiled() {
            // SAFETY: the function has no arguments, and changes no state.
            unsafe { (self.gl.flush)() };
        }
    }

    /// Called before a call that may send the batch to the GPU, and [`Self::after_flush`] after it.
    pub(crate) fn before_flush(&mut self) {
        let frame = process::frame();
        let earlier = if self.flushes.0 == frame {
            self.flushes.1
        } else {
            0
        };
        self.flushes = (frame, earlier.saturating_add(1));
        if earlier < MOST_FLUSHES_PER_FRAME {
            self.end_batch();
        }
    }

    pub(crate) fn after_flush(&mut self) {
        let is_old = |span: &Span| now_ns() > span.record.closed_ns + OLDEST_RESULT_NS;
        if self.waiting.front().is_some_and(is_old) {
            self.collect();
        }
        self.begin_batch();
    }

    fn is_tiled(&self) -> bool {
        self.common.flags & span_flag::TILED != 0
    }

    /// A tiled driver's timestamp tells the truth only at the end of a batch, so one ends here.
    fn after_group_stamp(&mut self) {
        if self.batch.is_none() {
            self.flush_if_tiled();
        } else if self.is_tiled() {
            self.end_batch();
            self.begin_batch();
        }
    }

    pub(crate) fn push_group(&mut self, name: &[u8]) {
        let limit = |ring: &orbit_shared_mem::Ring| ring.option(RingSetting::MarkerDepth);
        let limit = timing_listener().map_or(0, |ring| limit(ring).unwrap_or(u32::MAX));
        if self.depth < limit.min(DEEPEST_GROUP) {
            let mut group = self.open(name);
            group.record.depth = self.depth as u16;
            group.record.flags |= span_flag::GROUP;
            self.groups.push(group);
            self.after_group_stamp();
        }
        self.depth = self.depth.saturating_add(1);
    }

    pub(crate) fn pop_group(&mut self) {
        self.depth = self.depth.saturating_sub(1);
        let depth = self.depth;
        if let Some(group) = self.groups.pop_if(|it| u32::from(it.record.depth) == depth) {
            self.close(group);
            self.after_group_stamp();
        }
    }

    /// Publishes the frames that the GPU has finished, each as a whole. It never waits for the GPU,
    /// but a threaded driver makes it wait for that thread; so it is best called just after a swap.
    pub(crate) fn collect(&mut self) {
        if listener().is_none() {
            return self.delete_queries();
        }
        if self.waiting.is_empty() {
            return;
        }
        let mut games_buffer = 0;
        // With a query buffer bound, our pointer would be taken for an offset into that.
        // SAFETY: the context has query buffers, and the result is one integer.
        unsafe {
            if self.gl.has_query_buffers {
                (self.gl.get)(QUERY_BUFFER_BINDING, &mut games_buffer);
            }
            match games_buffer {
                0 => {}
                // Another context has deleted it, so it could not be bound again.
                _ if (self.gl.is_buffer)(games_buffer) == 0 => return,
                _ => (self.gl.bind_buffer)(QUERY_BUFFER, 0),
            }
        }
        self.calibrate();
        while self.collect_oldest_frame().is_some() {}
        if games_buffer != 0 {
            // SAFETY: it was bound there a moment ago.
            unsafe { (self.gl.bind_buffer)(QUERY_BUFFER, games_buffer) };
        }
    }

    fn collect_oldest_frame(&mut self) -> Option<()> {
        let frame = self.waiting.front()?.frame;
        let spans = self.waiting.iter().take_while(|it| it.frame == frame);
        let count = spans.clone().count();
        // Results become available in the order of their timestamps.
        let last = spans.filter(|it| !it.queries.contains(&0)).last();
        if last.is_some_and(|it| self.read(it.queries[1], QUERY_RESULT_AVAILABLE) == 0) {
            return None;
        }
        for _ in 0..count {
            let mut span = self.waiting.pop_front()?;
            if !span.queries.contains(&0) {
                span.record.ticks = span.queries.map(|query| self.read(query, QUERY_RESULT));
                span.record.seen_ns = now_ns();
                span.record.calibration = self.common.calibration;
                span.record.flags |= span_flag::TIMED;
            }
            self.retire(span);
        }
        Some(())
    }

    fn read(&self, query: u32, what: u32) -> u64 {
        let mut value = 0;
        // SAFETY: the query is ours and has been issued, and no query buffer is bound.
        unsafe { (self.gl.result)(query, what, &mut value) };
        value
    }

    fn calibrate(&mut self) {
        let before = now_ns();
        if before >= self.common.calibration.time_ns + CALIBRATION_PERIOD_NS {
            let mut ticks = 0;
            // SAFETY: the context has timestamps, and the result is one 64-bit integer.
            unsafe { (self.gl.get_64)(TIMESTAMP, &mut ticks) };
            let error_ns = (now_ns() - before) / 2;
            self.common.calibration = Calibration {
                ticks,
                time_ns: before + error_ns,
                error_ns,
            };
        }
    }

    pub(crate) fn owns(&self, query: u32) -> bool {
        self.owned.binary_search(&query).is_ok()
    }

    /// Frees a name that the game is about to use, if it is one of ours. In a compatibility context
    /// a game may invent its names, and in any it may delete a name twice.
    pub(crate) fn yield_name(&mut self, query: u32) {
        let Ok(place) = self.owned.binary_search(&query) else {
            return;
        };
        self.owned.remove(place);
        self.free.retain(|name| *name != query);
        let spans = (self.batch.iter_mut().chain(&mut self.groups)).chain(&mut self.waiting);
        let uses = spans.flat_map(|span| &mut span.queries);
        uses.filter(|it| **it == query).for_each(|it| *it = 0);
        // SAFETY: the query is ours.
        unsafe { (self.gl.delete)(1, &query) };
    }

    /// Leaves nothing of ours in the context once the recording is over.
    fn delete_queries(&mut self) {
        if !self.owned.is_empty() {
            // SAFETY: the queries are ours.
            unsafe { (self.gl.delete)(self.owned.len() as i32, self.owned.as_ptr()) };
        }
        (self.owned, self.free) = Default::default();
        (self.batch, self.groups, self.waiting) = Default::default();
    }
}

impl Drop for Timestamps {
    /// The context is gone, so what was still waiting is untimed.
    fn drop(&mut self) {
        self.waiting.iter().for_each(Span::publish);
    }
}

//! Reads a set of rings as one stream.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use orbit_shared_mem::now_ns;
use perf_event_open_sys::{bindings as sys, ioctls};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::coverage::CoveredProcesses;
use super::open::{EventDescriptor, EventOpener, OpenedEvents, map_rings};
use super::ring::PerfRing;
use super::{PerfBuffer, PerfData, PerfError, PerfEvent, PerfRecord, PerfTarget, Shortfall};
use crate::pace::OverdueDoorbell;

/// The kernel stamps a record before it writes it, so the newest records wait this long for
/// older ones from other CPUs. A cause and its effect are in order even without the wait.
const SETTLE_NS: u64 = 1_000_000;

pub(crate) struct PerfSession {
    target: PerfTarget,
    buffers: Vec<PerfBuffer>,
    /// Those of all buffers.
    events: Vec<PerfEvent>,
    sources: Vec<EventDescriptor>,
    event_of_id: FxHashMap<u64, usize>,
    rings: Vec<PerfRing>,
    shortfalls: Vec<Shortfall>,
    repeats: Option<DuplicateFilter>,
    coverage: CoveredProcesses,
    /// The buffer whose records keep `coverage` up to date, if one does.
    tasks_buffer: Option<usize>,
    /// Whether a held target has yet to be seen running its program.
    awaits_exec: bool,
    /// The time of each ring's oldest unread record, and the ring's index.
    oldest: BinaryHeap<Reverse<(u64, usize)>>,
    scratch: Vec<u8>,
    /// For each buffer, the room that its largest record takes.
    record_room: Vec<usize>,
    /// Whether the last drain stopped at the end of a full ring.
    cut_short: bool,
    /// The events that are turned off, which stay so for a process that is attached to later.
    disabled: FxHashSet<usize>,
}

impl PerfSession {
    /// Recording starts at once, or at the `exec` of a [`PerfTarget::Held`].
    pub(crate) fn open(target: PerfTarget, buffers: &[PerfBuffer]) -> Result<Self, PerfError> {
        let (rings, shortfall) = map_rings(buffers)?;
        let opened = EventOpener::new(target, buffers, &rings).open()?;
        let has_tasks = |buffer: &PerfBuffer| buffer.events.iter().any(|event| event.tasks);
        let mut session = Self {
            target,
            buffers: buffers.to_vec(),
            events: buffers.iter().flat_map(|it| it.events.clone()).collect(),
            event_of_id: FxHashMap::default(),
            sources: Vec::new(),
            rings,
            shortfalls: Vec::from_iter(shortfall),
            repeats: None,
            coverage: CoveredProcesses::default(),
            tasks_buffer: (buffers.iter().position(has_tasks))
                .filter(|_| target != PerfTarget::System),
            awaits_exec: matches!(target, PerfTarget::Held(_)),
            oldest: BinaryHeap::new(),
            scratch: Vec::new(),
            record_room: buffers.iter().map(|it| it.least_bytes() / 2).collect(),
            cut_short: false,
            disabled: FxHashSet::default(),
        };
        let shortfalls = session.add(opened, !session.awaits_exec);
        session.shortfalls.extend(shortfalls);
        Ok(session)
    }

    /// Whether a process has this session's events, as of the last drain. One of the events must
    /// report tasks.
    pub(super) fn covers(&self, pid: u32) -> bool {
        let is_held = self.awaits_exec && self.target == PerfTarget::Held(pid);
        self.coverage.covers(pid) || (is_held && !self.has_hung_up())
    }

    /// Records one more running process, and the children that it starts from now on.
    pub(super) fn attach(&mut self, pid: u32) -> Result<Vec<Shortfall>, PerfError> {
        let opener = EventOpener::new(PerfTarget::Running(pid), &self.buffers, &self.rings);
        let mut opened = opener.open_without_children(pid)?;
        opened.may_repeat |= self.coverage.has_gaps;
        Ok(self.add(opened, true))
    }

    fn add(&mut self, opened: OpenedEvents, enable: bool) -> Vec<Shortfall> {
        for source in opened.sources {
            if enable && !self.disabled.contains(&source.event) {
                // SAFETY: the request takes no pointer.
                unsafe { ioctls::ENABLE(source.fd.as_raw_fd(), 0) };
            }
            self.event_of_id.insert(source.id, source.event);
            self.sources.push(source);
        }
        for thread in opened.threads {
            self.coverage.add(thread);
        }
        // A fresh filter, since these threads may have had other events, which have ended.
        if opened.may_repeat || self.repeats.is_some() {
            self.repeats = Some(DuplicateFilter::default());
        }
        opened.shortfalls
    }

    /// Whether the kernel has ended the first events. If a held target's program is privileged,
    /// it does so before they start, and no record tells.
    fn has_hung_up(&self) -> bool {
        let first = self.sources.iter().take(1);
        let mut fds = Vec::from_iter(first.map(|it| PollFd::new(&it.fd, PollFlags::empty())));
        poll(&mut fds, Some(&Timespec::default())) == Ok(1)
    }

    pub(crate) fn shortfalls(&self) -> &[Shortfall] {
        &self.shortfalls
    }

    /// The size that a buffer got on each CPU.
    pub(crate) fn ring_bytes(&self, buffer: usize) -> usize {
        let ring = self.rings.iter().find(|ring| ring.buffer == buffer);
        ring.map_or(0, |ring| ring.len)
    }

    /// Returns after `timeout`, when another quarter of a ring has filled, or when a frame becomes
    /// overdue.
    pub(crate) fn wait(&self, doorbell: &OverdueDoorbell, timeout: Duration) {
        let timeout = match self.cut_short {
            true => timeout.min(Duration::from_nanos(SETTLE_NS)),
            false => timeout,
        };
        let owners = self.rings.iter().map(|ring| ring.owner.as_fd());
        doorbell.wait_with(owners, timeout);
    }

    /// Turns one event off or on again, by its index across all buffers.
    pub(crate) fn set_enabled(&mut self, event: usize, enabled: bool) {
        let request = if enabled {
            self.disabled.remove(&event);
            ioctls::ENABLE
        } else {
            self.disabled.insert(event);
            ioctls::DISABLE
        };
        for source in self.sources.iter().filter(|source| source.event == event) {
            // SAFETY: neither request takes a pointer.
            unsafe { request(source.fd.as_raw_fd(), 0) };
        }
    }

    /// Ends one event for good.
    pub(crate) fn close(&mut self, event: usize) {
        self.set_enabled(event, false);
        let closed = Vec::from_iter(self.sources.extract_if(.., |source| source.event == event));
        // Closing a tracepoint waits for the kernel, for longer than the rings last. If no thread can
        // be started, the closure is dropped here, which closes them too.
        let _ = std::thread::Builder::new().spawn(move || drop(closed));
    }

    /// While a buffer is paused, the kernel copies nothing and counts its records as lost.
    pub(crate) fn pause(&self, buffer: usize, paused: bool) {
        for ring in self.rings.iter().filter(|ring| ring.buffer == buffer) {
            // SAFETY: the request takes no pointer.
            unsafe { ioctls::PAUSE_OUTPUT(ring.owner.as_raw_fd(), paused.into()) };
        }
    }

    /// Hands over the records so far, oldest first, and returns the time that they reach. Only a
    /// CPU that stalled in the middle of writing one can still add an older record.
    /// A loss is handed over where it begins.
    pub(crate) fn drain(&mut self, mut handle: impl FnMut(PerfRecord<'_>)) -> u64 {
        let now = now_ns();
        self.rings.iter_mut().for_each(PerfRing::refresh);
        let settled = match self.rings.iter().any(PerfRing::is_filling) {
            true => now,
            false => now - SETTLE_NS,
        };
        // The kernel reports a loss only once a full ring has room again. Until then, the other
        // rings' records from that time are held back, so that the loss is handed over before them.
        let rings = self.rings.iter();
        let full = rings.filter(|ring| ring.room() < self.record_room[ring.buffer]);
        let until = full.map(PerfRing::newest_time).fold(settled, u64::min);
        self.cut_short = until < settled;
        self.merge(until, &mut handle);
        until
    }

    /// Stops recording and hands over the rest.
    pub(crate) fn finish(mut self, mut handle: impl FnMut(PerfRecord<'_>)) {
        for source in &self.sources {
            // SAFETY: the request takes no pointer.
            unsafe { ioctls::DISABLE(source.fd.as_raw_fd(), 0) };
        }
        self.rings.iter_mut().for_each(PerfRing::refresh);
        self.merge(u64::MAX, &mut handle);

        // The kernel reports a loss with the next record that fits, and there may have been none.
        let mut lost = vec![0; self.rings.len()];
        for source in &self.sources {
            let mut value_and_lost = [[0; 8]; 2];
            if rustix::io::read(&source.fd, value_and_lost.as_flattened_mut()) == Ok(16) {
                lost[source.ring] += u64::from_ne_bytes(value_and_lost[1]);
            }
        }
        let time = now_ns();
        for (ring, lost) in self.rings.iter().zip(lost) {
            if lost > ring.lost {
                handle(PerfRecord {
                    time,
                    cpu: ring.cpu,
                    pid: 0,
                    tid: 0,
                    buffer: ring.buffer,
                    data: PerfData::Lost {
                        count: lost - ring.lost,
                        since: ring.last_time,
                    },
                });
            }
        }
    }

    fn merge(&mut self, until: u64, handle: &mut impl FnMut(PerfRecord<'_>)) {
        (0..self.rings.len()).for_each(|ring| self.queue(ring, until));
        while let Some(Reverse((_, ring))) = self.oldest.pop() {
            self.deliver(ring, handle);
            self.queue(ring, until);
        }
    }

    fn queue(&mut self, index: usize, until: u64) {
        let ring = &mut self.rings[index];
        if let Some(header) = ring.peek() {
            let time = match header.kind {
                sys::PERF_RECORD_LOST => ring.last_time,
                _ => ring.u64_at(header.time_offset()),
            };
            if time <= until {
                self.oldest.push(Reverse((time, index)));
            }
        }
    }

    fn deliver(&mut self, index: usize, handle: &mut impl FnMut(PerfRecord<'_>)) {
        let ring = &mut self.rings[index];
        let Some(header) = ring.peek() else { return };
        let id = ring.u64_at(header.id_offset());
        let time = ring.u64_at(header.time_offset());
        let mut since = ring.last_time.min(time);
        match header.kind {
            sys::PERF_RECORD_THROTTLE => ring.throttled_at = Some(time),
            sys::PERF_RECORD_UNTHROTTLE => since = ring.throttled_at.take().unwrap_or(since),
            _ => {}
        }

        let bytes = ring.bytes(header.len, &mut self.scratch);
        let mut lost = 0;
        if let Some(&event) = self.event_of_id.get(&id)
            && let Some((pid, tid, data)) = header.parse(bytes, event, &self.events[event], since)
        {
            let record = PerfRecord {
                time,
                cpu: ring.cpu,
                pid,
                tid,
                buffer: ring.buffer,
                data,
            };
            if let PerfData::Lost { count, .. } = data {
                lost = count;
            }
            if self.tasks_buffer == Some(record.buffer) {
                self.awaits_exec &= !matches!(
                    data,
                    PerfData::Comm { exec: true, .. } | PerfData::Lost { .. }
                );
                if self.coverage.update(&record) {
                    self.repeats.get_or_insert_default();
                }
            }
            let repeats = self.repeats.as_mut();
            if !repeats.is_some_and(|repeats| repeats.is_repeat(&record, event, id)) {
                handle(record);
            }
        }
        ring.lost += lost;
        ring.last_time = time;
        ring.advance(header.len);
    }
}

/// Drops the second copy of each record from a thread that was born while we attached, which has
/// both inherited events and its own. The kernel does not say which threads those are.
#[derive(Default)]
struct DuplicateFilter {
    /// By event, CPU and thread: the id of the event whose records we keep, and how many records of
    /// another id have come since its last.
    chosen: FxHashMap<(usize, u32, u32), (u64, u32)>,
}

impl DuplicateFilter {
    /// The records of a duplicated event alternate with those of the one that we keep. If more than
    /// this come in a row, the kept event has ended and a new thread has the same id.
    const LONGEST_RUN: u32 = 3;
    const MOST_ENTRIES: usize = 1 << 18;

    fn is_repeat(&mut self, record: &PerfRecord<'_>, event: usize, id: u64) -> bool {
        if !matches!(record.data, PerfData::Sample(_) | PerfData::Switch { .. }) {
            return false;
        }
        if self.chosen.len() > Self::MOST_ENTRIES {
            self.chosen.clear();
        }
        let key = (event, record.cpu, record.tid);
        let (chosen, run) = self.chosen.entry(key).or_insert((id, 0));
        if *chosen == id || *run == Self::LONGEST_RUN {
            (*chosen, *run) = (id, 0);
        } else {
            *run += 1;
        }
        *chosen != id
    }
}

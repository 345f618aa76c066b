//! The collector's side of the ring. The game is not trusted: the file is checked before it is
//! mapped, and records are copied out before they are looked at, so that they cannot change after a
//! check.

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::layout::{ControlPage, Geometry, MAGIC, RingIdentity, RingKind, RingSettings, VERSION};
use crate::lease::{self, Lease, LeaseRefusal};
use crate::memory::{self, READ_WRITE, RingMapping, SIZE_SEALS};
use crate::now_ns;
use crate::record::{
    self, DroppedRecords, HEADER_BYTES, MalformedRecord, RecordHeader, RingRecord, ThreadStart,
    framed_size,
};
use crate::stack_timer::StackTimerReader;

/// How much is copied out at a time. It holds the largest record and stays in the cache.
const CHUNK_BYTES: usize = 32 << 10;
/// A counter that claims more drops a nanosecond than this has been written over.
const MAX_DROPS_PER_NS: u64 = 8;

#[derive(Debug)]
pub enum OpenError {
    /// The file is something else, or a ring that is still being made.
    NotARing,
    /// The ring has this other version.
    Version(u32),
    /// Another reader has the lease. The process id is the one that it wrote into the ring, and is
    /// not verified.
    Taken {
        reader_pid: u32,
    },
    System(io::Error),
}

impl std::fmt::Display for OpenError {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NotARing => write!(out, "the file is not a sealed ring"),
            Self::Version(found) => write!(out, "the ring has version {found}, not {VERSION}"),
            Self::Taken { reader_pid } => write!(out, "process {reader_pid} is reading the ring"),
            Self::System(error) => error.fmt(out),
        }
    }
}

impl std::error::Error for OpenError {}

impl From<io::Error> for OpenError {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}

/// Where reading begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadFrom {
    Now,
    /// At the first record, if the game has been writing ahead for the recorder that launched it.
    Launch,
}

/// One item of a lane. They come in the order in which the thread wrote them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LaneEvent<'a> {
    /// Comes before the thread's first record.
    ThreadStart {
        name: &'a [u8],
    },
    Record(RingRecord<'a>),
    ThreadEnd,
    /// The game had no room for this many records.
    Dropped {
        count: u64,
        during_ns: Range<u64>,
    },
    /// The lane made no sense, and an unknown number of records were skipped.
    Damaged,
}

/// What the reader remembers of a lane.
#[derive(Clone, Default)]
struct LanePosition {
    tail: u64,
    /// None until the thread has introduced itself to this reader.
    tid: Option<u32>,
    dropped: u64,
}

/// The one reader of a ring. The game writes for as long as this, and its process, lives.
pub struct RingReader {
    lease: Lease,
    mapping: Arc<RingMapping>,
    kind: RingKind,
    identity: RingIdentity,
    generation: u32,
    positions: Vec<LanePosition>,
    dropped_without_lane: u64,
    last_drain_ns: u64,
    chunk: Box<[u8]>,
}

/// What can be learnt of a ring without becoming its reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingDescription {
    pub kind: RingKind,
    /// The process that made it, as that process's own PID namespace counts.
    pub pid: u32,
    pub has_reader: bool,
    /// The game was launched by a recorder, and could not reach its socket.
    pub missed_handover: bool,
}

impl RingReader {
    /// Looks at a ring without becoming its reader.
    pub fn describe(file: BorrowedFd<'_>) -> Result<RingDescription, OpenError> {
        let (identity, kind, _) = identify(file)?;
        let mut word = 0_u32;
        File::from(file.try_clone_to_owned()?)
            .read_exact_at(word.as_mut_bytes(), offset_of!(ControlPage, lease) as u64)?;
        Ok(RingDescription {
            kind,
            pid: identity.pid,
            has_reader: lease::has_reader(word),
            missed_handover: word == lease::HOPEFUL,
        })
    }

    /// Checks and maps a ring, and takes its lease. `file` must be open for reading and writing.
    pub fn open(
        file: BorrowedFd<'_>,
        start: ReadFrom,
        settings: &RingSettings,
    ) -> Result<Self, OpenError> {
        let (identity, kind, geometry) = identify(file)?;
        let mapping = Arc::new(RingMapping::new(file, geometry, READ_WRITE)?);
        let control = mapping.control();
        let lease = Lease::take(Arc::clone(&mapping)).map_err(|refusal| match refusal {
            LeaseRefusal::Taken => OpenError::Taken {
                reader_pid: control.reader_pid.load(Relaxed),
            },
            LeaseRefusal::System(error) => OpenError::System(error),
        })?;
        control.reader_pid.store(std::process::id(), Relaxed);
        control.apply(settings);

        let mut positions = Vec::new();
        let mut dropped_without_lane = 0;
        let mut generation = control.generation.load(Relaxed);
        if !(start == ReadFrom::Launch && lease.was_expected) {
            positions.extend((0..lanes_used(&mapping)).map(|lane| {
                let header = mapping.header(lane);
                let tail = header.cursors.head();
                header.cursors.release(tail);
                LanePosition {
                    tail,
                    tid: None,
                    dropped: header.dropped.load(Relaxed),
                }
            }));
            dropped_without_lane = control.dropped_without_lane.load(Relaxed);
            generation = generation.wrapping_add(1).max(1);
            control.generation.store(generation, Release);
            control.news.fetch_add(1, Release);
        }
        Ok(Self {
            lease,
            mapping,
            kind,
            identity,
            generation,
            positions,
            dropped_without_lane,
            last_drain_ns: now_ns(),
            chunk: vec![0; CHUNK_BYTES].into(),
        })
    }

    pub fn kind(&self) -> RingKind {
        self.kind
    }

    /// Replaces the settings that the reader began with.
    pub fn apply(&self, settings: &RingSettings) {
        self.mapping.control().apply(settings);
    }

    pub fn stack_timers(&self) -> io::Result<StackTimerReader> {
        StackTimerReader::new(Arc::clone(&self.mapping))
    }

    /// Whether the game's ticks are [`cycle_count`](crate::cycle_count)s rather than nanoseconds.
    pub fn ticks_are_cycles(&self) -> bool {
        self.identity.ticks_are_cycles != 0
    }

    /// Hands over everything that was written before the call, with the writing thread's id in the
    /// game's namespace (0 if unknown). Returns how full the fullest lane was, from 0 to 1.
    pub fn drain(&mut self, mut visit: impl FnMut(u32, LaneEvent<'_>)) -> f32 {
        let mapping = Arc::clone(&self.mapping);
        let control = mapping.control();
        self.lease.renew(&control.lease);
        if control.generation.load(Relaxed) != self.generation {
            control.generation.store(self.generation, Release);
        }
        let now = now_ns();
        let lanes = lanes_used(&mapping).max(self.positions.len());
        self.positions.resize(lanes, LanePosition::default());
        let fullest = (0..lanes)
            .map(|lane| self.drain_lane(lane, now, &mut visit))
            .max();

        let total = control.dropped_without_lane.load(Relaxed);
        if let Some(event) = new_drops(
            &mut self.dropped_without_lane,
            total,
            self.last_drain_ns..now,
        ) {
            visit(0, event);
        }
        self.last_drain_ns = now;
        if fullest > Some(0) {
            control.news.fetch_add(1, Release);
        }
        fullest.unwrap_or(0) as f32 / mapping.geometry.lane_bytes as f32
    }

    fn drain_lane(
        &mut self,
        lane: usize,
        now: u64,
        visit: &mut impl FnMut(u32, LaneEvent<'_>),
    ) -> u64 {
        let header = self.mapping.header(lane);
        let capacity = u64::from(self.mapping.geometry.lane_bytes);
        let position = &mut self.positions[lane];
        // Read before the head, so that these drops are not reported ahead of earlier records.
        let dropped = header.dropped.load(Acquire);
        let unread = header
            .cursors
            .unread(position.tail, capacity)
            .unwrap_or_else(|head| {
                if head != position.tail {
                    visit(position.tid.unwrap_or(0), LaneEvent::Damaged);
                }
                head..head
            });
        position.tail = unread.start;
        while position.tail < unread.end {
            let offset = position.tail & (capacity - 1);
            let in_lap = (unread.end - position.tail).min(capacity - offset);
            let chunk = &mut self.chunk[..CHUNK_BYTES.min(in_lap as usize)];
            let from = self.mapping.records(lane).wrapping_add(offset as usize);
            // SAFETY: the range lies in the lane, and a sealed file cannot shrink. If the game breaks
            // the protocol and writes there meanwhile, we get wrong bytes, which are checked.
            unsafe { std::ptr::copy_nonoverlapping(from, chunk.as_mut_ptr(), chunk.len()) };
            match position.read(chunk, capacity - offset, self.generation, visit) {
                Ok(used) if used > 0 && used <= in_lap => position.tail += used,
                _ => {
                    visit(position.tid.unwrap_or(0), LaneEvent::Damaged);
                    position.tail = unread.end;
                }
            }
            header.cursors.release(position.tail);
        }
        header.cursors.release(position.tail);

        if dropped > position.dropped {
            let since = header.dropping_since_ns.load(Relaxed);
            if let Some(event) = new_drops(&mut position.dropped, dropped, since..now) {
                visit(position.tid.unwrap_or(0), event);
            }
        }
        unread.end - unread.start
    }
}

impl Drop for RingReader {
    /// Frees the lanes' pages. This happens while we still hold the lease, so that no other
    /// reader's records are freed.
    fn drop(&mut self) {
        self.mapping.discard_records();
    }
}

impl LanePosition {
    /// Visits the whole records in `chunk`, and returns how far to advance.
    fn read(
        &mut self,
        chunk: &[u8],
        left_in_lap: u64,
        generation: u32,
        visit: &mut impl FnMut(u32, LaneEvent<'_>),
    ) -> Result<u64, MalformedRecord> {
        let mut rest = chunk;
        while let Ok((RecordHeader { kind, length, tag }, _)) = RecordHeader::read_from_prefix(rest)
        {
            let Some((framed, after)) = rest.split_at_checked(framed_size(length.into())) else {
                break;
            };
            let record = RingRecord {
                kind,
                tag,
                payload: &framed[HEADER_BYTES..][..length.into()],
            };
            match (kind, self.tid) {
                (1..record::FIRST_OWN_KIND, Some(tid)) => visit(tid, LaneEvent::Record(record)),
                // Written for an earlier reader.
                (1..record::FIRST_OWN_KIND, None) => {}
                (record::WRAP, _) => return Ok(left_in_lap),
                _ => self.read_own(record, generation, visit)?,
            }
            rest = after;
        }
        Ok((chunk.len() - rest.len()) as u64)
    }

    #[cold]
    fn read_own(
        &mut self,
        record: RingRecord<'_>,
        generation: u32,
        visit: &mut impl FnMut(u32, LaneEvent<'_>),
    ) -> Result<(), MalformedRecord> {
        match record.kind {
            record::THREAD_START => {
                let (start, _) = record.parse::<ThreadStart>()?;
                if start.generation == generation {
                    self.tid = Some(start.tid);
                    let name = start
                        .name
                        .split(|&byte| byte == 0)
                        .next()
                        .unwrap_or_default();
                    visit(start.tid, LaneEvent::ThreadStart { name });
                } else if let Some(tid) = self.tid.take() {
                    visit(tid, LaneEvent::Damaged);
                }
            }
            record::THREAD_END => {
                if let Some(tid) = self.tid.take() {
                    visit(tid, LaneEvent::ThreadEnd);
                }
            }
            record::DROPPED => {
                let (
                    DroppedRecords {
                        total,
                        since_ns,
                        until_ns,
                    },
                    _,
                ) = record.parse()?;
                if let Some(event) = new_drops(&mut self.dropped, total, since_ns..until_ns) {
                    visit(self.tid.unwrap_or(0), event);
                }
            }
            _ => return Err(MalformedRecord),
        }
        Ok(())
    }
}

fn new_drops(reported: &mut u64, total: u64, claimed_ns: Range<u64>) -> Option<LaneEvent<'static>> {
    let count = total.checked_sub(*reported).filter(|&count| count > 0)?;
    *reported = total;
    let now = now_ns();
    if count / MAX_DROPS_PER_NS > now {
        return Some(LaneEvent::Damaged);
    }
    let end = claimed_ns.end.min(now);
    Some(LaneEvent::Dropped {
        count,
        during_ns: claimed_ns.start.min(end)..end,
    })
}

fn lanes_used(mapping: &RingMapping) -> usize {
    mapping
        .control()
        .lanes_used
        .load(Acquire)
        .min(mapping.geometry.lanes) as usize
}

fn identify(file: BorrowedFd<'_>) -> Result<(RingIdentity, RingKind, Geometry), OpenError> {
    // SAFETY: the call touches no memory.
    let seals = memory::check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GET_SEALS) });
    if !seals.is_ok_and(|seals| seals & SIZE_SEALS == SIZE_SEALS) {
        return Err(OpenError::NotARing);
    }
    // Touching a hole in a file of huge pages raises SIGBUS when none is free.
    // SAFETY: `statfs64` is plain integers, for which zero is valid.
    let mut file_system: libc::statfs64 = unsafe { std::mem::zeroed() };
    // SAFETY: `file_system` is valid for writing.
    memory::check(unsafe { libc::fstatfs64(file.as_raw_fd(), &mut file_system) })?;
    let mut identity = RingIdentity::new_zeroed();
    let file = File::from(file.try_clone_to_owned()?);
    if file_system.f_type != libc::TMPFS_MAGIC
        || file.read_exact_at(identity.as_mut_bytes(), 0).is_err()
        || identity.magic != MAGIC
    {
        return Err(OpenError::NotARing);
    }
    if identity.version != VERSION {
        return Err(OpenError::Version(identity.version));
    }
    let geometry = Geometry {
        lanes: identity.lanes,
        lane_bytes: identity.lane_bytes,
    };
    match RingKind::ALL
        .into_iter()
        .find(|&kind| kind as u32 == identity.kind)
    {
        Some(kind)
            if geometry.is_valid() && file.metadata()?.len() == geometry.file_bytes() as u64 =>
        {
            Ok((identity, kind, geometry))
        }
        _ => Err(OpenError::NotARing),
    }
}

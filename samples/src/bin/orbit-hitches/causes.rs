//! The ways to lose time. Each has a function of its own, whose name a verdict must give.

use std::hint::black_box;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};
use std::{ptr, thread};

use anyhow::{Result, ensure};
use orbit_samples::{TruthLog, compute_for, monotonic_ns, thread_id};
use serde::Serialize;

use crate::neighbour::{self, Neighbour};
use crate::plan::{Cause, Kind};
use crate::renderer::Workshop;

/// A row of the log. The rows of one hitch come with the longer cause first.
#[derive(Serialize)]
struct Row {
    hitch: usize,
    kind: Kind,
    culprit: &'static str,
    tid: i32,
    is_upstream: bool,
    start_ns: u64,
    /// As planned. A GPU's work is only roughly this long.
    duration_ns: u64,
}

pub(crate) struct Causes {
    workshop: Workshop,
    neighbour: Neighbour,
    log: TruthLog,
}

impl Causes {
    pub(crate) fn start(workshop: Workshop, log: TruthLog) -> Result<Self> {
        Ok(Self {
            neighbour: Neighbour::start()?,
            workshop,
            log,
        })
    }

    /// Logs a cause that begins now.
    pub(crate) fn announce(&self, cause: Cause, culprit: &'static str) -> Result<()> {
        self.log.write(Row {
            hitch: cause.hitch,
            kind: cause.kind,
            culprit,
            tid: thread_id(),
            is_upstream: cause.is_upstream,
            start_ns: monotonic_ns(),
            duration_ns: cause.length.as_nanos() as u64,
        })
    }

    /// Loses the calling thread's time, for any kind that is not the renderer's.
    pub(crate) fn suffer(&self, cause: Cause) -> Result<()> {
        type Action = fn(&Causes, Duration) -> Result<()>;
        let (culprit, action): (_, Action) = match (cause.kind, cause.is_second_way) {
            (Kind::Cpu, false) => ("rebuild_navmesh", Self::rebuild_navmesh),
            (Kind::Cpu, true) => ("collect_garbage", Self::collect_garbage),
            (Kind::Lock, true) if cause.is_upstream => ("rebuild_navmesh", Self::rebuild_navmesh),
            (Kind::Lock, _) => ("inflate_chunk", Self::visit_chunks),
            (Kind::Sleep, _) => ("retry_login", Self::retry_login),
            (Kind::Io, false) => ("load_texture", Self::load_texture),
            (Kind::Io, true) => ("query_server", Self::query_server),
            (Kind::PageFaults, _) => ("grow_arena", Self::grow_arena),
            (Kind::Preempted, _) => (neighbour::NAME, |all, length| all.neighbour.crowd(length)),
            (Kind::Pipeline, _) => ("vkCreateGraphicsPipelines", |all, length| {
                all.workshop.load_materials(length)
            }),
            (Kind::GpuMemory, _) => ("vkAllocateMemory", |all, length| {
                all.workshop.grow_heap(length)
            }),
            (Kind::Gpu | Kind::Present, _) => unreachable!("the renderer causes these"),
        };
        self.announce(cause, culprit)?;
        action(self, cause.length)
    }

    #[inline(never)]
    fn rebuild_navmesh(&self, length: Duration) -> Result<()> {
        compute_for(length, 0x9e37_79b9);
        Ok(())
    }

    #[inline(never)]
    fn collect_garbage(&self, length: Duration) -> Result<()> {
        compute_for(length, 0x85eb_ca6b);
        Ok(())
    }

    /// Waits for a lock that a streaming thread holds.
    #[inline(never)]
    fn visit_chunks(&self, length: Duration) -> Result<()> {
        let (chunks, (has_lock, was_taken)) = (Mutex::new(0), sync_channel(1));
        thread::scope(|scope| {
            named("streamer").spawn_scoped(scope, || {
                let mut chunks = chunks.lock().expect("nobody panics");
                let _ = has_lock.send(());
                *chunks = inflate_chunk(length);
            })?;
            was_taken.recv()?;
            black_box(*chunks.lock().expect("nobody panics"));
            Ok(())
        })
    }

    #[inline(never)]
    fn retry_login(&self, length: Duration) -> Result<()> {
        thread::sleep(length);
        Ok(())
    }

    #[inline(never)]
    fn load_texture(&self, length: Duration) -> Result<()> {
        let (mut reader, writer) = io::pipe()?;
        answer_after(length, writer)?;
        Ok(reader.read_exact(&mut [0])?)
    }

    #[inline(never)]
    fn query_server(&self, length: Duration) -> Result<()> {
        let (mut ours, theirs) = UnixStream::pair()?;
        answer_after(length, theirs)?;
        Ok(ours.read_exact(&mut [0])?)
    }

    /// Touches fresh pages. It reuses a small area, so that its size does not depend on the machine.
    #[inline(never)]
    fn grow_arena(&self, length: Duration) -> Result<()> {
        const BYTES: usize = 1 << 20;
        const PAGE_BYTES: usize = 4096;
        let started = Instant::now();
        let (access, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        );
        while started.elapsed() < length {
            // SAFETY: this maps fresh memory.
            let area = unsafe { libc::mmap(ptr::null_mut(), BYTES, access, flags, -1, 0) };
            ensure!(area != libc::MAP_FAILED, "out of memory");
            let mut offset = 0;
            while offset < BYTES {
                // SAFETY: the byte lies in the area.
                unsafe { *((area as usize + offset) as *mut u8) = 1 };
                offset += PAGE_BYTES;
            }
            // SAFETY: nothing refers to the area any more.
            unsafe { libc::munmap(area, BYTES) };
        }
        Ok(())
    }
}

pub(crate) fn named(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.into())
}

#[inline(never)]
fn inflate_chunk(length: Duration) -> u64 {
    compute_for(length, 0xc2b2_ae35)
}

/// Plays a slow disk or server.
fn answer_after(delay: Duration, mut answer: impl Write + Send + 'static) -> io::Result<()> {
    let peer = named("peer").spawn(move || {
        thread::sleep(delay);
        answer.write_all(&[0])
    });
    peer.map(drop)
}

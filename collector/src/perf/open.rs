//! Opens rings and events within the limits on locked memory and open files.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use orbit_process::machine::{self, online_cpus};
use orbit_process::{ProcessDir, ProcessTree, ThreadDir};
use parking_lot::{Mutex, MutexGuard};
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};
use rustc_hash::FxHashSet;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::ring::PerfRing;
use super::{PerfBuffer, PerfError, PerfEvent, PerfEventKind, PerfTarget, Shortfall};

/// The most times that a running program's threads are listed. Each listing finds those that were
/// born while we attached to the last.
const LISTINGS: usize = 4;

/// Descriptors left for modules and the capture.
const SPARE_FILES: u64 = 128;

/// One event on one thread and CPU.
pub(super) struct EventDescriptor {
    pub fd: OwnedFd,
    pub id: u64,
    pub event: usize,
    pub ring: usize,
}

/// Events that have been opened, and are still disabled.
#[derive(Default)]
pub(super) struct OpenedEvents {
    pub sources: Vec<EventDescriptor>,
    /// The running threads that have them.
    pub threads: Vec<ThreadDir>,
    pub shortfalls: Vec<Shortfall>,
    /// Whether a thread may have inherited the events and been given its own as well.
    pub may_repeat: bool,
}

/// Whether this user could open `event` on a game of their own.
pub(crate) fn check(event: &PerfEvent) -> Result<(), PerfError> {
    let cpu = online_cpus().first().copied().unwrap_or(0);
    open_owner(cpu, 0)?;
    let us = std::process::id();
    let opened = open_event(&mut event.attributes(), Some(us), cpu);
    opened.map_err(|error| PerfError::of_event(error, event, PerfTarget::Running(us)))?;
    Ok(())
}

/// Maps a ring for each buffer on every CPU, halving the largest buffer until all of them fit.
pub(super) fn map_rings(
    buffers: &[PerfBuffer],
) -> Result<(Vec<PerfRing>, Option<Shortfall>), PerfError> {
    let _files = FileLimit::raise();
    let cpus = online_cpus();
    let least: Vec<_> = buffers.iter().map(PerfBuffer::least_bytes).collect();
    let mut sizes: Vec<_> = (buffers.iter().zip(&least))
        .map(|(buffer, &least)| buffer.bytes.next_power_of_two().max(least))
        .collect();
    let wanted = sizes.iter().sum();
    loop {
        if let Some(rings) = try_rings(&cpus, &sizes)? {
            let got = sizes.iter().sum();
            let shortfall = (got < wanted).then_some(Shortfall::SmallBuffers { wanted, got });
            return Ok((rings, shortfall));
        }
        let shrinkable = (0..sizes.len()).filter(|&index| sizes[index] > least[index]);
        // The last of equals is taken, so callers list the buffer that matters most first.
        let largest = shrinkable.max_by_key(|&index| sizes[index]);
        sizes[largest.ok_or(PerfError::LockedMemory)?] /= 2;
    }
}

/// `None` if they do not fit.
fn try_rings(cpus: &[u32], sizes: &[usize]) -> Result<Option<Vec<PerfRing>>, PerfError> {
    let mut rings = Vec::new();
    for (buffer, &len) in sizes.iter().enumerate() {
        for &cpu in cpus {
            match PerfRing::map(open_owner(cpu, len)?, cpu, buffer, len) {
                Ok(ring) => rings.push(ring),
                Err(error) => match error.raw_os_error() {
                    Some(libc::EPERM | libc::ENOMEM | libc::EAGAIN) => return Ok(None),
                    _ => return Err(error.into()),
                },
            }
        }
    }
    Ok(Some(rings))
}

/// Opens the events of `buffers` on a target, with their output in `rings`.
pub(super) struct EventOpener<'a> {
    target: PerfTarget,
    buffers: &'a [PerfBuffer],
    rings: &'a [PerfRing],
    files: FileLimit,
    opened: OpenedEvents,
}

impl<'a> EventOpener<'a> {
    pub(super) fn new(
        target: PerfTarget,
        buffers: &'a [PerfBuffer],
        rings: &'a [PerfRing],
    ) -> Self {
        Self {
            target,
            buffers,
            rings,
            files: FileLimit::raise(),
            opened: OpenedEvents::default(),
        }
    }

    pub(super) fn open(mut self) -> Result<OpenedEvents, PerfError> {
        match self.target {
            PerfTarget::System => self.attach(None)?,
            PerfTarget::Held(pid) => self.attach(Some(pid))?,
            PerfTarget::Running(pid) => {
                self.attach_to_threads(pid, || ProcessTree::new(pid).list())?
            }
        }
        Ok(self.opened)
    }

    /// Leaves out the children that the target already has, which may have the events.
    pub(super) fn open_without_children(mut self, pid: u32) -> Result<OpenedEvents, PerfError> {
        self.attach_to_threads(pid, || vec![pid])?;
        Ok(self.opened)
    }

    fn attach_to_threads(
        &mut self,
        root: u32,
        processes: impl Fn() -> Vec<u32>,
    ) -> Result<(), PerfError> {
        let mut seen = FxHashSet::default();
        let (mut out_of_files, mut not_permitted) = (0, 0);
        for listing in 0..LISTINGS {
            let threads: Vec<_> = processes()
                .into_iter()
                .flat_map(|pid| ProcessDir::new(pid).threads())
                .filter(|thread| seen.insert(thread.tid))
                .collect();
            if threads.is_empty() {
                break;
            }
            self.opened.may_repeat = listing > 0;
            for thread @ ThreadDir { pid, tid } in threads {
                let whole_threads = self.opened.sources.len();
                let Err(error) = self.attach(Some(tid)) else {
                    self.opened.threads.push(thread);
                    continue;
                };
                self.opened.sources.truncate(whole_threads);
                match error {
                    PerfError::Gone(_) => {}
                    // Some kernels refuse a first thread that has exited as if it were another user's.
                    _ if !thread.has_memory() => {}
                    PerfError::OpenFiles if whole_threads > 0 => out_of_files += 1,
                    PerfError::NotOurs(_) | PerfError::NeedsPrivilege if pid != root => {
                        not_permitted += 1
                    }
                    error => return Err(error),
                }
            }
        }
        let shortfalls = &mut self.opened.shortfalls;
        shortfalls.extend((out_of_files > 0).then_some(Shortfall::OutOfFiles(out_of_files)));
        shortfalls.extend((not_permitted > 0).then_some(Shortfall::NotPermitted(not_permitted)));
        match self.opened.sources.is_empty() {
            true => Err(PerfError::Gone(root)),
            false => Ok(()),
        }
    }

    /// Opens every event on every CPU, for one thread and its future children or for all tasks.
    fn attach(&mut self, tid: Option<u32>) -> Result<(), PerfError> {
        let buffers = self.buffers.iter().enumerate();
        let events = buffers.flat_map(|(buffer, it)| it.events.iter().map(move |e| (buffer, e)));
        for (index, (buffer, event)) in events.enumerate() {
            for ring in 0..self.rings.len() {
                if self.rings[ring].buffer == buffer {
                    let source = self
                        .open_source(event, index, ring, tid)
                        .map_err(|error| PerfError::of_event(error, event, self.target))?;
                    self.opened.sources.push(source);
                }
            }
        }
        Ok(())
    }

    fn open_source(
        &self,
        event: &PerfEvent,
        index: usize,
        ring: usize,
        tid: Option<u32>,
    ) -> io::Result<EventDescriptor> {
        if self.opened.sources.len() >= self.files.share {
            return Err(io::Error::from_raw_os_error(libc::EMFILE));
        }
        let PerfRing { owner, cpu, .. } = &self.rings[ring];
        let raw = &mut event.attributes();
        raw.set_inherit(tid.is_some().into());
        raw.set_enable_on_exec(matches!(self.target, PerfTarget::Held(_)).into());
        raw.read_format = sys::PERF_FORMAT_LOST.into();
        let fd = open_event(raw, tid, *cpu).or_else(|error| {
            if error.raw_os_error() != Some(libc::EINVAL) {
                return Err(error);
            }
            // Before Linux 6.0.
            raw.read_format = 0;
            open_event(raw, tid, *cpu)
        })?;
        let fd = self.files.keep(fd)?;

        // SAFETY: the request takes a descriptor by value.
        checked(unsafe { ioctls::SET_OUTPUT(fd.as_raw_fd(), owner.as_raw_fd()) })?;
        if let Some(filter) = &event.filter {
            let filter = CString::new(filter.as_str())?;
            // SAFETY: the kernel only reads the string, during the call.
            checked(unsafe { ioctls::SET_FILTER(fd.as_raw_fd(), filter.as_ptr().cast_mut()) })?;
        }
        let mut id = 0;
        // SAFETY: the kernel writes one `u64` to `id`.
        checked(unsafe { ioctls::ID(fd.as_raw_fd(), &mut id) })?;
        Ok(EventDescriptor {
            fd,
            id,
            event: index,
            ring,
        })
    }
}

fn open_owner(cpu: u32, ring_len: usize) -> Result<OwnedFd, PerfError> {
    let mut attributes = PerfEvent::new(PerfEventKind::Dummy).attributes();
    attributes.set_watermark(1);
    attributes.wakeup_watermark = (ring_len / 4) as u32;
    open_event(&mut attributes, Some(std::process::id()), cpu).map_err(PerfError::of_any_event)
}

fn open_event(attributes: &mut perf_event_attr, tid: Option<u32>, cpu: u32) -> io::Result<OwnedFd> {
    let tid = tid.map_or(-1, |tid| tid as i32);
    let flags = sys::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: `attributes` is valid, states its own size and holds no pointer.
    let fd = checked(unsafe { perf_event_open(attributes, tid, cpu as i32, -1, flags) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

fn checked(result: i32) -> io::Result<i32> {
    match result {
        0.. => Ok(result),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Lifts the soft limit on open files while events are opened. Hundreds of threads on many cores
/// need thousands of descriptors, but a game that we launch later must inherit the user's limit.
struct FileLimit {
    before: Rlimit,
    /// The descriptors that this session may use: half of those that are free, which leaves some
    /// for the next source's session.
    share: usize,
    _one_at_a_time: MutexGuard<'static, ()>,
}

impl FileLimit {
    fn raise() -> Self {
        static LOCK: Mutex<()> = Mutex::new(());
        let guard = LOCK.lock();
        let before = getrlimit(Resource::Nofile);
        let raised = Rlimit {
            current: before.maximum,
            ..before
        };
        // Without it, `keep` fails sooner.
        let _ = setrlimit(Resource::Nofile, raised);
        let open = std::fs::read_dir(machine::own_path("fd")).map_or(0, Iterator::count);
        let most = before.maximum.map_or(usize::MAX, |most| most as usize);
        Self {
            before,
            share: most.saturating_sub(open) / 2,
            _one_at_a_time: guard,
        }
    }

    /// Moves a descriptor above the user's limit if it would take one of the last below it.
    fn keep(&self, fd: OwnedFd) -> io::Result<OwnedFd> {
        let limit = self.before.current.unwrap_or(u64::MAX);
        if (fd.as_raw_fd() as u64) < limit - SPARE_FILES.min(limit / 4) {
            return Ok(fd);
        }
        rustix::io::fcntl_dupfd_cloexec(&fd, limit as i32)
            .map_err(|_| io::Error::from_raw_os_error(libc::EMFILE))
    }
}

impl Drop for FileLimit {
    fn drop(&mut self) {
        // Lowering a soft limit cannot fail.
        let _ = setrlimit(Resource::Nofile, self.before);
    }
}

//! Finds out which file a blocked thread is waiting for, so that `explain` can name it.
//!
//! No kernel event carries the path. While a thread is still in its system call, `/proc` shows the
//! call's descriptor and that descriptor's file; a major page fault has an address, which lies in
//! some mapping. Both are looked up for only the few threads that seem to be waiting for a disk.

use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use orbit_capture::{FileAccess, Time, TrackKind};
use orbit_process::{BlockedAt, ThreadDir};
use orbit_shared_mem::now_ns;
use orbit_symbols::MapEntry;
use rustc_hash::FxHashMap;

use super::game_memory::read_memory;
use super::rate_limit::RateLimiter;
use crate::Context;

const LOOKS_A_SECOND: u64 = 300;
/// Reading a large game's mappings takes milliseconds.
const MAPPING_LOOKUPS_A_SECOND: u64 = 20;
/// A mapping that was looked up is taken to stay for this long.
const MAPPING_LIFETIME_NS: u64 = 50_000_000;
/// A burst of faults gets one event in this long.
const FAULT_SPACING_NS: u64 = 4_000_000;
/// Without root the kernel does not say that a wait is for a disk. Then a wait is looked at once it
/// is this old, and so is a thread that blocks `BURST_OF_WAITS` times between two looks.
const LONG_WAIT_NS: u64 = 15_000_000;
const BURST_OF_WAITS: u32 = 3;
/// A thread whose burst of waits was for no file is left alone for this long.
const REST_NS: u64 = 25_000_000;

/// Where a system call has its file.
#[derive(Clone, Copy)]
enum FileArgument {
    /// The first argument is a descriptor.
    Descriptor,
    /// The second argument points to a path.
    Path,
}

/// The operation that a system call stands for, if it is one on a file.
fn file_operation(system_call: u64) -> Option<(&'static str, FileArgument)> {
    use FileArgument::*;
    Some(match system_call as libc::c_long {
        libc::SYS_read
        | libc::SYS_readv
        | libc::SYS_pread64
        | libc::SYS_preadv
        | libc::SYS_preadv2
        | libc::SYS_readahead => ("read", Descriptor),
        libc::SYS_write
        | libc::SYS_writev
        | libc::SYS_pwrite64
        | libc::SYS_pwritev
        | libc::SYS_pwritev2 => ("write", Descriptor),
        libc::SYS_fsync | libc::SYS_fdatasync | libc::SYS_syncfs | libc::SYS_sync_file_range => {
            ("fsync", Descriptor)
        }
        libc::SYS_ftruncate | libc::SYS_fallocate => ("resize", Descriptor),
        libc::SYS_getdents64 => ("list", Descriptor),
        libc::SYS_openat | libc::SYS_openat2 => ("open", Path),
        libc::SYS_newfstatat | libc::SYS_statx => ("stat", Path),
        libc::SYS_renameat2 => ("rename", Path),
        libc::SYS_unlinkat => ("delete", Path),
        _ => return None,
    })
}

#[derive(Default)]
struct WatchedThread {
    pid: u32,
    /// How often it has blocked since the last round of looks.
    waits: u32,
    /// The start of its present wait, unless that has been looked at or is known to be for no disk.
    unexamined_since: Option<Time>,
    /// The kernel said of its next or present wait whether it is uninterruptible, as a disk's are.
    is_uninterruptible: Option<bool>,
    /// It has been in such a wait since the last round of looks.
    waited_for_disk: bool,
    rests_until: Time,
    last_fault: Time,
}

/// A mapping in which a major fault happened.
struct FaultedMapping {
    pid: u32,
    addresses: Range<u64>,
    /// `None` for memory without a file, which can only have come back from swap.
    file: Option<PathBuf>,
    found_at: Time,
}

pub(super) struct FileWatcher {
    context: Context,
    threads: FxHashMap<u32, WatchedThread>,
    looks: RateLimiter,
    mapping_lookups: RateLimiter,
    mapping: Option<FaultedMapping>,
}

impl FileWatcher {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            context: context.clone(),
            threads: FxHashMap::default(),
            looks: RateLimiter::per_second(LOOKS_A_SECOND),
            mapping_lookups: RateLimiter::per_second(MAPPING_LOOKUPS_A_SECOND),
            mapping: None,
        }
    }

    /// Takes in the kernel's word on the wait that a thread is about to begin.
    pub(super) fn about_to_wait(&mut self, tid: u32, is_uninterruptible: bool) {
        let thread = self.threads.entry(tid).or_default();
        thread.is_uninterruptible = Some(is_uninterruptible);
        thread.waited_for_disk |= is_uninterruptible;
    }

    pub(super) fn switched(&mut self, pid: u32, tid: u32, time: Time, blocked: bool) {
        let thread = self.threads.entry(tid).or_default();
        let may_be_for_disk = blocked && thread.is_uninterruptible.take() != Some(false);
        thread.pid = pid;
        thread.waits += u32::from(may_be_for_disk);
        thread.unexamined_since = may_be_for_disk.then_some(time);
    }

    pub(super) fn exited(&mut self, tid: u32) {
        self.threads.remove(&tid);
    }

    /// Looks at the threads that may be waiting for a disk. `until` is how far their context
    /// switches have been read.
    pub(super) fn look(&mut self, until: Time) {
        for (&tid, thread) in &mut self.threads {
            let is_long = thread
                .unexamined_since
                .is_some_and(|since| until.saturating_sub(since) >= LONG_WAIT_NS);
            let is_burst =
                std::mem::take(&mut thread.waits) >= BURST_OF_WAITS && until >= thread.rests_until;
            // Half of the budget is kept for the waits that are known to be for a disk.
            let least_fullness = match std::mem::take(&mut thread.waited_for_disk) {
                true => 0.0,
                false if is_long || is_burst => 0.5,
                false => continue,
            };
            if self.looks.fullness(until) <= least_fullness {
                continue;
            }
            self.looks.spend(until);
            thread.unexamined_since = None;
            let (dir, time) = (
                ThreadDir {
                    pid: thread.pid,
                    tid,
                },
                now_ns(),
            );
            // A thread that is running just now may be between two reads.
            let Ok(Some(call)) = dir.blocked_at() else {
                continue;
            };
            match file_of(dir, &call) {
                Some((operation, path)) => record(&self.context, dir, time, operation, Some(&path)),
                None => thread.rests_until = until + REST_NS,
            }
        }
    }

    /// Takes in a major page fault: one that had to wait for a disk.
    pub(super) fn faulted(&mut self, thread: ThreadDir, time: Time, address: u64) {
        let last_fault = &mut self.threads.entry(thread.tid).or_default().last_fault;
        if time < *last_fault + FAULT_SPACING_NS {
            return;
        }
        *last_fault = time;
        let holds_it = |it: &FaultedMapping| {
            it.pid == thread.pid
                && it.addresses.contains(&address)
                && time < it.found_at + MAPPING_LIFETIME_NS
        };
        if !self.mapping.as_ref().is_some_and(holds_it) {
            if self.mapping_lookups.fullness(time) <= 0.0 {
                return;
            }
            self.mapping_lookups.spend(time);
            self.mapping = mapping_at(thread, address);
        }
        if let Some(FaultedMapping { file, .. }) = &self.mapping {
            let operation = if file.is_some() {
                "mapped file"
            } else {
                "swap"
            };
            record(&self.context, thread, time, operation, file.as_ref());
        }
    }
}

fn record(
    context: &Context,
    thread: ThreadDir,
    time: Time,
    operation: &str,
    path: Option<&PathBuf>,
) {
    let mut writer = context.writer.lock();
    let operation = writer.name(operation);
    let path = writer.name(&path.map(|it| it.to_string_lossy()).unwrap_or_default());
    let track = writer.thread_track(TrackKind::FileAccesses, thread.pid, thread.tid);
    writer.push(
        track,
        FileAccess {
            time,
            operation,
            path,
        },
    );
}

/// The operation and the file of the system call in which a thread is blocked.
fn file_of(thread: ThreadDir, call: &BlockedAt) -> Option<(&'static str, PathBuf)> {
    // A 32-bit program numbers its system calls differently.
    let is_native = call.sp.max(call.pc) > u32::MAX.into();
    let (operation, argument) = file_operation(call.system_call.filter(|_| is_native)?)?;
    let path = match argument {
        // Pipes and sockets have names such as `pipe:[7]`, and are no files.
        FileArgument::Descriptor => {
            fs::read_link(thread.path(&format!("fd/{}", call.arguments[0])))
                .ok()
                .filter(|path| path.is_absolute())?
        }
        FileArgument::Path => {
            let text = read_memory(thread.tid, call.arguments[1], libc::PATH_MAX as usize);
            let text = std::ffi::CStr::from_bytes_until_nul(&text).ok()?.to_bytes();
            std::ffi::OsStr::from_bytes(text).into()
        }
    };
    // If the thread has moved on meanwhile, the descriptor or the memory may hold something else.
    let again = thread.blocked_at().ok()??;
    let key = |it: &BlockedAt| {
        (
            it.system_call,
            it.arguments[0],
            matches!(argument, FileArgument::Path).then_some(it.arguments[1]),
        )
    };
    (key(call) == key(&again)).then_some((operation, path))
}

fn mapping_at(thread: ThreadDir, address: u64) -> Option<FaultedMapping> {
    let maps = fs::read(thread.path("maps")).ok()?;
    let mut entries = maps
        .split(|byte| *byte == b'\n')
        .filter_map(MapEntry::parse);
    let entry = entries.find(|it| (it.start..it.end).contains(&address))?;
    Some(FaultedMapping {
        pid: thread.pid,
        addresses: entry.start..entry.end,
        file: (entry.inode != 0).then_some(entry.path),
        found_at: now_ns(),
    })
}

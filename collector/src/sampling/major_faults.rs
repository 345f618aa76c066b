//! Finds the file of a major page fault, which is one that waited for a disk, so that `explain` can
//! name it. The kernel gives only an address, which lies in some mapping.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use orbit_capture::{FileAccess, SharedWriter, Time, TrackKind, Writer};
use orbit_process::ThreadDir;
use orbit_shared_mem::now_ns;
use orbit_symbols::MapEntry;
use rustc_hash::FxHashMap;

use crate::rate_limit::RateLimiter;

/// Reading a large game's mappings takes milliseconds.
const MAPPING_LOOKUPS_A_SECOND: u64 = 20;
/// A mapping that was looked up is taken to stay for this long.
const MAPPING_LIFETIME_NS: u64 = 50_000_000;
/// A burst of faults gets one event in this long.
const FAULT_SPACING_NS: u64 = 4_000_000;

/// A mapping in which a major fault happened.
struct FaultedMapping {
    pid: u32,
    addresses: Range<u64>,
    /// `None` for memory without a file, which can only have come back from swap.
    file: Option<PathBuf>,
    found_at: Time,
}

pub(super) struct MajorFaults {
    writer: SharedWriter,
    /// By thread.
    last_faults: FxHashMap<u32, Time>,
    mapping_lookups: RateLimiter,
    mapping: Option<FaultedMapping>,
}

impl MajorFaults {
    pub(super) fn new(writer: SharedWriter) -> Self {
        Self {
            writer,
            last_faults: FxHashMap::default(),
            mapping_lookups: RateLimiter::per_second(MAPPING_LOOKUPS_A_SECOND),
            mapping: None,
        }
    }

    pub(super) fn exited(&mut self, tid: u32) {
        self.last_faults.remove(&tid);
    }

    /// Takes in a major page fault: one that had to wait for a disk.
    pub(super) fn faulted(&mut self, thread: ThreadDir, time: Time, address: u64) {
        let last_fault = self.last_faults.entry(thread.tid).or_default();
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
            let writer = &mut self.writer.lock();
            record_file_access(writer, thread, time, operation, file.as_deref());
        }
    }
}

pub(super) fn record_file_access(
    writer: &mut Writer,
    thread: ThreadDir,
    time: Time,
    operation: &str,
    path: Option<&Path>,
) {
    let access = FileAccess {
        time,
        operation: writer.name(operation),
        path: writer.name(&path.map(Path::to_string_lossy).unwrap_or_default()),
    };
    let track = writer.thread_track(TrackKind::FileAccesses, thread.pid, thread.tid);
    writer.push(track, access);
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

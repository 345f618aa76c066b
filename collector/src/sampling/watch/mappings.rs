//! Without perf events, finds out from `/proc` which code each process has mapped.

use std::path::PathBuf;

use orbit_capture::Time;
use orbit_process::ProcessDir;
use orbit_symbols::MapEntry;
use rustc_hash::{FxHashMap, FxHashSet};

use super::threads::WatchedThreads;
use crate::sampling::batch::{ItemKind, UnwindBatch};

/// Reading a large game's mappings takes milliseconds. A new library shows in its count of code, and
/// is found at once. Generated code may not, and is looked for this often.
const GENERATED_CODE_PERIOD_NS: u64 = 1_000_000_000;

#[derive(Default)]
struct KnownMappings {
    program: PathBuf,
    /// The kibibytes of its libraries' code, and of all its memory.
    sizes: (Option<u64>, Option<u64>),
    read_at: Time,
    /// The start, end and inode of each executable mapping.
    code: FxHashSet<(u64, u64, u64)>,
}

#[derive(Default)]
pub(super) struct MappingPoller(FxHashMap<u32, KnownMappings>);

impl MappingPoller {
    pub(super) fn note_exits(&mut self, threads: &WatchedThreads, batch: &mut UnwindBatch) {
        for thread in &threads.exited {
            batch.push(thread.pid, thread.tid, ItemKind::Exit);
            if thread.pid == thread.tid {
                self.0.remove(&thread.pid);
            }
        }
    }

    /// Puts the new mappings of the processes that have stacks in `batch` before those stacks. Returns
    /// whether Wine is among them.
    pub(super) fn add_to(&mut self, batch: &mut UnwindBatch, now: Time) -> bool {
        let has_stack = |what: &ItemKind| matches!(what, ItemKind::Stack(_));
        let stacks = batch.items.iter().filter(|item| has_stack(&item.what));
        let mut news = UnwindBatch::default();
        for pid in FxHashSet::from_iter(stacks.map(|item| item.pid)) {
            self.refresh(ProcessDir::new(pid), now, &mut news);
        }
        let is_wine = |what: &ItemKind| matches!(what, ItemKind::Mapped(entry) if entry.path.ends_with("ntdll.so"));
        let has_wine = news.items.iter().any(|item| is_wine(&item.what));
        batch.items.splice(..0, news.items);
        has_wine
    }

    fn refresh(&mut self, process: ProcessDir, now: Time, news: &mut UnwindBatch) -> Option<()> {
        let (pid, status, program) = (process.pid, process.status()?, process.executable().ok()?);
        let known = self.0.entry(pid).or_default();
        if known.program != program {
            *known = KnownMappings {
                program,
                ..KnownMappings::default()
            };
            news.push(pid, pid, ItemKind::Exec(process.name()?));
        }
        let sizes = (status.vmlib, status.vmsize);
        let is_due = sizes != known.sizes && now >= known.read_at + GENERATED_CODE_PERIOD_NS;
        if sizes.0 == known.sizes.0 && !is_due {
            return None;
        }
        let maps = process.read("maps").ok()?;
        let entries = maps
            .split(|byte| *byte == b'\n')
            .filter_map(MapEntry::parse);
        let before = std::mem::take(&mut known.code);
        for entry in entries.filter(|entry| entry.executable) {
            let key = (entry.start, entry.end, entry.inode);
            known.code.insert(key);
            if !before.contains(&key) {
                news.push(pid, pid, ItemKind::Mapped(entry));
            }
        }
        (known.sizes, known.read_at) = (sizes, now);
        // Wine's loader takes the name of its Windows program some time after it starts.
        news.push(pid, pid, ItemKind::Named(process.name()?));
        Some(())
    }
}

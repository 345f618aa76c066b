//! Finds rings among the open files of processes.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use crossbeam_channel::Sender;
use orbit_process::{ProcessDir, ProcessTree, own_descriptor_path};
use orbit_shared_mem::{OpenError, RingKind, RingReader};
use rustc_hash::FxHashSet;
use rustix::fs::{Mode, OFlags};

use crate::scopes::ModuleConnector;
use crate::sightings::SightedBy;
use crate::thinning::ThreadStopwatch;
use crate::{Context, Stop};

const SHORTEST_REST: Duration = Duration::from_millis(100);
const USUAL_REST: Duration = Duration::from_secs(1);

/// How long to wait after a scan that took `cost` of CPU time. Scans should take 0.3% of a core, and
/// a tenth of that once a game has been found. Until then they come each second whatever they cost.
/// Afterwards they may not: under Wine's esync, a game has tens of thousands of files open.
fn rest_after(cost: Duration, has_game: bool) -> Duration {
    let within_budget = 300 * cost;
    match has_game {
        true => (10 * within_budget).clamp(SHORTEST_REST, USUAL_REST.max(within_budget)),
        false => within_budget.clamp(SHORTEST_REST, USUAL_REST),
    }
}

/// A file that looks like a ring, with the process that holds it. Its content has not been checked.
pub(super) struct FoundRing {
    pub pid: u32,
    pub file: File,
    pub inode: u64,
}

impl FoundRing {
    pub(super) fn new(pid: u32, file: File) -> Option<Self> {
        let inode = file.metadata().ok()?.ino();
        Some(Self { pid, file, inode })
    }
}

/// The rings that the process has made, of any version.
pub(super) fn rings_of(pid: u32) -> Vec<(RingKind, FoundRing)> {
    rings_besides(pid, &FxHashSet::default())
}

fn rings_besides(pid: u32, known_inodes: &FxHashSet<u64>) -> Vec<(RingKind, FoundRing)> {
    let process = ProcessDir::new(pid);
    let rings = (process.descriptors().into_iter().flatten()).filter_map(|link| {
        let kind = kind_of_link(&link)?;
        if known_inodes.contains(&fs::metadata(&link).ok()?.ino()) {
            return None;
        }
        Some((kind, FoundRing::new(pid, open_ring(&link)?)?))
    });
    let is_its_own = |found: &FoundRing| match RingReader::describe(found.file.as_fd()) {
        // Between fork and exec, a child has its parent's ring open.
        Ok(ring) => process
            .thread(pid)
            .namespace_ids()
            .last()
            .is_none_or(|own| *own == ring.pid),
        Err(error) => matches!(error, OpenError::Version(_)),
    };
    rings.filter(|(_, found)| is_its_own(found)).collect()
}

fn kind_of_link(link: &Path) -> Option<RingKind> {
    let target = fs::read_link(link).ok()?;
    let name = target
        .as_os_str()
        .as_bytes()
        .strip_prefix(b"/memfd:")?
        .strip_suffix(b" (deleted)")?;
    RingKind::ALL
        .into_iter()
        .find(|kind| kind.file_name().to_bytes() == name)
}

/// The process could put a device under that number meanwhile, and merely opening some devices has
/// effects. So the file is pinned without being opened, and checked again first.
fn open_ring(link: &Path) -> Option<File> {
    let pinned =
        File::from(rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?);
    let path = own_descriptor_path(&pinned);
    kind_of_link(path.as_ref()).filter(|_| pinned.metadata().is_ok_and(|file| file.is_file()))?;
    let flags = OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK;
    rustix::fs::open(path, flags, Mode::empty())
        .ok()
        .map(File::from)
}

/// Watches the recorded processes for rings that nobody hands over.
pub(super) struct RingScanner {
    tree: ProcessTree,
    inodes: FxHashSet<u64>,
    /// Recorded processes that have exited. They are never scanned again, since an unrelated
    /// process may have got the same id.
    exited: FxHashSet<u32>,
    connector: ModuleConnector,
}

impl RingScanner {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            tree: ProcessTree::new(context.target.pid()),
            inodes: FxHashSet::default(),
            exited: FxHashSet::default(),
            connector: ModuleConnector::default(),
        }
    }

    /// The rings that no earlier scan returned.
    pub(super) fn scan(&mut self, context: &Context) -> Vec<FoundRing> {
        let pids = self.processes(context);
        self.new_rings(&pids)
    }

    /// As [`scan`](Self::scan), after giving a ring to each process that uses `Orbit.h`.
    pub(super) fn connect_and_scan(&mut self, context: &Context) -> Vec<FoundRing> {
        let pids = self.processes(context);
        self.connector.update(context, &pids);
        self.new_rings(&pids)
    }

    fn new_rings(&mut self, pids: &[u32]) -> Vec<FoundRing> {
        let rings = pids
            .iter()
            .flat_map(|pid| rings_besides(*pid, &self.inodes));
        let mut rings = Vec::from_iter(rings.map(|(_, found)| found));
        rings.retain(|found| self.inodes.insert(found.inode));
        rings
    }

    /// The target's descendants, and those that another source saw before they were orphaned.
    fn processes(&mut self, context: &Context) -> Vec<u32> {
        let mut processes = context.processes();
        processes.retain(|pid| {
            let is_alive = !self.exited.contains(pid) && ProcessDir::new(*pid).exists();
            if !is_alive {
                self.exited.insert(*pid);
            }
            is_alive
        });
        if processes.contains(&context.target.pid()) {
            processes.extend(self.tree.list());
        }
        processes.remove(&std::process::id());
        for &pid in &processes {
            context.process_sighted(pid, SightedBy::Scan);
        }
        processes.into_iter().collect()
    }

    pub(super) fn run(mut self, context: &Context, stop: &Stop, found: &Sender<FoundRing>) {
        let (mut period, mut stopwatch) = (SHORTEST_REST, ThreadStopwatch::default());
        while !stop.sleep(period) {
            if !self
                .connect_and_scan(context)
                .into_iter()
                .all(|ring| found.send(ring).is_ok())
            {
                return;
            }
            let has_game = context.pace.typical_frame().is_some();
            period = rest_after(Duration::from_nanos(stopwatch.lap()), has_game);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn costly_scans_become_rare_only_once_there_is_a_game() {
        let rests = |has_game| {
            [10, 1000, 50_000].map(|us| rest_after(Duration::from_micros(us), has_game).as_millis())
        };
        assert_eq!(rests(false), [100, 300, 1000]);
        assert_eq!(rests(true), [100, 1000, 15_000]);
    }
}

//! What every process of the machine uses of the cores, the disks and the game's GPU.
//!
//! A process's CPU clock can be read by anyone, in one system call and to the nanosecond, whereas
//! `/proc/PID/stat` takes ten times as long and counts in steps of 10 ms. So a scan reads the clocks,
//! and opens files only for the few processes that have run since the last one.

use orbit_capture::{ProcessUsage, SharedWriter, Time, TrackKind};
use orbit_process::{ProcessDir, machine, other_processes};
use orbit_shared_mem::now_ns;
use rustc_hash::FxHashMap;

use super::gpu::{GpuDescriptors, GpuUse};
use super::polling::SECOND;
use crate::polled_file::{PolledFile, word};

/// A process is recorded if it used this share of a core or of the GPU, or this much of the disks.
const LEAST_SHARE: f64 = 0.02;
const LEAST_DISK_BYTES: u64 = 128 << 10;
/// A scan records no more processes than this for each of those three.
const MOST_RECORDED: usize = 6;
/// Of another user's process, so many threads are checked for a wait for the disk.
const MOST_CHECKED_THREADS: usize = 8;
/// A search for a process's GPU descriptors reads all its links, so a scan makes only a few, and a
/// process is searched again only after a long time.
const GPU_SEARCHES_A_SCAN: usize = 2;
const GPU_SEARCH_PERIOD: u64 = 20 * SECOND;
/// `PF_KTHREAD`.
const KERNEL_THREAD: u32 = 0x0020_0000;

/// The clock that counts the CPU time of all the threads of a process.
#[derive(Clone, Copy)]
struct CpuClock(libc::clockid_t);

impl CpuClock {
    fn of(pid: u32) -> Option<Self> {
        let mut clock = 0;
        // SAFETY: it only writes the id to `clock`.
        let error = unsafe { libc::clock_getcpuclockid(pid as libc::pid_t, &raw mut clock) };
        (error == 0).then_some(Self(clock))
    }

    /// `None` once the process is gone.
    fn read(self) -> Option<u64> {
        let mut time = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: it only writes the time to `time`.
        let result = unsafe { libc::clock_gettime(self.0, &raw mut time) };
        (result == 0).then(|| time.tv_sec as u64 * SECOND + time.tv_nsec as u64)
    }
}

/// A process, with its totals at the last scan. Those of a new process are zeros.
struct WatchedProcess {
    process: ProcessDir,
    clock: CpuClock,
    cpu: u64,
    /// `None` if we may not read it.
    disk: Option<u64>,
    /// The faults of the children that it has waited for, which tell when it has waited for more.
    childrens_faults: u64,
    gpu: Option<(GpuDescriptors, GpuUse)>,
    gpu_search_due: Time,
}

impl WatchedProcess {
    /// The bytes since the last call. When a process waits for a child, the kernel adds the child's
    /// bytes to its own, and a shell would get the blame for what `cp` did long before.
    fn disk_bytes(&mut self, is_first_scan: bool) -> Option<u64> {
        let before = self.disk?;
        self.disk = self.process.disk_bytes();
        let bytes = self.disk?.saturating_sub(before);
        if bytes >= LEAST_DISK_BYTES || is_first_scan {
            let faults = self.process.stat()?.cminflt;
            if std::mem::replace(&mut self.childrens_faults, faults) != faults {
                return None;
            }
        }
        Some(bytes)
    }

    /// The kernel's own threads wait in that way for many things, and only ever for others.
    fn waits_for_disk(&self) -> bool {
        let Some(stat) = self
            .process
            .stat()
            .filter(|it| it.flags & KERNEL_THREAD == 0)
        else {
            return false;
        };
        let others = match stat.num_threads {
            ..=1 => Vec::new(),
            _ => self.process.threads(),
        };
        // The newest threads are the likeliest to be workers.
        let mut others = others.into_iter().rev().take(MOST_CHECKED_THREADS);
        stat.state == 'D' || others.any(|it| it.stat().is_some_and(|it| it.state == 'D'))
    }

    fn gpu_time(&mut self, address: &str, elapsed: u64) -> Option<u64> {
        let (descriptors, last) = self.gpu.as_mut()?;
        let earlier = std::mem::replace(last, descriptors.read(address));
        last.busy_since(&earlier, elapsed)
    }
}

/// What a scan needs to know.
pub(super) struct ScanRequest<'a> {
    pub(super) game: u32,
    /// The address of the game's GPU.
    pub(super) gpu: Option<&'a str>,
    /// A frame is overdue, so the scan does nothing that can wait.
    pub(super) is_urgent: bool,
}

pub(super) struct ProcessScanner {
    processes: FxHashMap<u32, WatchedProcess>,
    /// It ends with the newest process id, which tells whether `/proc` must be listed again.
    loadavg: Option<PolledFile>,
    newest_pid: Option<u64>,
    last_scan: Option<Time>,
}

impl ProcessScanner {
    pub(super) fn new() -> Self {
        Self {
            processes: FxHashMap::default(),
            loadavg: PolledFile::open(machine::path("loadavg")),
            newest_pid: None,
            last_scan: None,
        }
    }

    pub(super) fn last_scan(&self) -> Time {
        self.last_scan.unwrap_or(0)
    }

    fn find_new_processes(&mut self) {
        let newest = self.loadavg.as_mut().and_then(|it| word(it.read()?, 4));
        if std::mem::replace(&mut self.newest_pid, newest) == newest && newest.is_some() {
            return;
        }
        for process in other_processes().chain([ProcessDir::new(std::process::id())]) {
            if !self.processes.contains_key(&process.pid)
                && let Some(clock) = CpuClock::of(process.pid)
            {
                let watched = WatchedProcess {
                    process,
                    clock,
                    cpu: 0,
                    disk: Some(0),
                    childrens_faults: 0,
                    gpu: None,
                    gpu_search_due: 0,
                };
                self.processes.insert(process.pid, watched);
            }
        }
    }

    /// Records what the busiest processes have used since the last scan.
    pub(super) fn scan(&mut self, request: &ScanRequest<'_>, writer: &SharedWriter) {
        self.find_new_processes();
        let mut active = Vec::new();
        self.processes.retain(|pid, watched| {
            // A clock that went back belongs to a new process with the same id.
            let now = watched.clock.read().filter(|now| *now >= watched.cpu);
            if let Some(now) = now.filter(|now| *now > watched.cpu) {
                active.push((*pid, now - std::mem::replace(&mut watched.cpu, now)));
            }
            now.is_some()
        });
        let end = now_ns();
        let last_scan = self.last_scan.replace(end);
        let start = last_scan.unwrap_or(end);
        active.sort_unstable_by_key(|(_, cpu)| std::cmp::Reverse(*cpu));

        let mut searches = if request.is_urgent {
            0
        } else {
            GPU_SEARCHES_A_SCAN
        };
        let mut usages = Vec::new();
        for (pid, cpu) in active {
            let Some(watched) = self.processes.get_mut(&pid) else {
                continue;
            };
            let disk = watched.disk_bytes(last_scan.is_none());
            let gpu = request.gpu.filter(|_| pid != request.game);
            usages.push(ProcessUsage {
                start,
                end,
                process_id: pid,
                cpu,
                disk,
                waits_for_disk: watched.disk.is_none()
                    && last_scan.is_some()
                    && watched.waits_for_disk(),
                gpu: gpu.and_then(|address| watched.gpu_time(address, end - start)),
                ..ProcessUsage::default()
            });
            // A process whose bytes we may not read does not show its descriptors either.
            let is_due = searches > 0 && end >= watched.gpu_search_due && watched.disk.is_some();
            if let Some(address) = gpu.filter(|_| is_due) {
                let descriptors = GpuDescriptors::of(pid);
                let used = descriptors.read(address);
                watched.gpu = Some((descriptors, used));
                (watched.gpu_search_due, searches) = (end + GPU_SEARCH_PERIOD, searches - 1);
            }
        }
        if last_scan.is_some() {
            write(busiest(usages), writer);
        }
    }
}

/// Those that used most of each resource, if they used enough of it to matter.
fn busiest(mut usages: Vec<ProcessUsage>) -> Vec<ProcessUsage> {
    fn if_enough(ns: u64, usage: &ProcessUsage) -> Option<u64> {
        (ns as f64 >= LEAST_SHARE * (usage.end - usage.start) as f64).then_some(ns)
    }
    let measures: [fn(&ProcessUsage) -> Option<u64>; 3] = [
        |it| if_enough(it.cpu, it),
        |it| if_enough(it.gpu?, it),
        |it| (it.disk.filter(|it| *it >= LEAST_DISK_BYTES)).or(it.waits_for_disk.then_some(0)),
    ];
    let mut chosen = Vec::new();
    for measure in measures {
        usages.sort_by_key(|it| std::cmp::Reverse(measure(it)));
        let enough = usages
            .iter()
            .take(MOST_RECORDED)
            .filter(|it| measure(it).is_some());
        let count = enough.count();
        chosen.extend(usages.drain(..count));
    }
    chosen
}

fn write(usages: Vec<ProcessUsage>, writer: &SharedWriter) {
    for usage in usages {
        // Its command line would say more, but reading that waits for a lock on its memory.
        let name = ProcessDir::new(usage.process_id).kernel_name();
        let name = name.unwrap_or_else(|| format!("process {}", usage.process_id));
        let mut out = writer.lock();
        let (track, process) = (
            out.track(TrackKind::ProcessUsage, 0, 0, ""),
            out.name(&name),
        );
        out.push(track, ProcessUsage { process, ..usage });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_starts_between_two_scans_has_all_its_time_counted() {
        use std::io::{BufRead, BufReader};
        use std::process::{Command, Stdio};

        let (mut scanner, writer) = (ProcessScanner::new(), SharedWriter::new());
        let request = ScanRequest {
            game: 0,
            gpu: None,
            is_urgent: true,
        };
        scanner.scan(&request, &writer);
        let mut shell = Command::new("sh");
        shell.args([
            "-c",
            "i=0; while [ $i -lt 40000 ]; do i=$((i+1)); done; times; read stop",
        ]);
        let mut shell = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(shell.stdout.as_mut().unwrap())
            .lines()
            .next();
        let by_ticks = ProcessDir::new(shell.id()).cpu_time().unwrap().as_nanos() as u64;
        scanner.scan(&request, &writer);
        let counted = scanner.processes[&shell.id()].cpu;
        shell.wait().unwrap();
        assert!(
            (by_ticks..by_ticks + SECOND / 20).contains(&counted),
            "{counted} {by_ticks}"
        );
    }

    #[test]
    fn a_disk_hog_is_kept_among_many_busier_processes() {
        let usage = |process_id, cpu, disk| ProcessUsage {
            end: 1000,
            process_id,
            cpu,
            disk,
            ..ProcessUsage::default()
        };
        let compilers = (10..30).map(|pid| usage(pid, 500 + u64::from(pid), Some(0)));
        let all = compilers.chain([usage(1, 1, Some(1 << 20)), usage(2, 1, None)]);
        let kept = Vec::from_iter(busiest(all.collect()).iter().map(|it| it.process_id));
        assert_eq!(kept, [29, 28, 27, 26, 25, 24, 1]);
    }
}

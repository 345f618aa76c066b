//! Polls the memory use and the page faults of the system, the game and its cgroup.

mod cgroup;

use std::time::{Duration, Instant};

use orbit_capture::Level;
use orbit_process::{ProcessDir, machine, parse_stat};
use orbit_shared_mem::now_ns;
use orbit_tracepoints::{
    MemorySample, MemoryTracks, PageFaultCounts, ProcessMemorySample, SystemMemorySample,
};

use crate::polled_file::{self, PolledFile};
use crate::{Context, StartError, Stop, Worker};
use cgroup::Cgroup;

const SOURCE: &str = "memory";
const SHORTEST_PERIOD: Duration = Duration::from_millis(1);
const LONGEST_PERIOD: Duration = Duration::from_secs(24 * 3600);
/// How often to look for a move to another cgroup, or for a new limit.
const REFRESH_PERIOD: Duration = Duration::from_millis(250);

pub(crate) fn start(context: &Context) -> Result<Option<Worker>, StartError> {
    if !context.options.memory {
        return Ok(None);
    }
    let mut poller = MemoryPoller {
        meminfo: PolledFile::open(machine::path("meminfo")),
        vmstat: PolledFile::open(machine::path("vmstat")),
        ..MemoryPoller::default()
    };
    poller.find_processes(context);
    poller.find_cgroup();
    if poller.meminfo.is_none() {
        let message =
            "the system's memory is not recorded: /proc/meminfo is unreadable; mount /proc";
        context.notice(Level::Warning, SOURCE, message);
    }
    if poller.cgroup.is_none() {
        let message = "the cgroup's memory is not recorded: the game is in no readable memory \
                       cgroup; start it with `systemd-run --user --scope`";
        context.notice(Level::Info, SOURCE, message);
    }
    Worker::spawn(context, SOURCE, |context, stop| poller.run(context, stop)).map(Some)
}

/// One process of the game.
struct PolledProcess {
    pid: u32,
    /// Its `stat` and `statm`, until it is gone.
    files: Option<(PolledFile, PolledFile)>,
    last: ProcessMemorySample,
}

impl PolledProcess {
    /// `None` once it is gone.
    fn read(&mut self) -> Option<ProcessMemorySample> {
        let (stat, statm) = self.files.as_mut()?;
        let stat = parse_stat(stat.read()?)?;
        let pages = anonymous_pages(statm).or_else(|| {
            // The file is one thread's. That thread has exited, and others may not have.
            *statm = PolledFile::open(ProcessDir::new(self.pid).path("statm"))?;
            anonymous_pages(statm)
        });
        Some(ProcessMemorySample {
            anonymous: pages.unwrap_or(0) * rustix::param::page_size() as u64,
            faults: PageFaultCounts {
                minor: stat.minflt,
                major: stat.majflt,
            },
        })
    }
}

#[derive(Default)]
struct MemoryPoller {
    meminfo: Option<PolledFile>,
    vmstat: Option<PolledFile>,
    processes: Vec<PolledProcess>,
    cgroup: Option<Cgroup>,
    /// The cgroup is another than at the last sample.
    moved: bool,
}

impl MemoryPoller {
    fn run(mut self, context: &Context, stop: &Stop) {
        let period = context
            .options
            .memory_period
            .clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        let mut tracks = MemoryTracks::default();
        let (mut due, mut refreshed) = (Instant::now(), Instant::now());
        loop {
            let (time, sample) = (now_ns(), self.sample());
            if std::mem::take(&mut self.moved) {
                tracks.cgroup_changed();
            }
            tracks.write(time, &sample, &mut context.writer.lock());
            // A late reading moves the schedule, so that it is not followed by a burst of them.
            let now = Instant::now();
            due = Some(due + period)
                .filter(|&due| due > now)
                .unwrap_or(now + period);
            if stop.sleep(due - now) {
                return;
            }
            self.find_processes(context);
            if refreshed.elapsed() >= REFRESH_PERIOD {
                self.find_cgroup();
                refreshed = Instant::now();
            }
        }
    }

    fn find_processes(&mut self, context: &Context) {
        for pid in context.processes() {
            if let Err(at) = self
                .processes
                .binary_search_by_key(&pid, |process| process.pid)
            {
                let process = ProcessDir::new(pid);
                let files = PolledFile::open(process.stat_path())
                    .zip(PolledFile::open(process.path("statm")));
                self.processes.insert(
                    at,
                    PolledProcess {
                        pid,
                        files,
                        last: ProcessMemorySample::default(),
                    },
                );
            }
        }
    }

    fn find_cgroup(&mut self) {
        // A launcher may start the game in a cgroup of its own; the game is the one with the memory.
        let alive = self
            .processes
            .iter()
            .filter(|process| process.files.is_some());
        if let Some(largest) = alive.max_by_key(|process| process.last.anonymous) {
            let found = Cgroup::of(largest.pid);
            self.moved |= found
                .as_ref()
                .zip(self.cgroup.as_ref())
                .is_some_and(|(new, old)| new.folder() != old.folder());
            self.cgroup = found.or(self.cgroup.take());
        }
    }

    fn sample(&mut self) -> MemorySample {
        let faults = self
            .vmstat
            .as_mut()
            .and_then(|file| polled_file::faults(file.values(["pgfault", "pgmajfault"])));
        let system = self
            .meminfo
            .as_mut()
            .and_then(|file| system_memory(file, faults));
        let cgroup = self.cgroup.as_mut().and_then(Cgroup::read);
        MemorySample {
            system,
            process: self.sample_processes(),
            cgroup,
        }
    }

    /// The sum over the game's processes, while one lives. Those that ended keep their faults.
    fn sample_processes(&mut self) -> Option<ProcessMemorySample> {
        let mut sum = ProcessMemorySample::default();
        for process in &mut self.processes {
            match process.read() {
                Some(now) => process.last = now,
                None => (process.files, process.last.anonymous) = (None, 0),
            }
            sum.anonymous += process.last.anonymous;
            sum.faults.minor += process.last.faults.minor;
            sum.faults.major += process.last.faults.major;
        }
        self.processes
            .iter()
            .any(|process| process.files.is_some())
            .then_some(sum)
    }
}

fn system_memory(
    meminfo: &mut PolledFile,
    faults: Option<PageFaultCounts>,
) -> Option<SystemMemorySample> {
    let kib = meminfo.values(["MemTotal:", "MemFree:", "Buffers:", "Cached:"]);
    let [total, free, buffers, cached] = kib.map(|kib| Some(kib? * 1024));
    Some(SystemMemorySample {
        total: total?,
        free: free?,
        buffers_and_cached: buffers? + cached?,
        faults,
    })
}

/// The resident pages, less those backed by a file or by shared memory. `None` if the thread has
/// no address space.
fn anonymous_pages(statm: &mut PolledFile) -> Option<u64> {
    let text = statm.read()?;
    let [size, resident, shared] = [0, 1, 2].map(|index| polled_file::word(text, index));
    (size? > 0).then_some(resident?.saturating_sub(shared?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exited_thread_does_not_pass_for_an_empty_process() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut statm = PolledFile::open(file.path()).unwrap();
        for (text, pages) in [
            ("900 50 20 1 0 30 0\n", Some(30)),
            ("0 0 0 0 0 0 0\n", None),
        ] {
            std::fs::write(file.path(), text).unwrap();
            assert_eq!(anonymous_pages(&mut statm), pages);
        }
    }

    #[test]
    fn cached_is_not_swap_cached_and_a_file_may_grow() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut meminfo = PolledFile::open(file.path()).unwrap();
        for padding in [1, 50, 2000] {
            let text = "MemTotal: 100 kB\nMemFree: 10 kB\nBuffers: 2 kB\nSwapCached: 7 kB\nCached: 30 kB\n";
            std::fs::write(file.path(), text.replace(' ', &" ".repeat(padding))).unwrap();
            let memory = system_memory(&mut meminfo, None).unwrap();
            assert_eq!(
                (memory.total, memory.free, memory.buffers_and_cached),
                (102_400, 10_240, 32_768)
            );
        }
    }
}

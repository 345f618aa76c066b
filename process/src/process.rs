//! One process, by its id.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use procfs_core::process::{Io, Stat, Status};
use procfs_core::{FromRead, ProcessCGroup, ProcessCGroups};

use crate::files::{numbered_entries, parse_lines, parse_stat};
use crate::names;
use crate::thread::{ThreadDir, is_dead};

/// `/proc/PID`. The process need not exist, and a later one may get its id: see
/// [`ProcessIdentity`] and [`PinnedProcessDir`](crate::PinnedProcessDir).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessDir {
    pub pid: u32,
}

/// One process, told apart from a later one with the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProcessIdentity {
    process: ProcessDir,
    start_ticks: u64,
}

impl ProcessIdentity {
    pub fn is_running(self) -> bool {
        self.process.identity() == Some(self)
    }

    /// When it started, in clock ticks since the machine did.
    pub fn start_ticks(self) -> u64 {
        self.start_ticks
    }
}

impl ProcessDir {
    pub fn new(pid: u32) -> Self {
        Self { pid }
    }

    pub(crate) fn folder(self) -> PathBuf {
        format!("/proc/{}", self.pid).into()
    }

    /// True also for a process that has exited and that its parent has yet to wait for.
    pub fn exists(self) -> bool {
        self.folder().exists()
    }

    /// `None` once all of its threads have exited.
    pub fn identity(self) -> Option<ProcessIdentity> {
        let stat = self.stat()?;
        (!is_dead(&stat) || stat.num_threads > 1).then_some(ProcessIdentity {
            process: self,
            start_ticks: stat.starttime,
        })
    }

    pub fn is_running(self) -> bool {
        self.identity().is_some()
    }

    /// Its effective user id.
    pub fn owner(self) -> Option<u32> {
        Some(fs::metadata(self.folder()).ok()?.uid())
    }

    pub fn parent(self) -> Option<u32> {
        self.stat()?.ppid.try_into().ok()
    }

    /// The file behind [`stat`](Self::stat), for a caller that keeps it open.
    pub fn stat_path(self) -> PathBuf {
        self.folder().join("stat")
    }

    /// Times and faults are sums over all threads; the state is that of the first.
    pub fn stat(self) -> Option<Stat> {
        parse_stat(&fs::read(self.stat_path()).ok()?)
    }

    /// The time that its threads have spent on a core.
    pub fn cpu_time(self) -> Option<Duration> {
        let stat = self.stat()?;
        let tick_ns = 1_000_000_000 / rustix::param::clock_ticks_per_second();
        let ticks = stat.utime + stat.stime;
        Some(Duration::from_nanos(ticks.saturating_mul(tick_ns)))
    }

    /// The bytes that it has read from disks and written to them, with those of the children that it
    /// has waited for. It takes the right to trace the process.
    pub fn disk_bytes(self) -> Option<u64> {
        let io = Io::from_read(&*fs::read(self.folder().join("io")).ok()?).ok()?;
        Some(io.read_bytes.saturating_add(io.write_bytes))
    }

    /// That of [`live_thread`](Self::live_thread), so the process's own ids are `tgid` and `nstgid`.
    pub fn status(self) -> Option<Status> {
        self.live_thread().status()
    }

    pub fn thread(self, tid: u32) -> ThreadDir {
        ThreadDir { pid: self.pid, tid }
    }

    /// Oldest first. The first thread is listed even after it has exited.
    pub fn threads(self) -> Vec<ThreadDir> {
        let entries = numbered_entries(self.folder().join("task"));
        entries.map(|(tid, _)| self.thread(tid)).collect()
    }

    /// A thread through which the process's memory and files can be seen: the first, or if that
    /// has exited the oldest that has not. If there is none, it is the first all the same.
    pub fn live_thread(self) -> ThreadDir {
        let first = self.thread(self.pid);
        // Most processes have one thread, and the folder's link count tells so at little cost.
        let is_alone = fs::metadata(self.folder().join("task")).is_ok_and(|it| it.nlink() == 3);
        if is_alone || first.has_memory() {
            return first;
        }
        let mut threads = self.threads().into_iter();
        threads.find(|thread| thread.has_memory()).unwrap_or(first)
    }

    /// A file that all threads share, such as `maps`, `mem`, `auxv`, `exe` or `fd/3`. The path
    /// goes through a thread, which may exit, so use it at once and do not keep it.
    pub fn path(self, file: &str) -> PathBuf {
        self.live_thread().path(file)
    }

    /// The content of [`path`](Self::path).
    pub fn read(self, file: &str) -> io::Result<Vec<u8>> {
        fs::read(self.path(file))
    }

    pub fn executable(self) -> io::Result<PathBuf> {
        fs::read_link(self.path("exe"))
    }

    pub fn working_directory(self) -> io::Result<PathBuf> {
        fs::read_link(self.path("cwd"))
    }

    /// The links to its open files.
    pub fn descriptors(self) -> io::Result<impl Iterator<Item = PathBuf>> {
        let entries = fs::read_dir(self.path("fd"))?;
        Ok(entries.flatten().map(|entry| entry.path()))
    }

    /// Its command line, from the program's name on. Empty for the kernel's own threads.
    pub fn arguments(self) -> Vec<String> {
        let bytes = self.read("cmdline").unwrap_or_default();
        let mut arguments: Vec<_> = (bytes.split(|&byte| byte == 0))
            .map(|word| String::from_utf8_lossy(word).into_owned())
            .collect();
        // Programs that rewrite their command line, as Wine does, pad it with zeros.
        while arguments.pop_if(|word| word.is_empty()).is_some() {}
        arguments
    }

    /// The variables that it was started with. Later changes do not show.
    pub fn environment(self) -> io::Result<Vec<(OsString, OsString)>> {
        let text = |bytes| OsStr::from_bytes(bytes).to_owned();
        let bytes = self.read("environ")?;
        let variables = bytes.split(|&byte| byte == 0).filter_map(|entry| {
            let equals = entry.iter().position(|&byte| byte == b'=')?;
            Some((text(&entry[..equals]), text(&entry[equals + 1..])))
        });
        Ok(variables.collect())
    }

    /// Where its arguments and environment lie in its memory: at the end of the first thread's stack.
    pub fn arguments_in_memory(self) -> Option<Range<u64>> {
        let stat = self.live_thread().stat()?;
        Some(stat.arg_start?..stat.env_end?).filter(|range| !range.is_empty())
    }

    /// The kernel's name for it, which is that of its first thread, cut to 15 bytes.
    pub fn kernel_name(self) -> Option<String> {
        self.thread(self.pid).name()
    }

    /// The `.exe` of a process under Wine, which the kernel's name may cut short or lack.
    pub fn windows_name(self) -> Option<String> {
        names::from_arguments(&self.arguments()).filter(|name| names::is_exe(name))
    }

    /// The name that the kernel shows or, under Wine, that of the `.exe`.
    pub fn name(self) -> Option<String> {
        self.windows_name().or_else(|| self.kernel_name())
    }

    /// The file name that it was started as, in full; under Wine, that of the `.exe`. This suits
    /// a game better than [`name`](Self::name), since engines often rename their first thread.
    pub fn program_name(self) -> Option<String> {
        names::from_arguments(&self.arguments()).or_else(|| self.kernel_name())
    }

    pub fn is_32_bit(self) -> bool {
        let mut start = [0; 5];
        let read = File::open(self.path("exe")).and_then(|mut exe| exe.read_exact(&mut start));
        read.is_ok() && start == *b"\x7fELF\x01"
    }

    /// Whether the processor checks its return addresses against a second stack.
    pub fn has_shadow_stack(self) -> bool {
        // `procfs` does not know this line.
        let status = self.read("status").unwrap_or_default();
        (String::from_utf8_lossy(&status).lines())
            .any(|line| line.starts_with("x86_Thread_features:") && line.contains("shstk"))
    }

    /// The group that it is in, in each hierarchy of control groups.
    pub fn cgroups(self) -> Vec<ProcessCGroup> {
        let groups = self.read("cgroup").ok().and_then(|it| parse_lines(&it));
        groups.map_or_else(Vec::new, |ProcessCGroups(groups)| groups)
    }
}

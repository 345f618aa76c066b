//! One thread of a process.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use procfs_core::process::{Stat, Status};

use crate::files::{parse_stat, read_line, read_status};

/// `/proc/PID/task/TID`. The thread need not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadDir {
    pub pid: u32,
    pub tid: u32,
}

/// Where a thread that is off its core left user code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockedAt {
    /// The number of its system call. `None` if it is in none, as during a page fault.
    pub system_call: Option<u64>,
    /// Those of the system call; zeros without one.
    pub arguments: [u64; 6],
    pub sp: u64,
    pub pc: u64,
}

/// The scheduler's running totals for a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunCounters {
    /// Its time on a core. While it runs, this is brought up to date only at each tick.
    pub running_ns: u64,
    /// Its time waiting for a core. A wait is added when it ends.
    pub runnable_ns: u64,
    /// How often it has been given a core.
    pub runs: u64,
}

/// One of a thread's files that is read again and again. It stays open if descriptors are plentiful,
/// because opening it costs several times as much as reading it.
struct PolledFile {
    path: PathBuf,
    file: Option<File>,
}

impl PolledFile {
    fn open(path: PathBuf, most_descriptors: u64) -> Self {
        let file = File::open(&path).ok();
        // The kernel hands out the lowest free number, so that says how many are in use.
        let file = file.filter(|file| (file.as_raw_fd() as u64) < most_descriptors);
        Self { path, file }
    }

    /// The start of its text. `None` once the thread is gone.
    fn read<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let len = match &self.file {
            Some(file) => file.read_at(buffer, 0),
            None => File::open(&self.path).and_then(|mut file| file.read(buffer)),
        };
        Some(&buffer[..len.ok()?])
    }
}

/// Reads how much a thread has run, and its state.
pub struct ThreadPoller {
    thread: ThreadDir,
    most_descriptors: u64,
    schedstat: PolledFile,
    stat: OnceCell<PolledFile>,
}

impl ThreadPoller {
    /// It keeps files open only while our process has fewer than `most_descriptors`.
    pub fn new(thread: ThreadDir, most_descriptors: u64) -> Self {
        Self {
            thread,
            most_descriptors,
            schedstat: PolledFile::open(thread.path("schedstat"), most_descriptors),
            stat: OnceCell::new(),
        }
    }

    /// `None` once the thread is gone.
    pub fn counters(&self) -> Option<RunCounters> {
        let mut buffer = [0; 64];
        let words = str::from_utf8(self.schedstat.read(&mut buffer)?)
            .ok()?
            .split_whitespace();
        let mut numbers = words.map_while(|word| word.parse().ok());
        Some(RunCounters {
            running_ns: numbers.next()?,
            runnable_ns: numbers.next()?,
            runs: numbers.next()?,
        })
    }

    /// Its name, and the letter by which `ps` shows its state. This is several times as quick as
    /// [`ThreadDir::stat`], which parses fifty more fields.
    pub fn name_and_state(&self) -> Option<(String, char)> {
        let open = || PolledFile::open(self.thread.path("stat"), self.most_descriptors);
        let mut buffer = [0; 96];
        let line = String::from_utf8_lossy(self.stat.get_or_init(open).read(&mut buffer)?);
        let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
        Some((name.to_owned(), rest.chars().next()?))
    }
}

impl ThreadDir {
    pub fn path(self, file: &str) -> PathBuf {
        format!("/proc/{}/task/{}/{file}", self.pid, self.tid).into()
    }

    /// The kernel's name for it, of at most 15 bytes.
    pub fn name(self) -> Option<String> {
        read_line(self.path("comm"))
    }

    pub fn stat(self) -> Option<Stat> {
        parse_stat(&fs::read(self.path("stat")).ok()?)
    }

    pub fn status(self) -> Option<Status> {
        read_status(self.path("status"))
    }

    pub fn has_exited(self) -> bool {
        self.stat().is_none_or(|stat| is_dead(&stat))
    }

    /// Its id in each PID namespace, from ours inwards. Empty if it is gone.
    pub fn namespace_ids(self) -> Vec<u32> {
        let ids = self.status().and_then(|status| status.nspid);
        // A thread that is being reaped shows zeros.
        let known = ids.into_iter().flatten().filter(|&id| id > 0);
        known.map(|id| id as u32).collect()
    }

    /// `None` while it runs. This takes the right to trace the thread, but does not stop it.
    pub fn blocked_at(self) -> io::Result<Option<BlockedAt>> {
        let mut line = [0; 256];
        let len = File::open(self.path("syscall"))?.read(&mut line)?;
        Ok(str::from_utf8(&line[..len]).ok().and_then(BlockedAt::parse))
    }

    /// The kernel's function in which it is blocked.
    pub fn wait_channel(self) -> Option<String> {
        read_line(self.path("wchan")).filter(|name| name != "0")
    }

    /// False for the kernel's own threads, and from the moment that a thread begins to exit.
    pub fn has_memory(self) -> bool {
        // The first number is the size of the address space.
        let mut first = [0];
        let read = File::open(self.path("statm")).and_then(|mut file| file.read_exact(&mut first));
        read.is_ok() && first != *b"0"
    }
}

pub(crate) fn is_dead(stat: &Stat) -> bool {
    matches!(stat.state, 'Z' | 'X')
}

impl BlockedAt {
    /// Whether the call was made by 32-bit code, which numbers system calls differently.
    pub fn is_32_bit(&self) -> bool {
        self.sp.max(self.pc) <= u32::MAX.into()
    }

    /// The line is `running`, or a number, six arguments if it is not -1, and the two registers.
    fn parse(line: &str) -> Option<Self> {
        let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let mut words = line.split_whitespace();
        let (pc, sp) = (hex(words.next_back()?)?, hex(words.next_back()?)?);
        let system_call = words.next()?.parse().ok();
        let arguments = std::array::from_fn(|_| words.next().and_then(hex).unwrap_or(0));
        (sp != 0).then_some(Self {
            system_call,
            arguments,
            sp,
            pc,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_system_call_line_is_read() {
        let blocked = |system_call, arguments| {
            let (sp, pc) = (0x7ffc10, 0x7f20);
            Some(BlockedAt {
                system_call,
                arguments,
                sp,
                pc,
            })
        };
        assert_eq!(
            BlockedAt::parse("202 0x1 0x80 0x0 0x0 0x0 0xff 0x7ffc10 0x7f20\n"),
            blocked(Some(202), [1, 0x80, 0, 0, 0, 0xff])
        );
        assert_eq!(
            BlockedAt::parse("-1 0x7ffc10 0x7f20\n"),
            blocked(None, [0; 6])
        );
        assert_eq!(BlockedAt::parse("-1 0x0 0x0\n"), None);
        assert_eq!(BlockedAt::parse("running\n"), None);
    }
}

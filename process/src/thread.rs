//! One thread of a process.

use std::fs::{self, File};
use std::io::{self, Read};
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

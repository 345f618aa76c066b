//! What the arguments of a blocked system call say: its file, its timeout, and who must act.

use std::ffi::{CStr, OsStr};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use orbit_capture::Time;
use orbit_process::ThreadDir;
use orbit_shared_mem::now_ns;

use crate::sampling::game_memory::read_memory;
use crate::sampling::system_calls::SystemCall;

/// A thread or process by the id that the game has for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Awaited {
    Thread(u32),
    Child(u32),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct CallArguments {
    pub is_futex: bool,
    /// The address of a futex, or the inode of a pipe or socket.
    pub object: Option<u64>,
    pub awaited: Option<Awaited>,
    pub timeout: Option<u64>,
    pub deadline: Option<Time>,
    /// The operation, and its file.
    pub file: Option<(&'static str, PathBuf)>,
}

/// The memory of the calling thread, as that call lays it out.
struct CallMemory {
    tid: u32,
    /// The size of each half of a `timespec`.
    time_field_bytes: usize,
}

impl CallMemory {
    fn word(&self, address: u64) -> Option<u32> {
        Some(u32::from_ne_bytes(
            *read_memory(self.tid, address, 4).first_chunk()?,
        ))
    }

    /// Seconds and a fraction, in nanoseconds. `None` for a null pointer, which means no timeout.
    fn time(&self, address: u64, ns_a_unit: u64) -> Option<u64> {
        let size = self.time_field_bytes;
        let bytes = (address != 0).then(|| read_memory(self.tid, address, 2 * size))?;
        let field = |at| Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
        Some(u64::from(field(0)?) * 1_000_000_000 + u64::from(field(size)?) * ns_a_unit)
    }

    fn path(&self, address: u64) -> Option<PathBuf> {
        let text = read_memory(self.tid, address, libc::PATH_MAX as usize);
        Some(OsStr::from_bytes(CStr::from_bytes_until_nul(&text).ok()?.to_bytes()).into())
    }
}

impl CallArguments {
    pub(super) fn read(thread: ThreadDir, call: Option<SystemCall>, values: [u64; 6]) -> Self {
        let mut found = Self::default();
        let Some((name, is_32_bit)) = call.and_then(|it| Some((it.name()?, it.is_32_bit))) else {
            return found;
        };
        let memory = CallMemory {
            tid: thread.tid,
            time_field_bytes: if is_32_bit && !name.ends_with("_time64") {
                4
            } else {
                8
            },
        };
        let milliseconds = |value: u64| u64::try_from(value as i32).ok().map(|it| it * 1_000_000);
        let child = |value: u64| u32::try_from(value as i32).ok().map(Awaited::Child);
        match name.trim_end_matches("_time64") {
            "futex" => found.read_futex(&memory, values),
            "futex_waitv" => {
                let is_wall_clock = values[4] == libc::CLOCK_REALTIME as u64;
                found.deadline = (memory.time(values[3], 1)).and_then(|it| ours(it, is_wall_clock));
            }
            "poll" => found.timeout = milliseconds(values[2]),
            "epoll_wait" | "epoll_pwait" => found.timeout = milliseconds(values[3]),
            "ppoll" | "rt_sigtimedwait" => found.timeout = memory.time(values[2], 1),
            "epoll_pwait2" | "semtimedop" => found.timeout = memory.time(values[3], 1),
            "pselect6" => found.timeout = memory.time(values[4], 1),
            "select" => found.timeout = memory.time(values[4], 1000),
            "wait4" | "waitpid" => found.awaited = child(values[0]),
            "waitid" if values[0] == u64::from(libc::P_PID) => found.awaited = child(values[1]),
            name => match (operation_on_descriptor(name), operation_on_path(name)) {
                (Some(operation), _) => found.read_descriptor(thread, operation, values[0]),
                (_, Some(operation)) => found.file = Some(operation).zip(memory.path(values[1])),
                _ => {}
            },
        }
        found
    }

    fn read_futex(&mut self, memory: &CallMemory, [address, flags, expected, time, ..]: [u64; 6]) {
        /// The value of a glibc mutex for which somebody waits, and where it keeps its owner's id.
        const CONTENDED: u64 = 2;
        const OWNER_OFFSET: u64 = 8;
        const TID_MASK: u32 = 0x3fff_ffff;

        let has = |flag: libc::c_int| flags as libc::c_int & flag != 0;
        let operation = flags as libc::c_int & libc::FUTEX_CMD_MASK;
        (self.is_futex, self.object) = (true, Some(address));
        let time = memory.time(time, 1);
        match operation {
            libc::FUTEX_WAIT => self.timeout = time,
            libc::FUTEX_WAIT_BITSET => {
                self.deadline = time.and_then(|it| ours(it, has(libc::FUTEX_CLOCK_REALTIME)))
            }
            _ => {}
        }
        let owner = match operation {
            libc::FUTEX_WAIT if expected == CONTENDED => memory.word(address + OWNER_OFFSET),
            libc::FUTEX_LOCK_PI => memory.word(address).map(|word| word & TID_MASK),
            // `pthread_join` waits for the kernel to clear a word that holds the thread's id.
            _ if !has(libc::FUTEX_PRIVATE_FLAG) => Some(expected as u32),
            _ => None,
        };
        self.awaited = owner.map(Awaited::Thread);
    }

    fn read_descriptor(&mut self, thread: ThreadDir, operation: &'static str, descriptor: u64) {
        let Ok(target) = fs::read_link(thread.path(&format!("fd/{descriptor}"))) else {
            return;
        };
        // Pipes and sockets have names such as `pipe:[7]`, and are no files.
        if target.is_absolute() {
            self.file = Some((operation, target));
        } else {
            let number = target.to_str().and_then(|it| it.split(['[', ']']).nth(1));
            self.object = number.and_then(|it| it.parse().ok());
        }
    }
}

/// A deadline on the clock of the capture.
fn ours(deadline: u64, is_wall_clock: bool) -> Option<Time> {
    if !is_wall_clock {
        return Some(deadline);
    }
    let wall_now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
    (deadline.checked_add(now_ns())?).checked_sub(wall_now.as_nanos() as u64)
}

/// For the calls whose first argument is a descriptor.
fn operation_on_descriptor(call: &str) -> Option<&'static str> {
    Some(match call {
        "read" | "readv" | "pread64" | "preadv" | "preadv2" | "readahead" | "recvfrom"
        | "recvmsg" => "read",
        "write" | "writev" | "pwrite64" | "pwritev" | "pwritev2" | "sendto" | "sendmsg" => "write",
        "fsync" | "fdatasync" | "syncfs" | "sync_file_range" => "fsync",
        "ftruncate" | "fallocate" => "resize",
        "getdents64" => "list",
        _ => return None,
    })
}

/// For the calls whose second argument is a path.
fn operation_on_path(call: &str) -> Option<&'static str> {
    Some(match call {
        "openat" | "openat2" => "open",
        "newfstatat" | "statx" => "stat",
        "renameat2" => "rename",
        "unlinkat" => "delete",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(number: libc::c_long, values: [u64; 6]) -> CallArguments {
        let thread = ThreadDir {
            pid: std::process::id(),
            tid: std::process::id(),
        };
        CallArguments::read(thread, Some(SystemCall::native(number)), values)
    }

    #[test]
    fn a_futex_gives_its_owner_and_its_timeout_or_deadline() {
        let (mutex, time) = ([2_u32, 0, 4711, 1], [3_u64, 500]);
        let (mutex, time) = (mutex.as_ptr() as u64, time.as_ptr() as u64);
        let lock = read(libc::SYS_futex, [mutex, 128, 2, time, 0, 0]);
        assert_eq!(lock.awaited, Some(Awaited::Thread(4711)));
        assert_eq!(
            (lock.object, lock.timeout),
            (Some(mutex), Some(3_000_000_500))
        );

        let condition = read(libc::SYS_futex, [mutex, 128 | 9, 2, time, 0, 0]);
        assert_eq!((condition.awaited, condition.timeout), (None, None));
        assert_eq!(condition.deadline, Some(3_000_000_500));
    }

    #[test]
    fn a_wait_without_end_has_no_timeout() {
        let forever = u64::from(u32::MAX);
        let timeout =
            |milliseconds| read(libc::SYS_epoll_pwait, [0, 0, 0, milliseconds, 0, 0]).timeout;
        assert_eq!([timeout(forever), timeout(7)], [None, Some(7_000_000)]);
        assert_eq!(read(libc::SYS_ppoll, [0; 6]).timeout, None);
    }
}

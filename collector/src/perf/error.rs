//! Why the kernel refused, and what the user can do about it.

use std::io;

use orbit_process::machine;

use super::{PerfEvent, PerfTarget};

#[derive(Debug, thiserror::Error)]
pub(crate) enum PerfError {
    #[error("perf events are turned off for ordinary users (kernel.perf_event_paranoid is {0})")]
    Paranoid(i32),
    #[error("a seccomp filter, such as a container's, forbids perf events")]
    Filtered,
    #[error("a security policy (SELinux, AppArmor or a sandbox) denies perf events")]
    Denied,
    #[error("this kernel has no perf events, or a sandbox hides them")]
    Absent,
    #[error("this kernel does not have the perf event that is needed")]
    NoSuchEvent,
    #[error("events in the kernel or in other users' processes take root or CAP_PERFMON")]
    NeedsPrivilege,
    #[error("process {0} belongs to another user, has a file capability or has forbidden tracing")]
    NotOurs(u32),
    #[error("process {0} has exited")]
    Gone(u32),
    #[error("the limit on locked memory leaves no room for the kernel's buffers")]
    LockedMemory,
    #[error("the limit on open files leaves no room for perf events")]
    OpenFiles,
    #[error("the kernel refused a perf event: {0}")]
    Other(#[from] io::Error),
}

const MORE_LOCKED_MEMORY: &str = "raise the limit on locked memory (`ulimit -l`), \
     or run `sudo sysctl kernel.perf_event_mlock_kb=8196`";
const MORE_FILES: &str = "raise the limit on open files (`ulimit -n`)";
const AS_ROOT: &str = "collect as root (--sudo)";

impl PerfError {
    pub(crate) fn remedy(&self) -> &'static str {
        match self {
            Self::Paranoid(_) => "run `sudo sysctl kernel.perf_event_paranoid=2`",
            Self::Filtered => {
                "allow the perf_event_open system call (for Docker, `--cap-add PERFMON`), \
                 or record from outside the container"
            }
            Self::Denied => "allow perf events in the policy, or collect as root (--sudo)",
            Self::Absent => "use a kernel built with CONFIG_PERF_EVENTS, outside any sandbox",
            Self::NoSuchEvent | Self::Other(_) => "use your distribution's kernel, 4.17 or newer",
            Self::NeedsPrivilege | Self::NotOurs(_) => AS_ROOT,
            Self::Gone(_) => "start the program with `orbit record -- COMMAND`",
            Self::LockedMemory => MORE_LOCKED_MEMORY,
            Self::OpenFiles => MORE_FILES,
        }
    }

    /// Explains a refusal of the most modest event there is, on our own process.
    pub(super) fn of_any_event(error: io::Error) -> Self {
        let paranoia = machine::sysctl("kernel.perf_event_paranoid");
        Self::explain(error, paranoia.unwrap_or(2))
    }

    fn explain(error: io::Error, paranoia: i32) -> Self {
        match error.raw_os_error() {
            Some(libc::EACCES) if paranoia > 2 => Self::Paranoid(paranoia),
            Some(libc::EACCES) => Self::Denied,
            Some(libc::EPERM) => Self::Filtered,
            Some(libc::ENOSYS) => Self::Absent,
            Some(libc::ENOENT | libc::EOPNOTSUPP) => Self::NoSuchEvent,
            Some(libc::EMFILE | libc::ENFILE) => Self::OpenFiles,
            _ => Self::Other(error),
        }
    }

    /// Explains a refusal of `event`, where perf events as such are known to be allowed.
    pub(super) fn of_event(error: io::Error, event: &PerfEvent, target: PerfTarget) -> Self {
        match (error.raw_os_error(), target) {
            (
                Some(libc::EACCES | libc::EPERM),
                PerfTarget::Held(pid) | PerfTarget::Running(pid),
            ) if !event.in_kernel => Self::NotOurs(pid),
            (Some(libc::EACCES | libc::EPERM), _) => Self::NeedsPrivilege,
            (Some(libc::ESRCH), PerfTarget::Held(pid) | PerfTarget::Running(pid)) => {
                Self::Gone(pid)
            }
            _ if error.kind() == io::ErrorKind::NotFound => Self::NoSuchEvent,
            _ => Self::explain(error, 2),
        }
    }
}

/// A way in which an open session has less than was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Shortfall {
    #[error(
        "the limit on locked memory shrank the kernel's buffers from {} to {} KiB a core, \
         so events may be lost",
        wanted / 1024,
        got / 1024
    )]
    SmallBuffers { wanted: usize, got: usize },
    #[error("the limit on open files left {0} threads out")]
    OutOfFiles(usize),
    #[error("{0} threads of child processes were left out, as they may not be traced")]
    NotPermitted(usize),
}

impl Shortfall {
    pub(crate) fn remedy(&self) -> &'static str {
        match self {
            Self::SmallBuffers { .. } => MORE_LOCKED_MEMORY,
            Self::OutOfFiles(_) => MORE_FILES,
            Self::NotPermitted(_) => AS_ROOT,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_has_its_own_remedy() {
        let remedy =
            |errno, level| PerfError::explain(io::Error::from_raw_os_error(errno), level).remedy();
        assert!(remedy(libc::EACCES, 3).contains("perf_event_paranoid=2"));
        assert!(remedy(libc::EACCES, 2).contains("policy"));
        assert!(remedy(libc::EPERM, 3).contains("container"));
        assert!(remedy(libc::ENOENT, 3).contains("kernel"));
        assert!(remedy(libc::EMFILE, 2).contains("ulimit -n"));
    }
}

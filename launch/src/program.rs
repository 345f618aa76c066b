//! A program that was launched, on this machine or by a service.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};

use orbit_process::{ProcessDir, other_processes};
use rustix::process::{Pid, PidfdFlags, Signal};

/// Where the end of a program is reported, once.
#[derive(Clone, Default)]
pub struct ExitReport(Arc<OnceLock<Option<ExitStatus>>>);

impl ExitReport {
    /// With its status as `waitpid` gives it, or `None` if that will never be known.
    pub fn report(&self, status: Option<i32>) {
        let _ = self.0.set(status.map(ExitStatus::from_raw));
    }
}

/// Who gets a signal for a launched program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalScope {
    Program,
    /// Also what it has started in its process group, such as the game behind a wrapper script. Those
    /// get it even if the program itself has exited.
    WithChildren,
    /// As [`Self::WithChildren`], for a Ctrl-C on our terminal. Our own child has had that already.
    FromTerminal,
}

#[derive(Clone)]
pub struct LaunchedProgram {
    pid: u32,
    exit: ExitReport,
    signal: Arc<dyn Fn(i32, SignalScope) + Send + Sync>,
}

impl LaunchedProgram {
    /// Our own child. Its descendants have the variables `marks`.
    pub(crate) fn here(pid: u32, exit: ExitReport, marks: Vec<(OsString, OsString)>) -> Self {
        let (handle, group) = (handle_of(pid), group_of(pid));
        let status = exit.clone();
        let signal = move |number, scope| {
            let children = match scope {
                SignalScope::Program => Vec::new(),
                SignalScope::WithChildren => marked_processes(group, &marks),
                SignalScope::FromTerminal => return,
            };
            if status.0.get().is_none() {
                send(number, pid, handle.as_ref());
            }
            for child in children.into_iter().filter(|child| *child != pid) {
                send(number, child, None);
            }
        };
        Self::new(pid, exit, signal)
    }

    /// One that `signal` reaches, such as through a service.
    pub fn new(
        pid: u32,
        exit: ExitReport,
        signal: impl Fn(i32, SignalScope) + Send + Sync + 'static,
    ) -> Self {
        Self {
            pid,
            exit,
            signal: Arc::new(signal),
        }
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Also true once the service that launched it is out of reach.
    pub fn has_exited(&self) -> bool {
        self.exit.0.get().is_some()
    }

    /// `None` while it runs.
    pub fn status(&self) -> Option<ExitStatus> {
        *self.exit.0.get()?
    }

    pub fn signal(&self, number: i32, scope: SignalScope) {
        (self.signal)(number, scope);
    }
}

/// A process may exit at any moment, which is as good as the signal, so failures are ignored.
fn send(number: i32, pid: u32, handle: Option<&OwnedFd>) {
    let _ = match (
        Signal::from_named_raw(number),
        handle,
        Pid::from_raw(pid as i32),
    ) {
        (Some(signal), Some(handle), _) => rustix::process::pidfd_send_signal(handle, signal),
        (Some(signal), None, Some(pid)) => rustix::process::kill_process(pid, signal),
        _ => Ok(()),
    };
}

fn group_of(pid: u32) -> Option<libc::pid_t> {
    // SAFETY: it takes no pointer. (rustix's own panics for a kernel thread, whose group is 0.)
    Some(unsafe { libc::getpgid(pid as libc::pid_t) }).filter(|group| *group >= 0)
}

/// The members of a process group that have all the variables `marks`. The group cannot be signalled as
/// a whole, because a program that we launch shares it with us and with the script that started us.
fn marked_processes(group: Option<libc::pid_t>, marks: &[(OsString, OsString)]) -> Vec<u32> {
    let is_marked = |process: &ProcessDir| {
        let environment = process.environment().unwrap_or_default();
        !marks.is_empty() && marks.iter().all(|mark| environment.contains(mark))
    };
    let members = other_processes().filter(|process| group_of(process.pid) == group);
    members
        .filter(is_marked)
        .map(|process| process.pid)
        .collect()
}

pub(crate) fn handle_of(pid: u32) -> Option<OwnedFd> {
    rustix::process::pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()
}

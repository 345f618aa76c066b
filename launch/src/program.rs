//! A program that was launched, on this machine or by a service.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};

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

#[derive(Clone)]
pub struct LaunchedProgram {
    pid: u32,
    exit: ExitReport,
    /// Takes the signal, and whether it stands for a key on the terminal.
    signal: Arc<dyn Fn(i32, bool) + Send + Sync>,
}

impl LaunchedProgram {
    pub(crate) fn here(pid: u32, exit: ExitReport) -> Self {
        let handle = handle_of(pid);
        let signal = move |number, is_from_terminal: bool| {
            // It may exit at any moment, which is as good as the signal.
            let _ = match (
                Signal::from_named_raw(number).filter(|_| !is_from_terminal),
                &handle,
                Pid::from_raw(pid as i32),
            ) {
                (Some(signal), Some(handle), _) => {
                    rustix::process::pidfd_send_signal(handle, signal)
                }
                (Some(signal), None, Some(pid)) => rustix::process::kill_process(pid, signal),
                _ => Ok(()),
            };
        };
        Self::new(pid, exit, signal)
    }

    pub fn new(
        pid: u32,
        exit: ExitReport,
        signal: impl Fn(i32, bool) + Send + Sync + 'static,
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

    /// Gives it and its children a Ctrl-C from our terminal. Our own child has had that already.
    pub fn pass_on_ctrl_c(&self) {
        (self.signal)(libc::SIGINT, true);
    }

    /// Also true once the service that launched it is out of reach.
    pub fn has_exited(&self) -> bool {
        self.exit.0.get().is_some()
    }

    /// `None` while it runs.
    pub fn status(&self) -> Option<ExitStatus> {
        *self.exit.0.get()?
    }

    /// Does nothing once it has exited.
    pub fn signal(&self, number: i32) {
        if !self.has_exited() {
            (self.signal)(number, false);
        }
    }
}

pub(crate) fn handle_of(pid: u32) -> Option<OwnedFd> {
    rustix::process::pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()
}

//! A program that was launched, on this machine or by a service.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};

use rustix::process::{Pid, PidfdFlags, Signal};

/// Where the end of a program is reported, once.
#[derive(Clone, Default)]
pub(crate) struct Exit(Arc<OnceLock<Option<ExitStatus>>>);

impl Exit {
    /// With its status as `waitpid` gives it, or `None` if that will never be known.
    pub(crate) fn report(&self, status: Option<i32>) {
        let _ = self.0.set(status.map(ExitStatus::from_raw));
    }
}

#[derive(Clone)]
pub struct Program {
    pid: u32,
    exit: Exit,
    signal: Arc<dyn Fn(i32) + Send + Sync>,
    is_here: bool,
}

impl Program {
    pub(crate) fn here(pid: u32, exit: Exit) -> Self {
        let handle = handle_of(pid);
        let signal = move |number| {
            // It may exit at any moment, which is as good as the signal.
            let _ = match (
                Signal::from_named_raw(number),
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
        Self {
            is_here: true,
            ..Self::elsewhere(pid, exit, signal)
        }
    }

    pub(crate) fn elsewhere(
        pid: u32,
        exit: Exit,
        signal: impl Fn(i32) + Send + Sync + 'static,
    ) -> Self {
        Self {
            pid,
            exit,
            signal: Arc::new(signal),
            is_here: false,
        }
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Whether it is our own child, which a Ctrl-C on our terminal reaches by itself.
    pub fn shares_our_terminal(&self) -> bool {
        self.is_here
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
            (self.signal)(number);
        }
    }
}

pub(crate) fn handle_of(pid: u32) -> Option<OwnedFd> {
    rustix::process::pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()
}

//! The signals that end a recording cleanly, and the one that saves a flight recorder's window.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use orbit_launch::Inheritance;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};
use signal_hook::flag;

/// How often a loop that waits looks for a signal.
pub(super) const POLL: Duration = Duration::from_millis(50);

pub(super) struct CaughtSignals {
    last: Arc<AtomicUsize>,
    save: Arc<AtomicBool>,
}

impl CaughtSignals {
    pub(super) fn catch() -> io::Result<Self> {
        let last = Arc::new(AtomicUsize::new(0));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            // Under `nohup`, SIGHUP is meant to stay ignored. A script's background job ignores SIGINT
            // too, but only to spare it a Ctrl-C: `kill -INT` is a usual way to stop a recording.
            if signal != SIGHUP || !Inheritance::ours().ignores(signal) {
                flag::register_usize(signal, last.clone(), signal as usize)?;
            }
        }
        // Caught, a file size limit is an error from `write` instead of the end of the process.
        flag::register(SIGXFSZ, Arc::new(AtomicBool::new(false)))?;
        let save = Arc::new(AtomicBool::new(false));
        flag::register(SIGUSR1, save.clone())?;
        Ok(Self { last, save })
    }

    /// Whether SIGUSR1 came since the last call.
    pub(super) fn wants_save(&self) -> bool {
        self.save.swap(false, Ordering::Relaxed)
    }

    /// Whether [`Self::take`] has one.
    pub(super) fn is_pending(&self) -> bool {
        self.last.load(Ordering::Relaxed) != 0
    }

    /// The ending signal that came since the last call.
    pub(super) fn take(&self) -> Option<i32> {
        Some(self.last.swap(0, Ordering::Relaxed) as i32).filter(|signal| *signal != 0)
    }
}

/// Whether a signal is likely to be a Ctrl-C, which the terminal sent to the game as well.
pub(super) fn came_from_terminal(signal: i32) -> bool {
    let in_foreground =
        |terminal| rustix::termios::tcgetpgrp(terminal) == Ok(rustix::process::getpgrp());
    signal == SIGINT && std::fs::File::open("/dev/tty").is_ok_and(in_foreground)
}

//! What becomes of a program that `orbit record` has launched, once the recording is over.
//!
//! Orbit stands where the game would have stood. A launcher such as Steam takes Orbit's exit for the
//! game's, so Orbit stays for as long as the game does, and a signal that ends Orbit is passed on.

use std::os::unix::process::ExitStatusExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use orbit_launch::{LaunchedProgram, SignalScope};

use super::args::RecordArgs;
use super::signals::{CaughtSignals, POLL, came_from_terminal};
use crate::text::say;

/// How long a program gets to exit after a signal. It is never killed, since it may be saving.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct ProgramSupervisor<'a> {
    program: LaunchedProgram,
    args: &'a RecordArgs,
    signals: &'a CaughtSignals,
    /// The signals that it has had from us or with us, or is about to. Dying of one is not a failure.
    requests: Vec<i32>,
}

impl<'a> ProgramSupervisor<'a> {
    pub(super) fn new(
        program: LaunchedProgram,
        args: &'a RecordArgs,
        signals: &'a CaughtSignals,
    ) -> Self {
        let requests = Vec::new();
        Self {
            program,
            args,
            signals,
            requests,
        }
    }

    /// Takes note of a signal that Orbit got. A Ctrl-C reaches the program at once, as it would have
    /// without Orbit. Any other is passed on when the capture is saved.
    pub(super) fn note_signal(&mut self, signal: i32) {
        self.requests.push(signal);
        if came_from_terminal(signal) && !self.args.leave_running {
            self.program.signal(signal, SignalScope::FromTerminal);
        }
    }

    /// Ends the program if a signal or `--quit` calls for that, and gives it some time to exit.
    pub(super) fn end_if_asked(&mut self) {
        if self.args.leave_running {
            return;
        }
        if let Some(&signal) = self.requests.last() {
            if !came_from_terminal(signal) {
                self.program.signal(signal, SignalScope::Program);
            }
            self.wait_briefly();
        }
        if self.args.quit {
            if !self.program.has_exited() {
                let pid = self.program.pid();
                say(format_args!(
                    "ending the program (process {pid}) with SIGTERM, as --quit asks"
                ));
            }
            self.requests.push(libc::SIGTERM);
            self.program
                .signal(libc::SIGTERM, SignalScope::WithChildren);
            self.wait_briefly();
        }
    }

    fn wait_briefly(&self) {
        let asked = Instant::now();
        while !self.program.has_exited() && asked.elapsed() < PATIENCE {
            sleep(POLL);
        }
    }

    /// Waits for a program that is to run on, and returns the status that a shell would give for it.
    /// There is none if it is still running, out of reach, or ended as it was asked to.
    pub(super) fn wait(mut self) -> Option<u8> {
        if self.is_awaited() {
            say(
                "the program runs on, and Orbit waits for it; Ctrl-C ends it, as --quit would have",
            );
        }
        while self.is_awaited() {
            if let Some(signal) = self.signals.take() {
                self.note_signal(signal);
                self.end_if_asked();
            }
            sleep(POLL);
        }
        let pid = self.program.pid();
        if !self.program.has_exited() {
            say(format_args!(
                "the program is still running, as process {pid}"
            ));
        }
        if self.program.has_exited() && self.program.status().is_none() {
            say(format_args!(
                "the program's status is unknown; it may still be running, as process {pid}"
            ));
        }
        let status = self.program.status()?;
        let code = status
            .code()
            .or(status.signal().map(|signal| 128 + signal))?;
        let was_requested = self.requests.iter().any(|signal| code == 128 + signal);
        (!was_requested).then_some(code as u8)
    }

    fn is_awaited(&self) -> bool {
        !self.program.has_exited() && self.requests.is_empty() && !self.args.leave_running
    }
}

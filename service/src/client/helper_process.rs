//! Runs `ssh`, `sudo` or `pkexec` for a connection. Each is given a command that ends when its
//! standard input does, so none outlives a client that is killed.

use std::io::{self, Read, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use orbit_user::{Error, Result, spawn};

use super::prompter::Prompter;
use crate::link::{READY, Token};

/// What `sudo` is told to print when it wants a password.
pub(super) const SUDO_PROMPT: &str = "orbit-sudo-prompt:";
/// The arguments of `orbit` that make a service for one client.
pub(super) const SERVE: [&str; 4] = ["serve", "--port", "0", "--supervised"];
const POLL: Duration = Duration::from_millis(30);
/// How long a helper gets to exit once its input is closed. A service removes its hooks first.
const PATIENCE: Duration = Duration::from_secs(35);
/// How much of a helper's output is kept for an error message.
const MOST_KEPT: usize = 64 << 10;

pub(super) struct HelperProcess {
    child: Child,
    pub(super) input: Option<ChildStdin>,
    /// Both of its output streams.
    output: Receiver<Vec<u8>>,
    printed: String,
    is_ready: bool,
}

/// Why the line that was waited for did not come.
pub(super) enum HelperFailure {
    Cancelled,
    /// The helper exited, with this status and output.
    Exited(Option<ExitStatus>, String),
}

impl HelperFailure {
    /// The error "cannot `what`". `remedy` chooses its advice by the helper's output.
    pub(super) fn explain(self, what: &str, remedy: impl FnOnce(&str) -> &'static str) -> Error {
        let Self::Exited(status, printed) = self else {
            return Error::new(format!("cannot {what}: it was cancelled"));
        };
        let mut lines = Vec::from_iter(
            printed
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty()),
        );
        lines.dedup();
        let cause = match &lines[lines.len().saturating_sub(4)..] {
            [] => status.map_or("it failed".into(), |status| {
                format!("it ended with {status}")
            }),
            last => last.join(" ").trim_end_matches('.').to_owned(),
        };
        Error::new(format!("cannot {what}: {cause}; {}", remedy(&printed)))
    }
}

impl HelperProcess {
    pub(super) fn start(mut command: Command) -> io::Result<Self> {
        let (mut reader, writer) = io::pipe()?;
        command
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let (started, child) = crossbeam_channel::bounded(1);
        let (printed, output) = crossbeam_channel::bounded(64);
        // The helper is forked on this long-lived thread, because its parent-death signal comes
        // when the thread that forked it ends.
        let reading = spawn("orbit helper", move || {
            let _ = started.send(command.spawn());
            drop(command);
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                // Once the helper is ready, nobody reads the channel, and later output is dropped.
                let _ = printed.send_timeout(buffer[..count].to_vec(), POLL);
            }
        });
        reading.map_err(io::Error::other)?;
        let mut child = child.recv().map_err(io::Error::other)??;
        Ok(Self {
            input: child.stdin.take(),
            child,
            output,
            printed: String::new(),
            is_ready: false,
        })
    }

    /// Waits for a line that has `marker`, and returns the rest of it. A login may print anything
    /// before. `meanwhile` runs often, and cancels by returning false.
    pub(super) fn wait_for(
        &mut self,
        marker: &str,
        mut meanwhile: impl FnMut(&mut Self) -> bool,
    ) -> Result<String, HelperFailure> {
        let mut has_exited = false;
        loop {
            let found = self
                .printed
                .split_once(marker)
                .and_then(|(_, rest)| rest.split_once('\n'));
            if let Some((line, _)) = found {
                self.is_ready = true;
                return Ok(line.trim().to_owned());
            } else if !meanwhile(self) {
                return Err(HelperFailure::Cancelled);
            }
            match self.output.recv_timeout(POLL) {
                Ok(bytes) => self.printed += &String::from_utf8_lossy(&bytes),
                // A child of the helper may hold the pipe open, so the end of the output cannot be
                // relied on.
                Err(RecvTimeoutError::Timeout) if !has_exited => {
                    has_exited = !matches!(self.child.try_wait(), Ok(None))
                }
                Err(_) => {
                    self.input = None;
                    return Err(HelperFailure::Exited(
                        self.child.wait().ok(),
                        std::mem::take(&mut self.printed),
                    ));
                }
            }
            let excess = self.printed.len().saturating_sub(MOST_KEPT);
            self.printed
                .drain(..self.printed.ceil_char_boundary(excess));
        }
    }

    /// Waits for `orbit serve --supervised` to name its port and token, and meanwhile gives `sudo` the
    /// password of `whom`.
    pub(super) fn wait_for_service(
        &mut self,
        whom: &str,
        prompter: &dyn Prompter,
    ) -> Result<(u16, Token), HelperFailure> {
        let mut preface = "";
        let line = self.wait_for(READY, |this| {
            if this.printed.contains(SUDO_PROMPT) {
                this.printed.clear();
                let question = format!("{preface}Password of {whom}, for sudo:");
                let Some(password) = prompter.ask(&question, true) else {
                    return false;
                };
                preface = "That password was wrong. ";
                // If it has exited, its output says why.
                let _ = this
                    .input
                    .as_mut()
                    .map(|input| input.write_all(format!("{password}\n").as_bytes()));
            }
            !prompter.has_cancelled()
        })?;
        let parsed = line
            .split_once(' ')
            .and_then(|(port, token)| port.parse().ok().zip(Token::parse(token.as_bytes())));
        parsed.ok_or(HelperFailure::Exited(
            None,
            "the service named no port and token".into(),
        ))
    }
}

impl Drop for HelperProcess {
    fn drop(&mut self) {
        self.input = None;
        let asked = Instant::now();
        while self.is_ready
            && asked.elapsed() < PATIENCE
            && matches!(self.child.try_wait(), Ok(None))
        {
            std::thread::sleep(POLL / 3);
        }
        // One that has become root cannot be killed, and must not be waited for.
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}

//! The output, the errors and the end of a program that the service launches.
//!
//! The program must never wait for the link, nor die of a pipe that nobody reads. So a thread empties
//! its pipes into memory, and a small process stands by to empty them once the service no longer does.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use orbit_launch::LaunchedProgram;
use orbit_user::{Error, Result, User, as_caller, spawn};
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::link::{LinkFrameKind, LinkOutbox, ServiceReply, Spool};

/// Of each stream, each time that it is forwarded.
const PIECE: usize = 256 << 10;
/// It carries the program over a service that is stopped for a while.
const PIPE_BYTES: usize = 1 << 20;

struct OutputStream {
    kind: LinkFrameKind,
    pipe: Arc<PipeReader>,
    waiting: Spool,
}

impl OutputStream {
    /// Takes what is in the pipe, without waiting.
    fn fill(&mut self) {
        let mut bytes = vec![0; rustix::io::ioctl_fionread(&*self.pipe).unwrap_or(0) as usize];
        if (&*self.pipe).read_exact(&mut bytes).is_ok() {
            self.waiting.push(&bytes);
        }
    }
}

type OutputStreams = Mutex<[OutputStream; 2]>;

fn lock(both: &OutputStreams) -> MutexGuard<'_, [OutputStream; 2]> {
    both.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct ProgramOutput {
    both: Arc<OutputStreams>,
    has_reported_exit: bool,
}

/// Starts the process that takes over when the returned pipe closes, as it does if we die.
fn stand_by([output, errors]: &[Arc<PipeReader>; 2]) -> io::Result<Option<ChildStdin>> {
    let mut shell = Command::new("/bin/sh");
    shell.args([
        "-c",
        "read -r _; cat <&1 >/dev/null 2>&1 & exec cat <&2 >/dev/null 2>&1",
        "orbit-standby",
    ]);
    shell
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .current_dir("/")
        .process_group(0);
    if let Some(user) = User::caller() {
        shell.uid(user.uid).gid(user.gid);
    }
    let mut child = shell
        .stdin(Stdio::piped())
        .stdout(output.try_clone()?)
        .stderr(errors.try_clone()?)
        .spawn()?;
    let gate = child.stdin.take();
    spawn("orbit standby", move || child.wait()).map_err(io::Error::other)?;
    Ok(gate)
}

fn keep_empty(pipes: &[Arc<PipeReader>; 2], both: &Weak<OutputStreams>) {
    const PERIOD: Timespec = Timespec {
        tv_sec: 0,
        tv_nsec: 100_000_000,
    };
    let mut open = Vec::from_iter(pipes.iter().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
    while let Some(both) = both.upgrade().filter(|_| !open.is_empty()) {
        lock(&both).iter_mut().for_each(OutputStream::fill);
        drop(both);
        let _ = rustix::event::poll(&mut open, Some(&PERIOD));
        open.retain(|pipe| pipe.revents() != PollFlags::HUP);
    }
}

impl ProgramOutput {
    /// Returns the program's ends of them too.
    pub(super) fn new() -> Result<(Self, [PipeWriter; 2])> {
        let failed = |error| Error::failed("make pipes for the game's output", &error);
        // They must be the user's, or `> /dev/stderr` would be denied.
        let ((output, its_output), (errors, its_errors)) =
            as_caller(|| Ok((io::pipe()?, io::pipe()?))).map_err(failed)?;
        let pipes = [output, errors].map(Arc::new);
        let gate = stand_by(&pipes).map_err(failed)?;
        let stream = |kind, pipe: &Arc<PipeReader>| {
            let _ = rustix::pipe::fcntl_setpipe_size(pipe, PIPE_BYTES);
            let (pipe, waiting) = (pipe.clone(), Spool::default());
            OutputStream {
                kind,
                pipe,
                waiting,
            }
        };
        let both = Arc::new(Mutex::new([
            stream(LinkFrameKind::Stdout, &pipes[0]),
            stream(LinkFrameKind::Stderr, &pipes[1]),
        ]));
        let watched = Arc::downgrade(&both);
        spawn("orbit streams", move || {
            keep_empty(&pipes, &watched);
            drop(gate);
        })?;
        let streams = Self {
            both,
            has_reported_exit: false,
        };
        Ok((streams, [its_output, its_errors]))
    }

    /// Sends some of what waits.
    pub(super) fn forward(&self, outbox: &LinkOutbox) {
        for stream in lock(&self.both).iter_mut() {
            let bytes = stream.waiting.take(PIECE);
            if !bytes.is_empty() {
                outbox.send_bytes(stream.kind, &bytes);
            }
        }
    }

    /// Sends all that has been written so far, as fast as the link takes it, and then the program's end
    /// if it has come. True until that is sent.
    pub(super) fn flush(&mut self, program: &LaunchedProgram, outbox: &LinkOutbox) -> bool {
        let has_exited = program.has_exited();
        let pieces = lock(&self.both).each_mut().map(|stream| {
            stream.fill();
            stream.waiting.len().div_ceil(PIECE)
        });
        for _ in (0..pieces[0].max(pieces[1])).take_while(|_| outbox.wait_for_room()) {
            self.forward(outbox);
        }
        if has_exited && !std::mem::replace(&mut self.has_reported_exit, true) {
            let status = program.status().map(ExitStatusExt::into_raw);
            outbox.send(&ServiceReply::Exited { status });
        }
        !has_exited
    }
}

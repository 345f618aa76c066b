//! The output, the errors and the end of a program that the service launches.
//!
//! The program must never wait for the link, nor die of a pipe that nobody reads. So a thread empties
//! its pipes into memory, and a small process stands by to empty them once the service no longer does.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::{Arc, Weak};

use orbit_launch::LaunchedProgram;
use orbit_user::{Error, Result, User, as_caller, spawn};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::link::{LinkFrameKind, LinkOutbox, OutputSpool, ServiceReply};

/// The most bytes of each stream that one call of `forward` sends.
const PIECE: usize = 256 << 10;
/// The size of each pipe. A large one lets the program go on writing while the service is suspended
/// or starved for a while.
const PIPE_BYTES: usize = 1 << 20;

struct OutputStream {
    kind: LinkFrameKind,
    pipe: Arc<PipeReader>,
    waiting: OutputSpool,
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

pub(super) struct ProgramOutput {
    streams: Arc<OutputStreams>,
    has_reported_exit: bool,
}

/// Starts a shell that waits until the returned pipe closes, as it does when the recording is over
/// or the service dies, and from then on reads and discards the program's output.
fn start_standby_reader([output, errors]: &[Arc<PipeReader>; 2]) -> io::Result<Option<ChildStdin>> {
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

fn keep_empty(pipes: &[Arc<PipeReader>; 2], streams: &Weak<OutputStreams>) {
    const PERIOD: Timespec = Timespec {
        tv_sec: 0,
        tv_nsec: 100_000_000,
    };
    let mut open = Vec::from_iter(pipes.iter().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
    while let Some(streams) = streams.upgrade().filter(|_| !open.is_empty()) {
        streams.lock().iter_mut().for_each(OutputStream::fill);
        drop(streams);
        let _ = rustix::event::poll(&mut open, Some(&PERIOD));
        open.retain(|pipe| pipe.revents() != PollFlags::HUP);
    }
}

impl ProgramOutput {
    /// Also returns the write ends, which become the program's standard output and error.
    pub(super) fn new() -> Result<(Self, [PipeWriter; 2])> {
        let failed = |error| Error::failed("make pipes for the game's output", &error);
        // The pipes must belong to the user, or a script's `> /dev/stderr`, which opens the pipe
        // again, would be denied.
        let ((output, its_output), (errors, its_errors)) =
            as_caller(|| Ok((io::pipe()?, io::pipe()?))).map_err(failed)?;
        let pipes = [output, errors].map(Arc::new);
        let gate = start_standby_reader(&pipes).map_err(failed)?;
        let stream = |kind, pipe: &Arc<PipeReader>| {
            let _ = rustix::pipe::fcntl_setpipe_size(pipe, PIPE_BYTES);
            let (pipe, waiting) = (pipe.clone(), OutputSpool::default());
            OutputStream {
                kind,
                pipe,
                waiting,
            }
        };
        let streams = Arc::new(Mutex::new([
            stream(LinkFrameKind::Stdout, &pipes[0]),
            stream(LinkFrameKind::Stderr, &pipes[1]),
        ]));
        let watched = Arc::downgrade(&streams);
        spawn("orbit streams", move || {
            keep_empty(&pipes, &watched);
            drop(gate);
        })?;
        let streams = Self {
            streams,
            has_reported_exit: false,
        };
        Ok((streams, [its_output, its_errors]))
    }

    /// Sends up to [`PIECE`] bytes of each stream.
    pub(super) fn forward(&self, outbox: &LinkOutbox) {
        for stream in self.streams.lock().iter_mut() {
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
        let pieces = self.streams.lock().each_mut().map(|stream| {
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

//! Passes the output of a program that a service launched on to our own, and then its end.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossbeam_channel::Sender;

use crate::Result;
use crate::error::spawn;
use crate::link::{Kind, Spool};
use crate::program::Exit;

/// How long the end of a recording waits for whoever reads our output.
const PATIENCE: Duration = Duration::from_secs(5);

/// Each comes after the output before it.
enum Cue {
    Output,
    Exited(Option<i32>),
    /// It is dropped in its turn.
    Flush(#[expect(dead_code)] Sender<()>),
}

type Waiting = Mutex<[Spool; 2]>;

fn lock(waiting: &Waiting) -> MutexGuard<'_, [Spool; 2]> {
    waiting.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A thread does the writing, so that a slow reader cannot hold up the capture. If this is dropped
/// before the program's end, that will never be known.
pub(super) struct Relay {
    waiting: Arc<Waiting>,
    cues: Sender<Cue>,
}

impl Relay {
    pub(super) fn start(exit: Exit) -> Result<Self> {
        let (waiting, (cues, cued)) = (Arc::<Waiting>::default(), crossbeam_channel::unbounded());
        let ours = waiting.clone();
        spawn("orbit output", move || {
            for cue in cued {
                let next = || lock(&ours).each_mut().map(|spool| spool.take(64 << 10));
                for [output, errors] in std::iter::repeat_with(next)
                    .take_while(|both| both.iter().any(|it| !it.is_empty()))
                {
                    // Nobody has to be reading.
                    let _ = io::stdout()
                        .write_all(&output)
                        .and_then(|()| io::stdout().flush());
                    let _ = io::stderr().write_all(&errors);
                }
                if let Cue::Exited(status) = cue {
                    exit.report(status);
                }
            }
            exit.report(None);
        })?;
        Ok(Self { waiting, cues })
    }

    pub(super) fn write(&self, kind: Kind, bytes: &[u8]) {
        lock(&self.waiting)[usize::from(kind == Kind::Stderr)].push(bytes);
        if self.cues.is_empty() {
            let _ = self.cues.send(Cue::Output);
        }
    }

    pub(super) fn exited(&self, status: Option<i32>) {
        let _ = self.cues.send(Cue::Exited(status));
    }

    pub(super) fn flush(&self) {
        let (turn, done) = crossbeam_channel::bounded(0);
        let _ = self.cues.send(Cue::Flush(turn));
        let _ = done.recv_timeout(PATIENCE);
    }
}

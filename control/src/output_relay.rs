//! Passes the output of a program that a service launched on to our own, and then its end.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossbeam_channel::Sender;
use orbit_launch::ExitReport;
use orbit_service::link::{LinkFrameKind, Spool};
use orbit_user::{Result, spawn};

/// How long the end of a recording waits for whoever reads our output.
const PATIENCE: Duration = Duration::from_secs(5);

/// Each comes after the output before it.
enum RelayEvent {
    Output,
    Exited(Option<i32>),
    /// It is dropped in its turn.
    Flush(#[expect(dead_code)] Sender<()>),
}

type PendingOutput = Mutex<[Spool; 2]>;

fn lock(waiting: &PendingOutput) -> MutexGuard<'_, [Spool; 2]> {
    waiting.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A thread does the writing, so that a slow reader cannot hold up the capture. If this is dropped
/// before the program's end, that will never be known.
pub(crate) struct OutputRelay {
    waiting: Arc<PendingOutput>,
    cues: Sender<RelayEvent>,
}

impl OutputRelay {
    pub(crate) fn start(exit: ExitReport) -> Result<Self> {
        let (waiting, (cues, cued)) = (
            Arc::<PendingOutput>::default(),
            crossbeam_channel::unbounded(),
        );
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
                if let RelayEvent::Exited(status) = cue {
                    exit.report(status);
                }
            }
            exit.report(None);
        })?;
        Ok(Self { waiting, cues })
    }

    pub(crate) fn write(&self, kind: LinkFrameKind, bytes: &[u8]) {
        lock(&self.waiting)[usize::from(kind == LinkFrameKind::Stderr)].push(bytes);
        if self.cues.is_empty() {
            let _ = self.cues.send(RelayEvent::Output);
        }
    }

    pub(crate) fn exited(&self, status: Option<i32>) {
        let _ = self.cues.send(RelayEvent::Exited(status));
    }

    pub(crate) fn flush(&self) {
        let (turn, done) = crossbeam_channel::bounded(0);
        let _ = self.cues.send(RelayEvent::Flush(turn));
        let _ = done.recv_timeout(PATIENCE);
    }
}

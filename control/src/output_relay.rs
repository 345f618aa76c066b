//! Writes the output of a program that a service launched to our own streams, and reports its exit
//! after its last output.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;
use orbit_launch::ExitReport;
use orbit_service::link::{LinkFrameKind, OutputSpool};
use orbit_user::{Result, spawn};
use parking_lot::Mutex;

/// How long the end of a recording waits for whoever reads our output.
const PATIENCE: Duration = Duration::from_secs(5);

/// What the writing thread is told. It writes all the output that is waiting before it acts on one.
enum RelayEvent {
    Output,
    Exited(Option<i32>),
    /// The sender is dropped once the earlier output is written, which wakes whoever waits for
    /// that.
    Flush(#[expect(dead_code)] Sender<()>),
}

type PendingOutput = Mutex<[OutputSpool; 2]>;

/// A thread does the writing, so that a slow reader of our output cannot hold up the capture. If
/// this is dropped before the program has exited, its status is reported as unknown.
pub(crate) struct OutputRelay {
    waiting: Arc<PendingOutput>,
    events: Sender<RelayEvent>,
}

impl OutputRelay {
    pub(crate) fn start(exit: ExitReport) -> Result<Self> {
        let (waiting, (events, received)) = (
            Arc::<PendingOutput>::default(),
            crossbeam_channel::unbounded(),
        );
        let ours = waiting.clone();
        spawn("orbit output", move || {
            for event in received {
                let next = || ours.lock().each_mut().map(|spool| spool.take(64 << 10));
                for [output, errors] in std::iter::repeat_with(next)
                    .take_while(|both| both.iter().any(|it| !it.is_empty()))
                {
                    // Our streams may be closed, which must not end the recording.
                    let _ = io::stdout()
                        .write_all(&output)
                        .and_then(|()| io::stdout().flush());
                    let _ = io::stderr().write_all(&errors);
                }
                if let RelayEvent::Exited(status) = event {
                    exit.report(status);
                }
            }
            exit.report(None);
        })?;
        Ok(Self { waiting, events })
    }

    pub(crate) fn write(&self, kind: LinkFrameKind, bytes: &[u8]) {
        self.waiting.lock()[usize::from(kind == LinkFrameKind::Stderr)].push(bytes);
        if self.events.is_empty() {
            let _ = self.events.send(RelayEvent::Output);
        }
    }

    pub(crate) fn exited(&self, status: Option<i32>) {
        let _ = self.events.send(RelayEvent::Exited(status));
    }

    pub(crate) fn flush(&self) {
        let (turn, done) = crossbeam_channel::bounded(0);
        let _ = self.events.send(RelayEvent::Flush(turn));
        let _ = done.recv_timeout(PATIENCE);
    }
}

//! The thread of a source.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, TryRecvError};
use orbit_capture::Level;

use crate::{Context, StartError};

/// Tells a source's thread when to drain what is left and return.
#[derive(Clone)]
pub(crate) struct Stop(Receiver<()>);

impl Stop {
    pub(crate) fn is_requested(&self) -> bool {
        self.0.try_recv() == Err(TryRecvError::Disconnected)
    }

    /// Sleeps, and returns early with `true` if it is time to stop.
    pub(crate) fn sleep(&self, duration: Duration) -> bool {
        self.0.recv_timeout(duration) == Err(RecvTimeoutError::Disconnected)
    }
}

/// A running source. Dropping it stops the source and waits for its last events.
pub(crate) struct Worker {
    stop: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub(crate) fn spawn(
        context: &Context,
        source: &'static str,
        run: impl FnOnce(&Context, &Stop) + Send + 'static,
    ) -> Result<Self, StartError> {
        let (stop, stopped) = crossbeam_channel::bounded(0);
        let context = context.clone();
        let guarded = move || {
            if catch_unwind(AssertUnwindSafe(|| run(&context, &Stop(stopped)))).is_err() {
                let message = "it stopped on an internal error, so its later events are missing; \
                               please report this";
                context.notice(Level::Warning, source, message);
            }
        };
        let thread = (thread::Builder::new().name(format!("orbit {source}")))
            .spawn(guarded)
            .map_err(|error| StartError(format!("cannot start a thread: {error}")))?;
        Ok(Self {
            stop: Some(stop),
            thread: Some(thread),
        })
    }

    /// Asks it to stop without waiting, so that several sources end at the same moment.
    pub(crate) fn request_stop(&mut self) {
        self.stop = None;
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.request_stop();
        if let Some(thread) = self.thread.take() {
            // A panic was caught and reported on the thread itself.
            let _ = thread.join();
        }
    }
}

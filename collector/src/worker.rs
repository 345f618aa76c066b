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

/// Asks the scheduler never to take a core from the game just because the calling thread has woken. It
/// is for threads whose work can wait, and gives them no less time in all.
pub(crate) fn wake_patiently() {
    let parameters = libc::sched_param { sched_priority: 0 };
    // SAFETY: the kernel only reads `parameters`. On Linux it applies to the calling thread alone.
    unsafe { libc::sched_setscheduler(0, libc::SCHED_BATCH, &parameters) };
}

/// Asks the scheduler to run the calling thread soon after it wakes, even while a game keeps every
/// core busy. It is for threads that empty the kernel's rings, in short bursts.
pub(crate) fn wake_promptly() {
    /// The least that the kernel allows.
    const SLICE_NS: u64 = 100_000;

    // This takes privilege. On Linux it applies to the calling thread alone.
    let _ = rustix::process::setpriority_process(None, -10);
    // Since Linux 6.12 any user may ask for a short time slice, and a thread with one goes ahead of
    // those with longer ones. It gets no more time in all. Older kernels ignore the request.
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_OTHER as u32,
        sched_flags: 0,
        sched_nice: rustix::process::getpriority_process(None).unwrap_or(0),
        sched_priority: 0,
        sched_runtime: SLICE_NS,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel only reads `attributes`, which states its own size.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}

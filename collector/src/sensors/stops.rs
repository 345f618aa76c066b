//! Notices that the game is stopped. Without root, its threads only seem to wait.

use orbit_capture::{Holdup, HoldupKind, SharedWriter, Time, TrackKind};
use orbit_process::{ProcessDir, ThreadDir};
use orbit_shared_mem::now_ns;

#[derive(Default)]
pub(super) struct StopWatcher {
    /// The time of the last look, if that found the thread stopped.
    stopped_at: Option<Time>,
}

impl StopWatcher {
    /// A signal stops all the threads of a process, and so does a debugger, so one stands for all.
    pub(super) fn look(&mut self, thread: ThreadDir, writer: &SharedWriter) {
        let (end, since) = (now_ns(), self.stopped_at.take());
        let (kind, by) = match thread.stat().map(|it| it.state) {
            Some('T') => (HoldupKind::Stopped, None),
            Some('t') => match tracer_of(thread) {
                Some(tracer) => (HoldupKind::Traced, tracer.kernel_name()),
                None => return,
            },
            _ => return,
        };
        self.stopped_at = Some(end);
        let mut out = writer.lock();
        let track = out.track(TrackKind::Holdups, thread.pid, 0, "");
        let (start, by) = (since.unwrap_or(end - 1), out.name(&by.unwrap_or_default()));
        out.push(
            track,
            Holdup {
                start,
                end,
                kind,
                by,
            },
        );
    }
}

/// The process that traces a thread, unless that is Orbit, which does so only for a moment.
fn tracer_of(thread: ThreadDir) -> Option<ProcessDir> {
    let tracing_thread = u32::try_from(thread.status()?.tracerpid).ok()?;
    let pid = ProcessDir::new(tracing_thread).status()?.tgid as u32;
    (pid != std::process::id()).then(|| ProcessDir::new(pid))
}

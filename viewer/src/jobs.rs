//! Work that must not hold up drawing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// While a capture grows, a job rests this many times as long as it took before it runs again.
const REST: u32 = 4;
/// How often a growing capture is drawn, unless the user does something.
const USUAL_PACE: Duration = Duration::from_millis(100);

/// Starts background work, and wakes the window when some of it ends.
#[derive(Clone)]
pub(crate) struct JobRunner {
    ctx: egui::Context,
    running: Arc<AtomicUsize>,
    /// The version of the snapshot that jobs are to work on.
    version: u64,
    is_growing: bool,
    pace: Duration,
}

/// Reports the end of a piece of work, also when the work panicked.
struct RunningJobGuard(JobRunner);

impl Drop for RunningJobGuard {
    fn drop(&mut self) {
        // The repaint is requested before the count drops. Otherwise a screenshot could be taken
        // between the two, when nothing is running but the result is not drawn yet. While a capture
        // grows, the repaint can wait, since the next snapshot brings one anyway.
        match self.0.is_growing {
            true => self.0.wake_at_pace(),
            false => self.0.wake(),
        }
        self.0.running.fetch_sub(1, Ordering::SeqCst);
    }
}

impl JobRunner {
    pub(crate) fn new(ctx: egui::Context) -> Self {
        Self {
            ctx,
            running: Arc::default(),
            version: 0,
            is_growing: false,
            pace: USUAL_PACE,
        }
    }

    /// The same workers, for jobs that must run again whenever `version` changes.
    pub(crate) fn for_snapshot(&self, version: u64, is_growing: bool) -> Self {
        Self {
            version,
            is_growing,
            ..self.clone()
        }
    }

    /// Whether more snapshots will follow, because the capture is live or still loading.
    pub(crate) fn is_growing(&self) -> bool {
        self.is_growing
    }

    /// Asks for another pass, from any thread.
    pub(crate) fn wake(&self) {
        self.ctx.request_repaint();
    }

    /// Asks for a pass that shows news of a growing capture. Such news share one pass.
    pub(crate) fn wake_at_pace(&self) {
        self.ctx.request_repaint_after(self.pace);
    }

    pub(crate) fn pace(&self) -> Duration {
        self.pace
    }

    pub(crate) fn set_pace(&mut self, pace: Duration) {
        self.pace = pace;
    }

    /// The workers for a costly job during a recording that has reached `time`. The job then runs
    /// again only once a second, so that the game keeps its cores.
    pub(crate) fn unhurried(&self, time: u64) -> Self {
        self.for_snapshot(time / 1_000_000_000, true)
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.running.load(Ordering::SeqCst) == 0
    }

    /// Runs `work` on a thread of its own.
    pub(crate) fn spawn<V: Send + 'static>(
        &self,
        work: impl FnOnce() -> V + Send + 'static,
    ) -> Receiver<V> {
        let (sender, receiver) = channel();
        self.running.fetch_add(1, Ordering::SeqCst);
        let running = RunningJobGuard(self.clone());
        // A thread that cannot start drops its sender, which the receiver sees as a failed job.
        let _ = std::thread::Builder::new()
            .name("orbit-job".into())
            .spawn(move || {
                let _running = running;
                let sender = sender;
                let _ = sender.send(work());
            });
        receiver
    }
}

/// A value that is computed in the background from the capture and from inputs summed up by `K`.
///
/// Call [`BackgroundJob::update`] on every pass that needs it. One computation runs at a time, so inputs that
/// change quickly cost no more than one core, and the last result stays available until the next
/// one replaces it.
pub(crate) struct BackgroundJob<K, V> {
    done: Option<(K, V)>,
    /// The key and the snapshot's version of the computation that started last.
    started: Option<(K, u64)>,
    /// Receives the value, and the time before which the job should not run again: see [`REST`].
    arriving: Option<Receiver<(V, Instant)>>,
    rests_until: Instant,
    results: u64,
}

impl<K, V> Default for BackgroundJob<K, V> {
    fn default() -> Self {
        Self {
            done: None,
            started: None,
            arriving: None,
            rests_until: Instant::now(),
            results: 0,
        }
    }
}

impl<K: PartialEq + Clone, V: Send + 'static> BackgroundJob<K, V> {
    /// Makes sure that the value for `key` and the current snapshot is there or on its way, and
    /// returns the latest value, which may be an earlier one. `prepare` runs here, only when work
    /// has to start, and returns the work.
    pub(crate) fn update<W: FnOnce() -> V + Send + 'static>(
        &mut self,
        workers: &JobRunner,
        key: K,
        prepare: impl FnOnce() -> W,
    ) -> Option<&V> {
        self.wait(Duration::ZERO);
        if self.is_running() {
            return self.value();
        }
        let is_resting = workers.is_growing && Instant::now() < self.rests_until;
        let is_due = self.started.as_ref().is_none_or(|(last, version)| {
            *last != key || (*version != workers.version && !is_resting)
        });
        if is_due {
            let work = prepare();
            self.started = Some((key, workers.version));
            self.arriving = Some(workers.spawn(|| {
                let start = Instant::now();
                (work(), Instant::now() + start.elapsed() * REST)
            }));
        }
        self.value()
    }

    /// Takes the value that is on its way, if it comes within `patience`.
    pub(crate) fn wait(&mut self, patience: Duration) {
        let (Some(arriving), Some((started, _))) = (&self.arriving, &self.started) else {
            return;
        };
        self.done = match arriving.recv_timeout(patience) {
            Ok((value, rests_until)) => {
                self.rests_until = rests_until;
                Some((started.clone(), value))
            }
            Err(RecvTimeoutError::Disconnected) => None,
            Err(RecvTimeoutError::Timeout) => return,
        };
        self.arriving = None;
        self.results += 1;
    }

    /// The latest value, which may be for an earlier key or snapshot.
    pub(crate) fn value(&self) -> Option<&V> {
        self.done.as_ref().map(|(_, value)| value)
    }

    /// The key that [`BackgroundJob::value`] was computed for.
    pub(crate) fn key(&self) -> Option<&K> {
        self.done.as_ref().map(|(key, _)| key)
    }

    /// Changes whenever [`BackgroundJob::value`] does, so it can be part of another job's key.
    pub(crate) fn version(&self) -> u64 {
        self.results
    }

    /// Whether a newer value is on its way.
    pub(crate) fn is_running(&self) -> bool {
        self.arriving.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(workers: &JobRunner) {
        while !workers.is_idle() {
            std::thread::yield_now();
        }
    }

    #[test]
    fn keys_that_came_and_went_during_a_computation_are_skipped() {
        let workers = JobRunner::new(egui::Context::default());
        let mut job = BackgroundJob::default();
        let (release, gate) = channel::<()>();
        job.update(&workers, 1, || move || gate.recv().map_or(10, |()| 0));
        assert_eq!(job.update(&workers, 2, || || 20), None);
        drop(release);
        wait(&workers);
        assert_eq!(job.update(&workers, 3, || || 30), Some(&10));
        wait(&workers);
        assert_eq!(job.update(&workers, 3, || || 0), Some(&30));
        assert!(!job.is_running());
    }

    #[test]
    fn work_that_panics_leaves_no_stale_value_and_is_not_retried() {
        let workers = JobRunner::new(egui::Context::default());
        let mut job = BackgroundJob::default();
        job.update(&workers, 1, || || 10);
        wait(&workers);
        job.update(&workers, 2, || || panic!("on purpose"));
        wait(&workers);
        assert_eq!(job.update(&workers, 2, || || 20), None);
        assert!(!job.is_running());
    }
}

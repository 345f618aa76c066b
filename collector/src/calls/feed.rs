//! Passes calls from the thread that reads the kernel's probes to the thread that nests all calls.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use orbit_capture::Time;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{CallNester, MAX_WAITING_STEPS, StepStream};

#[derive(Default)]
struct FeedInbox {
    batches: Vec<CallNester>,
    steps: usize,
    /// For each feed, the time before which it has no more steps; `Time::MAX` once it has ended.
    watermarks: Vec<Time>,
}

/// Where feeds leave their steps for the thread that nests them.
#[derive(Clone, Default)]
pub(crate) struct CallFeeds(Arc<(Mutex<FeedInbox>, Condvar)>);

impl CallFeeds {
    fn lock(&self) -> MutexGuard<'_, FeedInbox> {
        self.0.0.lock()
    }

    /// Moves what has arrived into `calls`, and returns the time up to which that is everything.
    pub(crate) fn deliver(&self, calls: &mut CallNester) -> Time {
        let mut inbox = self.lock();
        let batches = std::mem::take(&mut inbox.batches);
        let watermark = inbox.watermarks.iter().copied().min();
        inbox.steps = 0;
        drop(inbox);
        for batch in batches {
            calls.arguments.extend(batch.arguments);
            for from in batch.threads {
                let to = calls.of(from.thread);
                to.waiting[StepStream::Probes as usize].extend(from.waiting.into_iter().flatten());
                to.exit = to.exit.or(from.exit);
            }
            self.0.1.notify_all();
        }
        watermark.unwrap_or(Time::MAX)
    }
}

/// Takes the steps of one source, as [`CallNester`] does, on another thread.
pub(crate) struct CallFeed {
    feeds: CallFeeds,
    index: usize,
    batch: CallNester,
}

impl CallFeed {
    pub(crate) fn new(feeds: &CallFeeds) -> Self {
        let feeds = feeds.clone();
        let mut inbox = feeds.lock();
        let index = inbox.watermarks.len();
        inbox.watermarks.push(orbit_shared_mem::now_ns());
        drop(inbox);
        Self {
            feeds,
            index,
            batch: CallNester::default(),
        }
    }

    /// Passes on the steps so far, and promises that no later one is before `watermark`. It may wait
    /// for the nesting to catch up, so the writer must not be locked.
    pub(crate) fn advance(&mut self, watermark: Time) {
        let is_full = |inbox: &mut FeedInbox| inbox.steps > MAX_WAITING_STEPS;
        let (mut inbox, delivered) = (self.feeds.lock(), &self.feeds.0.1);
        delivered.wait_while_for(&mut inbox, is_full, Duration::from_secs(1));
        inbox.watermarks[self.index] = watermark;
        if !self.batch.threads.is_empty() || !self.batch.arguments.is_empty() {
            inbox.steps += self.batch.waiting_steps();
            inbox.batches.push(std::mem::take(&mut self.batch));
        }
    }
}

impl Deref for CallFeed {
    type Target = CallNester;

    fn deref(&self) -> &CallNester {
        &self.batch
    }
}

impl DerefMut for CallFeed {
    fn deref_mut(&mut self) -> &mut CallNester {
        &mut self.batch
    }
}

impl Drop for CallFeed {
    fn drop(&mut self) {
        self.advance(Time::MAX);
    }
}

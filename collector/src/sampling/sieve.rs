//! For the flight recorder: holds raw stacks back until it is known whether a frame near them was
//! late, and spares the unwinder most of the others.

use std::collections::VecDeque;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use orbit_capture::Time;
use orbit_shared_mem::now_ns;

use super::batch::{ItemKind, UnwindBatch};
use crate::Context;
use crate::thinning::{ThinnedSource, Thinning, ThreadStopwatch};

/// Beyond this, the oldest stacks are judged early, by what is known so far.
const MOST_HELD_BYTES: usize = 12 << 20;

pub(super) struct StackSieve {
    batches: Receiver<UnwindBatch>,
    /// `None` if everything is unwound, as in an ordinary recording.
    thinning: Option<Thinning>,
    held: VecDeque<UnwindBatch>,
    /// The time that the batches which have passed reach.
    reached: Time,
    stopwatch: ThreadStopwatch,
    is_over: bool,
}

impl StackSieve {
    pub(super) fn new(context: &Context, batches: Receiver<UnwindBatch>) -> Self {
        let is_flight = context.options.flight_recorder.is_some();
        Self {
            batches,
            thinning: is_flight.then(|| Thinning::new(context, ThinnedSource::Samples)),
            held: VecDeque::new(),
            reached: now_ns(),
            stopwatch: ThreadStopwatch::default(),
            is_over: false,
        }
    }

    /// The next batch to unwind. Call it on the thread that unwinds, whose CPU time is the cost.
    pub(super) fn next(&mut self, timeout: Duration) -> Result<UnwindBatch, RecvTimeoutError> {
        let Some(thinning) = &mut self.thinning else {
            return self.batches.recv_timeout(timeout);
        };
        thinning.spend(self.stopwatch.lap());
        loop {
            if self.is_over {
                // What came just before an exit or a crash is always kept.
                return self.held.pop_front().ok_or(RecvTimeoutError::Disconnected);
            }
            let held_bytes: usize = self.held.iter().map(|batch| batch.bytes.len()).sum();
            let is_due = |batch: &mut UnwindBatch| {
                !thinning.is_over_budget()
                    || held_bytes > MOST_HELD_BYTES
                    || batch.until + ThinnedSource::HINDSIGHT <= now_ns()
            };
            if let Some(mut batch) = self.held.pop_front_if(is_due) {
                thinning.decide(std::mem::replace(&mut self.reached, batch.until));
                if !thinning.is_on() {
                    batch.items.retain(|item| {
                        !matches!(item.what, ItemKind::Stack(_) | ItemKind::WindowsStack(_))
                    });
                }
                return Ok(batch);
            }
            match self.batches.recv_timeout(timeout) {
                Ok(batch) => self.held.push_back(batch),
                Err(RecvTimeoutError::Timeout) if !self.held.is_empty() => {}
                Err(RecvTimeoutError::Timeout) => return Err(RecvTimeoutError::Timeout),
                Err(RecvTimeoutError::Disconnected) => {
                    thinning.report(self.reached);
                    self.is_over = true;
                }
            }
        }
    }
}

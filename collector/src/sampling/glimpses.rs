//! Copies the Windows stack of each thread that has just been seen in Wine's Unix code.
//!
//! This is done by the batcher, as the unwinder can be seconds behind the game.

use std::ops::Range;

use orbit_capture::Time;
use orbit_shared_mem::now_ns;
use orbit_unwind::WindowsCall;
use rustc_hash::FxHashSet;

use super::batch::{Batch, What};
use super::budget::Budget;
use super::peek;

const GLIMPSES_A_SECOND: u64 = 500;
/// A sampled call further than this below the latest one is not looked for.
const REACH: u64 = 16 << 10;

pub(super) struct Glimpse {
    pub time: Time,
    /// The thread's last call into Unix code, from which it may have returned.
    pub latest: WindowsCall,
    /// It had made no call from another place by the end of the copy.
    pub stood_still: bool,
    /// The call of its last sample. What that left on the stack stays until its caller returns.
    pub sampled: WindowsCall,
    pub start: u64,
    /// In [`Batch::bytes`].
    pub bytes: Range<usize>,
}

pub(super) struct Glimpser {
    budget: Budget,
}

impl Glimpser {
    pub(super) fn new() -> Self {
        let budget = Budget::per_second(GLIMPSES_A_SECOND);
        Self { budget }
    }

    pub(super) fn add_to(&mut self, batch: &mut Batch) {
        let mut seen = FxHashSet::default();
        let mut wanted = Vec::new();
        let first = std::mem::replace(&mut batch.glimpsed, batch.items.len());
        for item in batch.items[first..].iter().rev() {
            if let What::Stack(raw) = &item.what
                && !seen.contains(&item.tid)
            {
                let stack = &batch.bytes[raw.bytes.clone()];
                // Within a callback there is a record for each level, and earlier ones may linger.
                for found in WindowsCall::search(raw.registers.sp(), stack).take(2) {
                    seen.insert(item.tid);
                    wanted.push((item.pid, item.tid, found));
                }
            }
        }
        for (pid, tid, (record, sampled)) in wanted {
            let now = now_ns();
            if self.budget.fullness(now) <= 0.0 {
                break;
            }
            self.budget.spend(now);
            if let Some(glimpse) = take(tid, record, sampled, batch) {
                batch.push(pid, tid, What::Glimpse(Box::new(glimpse)));
            }
        }
    }
}

fn take(tid: u32, record: u64, sampled: WindowsCall, batch: &mut Batch) -> Option<Glimpse> {
    let read_call = || {
        let bytes = peek::read_memory(tid, record, WindowsCall::RECORD);
        bytes.first_chunk().map(WindowsCall::from_record)
    };
    let (time, latest) = (now_ns(), read_call()?);
    let is_in_reach = latest.sp().wrapping_sub(sampled.sp()) < REACH;
    let start = if is_in_reach { sampled } else { latest };
    let start = start.sp().checked_sub(8)?;
    let (stack, _) = peek::read_stack(tid, start);
    Some(Glimpse {
        time,
        latest,
        stood_still: read_call()?.place() == latest.place(),
        sampled,
        start,
        bytes: batch.keep(&stack),
    })
}

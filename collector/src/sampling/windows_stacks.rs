//! Copies the Windows stack of each thread that has just been seen in Wine's Unix code.
//!
//! This is done by the batcher and the watcher, as the unwinder can be seconds behind the game.

use orbit_shared_mem::now_ns;
use orbit_unwind::WindowsCall;
use rustc_hash::FxHashSet;

use super::batch::{ItemKind, UnwindBatch, WindowsStackCopy};
use super::game_memory;
use crate::rate_limit::RateLimiter;

const READS_A_SECOND: u64 = 500;
/// The copy begins at the sampled call if that lies at most this far below the latest call on the
/// stack.
const REACH: u64 = 16 << 10;

pub(super) struct WindowsStackReader {
    budget: RateLimiter,
}

impl WindowsStackReader {
    pub(super) fn new() -> Self {
        let budget = RateLimiter::per_second(READS_A_SECOND);
        Self { budget }
    }

    pub(super) fn add_to(&mut self, batch: &mut UnwindBatch) {
        let mut seen = FxHashSet::default();
        let mut wanted = Vec::new();
        let first = std::mem::replace(&mut batch.searched_for_wine, batch.items.len());
        for item in batch.items[first..].iter().rev() {
            if let ItemKind::Stack(raw) = &item.what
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
            if let Some(copy) = take(tid, record, sampled, batch) {
                batch.push(pid, tid, ItemKind::WindowsStack(Box::new(copy)));
            }
        }
    }
}

fn take(
    tid: u32,
    record: u64,
    sampled: WindowsCall,
    batch: &mut UnwindBatch,
) -> Option<WindowsStackCopy> {
    let read_call = || {
        let bytes = game_memory::read_memory(tid, record, WindowsCall::RECORD);
        bytes.first_chunk().map(WindowsCall::from_record)
    };
    let (time, latest) = (now_ns(), read_call()?);
    let is_in_reach = latest.sp().wrapping_sub(sampled.sp()) < REACH;
    let start = if is_in_reach { sampled } else { latest };
    let start = start.sp().checked_sub(8)?;
    let (stack, _) = game_memory::read_stack(tid, start);
    Some(WindowsStackCopy {
        time,
        latest,
        stood_still: read_call()?.place() == latest.place(),
        sampled,
        start,
        bytes: batch.keep(&stack),
    })
}

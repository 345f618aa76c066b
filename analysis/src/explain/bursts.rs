//! Gives a place to the short waits that have no stack, from the others of their loop.
//!
//! Reading a large file makes hundreds of short waits, as does a loop that naps, and only some of
//! them are caught in the act.

use std::rc::Rc;

use orbit_capture::{Time, TimeRange};

use super::spans::{CpuSample, Doing, ThreadSpan};
use super::thresholds::{FEWEST_WAITS_OF_BURST, LOOP_BODY, READ_LOOP_BODY};
use super::waits::{Wait, WaitEnd};
use crate::call_stack::CallStack;
use crate::selection::length;
use crate::system_calls::KernelReason;

/// What is known of one thread's page faults, in time order.
pub(super) struct KnownFaults {
    /// When some of them waited for a file.
    pub(super) major: Vec<Time>,
    /// Those that were sampled, of any kind.
    pub(super) stacks: Vec<(Time, Rc<CallStack>)>,
}

pub(super) fn place_short_waits(
    spans: &mut [ThreadSpan],
    samples: &[CpuSample],
    faults: &KnownFaults,
) {
    share_stacks(spans.iter_mut());
    share_stacks(spans.iter_mut().rev());
    let is_brief = |span: &ThreadSpan| match &span.doing {
        Doing::Runnable(_) => true,
        Doing::Running | Doing::Waiting(_) => length(&span.range) <= READ_LOOP_BODY,
        _ => false,
    };
    for burst in spans.chunk_by_mut(|a, b| is_brief(a) && is_brief(b)) {
        let range = burst[0].range.start..burst[burst.len() - 1].range.end;
        let unplaced = Vec::from_iter(burst.iter_mut().filter_map(|span| match &mut span.doing {
            Doing::Waiting(wait) if wait.stack.is_none() && wait.end == WaitEnd::Unknown => {
                Some((span.range.start, wait))
            }
            _ => None,
        }));
        if unplaced.len() >= FEWEST_WAITS_OF_BURST
            && let Some((stack, during)) = disk_access(&range, samples, faults)
        {
            let near =
                during.start.saturating_sub(2 * READ_LOOP_BODY)..during.end + 2 * READ_LOOP_BODY;
            for (_, wait) in unplaced
                .into_iter()
                .filter(|(start, _)| near.contains(start))
            {
                (wait.stack, wait.is_uninterruptible) = (Some(stack.clone()), true);
            }
        }
    }
}

/// A wait that follows one with a stack, with next to no work between, is at the same place if that
/// one is for a disk, or is a nap of about the same length.
fn share_stacks<'a>(spans: impl Iterator<Item = &'a mut ThreadSpan>) {
    let mut last: Option<(Wait, u64)> = None;
    for span in spans {
        let ns = length(&span.range);
        match &mut span.doing {
            Doing::Waiting(wait) if wait.stack.is_some() => last = Some((wait.clone(), ns)),
            Doing::Waiting(wait) => {
                last = last.filter(|(known, known_ns)| is_same_loop(known, *known_ns, wait, ns));
                if let Some((known, _)) = &last {
                    wait.stack = known.stack.clone();
                    wait.is_uninterruptible = known.is_uninterruptible;
                    if wait.end == WaitEnd::Unknown && known.end == WaitEnd::Timer {
                        wait.end = WaitEnd::Timer;
                    }
                }
            }
            Doing::Runnable(_) => {}
            Doing::Running if ns <= LOOP_BODY => {}
            Doing::Running if ns <= READ_LOOP_BODY => last = last.filter(|it| it.0.is_for_disk()),
            _ => last = None,
        }
    }
}

/// Whether `wait`, which has no stack and took `ns`, is another turn of the loop that `known` is in.
fn is_same_loop(known: &Wait, known_ns: u64, wait: &Wait, ns: u64) -> bool {
    if wait.end != WaitEnd::Unknown {
        return known.is_for_disk() && wait.is_uninterruptible == known.is_uninterruptible;
    }
    let is_alike = ns.abs_diff(known_ns) <= known_ns / 2;
    match known.reason() {
        _ if known.is_for_disk() => is_alike || wait.is_uninterruptible || ns <= READ_LOOP_BODY,
        Some(KernelReason::Sleep) => is_alike,
        _ => is_alike && known.end == WaitEnd::Timer,
    }
}

/// Where and when a thread was using a disk during `range`, going by what it ran between its waits.
fn disk_access(
    range: &TimeRange,
    samples: &[CpuSample],
    faults: &KnownFaults,
) -> Option<(Rc<CallStack>, TimeRange)> {
    let hull = |times: &[Time]| Some(*times.first()?..*times.last()?);
    let within = |range: &TimeRange| {
        let index = |time| samples.partition_point(|sample| sample.time < time);
        &samples[index(range.start)..index(range.end)]
    };
    let major = Vec::from_iter(faults.major.iter().copied().filter(|it| range.contains(it)));
    if let Some(during) = hull(&major) {
        // A loop that only touches pages is hardly ever sampled outside the kernel.
        let sampled = faults.stacks.iter().filter(|it| during.contains(&it.0));
        let ran = within(&during).iter().map(|it| &it.stack);
        let stacks = Vec::from_iter(sampled.map(|it| &it.1).chain(ran));
        let stack = CallStack {
            kernel: Some(KernelReason::PageFault),
            ..CallStack::clone(stacks.get(stacks.len() / 2)?)
        };
        return Some((Rc::new(stack), during));
    }
    let in_calls = within(range).iter();
    let in_calls =
        Vec::from_iter(in_calls.filter(|it| it.stack.kernel == Some(KernelReason::File)));
    // Timers are set only once the frame is overdue, so the loop began before their first sample.
    let last = in_calls.last()?;
    Some((
        in_calls[in_calls.len() / 2].stack.clone(),
        range.start..last.time,
    ))
}

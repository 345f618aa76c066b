//! Fills in the start of a late frame, where thread states were thinned.
//!
//! Such states resume only once the frame is overdue, which for a short stall is near its end. Samples
//! go on throughout. So a thread ran where it has samples, and what it is first seen to wait for has
//! held it since it was last sampled elsewhere.

use orbit_capture::TimeRange;

use super::spans::{CpuSample, Doing, ThreadSpan, time_covered};
use super::thresholds::{LOOP_BODY, NOTICE_DELAY, SAMPLE_GAP_PERIODS, SHORTEST_CAUSE};
use super::waits::WaitEnd;
use crate::selection::length;

/// Carries the first wait after each unobserved span back into that span.
pub(super) fn extend_first_waits(spans: &mut Vec<ThreadSpan>, samples: &[CpuSample]) {
    for index in (0..spans.len()).rev() {
        let (Doing::Unobserved, gap) = (&spans[index].doing, spans[index].range.clone()) else {
            continue;
        };
        let Some(first) = first_wait(&spans[index + 1..], gap.end).cloned() else {
            continue;
        };
        // A loop that reads a file or naps is sampled now and then, between its waits.
        let place = first.stack().and_then(|it| it.innermost_game_step());
        let is_loop = first.range.start > gap.end || length(&first.range) <= LOOP_BODY;
        let is_elsewhere = |it: &&CpuSample| {
            !is_loop || place.is_none() || it.stack.innermost_game_step() != place
        };
        let earlier = &samples[..samples.partition_point(|it| it.time < gap.end)];
        let last = earlier.iter().rev().find(is_elsewhere);
        let since = last.map_or(0, |it| it.time + it.weight / 2);
        let since = since.clamp(gap.start + 1, gap.end);
        spans[index].range.end = since;
        if first.range.start == gap.end {
            let span = &mut spans[index + 1];
            span.range.start = since;
            let is_as_long = |timeout: u64| length(&span.range).abs_diff(timeout) <= NOTICE_DELAY;
            if let Doing::Waiting(wait) = &mut span.doing
                && wait.end == WaitEnd::Unknown
                && wait.timeout.is_some_and(is_as_long)
            {
                wait.end = WaitEnd::Timer;
            }
        } else if since < gap.end {
            let range = since..gap.end;
            spans.insert(index + 1, ThreadSpan { range, ..first });
        }
    }
}

/// What a thread is waiting for as its states resume, even if it is between two turns of a loop.
fn first_wait(spans: &[ThreadSpan], resumed: u64) -> Option<&ThreadSpan> {
    let mut ran = 0;
    for span in spans {
        let is_first = span.range.start == resumed;
        match &span.doing {
            _ if ran > LOOP_BODY || span.range.start > resumed + NOTICE_DELAY => return None,
            Doing::Waiting(_) if is_first && length(&span.range) > LOOP_BODY => {
                return Some(span);
            }
            Doing::Waiting(wait) if wait.stack.is_some() => return Some(span),
            Doing::Waiting(_) => {}
            Doing::Runnable(_) if length(&span.range) >= SHORTEST_CAUSE => return Some(span),
            Doing::Runnable(_) => {}
            Doing::Running => ran += length(&span.range),
            _ => return None,
        }
    }
    None
}

/// The times in which `samples` follow each other with none missing.
pub(super) fn sampled_parts(samples: &[CpuSample]) -> Vec<TimeRange> {
    let follows = |a: &CpuSample, b: &CpuSample| {
        (b.time - a.time) as f64 <= SAMPLE_GAP_PERIODS * b.weight as f64
    };
    let runs = samples.chunk_by(follows).filter(|run| run.len() > 1);
    runs.filter_map(time_covered).collect()
}

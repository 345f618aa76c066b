//! Where each frame's time went, on the CPU and on the GPU.

use orbit_capture::{
    Capture, GpuSpan, GpuSpanKind, State, ThreadState, Time, TimeRange, TrackKind,
};
use serde::Serialize;

use crate::code::CodeOrigins;
use crate::frames::{Frame, FrameTrack};
use crate::game_thread::FrameThreads;
use crate::gaps::Gaps;
use crate::selection::clip;
use crate::stats::{Moments, covered, merged};

/// Nanoseconds, or `None` where the capture does not show them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Breakdown {
    /// The game's thread was on a core. That is the thread that presents, unless it only relays the
    /// frames of another, as under DXVK.
    pub cpu_busy_ns: Option<u64>,
    /// The rest of the frame.
    pub cpu_wait_ns: Option<u64>,
    /// At least one of the command buffers that the frame submitted was running, whenever that was.
    pub gpu_busy_ns: Option<u64>,
    /// The part of the frame in which none of the game's command buffers was running.
    pub gpu_idle_ns: Option<u64>,
    /// From the frame's first submit to the end of the last command buffer that it submitted.
    pub latency_ns: Option<u64>,
}

impl Breakdown {
    pub const COLUMNS: [&str; 5] = [
        "cpu_busy_ns",
        "cpu_wait_ns",
        "gpu_busy_ns",
        "gpu_idle_ns",
        "latency_ns",
    ];

    /// In the order of [`Self::COLUMNS`].
    pub fn values(&self) -> [Option<u64>; 5] {
        [
            self.cpu_busy_ns,
            self.cpu_wait_ns,
            self.gpu_busy_ns,
            self.gpu_idle_ns,
            self.latency_ns,
        ]
    }

    /// The mean of each figure, over the frames that have it.
    pub fn mean(frames: &[Self]) -> Self {
        let mean = |of: fn(&Self) -> _| Moments::from_iter(frames.iter().filter_map(of)).mean();
        Self {
            cpu_busy_ns: mean(|frame| frame.cpu_busy_ns),
            cpu_wait_ns: mean(|frame| frame.cpu_wait_ns),
            gpu_busy_ns: mean(|frame| frame.gpu_busy_ns),
            gpu_idle_ns: mean(|frame| frame.gpu_idle_ns),
            latency_ns: mean(|frame| frame.latency_ns),
        }
    }
}

/// How long after its submit a command buffer is looked for.
const LONGEST_LATENCY: u64 = 60_000_000_000;

/// The breakdown of each of `frames`, which are frames of `track`, in order.
pub fn breakdowns(capture: &Capture, track: &FrameTrack, frames: &[Frame]) -> Vec<Breakdown> {
    let (Some(first), Some(last)) = (frames.first(), frames.last()) else {
        return Vec::new();
    };
    let wanted = first.start..last.end.saturating_add(LONGEST_LATENCY);
    let queues = capture.tracks_of(TrackKind::GpuCommandBuffers);
    let mut buffers: Vec<GpuSpan> = (queues.filter(|queue| queue.info().pid == track.pid))
        .flat_map(|queue| queue.events_touching::<GpuSpan>(&wanted))
        .filter(|span| span.kind == GpuSpanKind::CommandBuffer && span.depth == 0)
        .collect();
    let busy = merged(buffers.iter().map(|span| span.start..span.end));
    buffers.sort_by_key(|span| span.submit_time);
    let gaps = Gaps::of(capture, TrackKind::GpuCommandBuffers);
    // In a capture that is cut short, a frame may have only the first of its command buffers.
    let whole_until = match capture.is_complete() {
        true => Time::MAX,
        false => last_submit(capture, track.pid),
    };

    let threads = FrameThreads::of(capture, &CodeOrigins::new(capture), track);
    let of_frame = |frame: &Frame| {
        let lossy = gaps.touch(&frame.range()) || frame.end > whole_until;
        let cpu_wait_ns = off_core(capture, threads.game_thread(frame), frame);
        let mut breakdown = Breakdown {
            cpu_busy_ns: cpu_wait_ns.map(|wait| frame.duration() - wait),
            cpu_wait_ns,
            gpu_busy_ns: track.display.logged(frame.end).gpu_busy,
            ..Breakdown::default()
        };
        let submitted_before = |time| buffers.partition_point(|span| span.submit_time < time);
        let own = &buffers[submitted_before(frame.start)..submitted_before(frame.end)];
        if lossy || own.is_empty() || own.iter().any(|s| !s.precision.is_busy_time()) {
            return breakdown;
        }
        let mut ranges: Vec<TimeRange> = own.iter().map(|span| span.start..span.end).collect();
        ranges.sort_by_key(|range| range.start);
        let done = own.iter().map(|span| span.end).max();
        breakdown.latency_ns = done.map(|done| done.saturating_sub(own[0].submit_time));
        breakdown.gpu_busy_ns = Some(covered(ranges));
        // The previous frame's work runs into this one.
        let previous = frame.start.saturating_sub(frame.duration())..frame.start;
        breakdown.gpu_idle_ns =
            (!gaps.touch(&previous)).then(|| frame.duration() - busy_during(&busy, &frame.range()));
        breakdown
    };
    frames.iter().map(of_frame).collect()
}

/// `None` unless thread states cover the whole frame.
fn off_core(capture: &Capture, tid: u32, frame: &Frame) -> Option<u64> {
    let track = capture.thread_track(TrackKind::ThreadStates, tid)?;
    let range = frame.range();
    let states = || track.events_touching::<ThreadState>(&range);
    let clipped = |state: ThreadState| clip(state.start..state.end, &range);
    let waits = states().filter(|state| state.state != State::Running);
    (covered(states().map(clipped)) == frame.duration()).then(|| covered(waits.map(clipped)))
}

/// When a process submitted the last of its command buffers that the capture has.
fn last_submit(capture: &Capture, pid: u32) -> Time {
    let queues = capture.tracks_of(TrackKind::GpuCommandBuffers);
    let queues = queues.filter(|queue| queue.info().pid == pid);
    let last = queues.filter_map(|queue| queue.last_until::<GpuSpan>(Time::MAX));
    last.map(|span| span.submit_time).max().unwrap_or(0)
}

/// How much of `range` lies in `busy`, whose ranges are in order and apart from each other.
fn busy_during(busy: &[TimeRange], range: &TimeRange) -> u64 {
    let first = busy.partition_point(|busy| busy.end <= range.start);
    let touching = busy[first..]
        .iter()
        .take_while(|busy| busy.start < range.end);
    covered(touching.map(|busy| clip(busy.clone(), range)))
}

#[cfg(test)]
mod tests {
    use orbit_capture::{Precision, Present, Writer};

    use super::*;
    use crate::frames::frame_tracks;

    #[test]
    fn overlapping_buffers_count_once_and_what_was_not_observed_is_unknown() {
        let mut writer = Writer::new();
        let window = writer.track(TrackKind::Presents, 1, 0, "game");
        for time in [100, 120, 140] {
            writer.push(
                window,
                Present {
                    time,
                    tid: 7,
                    ..Present::default()
                },
            );
        }
        let queue = writer.track(TrackKind::GpuCommandBuffers, 1, 0, "queue");
        let buffers = [
            (110, 115, 120, Precision::Exact),
            (111, 116, 123, Precision::Exact),
            (130, 130, 130, Precision::Untimed),
        ];
        for (submit_time, start, end, precision) in buffers {
            let kind = GpuSpanKind::CommandBuffer;
            let span = GpuSpan::default();
            writer.push(
                queue,
                GpuSpan {
                    start,
                    end,
                    kind,
                    precision,
                    submit_time,
                    ..span
                },
            );
        }
        let thread = writer.thread_track(TrackKind::ThreadStates, 1, 7);
        for (start, end, state) in [(100, 117, State::Running), (117, 124, State::Sleeping)] {
            writer.push(
                thread,
                ThreadState {
                    start,
                    end,
                    state,
                    ..ThreadState::default()
                },
            );
        }
        let capture = writer.into_capture();

        let track = &frame_tracks(&capture)[0];
        let found = breakdowns(&capture, track, &track.frames);
        assert_eq!(found[0].values(), [17, 3, 8, 15, 13].map(Some));
        assert_eq!(found[1].values(), [None; 5]);

        let cut_short = capture.torn();
        let found = breakdowns(&cut_short, track, &track.frames);
        assert_eq!(found[1].values(), [None; 5]);
    }
}

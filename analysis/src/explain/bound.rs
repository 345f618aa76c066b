//! What sets the pace of ordinary frames, and how much headroom they have.

use orbit_capture::{GpuSpanKind, TimeRange, TrackKind};

use super::activity::{Activity, Basis};
use super::blame::ordinary_path;
use super::classify::ActivityClass;
use super::gpu;
use super::thresholds::*;
use super::verdict::{Bound, Headroom};
use super::window::{CaptureWindow, Subject};
use crate::call_stack::Polling;
use crate::frames::Frame;
use crate::selection::{clip, length};
use crate::stats::{Sorted, covered, merged};

/// The time on some critical paths, by what held the frame up.
#[derive(Clone, Copy, Default)]
struct PathTimes {
    cpu: f64,
    gpu: f64,
    /// Waits of the graphics stack during which the GPU had nothing left to do for them.
    display: f64,
    limiter: f64,
    /// Spins that yield or pause. They are a limiter if they also read the clock, and otherwise
    /// wait for work on other threads.
    spinning: f64,
    /// Short sleeps. They are a limiter if frames are even, and otherwise poll for other threads.
    napping: f64,
    /// The part of the spins that reads the clock.
    spinning_in_clock: f64,
    /// Waits that have no stack, as most lack one in a flight recorder without root.
    unplaced: f64,
    /// The part of `limiter` that is sleep.
    slept: f64,
    /// Waits with a stack that are none of the above.
    other_waits: f64,
}

impl PathTimes {
    /// `gpu_ends` are the times at which command buffers finished, in order.
    fn add(&mut self, activity: &Activity, gpu_ends: &[u64]) {
        use ActivityClass::*;
        let ends_with_gpu = || {
            let since = activity
                .range
                .end
                .saturating_sub(GPU_WAKE_DELAY)
                .max(activity.range.start);
            gpu_ends
                .get(gpu_ends.partition_point(|end| *end < since))
                .is_some_and(|end| *end <= activity.range.end)
        };
        let share = match (activity.class, activity.basis) {
            (Sleep, _) if length(&activity.range) < LONGEST_NAP => &mut self.napping,
            (Sleep, _) => {
                self.slept += activity.ns;
                &mut self.limiter
            }
            (Running, Basis::Sample(Some(Polling::Clock))) => &mut self.limiter,
            (Running, Basis::Sample(Some(Polling::Thread))) => {
                if activity
                    .stack
                    .as_ref()
                    .is_some_and(|it| it.polling == Some(Polling::Clock))
                {
                    self.spinning_in_clock += activity.ns;
                }
                &mut self.spinning
            }
            (Gpu, Basis::Sample(_)) => &mut self.gpu,
            (Swapchain, Basis::Sample(None)) => &mut self.cpu,
            // DXVK waits for the display in `vkWaitForFences`, and a swapchain waits for the GPU.
            (Gpu | Swapchain, _)
                if ends_with_gpu() || activity.class == Gpu && gpu_ends.is_empty() =>
            {
                &mut self.gpu
            }
            (Gpu | Swapchain, _) => &mut self.display,
            (
                Running | Unsampled | PageFault | Preempted | Compile | DeviceMemory | Gc | Jit,
                _,
            ) => &mut self.cpu,
            (Blocked, _) if activity.stack.is_none() => &mut self.unplaced,
            (Io | OutsideLock | Blocked | Stopped, _) => &mut self.other_waits,
        };
        *share += activity.ns;
    }

    /// Counts the spinning and napping as what they turned out to be.
    fn settled(mut self, frames_are_even: bool) -> Self {
        let share = if frames_are_even {
            &mut self.limiter
        } else {
            &mut self.cpu
        };
        *share += std::mem::take(&mut self.napping);
        let share = if self.spinning_in_clock > CLOCK_SHARE_OF_LIMITER * self.spinning {
            &mut self.limiter
        } else {
            &mut self.cpu
        };
        *share += std::mem::take(&mut self.spinning);
        // The waits that were looked at are a sample of them all.
        self.limiter += self.unplaced * self.slept / (self.slept + self.other_waits).max(1.0);
        self
    }

    fn max(self, other: Self) -> Self {
        Self {
            cpu: self.cpu.max(other.cpu),
            gpu: self.gpu.max(other.gpu),
            display: self.display.max(other.display),
            limiter: self.limiter.max(other.limiter),
            ..self
        }
    }
}

/// Judges by `frames`, a sample of the ordinary ones.
pub(super) fn of(subject: &Subject<'_>, frames: &[Frame]) -> (Bound, Headroom) {
    let stacks = subject.stacks();
    // A pipeline of threads is as slow as its slowest stage, so both of its ends are looked at.
    let (mut presenter, mut game, mut gpu_busy) =
        (PathTimes::default(), PathTimes::default(), None);
    for frame in frames {
        let buffers = gpu::spans(subject, &[TrackKind::GpuCommandBuffers], &frame.range());
        let buffers = buffers
            .iter()
            .filter(|(_, it)| it.kind == GpuSpanKind::CommandBuffer);
        let working = buffers
            .clone()
            .filter(|(_, it)| it.precision.is_busy_time());
        let busy: Vec<TimeRange> = merged(working.map(|(_, it)| it.start..it.end));
        if !busy.is_empty() {
            *gpu_busy.get_or_insert(0.0) +=
                covered(busy.into_iter().map(|it| clip(it, &frame.range()))) as f64;
        }
        let gpu_ends = Sorted::from_iter(buffers.map(|(_, it)| it.end));
        let window = CaptureWindow::new(subject, &stacks, frame.range());
        let game_thread =
            Some(subject.frame_threads.game_thread(frame)).filter(|tid| *tid != frame.tid);
        for (times, tid) in [(&mut presenter, Some(frame.tid)), (&mut game, game_thread)] {
            let path = tid
                .map(|tid| ordinary_path(&window, tid))
                .unwrap_or_default();
            path.iter()
                .for_each(|activity| times.add(activity, gpu_ends.values()));
        }
    }
    let total = frames
        .iter()
        .map(|it| length(&it.range()) as f64)
        .sum::<f64>();
    let are_even = keeps_to_a_refresh(frames);
    let times = presenter.settled(are_even).max(game.settled(are_even));
    let share = |ns: f64| ns / total.max(1.0);
    let bound = if share(gpu_busy.unwrap_or(0.0)) >= SATURATED_SHARE {
        Bound::Gpu
    } else if share(times.cpu) >= 1.0 - PACED_SHARE {
        Bound::Cpu
    } else if share(times.limiter) >= PACED_SHARE && times.limiter >= times.display {
        Bound::Limiter
    } else if share(times.display) >= PACED_SHARE && are_even {
        Bound::Presentation
    } else if share(times.cpu + times.gpu) < 1.0 / 3.0 {
        Bound::Unknown
    } else if times.gpu > times.cpu {
        Bound::Gpu
    } else {
        Bound::Cpu
    };
    let per_frame = |ns: f64| (ns / frames.len() as f64) as u64;
    let has_states = frames.iter().any(|it| subject.is_recorded(it.tid));
    // Where the CPU and the GPU take turns, more work on either makes the frame longer.
    let cpu_room = match bound {
        Bound::Cpu => 0.0,
        _ => total - times.cpu,
    };
    let headroom = Headroom {
        frame_ns: (!frames.is_empty()).then(|| per_frame(total)),
        cpu_ns: (has_states && bound != Bound::Unknown).then(|| per_frame(cpu_room)),
        gpu_ns: gpu_busy.map(|busy| {
            if bound == Bound::Gpu {
                0
            } else {
                per_frame(total - busy)
            }
        }),
    };
    (bound, headroom)
}

/// Whether frames are as even as a display would make them, and no faster than any display.
fn keeps_to_a_refresh(frames: &[Frame]) -> bool {
    let median = Sorted::from_iter(frames.iter().map(Frame::duration))
        .median()
        .unwrap_or(0);
    let deviation =
        Sorted::from_iter(frames.iter().map(|it| it.duration().abs_diff(median))).median();
    median >= SHORTEST_REFRESH
        && deviation.is_some_and(|it| it as f64 <= STEADY_DEVIATION * median as f64)
}

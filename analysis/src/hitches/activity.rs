//! What one thread did in a range of time, from its Vulkan calls, its states and its stacks.

use orbit_capture::{
    Call, Capture, Event, NameId, Sample, Slice, State, ThreadState, TimeRange, Track, TrackKind,
    Wakeup,
};

use super::code::{self, Step};
use crate::samples::{is_wait, system_call, wait_stack};
use crate::selection::{clip, length};
use crate::vulkan::Purpose;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Class {
    Running,
    /// Running, where no sample shows the code.
    Unsampled,
    PageFault,
    Sleep,
    Io,
    /// Waiting for another thread.
    Lock,
    /// Waiting for something that the capture does not show.
    Blocked,
    Stopped,
    Preempted,
    /// In a Vulkan call that compiles.
    Compile,
    /// Running a driver's compiler outside such a call.
    DriverCompile,
    Memory,
    Swapchain,
    GpuWait,
}

#[derive(Clone, Debug)]
pub(super) struct Activity {
    pub(super) class: Class,
    pub(super) path: Vec<Step>,
    /// Less than the range's length if the range is shared with others.
    pub(super) ns: u64,
    pub(super) range: TimeRange,
    pub(super) waker: Option<Waker>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Waker {
    pub(super) tid: u32,
    /// From who ran just before the wait ended, rather than from the kernel.
    pub(super) is_inferred: bool,
}

const IO_CALLS: [&str; 22] = [
    "read",
    "pread",
    "write",
    "pwrite",
    "recv",
    "send",
    "fsync",
    "fdatasync",
    "sync",
    "msync",
    "open",
    "close",
    "accept",
    "connect",
    "splice",
    "stat",
    "newfstat",
    "getdents",
    "rename",
    "unlink",
    "io_",
    "fallocate",
];
const POLL_CALLS: [&str; 5] = ["poll", "ppoll", "select", "pselect", "epoll_"];
/// A thread that ran this shortly before a wait ended may have ended it.
const WAKE_WINDOW: u64 = 1_500_000;
/// No page fault takes longer without blocking, even one that clears a huge page.
const LONGEST_FAULT: u64 = 400_000;

struct Reader<'a> {
    capture: &'a Capture,
    tid: u32,
    found: Vec<Activity>,
    /// Where it ran outside Vulkan calls.
    running: Vec<TimeRange>,
}

/// What a thread did in `ranges`, which are in order. Time that the capture does not show is left out.
pub(super) fn of_thread(capture: &Capture, tid: u32, ranges: &[TimeRange]) -> Vec<Activity> {
    let mut reader = Reader {
        capture,
        tid,
        found: Vec::new(),
        running: Vec::new(),
    };
    for range in ranges {
        let mut reached = range.start;
        for (class, call) in reader.vulkan_calls(range) {
            let within = clip(call.start..call.end, &(reached..range.end));
            if !within.is_empty() {
                reader.outside_calls(&(reached..within.start));
                reached = within.end;
                reader.within_call(class, call.name, &within);
            }
        }
        reader.outside_calls(&(reached..range.end));
    }
    reader.share_out_running();
    reader.found
}

impl<'a> Reader<'a> {
    fn track(&self, kind: TrackKind) -> Option<&'a Track> {
        self.capture.thread_track(kind, self.tid)
    }

    fn touching<E: Event>(&self, kind: TrackKind, range: &TimeRange) -> Vec<E> {
        let track = self.track(kind).filter(|_| !range.is_empty());
        Vec::from_iter(
            track
                .into_iter()
                .flat_map(|track| track.events_touching(range)),
        )
    }

    fn add(&mut self, class: Class, path: Vec<Step>, range: TimeRange, waker: Option<Waker>) {
        let ns = length(&range);
        if ns > 0 {
            self.found.push(Activity {
                class,
                path,
                ns,
                range,
                waker,
            });
        }
    }

    fn vulkan_calls(&self, range: &TimeRange) -> Vec<(Class, Call)> {
        let classify = |call: Call| {
            let class = match Purpose::of(self.capture, &call)? {
                Purpose::Compile => Class::Compile,
                Purpose::Memory => Class::Memory,
                Purpose::Swapchain => Class::Swapchain,
                Purpose::WaitForGpu => Class::GpuWait,
                Purpose::Submit | Purpose::Other => return None,
            };
            Some((class, call))
        };
        let calls = self.touching::<Call>(TrackKind::Calls, range);
        calls.into_iter().filter_map(classify).collect()
    }

    /// All of it is the call's, except where another program had the core.
    fn within_call(&mut self, class: Class, name: NameId, range: &TimeRange) {
        let own_pid = self.capture.thread(self.tid).map(|thread| thread.pid);
        let (mut reached, mut waker) = (range.start, None);
        for state in self.touching::<ThreadState>(TrackKind::ThreadStates, range) {
            let during = clip(state.start..state.end, range);
            if state.state == State::Runnable {
                for (task, stolen) in self.holders(&state, &during) {
                    if matches!(task, Some(Step::Task { pid, .. }) if Some(pid) != own_pid) {
                        self.add(class, vec![Step::Call(name)], reached..stolen.start, waker);
                        reached = stolen.end;
                        self.add(Class::Preempted, Vec::from_iter(task), stolen, None);
                    }
                }
            } else if matches!(state.state, State::Stopped | State::Traced) {
                self.add(class, vec![Step::Call(name)], reached..during.start, waker);
                reached = during.end;
                self.add(Class::Stopped, Vec::new(), during, None);
            } else if is_wait(state.state) && length(&during) > length(range) / 2 {
                waker = self.waker(&state).1;
            }
        }
        self.add(class, vec![Step::Call(name)], reached..range.end, waker);
    }

    fn outside_calls(&mut self, range: &TimeRange) {
        if self.track(TrackKind::ThreadStates).is_none() {
            // Each sample then stands for its own period, and the rest is not known.
            for sample in self.touching::<Sample>(TrackKind::Samples, range) {
                self.running
                    .push(sample.time..sample.time.saturating_add(sample.weight));
            }
        }
        for state in self.touching::<ThreadState>(TrackKind::ThreadStates, range) {
            let during = clip(state.start..state.end, range);
            match state.state {
                State::Running => self.running.push(during),
                State::Runnable => {
                    for (task, stolen) in self.holders(&state, &during) {
                        self.add(Class::Preempted, Vec::from_iter(task), stolen, None);
                    }
                }
                State::Stopped | State::Traced => {
                    self.add(Class::Stopped, Vec::new(), during, None)
                }
                State::Dead | State::Zombie => {}
                _ => self.wait(&state, during),
            }
        }
    }

    /// Who had the core during each part of a wait for it.
    fn holders(&self, state: &ThreadState, during: &TimeRange) -> Vec<(Option<Step>, TimeRange)> {
        let mut cores = self.capture.tracks_of(TrackKind::Cpu);
        // Passing through the run queue takes microseconds, and is not worth a search.
        let cpu = state.cpu.filter(|_| length(during) > 50_000);
        let core = cpu.and_then(|cpu| cores.find(|core| core.info().id == u64::from(cpu)));
        let (mut parts, mut reached) = (Vec::new(), during.start);
        for slice in core
            .into_iter()
            .flat_map(|core| core.events_touching::<Slice>(during))
        {
            let held = clip(slice.start..slice.end, &(reached..during.end));
            if slice.tid != self.tid && !held.is_empty() {
                parts.push((None, reached..held.start));
                reached = held.end;
                let tid = if slice.pid == 0 { slice.tid } else { slice.pid };
                parts.push((
                    Some(Step::Task {
                        pid: slice.pid,
                        tid,
                    }),
                    held,
                ));
            }
        }
        parts.push((None, reached..during.end));
        parts
    }

    /// What ended a wait, as the state after it says.
    fn waker(&self, wait: &ThreadState) -> (Wakeup, Option<Waker>) {
        let after = self.touching::<ThreadState>(
            TrackKind::ThreadStates,
            &(wait.end..wait.end.saturating_add(1)),
        );
        let woken = after.iter().find(|state| state.state == State::Runnable);
        woken.map_or((Wakeup::Unknown, None), |woken| {
            let tid = woken
                .waker
                .filter(|tid| woken.wakeup == Wakeup::Thread && *tid != self.tid);
            (
                woken.wakeup,
                tid.map(|tid| Waker {
                    tid,
                    is_inferred: false,
                }),
            )
        })
    }

    /// Of the game's threads that ran as the wait ended, the one that ran most during it.
    fn likely_waker(&self, wait: &ThreadState) -> Option<Waker> {
        let ran = |track: &Track, range: TimeRange| -> u64 {
            let states = track.events_touching::<ThreadState>(&range);
            let running = states.filter(|state| state.state == State::Running);
            running
                .map(|state| length(&clip(state.start..state.end, &range)))
                .fold(0, u64::saturating_add)
        };
        let last_moments = wait.end.saturating_sub(WAKE_WINDOW).max(wait.start)..wait.end;
        let others = self.capture.tracks_of(TrackKind::ThreadStates);
        let others = others.filter(|track| {
            track.info().tid() != Some(self.tid) && ran(track, last_moments.clone()) > 0
        });
        let tid = others
            .max_by_key(|track| ran(track, wait.start..wait.end))?
            .info()
            .tid()?;
        Some(Waker {
            tid,
            is_inferred: true,
        })
    }

    fn wait(&mut self, wait: &ThreadState, during: TimeRange) {
        let capture = self.capture;
        let stack = wait_stack(capture, self.tid, wait);
        let call = stack
            .and_then(|stack| system_call(capture, &stack))
            .unwrap_or("");
        let is_any = |starts: &[&str]| starts.iter().any(|start| call.starts_with(start));
        let (wakeup, mut waker) = self.waker(wait);
        let class = if stack.is_some_and(|stack| code::is_page_fault(capture, stack.stack)) {
            Class::PageFault
        } else if is_any(&IO_CALLS) {
            Class::Io
        } else if call.ends_with("nanosleep") || wakeup == Wakeup::Timer {
            Class::Sleep
        } else if is_any(&POLL_CALLS) {
            // Without the kernel's word, a poll may as well have timed out.
            if wakeup == Wakeup::Unknown {
                Class::Blocked
            } else {
                Class::Io
            }
        } else if waker.is_some() {
            Class::Lock
        } else if call.starts_with("futex") && wakeup == Wakeup::Unknown {
            waker = self.likely_waker(wait);
            if waker.is_some() {
                Class::Lock
            } else {
                Class::Blocked
            }
        } else if wait.state == State::Uninterruptible && !is_any(&["ioctl"]) {
            Class::Io
        } else {
            Class::Blocked
        };
        let path = stack.map(|stack| code::path_of(capture, stack.stack));
        self.add(
            class,
            path.unwrap_or_default(),
            during,
            waker.filter(|_| class == Class::Lock),
        );
    }

    /// Shares the running time among the samples in it. Time that they do not cover was spent in
    /// the kernel, out of an ordinary user's sight, and page faults may account for it.
    fn share_out_running(&mut self) {
        let running = std::mem::take(&mut self.running);
        let (Some(first), Some(last)) = (running.first(), running.last()) else {
            return;
        };
        let within = |kind| {
            Vec::from_iter(
                running
                    .iter()
                    .flat_map(|range| self.touching::<Sample>(kind, range)),
            )
        };
        let (samples, faults) = (within(TrackKind::Samples), within(TrackKind::PageFaults));
        let weight = |samples: &[Sample]| {
            samples
                .iter()
                .fold(0u64, |sum, it| sum.saturating_add(it.weight))
        };
        let total = running.iter().map(length).fold(0, u64::saturating_add);
        let mut unsampled = total.saturating_sub(weight(&samples));
        let period = samples.first().map_or(0, |sample| sample.weight);
        // A sample more or less is chance.
        if unsampled <= period.saturating_mul(2).max(total / 8) && !samples.is_empty() {
            unsampled = 0;
        }
        let sees_kernel = self
            .capture
            .facts()
            .get("sampling-covers")
            .is_some_and(|it| it.contains("kernel"));
        let faulting = if sees_kernel {
            0
        } else {
            unsampled.min(weight(&faults).saturating_mul(LONGEST_FAULT))
        };
        if sees_kernel && !samples.is_empty() {
            unsampled = 0;
        }

        for (samples, ns, are_faults) in [
            (&samples, total - unsampled, false),
            (&faults, faulting, true),
        ] {
            let all = weight(samples).max(1);
            for sample in samples.iter().filter(|_| ns > 0) {
                let path = code::path_of(self.capture, sample.stack);
                let class = if code::is_shader_compiler(self.capture, &path) {
                    Class::DriverCompile
                } else if are_faults || code::is_page_fault(self.capture, sample.stack) {
                    Class::PageFault
                } else {
                    Class::Running
                };
                let ns = (u128::from(ns) * u128::from(sample.weight) / u128::from(all)) as u64;
                let range =
                    sample.time.saturating_sub(ns / 2)..sample.time.saturating_add(ns / 2 + 1);
                self.found.push(Activity {
                    class,
                    path,
                    ns,
                    range,
                    waker: None,
                });
            }
        }
        if unsampled > faulting {
            self.found.push(Activity {
                class: Class::Unsampled,
                path: Vec::new(),
                ns: unsampled - faulting,
                range: first.start..last.end,
                waker: None,
            });
        }
    }
}

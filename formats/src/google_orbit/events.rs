//! Writes each of Orbit's events as one of ours.

use orbit_capture::{
    Call, CallSource, Capture, Counter, Instant, Loss, Present, Sample, Slice, State, ThreadState,
    TrackKind, Value, Wakeup, Writer,
};
use orbit_tracepoints::{
    CgroupMemorySample, MemorySample, MemoryTracks, PageFaultCounts, ProcessMemorySample,
    SystemMemorySample,
};
use prost::Message;
use rustc_hash::FxHashMap;

use super::calls::ImportedCalls;
use super::definitions::{ImportedDefinitions, known_id};
use super::messages::{self, CaptureEvent, DoubleValue, FloatValue, SignedValue, UnsignedValue};
use super::{SOURCE, gpu, names, text};

/// In the order of Orbit's numbers for them.
const STATES: [State; 10] = [
    State::Running,
    State::Runnable,
    State::Sleeping,
    State::Uninterruptible,
    State::Stopped,
    State::Traced,
    State::Dead,
    State::Zombie,
    State::Parked,
    State::Idle,
];
const UNBLOCKED: i32 = 1;
const CREATED: i32 = 2;
const HAS_STACK: i32 = 2;

pub(super) struct EventImporter {
    definitions: ImportedDefinitions,
    out: Writer,
    calls: ImportedCalls,
    memory: MemoryTracks,
    /// When each thread last stopped running.
    run_ends: FxHashMap<u32, u64>,
    submits: u64,
    spans_without_start: u64,
    malformed: u64,
    end: u64,
    finished: bool,
}

impl EventImporter {
    pub(super) fn new(definitions: ImportedDefinitions, out: Writer) -> Self {
        Self {
            end: definitions.start,
            definitions,
            out,
            calls: ImportedCalls::default(),
            memory: MemoryTracks::default(),
            run_ends: FxHashMap::default(),
            submits: 0,
            spans_without_start: 0,
            malformed: 0,
            finished: false,
        }
    }

    pub(super) fn add(&mut self, event: CaptureEvent) {
        match self.write(event) {
            Some(time) => self.end = self.end.max(time),
            None => self.malformed += 1,
        }
    }

    pub(super) fn finish(mut self) -> Capture {
        let (start, end) = (self.definitions.start, self.end);
        let began_earlier = self.calls.unpaired + self.spans_without_start;
        for (count, cause, omitted) in [
            (began_earlier, "spans began before the capture", true),
            (self.malformed, "events of the file are malformed", false),
        ] {
            if count > 0 {
                let (source, cause) = (SOURCE.into(), cause.to_owned());
                self.out.loss(Loss {
                    source,
                    cause,
                    count,
                    start,
                    end,
                    tid: None,
                    omitted,
                });
            }
        }
        self.calls.finish(end, &mut self.out);
        if self.finished {
            return self.out.into_capture();
        }
        self.out.warn(
            SOURCE,
            "the file is cut short or damaged; the events before that are kept",
        );
        self.out.into_capture().torn()
    }

    /// Returns the event's last moment, or 0 if it has none, and `None` if it is malformed.
    fn write(&mut self, event: CaptureEvent) -> Option<u64> {
        let Self {
            definitions,
            out,
            calls,
            ..
        } = self;
        Some(match event {
            CaptureEvent::Sample(messages::CallstackSample {
                pid,
                tid,
                stack,
                time,
            }) => {
                let (stack, status) = definitions.stack(stack, out);
                let (weight, track) = (
                    definitions.sample_period,
                    out.thread_track(TrackKind::Samples, pid, tid),
                );
                out.push(
                    track,
                    Sample {
                        time,
                        stack,
                        status,
                        weight,
                        detail: None,
                        is_spinning: false,
                    },
                );
                time
            }
            CaptureEvent::Call(messages::FunctionCall {
                pid,
                tid,
                function,
                end,
                duration,
            }) => {
                let name = match definitions.functions.get(&function) {
                    Some(name) => out.name(name),
                    None => out.name(&format!("function {function}")),
                };
                let (start, source) = (end.checked_sub(duration)?, CallSource::Hook);
                calls.add(
                    pid,
                    tid,
                    Call {
                        start,
                        end,
                        name,
                        source,
                        ..Call::default()
                    },
                );
                end
            }
            CaptureEvent::ScopeStart(event) => calls.start(&event, CallSource::Scope, out)?,
            CaptureEvent::AsyncStart(event) => calls.start(&event, CallSource::Async, out)?,
            CaptureEvent::AsyncString(event) => calls.async_string(&event, out)?,
            CaptureEvent::ScopeStop(stop) => {
                calls.stop(&stop);
                stop.time
            }
            CaptureEvent::AsyncStop(stop) => {
                calls.stop_async(&stop, out);
                stop.time
            }
            CaptureEvent::Int(event) | CaptureEvent::Int64(event) => {
                let SignedValue { pid, time, value } = Message::decode(&*event).ok()?;
                self.write_value(&event, pid, time, Value::Signed(value))?
            }
            CaptureEvent::Uint(event) | CaptureEvent::Uint64(event) => {
                let UnsignedValue { pid, time, value } = Message::decode(&*event).ok()?;
                self.write_value(&event, pid, time, Value::Unsigned(value))?
            }
            CaptureEvent::Float(event) => {
                let FloatValue { pid, time, value } = Message::decode(&*event).ok()?;
                self.write_value(&event, pid, time, Value::Float(value.into()))?
            }
            CaptureEvent::Double(event) => {
                let DoubleValue { pid, time, value } = Message::decode(&*event).ok()?;
                self.write_value(&event, pid, time, Value::Float(value))?
            }
            CaptureEvent::Slice(messages::SchedulingSlice {
                pid,
                tid,
                cpu,
                end,
                duration,
            }) => {
                let track = out.track(TrackKind::Cpu, 0, cpu.try_into().ok()?, "");
                let (start, pid) = (end.checked_sub(duration)?, known_id(pid).unwrap_or(0));
                out.push(
                    track,
                    Slice {
                        start,
                        end,
                        pid,
                        tid,
                    },
                );
                end
            }
            CaptureEvent::ThreadState(state) => self.write_state(&state)?,
            CaptureEvent::GpuJob(job) => {
                gpu::add_job(&job, definitions, out);
                job.finish
            }
            CaptureEvent::Submission(submission) => {
                self.submits += 1;
                self.spans_without_start +=
                    gpu::add_submission(submission, self.submits, definitions, calls, out);
                0
            }
            CaptureEvent::Present(messages::PresentEvent {
                pid,
                tid,
                start,
                duration,
            }) => {
                let track = out.track(TrackKind::Presents, pid, 0, &definitions.program);
                let blocked = Some(duration).filter(|&duration| duration > 0);
                out.push(
                    track,
                    Present {
                        time: start,
                        blocked,
                        tid,
                        after_gap: false,
                    },
                );
                start
            }
            CaptureEvent::Tracepoint(messages::TracepointEvent { pid, time, name }) => {
                let text = definitions.tracepoints.get(&name)?;
                let pid = if pid == definitions.pid { pid } else { 0 };
                let (track, name) = (out.track(TrackKind::Instants, pid, 0, text), out.name(text));
                out.push(
                    track,
                    Instant {
                        time,
                        name,
                        link: 0,
                    },
                );
                time
            }
            CaptureEvent::Memory(memory) => {
                self.memory.write(memory.time, &memory_sample(&memory), out);
                memory.time
            }
            CaptureEvent::LostRecords(lost) | CaptureEvent::LateRecords(lost) => {
                out.loss(Loss {
                    source: SOURCE.into(),
                    cause: "Orbit lost records while recording (at least that many)".to_owned(),
                    count: 1,
                    start: lost.end.saturating_sub(lost.duration),
                    end: lost.end,
                    ..Loss::default()
                });
                lost.end
            }
            CaptureEvent::Warning(said)
            | CaptureEvent::ApiError(said)
            | CaptureEvent::HookError(said) => self.repeat("Orbit warned", &said.lines),
            CaptureEvent::PerfErrors(said) => self.repeat("Orbit could not record", &said.lines),
            CaptureEvent::Finished(finished) => {
                self.finished = true;
                let error = Some(finished.error).filter(|_| finished.status != 0);
                self.repeat("Orbit's recording ended early", error.as_slice())
            }
            CaptureEvent::Started(_)
            | CaptureEvent::String(_)
            | CaptureEvent::Stack(_)
            | CaptureEvent::Address(_)
            | CaptureEvent::Module(_)
            | CaptureEvent::Modules(_)
            | CaptureEvent::ThreadName(_)
            | CaptureEvent::ThreadNames(_)
            | CaptureEvent::TracepointName(_) => 0,
        })
    }

    fn repeat(&mut self, introduction: &str, lines: &[Vec<u8>]) -> u64 {
        if !lines.is_empty() {
            self.out.warn(
                SOURCE,
                &format!("{introduction}: {}", text(&lines.join(&b", "[..]))),
            );
        }
        0
    }

    fn write_value(&mut self, event: &[u8], pid: u32, time: u64, value: Value) -> Option<u64> {
        let track = self
            .out
            .track(TrackKind::Counter, pid, 0, &names::of_value(event)?);
        self.out.push(track, Counter { time, value });
        Some(time)
    }

    fn write_state(&mut self, slice: &messages::ThreadStateSlice) -> Option<u64> {
        let Self {
            definitions,
            out,
            run_ends,
            ..
        } = self;
        let (tid, start, end) = (slice.tid, slice.end.checked_sub(slice.duration)?, slice.end);
        let state = *STATES.get(usize::try_from(slice.state).ok()?)?;
        let waker = known_id(slice.waker).filter(|_| state == State::Runnable);
        let wakeup = match (state, slice.wake_reason, waker) {
            (State::Runnable, CREATED, _) => Wakeup::Created,
            (State::Runnable, UNBLOCKED, Some(_)) => Wakeup::Thread,
            (State::Runnable, UNBLOCKED, None) => Wakeup::Interrupt,
            (State::Runnable, ..) if run_ends.get(&tid) == Some(&start) => Wakeup::Preempted,
            _ => Wakeup::Unknown,
        };
        if state == State::Running {
            run_ends.insert(tid, end);
        }
        let track = out.thread_track(TrackKind::ThreadStates, definitions.process_of(tid), tid);
        out.push(
            track,
            ThreadState {
                start,
                end,
                state,
                wakeup,
                waker,
                cpu: None,
            },
        );

        if slice.stack_status == HAS_STACK && (waker.is_some() || state != State::Runnable) {
            let (kind, owner, detail) = match waker {
                Some(waker) => (TrackKind::WakeStacks, waker, Some(tid.into())),
                None => (TrackKind::WaitStacks, tid, None),
            };
            let (stack, status) = definitions.stack(slice.stack, out);
            let track = out.thread_track(kind, definitions.process_of(owner), owner);
            out.push(
                track,
                Sample {
                    time: start,
                    stack,
                    status,
                    weight: 0,
                    detail,
                    is_spinning: false,
                },
            );
        }
        Some(end)
    }
}

/// Orbit writes -1 for what it could not read.
fn memory_sample(memory: &messages::MemoryUsageEvent) -> MemorySample {
    let count = |value: i64| u64::try_from(value).ok();
    let kib = |value| count(value)?.checked_mul(1024);
    let faults = |all, major| {
        Some(PageFaultCounts::from_all_and_major(
            count(all)?,
            count(major)?,
        ))
    };
    MemorySample {
        system: memory.system.as_ref().and_then(|system| {
            Some(SystemMemorySample {
                total: kib(system.total_kb)?,
                free: kib(system.free_kb)?,
                buffers_and_cached: kib(system.buffers_kb)?.checked_add(kib(system.cached_kb)?)?,
                faults: faults(system.faults, system.major_faults),
            })
        }),
        process: memory.process.as_ref().and_then(|process| {
            let (minor, major) = (count(process.minor_faults)?, count(process.major_faults)?);
            Some(ProcessMemorySample {
                anonymous: kib(process.anonymous_kb)?,
                faults: PageFaultCounts { minor, major },
            })
        }),
        cgroup: memory.cgroup.as_ref().and_then(|cgroup| {
            Some(CgroupMemorySample {
                limit: count(cgroup.limit),
                anonymous: count(cgroup.anonymous)?,
                mapped_files: count(cgroup.mapped_files)?,
                faults: faults(cgroup.faults, cgroup.major_faults)?,
            })
        }),
    }
}

//! Sends each record to the scheduler or the job matcher, and writes what comes of it.

use orbit_capture::{GpuJob, Instant, Level, Loss, TrackKind, Wakeup, Writer};

use crate::decoder::{ShortRecord, TracepointDecoder, current_task, in_interrupt};
use crate::event::{JobKey, KernelEvent};
use crate::jobs::{FinishedJob, JobMatcher};
use crate::scheduler::Scheduler;
use crate::setup::{SOURCE, TraceSetup};
use crate::threads::{TaskIds, WakeCause};

/// One raw tracepoint record.
#[derive(Clone, Copy, Debug)]
pub struct TracepointRecord<'a> {
    pub time: u64,
    pub cpu: u32,
    pub bytes: &'a [u8],
    /// The task that was on the core, if the source says who it is.
    pub current: Option<TaskIds>,
}

impl TracepointRecord<'_> {
    /// The id that records use for the task that was on the core.
    pub fn task(&self) -> Option<u32> {
        current_task(self.bytes)
    }
}

/// Turns one machine's records, in time order, into the events of a capture.
pub struct TraceInterpreter {
    decoder: TracepointDecoder,
    pub scheduler: Scheduler,
    jobs: JobMatcher,
    is_live: bool,
    monotonic: bool,
    /// The times of the first and the latest record.
    span: Option<(u64, u64)>,
    saw_switches: bool,
    malformed: u64,
}

impl TraceInterpreter {
    pub fn new(decoder: TracepointDecoder, setup: &TraceSetup<'_>) -> Self {
        Self {
            decoder,
            scheduler: Scheduler::new(setup),
            jobs: JobMatcher::default(),
            is_live: setup.watched_since.is_some(),
            monotonic: setup.monotonic,
            span: None,
            saw_switches: false,
            malformed: 0,
        }
    }

    #[inline]
    pub fn record(&mut self, record: &TracepointRecord<'_>, out: &mut Writer) {
        let &TracepointRecord {
            time,
            cpu,
            bytes,
            current,
        } = record;
        let span = self.span.get_or_insert((time, time));
        span.1 = span.1.max(time);
        let (event, task) = match (self.decoder.decode(bytes), record.task()) {
            (Ok(Some(event)), Some(task)) => (event, task),
            (Ok(None), _) => return,
            (Err(ShortRecord), _) | (_, None) => return self.malformed += 1,
        };
        let job = match event {
            KernelEvent::Switch {
                prev,
                prev_state,
                next,
            } => {
                self.saw_switches = true;
                return self
                    .scheduler
                    .switch((time, cpu), (prev, current, prev_state), next, out);
            }
            KernelEvent::Waking { task: woken } => {
                let cause = self.cause(record, task);
                return self.scheduler.wake(time, woken.id, cause, false, out);
            }
            KernelEvent::Woken { task: woken } => {
                // An interrupt here may only be another core passing the wake-up on.
                let cause = Some(self.cause(record, task)).filter(|it| it.0 != Wakeup::Interrupt);
                return self
                    .scheduler
                    .wake(time, woken.id, cause.unwrap_or_default(), true, out);
            }
            KernelEvent::Created { task: new } => {
                let creator = self.scheduler.ids_of(task, current).tid;
                return self.scheduler.created(time, new.id, Some(creator));
            }
            KernelEvent::Timer { running } => {
                if running {
                    self.scheduler.observe(time, cpu, task, current, out);
                }
                return self.scheduler.timer(cpu, running, out);
            }
            KernelEvent::Vblank {
                crtc,
                sequence,
                precise_time,
            } => {
                let time = precise_time.filter(|_| self.monotonic).unwrap_or(time);
                let track = out.track(
                    TrackKind::Instants,
                    0,
                    crtc.into(),
                    &format!("vblank {crtc}"),
                );
                let name = out.name("vblank");
                return out.push(
                    track,
                    Instant {
                        time,
                        name,
                        link: sequence.into(),
                    },
                );
            }
            KernelEvent::Marker { text } => {
                let writer = self.scheduler.ids_of(task, current);
                let track = out.track(TrackKind::Instants, writer.pid, 0, "trace markers");
                let name = out.name(&String::from_utf8_lossy(text));
                return out.push(
                    track,
                    Instant {
                        time,
                        name,
                        link: 0,
                    },
                );
            }
            KernelEvent::JobQueued { key, queue, number } => self.jobs.queued(
                time,
                key,
                queue,
                number,
                self.scheduler.ids_of(task, current),
            ),
            KernelEvent::JobRun { key, queue } => self.jobs.run(time, key, queue),
            KernelEvent::JobDone { key } => self.jobs.done(time, key),
        };
        if let Some(job) = job {
            write_job(&job, out);
            // A file has no target, and what uses the GPU is what its reader came for.
            if !self.is_live && job.submitter.pid != 0 {
                let name = out
                    .process_name(job.submitter.pid)
                    .unwrap_or_default()
                    .to_owned();
                out.process(job.submitter.pid, &name, true);
            }
        }
    }

    /// The events of one core, or of any if it is `None`, are missing from `start` to `end`.
    pub fn gap(&mut self, cpu: Option<u32>, start: u64, end: u64, out: &mut Writer) {
        self.scheduler.gap(cpu, start, end, out);
        self.gpu_gap(end);
    }

    /// GPU events that have a buffer of their own are missing, up to `end`.
    pub fn gpu_gap(&mut self, end: u64) {
        self.jobs.gap(end);
    }

    /// Ends what is under way at `time`, and says what could not be written.
    pub fn finish(mut self, time: u64, out: &mut Writer) {
        self.scheduler.finish(time, out);
        self.jobs.finish(time);
        let (start, end) = self.span.unwrap_or_default();
        let mut count = |count: u64, cause: &str, omitted: bool| {
            if count > 0 {
                let (source, cause) = (SOURCE.into(), cause.to_owned());
                out.loss(Loss {
                    source,
                    cause,
                    count,
                    start,
                    end,
                    tid: None,
                    omitted,
                });
            }
        };
        count(
            self.malformed,
            "tracepoint records were shorter than their format says",
            false,
        );

        let cause = "GPU jobs were not seen from submission to finish";
        count(self.jobs.incomplete, cause, true);

        for job in &self.jobs.stuck {
            let track = out.track(TrackKind::Instants, 0, 0, "unfinished GPU jobs");
            let (timeline, tid) = (&job.timeline, job.submitter.tid);
            let name = out.name(&format!(
                "a job of thread {tid} on {timeline} never finished"
            ));
            out.push(
                track,
                Instant {
                    time: job.scheduled,
                    name,
                    link: 0,
                },
            );
            let message =
                format!("a GPU job on {timeline} never finished; `dmesg` says if the GPU hung");
            out.warn(SOURCE, &message);
        }
        if self.saw_switches && !self.scheduler.saw_wakeups && !self.is_live {
            let message = "the trace has no wake-ups, so each wait includes the wait for a core \
                           that followed it; record sched:sched_waking too";
            out.notice(Level::Info, SOURCE, message);
        }
    }

    #[inline]
    fn cause(&self, record: &TracepointRecord<'_>, task: u32) -> WakeCause {
        if self.scheduler.in_timer(record.cpu) {
            (Wakeup::Timer, None)
        } else if task == 0 || in_interrupt(record.bytes) {
            (Wakeup::Interrupt, None)
        } else {
            (
                Wakeup::Thread,
                Some(self.scheduler.ids_of(task, record.current).tid),
            )
        }
    }
}

fn write_job(job: &FinishedJob<'_>, out: &mut Writer) {
    let (context, seqno) = match job.key {
        JobKey::Fence { context, seqno } => (context.into(), seqno.into()),
        JobKey::Address(_) => (0, job.number.unwrap_or(0)),
    };
    let track = out.track(TrackKind::GpuJobs, 0, 0, job.timeline);
    out.push(
        track,
        GpuJob {
            start: job.submit,
            end: job.finish,
            context,
            seqno,
            pid: Some(job.submitter.pid).filter(|&pid| pid != 0),
            tid: Some(job.submitter.tid),
            submitted: Some(job.submit),
            scheduled: Some(job.scheduled),
            started: Some(job.start),
            finished: Some(job.finish),
        },
    );
}

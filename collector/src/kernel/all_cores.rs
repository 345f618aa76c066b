//! Tracepoints on every core, which take privilege.

use orbit_capture::{Level, TimeRange, Writer};
use orbit_process::{ProcessDir, ProcessTree, machine};
use orbit_shared_mem::now_ns;
use orbit_tracepoints::{SOURCE, TaskIds, TraceInterpreter, TraceSetup};

use super::catalog::TracepointCatalog;
use super::first_waits::FirstWaits;
use super::missed_switches::MissedSwitchDetector;
use super::recorder::{SchedulingRecorder, count_loss};
use super::tracefs::Tracefs;
use super::unavailable::{SourceUnavailable, no_jobs};
use crate::Context;
use crate::perf::{
    PerfBuffer, PerfData, PerfEvent, PerfEventKind, PerfRecord, PerfSession, PerfTarget, RingSizes,
};
use crate::sightings::{Sighting, SightingInbox};

/// A switch and its wake-up take 176 bytes, so one core can make 100,000 a second for 0.2 s.
const SCHEDULER_BYTES: usize = 4 << 20;
/// On a machine with many cores, each gets less.
const ALL_SCHEDULER_BYTES: usize = 64 << 20;
/// GPU events have rings of their own, which a storm of switches cannot fill.
const GPU_BYTES: usize = 512 << 10;
const GPU_BUFFER: usize = 1;

/// Records every thread on every core, and the states and wakers of the game's.
pub(super) struct AllCoresRecorder {
    kernel: TraceInterpreter,
    first_waits: FirstWaits,
    missed_switches: MissedSwitchDetector,
    sightings: SightingInbox,
    in_container: bool,
    /// How many of the session's first events are the scheduler's tracepoints.
    tracepoints: usize,
    /// The game's processes that the other sources have not been told of yet.
    new_processes: Vec<u32>,
    /// When the last of the events had been turned on.
    start: u64,
}

pub(super) fn open(
    context: &Context,
) -> Result<(PerfSession, AllCoresRecorder), SourceUnavailable> {
    let tracefs = Tracefs::open()?;
    let thread_states = context.options.thread_states;
    let mut catalog = TracepointCatalog::scheduler(&tracefs, thread_states)?;
    let mut jobs = catalog.add_gpu(&tracefs).map(drop);

    let cores = rustix::thread::sched_getaffinity(None).map_or(1, |set| set.count().max(1));
    let bytes = (ALL_SCHEDULER_BYTES / cores as usize).clamp(1 << 20, SCHEDULER_BYTES);
    // Root in a container may have a limit on locked memory, and the samples need their share.
    let bytes = bytes.min(RingSizes::for_this_user().samples / 2);
    let tracepoints = catalog.scheduler.len();
    catalog.scheduler.push(PerfEvent {
        tasks: true,
        ..PerfEvent::new(PerfEventKind::Dummy)
    });
    let missed_switches = MissedSwitchDetector::add_to(&mut catalog.scheduler);
    let mut buffers = vec![PerfBuffer {
        bytes,
        events: catalog.scheduler,
    }];
    if !catalog.gpu.is_empty() {
        buffers.push(PerfBuffer {
            bytes: GPU_BYTES,
            events: catalog.gpu,
        });
    }
    let session = match PerfSession::open(PerfTarget::System, &buffers) {
        Err(error) if buffers.len() > GPU_BUFFER => {
            jobs = Err(error.into());
            PerfSession::open(PerfTarget::System, &buffers[..GPU_BUFFER])?
        }
        opened => opened?,
    };
    let start = now_ns();
    if let Err(why) = jobs {
        context.notice(Level::Info, SOURCE, &no_jobs(&why));
    }

    let followed = ProcessTree::new(context.target.pid()).list();
    let in_container = machine::in_pid_namespace();
    let setup = TraceSetup {
        watched_since: Some(start),
        followed: Some(&followed),
        thread_states,
        in_container,
        monotonic: true,
    };
    // In a container, nothing says which id the tracepoints have for a thread until it runs.
    let mut first_waits = FirstWaits::default();
    if !in_container {
        first_waits.read(&followed, |state| state);
    }
    let kernel = TraceInterpreter::new(catalog.decoder, &setup);
    Ok((
        session,
        AllCoresRecorder {
            kernel,
            first_waits,
            missed_switches,
            sightings: context.sightings(),
            in_container,
            tracepoints,
            new_processes: followed,
            start,
        },
    ))
}

impl SchedulingRecorder for AllCoresRecorder {
    #[inline]
    fn record(&mut self, record: &PerfRecord<'_>, out: &mut Writer) {
        let &PerfRecord {
            time,
            cpu,
            pid,
            tid,
            ..
        } = record;
        // perf gives 0 for a task outside our namespace, and -1 for one that was reaped.
        let is_known = |id| id != 0 && id != u32::MAX;
        let current = (is_known(pid) && is_known(tid)).then_some(TaskIds { pid, tid });
        match record.data {
            PerfData::Sample(ref sample) if time >= self.start => {
                self.first_waits
                    .apply(time, &mut self.kernel.scheduler, out);
                self.missed_switches.count_sample();
                let record = orbit_tracepoints::TracepointRecord {
                    time,
                    cpu,
                    bytes: sample.raw,
                    current,
                };
                self.kernel.record(&record, out);
            }
            PerfData::Switch {
                out: is_out,
                other: Some((_, other)),
                ..
            } if self.missed_switches.skips_a_switch(cpu, tid, is_out, other)
                && time >= self.start =>
            {
                self.kernel.scheduler.unreported_switch(time, cpu, out);
            }
            PerfData::Fork { parent_pid, .. } if pid == tid => {
                let is_followed = self.kernel.scheduler.forked(parent_pid, pid);
                self.new_processes.extend(is_followed.then_some(pid));
            }
            PerfData::Exit if time >= self.start => {
                if let Some(ids) = current {
                    self.kernel.scheduler.exiting(time, cpu, ids, out);
                }
            }
            PerfData::Lost { count, since } if record.buffer == GPU_BUFFER => {
                self.kernel.gpu_gap(time);
                count_loss("GPU events", count, since.max(self.start)..time, out);
            }
            PerfData::Lost { count, since } => {
                let since = since.max(self.start);
                self.kernel.scheduler.gap(Some(cpu), since, time, out);
                count_loss("scheduler events", count, since..time, out);
            }
            _ => {}
        }
    }

    fn caught_up(&mut self, time: u64, context: &Context) {
        self.new_processes
            .drain(..)
            .for_each(|pid| context.add_process(pid));
        let scheduler = &mut self.kernel.scheduler;
        let pids = scheduler.take_unnamed_processes().into_iter();
        let names: Vec<_> = pids
            .filter_map(|pid| Some((pid, ProcessDir::new(pid).kernel_name()?)))
            .collect();
        let mut out = context.writer.lock();
        self.first_waits.apply(time, scheduler, &mut out);
        for (pid, name) in names {
            out.process(pid, &name, false);
        }
    }

    fn steer(&mut self, session: &mut PerfSession, time: u64, context: &Context) {
        self.missed_switches.steer(session);
        while let Some(Sighting { pid, .. }) = self.sightings.next(time) {
            let is_new = (self.kernel.scheduler).follow(pid, &mut context.writer.lock());
            if is_new && !self.in_container {
                self.first_waits.read(&[pid], |state| state);
            }
        }
    }

    fn set_enabled(&mut self, session: &mut PerfSession, is_on: bool) {
        (0..self.tracepoints).for_each(|event| session.set_enabled(event, is_on));
        self.missed_switches.set_enabled(session, is_on);
    }

    fn record_while_paused(&mut self, record: &PerfRecord<'_>, out: &mut Writer) {
        if record.buffer == GPU_BUFFER || matches!(record.data, PerfData::Fork { .. }) {
            self.record(record, out);
        }
    }

    fn resume(&mut self, pause: TimeRange, context: &Context) {
        (self.kernel.scheduler).gap(None, pause.start, pause.end, &mut context.writer.lock());
        if !self.in_container {
            (self.first_waits).read(&Vec::from_iter(context.processes()), |state| state);
        }
    }

    fn finish(self, time: u64, context: &Context) {
        self.kernel.finish(time, &mut context.writer.lock());
    }
}

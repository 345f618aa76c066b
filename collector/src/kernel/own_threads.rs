//! Context-switch records of the game's own threads, which any user may have.

use orbit_capture::{State, TimeRange, Writer};
use orbit_process::{ProcessDir, ProcessTree, ThreadDir};
use orbit_shared_mem::now_ns;
use orbit_tracepoints::{Scheduler, TaskIds, TraceSetup};

use super::first_waits::FirstWaits;
use super::recorder::{SchedulingRecorder, count_loss};
use super::unavailable::SourceUnavailable;
use crate::perf::{
    LateAttacher, PerfBuffer, PerfData, PerfEvent, PerfEventKind, PerfRecord, PerfSession,
    PerfTarget, RingSizes,
};
use crate::{Context, Target};

/// Records when the game's threads run, are preempted and block.
pub(super) struct OwnThreadsRecorder {
    scheduler: Scheduler,
    first_waits: FirstWaits,
    /// Threads whose names are still to be read from `/proc`, and whose processes the other sources
    /// are still to be told of.
    new_threads: Vec<ThreadDir>,
    start: u64,
    late_attacher: LateAttacher,
    /// Processes that were attached to later, each with the time from which all its events are on,
    /// until the records reach that time.
    latecomers: Vec<(u32, u64)>,
}

pub(super) fn event() -> PerfEvent {
    PerfEvent {
        switches: true,
        ..PerfEvent::new(PerfEventKind::Dummy)
    }
}

pub(super) fn open(
    context: &Context,
) -> Result<(PerfSession, OwnThreadsRecorder), SourceUnavailable> {
    let (target, running) = match context.target {
        Target::Held(pid) => (PerfTarget::Held(pid), Vec::new()),
        Target::Running(pid) => (PerfTarget::Running(pid), ProcessTree::new(pid).list()),
    };
    let session = PerfSession::open(
        target,
        &[PerfBuffer {
            bytes: RingSizes::for_this_user().thread_states,
            // Apart, so that the first can be turned off.
            events: vec![
                event(),
                PerfEvent {
                    tasks: true,
                    ..PerfEvent::new(PerfEventKind::Dummy)
                },
            ],
        }],
    )?;
    let start = now_ns();
    let scheduler = Scheduler::new(&TraceSetup {
        watched_since: Some(start),
        thread_states: context.options.thread_states,
        ..TraceSetup::default()
    });
    let mut own = OwnThreadsRecorder {
        scheduler,
        first_waits: FirstWaits::default(),
        new_threads: Vec::new(),
        start,
        late_attacher: LateAttacher::new(context),
        latecomers: Vec::new(),
    };
    own.read_threads(&running);
    Ok((session, own))
}

impl OwnThreadsRecorder {
    /// Takes note of the threads of processes that were already running.
    fn read_threads(&mut self, pids: &[u32]) {
        self.first_waits.read(pids, |_| State::Blocked);
        let threads = pids.iter().flat_map(|&pid| ProcessDir::new(pid).threads());
        self.new_threads.extend(threads);
    }

    /// Tells the scheduler what has happened by `time` besides the records.
    fn advance(&mut self, time: u64, out: &mut Writer) {
        for (_, since) in self.latecomers.extract_if(.., |(_, since)| *since <= time) {
            self.scheduler.own_threads_added(since);
        }
        self.first_waits.apply(time, &mut self.scheduler, out);
    }
}

impl SchedulingRecorder for OwnThreadsRecorder {
    fn record(&mut self, record: &PerfRecord<'_>, out: &mut Writer) {
        let &PerfRecord {
            time,
            cpu,
            pid,
            tid,
            ..
        } = record;
        self.advance(time, out);
        // Events are turned on one by one, so a thread's records have holes until the last is on.
        let is_joining = self.latecomers.iter().any(|&(late, _)| late == pid);
        if time < self.start || (is_joining && !matches!(record.data, PerfData::Lost { .. })) {
            return;
        }
        let (scheduler, ids) = (&mut self.scheduler, TaskIds { pid, tid });
        if let PerfData::Comm { name, .. } = record.data {
            out.thread(pid, tid, &String::from_utf8_lossy(name));
        }
        match record.data {
            // The events of a launched program begin in the middle of its first slice.
            PerfData::Switch { out: false, .. } | PerfData::Comm { exec: true, .. } => {
                scheduler.own_switch_in(time, cpu, ids, out);
            }
            PerfData::Switch { preempted, .. } => {
                let state = if preempted {
                    State::Runnable
                } else {
                    State::Blocked
                };
                scheduler.own_switch_out(time, cpu, ids, state, out);
            }
            PerfData::Exit => scheduler.own_switch_out(time, cpu, ids, State::Dead, out),
            PerfData::Fork { parent_tid, .. } => {
                self.new_threads.push(ThreadDir { pid, tid });
                scheduler.own_created(time, ids, parent_tid, out);
            }
            PerfData::Lost { count, since } => {
                let since = since.max(self.start);
                scheduler.gap(Some(cpu), since, time, out);
                count_loss("context switches", count, since..time, out);
            }
            _ => {}
        }
    }

    fn caught_up(&mut self, time: u64, context: &Context) {
        for thread in self.new_threads.drain(..) {
            context.add_process(thread.pid);
            if let Some(name) = thread.name() {
                context.writer.lock().thread(thread.pid, thread.tid, &name);
            }
        }
        self.advance(time, &mut context.writer.lock());
    }

    fn steer(&mut self, session: &mut PerfSession, time: u64, _: &Context) {
        let pids = self.late_attacher.attach(session, time);
        let since = now_ns();
        self.latecomers.extend(pids.iter().map(|&pid| (pid, since)));
        self.read_threads(&pids);
    }

    fn set_enabled(&mut self, session: &mut PerfSession, is_on: bool) {
        session.set_enabled(0, is_on);
    }

    fn record_while_paused(&mut self, record: &PerfRecord<'_>, out: &mut Writer) {
        let &PerfRecord { pid, tid, .. } = record;
        match record.data {
            PerfData::Comm { name, .. } => out.thread(pid, tid, &String::from_utf8_lossy(name)),
            PerfData::Fork { .. } if pid == tid => self.new_threads.push(ThreadDir { pid, tid }),
            _ => {}
        }
    }

    fn resume(&mut self, pause: TimeRange, context: &Context) {
        (self.scheduler).gap(None, pause.start, pause.end, &mut context.writer.lock());
        (self.first_waits).read(&Vec::from_iter(context.processes()), |_| State::Blocked);
    }

    fn finish(mut self, time: u64, context: &Context) {
        self.scheduler.finish(time, &mut context.writer.lock());
        self.late_attacher.finish();
    }
}

//! Context-switch records of the game's own threads, which any user may have.

use orbit_capture::{State, Writer};
use orbit_process::{ProcessDir, ProcessTree, ThreadDir};
use orbit_shared_mem::now_ns;
use orbit_tracepoints::{Ids, Scheduler, Setup};

use super::first_waits::FirstWaits;
use super::{Recorder, Unavailable, count_loss};
use crate::perf::{self, Buffer, Data, Event, Kind, Record, Session};
use crate::{Context, Target};

/// Room for 4,000 switches on each core. The samples need most of what a user may lock.
const BYTES: usize = 256 << 10;

pub(super) struct Own {
    scheduler: Scheduler,
    first_waits: FirstWaits,
    /// Those still to be named, and to be made known to the other sources.
    new_threads: Vec<ThreadDir>,
    start: u64,
}

pub(super) fn event() -> Event {
    Event {
        switches: true,
        tasks: true,
        ..Event::new(Kind::Dummy)
    }
}

pub(super) fn open(context: &Context) -> Result<(Session, Own), Unavailable> {
    let (target, running) = match context.target {
        Target::Held(pid) => (perf::Target::Held(pid), Vec::new()),
        Target::Running(pid) => (perf::Target::Running(pid), ProcessTree::new(pid).list()),
    };
    let session = Session::open(
        target,
        &[Buffer {
            bytes: BYTES,
            events: vec![event()],
        }],
    )?;
    let start = now_ns();
    let scheduler = Scheduler::new(&Setup {
        watched_since: Some(start),
        thread_states: context.options.thread_states,
        ..Setup::default()
    });
    let first_waits = FirstWaits::read(&running, |_| State::Blocked);
    Ok((
        session,
        Own {
            scheduler,
            first_waits,
            new_threads: (running.iter())
                .flat_map(|&pid| ProcessDir::new(pid).threads())
                .collect(),
            start,
        },
    ))
}

impl Recorder for Own {
    fn record(&mut self, record: &Record<'_>, out: &mut Writer) {
        let &Record {
            time,
            cpu,
            pid,
            tid,
            ..
        } = record;
        if time < self.start {
            return;
        }
        let (scheduler, ids) = (&mut self.scheduler, Ids { pid, tid });
        self.first_waits.apply(time, scheduler, out);
        if let Data::Comm { name, .. } = record.data {
            out.thread(pid, tid, &String::from_utf8_lossy(name));
        }
        match record.data {
            // The events of a launched program begin in the middle of its first slice.
            Data::Switch { out: false, .. } | Data::Comm { exec: true, .. } => {
                scheduler.own_switch_in(time, cpu, ids, out);
            }
            Data::Switch { preempted, .. } => {
                let state = if preempted {
                    State::Runnable
                } else {
                    State::Blocked
                };
                scheduler.own_switch_out(time, cpu, ids, state, out);
            }
            Data::Exit => scheduler.own_switch_out(time, cpu, ids, State::Dead, out),
            Data::Fork { parent_tid, .. } => {
                self.new_threads.push(ThreadDir { pid, tid });
                scheduler.own_created(time, ids, parent_tid, out);
            }
            Data::Lost { count, since } => {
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
        self.first_waits
            .apply(time, &mut self.scheduler, &mut context.writer.lock());
    }

    fn finish(mut self, time: u64, out: &mut Writer) {
        self.scheduler.finish(time, out);
    }
}

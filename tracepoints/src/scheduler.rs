//! Follows threads on and off the cores, and writes slices and thread states.
//!
//! Only what is known is written. Where events are missing, the affected slice or state is cut at
//! the last sure moment or left out, and nothing more is said of it until the next event.

use orbit_capture::{Loss, Slice, State, TrackId, TrackKind, Wakeup, Writer};
use rustc_hash::FxHashMap;

use crate::event::{Comm, Task};
use crate::setup::{SOURCE, TraceSetup};
use crate::threads::{TaskIds, ThreadDirectory, TrackedThread, WakeCause};

const IDLE: u32 = 0;
const NO_CAUSE: WakeCause = (Wakeup::Unknown, None);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Occupant {
    /// No switch has been seen on the core. `since` is set if none can have been missed from that
    /// time on, so that the next task to leave must have run since then.
    Unknown { since: Option<u64> },
    Task {
        id: u32,
        since: u64,
        comm: Option<Comm>,
    },
}

struct CoreState {
    occupant: Occupant,
    track: TrackId,
    in_timer: bool,
    /// The last switch, to tell a repeated record by.
    last_switch: Option<(u64, u32, u32)>,
}

/// The state of every core and thread. Events must arrive in time order.
pub struct Scheduler {
    cores: Vec<CoreState>,
    threads: FxHashMap<u32, TrackedThread>,
    directory: ThreadDirectory,
    /// The first moment from which no switch has been missed, in a live recording.
    watched_since: Option<u64>,
    /// Until then, some core's events are missing, so any thread may have woken and run unseen.
    blind_until: u64,
    pub(crate) saw_wakeups: bool,
}

impl Scheduler {
    pub fn new(setup: &TraceSetup<'_>) -> Self {
        Self {
            cores: Vec::new(),
            threads: FxHashMap::default(),
            directory: ThreadDirectory::new(
                setup.followed,
                setup.thread_states,
                setup.in_container,
            ),
            watched_since: setup.watched_since,
            blind_until: 0,
            saw_wakeups: false,
        }
    }

    /// Follows a new process if its parent is followed, and returns whether it is.
    pub fn forked(&mut self, parent_pid: u32, pid: u32) -> bool {
        let Some(followed) = &mut self.directory.followed else {
            return true;
        };
        let is_followed = followed.contains(&parent_pid);
        match is_followed {
            true => followed.insert(pid),
            false => followed.remove(&pid),
        };
        is_followed
    }

    /// Follows a process that does not descend from a followed one, and returns whether it is new.
    pub fn follow(&mut self, pid: u32, out: &mut Writer) -> bool {
        let followed = self.directory.followed.as_mut();
        if !followed.is_some_and(|pids| pids.insert(pid)) {
            return false;
        }
        for thread in self.threads.values_mut() {
            if let Some(ids) = thread.ids.take_if(|ids| ids.pid == pid) {
                self.directory.identify(thread, ids, out);
            }
        }
        true
    }

    /// An exit record: the thread on `cpu` is `ids`, and is about to end.
    ///
    /// A switch says which process the outgoing thread belongs to, except for a thread's last
    /// switch, when the kernel has already released its ids. A thread that lives for a single
    /// time slice has no other, so this is the only record that identifies it.
    pub fn exiting(&mut self, time: u64, cpu: u32, ids: TaskIds, out: &mut Writer) {
        let occupant = self.core(cpu, out).occupant;
        let task = match occupant {
            _ if !self.directory.in_container => ids.tid,
            Occupant::Task { id, .. }
                if self.threads.get(&id).is_some_and(|it| it.ids.is_none()) =>
            {
                id
            }
            _ => return,
        };
        self.observe(time, cpu, task, Some(ids), out);
    }

    /// The processes seen since the last call whose names no event has given.
    pub fn take_unnamed_processes(&mut self) -> Vec<u32> {
        std::mem::take(&mut self.directory.unnamed_processes)
    }

    /// States what a thread was doing when the recording began. Records must use the same id for it.
    /// `Runnable` includes running, as in `/proc`; the thread's next switch tells which it was.
    pub fn introduce(&mut self, time: u64, ids: TaskIds, state: Option<State>, out: &mut Writer) {
        let thread = self.threads.entry(ids.tid).or_default();
        self.directory.identify(thread, ids, out);
        match state.filter(|_| thread.current.is_none() && time >= self.blind_until) {
            Some(State::Runnable) => thread.ready_since = Some(time),
            Some(wait) => thread.begin(time, wait, NO_CAUSE, None),
            None => {}
        }
    }

    /// The events of one core, or of any if it is `None`, are missing from `start` to `end`.
    pub fn gap(&mut self, cpu: Option<u32>, start: u64, end: u64, out: &mut Writer) {
        for cpu in cpu.map_or(0..self.cores.len() as u32, |cpu| cpu..cpu + 1) {
            self.vacate(cpu, start, out);
            let since = self.watched_since.map(|_| end);
            let core = self.core(cpu, out);
            (core.occupant, core.in_timer) = (Occupant::Unknown { since }, false);
        }
        // During an earlier gap that is still open, the waiting threads have already lost their
        // states.
        if start >= self.blind_until {
            for thread in self.threads.values_mut() {
                if thread.state() != Some(State::Running) {
                    thread.end(start, out);
                }
            }
            // A file may have any number of threads and of gaps, and must not cost their product.
            if self.watched_since.is_none() {
                self.threads.retain(|_, thread| thread.current.is_some());
                self.threads.shrink_to_fit();
            }
        }
        self.blind_until = self.blind_until.max(end);
    }

    /// Ends everything that is under way at `time`.
    pub fn finish(&mut self, time: u64, out: &mut Writer) {
        for cpu in 0..self.cores.len() as u32 {
            self.vacate(cpu, time, out);
        }
        for thread in self.threads.values_mut() {
            thread.end(time, out);
        }
    }

    /// A context-switch record: one of the followed threads takes a core.
    pub fn own_switch_in(&mut self, time: u64, cpu: u32, ids: TaskIds, out: &mut Writer) {
        if !matches!(self.core(cpu, out).occupant, Occupant::Task { id, .. } if id == ids.tid) {
            self.introduce(time, ids, None, out);
            self.enter(time, cpu, ids.tid, None, out);
        }
    }

    /// A context-switch or exit record: one of the followed threads leaves a core in `state`.
    pub fn own_switch_out(
        &mut self,
        time: u64,
        cpu: u32,
        ids: TaskIds,
        state: State,
        out: &mut Writer,
    ) {
        self.leave(time, cpu, (ids.tid, None), Some(ids), state, out);
        self.enter(time, cpu, IDLE, None, out);
    }

    /// From `time` on, more threads give context-switch records. One of them may be on any core
    /// that seemed idle, which shows only when it leaves.
    pub fn own_threads_added(&mut self, time: u64) {
        self.watched_since = Some(time);
        for core in &mut self.cores {
            if !matches!(core.occupant, Occupant::Task { id: 1.., .. }) {
                core.occupant = Occupant::Unknown { since: Some(time) };
            }
        }
    }

    /// A fork record: `creator` made a thread, which waits for a core.
    pub fn own_created(&mut self, time: u64, ids: TaskIds, creator: u32, out: &mut Writer) {
        self.created(time, ids.tid, Some(creator));
        self.introduce(time, ids, None, out);
    }

    #[inline]
    pub(crate) fn switch(
        &mut self,
        (time, cpu): (u64, u32),
        (prev, ids, state): (Task, Option<TaskIds>, State),
        next: Task,
        out: &mut Writer,
    ) {
        let this = Some((time, prev.id, next.id));
        if std::mem::replace(&mut self.core(cpu, out).last_switch, this) != this {
            self.leave(time, cpu, (prev.id, Some(prev.comm)), ids, state, out);
            self.enter(time, cpu, next.id, Some(next.comm), out);
        }
    }

    /// Some task has had a core since `time`, and the switch to it has no record.
    pub fn unreported_switch(&mut self, time: u64, cpu: u32, out: &mut Writer) {
        let since = self.watched_since.map(|_| time);
        let left = std::mem::replace(
            &mut self.core(cpu, out).occupant,
            Occupant::Unknown { since },
        );
        if let Occupant::Task { id, since, .. } = left {
            self.abandon_run(id, cpu, since, time, out);
        }
    }

    /// Takes in a record that is not a switch, but shows which task is on its core. That is all
    /// there is to know of a core that never switches.
    pub(crate) fn observe(
        &mut self,
        time: u64,
        cpu: u32,
        task: u32,
        ids: Option<TaskIds>,
        out: &mut Writer,
    ) {
        if matches!(self.core(cpu, out).occupant, Occupant::Task { id, .. } if id != task) {
            self.unreported_switch(time, cpu, out);
        }
        self.settle(cpu, task, out);
        if let Some((thread, ids)) = self.threads.get_mut(&task).zip(ids) {
            self.directory.identify(thread, ids, out);
        }
    }

    pub(crate) fn timer(&mut self, cpu: u32, running: bool, out: &mut Writer) {
        self.core(cpu, out).in_timer = running;
    }

    pub(crate) fn in_timer(&self, cpu: u32) -> bool {
        self.cores
            .get(cpu as usize)
            .is_some_and(|core| core.in_timer)
    }

    pub(crate) fn ids_of(&self, task: u32, given: Option<TaskIds>) -> TaskIds {
        let known = || self.threads.get(&task)?.ids;
        given
            .or_else(known)
            .unwrap_or_else(|| self.directory.guess(task))
    }

    /// `is_done` tells `sched_wakeup` from `sched_waking`, which comes first if both are recorded.
    #[inline]
    pub(crate) fn wake(
        &mut self,
        time: u64,
        task: u32,
        cause: WakeCause,
        is_done: bool,
        out: &mut Writer,
    ) {
        self.saw_wakeups = true;
        if time < self.blind_until {
            return;
        }
        let thread = self.threads.entry(task).or_default();
        match thread.state() {
            Some(State::Running) => thread.early_wake = Some(cause).filter(|_| !is_done),
            Some(State::Runnable) => {}
            _ => {
                let cause = thread
                    .early_wake
                    .take()
                    .filter(|_| is_done)
                    .unwrap_or(cause);
                let time = thread.end(time, out);
                thread.begin(time, State::Runnable, cause, None);
            }
        }
    }

    /// A new thread waits for its first core. Anything known of its id is dropped, as it was about
    /// an earlier thread whose exit was missed.
    pub(crate) fn created(&mut self, time: u64, task: u32, creator: Option<u32>) {
        let mut thread = TrackedThread::default();
        if time >= self.blind_until {
            thread.begin(time, State::Runnable, (Wakeup::Created, creator), None);
        }
        self.threads.insert(task, thread);
    }

    #[inline]
    fn core(&mut self, cpu: u32, out: &mut Writer) -> &mut CoreState {
        while self.cores.len() <= cpu as usize {
            self.cores.push(CoreState {
                occupant: Occupant::Unknown {
                    since: self.watched_since,
                },
                track: out.track(TrackKind::Cpu, 0, self.cores.len() as u64, ""),
                in_timer: false,
                last_switch: None,
            });
        }
        &mut self.cores[cpu as usize]
    }

    #[inline]
    fn enter(&mut self, time: u64, cpu: u32, task: u32, comm: Option<Comm>, out: &mut Writer) {
        let core = self.core(cpu, out);
        core.in_timer = false;
        let left = std::mem::replace(
            &mut core.occupant,
            Occupant::Task {
                id: task,
                since: time,
                comm,
            },
        );
        if let Occupant::Task {
            id: id @ 1..,
            since,
            ..
        } = left
        {
            self.abandon_run(id, cpu, since, time, out);
        }
        if task == IDLE {
            return;
        }
        let thread = self.threads.entry(task).or_default();
        if let Some(cause) = thread.early_wake.take()
            && thread.is_waiting()
        {
            // Its wake-up was recorded just before it left the core, so it never really slept.
            let since = thread.end(0, out);
            thread.begin(since, State::Runnable, cause, None);
        }
        if let Some(since) = thread.ready_since.take()
            && (self.blind_until..time).contains(&since)
            && thread.current.is_none()
        {
            thread.begin(since, State::Runnable, NO_CAUSE, None);
        }
        match &mut thread.current {
            Some(state) if state.state == State::Running => thread.current = None,
            Some(state) if state.state == State::Runnable => _ = state.cpu.get_or_insert(cpu),
            _ => {}
        }
        let time = thread.end(time, out);
        thread.begin(time, State::Running, NO_CAUSE, Some(cpu));
    }

    #[inline]
    fn leave(
        &mut self,
        time: u64,
        cpu: u32,
        (task, comm): (u32, Option<Comm>),
        ids: Option<TaskIds>,
        state: State,
        out: &mut Writer,
    ) {
        self.settle(cpu, task, out);
        let core = self.core(cpu, out);
        let track = core.track;
        let occupant = std::mem::replace(&mut core.occupant, Occupant::Unknown { since: None });
        let since = match occupant {
            Occupant::Task { id, since, .. } if id == task && since <= time => Some(since),
            Occupant::Task { id, since, .. } => {
                self.abandon_run(id, cpu, since, time, out);
                None
            }
            Occupant::Unknown { .. } => None,
        };
        if task == IDLE {
            return;
        }
        let thread = self.threads.entry(task).or_default();
        let ids = ids
            .or(thread.ids)
            .unwrap_or_else(|| self.directory.guess(task));
        self.directory.identify(thread, ids, out);
        if let Some(comm) = comm {
            self.directory.name(thread, comm, out);
        }
        if let Some(start) = since {
            out.push(
                track,
                Slice {
                    start,
                    end: time,
                    pid: ids.pid,
                    tid: ids.tid,
                },
            );
        }

        match thread.current {
            Some(run) if run.state == State::Running && run.cpu == Some(cpu) => {}
            // It already runs on another core, whose record was stamped earlier than this one.
            Some(run) if run.state == State::Running && run.start >= time => return,
            _ => match since {
                Some(since) => thread.begin(since, State::Running, NO_CAUSE, Some(cpu)),
                None => thread.current = None,
            },
        }
        let time = thread.end(time, out);
        match state {
            State::Dead | State::Zombie => {
                thread.begin(time, State::Dead, NO_CAUSE, None);
                thread.end(time, out);
                self.threads.remove(&task);
            }
            _ if time < self.blind_until => {}
            State::Runnable => thread.begin(time, state, (Wakeup::Preempted, None), Some(cpu)),
            _ => thread.begin(time, state, NO_CAUSE, None),
        }
    }

    /// `task` turns out to be the one that has had a core whose occupant was unknown.
    #[inline]
    fn settle(&mut self, cpu: u32, task: u32, out: &mut Writer) {
        if let Occupant::Unknown { since: Some(since) } = self.core(cpu, out).occupant {
            self.enter(since, cpu, task, None, out);
        }
    }

    /// `task` took a core at `since`, and by `time` has left it without a record.
    #[cold]
    fn abandon_run(&mut self, task: u32, cpu: u32, since: u64, time: u64, out: &mut Writer) {
        self.forget_run(task, cpu);
        // perf announces what it loses, so in a live recording there never was a record.
        let omitted = self.watched_since.is_some();
        let cause = match omitted {
            true => "the kernel did not report a context switch",
            false => "context switches are missing or out of order",
        };
        out.loss(Loss {
            source: SOURCE.into(),
            cause: cause.to_owned(),
            count: 1,
            start: since.min(time),
            end: since.max(time),
            tid: None,
            omitted,
        });
    }

    /// The end of the run is unknown, so it is not written.
    fn forget_run(&mut self, task: u32, cpu: u32) {
        if let Some(thread) = self.threads.get_mut(&task) {
            thread
                .current
                .take_if(|run| run.state == State::Running && run.cpu == Some(cpu));
        }
    }

    /// Stops following a core. A live recording knows that its task ran until `time`; a file may
    /// have been cut or filtered, so there a slice needs both of its switches.
    fn vacate(&mut self, cpu: u32, time: u64, out: &mut Writer) {
        let Occupant::Task { id, since, comm } = self.core(cpu, out).occupant else {
            return;
        };
        if self.watched_since.is_none() {
            return self.forget_run(id, cpu);
        }
        let blind_until = std::mem::replace(&mut self.blind_until, u64::MAX);
        self.leave(time.max(since), cpu, (id, comm), None, State::Runnable, out);
        self.blind_until = blind_until;
    }
}

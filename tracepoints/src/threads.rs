//! Who each thread is, and whose states are wanted.

use orbit_capture::{State, ThreadState, TrackId, TrackKind, Wakeup, Writer};
use rustc_hash::FxHashSet;

use crate::event::Comm;

/// Added to the id of a thread outside our PID namespace, so that it is not taken for one inside.
/// Real ids are below 2^22.
const FOREIGN: u32 = 1 << 30;

/// A thread as the capture numbers it. Inside a container that is not how records do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TaskIds {
    /// 0 if unknown.
    pub pid: u32,
    pub tid: u32,
}

/// What made a thread runnable, and which thread did if it was one.
pub(crate) type WakeCause = (Wakeup, Option<u32>);

#[derive(Default)]
pub(crate) struct TrackedThread {
    /// Unknown until the thread has been seen running, since a record gives the process only of the
    /// task on the core.
    pub ids: Option<TaskIds>,
    /// The name last written.
    name: Option<Comm>,
    /// Set if its states are wanted.
    track: Option<TrackId>,
    /// What it has been doing since `start`, if that is known.
    pub current: Option<ThreadState>,
    /// The state that ended before `ids` was known.
    held: Option<ThreadState>,
    /// A wake-up that came while it was on its core, perhaps already on its way out.
    pub early_wake: Option<WakeCause>,
    /// When `/proc` showed it to be either on a core or ready for one, if it has had no event since.
    pub ready_since: Option<u64>,
}

impl TrackedThread {
    pub(crate) fn state(&self) -> Option<State> {
        self.current.map(|current| current.state)
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.state()
            .is_some_and(|state| !matches!(state, State::Running | State::Runnable))
    }

    #[inline]
    pub(crate) fn begin(&mut self, start: u64, state: State, cause: WakeCause, cpu: Option<u32>) {
        let (wakeup, waker) = cause;
        self.current = Some(ThreadState {
            start,
            end: start,
            state,
            wakeup,
            waker,
            cpu,
        });
    }

    /// Writes the current state, and returns its end, which is never before its start.
    #[inline]
    pub(crate) fn end(&mut self, time: u64, out: &mut Writer) -> u64 {
        let Some(mut state) = self.current.take() else {
            return time;
        };
        state.end = time.max(state.start);
        match (self.track, self.ids) {
            (Some(track), _) => out.push(track, state),
            (None, None) => self.held = Some(state),
            (None, Some(_)) => {}
        }
        state.end
    }
}

/// Decides which threads' states are written, and writes the names of all.
pub(crate) struct ThreadDirectory {
    /// `None` for every process.
    pub followed: Option<FxHashSet<u32>>,
    pub states: bool,
    pub in_container: bool,
    named_processes: FxHashSet<u32>,
    /// Processes of which only other threads than the first have been seen.
    pub unnamed_processes: Vec<u32>,
}

impl ThreadDirectory {
    pub(crate) fn new(followed: Option<&[u32]>, states: bool, in_container: bool) -> Self {
        Self {
            followed: followed.map(|pids| pids.iter().copied().collect()),
            states,
            in_container,
            named_processes: FxHashSet::default(),
            unnamed_processes: Vec::new(),
        }
    }

    /// The ids of a task whose record did not give them.
    pub(crate) fn guess(&self, task: u32) -> TaskIds {
        TaskIds {
            pid: 0,
            tid: if self.in_container {
                task | FOREIGN
            } else {
                task
            },
        }
    }

    #[inline]
    pub(crate) fn identify(&mut self, thread: &mut TrackedThread, ids: TaskIds, out: &mut Writer) {
        if thread.ids == Some(ids) {
            return;
        }
        let wanted = self.states
            && self
                .followed
                .as_ref()
                .is_none_or(|pids| pids.contains(&ids.pid));
        thread.track = wanted.then(|| out.thread_track(TrackKind::ThreadStates, ids.pid, ids.tid));
        (thread.ids, thread.name) = (Some(ids), None);
        if let Some((track, state)) = thread.track.zip(thread.held.take()) {
            out.push(track, state);
        }
    }

    #[inline]
    pub(crate) fn name(&mut self, thread: &mut TrackedThread, name: Comm, out: &mut Writer) {
        let Some(TaskIds { pid, tid }) = thread.ids.filter(|_| thread.name != Some(name)) else {
            return;
        };
        thread.name = Some(name);
        let name = name.to_text();
        out.thread(pid, tid, &name);
        // The sampler names the recorded processes, in full; a thread's name has only 15 letters.
        if pid == 0
            || self
                .followed
                .as_ref()
                .is_some_and(|pids| pids.contains(&pid))
        {
            return;
        }
        let is_new = self.named_processes.insert(pid);
        if pid == tid {
            out.process(pid, &name, false);
        } else if is_new {
            self.unnamed_processes.push(pid);
        }
    }
}

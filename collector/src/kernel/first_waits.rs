//! The states that threads are in when their recording begins, which only `/proc` can tell.

use orbit_capture::{State, Writer};
use orbit_process::{ProcessDir, ThreadDir};
use orbit_shared_mem::now_ns;
use orbit_tracepoints::{Ids, Scheduler};

/// The threads that were waiting when the recording began. One that never wakes has no event.
#[derive(Default)]
pub(super) struct FirstWaits {
    /// When the last was read. A thread with an event before then is known better from that.
    time: u64,
    waits: Vec<(Ids, String, State)>,
}

impl FirstWaits {
    pub(super) fn read(pids: &[u32], as_state: impl Fn(State) -> State) -> Self {
        let wait = |thread @ ThreadDir { pid, tid }| {
            let stat = thread.stat()?;
            Some((Ids { pid, tid }, stat.comm, as_state(wait_of(stat.state)?)))
        };
        let threads = pids.iter().flat_map(|&pid| ProcessDir::new(pid).threads());
        let waits = threads.filter_map(wait).collect();
        Self {
            time: now_ns(),
            waits,
        }
    }

    /// Tells the scheduler, once the events have reached the time of reading.
    #[inline]
    pub(super) fn apply(&mut self, reached: u64, scheduler: &mut Scheduler, out: &mut Writer) {
        if !self.waits.is_empty() && reached >= self.time {
            for (ids, name, state) in self.waits.drain(..) {
                out.thread(ids.pid, ids.tid, &name);
                scheduler.introduce(self.time, ids, Some(state), out);
            }
        }
    }
}

/// By the letter that `ps` shows.
fn wait_of(letter: char) -> Option<State> {
    Some(match letter {
        'S' => State::Sleeping,
        'D' => State::Uninterruptible,
        'T' => State::Stopped,
        't' => State::Traced,
        'P' => State::Parked,
        'I' => State::Idle,
        _ => return None,
    })
}

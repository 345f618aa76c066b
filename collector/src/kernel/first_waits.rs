//! The states that threads are in when their recording begins, which only `/proc` can tell.

use std::collections::VecDeque;

use orbit_capture::{State, Writer};
use orbit_process::{ProcessDir, ThreadDir};
use orbit_shared_mem::now_ns;
use orbit_tracepoints::{Scheduler, TaskIds};

/// What the threads were doing when their recording began. One that goes on waiting, be it only for a
/// core, has no event to say so.
#[derive(Default)]
pub(super) struct FirstWaits(VecDeque<FirstWait>);

struct FirstWait {
    /// When `/proc` had been read. A thread with an event before then is known better from that.
    time: u64,
    ids: TaskIds,
    name: String,
    state: State,
}

impl FirstWaits {
    /// Notes the states of these processes' threads. `as_state` is applied to waits.
    pub(super) fn read(&mut self, pids: &[u32], as_state: impl Fn(State) -> State) {
        let wait = |thread @ ThreadDir { pid, tid }| {
            let stat = thread.stat()?;
            Some(FirstWait {
                time: now_ns(),
                ids: TaskIds { pid, tid },
                name: stat.comm,
                state: match stat.state {
                    'R' => State::Runnable,
                    letter => as_state(wait_of(letter)?),
                },
            })
        };
        let threads = pids.iter().flat_map(|&pid| ProcessDir::new(pid).threads());
        self.0.extend(threads.filter_map(wait));
    }

    /// Tells the scheduler, once the events have reached the time of reading.
    #[inline]
    pub(super) fn apply(&mut self, reached: u64, scheduler: &mut Scheduler, out: &mut Writer) {
        while let Some(wait) = self.0.pop_front_if(|wait| wait.time <= reached) {
            out.thread(wait.ids.pid, wait.ids.tid, &wait.name);
            scheduler.introduce(wait.time, wait.ids, Some(wait.state), out);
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

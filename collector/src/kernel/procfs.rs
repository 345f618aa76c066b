//! What `/proc` adds to the scheduler's events: names, and the states that threads start in.

use std::fs;
use std::os::unix::fs::MetadataExt;

use orbit_capture::{State, Writer};
use orbit_shared_mem::now_ns;
use orbit_tracepoints::{Ids, Scheduler};

use crate::perf;

/// Whether our thread ids differ from those in tracepoints.
pub(super) fn in_container() -> bool {
    /// `PROC_PID_INIT_INO`, which the kernel has given the initial PID namespace since 3.8.
    const INITIAL_NAMESPACE: u64 = 0xefff_fffc;
    fs::metadata("/proc/self/ns/pid").is_ok_and(|namespace| namespace.ino() != INITIAL_NAMESPACE)
}

/// A process has the name of its first thread.
pub(super) fn name_of(Ids { pid, tid }: Ids) -> Option<String> {
    let name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
}

pub(super) fn threads(pids: &[u32]) -> impl Iterator<Item = Ids> {
    pids.iter()
        .flat_map(|&pid| perf::threads_of(pid).map(move |tid| Ids { pid, tid }))
}

/// The threads that were waiting when the recording began. One that never wakes has no event.
#[derive(Default)]
pub(super) struct FirstWaits {
    /// When the last was read. A thread with an event before then is known better from that.
    time: u64,
    waits: Vec<(Ids, String, State)>,
}

impl FirstWaits {
    pub(super) fn read(pids: &[u32], as_state: impl Fn(State) -> State) -> Self {
        let wait = |ids: Ids| {
            let stat = fs::read(format!("/proc/{}/task/{}/stat", ids.pid, ids.tid)).ok()?;
            Some((ids, name_of(ids)?, as_state(wait_in(&stat)?)))
        };
        let waits = threads(pids).filter_map(wait).collect();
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

fn wait_in(stat: &[u8]) -> Option<State> {
    // The name before the state may hold anything, parentheses too.
    let name_end = stat.iter().rposition(|&byte| byte == b')')?;
    Some(match stat.get(name_end + 2)? {
        b'S' => State::Sleeping,
        b'D' => State::Uninterruptible,
        b'T' => State::Stopped,
        b't' => State::Traced,
        b'P' => State::Parked,
        b'I' => State::Idle,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_a_state() {
        assert_eq!(wait_in(b"7 (a) S (b) D 1 7"), Some(State::Uninterruptible));
        assert_eq!(wait_in(b"7 (a) S (b) R 1 7"), None);
    }
}

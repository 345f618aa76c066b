//! Thread states without perf events, from the scheduler's totals in `/proc`.
//!
//! The totals say exactly how long a thread ran and waited for a core between two polls, but not in
//! which order. So each state has the right length, and its place is right to within a poll.

use orbit_capture::{SharedWriter, State, ThreadState, Time, TrackId, TrackKind, Writer};
use orbit_process::RunCounters;
use rustc_hash::FxHashMap;

use super::threads::WatchedThreads;
use crate::Context;

/// A thread that keeps its core has its state written this often.
const LONGEST_RUN_NS: u64 = 100_000_000;

/// One thread's states, up to the one that it is still in.
struct StateSequence {
    state: State,
    since: Time,
    /// What the counters have gained since then.
    gained: RunCounters,
}

impl StateSequence {
    /// Takes in a poll at `now`, which found that the counters had gained `change` since the poll at
    /// `before`, and that the thread was in `state`. Returns the states that are over.
    fn advance(
        &mut self,
        (before, now): (Time, Time),
        change: RunCounters,
        state: State,
    ) -> Vec<ThreadState> {
        self.gained.running_ns += change.running_ns;
        self.gained.runnable_ns += change.runnable_ns;
        self.gained.runs += change.runs;
        let RunCounters {
            running_ns,
            runnable_ns,
            runs,
        } = self.gained;
        let was_running = self.state == State::Running;
        if was_running && state == State::Running && runs == 0 && now < self.since + LONGEST_RUN_NS
        {
            return Vec::new();
        }
        // The time that the counters do not show was spent blocked, or in the state that goes on.
        let rest = (now - self.since).saturating_sub(running_ns + runnable_ns);
        let parts = if was_running {
            let wait = if state == State::Running {
                State::Blocked
            } else {
                state
            };
            let earlier_waits = rest - rest / (runs + 1);
            let second_run = running_ns * runs.min(1) / 2;
            [
                (State::Running, running_ns - second_run),
                (wait, earlier_waits),
                (State::Runnable, runnable_ns),
                (State::Running, second_run),
            ]
        } else {
            let lately = (now - before).saturating_sub(running_ns + runnable_ns);
            [
                (self.state, rest - rest.min(lately / (runs + 1))),
                (State::Runnable, runnable_ns),
                (State::Running, running_ns),
                (state, 0),
            ]
        };
        (self.state, self.gained) = (state, RunCounters::default());
        let over = parts.into_iter().map(|(state, length)| {
            let (start, end) = (self.since, now.min(self.since + length));
            self.since = end;
            span(state, start, end)
        });
        over.filter(|it| it.start < it.end).collect()
    }
}

fn span(state: State, start: Time, end: Time) -> ThreadState {
    ThreadState {
        start,
        end,
        state,
        ..ThreadState::default()
    }
}

/// By the letter that `ps` shows, which does not tell a running thread from a runnable one.
fn state_of(letter: char) -> State {
    match letter {
        'R' => State::Running,
        'D' => State::Uninterruptible,
        'T' => State::Stopped,
        't' => State::Traced,
        'Z' | 'X' => State::Zombie,
        _ => State::Blocked,
    }
}

struct PolledThread {
    track: TrackId,
    name: String,
    sequence: StateSequence,
}

impl PolledThread {
    fn end(&self, now: Time, writer: &mut Writer) {
        let StateSequence { state, since, .. } = self.sequence;
        if since < now {
            writer.push(self.track, span(state, since, now));
        }
    }
}

#[derive(Default)]
pub(super) struct PolledStates(FxHashMap<u32, PolledThread>);

impl PolledStates {
    /// Takes in the latest round of polls. It also writes the threads' names.
    pub(super) fn update(&mut self, context: &Context, threads: &WatchedThreads, now: Time) {
        for dir in &threads.exited {
            if let Some(thread) = self.0.remove(&dir.tid) {
                thread.end(now, &mut context.writer.lock());
            }
        }
        for watched in threads.iter() {
            let dir = watched.dir;
            let is_news = watched.change.is_some() || !self.0.contains_key(&dir.tid);
            let Some((name, letter)) = is_news.then(|| watched.poller.name_and_state()).flatten()
            else {
                continue;
            };
            let (state, mut writer) = (state_of(letter), context.writer.lock());
            let thread = self.0.entry(dir.tid).or_insert_with(|| PolledThread {
                track: match context.options.thread_states {
                    true => writer.thread_track(TrackKind::ThreadStates, dir.pid, dir.tid),
                    false => TrackId::NONE,
                },
                name: String::new(),
                sequence: StateSequence {
                    state,
                    since: now,
                    gained: RunCounters::default(),
                },
            });
            if thread.name != name {
                writer.thread(dir.pid, dir.tid, &name);
                thread.name = name;
            }
            if let Some(change) = watched.change.filter(|_| context.options.thread_states) {
                let over = (thread.sequence).advance((watched.ran_after, now), change, state);
                over.into_iter()
                    .for_each(|it| writer.push(thread.track, it));
            } else if !context.options.thread_states {
                thread.sequence.since = Time::MAX;
            }
        }
    }

    pub(super) fn finish(&self, now: Time, writer: &SharedWriter) {
        (self.0.values()).for_each(|thread| thread.end(now, &mut writer.lock()));
    }
}

#[cfg(test)]
mod tests {
    use State::*;

    use super::*;

    /// Plays polls of `(now, running, runnable, runs, state)` on a thread that is blocked from 0.
    fn states(polls: &[(Time, u64, u64, u64, State)]) -> Vec<(State, Time, Time)> {
        let mut sequence = StateSequence {
            state: Blocked,
            since: 0,
            gained: RunCounters::default(),
        };
        let over = polls
            .iter()
            .flat_map(|&(now, running_ns, runnable_ns, runs, state)| {
                let change = RunCounters {
                    running_ns,
                    runnable_ns,
                    runs,
                };
                sequence.advance((now - 10, now), change, state)
            });
        over.map(|it| (it.state, it.start, it.end)).collect()
    }

    #[test]
    fn a_long_run_begins_within_a_poll_of_the_truth_and_has_its_true_length() {
        let polls = [
            (100, 0, 0, 1, Running),
            (110, 12, 0, 0, Running),
            (120, 9, 0, 0, Blocked),
        ];
        assert_eq!(states(&polls), [(Blocked, 0, 95), (Running, 95, 116)]);
    }

    #[test]
    fn a_wait_for_a_core_reaches_back_over_polls_that_could_not_see_it() {
        let expected = [(Blocked, 0, 58), (Runnable, 58, 98), (Running, 98, 100)];
        assert_eq!(states(&[(100, 2, 40, 1, Blocked)]), expected);
    }
}

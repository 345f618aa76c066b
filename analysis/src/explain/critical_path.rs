//! The critical path: the chain of threads that decided when a frame ended.
//!
//! The walk goes backwards in time, from the end of the frame on the thread that ended it. Of every
//! wait it asks who ended it, whatever the system call was, and goes on with that thread for as long
//! as the wait lasted. It then returns to the thread that waited. So the segments of a path cover
//! the frame exactly once, and a wait of a microsecond can never take the blame for more than that.

use std::rc::Rc;

use orbit_capture::{Time, TimeRange};

use super::habits::{Habits, Handoff};
use super::spans::{Doing, ThreadSpan};
use super::thresholds::*;
use super::timeline::{ThreadTimeline, calls_at};
use super::verdict::Dependency;
use super::waits::{Wait, WaitEnd};
use super::window::CaptureWindow;
use crate::call_stack::{CallStack, Polling, Step};
use crate::selection::length;
use crate::system_calls::KernelReason;

/// Every wait for a Windows object ends in this process. It is no descendant of a game that was
/// started while Wine was already running, and then the capture does not show what it relayed.
const WINESERVER: &str = "wineserver";

/// A thread on the path that depended on the next one.
#[derive(Debug)]
pub(super) struct Hop {
    pub(super) tid: u32,
    pub(super) range: TimeRange,
    pub(super) dependency: Dependency,
    /// Whether the next thread was deduced from timing, rather than named by the kernel.
    pub(super) is_inferred: bool,
    /// Where it waited.
    pub(super) stack: Option<Rc<CallStack>>,
    /// The thread that waited for this one in turn.
    pub(super) previous: Option<Rc<Hop>>,
}

/// The hops of a chain, from the last one back to the frame's thread.
pub(super) fn hops(last: &Option<Rc<Hop>>) -> impl Iterator<Item = &Hop> {
    std::iter::successors(last.as_deref(), |hop| hop.previous.as_deref())
}

/// A stretch of the path during which one thread did one thing.
#[derive(Clone, Debug)]
pub(super) struct PathSegment {
    pub(super) tid: u32,
    pub(super) range: TimeRange,
    pub(super) doing: Doing,
    /// The threads that were waiting for it. `None` on the thread where the path begins.
    pub(super) chain: Option<Rc<Hop>>,
}

/// A thread that is being followed.
struct FollowedThread {
    tid: u32,
    /// The walk returns to the thread before it at this time.
    until: Time,
    chain: Option<Rc<Hop>>,
    /// Back to this time lies a loop of waits for which no waker was found.
    no_waker_until: Time,
    /// Whether it only passes messages on between processes, as wineserver does.
    is_server: bool,
    /// Where it last polled for another thread, and that thread.
    polled_for: Option<(Option<Step>, u32)>,
}

impl FollowedThread {
    /// It, and the threads that wait for it.
    fn waiting_threads(&self) -> Vec<u32> {
        hops(&self.chain)
            .map(|hop| hop.tid)
            .chain([self.tid])
            .collect()
    }
}

/// A wait, or a loop of waits, and the thread that it was for.
struct AwaitedThread {
    tid: u32,
    since: Time,
    dependency: Dependency,
    is_inferred: bool,
}

/// Finds critical paths in one window.
pub(super) struct PathTracer<'a> {
    window: &'a CaptureWindow<'a>,
    /// `None` for typical frames, in which nothing is unusual.
    habits: Option<&'a Habits<'a>>,
    typical_frame_ns: u64,
    inferences: usize,
}

impl<'a> PathTracer<'a> {
    pub(super) fn new(
        window: &'a CaptureWindow<'a>,
        habits: Option<&'a Habits<'a>>,
        typical_frame_ns: u64,
    ) -> Self {
        Self {
            window,
            habits,
            typical_frame_ns,
            inferences: 0,
        }
    }

    /// The path through `range` that ends on thread `tid`, latest segment first.
    pub(super) fn trace(&mut self, tid: u32, range: &TimeRange) -> Vec<PathSegment> {
        let mut followed = vec![FollowedThread {
            tid,
            until: range.start,
            chain: None,
            no_waker_until: Time::MAX,
            is_server: false,
            polled_for: None,
        }];
        let (mut path, mut time) = (Vec::new(), range.end);
        // Damaged data can name threads that woke each other at the same moment.
        let mut hops_without_progress = 0;
        while let Some(thread) = followed.last_mut() {
            let timeline = self.window.timeline(thread.tid);
            let Some(index) = timeline.index_before(time).filter(|_| time > thread.until) else {
                followed.pop();
                continue;
            };
            let span = &timeline.spans[index];
            let awaited = match hops(&thread.chain).count().max(hops_without_progress) {
                MOST_HOPS.. => None,
                _ => self.awaited(&timeline, index, time, thread),
            };
            let Some(awaited) = awaited else {
                // A server that answers after a timeout was keeping time for its client all along.
                let is_timeout = thread.is_server
                    && matches!(&span.doing, Doing::Waiting(it) if it.end == WaitEnd::Timer);
                let start = if is_timeout {
                    thread.until
                } else {
                    span.range.start.max(thread.until)
                };
                path.push(PathSegment {
                    tid: thread.tid,
                    range: start..time,
                    doing: span.doing.clone(),
                    chain: thread.chain.clone(),
                });
                (time, hops_without_progress) = (start, 0);
                continue;
            };
            hops_without_progress += 1;
            let hop = Hop {
                tid: thread.tid,
                range: awaited.since..time,
                dependency: awaited.dependency,
                is_inferred: awaited.is_inferred,
                stack: span.stack().cloned(),
                previous: thread.chain.clone(),
            };
            let is_server = self.is_server(awaited.tid, &hop);
            // A server may be on the path twice, each time for another client.
            match followed
                .iter()
                .position(|it| it.tid == awaited.tid && !it.is_server)
            {
                // A worker waited for its job from the very thread that then waited for the result.
                Some(earlier) => {
                    followed.truncate(earlier + 1);
                    // Two threads cannot have waited for each other, so the guess was wrong.
                    if hops_without_progress > 1 {
                        followed[earlier].no_waker_until = time - 1;
                    }
                }
                None => followed.push(FollowedThread {
                    tid: awaited.tid,
                    until: awaited.since,
                    chain: Some(Rc::new(hop)),
                    no_waker_until: Time::MAX,
                    is_server,
                    polled_for: None,
                }),
            }
        }
        path
    }

    /// The thread that `thread` was waiting for just before `time`, which lies in span `index`.
    fn awaited(
        &mut self,
        timeline: &ThreadTimeline,
        index: usize,
        time: Time,
        thread: &mut FollowedThread,
    ) -> Option<AwaitedThread> {
        let span = &timeline.spans[index];
        let waker = match &span.doing {
            Doing::Unborn(creator) if self.window.subject.is_recorded(*creator) => {
                return Some(AwaitedThread {
                    tid: *creator,
                    since: thread.until,
                    dependency: Dependency::Created,
                    is_inferred: false,
                });
            }
            Doing::Waiting(wait) if wait.end == WaitEnd::Runtime => return None,
            Doing::Waiting(wait) => self.recorded_waker(wait),
            Doing::Spinning(..) => None,
            _ => return None,
        };
        if let (
            None,
            Doing::Waiting(Wait {
                awaited: Some(tid), ..
            }),
        ) = (waker, &span.doing)
            && self.window.subject.is_recorded(*tid)
            && !thread.waiting_threads().contains(tid)
        {
            return Some(AwaitedThread {
                tid: *tid,
                since: span.range.start.max(thread.until),
                dependency: Dependency::Blocked,
                is_inferred: true,
            });
        }
        // A thread whose work was awaited has gone back to waiting. What ends that wait comes too late
        // to have had a part.
        let was_inferred = thread.chain.as_ref().is_some_and(|hop| hop.is_inferred);
        if was_inferred && waker.is_some() && span.range.end > time {
            return None;
        }
        if waker.is_none() && time > thread.no_waker_until {
            return None;
        }
        if thread.is_server && matches!(span.doing, Doing::Waiting(_)) {
            return self.client_behind(thread, time, waker);
        }
        let capture = self.window.subject.capture;
        // A spin's end is known only to within a sample, and so is the start of a wait where states
        // were thinned. Either may reach into a neighbouring call.
        let moment = match span.doing {
            Doing::Spinning(..) => span.range.start,
            _ => span.range.start.midpoint(span.range.end),
        };
        let vulkan_call = calls_at(capture, thread.tid, moment).find(|it| it.source.is_graphics());
        // Inside a Vulkan call, the GPU's timestamps and the compiler's samples say more than a guess.
        if waker.is_none() && vulkan_call.is_some() {
            return None;
        }
        let earliest = vulkan_call.map_or(0, |call| call.start).max(thread.until);
        let waits = self.wait_loop(thread, timeline, index, earliest, waker);
        let since = waits.last()?.range.start.max(earliest);
        if let Some(tid) = waker {
            return Some(AwaitedThread {
                tid,
                since,
                dependency: Dependency::Woken,
                is_inferred: false,
            });
        }
        thread.no_waker_until = since;
        let (dependency, mut handoff) = self.handoff(&waits)?;
        // A thread that loses its core as it polls sees that the work is done only when it is back.
        let noticed = next_work(timeline, index).max(time);
        let held_up = noticed - time + time_without_core_at_end(timeline, &(since..time));
        handoff.delay = handoff.delay.saturating_add(held_up);
        let habits = self.habits.filter(|_| {
            time - since >= SHORTEST_INFERRED_WAIT && self.inferences < MOST_INFERENCES
        })?;
        self.inferences += 1;
        let waiting = thread.waiting_threads();
        let unusual = habits.awaited_thread(self.window, &waiting, &(since..noticed), handoff);
        // A loop that was interrupted, as by a job that it helped with, was waiting for the same thread
        // before. That thread was not finished then, so the search does not find it.
        let place = waits
            .iter()
            .find_map(|it| it.stack()?.innermost_game_step());
        let earlier = thread.polled_for.filter(|(later_place, tid)| {
            dependency == Dependency::Polled
                && (place.is_none() || later_place.is_none() || place == *later_place)
                && !habits.is_routine(self.window, *tid, &(since..time))
        });
        let unusual = unusual.or(earlier.map(|(_, tid)| tid));
        if let (Dependency::Polled, Some(tid)) = (dependency, unusual) {
            thread.polled_for = Some((place, tid));
        }
        // A relay waits for the game, even if all that the game did meanwhile was to wait in turn.
        let feeder = self.window.subject.frame_threads.feeder_of(thread.tid);
        let feeder = feeder.filter(|it| dependency == Dependency::Blocked && !waiting.contains(it));
        // If the game's own wait names a thread, that is better than any guess from here.
        let informed = feeder.filter(|it| self.awaits_known_thread(*it, &(since..time)));
        let tid = informed.or(unusual).or(feeder)?;
        thread.no_waker_until = Time::MAX;
        Some(AwaitedThread {
            tid,
            since,
            dependency,
            is_inferred: true,
        })
    }

    /// Whether thread `tid` spent most of `range` in one wait for a mutex's owner, or in one join.
    fn awaits_known_thread(&self, tid: u32, range: &TimeRange) -> bool {
        (self.window.timeline(tid).spans_in(range)).any(|(during, span)| {
            matches!(&span.doing, Doing::Waiting(wait) if wait.awaited.is_some())
                && length(&during) > length(range) / 2
        })
    }

    /// Whether thread `tid` of another process mostly waited for requests while `client` waited for it.
    fn is_server(&self, tid: u32, client: &Hop) -> bool {
        let pid = |tid| self.window.subject.capture.thread(tid).map(|it| it.pid);
        if pid(tid) == pid(client.tid) || length(&client.range) < SHORTEST_INFERRED_WAIT {
            return false;
        }
        let (mut waits, mut idle, mut elsewhere) = (0, 0, 0);
        for (during, span) in self.window.timeline(tid).spans_in(&client.range) {
            match &span.doing {
                // A wait too short to have a stack is taken to be at the same place.
                Doing::Waiting(wait)
                    if matches!(wait.reason(), Some(KernelReason::Poll) | None)
                        && !wait.is_uninterruptible =>
                {
                    (waits, idle) = (waits + 1, idle + length(&during));
                }
                Doing::Runnable(_) => {}
                _ => elsewhere += length(&during),
            }
        }
        waits > 0 && idle > elsewhere
    }

    /// The thread for which a server's client was really waiting. The server answered as soon as
    /// `waker` sent a request, so whatever else it served meanwhile had no part in the wait.
    fn client_behind(
        &mut self,
        server: &FollowedThread,
        time: Time,
        waker: Option<u32>,
    ) -> Option<AwaitedThread> {
        let (wait, waiting) = (server.until..time, server.waiting_threads());
        // A server that is already running is not woken, so the waker may be another of its clients.
        // If it is this client, what a loop of timed waits was for came about between two of its turns.
        let is_doubtful = |habits: &&Habits<'_>| {
            waker.is_none_or(|tid| {
                waiting.contains(&tid)
                    || !self.window.subject.frame_threads.has_part(tid)
                        && habits.is_routine(self.window, tid, &wait)
            })
        };
        let habits = self
            .habits
            .filter(|_| self.inferences < MOST_INFERENCES)
            .filter(is_doubtful);
        self.inferences += usize::from(habits.is_some());
        let inferred = habits.and_then(|habits| {
            // After a timeout, the work may have ended while the client was waiting for a core.
            let client = server.chain.as_ref()?;
            let timeline = self.window.timeline(client.tid);
            let noticed = next_work(&timeline, timeline.index_before(client.range.end)?).max(time);
            let handoff = Handoff {
                delay: 2 * NOTICE_DELAY + (noticed - time),
                must_finish: true,
            };
            habits.awaited_thread(self.window, &waiting, &(wait.start..noticed), handoff)
        });
        Some(AwaitedThread {
            tid: inferred.or(waker)?,
            since: server.until,
            dependency: if inferred.is_some() {
                Dependency::Blocked
            } else {
                Dependency::Woken
            },
            is_inferred: inferred.is_some(),
        })
    }

    fn recorded_waker(&self, wait: &Wait) -> Option<u32> {
        match wait.end {
            WaitEnd::Thread(tid) if self.window.subject.is_recorded(tid) => Some(tid),
            _ => None,
        }
    }

    /// The wait or spin at `last`, and the earlier turns of the same loop, latest first.
    ///
    /// A loop of timed waits is one wait, and only its last turn tells what it was for. The same
    /// goes for a thread that is also woken by others, which are going about their routine.
    fn wait_loop<'t>(
        &self,
        thread: &FollowedThread,
        timeline: &'t ThreadTimeline,
        last: usize,
        earliest: Time,
        waker: Option<u32>,
    ) -> Vec<&'t ThreadSpan> {
        let mut waits = vec![&timeline.spans[last]];
        let (mut place, mut ran) = (timeline.spans[last].stack(), 0);
        let earlier = timeline.spans[..last].iter().rev();
        for span in earlier
            .take_while(|it| it.range.end > earliest)
            .take(MOST_LOOP_WAITS)
        {
            let belongs = match &span.doing {
                Doing::Running if length(&span.range) <= LOOP_BODY - ran => {
                    ran += length(&span.range);
                    continue;
                }
                Doing::Runnable(_) => continue,
                // A limiter that spins on the clock is not part of the wait that follows it.
                Doing::Spinning(Polling::Clock, _) => matches!(waits[0].doing, Doing::Spinning(..)),
                Doing::Spinning(..) => true,
                Doing::Waiting(wait) => {
                    // Waits beyond the budget for stacks have none, and may be at any place.
                    let is_elsewhere =
                        (place.zip(wait.stack.as_ref())).is_some_and(|(a, b)| !a.is_same_place(b));
                    place = place.or(wait.stack.as_ref());
                    !is_elsewhere && self.was_in_vain(thread, wait, &span.range, waker)
                }
                _ => false,
            };
            if !belongs {
                break;
            }
            waits.push(span);
            ran = 0;
        }
        // A wait without a stack may follow a long one by chance, and one turn makes no loop.
        let mut placed = waits
            .iter()
            .enumerate()
            .filter(|(_, it)| it.stack().is_some());
        if let (Some((alone @ 1.., _)), None) = (placed.next(), placed.next())
            && length(&waits[alone].range) / 2
                > SHORTEST_INFERRED_WAIT.max(waits[0].range.end - waits[alone].range.end)
        {
            waits.truncate(alone);
        }
        waits
    }

    /// Whether an earlier turn of a loop ended without what the loop was waiting for. The last turn
    /// was ended by `last_waker`.
    fn was_in_vain(
        &self,
        thread: &FollowedThread,
        wait: &Wait,
        during: &TimeRange,
        last_waker: Option<u32>,
    ) -> bool {
        let Some(waker) = self.recorded_waker(wait) else {
            return !wait.is_uninterruptible && wait.reason() != Some(KernelReason::File);
        };
        let pid = |tid| self.window.subject.capture.thread(tid).map(|it| it.pid);
        if last_waker == Some(waker) {
            // Under Wine even a timeout is a message from the server.
            return pid(waker) != pid(thread.tid);
        }
        hops(&thread.chain).any(|hop| hop.tid == waker && pid(waker) != pid(thread.tid))
            || last_waker.is_some()
                && (self.habits).is_some_and(|it| it.is_routine(self.window, waker, during))
    }

    /// How a thread that nobody is known to have woken may still have depended on another. `waits`
    /// are the turns of its loop, latest first.
    fn handoff(&self, waits: &[&ThreadSpan]) -> Option<(Dependency, Handoff)> {
        let finished_within = |delay: u64| Handoff {
            delay: delay.saturating_add(NOTICE_DELAY),
            must_finish: true,
        };
        // The relay threads between the awaited work and this wait take up to a frame each.
        let woken_by_somebody = Handoff {
            delay: (self.typical_frame_ns.saturating_mul(FRAMES_IN_FLIGHT))
                .saturating_add(NOTICE_DELAY),
            must_finish: false,
        };
        let wait = match &waits[0].doing {
            Doing::Waiting(wait) => wait,
            // The GPU's own timestamps say what it was doing.
            Doing::Spinning(Polling::Gpu, _) => return None,
            _ => return Some((Dependency::Polled, finished_within(0))),
        };
        // One long sleep is no loop, even if a short wait happened to come just before it.
        let (nap, whole) = (
            length(&waits[0].range),
            waits[0].range.end - waits[waits.len() - 1].range.start,
        );
        let nap = (nap as f64 <= MOST_OF_EXCESS * whole as f64)
            .then(|| (Dependency::Polled, finished_within(nap)));
        let is_wineserver = |tid| {
            let thread = self.window.subject.capture.thread(tid);
            thread.is_some_and(|it| it.name.starts_with(WINESERVER))
        };
        match (wait.end, wait.reason()) {
            (WaitEnd::Timer, _) | (WaitEnd::Unknown, Some(KernelReason::Sleep)) => nap,
            (_, Some(KernelReason::File | KernelReason::PageFault | KernelReason::Sleep)) => None,
            (WaitEnd::Thread(tid), _) if !is_wineserver(tid) => None,
            (WaitEnd::Interrupt, Some(KernelReason::Transfer | KernelReason::Poll))
                if !wait.is_uninterruptible =>
            {
                Some((Dependency::Blocked, finished_within(0)))
            }
            (WaitEnd::Interrupt, _) => None,
            _ => Some((Dependency::Blocked, woken_by_somebody)),
        }
    }
}

/// How long a polling thread had no core while it ran for the last `NOTICE_DELAY` of its wait.
fn time_without_core_at_end(timeline: &ThreadTimeline, wait: &TimeRange) -> u64 {
    let (mut without, mut with) = (0, 0);
    for (during, span) in Vec::from_iter(timeline.spans_in(wait)).into_iter().rev() {
        match span.doing {
            _ if with >= NOTICE_DELAY => break,
            Doing::Runnable(_) => without += length(&during),
            // Each turn counts, or a thread that yields would seem never to have had the chance.
            _ => with += length(&during).max(LOOP_BODY),
        }
    }
    without
}

/// When a thread, after span `index`, next has a core for long enough to do anything.
fn next_work(timeline: &ThreadTimeline, index: usize) -> Time {
    let held_up = timeline.spans[index + 1..]
        .iter()
        .take_while(|span| match span.doing {
            Doing::Running => length(&span.range) <= 2 * LOOP_BODY,
            Doing::Runnable(_) => true,
            // Losing the core several times in quick succession looks like yielding.
            Doing::Spinning(Polling::Thread, _) => length(&span.range) <= NOTICE_DELAY,
            _ => false,
        });
    let without_core = held_up.filter(|span| !matches!(span.doing, Doing::Running));
    without_core.last().map_or(0, |span| span.range.end)
}

//! Nests Vulkan calls, scopes and hooked calls per thread.
//!
//! A *step* is the beginning or the end of a call. One thread's steps reach us by several routes:
//! the layer's ring, the instrument ring and the kernel's probes. They wait here until every route
//! has caught up, and are then replayed in time order against one stack, which gives each call its
//! depth.

mod feed;
mod stack;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use orbit_capture::{CallArguments, CallSource, Loss, LossSource, NameId, Time, TrackKind, Writer};
use rustc_hash::FxHashMap;

pub(crate) use feed::{CallFeed, CallFeeds};
use stack::OpenCalls;

/// Beyond this many waiting steps, they are nested without waiting for a slow source.
const MAX_WAITING_STEPS: usize = 2 << 20;
/// A call is shown as open once it has lasted this long, and its end is refreshed this often.
pub(crate) const SHOW_OPEN_AFTER_NS: u64 = 100_000_000;

/// A thread, as the collector's PID namespace counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GameThread {
    pub pid: u32,
    pub tid: u32,
}

/// What is known of a call, apart from its times.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CallInfo {
    /// A span without a name is not written, but counts for the depth of those inside it.
    pub name: NameId,
    pub source: CallSource,
    pub link: u64,
    pub detail: NameId,
    pub result: Option<u64>,
}

impl CallInfo {
    pub(crate) fn new(source: CallSource, name: NameId) -> Self {
        Self {
            name,
            source,
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum CallEnd {
    Returned(Option<u64>),
    /// Left by `longjmp` or an exception.
    Unwound,
    /// The end was lost. The call is written as unfinished, up to the time given.
    Unknown,
}

#[derive(Clone, Copy)]
enum CallAction {
    Begin(CallInfo),
    Complete(CallInfo, Time),
    End(CallEnd),
    EndAs(CallInfo),
    /// Ends every call that this stream has open as unfinished.
    Abandon,
}

#[derive(Clone, Copy)]
struct CallStep {
    time: Time,
    action: CallAction,
}

/// A stream of one thread's steps that is in time order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StepStream {
    Scopes,
    UserHooks,
    Probes,
    Vulkan,
    OpenGl,
}

impl StepStream {
    const ALL: [Self; 5] = [
        Self::Scopes,
        Self::UserHooks,
        Self::Probes,
        Self::Vulkan,
        Self::OpenGl,
    ];
}

impl From<CallSource> for StepStream {
    #[inline]
    fn from(source: CallSource) -> Self {
        match source {
            CallSource::Scope | CallSource::Async => Self::Scopes,
            CallSource::Hook => Self::UserHooks,
            CallSource::Vulkan => Self::Vulkan,
            CallSource::OpenGl => Self::OpenGl,
        }
    }
}

struct ThreadCalls {
    thread: GameThread,
    waiting: [VecDeque<CallStep>; StepStream::ALL.len()],
    stack: OpenCalls,
    exit: Option<ThreadExit>,
}

#[derive(Clone, Copy)]
struct ThreadExit {
    last_alive: Time,
    /// When we noticed the exit. Every step of the thread is earlier, so its calls can be closed
    /// once the watermark has passed this.
    noticed: Time,
}

/// Collects the steps of all threads, and writes them as nested calls. Each source must give a
/// thread's steps in time order.
#[derive(Default)]
pub(crate) struct CallNester {
    threads: Vec<ThreadCalls>,
    places: FxHashMap<GameThread, usize>,
    /// The index of the thread that was last looked up. Steps come in long runs of one thread, so
    /// this saves most look-ups.
    recent: usize,
    arguments: Vec<(GameThread, CallArguments)>,
    refreshed: Time,
}

impl CallNester {
    /// A call that has finished.
    pub(crate) fn complete(&mut self, thread: GameThread, span: CallInfo, start: Time, end: Time) {
        self.push(
            thread,
            span.source,
            start,
            CallAction::Complete(span, end.max(start)),
        );
    }

    #[inline]
    pub(crate) fn begin(&mut self, thread: GameThread, span: CallInfo, time: Time) {
        self.push(thread, span.source, time, CallAction::Begin(span));
    }

    /// The argument registers of the call that begins at `time`.
    pub(crate) fn arguments(&mut self, thread: GameThread, time: Time, values: [u64; 6]) {
        self.arguments
            .push((thread, CallArguments { time, values }));
    }

    /// Ends the source's innermost open call, if it has one.
    #[inline]
    pub(crate) fn end(&mut self, thread: GameThread, source: CallSource, time: Time) {
        self.end_with(thread, source, time, CallEnd::Returned(None));
    }

    #[inline]
    pub(crate) fn end_with(
        &mut self,
        thread: GameThread,
        source: CallSource,
        time: Time,
        how: CallEnd,
    ) {
        self.push(thread, source, time, CallAction::End(how));
    }

    /// As [`end`](Self::end), for a call of which more is known now: `span` replaces the first one.
    pub(crate) fn end_as(&mut self, thread: GameThread, span: CallInfo, time: Time) {
        self.push(thread, span.source, time, CallAction::EndAs(span));
    }

    /// Ends all of the source's open calls as unfinished, after steps were lost.
    pub(crate) fn abandon(&mut self, thread: GameThread, source: CallSource) {
        let queue = &mut self.of(thread).waiting[StepStream::from(source) as usize];
        let time = queue.back().map_or(0, |step| step.time);
        queue.push_back(CallStep {
            time,
            action: CallAction::Abandon,
        });
    }

    /// As [`abandon`](Self::abandon), for every thread of a process and all that its rings bring.
    pub(crate) fn abandon_process(&mut self, pid: u32) {
        use CallSource::{Hook, OpenGl, Scope, Vulkan};
        let threads: Vec<_> = self
            .places
            .keys()
            .filter(|of| of.pid == pid)
            .copied()
            .collect();
        for thread in threads {
            for source in [Scope, Hook, Vulkan, OpenGl] {
                self.abandon(thread, source);
            }
        }
    }

    /// Whatever the thread left open is unfinished, up to its last step.
    pub(crate) fn thread_exited(&mut self, thread: GameThread, noticed: Time) {
        self.of(thread).exit = Some(ThreadExit {
            last_alive: 0,
            noticed,
        });
    }

    /// The process has exited, or is no longer recorded. What it left open is unfinished, up to when
    /// it was last seen alive.
    pub(crate) fn process_ended(&mut self, pid: u32, last_alive: Time, noticed: Time) {
        for calls in self
            .threads
            .iter_mut()
            .filter(|calls| calls.thread.pid == pid)
        {
            let exit = calls.exit.get_or_insert(ThreadExit {
                last_alive,
                noticed,
            });
            exit.noticed = noticed;
        }
    }

    #[inline]
    fn push(&mut self, thread: GameThread, source: CallSource, time: Time, action: CallAction) {
        self.of(thread).waiting[StepStream::from(source) as usize]
            .push_back(CallStep { time, action });
    }

    #[inline]
    fn of(&mut self, thread: GameThread) -> &mut ThreadCalls {
        if self
            .threads
            .get(self.recent)
            .is_none_or(|calls| calls.thread != thread)
        {
            self.find(thread);
        }
        &mut self.threads[self.recent]
    }

    #[inline(never)]
    fn find(&mut self, thread: GameThread) {
        self.recent = *self.places.entry(thread).or_insert_with(|| {
            let (waiting, stack) = (Default::default(), OpenCalls::new(thread));
            self.threads.push(ThreadCalls {
                thread,
                waiting,
                stack,
                exit: None,
            });
            self.threads.len() - 1
        });
    }

    fn waiting_steps(&self) -> usize {
        self.threads
            .iter()
            .flat_map(|calls| &calls.waiting)
            .map(VecDeque::len)
            .sum()
    }

    /// Writes the calls up to `watermark`, before which no source has anything more. Steps outside
    /// `plausible` can only come from a damaged ring, and are counted as lost.
    pub(crate) fn advance(
        &mut self,
        watermark: Time,
        plausible: RangeInclusive<Time>,
        writer: &mut Writer,
    ) {
        let overfull = self.waiting_steps() > MAX_WAITING_STEPS;
        let until = if overfull {
            *plausible.end()
        } else {
            watermark
        };
        let refresh = watermark >= self.refreshed + SHOW_OPEN_AFTER_NS;
        for calls in &mut self.threads {
            calls.replay(until, &plausible, writer);
            match calls.exit {
                Some(exit) if exit.noticed <= until => {
                    calls.stack.close(exit.last_alive, writer);
                    calls.exit = None;
                }
                None if refresh => calls.stack.show_open(watermark, writer),
                _ => calls.stack.correct_shown(writer),
            }
        }
        for (GameThread { pid, tid }, arguments) in self.arguments.drain(..) {
            let track = writer.thread_track(TrackKind::CallArguments, pid, tid);
            writer.push(track, arguments);
        }
        if refresh {
            self.refreshed = watermark;
            self.forget_idle_threads();
        }
    }

    /// Writes everything that is left. Calls still open are unfinished at the end of `plausible`.
    pub(crate) fn finish(mut self, plausible: RangeInclusive<Time>, writer: &mut Writer) {
        let end = *plausible.end();
        self.advance(end, plausible, writer);
        self.threads
            .iter_mut()
            .for_each(|calls| calls.stack.close(end, writer));
    }

    fn forget_idle_threads(&mut self) {
        self.threads.retain_mut(|calls| {
            let is_active = calls.stack.take_activity();
            is_active || calls.waiting.iter().any(|queue| !queue.is_empty())
        });
        if self.threads.len() != self.places.len() {
            self.places = self
                .threads
                .iter()
                .map(|calls| calls.thread)
                .zip(0..)
                .collect();
        }
    }
}

impl ThreadCalls {
    fn replay(&mut self, until: Time, plausible: &RangeInclusive<Time>, writer: &mut Writer) {
        let mut refused = 0;
        loop {
            // A step from the future must not hold up those behind it.
            let next = |input: StepStream| match self.waiting[input as usize].front() {
                Some(step) if step.time > *plausible.end() => 0,
                Some(step) => step.time,
                None => Time::MAX,
            };
            let mut order = StepStream::ALL.map(|input| (next(input), input));
            order.sort_by_key(|(time, _)| *time);
            let [(first, input), (second, _), ..] = order;
            if first > until {
                break;
            }
            let limit = second.min(until);
            let queue = &mut self.waiting[input as usize];
            while let Some(step) = queue
                .front()
                .filter(|step| step.time <= limit || step.time > *plausible.end())
            {
                let is_plausible = match step.action {
                    CallAction::Abandon => true,
                    CallAction::Complete(_, end) => {
                        step.time >= *plausible.start() && end <= *plausible.end()
                    }
                    _ => plausible.contains(&step.time),
                };
                if is_plausible {
                    self.stack.apply(input, step, writer);
                } else {
                    refused += 1;
                    self.stack.apply(
                        input,
                        &CallStep {
                            time: 0,
                            action: CallAction::Abandon,
                        },
                        writer,
                    );
                }
                queue.pop_front();
            }
        }
        if refused > 0 {
            writer.loss(Loss {
                source: LossSource::Calls,
                cause: "their times were impossible".into(),
                count: refused,
                start: until,
                end: until,
                tid: Some(self.thread.tid),
                ..Loss::default()
            });
        }
    }
}

//! What threads do in typical frames, and so what is unusual about them in a slow one.
//!
//! This is how a wait is followed where the kernel names no waker: when a thread spins or naps, and
//! always without root. An audio mixer or a spinning worker is busy during every wait, so being busy
//! proves nothing. The awaited thread is the one that did something new, and finished just in time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use orbit_capture::{Capture, ModuleId, Time, TimeRange};
use rustc_hash::FxHashMap;

use super::spans::Doing;
use super::thresholds::{NOTICE_DELAY, POLLED_TIME_ERROR, SOME_OF_EXCESS, UNUSUAL_SHARE};
use super::timeline::ThreadTimeline;
use super::waits::{Wait, WaitEnd};
use super::window::CaptureWindow;
use crate::call_stack::{CallStack, Polling, Step};
use crate::roles::{Role, thread_role};
use crate::selection::length;
use crate::system_calls::KernelReason;

/// A place in the code, coarse enough that a thread's samples in typical frames cover its habits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum CodeSite {
    /// A named function, with the game's function that called it.
    Function(Step, Option<Step>),
    /// A kibibyte of code without names.
    Unnamed(ModuleId, u64),
    Unknown,
}

impl CodeSite {
    /// The game's innermost function or, on a thread of a driver, the innermost module.
    fn of(capture: &Capture, stack: &CallStack) -> Self {
        let mut game = stack
            .steps
            .iter()
            .rev()
            .copied()
            .filter(|it| it.is_game_code());
        let innermost = || Some(capture.location(capture.stack(stack.id).next()?).module);
        match game.next() {
            Some(Step::Address(location, _)) => {
                let location = capture.location(location);
                Self::Unnamed(location.module, location.address >> 10)
            }
            Some(step) => Self::Function(step, game.next()),
            None => innermost().map_or(Self::Unknown, |module| Self::Unnamed(module, 0)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Occupation {
    Running(CodeSite),
    /// Running, for less than a sample or in the kernel.
    Unsampled,
    Sleeping(CodeSite),
    /// Waiting for a disk or another program.
    InIo(CodeSite),
}

impl Occupation {
    /// `None` for a wait that is, or may be, for another thread. That thread is then the one to find.
    fn of_wait(capture: &Capture, wait: &Wait) -> Option<Self> {
        use KernelReason::*;
        let site = (wait.stack.as_ref()).map_or(CodeSite::Unknown, |it| CodeSite::of(capture, it));
        match (wait.end, wait.reason()) {
            (WaitEnd::Timer, _) | (_, Some(Sleep)) => Some(Self::Sleeping(site)),
            (WaitEnd::Interrupt, _) | (_, Some(File | PageFault)) => Some(Self::InIo(site)),
            (WaitEnd::Unknown, Some(Transfer)) => Some(Self::InIo(site)),
            _ => wait.is_uninterruptible.then_some(Self::InIo(site)),
        }
    }
}

/// The time that a thread spent on one occupation.
#[derive(Clone, Copy, Default)]
struct Occupied {
    ns: f64,
    /// Its longest unbroken stretch.
    longest: f64,
    /// The last moment of it.
    until: Time,
}

type Occupations = BTreeMap<Occupation, Occupied>;

/// Adds what a thread did in `range`. Spinning for another thread is left out: nobody waits for that.
fn add_occupations(
    capture: &Capture,
    timeline: &ThreadTimeline,
    range: &TimeRange,
    to: &mut Occupations,
) {
    let mut add = |occupation, ns: f64, until: Time| {
        let occupied = to.entry(occupation).or_default();
        occupied.ns += ns;
        occupied.longest = occupied.longest.max(ns);
        occupied.until = occupied.until.max(until);
    };
    let (mut running, mut runnable, mut last_run) = (0.0, 0.0, 0);
    for (during, span) in timeline.spans_in(range) {
        let ns = length(&during) as f64;
        match &span.doing {
            Doing::Running | Doing::Spinning(..) => {
                (running, last_run) = (running + ns, during.end)
            }
            Doing::Runnable(_) => runnable += ns,
            Doing::Waiting(wait) => {
                if let Some(occupation) = Occupation::of_wait(capture, wait) {
                    add(occupation, ns, during.end);
                }
            }
            _ => {}
        }
    }
    // Work takes longer on a crowded core, and whoever awaits it waits for all of that.
    let stretch = if running > 0.0 {
        1.0 + runnable / running
    } else {
        1.0
    };
    for sample in timeline.samples_in(range) {
        running -= sample.weight as f64;
        if matches!(sample.spin, None | Some(Polling::Clock)) {
            let site = CodeSite::of(capture, &sample.stack);
            // Unless the thread left its core, the work went on until about the next sample was due.
            let next_due = sample.time.saturating_add(sample.weight);
            add(
                Occupation::Running(site),
                sample.weight as f64 * stretch,
                next_due.min(last_run).max(sample.time),
            );
        }
    }
    if running > 0.0 {
        add(Occupation::Unsampled, running, last_run);
    }
}

/// What a thread did in some range beyond its habits.
#[derive(Clone, Copy, Debug)]
struct UnusualWork {
    tid: u32,
    /// Over all its occupations.
    ns: f64,
    /// The occupation that is most unusual.
    occupation: Occupation,
    /// When the unusual part ended.
    until: Time,
}

/// How closely the end of the awaited work must match the end of the wait.
#[derive(Clone, Copy, Debug)]
pub(super) struct Handoff {
    /// The work ended no longer than this before the wait did.
    pub(super) delay: u64,
    /// Whether the work must have stopped. A poll ends because something finished, but a worker may
    /// wake a thread and go straight on with its next job.
    pub(super) must_finish: bool,
}

pub(super) struct Habits<'a> {
    typical: &'a [CaptureWindow<'a>],
    /// By thread: its occupations for each nanosecond of typical frames.
    shares: RefCell<FxHashMap<u32, Rc<Occupations>>>,
}

impl<'a> Habits<'a> {
    pub(super) fn new(typical: &'a [CaptureWindow<'a>]) -> Self {
        let shares = RefCell::default();
        Self { typical, shares }
    }

    fn shares(&self, tid: u32) -> Rc<Occupations> {
        let read = || {
            let mut shares = Occupations::new();
            for window in self.typical {
                add_occupations(
                    window.subject.capture,
                    &window.timeline(tid),
                    &window.range,
                    &mut shares,
                );
            }
            let total: f64 = self.typical.iter().map(|it| length(&it.range) as f64).sum();
            shares.values_mut().for_each(|it| it.ns /= total.max(1.0));
            Rc::new(shares)
        };
        self.shares
            .borrow_mut()
            .entry(tid)
            .or_insert_with(read)
            .clone()
    }

    fn unusual_work(
        &self,
        window: &CaptureWindow<'_>,
        tid: u32,
        range: &TimeRange,
    ) -> Option<UnusualWork> {
        let mut now = Occupations::new();
        add_occupations(
            window.subject.capture,
            &window.timeline(tid),
            range,
            &mut now,
        );
        let shares = self.shares(tid);
        let usual = |occupation: &Occupation| shares.get(occupation).map_or(0.0, |it| it.ns);
        // A thread that has nothing to do during a stall waits in its usual place. That is an effect
        // of the stall, not its cause.
        // So are the naps of a periodic thread, which a crowded core can make long enough to be seen.
        now.retain(|occupation, occupied| match occupation {
            Occupation::Sleeping(_) if occupied.longest < length(range) as f64 / 2.0 => false,
            Occupation::Sleeping(_) | Occupation::InIo(_) => usual(occupation) <= UNUSUAL_SHARE,
            Occupation::Running(_) | Occupation::Unsampled => true,
        });
        for (occupation, occupied) in &mut now {
            occupied.ns = (occupied.ns - usual(occupation) * length(range) as f64).max(0.0);
        }
        let (occupation, most) = now.iter().max_by(|a, b| a.1.ns.total_cmp(&b.1.ns))?;
        let mostly_new = now.iter().filter(|(it, occupied)| {
            occupied.ns > usual(it) * length(range) as f64 && **it != Occupation::Unsampled
        });
        Some(UnusualWork {
            tid,
            ns: now.values().map(|it| it.ns).sum(),
            occupation: *occupation,
            until: mostly_new.map(|it| it.1.until).fold(most.until, Time::max),
        })
    }

    /// Whether a thread did nothing during `range` that it does not do in typical frames.
    pub(super) fn is_routine(
        &self,
        window: &CaptureWindow<'_>,
        tid: u32,
        range: &TimeRange,
    ) -> bool {
        let unusual = self.unusual_work(window, tid, range);
        unusual.is_none_or(|it| it.ns < UNUSUAL_SHARE * length(range) as f64)
    }

    /// The thread for which the threads `waiting` most likely waited during `wait`.
    pub(super) fn awaited_thread(
        &self,
        window: &CaptureWindow<'_>,
        waiting: &[u32],
        wait: &TimeRange,
        handoff: Handoff,
    ) -> Option<u32> {
        let last_moments = wait.end.saturating_sub(handoff.delay).max(wait.start)..wait.end;
        // Polls may place the awaited thread's last turn on a core a little after the wait.
        let error = if window.subject.is_polled {
            POLLED_TIME_ERROR
        } else {
            0
        };
        let could_wake = wait.start..wait.end.saturating_add(error);
        let mut alike: BTreeMap<Occupation, Vec<UnusualWork>> = BTreeMap::new();
        for &tid in window.threads().iter().filter(|tid| !waiting.contains(tid)) {
            let timeline = window.timeline(tid);
            let is_on_core = |doing: &Doing| matches!(doing, Doing::Running | Doing::Spinning(..));
            if timeline
                .spans_in(&could_wake)
                .any(|(_, it)| is_on_core(&it.doing))
                && let Some(work) = self.unusual_work(window, tid, wait)
                && thread_role(window.subject.capture, tid)
                    .is_none_or(|it| it.role != Role::Profiler)
            {
                alike.entry(work.occupation).or_default().push(work);
            }
        }
        // Many workers or short-lived threads may share one piece of work. It ends with the last that
        // had a real part in it: any busy thread has a little time that no sample shows.
        let score = |workers: Vec<UnusualWork>| {
            let most = workers.iter().map(|it| it.ns).fold(0.0, f64::max);
            let takes_part = |it: &&UnusualWork| it.ns >= SOME_OF_EXCESS * most;
            let last = workers
                .iter()
                .filter(takes_part)
                .max_by_key(|it| it.until)?;
            let ns: f64 = workers.iter().map(|it| it.ns).sum();
            let share = (ns / length(wait) as f64).min(1.0);
            let is_in_time = last.until >= last_moments.start
                && !(handoff.must_finish && goes_on(window, last, wait.end));
            // Samples in new code are better evidence than a wait or than time that nothing shows.
            let works = matches!(last.occupation, Occupation::Running(_));
            (is_in_time && share >= UNUSUAL_SHARE)
                .then_some((share + f64::from(u8::from(works)) / 2.0, last.tid))
        };
        let scores = alike.into_values().filter_map(score);
        Some(scores.max_by(|a, b| a.0.total_cmp(&b.0))?.1)
    }
}

/// Whether a thread was still at its unusual work after `time`.
fn goes_on(window: &CaptureWindow<'_>, work: &UnusualWork, time: Time) -> bool {
    let after = time..time.saturating_add(NOTICE_DELAY);
    let timeline = window.timeline(work.tid);
    let mut next = Occupations::new();
    add_occupations(window.subject.capture, &timeline, &after, &mut next);
    next.get(&work.occupation)
        .is_some_and(|it| it.ns > length(&after) as f64 / 2.0)
}

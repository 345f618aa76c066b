//! Finds the Windows callers of stacks that were taken in Wine's Unix code.
//!
//! The kernel copies only the stack that a thread is on. The copy tells where the Windows side stood, so that side is
//! read from the game a few milliseconds later. A stack waits for a while, and is then joined to the callers on which
//! the readings from its place agree.

use std::collections::VecDeque;
use std::sync::Arc;

use orbit_capture::{StackStatus, Time, TrackKind};
use orbit_unwind::{StackFrame, WindowsCall};
use rustc_hash::{FxHashMap, FxHashSet};

use super::batch::{RawStack, WindowsStackCopy};
use super::processes::SampledProcess;

/// How long a stack is held back, so that later readings of the Windows stack can complete it.
const PATIENCE_NS: u64 = 500_000_000;
/// A reading this close to a stack, with the same registers, is taken to be of the same call.
const NEAR_NS: u64 = 15_000_000;
const MOST_PLACES: usize = 4096;
const MOST_PATHS: usize = 8;
const MOST_READINGS: usize = 512;
const MOST_WAITING: usize = 1 << 16;

/// From the function that called the dispatcher to the thread's start.
type CallPath = Arc<[StackFrame]>;

/// A stack that was taken in Wine's Unix code, and that has been unwound as far as the Windows
/// function that made the call.
pub(super) struct SplitStack {
    pub pid: u32,
    pub tid: u32,
    pub raw: RawStack,
    pub frames: Vec<StackFrame>,
    pub call: WindowsCall,
    pub status: StackStatus,
    /// Where frames are missing, which at first is after the last.
    pub gap: Option<usize>,
}

/// What the readings of a thread's Windows stack say of one call's callers.
#[derive(Debug, PartialEq, Eq)]
enum WindowsCallers<'a> {
    /// They were read during that very call.
    Read(&'a [StackFrame]),
    /// All readings at that return address and stack pointer agree, but a rare path that reaches
    /// the same function at the same depth would look the same.
    Guessed(&'a [StackFrame]),
    /// The readings differ, or there is none. These are the two ends on which they agree.
    Partial {
        inner: &'a [StackFrame],
        outer: &'a [StackFrame],
    },
}

/// One reading of a thread's Windows stack. `path` is set if the thread was in `call` throughout.
struct WindowsStackReading {
    time: Time,
    call: WindowsCall,
    path: Option<CallPath>,
}

#[derive(Default)]
struct WineThread {
    pid: u32,
    /// The paths seen at each program counter and stack pointer.
    places: FxHashMap<(u64, u64), Vec<CallPath>>,
    /// Callers and callees that were seen together while the thread was in the call.
    indirect_calls: FxHashSet<[u64; 2]>,
    readings: VecDeque<WindowsStackReading>,
    /// The times of its waiting stacks.
    stacks: VecDeque<Time>,
}

/// Holds stacks of Wine's Unix code until their Windows callers are known, or are not going to be.
#[derive(Default)]
pub(super) struct WindowsCallerJoiner {
    threads: FxHashMap<u32, WineThread>,
    waiting: VecDeque<SplitStack>,
}

impl WindowsCallerJoiner {
    fn thread(&mut self, pid: u32, tid: u32) -> &mut WineThread {
        let new = || WineThread {
            pid,
            ..WineThread::default()
        };
        self.threads.entry(tid).or_insert_with(new)
    }

    pub(super) fn hold(&mut self, split: SplitStack) {
        self.thread(split.pid, split.tid)
            .stacks
            .push_back(split.raw.time);
        self.waiting.push_back(split);
    }

    pub(super) fn see(
        &mut self,
        pid: u32,
        tid: u32,
        copy: &WindowsStackCopy,
        bytes: &[u8],
        process: &mut SampledProcess,
    ) {
        let thread = self.thread(pid, tid);
        let mut path_of = |thread: &mut WineThread, call: WindowsCall| {
            let offset = call.sp().wrapping_sub(8).wrapping_sub(copy.start);
            let (below, bytes) = bytes.get(offset as usize..)?.split_first_chunk()?;
            let is_fresh = call.has_left(u64::from_le_bytes(*below))
                && copy.stood_still
                && call == copy.latest;
            let frames = process.space.unwind_windows(call, bytes, &process.access)?;
            let check =
                |frames: &[StackFrame]| process.space.unproven_calls(frames, &process.access);
            thread
                .learn(call, frames, is_fresh, check)
                .filter(|_| is_fresh)
        };
        let path = path_of(thread, copy.latest);
        thread.note(copy.time, copy.latest, path);
        if !thread.places.contains_key(&copy.sampled.place()) {
            path_of(thread, copy.sampled);
        }
    }

    /// The next stack that has waited long enough by `now`.
    pub(super) fn next(&mut self, now: Time) -> Option<SplitStack> {
        let is_full = self.waiting.len() > MOST_WAITING;
        let is_due =
            |split: &mut SplitStack| is_full || now.saturating_sub(split.raw.time) > PATIENCE_NS;
        let split = self.waiting.pop_front_if(is_due)?;
        Some(self.join(split))
    }

    /// The stacks of a thread that has exited or of a process that runs another program.
    pub(super) fn retire(&mut self, is_gone: impl Fn(u32, u32) -> bool) -> Vec<SplitStack> {
        if !self.threads.iter().any(|(&tid, it)| is_gone(it.pid, tid)) {
            return Vec::new();
        }
        let (gone, rest): (VecDeque<_>, _) =
            (self.waiting.drain(..)).partition(|split| is_gone(split.pid, split.tid));
        self.waiting = rest;
        let joined = gone.into_iter().map(|split| self.join(split)).collect();
        self.threads.retain(|&tid, it| !is_gone(it.pid, tid));
        joined
    }

    fn join(&mut self, mut split: SplitStack) -> SplitStack {
        let Some(thread) = self.threads.get_mut(&split.tid) else {
            return split;
        };
        thread.stacks.pop_front();
        let is_wait = split.raw.track == TrackKind::WaitStacks;
        let (status, inner, outer) = match thread.callers(split.raw.time, split.call, is_wait) {
            WindowsCallers::Read(path) => (StackStatus::Complete, path, None),
            WindowsCallers::Guessed(path) => (StackStatus::GuessedWindowsCallers, path, None),
            WindowsCallers::Partial { inner, outer } => {
                (StackStatus::UnknownWindowsCallers, inner, Some(outer))
            }
        };
        split.status = status;
        split.frames.extend(inner.iter().skip(1));
        split.gap = outer.map(|_| split.frames.len());
        split.frames.extend(outer.unwrap_or_default());
        split
    }
}

impl WineThread {
    /// Remembers `frames` as a path to `call`, unless the code shows that they cannot be one.
    /// `is_fresh` says that the thread was in the call during the reading. An older stack may be
    /// partly overwritten, so it is believed only if each of its indirect calls has been seen in a
    /// fresh one.
    fn learn(
        &mut self,
        call: WindowsCall,
        frames: Vec<StackFrame>,
        is_fresh: bool,
        unproven_calls: impl FnOnce(&[StackFrame]) -> Option<Vec<[u64; 2]>>,
    ) -> Option<CallPath> {
        let mut known = self.places.get(&call.place()).into_iter().flatten();
        if let Some(path) = known.find(|path| ***path == *frames) {
            return Some(path.clone());
        }
        let unproven = unproven_calls(&frames)?;
        if !is_fresh && !unproven.iter().all(|it| self.indirect_calls.contains(it)) {
            return None;
        }
        if self.places.len().max(self.indirect_calls.len()) >= MOST_PLACES {
            self.places.clear();
            self.indirect_calls.clear();
        }
        self.indirect_calls.extend(unproven);
        let paths = self.places.entry(call.place()).or_default();
        paths.truncate(MOST_PATHS - 1);
        Some(paths.push_mut(frames.into()).clone())
    }

    fn note(&mut self, time: Time, call: WindowsCall, path: Option<CallPath>) {
        if self.readings.len() >= MOST_READINGS {
            self.readings.pop_front();
        }
        self.readings
            .push_back(WindowsStackReading { time, call, path });
    }

    fn callers(&self, time: Time, call: WindowsCall, is_wait: bool) -> WindowsCallers<'_> {
        let next = self.readings.partition_point(|it| it.time < time);
        let of_this_call = |index: Option<usize>| {
            let reading = self.readings.get(index?)?;
            let is_same =
                reading.call == call && (is_wait || reading.time.abs_diff(time) < NEAR_NS);
            Some((reading.time, reading.path.as_ref().filter(|_| is_same)?))
        };
        if let Some((read_at, path)) = of_this_call(Some(next)) {
            let still_waits = is_wait && self.stacks.front().is_none_or(|&later| later > read_at);
            let earlier = of_this_call(next.checked_sub(1));
            if still_waits || !is_wait && earlier.is_some_and(|(_, earlier)| earlier == path) {
                return WindowsCallers::Read(path);
            }
        }
        match self.places.get(&call.place()).map(Vec::as_slice) {
            Some([only]) => WindowsCallers::Guessed(only),
            Some(paths @ [first, ..]) => {
                let shortest = paths.iter().map(|path| path.len()).min().unwrap_or(0);
                let agree = |pick: &dyn Fn(&CallPath) -> StackFrame| {
                    paths.iter().all(|it| pick(it) == pick(first))
                };
                let inner = (0..shortest).take_while(|&at| agree(&|it| it[at])).count();
                let outer = (1..=shortest - inner).take_while(|&at| agree(&|it| it[it.len() - at]));
                WindowsCallers::Partial {
                    outer: &first[first.len() - outer.count()..],
                    inner: &first[..inner],
                }
            }
            _ => WindowsCallers::Partial {
                inner: &[],
                outer: &[],
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::WindowsCallers::{Guessed, Partial, Read};
    use super::*;

    const MS: u64 = 1_000_000;

    fn call(rbx: u8) -> WindowsCall {
        let mut record = [0; WindowsCall::RECORD];
        record[8] = rbx;
        WindowsCall::from_record(&record)
    }

    fn path(addresses: &[u64]) -> Vec<StackFrame> {
        let frame = |&pc: &u64| StackFrame {
            module: None,
            address: pc,
            pc,
        };
        addresses.iter().map(frame).collect()
    }

    fn see(thread: &mut WineThread, time: Time, frames: &[StackFrame]) {
        let path = thread.learn(call(0), frames.to_vec(), true, |_| Some(vec![[2, 1]]));
        thread.note(time, call(0), path);
    }

    #[test]
    fn a_place_with_two_paths_gives_one_only_near_its_readings() {
        let (near, far) = (path(&[1, 2, 3, 9]), path(&[1, 2, 4, 9]));
        let mut thread = WineThread::default();
        assert_eq!(
            thread.callers(0, call(0), false),
            Partial {
                inner: &[],
                outer: &[]
            }
        );
        see(&mut thread, 100 * MS, &near);
        assert_eq!(thread.callers(0, call(7), false), Guessed(&near));

        for time in [104, 108] {
            see(&mut thread, time * MS, &far);
        }
        let shared = Partial {
            inner: &near[..2],
            outer: &near[3..],
        };
        assert_eq!(thread.callers(0, call(0), false), shared);
        assert_eq!(thread.callers(102 * MS, call(0), false), shared);
        assert_eq!(thread.callers(106 * MS, call(7), false), shared);
        assert_eq!(thread.callers(106 * MS, call(0), false), Read(&far));
        assert_eq!(thread.callers(98 * MS, call(0), true), Read(&near));
        thread.stacks.push_back(99 * MS);
        assert_eq!(thread.callers(98 * MS, call(0), true), shared);
    }

    #[test]
    fn an_old_stack_is_believed_only_through_known_indirect_calls() {
        let mut thread = WineThread::default();
        let old = |thread: &mut WineThread, link| {
            thread.learn(call(0), path(&[1, link]), false, |_| Some(vec![[link, 1]]))
        };
        assert_eq!(old(&mut thread, 2), None);
        see(&mut thread, 0, &path(&[1, 2, 3]));
        assert!(old(&mut thread, 2).is_some() && old(&mut thread, 5).is_none());
    }
}

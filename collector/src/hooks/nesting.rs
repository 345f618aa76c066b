//! Pairs the entries of hooked calls with their ends, by the stack slots of their return addresses.
//!
//! Order alone would not do: `longjmp` and exceptions skip returns, a tail call shares one, and
//! fibres interleave them.

use orbit_capture::{CallSource, NameId, Time};
use rustc_hash::FxHashMap;

use crate::calls::{CallEnd, CallInfo, CallNester, GameThread};

/// Two slots this close are on one stack: no fibre's stack is smaller.
const SAME_STACK: u64 = 8 << 10;
/// A chain of tail calls can be endless.
const MOST_OPEN: usize = 60_000;

#[derive(Clone, Copy)]
pub(super) struct OpenHookCall<T> {
    pub slot: u64,
    /// What the method of hooking wants to remember.
    pub data: T,
}

/// One thread's open calls, outermost first.
pub(super) struct HookStack<T> {
    thread: GameThread,
    open: Vec<OpenHookCall<T>>,
    /// How many of the outermost calls were open when records were lost. Their returns may have
    /// been among those, so their ends cannot be trusted.
    doubtful: usize,
    latest: Time,
}

pub(super) struct HookStacks<T>(FxHashMap<GameThread, HookStack<T>>);

impl<T> HookStacks<T> {
    pub(super) fn new() -> Self {
        Self(FxHashMap::default())
    }

    pub(super) fn of(&mut self, thread: GameThread) -> &mut HookStack<T> {
        // Forgets threads that have exited, each time before the map would grow.
        if self.0.len() >= 1024
            && self.0.len() == self.0.capacity()
            && !self.0.contains_key(&thread)
        {
            self.0.retain(|_, stack| !stack.open.is_empty());
        }
        self.0.entry(thread).or_insert_with(|| HookStack {
            thread,
            open: Vec::new(),
            doubtful: 0,
            latest: 0,
        })
    }

    /// Ends every call as unfinished, where its thread was last seen.
    pub(super) fn abandon(&mut self, calls: &mut CallNester) {
        for stack in self.0.values_mut() {
            stack.doubt();
            stack.close_skipped(0, stack.latest, |_| CallEnd::Unknown, calls);
        }
    }
}

impl<T> HookStack<T> {
    /// The innermost call, if it holds `slot`.
    pub(super) fn holder(&self, slot: u64) -> Option<&T> {
        self.open
            .last()
            .filter(|open| open.slot == slot)
            .map(|open| &open.data)
    }

    /// Notes that records have been lost at this point.
    pub(super) fn doubt(&mut self) {
        self.doubtful = self.open.len();
    }

    /// Returns false if the call nests too deep to be kept.
    pub(super) fn enter(
        &mut self,
        call: OpenHookCall<T>,
        is_tail: bool,
        name: NameId,
        time: Time,
        calls: &mut CallNester,
    ) -> bool {
        // A call whose slot is in use again, or lies below the new one's, was left unseen.
        let free_up_to = call.slot.saturating_sub(u64::from(is_tail));
        if self.open.last().is_some_and(|top| top.slot <= free_up_to) {
            self.unwind(
                free_up_to.saturating_sub(SAME_STACK),
                free_up_to,
                time,
                calls,
            );
        }
        if self.open.len() == MOST_OPEN {
            return false;
        }
        self.open.push(call);
        calls.begin(
            self.thread,
            CallInfo::new(CallSource::Hook, name),
            self.advance(time),
        );
        true
    }

    /// Ends the calls that hold `slot`, which are several after tail calls.
    pub(super) fn leave(&mut self, slot: u64, ending: CallEnd, time: Time, calls: &mut CallNester) {
        let Some(index) = self.open.iter().rposition(|open| open.slot == slot) else {
            return;
        };
        // A later call on another stack belongs to a fibre that is suspended, not over.
        let fate = |other: u64| {
            if slot.wrapping_sub(other) < SAME_STACK {
                CallEnd::Unwound
            } else {
                CallEnd::Unknown
            }
        };
        self.close_skipped(index + 1, time, fate, calls);
        while self.open.pop_if(|open| open.slot == slot).is_some() {
            calls.end_with(self.thread, CallSource::Hook, self.advance(time), ending);
        }
        self.doubtful = self.doubtful.min(self.open.len());
    }

    /// `longjmp` or an exception has moved the stack pointer.
    pub(super) fn land(&mut self, from: u64, to: u64, time: Time, calls: &mut CallNester) {
        // A jump downwards comes from another stack, such as a signal handler's.
        self.unwind(if from <= to { from } else { 0 }, to, time, calls);
        if from > to {
            self.unwind(from, from.saturating_add(SAME_STACK), time, calls);
        }
    }

    /// Ends the outermost call whose slot lies in `low..=high`, and all inside it.
    fn unwind(&mut self, low: u64, high: u64, time: Time, calls: &mut CallNester) {
        if let Some(index) = self
            .open
            .iter()
            .position(|open| (low..=high).contains(&open.slot))
        {
            self.close_skipped(index, time, |_| CallEnd::Unwound, calls);
        }
    }

    fn close_skipped(
        &mut self,
        keep: usize,
        time: Time,
        fate: impl Fn(u64) -> CallEnd,
        calls: &mut CallNester,
    ) {
        while self.open.len() > keep
            && let Some(open) = self.open.pop()
        {
            let (time, ending) = match self.open.len() < self.doubtful {
                true => (self.latest, CallEnd::Unknown),
                false => (self.advance(time), fate(open.slot)),
            };
            calls.end_with(self.thread, CallSource::Hook, time, ending);
        }
        self.doubtful = self.doubtful.min(keep);
    }

    /// A signal handler's calls can come between the reading of the clock and the record.
    fn advance(&mut self, time: Time) -> Time {
        self.latest = self.latest.max(time);
        self.latest
    }
}

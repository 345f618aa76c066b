//! The parts of a thread's timeline: what it was doing in each span, and its samples.

use std::rc::Rc;

use orbit_capture::{Time, TimeRange};

use super::waits::Wait;
use crate::call_stack::{CallStack, Polling};

#[derive(Clone, Debug)]
pub(super) enum Doing {
    Running,
    /// Running, but only to poll. The stack is that of one of its samples.
    Spinning(Polling, Rc<CallStack>),
    /// Ready to run, and waiting for this core.
    Runnable(Option<u32>),
    Waiting(Wait),
    /// Stopped by a signal or a debugger.
    Stopped,
    /// It did not exist yet. This thread would create it.
    Unborn(u32),
    /// The capture has no state for it.
    Unobserved,
}

#[derive(Clone, Debug)]
pub(super) struct ThreadSpan {
    pub(super) range: TimeRange,
    pub(super) doing: Doing,
}

impl ThreadSpan {
    /// Where the thread stood, if it was waiting or spinning and that is known.
    pub(super) fn stack(&self) -> Option<&Rc<CallStack>> {
        match &self.doing {
            Doing::Waiting(wait) => wait.stack.as_ref(),
            Doing::Spinning(_, stack) => Some(stack),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct CpuSample {
    pub(super) time: Time,
    /// The CPU time that it stands for.
    pub(super) weight: u64,
    pub(super) stack: Rc<CallStack>,
    /// Set if it is part of a spin, which takes several polling samples in a row.
    pub(super) spin: Option<Polling>,
}

/// The time that some samples in a row stand for, if there are any.
pub(super) fn time_covered(run: &[CpuSample]) -> Option<TimeRange> {
    let (first, last) = (run.first()?, run.last()?);
    Some(first.time.saturating_sub(first.weight / 2)..last.time.saturating_add(last.weight / 2))
}

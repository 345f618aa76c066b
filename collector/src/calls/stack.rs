//! One thread's open calls.

use std::collections::VecDeque;

use orbit_capture::{Call, Ending as Ended, NameId, Time, TrackId, TrackKind, Writer, limits};

use super::{CallAction, CallEnd, CallInfo, CallStep, GameThread, SHOW_OPEN_AFTER_NS, StepStream};

/// With more calls open than this, the outermost is written as unfinished.
pub(super) const MAX_OPEN: usize = 1 << 16;
/// While recording, only this many of a thread's open calls are shown.
const MAX_SHOWN: usize = 256;

struct OpenCall {
    span: CallInfo,
    start: Time,
    depth: u16,
    input: StepStream,
}

pub(super) struct OpenCalls {
    thread: GameThread,
    track: TrackId,
    open: VecDeque<OpenCall>,
    /// For each stream of steps, how many of the `open` calls came from it, and the time of its
    /// last step.
    inputs: [(usize, Time); StepStream::ALL.len()],
    /// The ends of complete calls that have been written, and that later steps may lie within.
    enclosing: Vec<Time>,
    /// A live capture shows long calls before they end. These say how many of the outermost open
    /// calls it shows, up to which time, and whether one of them has ended since.
    shown: usize,
    shown_until: Time,
    shown_is_stale: bool,
    was_active: bool,
}

impl OpenCalls {
    pub(super) fn new(thread: GameThread) -> Self {
        Self {
            thread,
            track: TrackId::NONE,
            open: VecDeque::new(),
            inputs: Default::default(),
            enclosing: Vec::new(),
            shown: 0,
            shown_until: 0,
            shown_is_stale: false,
            was_active: true,
        }
    }

    #[inline]
    pub(super) fn apply(&mut self, input: StepStream, step: &CallStep, writer: &mut Writer) {
        let last = &mut self.inputs[input as usize].1;
        let time = step.time;
        *last = time.max(*last);
        self.was_active = true;
        match step.action {
            CallAction::Begin(span) => {
                let depth = self.depth_at(time, writer);
                self.open.push_back(OpenCall {
                    span,
                    start: time,
                    depth,
                    input,
                });
                self.inputs[input as usize].0 += 1;
                if self.open.len() > MAX_OPEN {
                    let outermost = self.remove(0);
                    self.write(&outermost, time, Ended::Unfinished, writer);
                }
            }
            CallAction::Complete(span, end) => {
                let depth = self.depth_at(time, writer);
                self.write(
                    &OpenCall {
                        span,
                        start: time,
                        depth,
                        input,
                    },
                    end,
                    Ended::Returned,
                    writer,
                );
                if self.enclosing.len() < limits::DEPTH.into() {
                    self.enclosing.push(end);
                }
            }
            CallAction::End(ending) => {
                let Some(mut open) = self.take_innermost(input) else {
                    return;
                };
                let ended = match ending {
                    CallEnd::Returned(result) => {
                        open.span.result = result;
                        Ended::Returned
                    }
                    CallEnd::Unwound => Ended::Unwound,
                    CallEnd::Unknown => Ended::Unfinished,
                };
                self.write(&open, time, ended, writer);
            }
            CallAction::EndAs(span) => {
                if let Some(open) = self.take_innermost(input) {
                    self.write(&OpenCall { span, ..open }, time, Ended::Returned, writer);
                }
            }
            CallAction::Abandon => {
                while let Some(open) = self.take_innermost(input) {
                    self.write(
                        &open,
                        self.inputs[input as usize].1,
                        Ended::Unfinished,
                        writer,
                    );
                }
            }
        }
    }

    #[inline]
    fn depth_at(&mut self, time: Time, writer: &mut Writer) -> u16 {
        while self.enclosing.pop_if(|end| *end <= time).is_some() {}
        // A long call that is reported when it ends comes after steps that lie within it.
        let outer = match self.open.back() {
            Some(innermost) if innermost.start > time => {
                self.open.partition_point(|open| open.start <= time)
            }
            _ => self.open.len(),
        };
        let depth = outer + self.enclosing.len();
        if depth == usize::from(limits::DEPTH) + 1 {
            warn_of_depth(writer);
        }
        depth.min(limits::DEPTH.into()) as u16
    }

    /// Calls of different inputs need not nest: a scope may start in one hooked function and stop
    /// in another.
    #[inline]
    fn take_innermost(&mut self, input: StepStream) -> Option<OpenCall> {
        if self.inputs[input as usize].0 == 0 {
            return None;
        }
        let index = self.open.iter().rposition(|open| open.input == input)?;
        Some(self.remove(index))
    }

    #[inline]
    fn remove(&mut self, index: usize) -> OpenCall {
        if index < self.shown {
            self.shown -= 1;
            self.shown_is_stale = true;
        }
        let open = if index + 1 == self.open.len() {
            self.open.pop_back()
        } else {
            self.open.remove(index)
        };
        let open = open.expect("the index is that of an open call");
        self.inputs[open.input as usize].0 -= 1;
        open
    }

    #[inline]
    fn write(&mut self, open: &OpenCall, end: Time, ending: Ended, writer: &mut Writer) {
        if open.span.name != NameId::NONE {
            let track = self.track(writer);
            writer.push(track, open.call(end, ending));
        }
    }

    #[inline]
    fn track(&mut self, writer: &mut Writer) -> TrackId {
        if self.track == TrackId::NONE {
            self.track = writer.thread_track(TrackKind::Calls, self.thread.pid, self.thread.tid);
        }
        self.track
    }

    /// Puts the calls that have been open for a while into the capture, so that a hang shows live
    /// and survives the recorder's death.
    pub(super) fn show_open(&mut self, now: Time, writer: &mut Writer) {
        let is_old = |open: &&OpenCall| open.start + SHOW_OPEN_AFTER_NS <= now;
        let shown = self.open.iter().take(MAX_SHOWN).take_while(is_old).count();
        self.shown_is_stale |= shown > 0 || self.shown > 0;
        (self.shown, self.shown_until) = (shown, now);
        self.correct_shown(writer);
    }

    /// A shown call that has ended and been written must not appear twice.
    pub(super) fn correct_shown(&mut self, writer: &mut Writer) {
        if std::mem::take(&mut self.shown_is_stale) {
            let track = self.track(writer);
            let named = self
                .open
                .iter()
                .take(self.shown)
                .filter(|open| open.span.name != NameId::NONE);
            let calls = named.map(|open| open.call(self.shown_until, Ended::Unfinished));
            writer.open_calls(track, calls.collect());
        }
    }

    /// Writes every open call as unfinished, up to the last that is known of the thread.
    pub(super) fn close(&mut self, last_alive: Time, writer: &mut Writer) {
        let end = self
            .inputs
            .iter()
            .map(|(_, last)| *last)
            .fold(last_alive, Time::max);
        while !self.open.is_empty() {
            let open = self.remove(0);
            self.write(&open, end, Ended::Unfinished, writer);
        }
        self.correct_shown(writer);
    }

    /// Whether anything is open, or has happened since the last call.
    pub(super) fn take_activity(&mut self) -> bool {
        std::mem::take(&mut self.was_active) || !self.open.is_empty()
    }
}

impl OpenCall {
    #[inline]
    fn call(&self, end: Time, ending: Ended) -> Call {
        let CallInfo {
            name,
            source,
            link,
            detail,
            result,
        } = self.span;
        let (start, depth) = (self.start, self.depth);
        Call {
            start,
            end: end.max(start),
            depth,
            name,
            source,
            ending,
            link,
            detail,
            result,
        }
    }
}

#[cold]
fn warn_of_depth(writer: &mut Writer) {
    let message = format!(
        "calls nest more than {} deep, and the deeper ones are shown at that depth; \
         look for an ORBIT_START without its ORBIT_STOP",
        limits::DEPTH
    );
    writer.warn("calls", &message);
}

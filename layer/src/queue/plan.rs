//! Decides what the layer adds to one submit call.
//!
//! ```text
//! [reset, stamp]  buffer  [stamp]  buffer  buffer  [copy]
//! ```
//!
//! A buffer starts where the one before it ended, so it needs only a stamp at its end, and one
//! of the layer's follows it only if it has none inside. The GPU copies the results, because a
//! buffer may run again before the host could read them, and because some drivers drain the
//! device in `vkGetQueryPoolResults`.

use std::sync::Arc;

use orbit_shared_mem::vulkan::{Step, Tally, Timing, Untimed};

use super::batch::{Joint, Shape};
use crate::device::objects::Pass;
use crate::device::queries::{Chunk, Range};
use crate::recording::{Place, Recording};

/// A command of the layer's own. Brackets are the stamps that it takes itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Command {
    /// Starts the next joint's command buffer.
    Joint,
    Reset(Range),
    /// Appends these queries' results to the submit's.
    Copy(Range),
    ResetBrackets,
    Bracket,
    /// Appends the brackets' results, and makes all results visible to the host.
    Finish,
}

/// One of the game's primary command buffers.
pub(super) trait Submitted {
    fn recording(&self) -> &Recording;
    fn write_begin(&self, script: &mut Vec<u8>);
}

/// Whether a submit is to be timed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Timed,
    /// Only the resets that its buffers need. Whoever listens is told the reason.
    Untimed(Untimed),
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) joints: Vec<Joint>,
    pub(super) commands: Vec<Command>,
    pub(super) script: Vec<u8>,
    pub(super) passes: Vec<Pass>,
    /// Keeps the queries from being reused before the copy has run.
    pub(super) chunks: Vec<Arc<Chunk>>,
    pub(super) stamps: u32,
    pub(super) brackets: u32,
    pub(super) tally: Tally,
    ranges: Vec<Range>,
}

impl Plan {
    pub(super) fn make<S: Submitted>(&mut self, batches: &[(Shape, &[S])], mode: Mode) {
        self.joints.clear();
        self.commands.clear();
        self.script.clear();
        self.passes.clear();
        self.chunks.clear();
        (self.stamps, self.brackets, self.tally) = Default::default();

        let mode_of = |shape| match shape {
            Shape::Untimed(reason) if mode == Mode::Timed => Mode::Untimed(reason),
            _ => mode,
        };
        let last_timed = (batches.iter())
            .rposition(|&(shape, buffers)| !buffers.is_empty() && mode_of(shape) == Mode::Timed);
        for (index, &(shape, buffers)) in batches.iter().enumerate() {
            if !buffers.is_empty() {
                let end = self.add_batch(index, shape, buffers, mode_of(shape));
                if last_timed == Some(index) {
                    self.push(end, Command::Finish);
                }
            }
        }
    }

    /// Returns the joint at the batch's end.
    fn add_batch<S: Submitted>(
        &mut self,
        batch: usize,
        shape: Shape,
        buffers: &[S],
        mode: Mode,
    ) -> Joint {
        // A buffer listed twice needs a reset in between, whatever else the batch holds.
        let apart = shape != Shape::Open && until_repeat(buffers) == buffers.len();
        let joint = |position| Joint {
            batch,
            position,
            apart,
        };
        let mut suspended = false;
        let mut start = 0;
        while start < buffers.len() {
            let run = &buffers[start..][..until_repeat(&buffers[start..])];
            self.add_ranges(joint(start), run, |it| &it.written, Command::Reset);
            for buffer in run {
                self.hold(buffer.recording());
            }
            if let Mode::Untimed(reason) = mode {
                self.skip(run, reason);
                start += run.len();
                continue;
            }

            if self.brackets == 0 {
                self.push(joint(start), Command::ResetBrackets);
            }
            let early = apart && shape == Shape::Sealed { waits: true };
            self.bracket(
                joint(start),
                if early { Step::EarlyPoint } else { Step::Point },
            );
            for buffer in run {
                start += 1;
                let reachable = !apart || start == buffers.len();
                self.add_buffer(buffer, &mut suspended, reachable.then_some(joint(start)));
            }
            self.add_ranges(joint(start), run, |it| &it.stamps, Command::Copy);
        }
        joint(buffers.len())
    }

    /// `after` is the joint behind the buffer, if the batch can take one there.
    fn add_buffer(&mut self, buffer: &impl Submitted, suspended: &mut bool, after: Option<Joint>) {
        let recording = buffer.recording();
        buffer.write_begin(&mut self.script);
        self.list(recording);
        self.stamps += recording
            .stamps
            .iter()
            .map(|range| range.count)
            .sum::<u32>();

        let workless = recording.place == Place::Undecided;
        if !workless {
            *suspended = recording.place == Place::Suspended;
        }
        if recording.ends_timed || workless && *suspended {
            Step::BufferEnd.write(Timing::Previous, &mut self.script);
        } else if let Some(joint) = after.filter(|_| !*suspended) {
            self.bracket(joint, Step::BufferEnd);
        } else {
            self.end_untimed(Untimed::NoPlace, Tally::default());
        }
    }

    fn end_untimed(&mut self, reason: Untimed, unlisted: Tally) {
        Step::Skipped(reason, unlisted).write(Timing::Unknown, &mut self.script);
        Step::BufferEnd.write(Timing::Unknown, &mut self.script);
    }

    fn hold(&mut self, recording: &Recording) {
        self.tally.append(recording.tally);
        for chunk in &recording.chunks {
            if !self
                .chunks
                .last()
                .is_some_and(|last| Arc::ptr_eq(last, chunk))
            {
                self.chunks.push(Arc::clone(chunk));
            }
        }
    }

    fn skip(&mut self, buffers: &[impl Submitted], reason: Untimed) {
        if reason == Untimed::BeforeCapture {
            return;
        }
        Step::Point.write(Timing::Unknown, &mut self.script);
        for buffer in buffers {
            let recording = buffer.recording();
            buffer.write_begin(&mut self.script);
            if reason.is_unlisted() || !recording.stamps.is_empty() {
                self.end_untimed(reason, recording.tally);
            } else {
                self.list(recording);
                self.end_untimed(reason, Tally::default());
            }
        }
    }

    fn list(&mut self, recording: &Recording) {
        self.script.extend_from_slice(&recording.script);
        self.passes.extend_from_slice(&recording.passes);
    }

    fn add_ranges(
        &mut self,
        joint: Joint,
        buffers: &[impl Submitted],
        ranges: fn(&Recording) -> &Vec<Range>,
        command: fn(Range) -> Command,
    ) {
        self.ranges.clear();
        for buffer in buffers {
            Range::extend(&mut self.ranges, ranges(buffer.recording()));
        }
        for index in 0..self.ranges.len() {
            self.push(joint, command(self.ranges[index]));
        }
    }

    fn bracket(&mut self, joint: Joint, step: Step) {
        self.push(joint, Command::Bracket);
        self.brackets += 1;
        step.write(Timing::Bracket, &mut self.script);
    }

    fn push(&mut self, joint: Joint, command: Command) {
        if self.joints.last() != Some(&joint) {
            self.joints.push(joint);
            self.commands.push(Command::Joint);
        }
        self.commands.push(command);
    }
}

/// How many buffers can run before one of them would write its queries a second time.
fn until_repeat(buffers: &[impl Submitted]) -> usize {
    let mut seen = rustc_hash::FxHashSet::default();
    let repeat = buffers
        .iter()
        .map(Submitted::recording)
        .position(|recording| {
            recording.simultaneous
                && !recording.written.is_empty()
                && buffers.len() > 1
                && !seen.insert(std::ptr::from_ref(recording))
        });
    repeat.unwrap_or(buffers.len())
}

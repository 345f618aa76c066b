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

use orbit_shared_mem::vulkan::{Step, Tally, Timing, Untimed, Work};

use super::batch::{Joint, Shape};
use crate::device::objects::Pass;
use crate::device::queries::{Chunk, Range, Ranges};
use crate::recording::{Place, Recording};

/// The length of the [`Work`] with which each message begins.
pub(super) const HEAD: usize = size_of::<Work>();

/// A command for one of the layer's own command buffers. A *bracket* is a timestamp taken there,
/// between the game's buffers; a *stamp* is one that the layer wrote into a buffer of the game's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Command {
    /// Starts the command buffer for the next insertion point.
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
    /// The layer adds only the resets that the game's buffers need for their queries. A reader is
    /// told the reason.
    Untimed(Untimed),
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) joints: Vec<Joint>,
    pub(super) commands: Vec<Command>,
    /// The submit's steps. They begin after [`HEAD`] free bytes, so that this can become the
    /// message without a copy.
    pub(super) script: Vec<u8>,
    pub(super) passes: Vec<Pass>,
    /// Keeps the queries from being reused before the copy has run.
    pub(super) chunks: Vec<Arc<Chunk>>,
    pub(super) stamps: u32,
    pub(super) brackets: u32,
    pub(super) tally: Tally,
    ranges: Ranges,
}

impl Plan {
    pub(super) fn make<S: Submitted>(&mut self, batches: &[(Shape, &[S])], mode: Mode) {
        self.joints.clear();
        self.commands.clear();
        self.script.clear();
        self.script.resize(HEAD, 0);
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
        let apart = match shape {
            Shape::Open => false,
            // A buffer listed twice needs a reset in between, whatever else the batch holds.
            Shape::Sealed { .. } => until_repeat(buffers) == buffers.len(),
            Shape::Untimed(_) => true,
        };
        let joint = |position| Joint {
            batch,
            position,
            apart,
        };
        let mut suspended = false;
        let mut start = 0;
        while start < buffers.len() {
            let rest = &buffers[start..];
            let run = if apart {
                rest
            } else {
                &rest[..until_repeat(rest)]
            };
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
        ranges: fn(&Recording) -> &Ranges,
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

#[cfg(test)]
mod tests {
    use ash::vk::{self, Handle};

    use super::super::batch::{Batch, Spliced};
    use super::*;

    impl Submitted for &Recording {
        fn recording(&self) -> &Recording {
            self
        }

        fn write_begin(&self, script: &mut Vec<u8>) {
            Step::BufferBegin(b"").write(Timing::Previous, script);
        }
    }

    /// A recording that ends at `place`, with one stamp in query `query` unless that is `None`.
    fn recording(place: Place, query: Option<u32>, simultaneous: bool) -> Recording {
        let mut recording = Recording::default();
        (recording.place, recording.simultaneous) = (place, simultaneous);
        if let Some(first) = query {
            let pool = vk::QueryPool::from_raw(1);
            recording.stamps.push(Range {
                pool,
                first,
                count: 1,
            });
            recording.written.clone_from(&recording.stamps);
            Step::Point.write(Timing::Stamp, &mut recording.script);
            recording.ends_timed = true;
        }
        recording
    }

    fn plan(batches: &[(Shape, &[&Recording])], mode: Mode) -> Plan {
        let mut plan = Plan::default();
        plan.make(batches, mode);
        plan
    }

    #[test]
    fn buffers_recorded_in_turn_take_one_reset_and_one_copy() {
        let recordings = [0, 1, 2].map(|query| recording(Place::Outside, Some(query), false));
        let all = Range {
            count: 3,
            ..recordings[0].stamps[0]
        };
        let batches = [(Shape::Open, &recordings.each_ref()[..])];
        use Command::*;
        let timed = [
            Joint,
            Reset(all),
            ResetBrackets,
            Bracket,
            Joint,
            Copy(all),
            Finish,
        ];
        assert_eq!(plan(&batches, Mode::Timed).commands, timed);
        let idle = plan(&batches, Mode::Untimed(Untimed::BeforeCapture));
        assert_eq!(idle.commands, [Joint, Reset(all)]);
    }

    /// Runs random submits on a model of a GPU that enforces Vulkan's rules for queries.
    #[test]
    fn every_plan_is_legal_and_matches_its_script() {
        const OURS: u64 = 100;
        let recordings = [
            recording(Place::Outside, Some(0), true),
            recording(Place::Outside, Some(1), true),
            recording(Place::Outside, None, false),
            recording(Place::Undecided, None, false),
            recording(Place::Suspended, Some(2), true),
            recording(Place::Suspended, None, true),
        ];
        let units: [&[u64]; 6] = [&[0], &[1], &[2], &[3], &[4, 3, 5, 2], &[5, 2]];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..3000 {
            let mut list = || {
                let picked = (0..random.usize(..5)).flat_map(|_| units[random.usize(..6)]);
                picked.map(|&index| Handle::from_raw(index)).collect()
            };
            let lists: [Vec<vk::CommandBuffer>; 3] = [list(), list(), list()];
            let listed = lists.each_ref().map(|list| {
                let recordings = list.iter().map(|it| &recordings[it.as_raw() as usize]);
                recordings.collect::<Vec<_>>()
            });
            let shapes = [Shape::Open, Shape::Sealed { waits: true }];
            let shaped = listed
                .each_ref()
                .map(|it| (shapes[random.usize(..2)], &it[..]));
            let plan = plan(
                &shaped,
                [Mode::Timed, Mode::Untimed(Untimed::Exhausted)][random.usize(..2)],
            );
            let ours: Vec<_> = (OURS..)
                .map(Handle::from_raw)
                .take(plan.joints.len())
                .collect();
            let batches = lists
                .each_ref()
                .map(|it| vk::SubmitInfo::default().command_buffers(it));
            let spliced = Spliced::new(&batches, &plan.joints, &ours);

            let mut joints = plan.commands.split(|it| *it == Command::Joint).skip(1);
            let (mut written, mut suspended, mut games) = ([true; 3], false, Vec::new());
            let (mut copied, mut brackets, mut finished) = (0, 0, false);
            for &buffer in spliced.batches.iter().flat_map(Batch::entries) {
                if let Some(recording) = recordings.get(buffer.as_raw() as usize) {
                    games.push(buffer);
                    for range in &recording.written {
                        assert!(!std::mem::replace(&mut written[range.first as usize], true));
                    }
                    if recording.place != Place::Undecided {
                        suspended = recording.place == Place::Suspended;
                    }
                    continue;
                }
                assert!(!suspended && !finished);
                for command in joints.next().unwrap() {
                    let queries = |it: &Range| it.first as usize..(it.first + it.count) as usize;
                    match command {
                        Command::Reset(range) => written[queries(range)].fill(false),
                        Command::Copy(range) => {
                            assert!(written[queries(range)].iter().all(|&it| it));
                            copied += range.count;
                        }
                        Command::Bracket => brackets += 1,
                        Command::Finish => finished = true,
                        Command::ResetBrackets => assert_eq!(brackets, 0),
                        Command::Joint => unreachable!(),
                    }
                }
            }
            assert_eq!(games, lists.concat());
            assert_eq!(
                (copied, brackets, finished),
                (plan.stamps, plan.brackets, brackets > 0)
            );
            let mut script = &plan.script[HEAD..];
            let steps: Vec<_> = std::iter::from_fn(|| Step::read(&mut script)).collect();
            let count = |timing| steps.iter().filter(|it| it.1 == timing).count() as u32;
            assert_eq!(
                (count(Timing::Stamp), count(Timing::Bracket)),
                (copied, brackets)
            );
        }
    }
}

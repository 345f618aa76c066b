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

use orbit_shared_mem::vulkan::{GpuStep, GpuWorkHeader, StepTally, StepTiming, Untimed};

use super::batch::{BatchShape, InsertionPoint};
use crate::device::objects::RecordedPass;
use crate::device::queries::{QueryChunk, QueryRange, QueryRanges};
use crate::recording::{BufferRecording, PassPosition};

/// The length of the [`GpuWorkHeader`] with which each message begins.
pub(super) const HEAD: usize = size_of::<GpuWorkHeader>();

/// A command for one of the layer's own command buffers. A *bracket* is a timestamp taken there,
/// between the game's buffers; a *stamp* is one that the layer wrote into a buffer of the game's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PlannedCommand {
    /// Starts the command buffer for the next insertion point.
    NextBuffer,
    Reset(QueryRange),
    /// Appends these queries' results to the submit's.
    Copy(QueryRange),
    ResetBrackets,
    Bracket,
    /// Appends the brackets' results, and makes all results visible to the host.
    Finish,
}

/// One of the game's primary command buffers.
pub(super) trait SubmittedBuffer {
    fn recording(&self) -> &BufferRecording;
    fn write_begin(&self, script: &mut Vec<u8>);
}

/// Whether a submit is to be timed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TimingMode {
    Timed,
    /// The layer adds only the resets that the game's buffers need for their queries. A reader is
    /// told the reason.
    Untimed(Untimed),
}

#[derive(Default)]
pub(super) struct SubmitPlan {
    pub(super) insertions: Vec<InsertionPoint>,
    pub(super) commands: Vec<PlannedCommand>,
    /// The submit's steps. They begin after [`HEAD`] free bytes, so that this can become the
    /// message without a copy.
    pub(super) script: Vec<u8>,
    pub(super) passes: Vec<RecordedPass>,
    /// Keeps the queries from being reused before the copy has run.
    pub(super) chunks: Vec<Arc<QueryChunk>>,
    pub(super) stamps: u32,
    pub(super) brackets: u32,
    pub(super) tally: StepTally,
    ranges: QueryRanges,
}

impl SubmitPlan {
    pub(super) fn make<S: SubmittedBuffer>(
        &mut self,
        batches: &[(BatchShape, &[S])],
        mode: TimingMode,
    ) {
        self.insertions.clear();
        self.commands.clear();
        self.script.clear();
        self.script.resize(HEAD, 0);
        self.passes.clear();
        self.chunks.clear();
        (self.stamps, self.brackets, self.tally) = Default::default();

        let mode_of = |shape| match shape {
            BatchShape::Untimed(reason) if mode == TimingMode::Timed => TimingMode::Untimed(reason),
            _ => mode,
        };
        let last_timed = (batches.iter()).rposition(|&(shape, buffers)| {
            !buffers.is_empty() && mode_of(shape) == TimingMode::Timed
        });
        for (index, &(shape, buffers)) in batches.iter().enumerate() {
            if !buffers.is_empty() {
                let end = self.add_batch(index, shape, buffers, mode_of(shape));
                if last_timed == Some(index) {
                    self.push(end, PlannedCommand::Finish);
                }
            }
        }
    }

    /// Returns the insertion point at the batch's end.
    fn add_batch<S: SubmittedBuffer>(
        &mut self,
        batch: usize,
        shape: BatchShape,
        buffers: &[S],
        mode: TimingMode,
    ) -> InsertionPoint {
        let apart = match shape {
            BatchShape::Open => false,
            // A buffer listed twice needs a reset in between, whatever else the batch holds.
            BatchShape::Sealed { .. } => until_repeat(buffers) == buffers.len(),
            BatchShape::Untimed(_) => true,
        };
        let insertion = |position| InsertionPoint {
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
            self.add_ranges(
                insertion(start),
                run,
                |it| &it.written,
                PlannedCommand::Reset,
            );
            for buffer in run {
                self.hold(buffer.recording());
            }
            if let TimingMode::Untimed(reason) = mode {
                self.skip(run, reason);
                start += run.len();
                continue;
            }

            if self.brackets == 0 {
                self.push(insertion(start), PlannedCommand::ResetBrackets);
            }
            let early = apart && shape == BatchShape::Sealed { waits: true };
            self.bracket(
                insertion(start),
                if early {
                    GpuStep::EarlyPoint
                } else {
                    GpuStep::Point
                },
            );
            for buffer in run {
                start += 1;
                let reachable = !apart || start == buffers.len();
                self.add_buffer(
                    buffer,
                    &mut suspended,
                    reachable.then_some(insertion(start)),
                );
            }
            self.add_ranges(insertion(start), run, |it| &it.stamps, PlannedCommand::Copy);
        }
        insertion(buffers.len())
    }

    /// `after` is the insertion point behind the buffer, if the batch can take one there.
    fn add_buffer(
        &mut self,
        buffer: &impl SubmittedBuffer,
        suspended: &mut bool,
        after: Option<InsertionPoint>,
    ) {
        let recording = buffer.recording();
        buffer.write_begin(&mut self.script);
        self.list(recording);
        self.stamps += recording
            .stamps
            .iter()
            .map(|range| range.count)
            .sum::<u32>();

        let workless = recording.place == PassPosition::Undecided;
        if !workless {
            *suspended = recording.place == PassPosition::Suspended;
        }
        if recording.ends_timed || workless && *suspended {
            GpuStep::BufferEnd.write(StepTiming::Previous, &mut self.script);
        } else if let Some(insertion) = after.filter(|_| !*suspended) {
            self.bracket(insertion, GpuStep::BufferEnd);
        } else {
            self.end_untimed(Untimed::NoPlace, StepTally::default());
        }
    }

    fn end_untimed(&mut self, reason: Untimed, unlisted: StepTally) {
        GpuStep::Skipped(reason, unlisted).write(StepTiming::Unknown, &mut self.script);
        GpuStep::BufferEnd.write(StepTiming::Unknown, &mut self.script);
    }

    fn hold(&mut self, recording: &BufferRecording) {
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

    fn skip(&mut self, buffers: &[impl SubmittedBuffer], reason: Untimed) {
        if reason == Untimed::BeforeCapture {
            return;
        }
        GpuStep::Point.write(StepTiming::Unknown, &mut self.script);
        for buffer in buffers {
            let recording = buffer.recording();
            buffer.write_begin(&mut self.script);
            if reason.is_unlisted() || !recording.stamps.is_empty() {
                self.end_untimed(reason, recording.tally);
            } else {
                self.list(recording);
                self.end_untimed(reason, StepTally::default());
            }
        }
    }

    fn list(&mut self, recording: &BufferRecording) {
        self.script.extend_from_slice(&recording.script);
        self.passes.extend_from_slice(&recording.passes);
    }

    fn add_ranges(
        &mut self,
        insertion: InsertionPoint,
        buffers: &[impl SubmittedBuffer],
        ranges: fn(&BufferRecording) -> &QueryRanges,
        command: fn(QueryRange) -> PlannedCommand,
    ) {
        self.ranges.clear();
        for buffer in buffers {
            QueryRange::extend(&mut self.ranges, ranges(buffer.recording()));
        }
        for index in 0..self.ranges.len() {
            self.push(insertion, command(self.ranges[index]));
        }
    }

    fn bracket(&mut self, insertion: InsertionPoint, step: GpuStep) {
        self.push(insertion, PlannedCommand::Bracket);
        self.brackets += 1;
        step.write(StepTiming::Bracket, &mut self.script);
    }

    fn push(&mut self, insertion: InsertionPoint, command: PlannedCommand) {
        if self.insertions.last() != Some(&insertion) {
            self.insertions.push(insertion);
            self.commands.push(PlannedCommand::NextBuffer);
        }
        self.commands.push(command);
    }
}

/// How many buffers can run before one of them would write its queries a second time.
fn until_repeat(buffers: &[impl SubmittedBuffer]) -> usize {
    let mut seen = rustc_hash::FxHashSet::default();
    let repeat = buffers
        .iter()
        .map(SubmittedBuffer::recording)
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

    use super::super::batch::{SplicedBatches, SubmitBatch};
    use super::*;

    impl SubmittedBuffer for &BufferRecording {
        fn recording(&self) -> &BufferRecording {
            self
        }

        fn write_begin(&self, script: &mut Vec<u8>) {
            GpuStep::BufferBegin(b"").write(StepTiming::Previous, script);
        }
    }

    /// A recording that ends at `place`, with one stamp in query `query` unless that is `None`.
    fn recording(place: PassPosition, query: Option<u32>, simultaneous: bool) -> BufferRecording {
        let mut recording = BufferRecording::default();
        (recording.place, recording.simultaneous) = (place, simultaneous);
        if let Some(first) = query {
            let pool = vk::QueryPool::from_raw(1);
            recording.stamps.push(QueryRange {
                pool,
                first,
                count: 1,
            });
            recording.written.clone_from(&recording.stamps);
            GpuStep::Point.write(StepTiming::Stamp, &mut recording.script);
            recording.ends_timed = true;
        }
        recording
    }

    fn plan(batches: &[(BatchShape, &[&BufferRecording])], mode: TimingMode) -> SubmitPlan {
        let mut plan = SubmitPlan::default();
        plan.make(batches, mode);
        plan
    }

    #[test]
    fn buffers_recorded_in_turn_take_one_reset_and_one_copy() {
        let recordings =
            [0, 1, 2].map(|query| recording(PassPosition::Outside, Some(query), false));
        let all = QueryRange {
            count: 3,
            ..recordings[0].stamps[0]
        };
        let batches = [(BatchShape::Open, &recordings.each_ref()[..])];
        use PlannedCommand::*;
        let timed = [
            NextBuffer,
            Reset(all),
            ResetBrackets,
            Bracket,
            NextBuffer,
            Copy(all),
            Finish,
        ];
        assert_eq!(plan(&batches, TimingMode::Timed).commands, timed);
        let idle = plan(&batches, TimingMode::Untimed(Untimed::BeforeCapture));
        assert_eq!(idle.commands, [NextBuffer, Reset(all)]);
    }

    /// Runs random submits on a model of a GPU that enforces Vulkan's rules for queries.
    #[test]
    fn every_plan_is_legal_and_matches_its_script() {
        const OURS: u64 = 100;
        let recordings = [
            recording(PassPosition::Outside, Some(0), true),
            recording(PassPosition::Outside, Some(1), true),
            recording(PassPosition::Outside, None, false),
            recording(PassPosition::Undecided, None, false),
            recording(PassPosition::Suspended, Some(2), true),
            recording(PassPosition::Suspended, None, true),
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
            let shapes = [BatchShape::Open, BatchShape::Sealed { waits: true }];
            let shaped = listed
                .each_ref()
                .map(|it| (shapes[random.usize(..2)], &it[..]));
            let plan = plan(
                &shaped,
                [TimingMode::Timed, TimingMode::Untimed(Untimed::Exhausted)][random.usize(..2)],
            );
            let ours: Vec<_> = (OURS..)
                .map(Handle::from_raw)
                .take(plan.insertions.len())
                .collect();
            let batches = lists
                .each_ref()
                .map(|it| vk::SubmitInfo::default().command_buffers(it));
            let spliced = SplicedBatches::new(&batches, &plan.insertions, &ours);

            let mut insertions = plan
                .commands
                .split(|it| *it == PlannedCommand::NextBuffer)
                .skip(1);
            let (mut written, mut suspended, mut games) = ([true; 3], false, Vec::new());
            let (mut copied, mut brackets, mut finished) = (0, 0, false);
            for &buffer in spliced.batches.iter().flat_map(SubmitBatch::entries) {
                if let Some(recording) = recordings.get(buffer.as_raw() as usize) {
                    games.push(buffer);
                    for range in &recording.written {
                        assert!(!std::mem::replace(&mut written[range.first as usize], true));
                    }
                    if recording.place != PassPosition::Undecided {
                        suspended = recording.place == PassPosition::Suspended;
                    }
                    continue;
                }
                assert!(!suspended && !finished);
                for command in insertions.next().unwrap() {
                    let queries =
                        |it: &QueryRange| it.first as usize..(it.first + it.count) as usize;
                    match command {
                        PlannedCommand::Reset(range) => written[queries(range)].fill(false),
                        PlannedCommand::Copy(range) => {
                            assert!(written[queries(range)].iter().all(|&it| it));
                            copied += range.count;
                        }
                        PlannedCommand::Bracket => brackets += 1,
                        PlannedCommand::Finish => finished = true,
                        PlannedCommand::ResetBrackets => assert_eq!(brackets, 0),
                        PlannedCommand::NextBuffer => unreachable!(),
                    }
                }
            }
            assert_eq!(games, lists.concat());
            assert_eq!(
                (copied, brackets, finished),
                (plan.stamps, plan.brackets, brackets > 0)
            );
            let mut script = &plan.script[HEAD..];
            let steps: Vec<_> = std::iter::from_fn(|| GpuStep::read(&mut script)).collect();
            let count = |timing| steps.iter().filter(|it| it.1 == timing).count() as u32;
            assert_eq!(
                (count(StepTiming::Stamp), count(StepTiming::Bracket)),
                (copied, brackets)
            );
        }
    }
}

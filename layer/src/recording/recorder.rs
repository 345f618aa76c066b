//! Turns a command buffer's labels and render passes into steps, with a timestamp for each
//! wherever Vulkan allows one.

use std::mem;
use std::sync::Arc;

use ash::vk;
use orbit_shared_mem::RingSetting;
use orbit_shared_mem::vulkan::{GpuStep, StepTally, StepTiming, Untimed};

use super::{BufferRecording, CommandPoolState, PassPosition};
use crate::device::LayerDevice;
use crate::device::objects::RecordedPass;
use crate::device::queries::QueryRange;
use crate::process;

/// The most steps in one recording; what follows is only counted.
const MAX_STEPS: usize = 1 << 15;

const NOTHING: StepTally = tally(0, 0, 0, 0);
const BUFFER_BEGIN: StepTally = tally(1, 0, 0, 0);
const LABEL_BEGIN: StepTally = tally(1, 0, 1, 0);
const LABEL_END: StepTally = tally(0, 1, 0, 0);
const PASS_BEGIN: StepTally = tally(1, 0, 0, 1);
const PASS_END: StepTally = tally(0, 0, 0, 1);

const fn tally(spans: u32, closes: u32, opens: u32, pass_edges: u32) -> StepTally {
    StepTally {
        spans,
        closes,
        opens,
        pass_edges,
    }
}

/// State that is needed while a command buffer is being recorded, and by a primary buffer that
/// executes it, but not at its submit.
#[derive(Default)]
pub(super) struct RecorderState {
    steps: usize,
    /// Once set, no more timestamps are written.
    untimed: Option<Untimed>,
    /// The labels and render passes that were only counted, and have no step in the script.
    skipped: StepTally,
    /// It runs only once, and a recorder wanted GPU times when the game began it.
    runs_once_in_capture: bool,
    /// Nobody was listening, and the buffer has had no label yet. It gets no timestamps until its
    /// first, so that a game without labels pays nothing for the idle layer.
    awaits_label: bool,
    /// The latest stamps, each a single query, which are not in the recording's lists yet.
    run: QueryRange,
    /// How many queries after `run` are reserved for it. While there are any, a step takes the
    /// quick path of `mark`: it is known to fit in the script, and to be at a place that allows a
    /// plain timestamp.
    ahead: u32,
    /// Labels this deep in the buffer will not be shown.
    hidden_depth: u32,
    /// A secondary buffer that lies wholly inside a render pass.
    continues_pass: bool,
    /// The first stamp is its start, and has no step.
    starts_stamped: bool,
    /// Its first work is to resume a render pass.
    starts_resuming: bool,
    will_suspend: bool,
    render_pass: vk::RenderPass,
    subpass: u32,
}

pub(crate) struct TimestampRecorder<'a> {
    pub(super) handle: vk::CommandBuffer,
    pub(crate) secondary: bool,
    pub(super) device: &'static LayerDevice,
    pub(super) pool: &'a mut CommandPoolState,
    pub(crate) recording: &'a mut BufferRecording,
}

impl TimestampRecorder<'_> {
    /// `inherited_views` is set for a secondary buffer that continues a render pass.
    pub(crate) fn begin(
        &mut self,
        usage: vk::CommandBufferUsageFlags,
        inherited_views: Option<u32>,
    ) {
        self.recording.clear();
        let one_time = usage.contains(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        let simultaneous = usage.contains(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
        // A reusable buffer outlasts a pause in the timing.
        let listener = process::listener().filter(|it| !one_time || process::wants_gpu_times(it));
        // Between two runs of a buffer its queries need a reset, which has no place if they are
        // on different queues or in the same primary buffer.
        let may_collide = simultaneous && (self.secondary || self.pool.several_queues);
        // A reusable buffer may still be running when a capture starts, however much later.
        let unwanted = process::has_faulted() || one_time && listener.is_none();

        self.recording.simultaneous = simultaneous;
        self.recording.place = match inherited_views {
            Some(views) => PassPosition::Inline { views },
            None if self.device.enabled.dynamic_rendering => PassPosition::Undecided,
            None => PassPosition::Outside,
        };
        self.recording.progress = RecorderState {
            untimed: (unwanted.then_some(Untimed::BeforeCapture))
                .or(self.pool.untimed)
                .or(may_collide.then_some(Untimed::SimultaneousUse)),
            runs_once_in_capture: one_time && listener.is_some(),
            awaits_label: listener.is_none(),
            hidden_depth: listener
                .filter(|_| one_time)
                .and_then(|ring| ring.option(RingSetting::MarkerDepth))
                .unwrap_or(u32::MAX),
            continues_pass: inherited_views.is_some(),
            ..RecorderState::default()
        };
        if let Some(views) = inherited_views {
            self.recording.progress.starts_stamped = self.stamp(views);
        }
    }

    pub(crate) fn end(&mut self) {
        // A buffer without queries stays without if it may run while nobody wants its times, since
        // it then needs no resets. When it has to be timed, that is done from outside.
        let recording = &*self.recording;
        let wanted = recording.progress.runs_once_in_capture && !self.secondary;
        let stamp_end =
            !recording.chunks.is_empty() || wanted && recording.place == PassPosition::Outside;
        if stamp_end {
            self.mark(GpuStep::Point, NOTHING);
        }
        self.end_run();
        self.flush_skipped();
        let recording = &mut *self.recording;
        recording.ends_timed = stamp_end && recording.progress.untimed.is_none();
    }

    #[inline]
    pub(crate) fn act(&mut self) {
        if self.recording.place == PassPosition::Undecided {
            self.recording.place = PassPosition::Outside;
        }
    }

    /// `read` gives the colour and the name, which an idle layer mostly does not need.
    #[inline(always)]
    pub(crate) fn begin_label<'a>(&mut self, read: impl FnOnce() -> ([u8; 4], &'a [u8])) {
        if !self.is_listing() {
            return self.count(LABEL_BEGIN);
        }
        let (color, name) = read();
        self.recording.progress.awaits_label = false;
        self.mark(GpuStep::LabelBegin(color, name), LABEL_BEGIN);
    }

    #[inline(always)]
    pub(crate) fn end_label(&mut self) {
        if !self.is_listing() {
            return self.count(LABEL_END);
        }
        self.recording.progress.awaits_label = false;
        // Only now is it clear that a deep label does not span buffers, which would keep it.
        let hidden = self.recording.tally.opens > self.recording.progress.hidden_depth;
        if hidden
            && matches!(
                self.recording.place,
                PassPosition::Outside | PassPosition::Inline { .. }
            )
        {
            self.add(GpuStep::LabelEnd, Some(StepTiming::Unknown), LABEL_END);
        } else {
            self.mark(GpuStep::LabelEnd, LABEL_END);
        }
    }

    /// Before a render pass begins, unless it resumes.
    pub(crate) fn begin_pass(&mut self, pass: RecordedPass) {
        self.move_to(PassPosition::Outside);
        self.recording.progress.render_pass = pass.render_pass;
        self.recording.progress.subpass = 0;
        if self.mark(GpuStep::PassBegin, PASS_BEGIN) {
            self.recording.passes.push(pass);
            self.hasten_stamp(1);
        }
    }

    pub(crate) fn resume_pass(&mut self) {
        if self.recording.place != PassPosition::Undecided {
            return;
        }
        self.recording.progress.starts_resuming = true;
        if self.recording.simultaneous {
            // It could follow itself within one render pass, with no place for a reset.
            self.give_up(Untimed::SimultaneousUse);
        }
    }

    pub(crate) fn enter_rendering(&mut self, place: PassPosition, will_suspend: bool) {
        self.move_to(place);
        self.recording.progress.will_suspend = will_suspend;
    }

    pub(crate) fn enter_subpass(&mut self, contents: vk::SubpassContents) {
        let progress = &self.recording.progress;
        let place = match contents {
            vk::SubpassContents::SECONDARY_COMMAND_BUFFERS => PassPosition::SecondariesOnly,
            _ => PassPosition::Inline {
                views: self.device.views(progress.render_pass, progress.subpass),
            },
        };
        self.move_to(place);
    }

    /// Before the next subpass begins.
    pub(crate) fn next_subpass(&mut self, contents: vk::SubpassContents) {
        if contents == vk::SubpassContents::SECONDARY_COMMAND_BUFFERS {
            self.mark(GpuStep::Point, NOTHING);
        }
        self.recording.progress.subpass += 1;
        self.enter_subpass(contents);
    }

    /// Before a render pass ends: the last chance for a timestamp, if it is to be suspended.
    pub(crate) fn ending_pass(&mut self) {
        if self.recording.progress.will_suspend {
            self.mark(GpuStep::Point, NOTHING);
        }
    }

    pub(crate) fn ended_pass(&mut self) {
        if mem::take(&mut self.recording.progress.will_suspend) {
            self.move_to(PassPosition::Suspended);
        } else {
            self.move_to(PassPosition::Outside);
            self.mark(GpuStep::PassEnd, PASS_END);
        }
    }

    /// Whether this buffer writes timestamps around the secondary buffers that it executes.
    /// Inside a render pass they write their own.
    pub(crate) fn brackets_secondaries(&self) -> bool {
        let in_pass = matches!(
            self.recording.place,
            PassPosition::Inline { .. } | PassPosition::SecondariesOnly
        );
        !in_pass && self.recording.progress.untimed.is_none()
    }

    /// Before `other` is executed. Returns whether its steps were taken over.
    pub(crate) fn begin_secondary(&mut self, other: &BufferRecording, name: &[u8]) -> bool {
        if other.progress.starts_resuming {
            self.resume_pass();
        }
        self.recording.progress.awaits_label &= other.chunks.is_empty();
        let timing = match (other.progress.starts_stamped, other.progress.continues_pass) {
            (true, _) => Some(StepTiming::Stamp),
            (false, true) => Some(StepTiming::Unknown),
            (false, false) => None,
        };
        self.has_room(other.progress.steps + 2);
        let included = self.add(GpuStep::BufferBegin(name), timing, BUFFER_BEGIN);

        self.end_run();
        let recording = &mut *self.recording;
        QueryRange::extend(&mut recording.written, &other.written);
        recording.chunks.extend(other.chunks.iter().cloned());
        recording.tally.append(other.tally);
        if included {
            recording.progress.steps += other.progress.steps;
            recording.script.extend_from_slice(&other.script);
            recording.passes.extend_from_slice(&other.passes);
            QueryRange::extend(&mut recording.stamps, &other.stamps);
        } else {
            recording.progress.skipped.append(other.tally);
        }
        if !other.progress.continues_pass && other.place != PassPosition::Undecided {
            recording.place = other.place;
        }
        included
    }

    /// After a secondary buffer whose steps were taken over.
    pub(crate) fn end_secondary(&mut self, other: &BufferRecording) {
        let timing = match self.recording.place {
            _ if other.ends_timed => Some(StepTiming::Previous),
            PassPosition::Outside | PassPosition::Undecided => None,
            _ if other.place == PassPosition::Undecided => None,
            _ => Some(StepTiming::Unknown),
        };
        if !self.add(GpuStep::BufferEnd, timing, NOTHING) {
            GpuStep::BufferEnd.write(StepTiming::Unknown, &mut self.recording.script);
        }
    }

    #[inline(always)]
    fn count(&mut self, tally: StepTally) {
        self.recording.tally.append(tally);
        self.recording.progress.skipped.append(tally);
    }

    /// Adds a step with the best time that its place allows. Returns whether it was listed.
    #[inline(always)]
    fn mark(&mut self, step: GpuStep, tally: StepTally) -> bool {
        let recording = &mut *self.recording;
        let progress = &mut recording.progress;
        if progress.ahead == 0 {
            return self.add(step, None, tally);
        }
        let first = progress.run.first + progress.run.count;
        let query = QueryRange {
            first,
            ..progress.run
        };
        progress.run.count += 1;
        progress.ahead -= 1;
        progress.steps += 1;
        recording.tally.append(tally);
        step.write(StepTiming::Stamp, &mut recording.script);
        self.write_timestamp(query);
        true
    }

    /// The general case of [`Self::mark`], which can also be given the timing.
    #[inline(never)]
    fn add(&mut self, step: GpuStep, timing: Option<StepTiming>, tally: StepTally) -> bool {
        self.recording.tally.append(tally);
        let timing = match timing {
            _ if !self.has_room(1) => None,
            None => self.time(),
            given => given,
        };
        match timing {
            Some(timing) => {
                self.recording.progress.steps += 1;
                step.write(timing, &mut self.recording.script);
            }
            None => self.recording.progress.skipped.append(tally),
        }
        timing.is_some()
    }

    fn time(&mut self) -> Option<StepTiming> {
        let views = match self.recording.place {
            PassPosition::Outside => 1,
            PassPosition::Inline { views } => views,
            // No timestamp is allowed here, but nor can there be work since the last step.
            PassPosition::Undecided | PassPosition::SecondariesOnly | PassPosition::Suspended => {
                return Some(StepTiming::Previous);
            }
        };
        if self.stamp(views) {
            return Some(StepTiming::Stamp);
        }
        self.is_listing().then_some(StepTiming::Unknown)
    }

    fn takes_stamps(&self) -> bool {
        let progress = &self.recording.progress;
        progress.untimed.is_none() && !progress.awaits_label
    }

    fn stamp(&mut self, views: u32) -> bool {
        if !self.takes_stamps() {
            return false;
        }
        let Some(range) = self.take_queries(views) else {
            self.give_up(Untimed::Exhausted);
            return false;
        };
        self.write_timestamp(range);
        if views == 1 {
            self.recording.progress.run = range;
        } else {
            // With multiview, only the first query is sure to hold a time.
            QueryRange { count: 1, ..range }.append_to(&mut self.recording.stamps);
            range.append_to(&mut self.recording.written);
        }
        if self.recording.place != PassPosition::Outside && self.device.gpu.stamps_late {
            self.hasten_stamp(views);
        } else if views == 1 {
            let room = MAX_STEPS.saturating_sub(self.recording.progress.steps + 1);
            self.recording.progress.ahead = self.pool.cursor.lend(room as u32);
        }
        true
    }

    fn move_to(&mut self, place: PassPosition) {
        self.end_run();
        self.recording.place = place;
    }

    fn end_run(&mut self) {
        let run = mem::take(&mut self.recording.progress.run);
        if run.count > 0 {
            self.pool
                .cursor
                .take_back(run, mem::take(&mut self.recording.progress.ahead));
            run.append_to(&mut self.recording.stamps);
            run.append_to(&mut self.recording.written);
        }
    }

    /// Lavapipe takes a timestamp only at the next one, so the draws in between would count towards
    /// the wrong span. A second timestamp, which nobody reads, makes it take the first one now.
    fn hasten_stamp(&mut self, views: u32) {
        if self.device.gpu.stamps_late
            && self.takes_stamps()
            && let Some(range) = self.take_queries(views)
        {
            range.append_to(&mut self.recording.written);
            self.write_timestamp(range);
        }
    }

    fn take_queries(&mut self, count: u32) -> Option<QueryRange> {
        self.end_run();
        let (range, chunk) = self
            .pool
            .cursor
            .take(&self.device.queries, &self.device.vk, count)?;
        let chunks = &mut self.recording.chunks;
        if !chunks.last().is_some_and(|last| Arc::ptr_eq(last, chunk)) {
            chunks.push(Arc::clone(chunk));
        }
        Some(range)
    }

    #[inline(always)]
    fn write_timestamp(&self, query: QueryRange) {
        // SAFETY: the buffer is recording at a place that allows a timestamp, and the layer
        // resets its queries before each submit.
        unsafe { self.device.write_timestamp(self.handle, query) };
    }

    #[inline]
    fn has_room(&mut self, steps: usize) -> bool {
        if self.recording.progress.steps + steps > MAX_STEPS {
            self.give_up(Untimed::Exhausted);
        }
        self.is_listing()
    }

    #[inline]
    fn is_listing(&self) -> bool {
        !self
            .recording
            .progress
            .untimed
            .is_some_and(Untimed::is_unlisted)
    }

    fn give_up(&mut self, reason: Untimed) {
        self.end_run();
        if self.is_listing() {
            self.recording.progress.untimed = Some(reason);
        }
    }

    fn flush_skipped(&mut self) {
        let BufferRecording {
            progress,
            script,
            tally,
            ..
        } = self.recording;
        // A buffer with nothing inside misses nothing if it can be timed from outside.
        let missed = *tally != NOTHING || progress.continues_pass;
        if let Some(reason) = progress.untimed.filter(|_| missed) {
            GpuStep::Skipped(reason, progress.skipped).write(StepTiming::Unknown, script);
        }
    }
}

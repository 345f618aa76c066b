//! Every type of event, and every kind of track that holds one.

use serde::{Deserialize, Serialize};

use super::calls::*;
use super::columns::{Cell, ColumnInfo, TrackIdentity, Unit, known};
use super::display::*;
use super::field::TranslateIds;
use super::kernel::*;
use super::layout::{FieldInfo, RowLayout, Timing};
use super::machine::*;
use super::pipelines::*;
use super::registry::{Drawing, LossScope, TrackOwner, event_types, track_kinds};
use super::runtimes::*;
use super::samples::*;
use super::values::*;
use super::vulkan::*;
use crate::Time;

// Files hold these numbers, so a new type takes the next one.
event_types! {
    Present = 32,
    Call = 33,
    CallArguments = 34,
    GpuSpan = 35,
    Sample = 36,
    Slice = 37,
    ThreadState = 38,
    GpuJob = 39,
    Counter = 40,
    Instant = 41,
    FileAccess = 42,
    GcPause = 43,
    JitCompile = 44,
    PipelineCompile = 45,
    DisplayResult = 50,
    LoggedFrame = 51,
    WaitTarget = 52,
    CoreDelay = 53,
    ProcessUsage = 56,
    Holdup = 57,
}

// `TrackDeclaration` says what each line means.
track_kinds! {
    /// The presents to one window, or the other boundaries of frames. The id tells windows apart.
    Presents {
        events: Present,
        owner: Process,
        table: "presents",
        drawing: Special,
        lost_with: [Graphics],
    }
    /// What became of each present: when it reached the screen, or that it never did. The process
    /// and the id are those of the presents' track.
    DisplayResults {
        events: DisplayResult,
        owner: Process,
        table: "display-results",
        drawing: Special,
        lost_with: [Graphics],
    }
    /// The figures that an imported log states for each frame. The process and the id are those of
    /// the presents' track.
    LoggedFrames {
        events: LoggedFrame,
        owner: Process,
        table: "logged-frames",
        drawing: Special,
        lost_with: [],
    }
    /// GPU work: command buffers. The id tells queues apart.
    GpuCommandBuffers {
        events: GpuSpan,
        owner: Process,
        table: "gpu" with GPU_SPAN_COLUMNS,
        drawing: Special,
        lost_with: [Graphics, GpuTimes],
    }
    /// Markers, render passes and queue labels, with the id of their queue's command buffers.
    GpuMarkers {
        events: GpuSpan,
        owner: Process,
        table: "gpu" with GPU_SPAN_COLUMNS,
        drawing: Special,
        lost_with: [Graphics, GpuTimes],
    }
    /// The jobs of one of the GPU driver's timelines.
    GpuJobs {
        events: GpuJob,
        owner: Process,
        table: "jobs" with GPU_JOB_COLUMNS,
        drawing: Special,
        lost_with: [Kernel],
    }
    /// Scopes, hooked calls and Vulkan calls.
    Calls {
        events: Call,
        owner: Thread,
        table: "calls" with CALL_COLUMNS,
        drawing: Special,
        lost_with: [Graphics, Instrumentation],
    }
    /// The argument registers of hooked calls.
    CallArguments {
        events: CallArguments,
        owner: Thread,
        table: "call-arguments",
        drawing: Special,
        lost_with: [Instrumentation],
    }
    /// Spans that belong to no thread, and may overlap.
    Async {
        events: Call,
        owner: Process,
        table: "calls" with CALL_COLUMNS,
        drawing: Special,
        lost_with: [Instrumentation],
    }
    /// Stacks of running threads.
    Samples {
        events: Sample,
        owner: Thread,
        table: "samples" with STACK_COLUMNS,
        drawing: Special,
        lost_with: [Samples],
    }
    /// Stacks at page faults.
    PageFaults {
        events: Sample,
        owner: Thread,
        table: "page-faults" with PAGE_FAULT_COLUMNS,
        drawing: Special,
        lost_with: [Samples],
    }
    /// Stacks where a thread blocked.
    WaitStacks {
        events: Sample,
        owner: Thread,
        table: "wait-stacks" with STACK_COLUMNS,
        drawing: Special,
        lost_with: [Samples],
    }
    /// Stacks where a thread woke another.
    WakeStacks {
        events: Sample,
        owner: Thread,
        table: "wake-stacks" with WAKE_STACK_COLUMNS,
        drawing: Special,
        lost_with: [Samples],
    }
    /// The threads that ran on one core. The id is the core's number.
    Cpu {
        events: Slice,
        owner: Process,
        table: "scheduling" with SLICE_COLUMNS,
        drawing: Special,
        lost_with: [Kernel, Scheduling],
    }
    /// What a thread was doing, as the scheduler saw it.
    ThreadStates {
        events: ThreadState,
        owner: Thread,
        table: "thread-states" with THREAD_STATE_COLUMNS,
        drawing: Special,
        lost_with: [Kernel, Scheduling],
    }
    /// A number over time. One that is named `group/series` is drawn with its group.
    Counter {
        events: Counter,
        owner: Process,
        table: "counters" with COUNTER_COLUMNS,
        drawing: Special,
        lost_with: [Instrumentation],
    }
    /// A counter whose values are bytes.
    ByteCounter {
        events: Counter,
        owner: Process,
        table: "counters" with COUNTER_COLUMNS,
        drawing: Special,
        lost_with: [Instrumentation],
    }
    /// Moments, such as vblanks and trace markers.
    Instants {
        events: Instant,
        owner: Process,
        table: "instants",
        drawing: Special,
        lost_with: [Instrumentation, Kernel],
    }
    /// The busiest processes of the machine, with what each used.
    ProcessUsage {
        events: ProcessUsage,
        owner: Process,
        table: "process-usage",
        drawing: Default,
        lost_with: [],
    }
    /// Stops of the game, and slow readings of sensors.
    Holdups {
        events: Holdup,
        owner: Process,
        table: "holdups",
        drawing: Default,
        lost_with: [],
    }
    /// The files that a thread was blocked on.
    FileAccesses {
        events: FileAccess,
        owner: Thread,
        table: "file-accesses",
        drawing: Default,
        lost_with: [Samples],
    }
    /// The pauses of a garbage collector.
    GcPauses {
        events: GcPause,
        owner: Process,
        table: "gc-pauses",
        drawing: Default,
        lost_with: [Samples],
    }
    /// The methods that Mono or .NET compiled.
    JitCompiles {
        events: JitCompile,
        owner: Process,
        table: "jit-compiles",
        drawing: Default,
        lost_with: [],
    }
    /// The pipelines, shader objects and OpenGL programs that a thread created.
    Pipelines {
        events: PipelineCompile,
        owner: Thread,
        table: "pipelines",
        drawing: Default,
        lost_with: [Graphics],
    }
    /// What a thread was waiting for.
    WaitTargets {
        events: WaitTarget,
        owner: Thread,
        table: "wait-targets",
        drawing: Special,
        lost_with: [Samples],
    }
    /// The time that a thread waited for a core, where its states cannot show all of it.
    CoreDelays {
        events: CoreDelay,
        owner: Thread,
        table: "core-delays",
        drawing: Special,
        lost_with: [],
    }
}

/// Something that a track can hold.
pub trait Event: RowLayout {
    const KIND: EventKind;

    #[inline]
    fn start(&self) -> Time {
        self.place().0
    }

    /// The same as the start, for an event without a duration.
    #[inline]
    fn end(&self) -> Time {
        self.place().1
    }

    #[inline]
    fn depth(&self) -> u16 {
        self.place().2
    }

    #[inline]
    fn duration(&self) -> u64 {
        self.end() - self.start()
    }
}

type WriteRow = fn(&TrackIdentity, &DynEvent, &mut Vec<Cell<'static>>);

/// All that is declared about a kind of track.
pub struct TrackDeclaration {
    pub kind: TrackKind,
    pub meaning: &'static str,
    pub events: EventKind,
    pub owner: TrackOwner,
    /// The name of its table in CSV and Parquet. Kinds with the same columns may share one.
    pub table: &'static str,
    pub drawing: Drawing,
    /// The losses that may take its events, besides those that may take anything.
    pub lost_with: &'static [LossScope],
    /// The columns given by `with`. Without them, the table has the owner, the time and each field.
    chosen: Option<(&'static [ColumnInfo], WriteRow)>,
}

impl TrackKind {
    /// `None` for [`Self::Unknown`].
    pub fn declaration(self) -> Option<&'static TrackDeclaration> {
        Self::DECLARATIONS.get(self as usize)
    }

    /// Its declaration, if it is drawn in the [default](Drawing::Default) way.
    pub fn drawn_by_default(self) -> Option<&'static TrackDeclaration> {
        self.declaration()
            .filter(|it| it.drawing == Drawing::Default)
    }

    pub(crate) fn events(self) -> Option<EventKind> {
        Some(self.declaration()?.events)
    }
}

impl TrackDeclaration {
    /// Its table's name as words, such as `file accesses`.
    pub fn title(&self) -> String {
        self.table.replace('-', " ")
    }

    pub fn columns(&self) -> Vec<ColumnInfo> {
        if let Some((columns, _)) = self.chosen {
            return columns.to_vec();
        }
        let owner: &[_] = match self.owner {
            TrackOwner::Thread => &[("tid", Unit::Thread)],
            TrackOwner::Process => &[("track", Unit::Text), ("pid", Unit::Integer)],
        };
        let (start, duration) = (("start", Unit::Timestamp), ("duration", Unit::Duration));
        let place: &[_] = match self.events.timing() {
            Timing::Moment => &[("time", Unit::Timestamp)],
            Timing::Span => &[start, duration],
            Timing::NestedSpan => &[start, duration, ("depth", Unit::Integer)],
        };
        let first = owner
            .iter()
            .chain(place)
            .map(|(name, unit)| ColumnInfo::new(name, *unit));
        let with_unit = |mut column: ColumnInfo| {
            match column.unit {
                Unit::Timestamp | Unit::Duration => column.name += "_ns",
                Unit::Bytes => column.name += "_bytes",
                _ => {}
            }
            column
        };
        first
            .chain(self.events.field_columns())
            .map(with_unit)
            .collect()
    }

    /// Appends a cell for each of [`Self::columns`].
    pub(crate) fn write_row(
        &self,
        track: &TrackIdentity,
        event: &DynEvent,
        row: &mut Vec<Cell<'static>>,
    ) {
        if let Some((_, write_row)) = self.chosen {
            return write_row(track, event, row);
        }
        match self.owner {
            TrackOwner::Thread => row.push(track.tid.into()),
            TrackOwner::Process => row.extend([track.name.into(), Cell::from(known(track.pid))]),
        }
        let (start, end, depth) = event.place();
        let place = [start.into(), (end - start).into(), Cell::from(depth)];
        row.extend(match self.events.timing() {
            Timing::Moment => &place[..1],
            Timing::Span => &place[..2],
            Timing::NestedSpan => &place[..],
        });
        row.extend(event.fields().map(|(_, cell)| cell));
    }
}

impl EventKind {
    /// Whether the statistics of frames need it, so that it is kept where other events are left out.
    pub fn describes_frames(self) -> bool {
        matches!(self, Self::Present | Self::DisplayResult)
    }

    /// A column for each field, and for each element of an array.
    fn field_columns(self) -> impl Iterator<Item = ColumnInfo> {
        self.fields().iter().flat_map(|field| {
            (0..field.cells).map(|index| match field.cells {
                1 => ColumnInfo::new(field.name, field.unit),
                _ => ColumnInfo {
                    name: format!("{}_{index}", field.name).into(),
                    unit: field.unit,
                },
            })
        })
    }
}

impl DynEvent {
    /// Its declared fields, with their values.
    pub fn fields(&self) -> impl Iterator<Item = (ColumnInfo, Cell<'static>)> + use<> {
        let mut cells = Vec::new();
        self.cells(&mut cells);
        let fields = self.kind().field_columns().zip(cells);
        // No thread has the id 0, and nothing happens at the time 0.
        fields.map(|(column, cell)| match (column.unit, cell) {
            (Unit::Thread | Unit::Timestamp, Cell::Integer(0)) => (column, Cell::Unknown),
            _ => (column, cell),
        })
    }

    /// What to call it: the first of its fields that is a name or a label.
    pub fn label(&self) -> Option<Cell<'static>> {
        let mut cells = self.fields().map(|(_, cell)| cell);
        cells.find(|cell| matches!(cell, Cell::Name(_) | Cell::Text(_)))
    }

    /// For a type with a field `tid`, such as GPU work, the thread that it is of; 0 if unknown.
    pub fn tid(&self) -> Option<u32> {
        match self.fields().find(|(column, _)| column.name == "tid")? {
            (_, Cell::Integer(tid)) => Some(tid as u32),
            _ => Some(0),
        }
    }
}

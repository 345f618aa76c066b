//! Arranges a capture's tracks into groups of rows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use egui::{Color32, Rangef};
use orbit_analysis::roles::{thread_order, thread_role};
use orbit_capture::{
    Capture, Drawing, Present, State, ThreadState, TimeRange, Track, TrackDeclaration, TrackId,
    TrackKind, TrackOwner,
};

use super::counters::CounterGraph;
use super::display::{self, DisplayRow};
use crate::frames::FrameSet;
use crate::selection::{CriticalPath, TimelineRows};
use crate::theme;

/// The height of a row with labels, in points.
pub(super) const LANE: f32 = 18.0;
/// The height of a level of sampled stacks.
pub(super) const STACK_LEVEL: f32 = LANE - 2.0;
/// The space above and below a group's rows.
const PADDING: f32 = 3.0;
/// What a group's title needs.
const LEAST_HEIGHT: f32 = 24.0;

/// Identifies a group for as long as its capture is open.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum GroupKey {
    Frames(Arc<str>),
    Queue(u32, u64),
    Scheduler,
    Thread(u32),
    /// The header behind which idle threads fold away.
    #[default]
    Idle,
    Counters(u32, String),
    Track(TrackId),
}

pub(super) enum RowContent {
    /// An index into the frame tracks.
    Frames(usize),
    /// When those frames were on screen.
    Display(DisplayRow),
    /// A track's lane, by index.
    Lane(TrackId, usize),
    /// When the hardware ran any job of a driver's timeline.
    Execution(TrackId),
    /// A thread's samples and waits as nested bars.
    Stacks(u32),
    Graph(CounterGraph),
}

pub(super) struct TrackRow {
    pub(super) content: RowContent,
    /// Expanded and collapsed. A height of 0 hides the row.
    heights: [f32; 2],
    /// Written beside the row, in the header.
    pub(super) label: String,
}

impl TrackRow {
    fn new(content: RowContent, heights: [f32; 2], label: &str) -> Self {
        let label = label.into();
        Self {
            content,
            heights,
            label,
        }
    }

    fn is_of(&self, place: &TimelineRows) -> bool {
        match (place, &self.content) {
            (TimelineRows::Track(wanted), RowContent::Lane(track, _)) => wanted == track,
            (TimelineRows::Lane(wanted, index), RowContent::Lane(track, lane)) => {
                (wanted, index) == (track, lane)
            }
            _ => false,
        }
    }
}

/// What the user has done to a group.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct GroupDisplay {
    pub(super) collapsed: bool,
    pub(super) pinned: bool,
    /// How many levels of sampled stacks are shown; 0 hides them.
    pub(super) stack_levels: u16,
    /// Makes room for a critical path that would not fit otherwise. Frames are then low, and a thread
    /// that only waits shows its states and its stacks, and no other rows.
    pub(super) is_compact: bool,
}

/// Rows under one header, which move, pin and collapse together.
#[derive(Default)]
pub(super) struct TrackGroup {
    pub(super) key: GroupKey,
    /// Identifies it in the game's other captures too, where ids differ.
    pub(super) name: String,
    /// Whether it is a thread that did nothing during the critical path or, without one, at all.
    pub(super) is_idle: bool,
    pub(super) title: String,
    pub(super) subtitle: String,
    pub(super) color: Color32,
    rows: Vec<TrackRow>,
}

impl TrackGroup {
    /// The rows that show, each with its extent when the group starts at `top`.
    pub(super) fn rows(
        &self,
        look: GroupDisplay,
        top: f32,
    ) -> impl Iterator<Item = (&TrackRow, Rangef)> {
        let mut y = top + PADDING;
        self.rows
            .iter()
            .enumerate()
            .filter_map(move |(index, row)| {
                let mut height = row.heights[usize::from(
                    look.collapsed
                        || look.is_compact && matches!(row.content, RowContent::Frames(_)),
                )];
                if matches!(row.content, RowContent::Stacks(_)) {
                    height *= f32::from(look.stack_levels);
                } else if look.is_compact && index > 0 {
                    return None;
                }
                y += height;
                // The last point is the gap to the next row.
                (height > 0.0).then(|| (row, Rangef::new(y - height, y - 1.0)))
            })
    }

    pub(super) fn height(&self, look: GroupDisplay) -> f32 {
        let bottom = self.rows(look, 0.0).last().map_or(0.0, |(_, y)| y.max);
        (bottom + PADDING + 1.0).max(LEAST_HEIGHT)
    }

    pub(super) fn has_stacks(&self) -> bool {
        let mut rows = self.rows.iter();
        rows.any(|row| matches!(row.content, RowContent::Stacks(_)))
    }

    pub(super) fn holds(&self, place: &TimelineRows) -> bool {
        match (place, &self.key) {
            (TimelineRows::Thread(wanted), GroupKey::Thread(tid)) => wanted == tid,
            (TimelineRows::Frames(wanted), GroupKey::Frames(name)) => wanted == name,
            _ => self.rows.iter().any(|row| row.is_of(place)),
        }
    }

    /// The extent of a place that the group holds; its own extent if the place's rows are hidden.
    pub(super) fn extent(&self, place: &TimelineRows, look: GroupDisplay, top: f32) -> Rangef {
        let rows = self.rows(look, top).filter(|(row, _)| row.is_of(place));
        let whole = || Rangef::new(top + 1.0, top + self.height(look) - 2.0);
        rows.map(|(_, y)| y)
            .reduce(|first, next| Rangef::new(first.min, next.max))
            .unwrap_or_else(whole)
    }
}

/// A group at its place on screen.
pub(super) struct PlacedGroup<'a> {
    pub(super) group: &'a TrackGroup,
    pub(super) look: GroupDisplay,
    pub(super) y: Rangef,
    /// The band in which it can show: that of the pinned groups, or that of the others.
    pub(super) window: Rangef,
}

impl PlacedGroup<'_> {
    pub(super) fn rows_in_view(&self) -> impl Iterator<Item = (&TrackRow, Rangef)> {
        let group = self.y.intersects(self.window).then_some(self.group);
        let rows = group
            .into_iter()
            .flat_map(|group| group.rows(self.look, self.y.min));
        rows.filter(|(_, y)| y.intersects(self.window))
    }
}

/// What the timeline derives from one snapshot.
#[derive(Default)]
pub(super) struct TrackLayout {
    /// In their usual order.
    pub(super) groups: Vec<TrackGroup>,
    /// When events were lost: sorted, and apart from one another.
    pub(super) losses: Vec<TimeRange>,
}

impl TrackLayout {
    pub(super) fn new(capture: &Capture, frames: &[FrameSet], path: Option<&CriticalPath>) -> Self {
        let mut groups: Vec<TrackGroup> = frames.iter().enumerate().map(frame_group).collect();
        let each = |kind, about| {
            let tracks = capture.tracks_of(kind);
            tracks.map(move |track| track_group(capture, track, about))
        };
        groups.extend(each(TrackKind::GpuJobs, "driver jobs"));
        let (vblanks, instants): (Vec<_>, Vec<_>) = each(TrackKind::Instants, "events")
            .partition(|group| group.title.starts_with("vblank"));
        groups.extend(vblanks);
        groups.extend(queue_groups(capture));
        groups.extend(scheduler_group(capture));
        groups.extend(with_idle_last(thread_groups(capture, path)));
        groups.extend(each(TrackKind::Async, "async"));
        groups.extend(instants);
        for declaration in drawn_by_default(TrackOwner::Process) {
            let tracks = capture.tracks_of(declaration.kind);
            groups.extend(tracks.map(|track| declared_group(capture, track, &declaration.title())));
        }
        groups.extend(counter_groups(capture));
        give_names(&mut groups);
        let losses = loss_ranges(capture);
        Self { groups, losses }
    }
}

/// Groups that look alike are numbered, in the order of their ids.
fn give_names(groups: &mut [TrackGroup]) {
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|group| {
        if let GroupKey::Thread(tid) = group.key {
            tid
        } else {
            0
        }
    });
    let mut uses: BTreeMap<String, usize> = BTreeMap::new();
    for group in groups {
        let name = match group.key {
            GroupKey::Thread(_) => format!("thread/{}", group.title),
            GroupKey::Idle => "idle".into(),
            _ => format!("{}/{}", group.subtitle, group.title),
        };
        let count = uses.entry(name.clone()).or_default();
        *count += 1;
        group.name = format!("{name}/{count}");
    }
}

fn with_idle_last(threads: Vec<TrackGroup>) -> Vec<TrackGroup> {
    let (idle, mut groups): (Vec<_>, Vec<_>) = threads.into_iter().partition(|it| it.is_idle);
    groups.extend((!idle.is_empty()).then(|| TrackGroup {
        key: GroupKey::Idle,
        title: crate::units::counted(idle.len() as u64, "idle thread"),
        color: theme::GREY,
        ..TrackGroup::default()
    }));
    groups.extend(idle);
    groups
}

/// Whether a thread has no events in `range`, and ran for next to none of it.
fn is_idle(capture: &Capture, tid: u32, range: &TimeRange) -> bool {
    /// A thread with more states than this is not idle, whatever they add up to.
    const MOST_STATES: usize = 200;
    let kinds = drawn_by_default(TrackOwner::Thread).map(|it| it.kind);
    let tracks = kinds
        .chain([TrackKind::Samples, TrackKind::Calls])
        .filter_map(|kind| capture.thread_track(kind, tid));
    if tracks
        .flat_map(Track::lanes)
        .any(|lane| !lane.rows_touching(range).is_empty())
    {
        return false;
    }
    let states = capture
        .thread_track(TrackKind::ThreadStates, tid)
        .into_iter();
    let states = Vec::from_iter(
        states
            .flat_map(|it| it.events_touching::<ThreadState>(range))
            .take(MOST_STATES),
    );
    let running = states.iter().filter(|it| it.state == State::Running);
    let ran: u64 = running
        .map(|it| {
            it.end
                .min(range.end)
                .saturating_sub(it.start.max(range.start))
        })
        .sum();
    states.len() < MOST_STATES && ran <= ((range.end - range.start) / 200).min(1_000_000)
}

fn drawn_by_default(owner: TrackOwner) -> impl Iterator<Item = &'static TrackDeclaration> {
    let declarations = TrackKind::DECLARATIONS.iter();
    declarations.filter(move |it| it.drawing == Drawing::Default && it.owner == owner)
}

fn frame_group((index, frames): (usize, &FrameSet)) -> TrackGroup {
    let mut rows = vec![TrackRow::new(RowContent::Frames(index), [42.0, LANE], "")];
    let display = DisplayRow::new(index, frames).map(RowContent::Display);
    rows.extend(display.map(|it| TrackRow::new(it, [display::HEIGHT, 0.0], "on screen")));
    TrackGroup {
        key: GroupKey::Frames(frames.name().clone()),
        title: frames.name().to_string(),
        subtitle: "frames".into(),
        color: theme::BLUE,
        rows,
        ..TrackGroup::default()
    }
}

/// A row for each lane. Collapsed, only the first shows, at `collapsed` height.
fn lanes(track: Option<&Track>, height: f32, collapsed: f32, label: &str) -> Vec<TrackRow> {
    let Some(track) = track else {
        return Vec::new();
    };
    let row = |lane| match lane {
        0 => TrackRow::new(RowContent::Lane(track.id(), 0), [height, collapsed], label),
        _ => TrackRow::new(RowContent::Lane(track.id(), lane), [height, 0.0], ""),
    };
    (0..track.lanes().len()).map(row).collect()
}

fn title_of(capture: &Capture, track: &Track, unnamed: &str) -> String {
    match capture.text(track.info().name) {
        "" => unnamed.into(),
        name => name.into(),
    }
}

fn track_group(capture: &Capture, track: &Track, about: &str) -> TrackGroup {
    let (rows, color) = if track.kind() == TrackKind::GpuJobs {
        let mut rows = lanes(Some(track), 9.0, 0.0, "");
        let execution = RowContent::Execution(track.id());
        rows.push(TrackRow::new(execution, [LANE, LANE], "executing"));
        (rows, theme::GREEN)
    } else {
        (lanes(Some(track), LANE, LANE, ""), theme::PURPLE)
    };
    TrackGroup {
        key: GroupKey::Track(track.id()),
        title: title_of(capture, track, "Unnamed"),
        subtitle: about.into(),
        color,
        rows,
        ..TrackGroup::default()
    }
}

/// A track with no name of its own goes by its kind, and says whose it is.
fn declared_group(capture: &Capture, track: &Track, kind: &str) -> TrackGroup {
    let mut group = track_group(capture, track, kind);
    if capture.text(track.info().name).is_empty() {
        let process = capture.process(track.info().pid).filter(|it| it.pid != 0);
        group.title = kind.into();
        group.subtitle = process.map(|it| it.name.clone()).unwrap_or_default();
    }
    group
}

fn queue_groups(capture: &Capture) -> Vec<TrackGroup> {
    let mut queues: BTreeMap<(u32, u64), [Option<&Track>; 2]> = BTreeMap::new();
    for (slot, kind) in [TrackKind::GpuCommandBuffers, TrackKind::GpuMarkers]
        .into_iter()
        .enumerate()
    {
        for track in capture.tracks_of(kind) {
            let queue = (track.info().pid, track.info().id);
            queues.entry(queue).or_default()[slot] = Some(track);
        }
    }
    let group = |((pid, id), [buffers, markers]): (_, [Option<&Track>; 2])| {
        let mut rows = lanes(buffers, LANE, LANE, "");
        let collapsed = if buffers.is_some() { 0.0 } else { LANE };
        rows.extend(lanes(markers, LANE, collapsed, "markers"));
        Some(TrackGroup {
            key: GroupKey::Queue(pid, id),
            title: title_of(capture, buffers.or(markers)?, "Queue"),
            subtitle: "GPU".into(),
            color: theme::GREEN,
            rows,
            ..TrackGroup::default()
        })
    };
    queues.into_iter().filter_map(group).collect()
}

fn scheduler_group(capture: &Capture) -> Option<TrackGroup> {
    let mut cores: Vec<&Track> = capture.tracks_of(TrackKind::Cpu).collect();
    cores.sort_by_key(|core| core.info().id);
    let thin = (LANE / cores.len() as f32).floor().max(2.0);
    let rows = cores.iter().flat_map(|core| {
        let label = format!("CPU {}", core.info().id);
        lanes(Some(core), 15.0, thin, &label)
    });
    (!cores.is_empty()).then(|| TrackGroup {
        key: GroupKey::Scheduler,
        title: "Scheduler".into(),
        subtitle: String::new(),
        color: theme::GREY,
        rows: rows.collect(),
        ..TrackGroup::default()
    })
}

/// The game's threads come first, by their roles. Among equals, those that present lead, then those
/// with calls, and those with samples.
fn thread_groups(capture: &Capture, path: Option<&CriticalPath>) -> Vec<TrackGroup> {
    let presenter = |track: &Track| Some(track.last_until::<Present>(u64::MAX)?.tid);
    let presenters: Vec<u32> = (capture.tracks_of(TrackKind::Presents))
        .filter_map(presenter)
        .collect();
    let tids = capture.tracks().filter_map(|track| track.info().tid());
    let mut tids = Vec::from_iter(tids.collect::<BTreeSet<u32>>());
    let of = |kind, tid| capture.thread_track(kind, tid).filter(|t| !t.is_empty());
    tids.sort_by_cached_key(|&tid| {
        let lacks = |kind| of(kind, tid).is_none();
        let process = capture
            .thread(tid)
            .and_then(|thread| capture.process(thread.pid));
        (
            !presenters.contains(&tid) && process.is_none_or(|process| !process.recorded),
            thread_order(capture, tid),
            !presenters.contains(&tid),
            lacks(TrackKind::Calls),
            lacks(TrackKind::Samples),
        )
    });
    let group = |tid| {
        let samples = of(TrackKind::Samples, tid);
        let calls = of(TrackKind::Calls, tid);
        let mut rows = lanes(of(TrackKind::ThreadStates, tid), 8.0, 6.0, "");
        let ticks = if calls.is_some() { 0.0 } else { 8.0 };
        rows.extend(lanes(samples, 8.0, ticks, ""));
        rows.extend(lanes(of(TrackKind::PageFaults, tid), 5.0, 0.0, ""));
        rows.extend(lanes(calls, LANE, LANE, ""));
        for declaration in drawn_by_default(TrackOwner::Thread) {
            rows.extend(lanes(
                of(declaration.kind, tid),
                LANE,
                0.0,
                &declaration.title(),
            ));
        }
        let has_stacks = samples.is_some() || of(TrackKind::WaitStacks, tid).is_some();
        rows.extend(
            has_stacks.then(|| TrackRow::new(RowContent::Stacks(tid), [STACK_LEVEL, 0.0], "")),
        );
        let matters = presenters.contains(&tid)
            || path.is_some_and(|it| it.rows.contains(&TimelineRows::Thread(tid)));
        let during = path.map_or_else(|| capture.range(), |it| it.range.clone());
        (!rows.is_empty()).then(|| TrackGroup {
            key: GroupKey::Thread(tid),
            is_idle: !matters && is_idle(capture, tid, &during),
            title: crate::details::thread_name(capture, tid).into(),
            subtitle: thread_role(capture, tid)
                .map_or(tid.to_string(), |role| format!("{role} · {tid}")),
            color: theme::lighter(theme::thread_fill(tid)),
            rows,
            ..TrackGroup::default()
        })
    };
    tids.into_iter().filter_map(group).collect()
}

fn counter_groups(capture: &Capture) -> Vec<TrackGroup> {
    let mut graphs: BTreeMap<(&str, u32), Vec<&Track>> = BTreeMap::new();
    let counters = capture.tracks_of(TrackKind::Counter);
    for track in counters.chain(capture.tracks_of(TrackKind::ByteCounter)) {
        let name = capture.text(track.info().name);
        let title = name.rsplit_once('/').map_or(name, |(group, _)| group);
        let graph = graphs.entry((title, track.info().pid));
        graph.or_default().push(track);
    }
    let group = |((title, pid), tracks): ((&str, u32), Vec<&Track>)| {
        let height = if tracks.len() > 1 { 68.0 } else { 44.0 };
        let graph = RowContent::Graph(CounterGraph::new(capture, &tracks));
        TrackGroup {
            key: GroupKey::Counters(pid, title.into()),
            title: title.into(),
            subtitle: String::new(),
            color: theme::WARNING,
            rows: vec![TrackRow::new(graph, [height, LANE], "")],
            ..TrackGroup::default()
        }
    };
    graphs.into_iter().map(group).collect()
}

fn loss_ranges(capture: &Capture) -> Vec<TimeRange> {
    let losses = capture.losses().iter().filter(|loss| !loss.omitted);
    let mut ranges: Vec<TimeRange> = losses.map(|loss| loss.start..loss.end).collect();
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}

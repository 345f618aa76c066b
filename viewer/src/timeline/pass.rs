//! What the painters of rows share during one pass.

use std::ops::Range;

use egui::{Color32, Pos2, Rangef, Rect};
use orbit_analysis::samples::StackLabel;
use orbit_capture::{Capture, Lane, NameId, Time, TimeRange};

use crate::canvas::Canvas;
use crate::context::ViewContext;
use crate::selection::{FrameRef, PickedEvent};
use crate::viewport::Scale;

/// Events that together take fewer points than this are drawn as one.
const RESOLUTION: f64 = 2.0;
/// How many buckets one pass may draw: this many, or one for each [`AREA_PER_BUCKET`] square points.
const BUCKETS: usize = 8000;
const AREA_PER_BUCKET: f32 = 190.0;
/// A lane with this many events for each bucket of its quota gets only half of them.
const SCATTERED: usize = 64;
/// How far from the pointer a narrow event may be and still count as under it, in points.
const REACH: f32 = 4.0;

/// What is under the pointer.
#[derive(Clone)]
pub(super) enum Hover {
    /// An event, and how many others are drawn as one with it.
    Event(PickedEvent, usize),
    Frame(FrameRef),
    /// The colour, name and value of each counter of a graph.
    Readings(Vec<(Color32, String, String)>),
    /// A function, and the stretch over which consecutive samples found it.
    Sampled(StackLabel, TimeRange),
}

/// The colour of each name, worked out when it is first drawn.
#[derive(Default)]
pub(super) struct Palette(Vec<Option<Color32>>);

impl Palette {
    pub(super) fn fill(
        &mut self,
        capture: &Capture,
        id: NameId,
        first_time: impl FnOnce() -> Color32,
    ) -> Color32 {
        if let Some(Some(fill)) = self.0.get(id.index()) {
            return *fill;
        }
        let fill = first_time();
        // An id that the capture does not define has no text, and may be of any size.
        if !capture.text(id).is_empty() {
            self.0.resize(self.0.len().max(id.index() + 1), None);
            self.0[id.index()] = Some(fill);
        }
        fill
    }
}

pub(super) struct PaintPass<'a> {
    pub(super) context: &'a ViewContext<'a>,
    pub(super) scale: Scale,
    pub(super) visible: TimeRange,
    /// In nanoseconds.
    pub(super) resolution: u64,
    /// See [`quota`].
    quota: usize,
    pub(super) canvas: Canvas,
    pub(super) palette: &'a mut Palette,
    pointer: Option<Pos2>,
    pub(super) hover: Option<Hover>,
}

impl<'a> PaintPass<'a> {
    pub(super) fn new(
        context: &'a ViewContext<'a>,
        scale: Scale,
        quota: usize,
        canvas: Canvas,
        palette: &'a mut Palette,
        pointer: Option<Pos2>,
    ) -> Self {
        Self {
            context,
            scale,
            quota,
            visible: scale.visible(),
            resolution: (scale.ns_per_point * RESOLUTION) as u64,
            pointer: pointer.filter(|&pointer| canvas.clip_rect().contains(pointer)),
            canvas,
            palette,
            hover: None,
        }
    }

    /// The resolution at which `lane` keeps within the quota.
    pub(super) fn resolution_of(&self, lane: &Lane) -> u64 {
        let buckets = match lane.rows_starting_in(&self.visible).len() {
            events if events <= self.quota => return self.resolution,
            // The buckets are then so far apart in memory that each costs about twice as much to read.
            events if events / self.quota >= SCATTERED => self.quota / 2,
            _ => self.quota,
        };
        let span = self.visible.end - self.visible.start;
        self.resolution.max(span / buckets as u64)
    }

    /// The pointer's horizontal position, if it is in the row `y`.
    pub(super) fn pointer_in(&self, y: Rangef) -> Option<f32> {
        let inside = |pointer: &Pos2| (y.min..y.max + 1.0).contains(&pointer.y);
        self.pointer.filter(inside).map(|pointer| pointer.x)
    }
}

/// Shares the buckets of a pass over `area` among lanes with these numbers of `events` in view, and
/// returns the most that one lane gets. What sparse lanes leave over goes to the dense ones, so
/// detail is only given up where the whole screen is crowded.
pub(super) fn quota(area: Rect, mut events: Vec<usize>) -> usize {
    let mut left = BUCKETS.max((area.area() / AREA_PER_BUCKET) as usize);
    events.sort_unstable();
    for (index, &count) in events.iter().enumerate() {
        let share = left / (events.len() - index);
        if count > share {
            return share.max(32);
        }
        left -= count;
    }
    usize::MAX
}

/// Finds the box of a row that is nearest to the pointer.
pub(super) struct Nearest<T> {
    pointer: Option<f32>,
    distance: f32,
    pub(super) found: Option<T>,
}

impl<T> Nearest<T> {
    pub(super) fn to(pointer: Option<f32>) -> Self {
        Self {
            pointer,
            distance: REACH,
            found: None,
        }
    }

    pub(super) fn offer(&mut self, x: Rangef, candidate: impl FnOnce() -> T) {
        if let Some(pointer) = self.pointer {
            let distance = (x.min - pointer).max(pointer - x.max).max(0.0);
            if distance < self.distance {
                (self.distance, self.found) = (distance, Some(candidate()));
            }
        }
    }
}

/// Splits the `items` that start before `visible` ends into runs that each start within
/// `resolution`, beginning with the last item to start before `visible`. The items are sorted by
/// `start`, and the cost follows the number of runs.
pub(super) fn runs<T>(
    items: &[T],
    start: impl Fn(&T) -> Time,
    visible: TimeRange,
    resolution: u64,
) -> impl Iterator<Item = Range<usize>> {
    let mut next = (items.partition_point(|item| start(item) < visible.start)).saturating_sub(1);
    std::iter::from_fn(move || {
        let first = next;
        let time = items.get(first).map(&start).filter(|&t| t < visible.end)?;
        let limit = time.saturating_add(resolution);
        // Runs are short, so it looks nearby first.
        let rest = &items[first..];
        let mut reach = 1;
        while rest.get(reach).is_some_and(|item| start(item) <= limit) {
            reach *= 2;
        }
        let last_half = &rest[reach / 2..reach.min(rest.len())];
        next += reach / 2 + last_half.partition_point(|item| start(item) <= limit);
        Some(first..next)
    })
}

//! The events of one thread, queue, core or counter, arranged in lanes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use super::Lane;
use crate::rows::Rows;
use crate::{Event, EventKind, Time, TimeRange, TrackId, TrackInfo, TrackKind};

/// Spans of one depth that overlap more than this share the last lane.
const LANES_PER_DEPTH: usize = 128;

/// Events of one type, with one owner.
#[derive(Clone, Default)]
pub struct Track {
    pub(super) id: TrackId,
    pub(super) info: TrackInfo,
    /// By depth.
    lanes: Vec<Arc<Lane>>,
}

impl Track {
    pub fn id(&self) -> TrackId {
        self.id
    }

    pub fn info(&self) -> &TrackInfo {
        &self.info
    }

    pub fn kind(&self) -> TrackKind {
        self.info.kind
    }

    /// The lanes, shallowest first. None is empty.
    pub fn lanes(&self) -> &[Arc<Lane>] {
        &self.lanes
    }

    /// The number of events.
    pub fn len(&self) -> usize {
        self.lanes.iter().map(|lane| lane.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    /// The events that start in `range`, by start and then by depth. There are none if the track
    /// holds another type.
    pub fn events<'a, E: Event>(
        &'a self,
        range: &TimeRange,
    ) -> impl Iterator<Item = E> + use<'a, E> {
        self.merged(self.rows::<E>(|lane| lane.rows_starting_in(range)))
    }

    /// Like [`Self::events`], with those too that reach into `range` from before.
    pub fn events_touching<'a, E: Event>(
        &'a self,
        range: &TimeRange,
    ) -> impl Iterator<Item = E> + use<'a, E> {
        let from = range.start;
        self.merged(self.rows::<E>(|lane| lane.rows_touching(range)))
            .filter(move |event: &E| event.start() >= from || event.end() > from)
    }

    /// The event that starts last at or before `time`.
    pub fn last_until<E: Event>(&self, time: Time) -> Option<E> {
        let rows = self.rows::<E>(|lane| 0..lane.first_from(time.saturating_add(1)));
        let last_of = |(lane, rows): (&Arc<Lane>, Range<usize>)| Some(lane.get(rows.last()?));
        (self.lanes.iter().zip(rows).filter_map(last_of)).max_by_key(E::start)
    }

    fn rows<E: Event>(&self, of: impl Fn(&Lane) -> Range<usize>) -> Vec<Range<usize>> {
        if self.info.kind.events() != Some(E::KIND) {
            return Vec::new();
        }
        self.lanes.iter().map(|lane| of(lane)).collect()
    }

    fn merged<E: Event>(&self, mut rows: Vec<Range<usize>>) -> impl Iterator<Item = E> {
        let mut heads: BinaryHeap<_> = (rows.iter().enumerate())
            .filter(|(_, rows)| !rows.is_empty())
            .map(|(lane, rows)| Reverse((self.lanes[lane].start(rows.start), lane)))
            .collect();
        std::iter::from_fn(move || {
            let mut head = heads.peek_mut()?;
            let Reverse((_, index)) = *head;
            let (lane, rows) = (&self.lanes[index], &mut rows[index]);
            let event = lane.get(rows.next()?);
            if rows.start < rows.end {
                *head = Reverse((lane.start(rows.start), index));
            } else {
                std::collections::binary_heap::PeekMut::pop(head);
            }
            Some(event)
        })
    }

    fn lanes_of(&self, depth: u16) -> Range<usize> {
        let first = self.lanes.partition_point(|lane| lane.depth() < depth);
        first..self.lanes.partition_point(|lane| lane.depth() <= depth)
    }

    /// How many stored events [`Self::insert`] would move for one that starts at `time`.
    pub(super) fn events_after(&self, depth: u16, time: Time) -> usize {
        let lanes = self.lanes[self.lanes_of(depth)].iter();
        lanes.map(|lane| lane.len() - lane.first_from(time)).sum()
    }

    /// Adds rows in any order, the earliest of which starts at `earliest`.
    pub(super) fn insert(&mut self, kind: EventKind, depth: u16, earliest: Time, new: Rows) {
        let place = self.lanes_of(depth);
        let mut lanes: Vec<Arc<Lane>> = self.lanes.drain(place.clone()).collect();
        let mut rows = Rows::default();
        for lane in &mut lanes {
            let later = lane.first_from(earliest.saturating_add(1));
            if later < lane.len() {
                rows.append(Arc::make_mut(lane).split_off(later));
            }
        }
        rows.append(new);

        let fits_first_lane = lanes.first().map_or(0, |lane| lane.last_end()) <= rows.start(0)
            && (1..rows.len).all(|row| rows.end(row - 1) <= rows.start(row));
        let shares = if fits_first_lane {
            vec![(rows, false)]
        } else {
            share_out(&rows, lanes.iter().map(|lane| lane.last_end()).collect())
        };
        for (index, (rows, overlaps)) in shares.into_iter().enumerate() {
            if index == lanes.len() {
                lanes.push(Arc::new(Lane::new(kind, depth)));
            }
            if rows.len > 0 {
                Arc::make_mut(&mut lanes[index]).append(rows, overlaps);
            }
        }
        lanes.retain(|lane| !lane.is_empty());
        self.lanes.splice(place.start..place.start, lanes);
    }
}

/// Gives each row, in time order, to the first lane that is free by then. Returns each lane's rows,
/// and whether they overlap.
fn share_out(rows: &Rows, mut ends: Vec<Time>) -> Vec<(Rows, bool)> {
    let mut order: Vec<usize> = (0..rows.len).collect();
    order.sort_by_key(|row| rows.start(*row));
    let mut shares = vec![(Vec::new(), false); ends.len()];
    for row in order {
        let free = ends.iter().position(|end| *end <= rows.start(row));
        let lane = free.unwrap_or(ends.len().min(LANES_PER_DEPTH - 1));
        if lane == ends.len() {
            ends.push(0);
            shares.push((Vec::new(), false));
        }
        shares[lane].1 |= ends[lane] > rows.start(row);
        shares[lane].0.push(row);
        ends[lane] = ends[lane].max(rows.end(row));
    }
    let select =
        |(share, overlaps): (Vec<usize>, bool)| (rows.select(share.iter().copied()), overlaps);
    shares.into_iter().map(select).collect()
}

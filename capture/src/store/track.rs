//! The events of one thread, queue, core or counter, arranged in lanes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use super::lane::Lane;
use crate::rows::Rows;
use crate::{DynEvent, Event, EventKind, Time, TimeRange, TrackId, TrackInfo, TrackKind};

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
        self.rows_starting_in(Some(E::KIND), range)
            .map(|(lane, row)| lane.get(row))
    }

    /// Like [`Self::events`], whatever their type.
    pub fn dyn_events<'a>(&'a self, range: &TimeRange) -> impl Iterator<Item = DynEvent> + use<'a> {
        self.rows_starting_in(None, range)
            .map(|(lane, row)| lane.get_dyn(row))
    }

    /// Like [`Self::events`], with those too that reach into `range` from before.
    pub fn events_touching<'a, E: Event>(
        &'a self,
        range: &TimeRange,
    ) -> impl Iterator<Item = E> + use<'a, E> {
        self.rows_touching(Some(E::KIND), range)
            .map(|(lane, row)| lane.get(row))
    }

    /// The event that starts last at or before `time`.
    pub fn last_until<E: Event>(&self, time: Time) -> Option<E> {
        self.last_row_until(Some(E::KIND), time)
            .map(|(lane, row)| lane.get(row))
    }

    /// Its lanes, or none if it does not hold the `wanted` type.
    fn lanes_holding(&self, wanted: Option<EventKind>) -> &[Arc<Lane>] {
        match wanted.is_none() || wanted == self.info.kind.events() {
            true => &self.lanes,
            false => &[],
        }
    }

    fn rows_starting_in<'a>(
        &'a self,
        wanted: Option<EventKind>,
        range: &TimeRange,
    ) -> impl Iterator<Item = (&'a Lane, usize)> + use<'a> {
        let lanes = self.lanes_holding(wanted);
        by_start(
            lanes,
            lanes
                .iter()
                .map(|lane| lane.rows_starting_in(range))
                .collect(),
        )
    }

    pub(crate) fn rows_touching<'a>(
        &'a self,
        wanted: Option<EventKind>,
        range: &TimeRange,
    ) -> impl Iterator<Item = (&'a Lane, usize)> + use<'a> {
        let (lanes, from) = (self.lanes_holding(wanted), range.start);
        by_start(
            lanes,
            lanes.iter().map(|lane| lane.rows_touching(range)).collect(),
        )
        .filter(move |(lane, row)| lane.start(*row) >= from || lane.end(*row) > from)
    }

    pub(crate) fn last_row_until(
        &self,
        wanted: Option<EventKind>,
        time: Time,
    ) -> Option<(&Lane, usize)> {
        let lanes = self.lanes_holding(wanted).iter();
        let last = lanes.filter_map(|lane| {
            Some((
                &**lane,
                lane.first_from(time.saturating_add(1)).checked_sub(1)?,
            ))
        });
        last.max_by_key(|(lane, row)| lane.start(*row))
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

/// Merges some rows of each lane, by start and then by lane.
fn by_start(
    lanes: &[Arc<Lane>],
    mut rows: Vec<Range<usize>>,
) -> impl Iterator<Item = (&Lane, usize)> {
    let mut heads: BinaryHeap<_> = (rows.iter().enumerate())
        .filter(|(_, rows)| !rows.is_empty())
        .map(|(lane, rows)| Reverse((lanes[lane].start(rows.start), lane)))
        .collect();
    std::iter::from_fn(move || {
        let mut head = heads.peek_mut()?;
        let Reverse((_, index)) = *head;
        let (lane, rows) = (&*lanes[index], &mut rows[index]);
        let row = rows.next()?;
        if rows.start < rows.end {
            *head = Reverse((lane.start(rows.start), index));
        } else {
            std::collections::binary_heap::PeekMut::pop(head);
        }
        Some((lane, row))
    })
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

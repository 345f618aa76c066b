//! Events that wait until there are enough of them to be sealed into their tracks.
//!
//! A chunk holds a few events of each of many lanes. They wait as the bytes that it has them in, so
//! that each lane's are decoded and packed in one go, on any core, while they are in its cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::paged_vec::PagedVec;
use super::wine_gaps::WineGaps;
use crate::file::{EventGroup, columns};
use crate::rows::{Rows, widen};
use crate::{EventKind, TimeRange, Track, TrackId};

/// Rows wait until there are this many of them, so that few blocks are sealed twice.
const WORTH_SEALING: usize = 8192;
const WORTH_THREADS: usize = 8 * WORTH_SEALING;

/// The events of one track and depth.
#[derive(Default)]
struct PendingRows {
    rows: Rows,
    /// Further events, after `rows`, still in the encoding that their chunk has.
    stored: Vec<u8>,
    len: usize,
    /// The length at which sealing was last put off, because these rows are late and would have
    /// moved more stored rows than their own number. It is tried again at twice that.
    too_few: usize,
}

impl PendingRows {
    fn decode(&mut self, kind: EventKind) {
        columns::decode(kind, &self.stored, &mut self.rows, self.len);
        self.stored = Vec::new();
    }

    fn is_ready(&self) -> bool {
        self.len >= WORTH_SEALING.max(2 * self.too_few)
    }
}

/// A track, with those of its queues that are to be sealed into it.
struct SealJob {
    track: Arc<Track>,
    queues: Vec<(u16, PendingRows)>,
    extent: Option<TimeRange>,
}

impl SealJob {
    /// Late rows stay until they outnumber those that they would move, which keeps a file in any
    /// order from taking quadratic time.
    fn run(&mut self, all: bool, wine_gaps: &WineGaps) {
        let Some(kind) = self.track.kind().events() else {
            return;
        };
        self.queues.retain_mut(|(depth, queue)| {
            queue.decode(kind);
            let extent = queue.rows.extent();
            if !all && queue.len < self.track.events_after(*depth, extent.start) {
                queue.too_few = queue.len;
                return true;
            }
            let mut rows = std::mem::take(&mut queue.rows);
            if kind == EventKind::Sample {
                wine_gaps.correct(&mut rows);
            }
            Arc::make_mut(&mut self.track).insert(kind, *depth, extent.start, rows);
            widen(&mut self.extent, extent);
            false
        });
    }
}

/// The waiting events, by track and depth. The caller checks that each is of its track's type.
#[derive(Default)]
pub(super) struct PendingEvents(BTreeMap<TrackId, BTreeMap<u16, PendingRows>>);

impl PendingEvents {
    fn queue(&mut self, track: TrackId, depth: u16) -> &mut PendingRows {
        self.0.entry(track).or_default().entry(depth).or_default()
    }

    pub(super) fn add(&mut self, group: EventGroup) {
        let queue = self.queue(group.track, group.depth);
        if !queue.stored.is_empty() {
            queue.decode(group.kind);
        }
        queue.len += group.rows.len;
        queue.rows.append(group.rows);
    }

    pub(super) fn add_stored(&mut self, group: columns::StoredGroup, contents: &[u8]) {
        let queue = self.queue(group.track, group.depth);
        queue.len += group.len;
        queue.stored.extend_from_slice(&contents[group.place]);
    }

    /// Moves rows into their tracks: all of them, or those that are worth it. `covered` is widened
    /// to hold them.
    pub(super) fn seal(
        &mut self,
        all: bool,
        tracks: &mut PagedVec<Arc<Track>>,
        covered: &mut Option<TimeRange>,
        wine_gaps: &WineGaps,
    ) {
        let mut jobs = Vec::new();
        self.0.retain(|id, queues| {
            let ready = queues.extract_if(.., |_, queue| all || queue.is_ready());
            let ready = Vec::from_iter(ready);
            if !ready.is_empty() {
                // Taking a track out of the table lets it change in place, unless a snapshot has it.
                let track = tracks.get(id.index()).clone();
                tracks.set(id.index(), Arc::default());
                jobs.push(SealJob {
                    track,
                    queues: ready,
                    extent: None,
                });
            }
            !queues.is_empty()
        });

        let queues = jobs.iter().flat_map(|job| &job.queues);
        if queues.map(|(_, queue)| queue.len).sum::<usize>() > WORTH_THREADS {
            jobs.par_iter_mut().for_each(|job| job.run(all, wine_gaps));
        } else {
            jobs.iter_mut().for_each(|job| job.run(all, wine_gaps));
        }
        for job in jobs {
            let id = job.track.id();
            for (depth, queue) in job.queues {
                *self.queue(id, depth) = queue;
            }
            if let Some(extent) = job.extent {
                widen(covered, extent);
            }
            tracks.set(id.index(), job.track);
        }
    }
}

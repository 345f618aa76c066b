//! Counts the records of events that Orbit does not use, so that the user can be told.

use std::cmp::Reverse;

use orbit_analysis::units::{count, printable};
use orbit_tracepoints::TracepointFormat;
use rustc_hash::{FxHashMap, FxHashSet};

const MOST_NAMED: usize = 5;

#[derive(Default)]
pub(super) struct SkippedEvents {
    /// The ids of the events that are used.
    pub(super) used_ids: FxHashSet<u16>,
    pub(super) has_used_record: bool,
    counts: FxHashMap<u16, u64>,
}

impl SkippedEvents {
    /// A record begins with its event's id.
    pub(super) fn count(&mut self, record: &[u8]) {
        match record.first_chunk().copied().map(u16::from_le_bytes) {
            Some(id) if self.used_ids.contains(&id) => self.has_used_record = true,
            Some(id) => *self.counts.entry(id).or_default() += 1,
            None => {}
        }
    }

    /// The commonest, such as `i915_request_add (1,204)`, or `None` if nothing was skipped.
    pub(super) fn describe(&self, formats: &[TracepointFormat]) -> Option<String> {
        let mut counts = Vec::from_iter(&self.counts);
        counts.sort_by_key(|(id, records)| (Reverse(**records), **id));
        let describe = |&(id, records): &(&u16, &u64)| match formats.iter().find(|it| it.id == *id)
        {
            Some(format) => format!("{} ({})", printable(&format.name), count(*records)),
            None => format!("event {id} ({})", count(*records)),
        };
        let mut names = Vec::from_iter(counts.iter().take(MOST_NAMED).map(describe));
        if counts.len() > MOST_NAMED {
            names.push(format!("and {} more", counts.len() - MOST_NAMED));
        }
        (!names.is_empty()).then(|| names.join(", "))
    }
}

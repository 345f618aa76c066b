//! What all parts of the decoder know of the process that wrote the ring.

use std::sync::atomic::{AtomicU64, Ordering};

use orbit_capture::Time;
use orbit_shared_mem::{MalformedRecord, now_ns};

use super::names::LabelNames;

/// The layer's submit ids fit in this many bits; those above tell rings apart.
const SUBMIT_BITS: u32 = 40;

pub(crate) struct LayerProcess {
    pub pid: u32,
    pub marker_depth: Option<u32>,
    pub names: LabelNames,
    pub ring_number: u64,
    /// The latest reading of the clock. A record with a later time makes us read it again, and is
    /// malformed if it is still in the future.
    pub horizon: Time,
}

impl LayerProcess {
    pub(crate) fn new(pid: u32, marker_depth: Option<u32>) -> Self {
        static RINGS: AtomicU64 = AtomicU64::new(0);
        Self {
            pid,
            marker_depth,
            names: LabelNames::default(),
            ring_number: RINGS.fetch_add(1, Ordering::Relaxed),
            horizon: 0,
        }
    }

    /// A submit's id in the capture.
    pub(crate) fn link(&self, submit: u64) -> u64 {
        match submit % (1 << SUBMIT_BITS) {
            0 => 0,
            submit => self.ring_number << SUBMIT_BITS | submit,
        }
    }

    /// Accepts a span that could have been measured by now.
    pub(crate) fn check(&mut self, start: Time, end: Time) -> Result<(), MalformedRecord> {
        if end > self.horizon {
            self.horizon = now_ns();
        }
        (0 < start && start <= end && end <= self.horizon)
            .then_some(())
            .ok_or(MalformedRecord)
    }
}

//! Slow frames with a known cause. None of them changes the picture.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

use orbit_samples::compute_for;

const LENGTH: Duration = Duration::from_millis(60);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PlannedHitch {
    /// The main thread runs [`plan_route`].
    Cpu,
    /// The main thread waits for a lock that the streamer holds in [`decompress_sector`].
    Lock,
    /// The shadow pass draws everything many times.
    Gpu,
    /// The main thread sleeps in [`wait_for_autosave`].
    Sleep,
}

impl PlannedHitch {
    /// The hitch, if any, that delays this present.
    pub(crate) fn at(present: u64, period: Option<u64>) -> Option<Self> {
        let period = period.filter(|&period| present != 0 && present.is_multiple_of(period))?;
        let kinds = [Self::Cpu, Self::Lock, Self::Gpu, Self::Sleep];
        Some(kinds[(present / period - 1) as usize % kinds.len()])
    }

    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Lock => "lock",
            Self::Gpu => "gpu",
            Self::Sleep => "sleep",
        }
    }
}

#[inline(never)]
pub(crate) fn plan_route() {
    compute_for(LENGTH, 0x9e37_79b9);
}

#[inline(never)]
pub(crate) fn decompress_sector() -> u64 {
    compute_for(LENGTH, 0x85eb_ca6b)
}

#[inline(never)]
pub(crate) fn wait_for_autosave() {
    thread::sleep(LENGTH);
    // Without this the sleep is a tail call, and no stack would show who slept.
    black_box(());
}

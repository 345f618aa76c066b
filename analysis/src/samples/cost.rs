//! What a profile measures, and amounts of it.

use std::ops::AddAssign;

/// What a profile adds up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Measure {
    #[default]
    Cpu,
    /// The time that threads were blocked, by the stack where they blocked.
    Waiting,
    PageFaults,
    /// Wake-ups of the game's threads by one another, by the waker's stack.
    WakeUps,
}

/// An amount of a [`Measure`]. Costs are ordered by weight first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    /// Nanoseconds, or page faults. 0 in a capture that does not state its sampling period.
    pub weight: u64,
    /// Samples, or waits.
    pub samples: u64,
}

impl Cost {
    /// From 0 to 1; 0 if `whole` is nothing.
    pub fn share_of(self, whole: Self) -> f64 {
        match whole {
            Self { samples: 0, .. } => 0.0,
            Self { weight: 0, samples } => self.samples as f64 / samples as f64,
            Self { weight, .. } => self.weight as f64 / weight as f64,
        }
    }
}

impl AddAssign for Cost {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.weight = self.weight.saturating_add(other.weight);
        self.samples += other.samples;
    }
}

/// The samples of one thread on one path.
#[derive(Clone, Copy)]
pub(super) struct PathCost {
    pub tid: u32,
    pub path: u32,
    pub cost: Cost,
}

pub(super) fn cost_of(groups: &[PathCost]) -> Cost {
    let mut cost = Cost::default();
    groups.iter().for_each(|group| cost += group.cost);
    cost
}

//! Works out where a step leads, and where a capture opens.

use orbit_analysis::explain::{EpisodeKind, Explanation};
use orbit_analysis::spans::nearest;
use orbit_capture::{ALL_TIME, Time, TimeRange};

use crate::frames::{FrameGrade, FrameSet};
use crate::selection::CriticalPath;

/// The room on each side of what is zoomed to, as a share of its length.
pub(super) const MARGIN: f64 = 0.15;

pub(super) enum Destination {
    Frame(usize),
    /// A freeze has no frame that could be selected.
    Freeze(CriticalPath),
}

impl Destination {
    /// The worst hitch, unless the game ended in a freeze that lost more.
    pub(super) fn answer(explanation: &Explanation) -> Option<Self> {
        let worst = explanation.worst_hitch();
        let mut freezes = explanation
            .episodes
            .iter()
            .filter(|it| it.kind == EpisodeKind::Freeze);
        let freeze = freezes.find(|it| worst.is_none_or(|hitch| it.lost_ns > hitch.excess()));
        let path = freeze.and_then(|it| {
            Some(CriticalPath::of(
                it.causes.first()?,
                it.start_ns..it.start_ns + it.duration_ns,
            ))
        });
        path.map(Self::Freeze)
            .or(worst.map(|hitch| Self::Frame(hitch.frame)))
    }
}

/// The number of the last hitch that starts before `time` (-1), or of the first after it (1).
pub(super) fn next_hitch(explanation: &Explanation, time: Time, step: isize) -> Option<usize> {
    let mut hitches = explanation.hitches.iter();
    let found = match step < 0 {
        true => hitches.rfind(|it| it.start_ns < time),
        false => hitches.find(|it| it.start_ns > time),
    };
    found.map(|it| it.frame)
}

/// The frame a `step` from the `selected` one, or else the one at `centre`. With a `budget`, the first
/// slow frame from there on in that direction.
pub(super) fn next_frame(
    set: &FrameSet,
    selected: Option<usize>,
    centre: Time,
    step: isize,
    budget: Option<u64>,
) -> Option<usize> {
    let from = match selected {
        Some(index) => index.checked_add_signed(step),
        None => {
            (set.track().number_at(centre)).or_else(|| nearest(set.frames(), centre, |f| f.start))
        }
    };
    let onwards = std::iter::successors(from, |index| index.checked_add_signed(step));
    let is_wanted = |&index: &usize| budget.is_none_or(|b| set.grade(index, b) != FrameGrade::Good);
    onwards
        .take_while(|&index| index < set.len())
        .find(is_wanted)
}

/// What shows until the hitches are known: the slowest frame, with a few on each side. The first frames are left
/// out of the running, since every game spends them starting up.
pub(super) fn around_the_slowest(set: &FrameSet) -> TimeRange {
    let shown = set.track().numbers_in(&ALL_TIME);
    let after_start_up = (shown.len() / 2).min(5).max(shown.start);
    let slowest = set.longest(after_start_up..shown.end);
    let (first, last) = (slowest.saturating_sub(3), slowest + 3);
    set.frames()[first.max(shown.start)].start..set.frames()[last.min(shown.end - 1)].end
}

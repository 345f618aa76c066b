//! A display's refresh period, and whether it varies.

use std::ops::RangeInclusive;

use orbit_capture::{DisplayResult, DisplaySource};

use crate::stats::Sorted;

/// From 1,000 Hz to 20 Hz. X11 counts one refresh a second for a window that is hidden.
const PLAUSIBLE_NS: RangeInclusive<u64> = 1_000_000..=50_000_000;
/// A picture that changes within this share of a period of a refresh changed at that refresh.
const TOLERANCE: f64 = 0.1;
/// It takes this many steps from one picture to the next to conclude anything from their lengths.
const FEWEST_STEPS: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Refresh {
    /// With variable refresh, the shortest.
    pub period_ns: Option<u64>,
    /// Whether the display waits for each picture.
    pub is_variable: bool,
}

/// The share of `durations` that are a whole number of periods.
pub(crate) fn share_on_grid(durations: &[u64], period_ns: u64) -> f64 {
    let is_whole = |ns: &&u64| {
        let periods = **ns as f64 / period_ns as f64;
        periods > 0.5 && (periods - periods.round()).abs() <= TOLERANCE
    };
    durations.iter().filter(is_whole).count() as f64 / durations.len().max(1) as f64
}

impl Refresh {
    /// `results` are in the order of their presents.
    pub(super) fn of(results: &[DisplayResult]) -> Self {
        let shown = Vec::from_iter(results.iter().filter(|it| it.displayed != 0));
        // The time from each picture to the next, and how many refreshes the display counted in it.
        let steps = Vec::from_iter(shown.windows(2).map(|pair| {
            let counts = pair[1].refresh_count.zip(pair[0].refresh_count);
            let refreshes = counts.and_then(|(now, then)| now.checked_sub(then));
            let ns = pair[1].displayed.saturating_sub(pair[0].displayed);
            (ns, refreshes.filter(|&count| count > 0))
        }));
        let counted = Vec::from_iter(steps.iter().filter_map(|&(ns, count)| Some((ns, count?))));

        let stated = Sorted::from_iter(shown.iter().filter_map(|it| it.refresh)).median();
        let stated = stated.filter(|ns| PLAUSIBLE_NS.contains(ns));
        let is_variable = 2 * shown.iter().filter(|it| it.variable_refresh).count() > shown.len()
            || stated.is_some_and(|period| stretches_refreshes(&counted, period));
        let measured = || match results.first()?.source {
            _ if is_variable => None,
            DisplaySource::Log => {
                let durations = Sorted::from_iter(steps.iter().map(|(ns, _)| *ns));
                from_durations(&durations, shown.len() < results.len())
            }
            _ => from_counts(&counted),
        };
        Self {
            period_ns: (stated.or_else(measured)).filter(|ns| PLAUSIBLE_NS.contains(ns)),
            is_variable,
        }
    }
}

/// Whether many single refreshes took longer than the period, and none made up for it by being
/// shorter, as they would if only the reports of them were late.
fn stretches_refreshes(counted: &[(u64, u64)], period_ns: u64) -> bool {
    let share = |holds: fn(f64) -> bool| {
        let periods = |&(ns, count): &(u64, u64)| ns as f64 / count as f64 / period_ns as f64;
        counted.iter().map(periods).filter(|it| holds(*it)).count() as f64 / counted.len() as f64
    };
    counted.len() >= FEWEST_STEPS
        && share(|periods| periods > 1.0 + TOLERANCE) > 0.25
        && share(|periods| periods < 1.0 - TOLERANCE) < 0.02
}

/// The mean time of a refresh, which jitter in the single reports hardly moves.
fn from_counts(counted: &[(u64, u64)]) -> Option<u64> {
    let rough = Sorted::from_iter(counted.iter().map(|(ns, count)| ns / count)).median()?;
    let is_regular = |(ns, count): &&(u64, u64)| ns.abs_diff(count.saturating_mul(rough)) < rough;
    let regular = Vec::from_iter(counted.iter().filter(is_regular));
    let (total_ns, refreshes) = regular.iter().fold((0.0, 0.0), |sum, (ns, count)| {
        (sum.0 + *ns as f64, sum.1 + *count as f64)
    });
    (regular.len() >= FEWEST_STEPS).then(|| (total_ns / refreshes).round() as u64)
}

/// For a log, which has only the times. Even steps could be any multiple of the period, or a limiter's
/// on a display that waits. So the display must show that it set the pace: it dropped pictures, or
/// showed some for exactly twice as long.
fn from_durations(durations: &Sorted, has_drops: bool) -> Option<u64> {
    let shortest = durations.percentile(25)?;
    let near = |periods: u64| {
        let target = shortest.saturating_mul(periods);
        let is_near = move |ns: &u64| (ns.abs_diff(target) as f64) < TOLERANCE * shortest as f64;
        Sorted::from_iter(durations.values().iter().copied().filter(is_near))
    };
    let is_paced = durations.values().len() >= FEWEST_STEPS
        && share_on_grid(durations.values(), shortest) >= 0.9
        && (has_drops || near(2).values().len() >= 3);
    near(1).median().filter(|_| is_paced)
}

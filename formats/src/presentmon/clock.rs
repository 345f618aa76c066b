//! Places a log's frames in time.
//!
//! Durations are exact, but the column of times may have any of three units, and a spreadsheet may
//! have cut it to six digits. So frames are laid end to end, and that column says only where each
//! swapchain begins and where rows are missing.

use orbit_capture::Time;

use super::table::LogRow;

/// Nanoseconds in a second, a millisecond and a tick of Windows' performance counter. A column's name
/// does not settle it: some versions write milliseconds under `TimeInSeconds`.
const UNITS_NS: [f64; 3] = [1e9, 1e6, 100.0];
/// Where the earliest frame begins, since no event has the time 0.
const ORIGIN: Time = 1_000_000_000;
/// A year.
const LONGEST_LOG_NS: f64 = 3e16;

pub(super) struct LogClock {
    /// Whether a row's time is that of its frame's start, and not of its end.
    gives_starts: bool,
    /// `None` if the column is missing or of no use.
    unit_ns: Option<f64>,
    /// The earliest time in the log, in its own unit.
    first: f64,
    /// How long before that the earliest frame began.
    lead_ns: f64,
    /// The most that the column is seen to be off by.
    error_ns: f64,
}

impl LogClock {
    /// Also puts each swapchain's rows in time order, in case somebody has sorted them otherwise.
    pub(super) fn fit(swapchains: &mut [Vec<LogRow>], gives_starts: bool) -> Self {
        let mut clock = Self {
            gives_starts,
            unit_ns: None,
            first: 0.0,
            lead_ns: 0.0,
            error_ns: 0.0,
        };
        if swapchains.iter().flatten().any(|row| row.clock.is_none()) {
            return clock;
        }
        let time = |row: &LogRow| row.clock.unwrap_or(0.0);
        for rows in &mut *swapchains {
            rows.sort_by(|a, b| time(a).total_cmp(&time(b)));
        }
        let pairs = || swapchains.iter().flat_map(|rows| rows.windows(2));
        let advance: f64 = pairs().map(|pair| time(&pair[1]) - time(&pair[0])).sum();
        let durations: f64 = pairs().map(|pair| clock.step_ns(pair)).sum();
        // Missing rows make the clock advance by more than the durations, but never by less.
        let fits = |unit_ns: &f64| (0.5..500.0).contains(&(advance * unit_ns / durations));
        let Some(unit_ns) = UNITS_NS.into_iter().find(fits) else {
            return clock;
        };
        clock.unit_ns = Some(unit_ns);
        // A column that is coarser than a frame stands still, and then jumps by its own step.
        clock.error_ns = match pairs().any(|pair| pair[0].clock == pair[1].clock) {
            true => f64::INFINITY,
            false => pairs()
                .map(|pair| -clock.missing_ns(pair))
                .fold(0.0, f64::max),
        };

        let firsts = || swapchains.iter().filter_map(|rows| rows.first());
        clock.first = firsts().map(time).fold(f64::INFINITY, f64::min);
        clock.lead_ns = firsts().map(|row| -clock.start_ns(row)).fold(0.0, f64::max);
        clock
    }

    /// How far the time should advance between two rows that follow each other.
    fn step_ns(&self, pair: &[LogRow]) -> f64 {
        pair[usize::from(!self.gives_starts)].duration as f64
    }

    fn missing_ns(&self, pair: &[LogRow]) -> f64 {
        let (Some(unit_ns), Some(before), Some(after)) =
            (self.unit_ns, pair[0].clock, pair[1].clock)
        else {
            return 0.0;
        };
        (after - before) * unit_ns - self.step_ns(pair)
    }

    /// Since the earliest time in the log.
    fn start_ns(&self, row: &LogRow) -> f64 {
        let Some((unit_ns, time)) = self.unit_ns.zip(row.clock) else {
            return 0.0;
        };
        let before = if self.gives_starts { 0 } else { row.duration };
        (time - self.first) * unit_ns - before as f64
    }

    /// When the first frame of a swapchain began.
    pub(super) fn start_of(&self, row: &LogRow) -> Time {
        ORIGIN
            + (self.start_ns(row) + self.lead_ns)
                .min(LONGEST_LOG_NS)
                .round() as u64
    }

    /// The time between the frames of two rows, if rows are missing there.
    pub(super) fn gap_between(&self, pair: &[LogRow]) -> Option<u64> {
        // Times are rounded to a tenth of a microsecond, and no frame is much shorter than this.
        const SHORTEST_GAP_NS: f64 = 100_000.0;
        let missing_ns = self.missing_ns(pair).min(LONGEST_LOG_NS);
        let least_ns = SHORTEST_GAP_NS + 2.0 * self.error_ns;
        (missing_ns > least_ns).then_some(missing_ns.round() as u64)
    }
}

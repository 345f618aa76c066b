//! Statistics of durations.

use std::ops::Range;

/// Count, mean and spread, gathered one value at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moments {
    pub count: u64,
    pub total: u64,
    mean: f64,
    squared_distances: f64,
}

impl Moments {
    /// Welford's update, which keeps its precision over many large, close values.
    pub fn add(&mut self, value: u64) {
        self.count += 1;
        self.total = self.total.saturating_add(value);
        let distance = value as f64 - self.mean;
        self.mean += distance / self.count as f64;
        self.squared_distances += distance * (value as f64 - self.mean);
    }

    pub fn mean(&self) -> Option<u64> {
        (self.count > 0).then(|| self.mean.round() as u64)
    }

    /// The standard deviation of the values themselves, not of a population behind them.
    pub fn deviation(&self) -> Option<u64> {
        let variance = self.squared_distances / self.count as f64;
        (self.count > 0).then(|| variance.sqrt().round() as u64)
    }
}

impl FromIterator<u64> for Moments {
    fn from_iter<I: IntoIterator<Item = u64>>(values: I) -> Self {
        let mut moments = Self::default();
        values.into_iter().for_each(|value| moments.add(value));
        moments
    }
}

/// Values in ascending order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sorted(Vec<u64>);

impl FromIterator<u64> for Sorted {
    fn from_iter<I: IntoIterator<Item = u64>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_unstable();
        Self(values)
    }
}

impl Sorted {
    pub fn values(&self) -> &[u64] {
        &self.0
    }

    /// By nearest rank: the least value that at least `percent` of the values do not exceed.
    pub fn percentile(&self, percent: usize) -> Option<u64> {
        let rank = (self.0.len() * percent).div_ceil(100);
        self.0.get(rank.saturating_sub(1)).copied()
    }

    pub fn median(&self) -> Option<u64> {
        self.percentile(50)
    }

    /// The mean of the greatest one in `share` values. `None` if that is less than one value.
    pub(crate) fn mean_of_worst(&self, share: usize) -> Option<f64> {
        let worst = &self.0[self.0.len() - self.0.len() / share..];
        let total: f64 = worst.iter().map(|value| *value as f64).sum();
        (!worst.is_empty()).then(|| total / worst.len() as f64)
    }

    /// At most `bins` bins of a round width, from the least value to the greatest.
    pub fn histogram(&self, bins: usize) -> Histogram {
        let (Some(&least), Some(&most)) = (self.0.first(), self.0.last()) else {
            return Histogram::default();
        };
        let decades = (0..19).map(|power| 10u64.pow(power));
        let mut widths = decades.flat_map(|decade| [decade, 2 * decade, 5 * decade]);
        let fits = |width: &u64| most / width - least / width < bins as u64;
        let width = widths.find(fits).unwrap_or(u64::MAX);
        let mut counts = vec![0; (most / width - least / width) as usize + 1];
        for value in &self.0 {
            counts[(value / width - least / width) as usize] += 1;
        }
        Histogram {
            start: least / width * width,
            width,
            counts,
        }
    }
}

/// Bin `i` counts the values from `start + i * width` up to the next bin.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    pub start: u64,
    pub width: u64,
    pub counts: Vec<u64>,
}

impl Histogram {
    /// The bin of one of the values that it counts.
    pub fn bin_of(&self, value: u64) -> usize {
        ((value - self.start) / self.width) as usize
    }
}

/// The time that ranges cover, counting overlaps once. They must come in order of their starts.
pub(crate) fn covered(ranges: impl IntoIterator<Item = Range<u64>>) -> u64 {
    let (total, _) = ranges.into_iter().fold((0, 0), |(total, reached), range| {
        let added = range.end.saturating_sub(range.start.max(reached));
        (total + added, range.end.max(reached))
    });
    total
}

/// The same times as ranges that are in order and apart from each other.
pub(crate) fn merged(ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut ranges = Vec::from_iter(ranges);
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_values_that_occurred() {
        let sorted: Sorted = (1..=200).rev().collect();
        let found = [0, 50, 95, 99, 100].map(|percent| sorted.percentile(percent));
        assert_eq!(found, [1, 100, 190, 198, 200].map(Some));
        assert_eq!(Sorted::default().median(), None);
    }

    #[test]
    fn deviation_survives_a_large_offset() {
        let values = [2, 4, 4, 4, 5, 5, 7, 9].map(|value| value + 1_000_000_000_000);
        assert_eq!(Moments::from_iter(values).deviation(), Some(2));
    }

    #[test]
    fn a_histogram_holds_every_value_in_round_bins() {
        let histogram = Sorted::from_iter([13, 14, 27, 58]).histogram(8);
        assert_eq!((histogram.start, histogram.width), (10, 10));
        assert_eq!(histogram.counts, [2, 1, 0, 0, 1]);
        assert_eq!(
            Sorted::from_iter([0, u64::MAX]).histogram(1).counts.len(),
            2
        );
    }

    #[test]
    fn overlaps_count_once() {
        assert_eq!(covered([0..5, 1..8, 2..3, 10..11]), 9);
    }
}

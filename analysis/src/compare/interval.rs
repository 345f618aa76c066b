//! Confidence intervals for the difference of two means.

use serde::Serialize;

/// One side's value of a figure, and how sure it is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    value: f64,
    /// The variance of `value` and its degrees of freedom, if there is anything to judge it by.
    spread: Option<(f64, f64)>,
}

impl Estimate {
    /// `value`, with the error of a mean of `parts`, which must be close to independent: whole
    /// runs, or long stretches of one run.
    pub(super) fn new(value: f64, parts: &[f64]) -> Self {
        let count = parts.len() as f64;
        let mean = parts.iter().sum::<f64>() / count;
        let squares: f64 = parts.iter().map(|part| (part - mean).powi(2)).sum();
        let spread = (parts.len() > 1).then(|| (squares / (count - 1.0) / count, count - 1.0));
        Self { value, spread }
    }

    /// The same, if whole runs also differ from each other by `share` of the value.
    pub(super) fn widened(self, share: f64) -> Self {
        let widen = |(variance, freedom)| (variance + (share * self.value).powi(2), freedom);
        Self {
            spread: self.spread.map(widen),
            ..self
        }
    }

    /// What to expect of `wanted` runs that scatter as the `recorded` ones do.
    pub(super) fn with_runs(self, recorded: usize, wanted: usize) -> Self {
        let shrink = |(variance, _): (f64, f64)| {
            (
                variance * recorded as f64 / wanted as f64,
                wanted as f64 - 1.0,
            )
        };
        Self {
            spread: self.spread.map(shrink),
            ..self
        }
    }
}

/// How often noise alone may pass for a slowdown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Risk {
    /// The upper end of a 95% interval.
    OneIn40,
    OneIn100,
}

/// The percentile of Student's t distribution that is exceeded with this risk.
fn t_quantile(freedom: f64, risk: Risk) -> f64 {
    // The printed values for 1 to 5 degrees of freedom, and the start of the expansion about the
    // normal distribution, which is within 0.003 from there on.
    let (few, series): ([f64; 5], [f64; 4]) = match risk {
        Risk::OneIn40 => (
            [12.706, 4.303, 3.182, 2.776, 2.571],
            [1.95996, 2.37227, 2.8225, 2.9],
        ),
        Risk::OneIn100 => (
            [31.821, 6.965, 4.541, 3.747, 3.365],
            [2.32635, 3.7291, 5.72, 7.9],
        ),
    };
    if freedom < 5.0 {
        let freedom = freedom.max(1.0);
        let (below, above) = (few[freedom as usize - 1], few[freedom as usize]);
        return below + (above - below) * freedom.fract();
    }
    series
        .iter()
        .rev()
        .fold(0.0, |sum, term| sum / freedom + term)
}

/// How far `after - scale * before` may be off, by Welch's method.
pub(super) fn margin(before: Estimate, after: Estimate, scale: f64, risk: Risk) -> Option<f64> {
    let ((a, a_freedom), (b, b_freedom)) = (before.spread?, after.spread?);
    let a = a * scale * scale;
    if a + b == 0.0 {
        return Some(0.0);
    }
    let freedom = (a + b).powi(2) / (a * a / a_freedom + b * b / b_freedom);
    Some(t_quantile(freedom, risk) * (a + b).sqrt())
}

/// How a time changed. Intervals are 95% ones, and `None` if there is too little to tell.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TimeChange {
    pub before_ns: f64,
    pub after_ns: f64,
    pub change_ns: f64,
    pub interval_ns: Option<[f64; 2]>,
    /// `None` if it took no time before.
    pub change_percent: Option<f64>,
    pub interval_percent: Option<[f64; 2]>,
    /// Whether the interval leaves out zero.
    pub significant: bool,
}

impl TimeChange {
    pub(super) fn between(before: Estimate, after: Estimate) -> Self {
        let change_ns = after.value - before.value;
        let interval_ns =
            margin(before, after, 1.0, Risk::OneIn40).map(|it| [change_ns - it, change_ns + it]);
        let ratio = (before.value > 0.0).then(|| after.value / before.value);
        let percent = |ratio: f64| 100.0 * (ratio - 1.0);
        let lacks_zero = |[low, high]: [f64; 2]| low > 0.0 || high < 0.0;
        let significant = interval_ns.is_some_and(lacks_zero);
        let interval_percent = ratio.and_then(|ratio| {
            let around = |scale| {
                let margin = margin(before, after, scale, Risk::OneIn40)? / before.value;
                Some([percent((ratio - margin).max(0.0)), percent(ratio + margin)])
            };
            // With few runs the two intervals can disagree about zero. That of the time decides.
            let agreeing = around(ratio).filter(|interval| lacks_zero(*interval) == significant);
            agreeing.or_else(|| around(1.0))
        });
        Self {
            before_ns: before.value,
            after_ns: after.value,
            change_ns,
            interval_ns,
            change_percent: ratio.map(percent),
            interval_percent,
            significant,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_in_percent_agrees_with_the_verdict() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let [before, after] = [(); 2].map(|()| {
                let (least, spread) = (10.0 + 90.0 * rng.f64(), 100.0 * rng.f64().powi(3));
                let runs = [(); 3].map(|()| least + spread * rng.f64());
                Estimate::new(runs.iter().sum::<f64>() / 3.0, &runs)
            });
            let change = TimeChange::between(before, after);
            let [low, high] = change.interval_percent.unwrap();
            assert_eq!(low > 0.0 || high < 0.0, change.significant, "{change:?}");
        }
    }

    #[test]
    fn quantiles_agree_with_the_printed_table() {
        for (freedom, printed) in [
            (1.0, [12.706, 31.821]),
            (4.0, [2.776, 3.747]),
            (5.0, [2.571, 3.365]),
            (9.0, [2.262, 2.821]),
            (30.0, [2.042, 2.457]),
        ] {
            for (risk, printed) in [Risk::OneIn40, Risk::OneIn100].into_iter().zip(printed) {
                assert!(
                    (t_quantile(freedom, risk) - printed).abs() < 0.003,
                    "{freedom}"
                );
            }
        }
    }
}

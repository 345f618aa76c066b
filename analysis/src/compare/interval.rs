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
}

/// The 97.5th percentile of Student's t distribution.
fn t_quantile(freedom: f64) -> f64 {
    const FEW: [f64; 5] = [12.706, 4.303, 3.182, 2.776, 2.571];
    if freedom < 5.0 {
        let freedom = freedom.max(1.0);
        let (below, above) = (FEW[freedom as usize - 1], FEW[freedom as usize]);
        return below + (above - below) * freedom.fract();
    }
    // The start of its expansion about the normal distribution; it is within 0.002 from here on.
    1.95996 + 2.37227 / freedom + 2.8225 / freedom.powi(2) + 2.9 / freedom.powi(3)
}

/// Half the width of Welch's 95% interval for `after - scale * before`.
fn margin(before: Estimate, after: Estimate, scale: f64) -> Option<f64> {
    let ((a, a_freedom), (b, b_freedom)) = (before.spread?, after.spread?);
    let a = a * scale * scale;
    if a + b == 0.0 {
        return Some(0.0);
    }
    let freedom = (a + b).powi(2) / (a * a / a_freedom + b * b / b_freedom);
    Some(t_quantile(freedom) * (a + b).sqrt())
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
        let interval_ns = margin(before, after, 1.0).map(|it| [change_ns - it, change_ns + it]);
        let ratio = (before.value > 0.0).then(|| after.value / before.value);
        let percent = |ratio: f64| 100.0 * (ratio - 1.0);
        let lacks_zero = |[low, high]: [f64; 2]| low > 0.0 || high < 0.0;
        let significant = interval_ns.is_some_and(lacks_zero);
        let interval_percent = ratio.and_then(|ratio| {
            let around = |scale| {
                let margin = margin(before, after, scale)? / before.value;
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

    /// Whether it grew by more than `percent`, and by more than noise.
    pub fn exceeds(&self, percent: f64) -> bool {
        self.significant && self.change_percent.is_some_and(|change| change > percent)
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
            (1.0, 12.706),
            (4.0, 2.776),
            (5.0, 2.571),
            (9.0, 2.262),
            (30.0, 2.042),
        ] {
            assert!((t_quantile(freedom) - printed).abs() < 0.003, "{freedom}");
        }
    }
}

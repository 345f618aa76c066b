//! Numbers as people read them: what the reports use, and what axes need besides.

pub(crate) use orbit_analysis::units::{bytes, count, counted, duration};

/// Stands for a figure that the capture does not give.
pub(crate) const UNKNOWN: &str = "–";

pub(crate) fn known_duration(ns: Option<u64>) -> String {
    ns.map_or(UNKNOWN.into(), duration)
}

/// A round duration without trailing zeros, for an axis: `2.5 ms`.
pub(crate) fn round_duration(ns: u64) -> String {
    let (divisor, unit) = match ns {
        0 => return "0".into(),
        1..1_000 => (1.0, "ns"),
        1_000..1_000_000 => (1e3, "µs"),
        1_000_000..1_000_000_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    format!("{} {unit}", ns as f64 / divisor)
}

/// A moment `ns` after the capture's start, exact to `step` nanoseconds: `1.204 5 s`, `12:03.5`.
pub(crate) fn moment(ns: u64, step: u64) -> String {
    let decimals = 9 - step.clamp(1, 1_000_000_000).ilog10() as usize;
    let seconds = ns / 1_000_000_000;
    let mut fraction = String::new();
    let digits = format!("{:09}", ns % 1_000_000_000);
    for (place, digit) in digits.chars().take(decimals).enumerate() {
        match place {
            0 => fraction.push('.'),
            3 | 6 => fraction.push('\u{2009}'),
            _ => {}
        }
        fraction.push(digit);
    }
    if seconds < 60 {
        format!("{seconds}{fraction} s")
    } else {
        format!("{}:{:02}{fraction}", seconds / 60, seconds % 60)
    }
}

/// The smallest of 1, 2, 5, 10, 20, 50 and so on that is at least `value`.
pub(crate) fn round_step(value: f64) -> u64 {
    let power = 10u64.pow(value.clamp(1.0, 1e18).log10() as u32);
    let mut steps = [1, 2, 5].into_iter().map(|factor| factor * power);
    steps
        .find(|&step| step as f64 >= value)
        .unwrap_or(power * 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moments_have_the_digits_that_their_step_needs() {
        assert_eq!(moment(2_000_000_000, 2_000_000_000), "2 s");
        assert_eq!(moment(1_204_500_000, 500_000), "1.204\u{2009}5 s");
        assert_eq!(moment(723_500_000_000, 500_000_000), "12:03.5");
    }

    #[test]
    fn steps_are_round() {
        assert_eq!([0.0, 3.0, 50.0, 51.0].map(round_step), [1, 5, 50, 100]);
    }
}

//! Clocks, order statistics, and the benchmarks' summary.

use std::fs::File;
use std::io::Write;

use rustix::time::{ClockId, clock_gettime};

/// Now, on the clock of every time in a capture.
pub fn monotonic_ns() -> i64 {
    nanoseconds(ClockId::Monotonic)
}

/// The CPU time of the calling thread, which other work on the machine hardly changes.
pub fn thread_cpu_ns() -> i64 {
    nanoseconds(ClockId::ThreadCPUTime)
}

fn nanoseconds(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// The value nearest to rank `share × (count − 1)`: 0.5 gives the median.
#[track_caller]
pub fn percentile<T: Copy + PartialOrd>(values: &[T], share: f64) -> T {
    assert!(!values.is_empty(), "no values to take a percentile of");
    let mut sorted = values.to_vec();
    sorted.sort_by(|a, b| a.partial_cmp(b).expect("a value is not a number"));
    sorted[(share * (sorted.len() - 1) as f64).round() as usize]
}

/// Adds a row to the table that `scripts/bench` prints at its end.
pub fn summary_row(subject: &str, target: &str, measured: &str) {
    if let Some(path) = std::env::var_os("ORBIT_BENCH_SUMMARY") {
        let mut file = File::options()
            .append(true)
            .open(path)
            .expect("open the summary");
        writeln!(file, "| {subject} | {target} | {measured} |").expect("add to the summary");
    }
}

/// The median, and the quartiles, of the differences within each round.
pub fn added(values: &[f64], baseline: &[f64], unit: f64) -> String {
    let differences: Vec<_> = values
        .iter()
        .zip(baseline)
        .map(|(a, b)| (a - b) / unit)
        .collect();
    let [low, median, high] = [0.25, 0.5, 0.75].map(|share| percentile(&differences, share));
    format!("{median:+.1} [{low:+.1}, {high:+.1}]")
}

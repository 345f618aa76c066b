//! Logs that were written at an interval, and not once a frame.
//!
//! At each tick MangoHud writes the last frame that finished. With an interval above the frame time,
//! most frames are missing. With one below it, or during a hitch, the same frame is written again.

/// The times of one row, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct RowTimes {
    pub(super) duration: u64,
    pub(super) elapsed: Option<u64>,
}

fn median(mut values: Vec<u64>) -> u64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable(middle).1
}

/// The interval, if the rows follow a steady clock and not their frames.
pub(super) fn detect(rows: &[RowTimes]) -> Option<u64> {
    let step = |pair: &[RowTimes]| Some(pair[1].elapsed?.saturating_sub(pair[0].elapsed?));
    let steps = Option::<Vec<u64>>::from_iter(rows.windows(2).map(step))?;
    if steps.len() < 2 {
        return None;
    }
    let durations = Vec::from_iter(rows[1..].iter().map(|row| row.duration));
    let tick = median(steps.clone());
    // The logger sleeps between rows, and a sleep runs a little over.
    let on_time = steps
        .iter()
        .filter(|step| step.abs_diff(tick) <= tick / 10 + 200_000);
    let is_steady = tick > 0 && on_time.count() * 4 >= steps.len() * 3;
    // A log of every frame has steps that are its frame times, whether or not they are steady.
    let differ = |a: f64, b: f64| (a - b).abs() > 0.02 * a;
    let total = |values: &[u64]| values.iter().map(|value| *value as f64).sum();
    (is_steady
        && differ(total(&steps), total(&durations))
        && differ(tick as f64, median(durations) as f64))
    .then_some(tick)
}

/// For each row of a log with this interval, whether it only repeats the frame of the row before.
pub(super) fn repeats(rows: &[RowTimes], interval: u64) -> Vec<bool> {
    let time = |row: &RowTimes| row.elapsed.unwrap_or(0);
    let mut repeats = Vec::with_capacity(rows.len());
    for same in rows.chunk_by(|a, b| a.duration == b.duration) {
        // Frames may really be equal. They are, as far as there is time for them before the next
        // different frame began.
        let until = match rows.get(repeats.len() + same.len()) {
            Some(next) => time(next).saturating_sub(next.duration),
            None => time(&same[same.len() - 1]),
        };
        let step = same[0].duration.max(interval);
        let mut due = time(&same[0]);
        for (index, row) in same.iter().enumerate() {
            let is_new = index == 0 || due <= until && due <= time(row) + interval / 2;
            due += if is_new { step } else { 0 };
            repeats.push(!is_new);
        }
    }
    repeats
}

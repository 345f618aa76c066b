//! `orbit compare`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::bail;
use orbit_analysis::compare::{
    ComparedRun, Comparison, ItemChange, Statistic, TimeChange, compare,
};
use orbit_analysis::frames::choose_track;
use orbit_analysis::units::{self, printable};
use serde_json::json;

use crate::input::SelectionArgs;
use crate::text::{TextTable, print, print_json, say};

const STATISTICS: [(&str, Statistic); 4] = [
    ("mean", Statistic::Mean),
    ("p50", Statistic::P50),
    ("p95", Statistic::P95),
    ("p99", Statistic::P99),
];

fn parse_statistic(text: &str) -> Result<Statistic, &'static str> {
    let mut known = STATISTICS.into_iter();
    let found = known.find(|(name, _)| name.eq_ignore_ascii_case(text));
    found
        .map(|(_, statistic)| statistic)
        .ok_or("choose mean, p50, p95 or p99")
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number
        .filter(|it: &f64| it.is_finite() && *it >= 0.0)
        .ok_or("write a percentage, such as 5%")
}

#[derive(clap::Args)]
pub(crate) struct CompareArgs {
    /// A capture or log, or a folder with one for each run
    #[arg(id = "BEFORE", required_unless_present_all = ["before", "after"], requires = "AFTER")]
    first: Option<PathBuf>,
    /// The same, after the change
    #[arg(id = "AFTER")]
    second: Option<PathBuf>,
    /// Runs before the change, or more of them
    #[arg(long, num_args = 1.., value_name = "FILE")]
    before: Vec<PathBuf>,
    /// Runs after the change, or more of them
    #[arg(long, num_args = 1.., value_name = "FILE")]
    after: Vec<PathBuf>,
    /// Exit with 1 if frames got slower by more than this (5%), and by more than noise
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,
    /// The frame time that --fail-above judges: mean, p50, p95 or p99
    #[arg(long, default_value = "mean", value_parser = parse_statistic)]
    statistic: Statistic,
    #[command(flatten)]
    part: SelectionArgs,
    /// The most rows of each list in the text
    #[arg(long, value_name = "ROWS", default_value_t = 10)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The files that a path stands for. MangoHud leaves a summary beside each log.
fn files_of(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path
        .read_dir()
        .map_err(|error| orbit_user::Error::reading(path, &error))?;
    let is_run = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        file.is_file() && !name.starts_with('.') && !name.ends_with("_summary.csv")
    };
    let mut files = Vec::from_iter(entries.flatten().map(|entry| entry.path()).filter(is_run));
    if files.is_empty() {
        bail!(
            "{} has no files; put a capture of each run in it",
            path.display()
        );
    }
    files.sort();
    Ok(files)
}

fn runs<'a>(
    paths: impl Iterator<Item = &'a PathBuf>,
    part: &SelectionArgs,
) -> anyhow::Result<Vec<ComparedRun>> {
    let mut runs = Vec::new();
    for path in paths {
        for file in files_of(path)? {
            let (capture, selection) = part.open(&file)?;
            let chosen = choose_track(&capture, &selection)?;
            if chosen.track.frames_in(&selection.range).is_empty() {
                bail!(
                    "{} has no frames to compare; --frame-track takes them from a hooked function, a scope or a marker",
                    file.display()
                );
            }
            let mut run = ComparedRun::new(&capture, &chosen.track, &selection);
            run.caveats.extend(chosen.left_out);
            for caveat in &mut run.caveats {
                *caveat = format!("{}: {caveat}", file.display());
            }
            runs.push(run);
        }
    }
    Ok(runs)
}

pub(crate) fn run(args: CompareArgs) -> anyhow::Result<ExitCode> {
    let before = runs(args.first.iter().chain(&args.before), &args.part)?;
    let after = runs(args.second.iter().chain(&args.after), &args.part)?;
    let comparison = compare(&before, &after);
    let gated = &comparison.frame_time[&args.statistic];
    if args.fail_above.is_some() && gated.interval_ns.is_none() {
        bail!(
            "--fail-above cannot judge these runs: {}",
            comparison.notes[0]
        );
    }
    let failed = args
        .fail_above
        .is_some_and(|percent| gated.exceeds(percent));
    if args.json {
        let mut json = serde_json::to_value(&comparison)?;
        json["failed"] = json!(failed);
        print_json(&json)?;
    } else {
        print(|out| write_text(&comparison, args.limit, out))?;
    }
    if let (true, Some(limit), Some(change)) = (failed, args.fail_above, gated.change_percent) {
        say(format_args!(
            "failed: frames take {change:.1}% longer, and the limit is {limit}%"
        ));
    }
    Ok(if failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn signed(ns: f64) -> String {
    format!(
        "{}{}",
        if ns < 0.0 { '-' } else { '+' },
        units::duration(ns.abs().round() as u64)
    )
}

fn cells(change: &TimeChange, in_percent: bool) -> [String; 5] {
    let [before, after] =
        [change.before_ns, change.after_ns].map(|ns| units::duration(ns.round() as u64));
    let (size, interval) = match change.change_percent.filter(|_| in_percent) {
        Some(percent) => (
            format!("{percent:+.1}%"),
            change
                .interval_percent
                .map(|it| it.map(|end| format!("{end:+.1}%"))),
        ),
        None => (
            signed(change.change_ns),
            change.interval_ns.map(|it| it.map(signed)),
        ),
    };
    let verdict = match (&interval, change.significant) {
        (None, _) => "cannot tell",
        (_, false) => "within noise",
        _ if change.change_ns > 0.0 => "slower",
        _ => "faster",
    };
    [
        before,
        after,
        size,
        interval.map_or("unknown".to_owned(), |it| it.join(" to ")),
        verdict.to_owned(),
    ]
}

fn write_text(comparison: &Comparison, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    const HEADINGS: [&str; 6] = ["before", "after", "change", "95% interval", "<", "<"];
    let side = |side: usize| {
        let (runs, frames) = (comparison.runs[side] as u64, comparison.frames[side] as u64);
        format!(
            "{} in {}",
            units::counted(frames, "frame"),
            units::counted(runs, "run")
        )
    };
    writeln!(out, "Frame time: {} before, {} after", side(0), side(1))?;
    let mut table = TextTable::new(&HEADINGS);
    for (name, statistic) in STATISTICS {
        table.row(
            cells(&comparison.frame_time[&statistic], true)
                .into_iter()
                .chain([name.to_owned()]),
        );
    }
    table.write(out)?;

    if let Some(item) = &comparison.culprit {
        let (name, change) = (printable(&item.name), signed(item.change.change_ns));
        writeln!(out, "Most of the change is in {name}: {change} a frame.")?;
    }

    let functions =
        |kind| Vec::from_iter(comparison.functions.iter().filter(|item| item.kind == kind));
    let lists: [(&str, Vec<&ItemChange>); 4] = [
        ("GPU time a frame", comparison.gpu.iter().collect()),
        (
            "CPU time a frame, in the function itself",
            functions("exclusive"),
        ),
        (
            "CPU time a frame, with what the function calls",
            functions("inclusive"),
        ),
        ("Time a frame in calls", comparison.calls.iter().collect()),
    ];
    for (title, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
        writeln!(out, "\n{title}")?;
        let mut table = TextTable::new(&HEADINGS);
        for item in items.iter().take(limit) {
            table.row(
                cells(&item.change, false)
                    .into_iter()
                    .chain([item.name.clone()]),
            );
        }
        table.write(out)?;
    }
    (comparison.notes.iter()).try_for_each(|note| writeln!(out, "\nNote: {}.", printable(note)))
}

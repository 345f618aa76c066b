//! `orbit compare`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use orbit_analysis::compare::{
    CauseChange, ComparedRun, Comparison, FixedLimit, Gate, GateVerdict, ItemChange, Statistic,
    TimeChange, compare,
};
use orbit_analysis::frames::choose_track;
use orbit_analysis::units::{self, printable};
use orbit_files::library::runs_in;
use serde_json::json;

use crate::input::SelectionArgs;
use crate::text::{TextTable, print, print_json, say};

fn parse_statistic(text: &str) -> Result<Statistic, String> {
    let mut known = Statistic::ALL.into_iter();
    let found = known.find(|it| it.name().eq_ignore_ascii_case(text.trim()));
    found.ok_or_else(|| {
        format!(
            "choose among {}",
            Statistic::ALL.map(Statistic::name).join(", ")
        )
    })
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
    #[arg(id = "BEFORE", required_unless_present_any = ["before", "after"])]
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
    /// Exit with 1 if frame time, CPU time, GPU time or time lost to hitches grew by more than this
    /// (5%), and by more than noise
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,
    /// Have --fail-above judge only these: mean, p50, p95, p99, cpu-busy, cpu-work, gpu-busy, hitches
    #[arg(long, value_delimiter = ',', value_parser = parse_statistic)]
    statistic: Vec<Statistic>,
    /// Exit with 1 if the later runs, or the only ones, exceed this: p99=20ms, hitches=3 (repeatable)
    #[arg(long, value_name = "FIGURE=LIMIT", value_delimiter = ',')]
    max: Vec<FixedLimit>,
    #[command(flatten)]
    part: SelectionArgs,
    /// The most rows of each list in the text
    #[arg(long, value_name = "ROWS", default_value_t = 10)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn runs<'a>(
    paths: impl Iterator<Item = &'a PathBuf>,
    part: &SelectionArgs,
) -> anyhow::Result<Vec<ComparedRun>> {
    let mut runs = Vec::new();
    for path in paths {
        for file in runs_in(path)? {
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
    let has_both_sides = (args.first.is_some() || !args.before.is_empty())
        && (args.second.is_some() || !args.after.is_empty());
    if !has_both_sides && (args.max.is_empty() || args.fail_above.is_some()) {
        bail!(
            "name the runs before and those after; to hold one run to a fixed limit, give only --max, as in --max p99=20ms"
        );
    }
    let before = runs(args.first.iter().chain(&args.before), &args.part)?;
    let after = runs(args.second.iter().chain(&args.after), &args.part)?;
    let comparison = has_both_sides.then(|| compare(&before, &after));
    let mut gate = Gate::default();
    if let (Some(comparison), Some(percent)) = (&comparison, args.fail_above) {
        gate.limit_change([&before, &after], comparison, percent, &args.statistic)?;
    }
    let latest = if after.is_empty() { &before } else { &after };
    for &limit in &args.max {
        gate.limit_runs(latest, limit)?;
    }
    let (is_gated, failed) = (
        !gate.checks.is_empty(),
        gate.verdict() == GateVerdict::Failed,
    );
    let caveats = Vec::from_iter(latest.iter().flat_map(|run| run.caveats.clone()));
    if args.json {
        let mut json = match &comparison {
            Some(comparison) => serde_json::to_value(comparison)?,
            None => json!({ "notes": caveats }),
        };
        json["failed"] = json!(failed);
        json["gate"] = json!(is_gated.then(|| json!({
            "verdict": gate.verdict(),
            "summary": gate.to_string(),
            "culprit": gate.culprit,
            "more_runs": gate.more_runs(),
            "checks": gate.checks,
        })));
        print_json(&json)?;
        is_gated.then(|| say(&gate));
    } else {
        print(|out| {
            match &comparison {
                Some(comparison) => write_text(comparison, args.limit, out)?,
                None => {
                    (gate.checks.iter()).try_for_each(|it| writeln!(out, "  {}", it.summary))?;
                    write_notes(&caveats, out)?;
                }
            }
            match is_gated {
                true => writeln!(out, "\n{gate}"),
                false => Ok(()),
            }
        })?;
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
    for (statistic, change) in &comparison.frame_time {
        table.row(
            cells(change, true)
                .into_iter()
                .chain([statistic.name().to_owned()]),
        );
    }
    table.write(out)?;
    writeln!(out, "\nTime a frame")?;
    let mut table = TextTable::new(&HEADINGS);
    for (statistic, change) in &comparison.load {
        table.row(
            cells(change, false)
                .into_iter()
                .chain([statistic.title().to_owned()]),
        );
    }
    table.write(out)?;

    if let Some(item) = &comparison.culprit {
        let (name, change) = (printable(&item.name), signed(item.change.change_ns));
        // Threads run side by side, so a function can grow by more than the frame does.
        let of = if item.kind == "inclusive" {
            " of CPU time"
        } else {
            ""
        };
        writeln!(
            out,
            "Most of the change is in {name}: {change}{of} a frame."
        )?;
    }

    write_causes(
        "New causes of hitches",
        &comparison.new_causes,
        1,
        limit,
        out,
    )?;
    write_causes(
        "Vanished causes of hitches",
        &comparison.vanished_causes,
        0,
        limit,
        out,
    )?;

    let functions = |kind| {
        let listed = comparison.functions.iter().filter(|it| !it.is_plumbing());
        Vec::from_iter(listed.filter(|item| item.kind == kind))
    };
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
    write_notes(&comparison.notes, out)
}

fn write_notes(notes: &[String], out: &mut dyn Write) -> io::Result<()> {
    (notes.iter()).try_for_each(|note| writeln!(out, "\nNote: {}.", printable(note)))
}

/// `side` is the one that has the causes: 0 before the change, and 1 after it.
fn write_causes(
    title: &str,
    causes: &[CauseChange],
    side: usize,
    limit: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    if causes.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n{title}")?;
    let mut table = TextTable::new(&["hitches a run", "lost a run", "<", "<"]);
    for cause in causes.iter().take(limit) {
        let (hitches, lost) = (
            format!("{:.1}", cause.hitches[side]),
            units::duration(cause.lost_ns[side] as u64),
        );
        table.row([&hitches, &lost, cause.kind.label(), &cause.title]);
    }
    table.write(out)
}

//! `orbit explain`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::bail;
use orbit_analysis::caveats::caveats;
use orbit_analysis::explain::{Cause, Explainer, Explanation, Hitch};
use orbit_analysis::frames::{ChosenTrack, choose_track};
use orbit_analysis::units::{self, printable};
use orbit_capture::Time;

use crate::input::CaptureArgs;
use crate::text::{TextTable, print, print_json};

#[derive(clap::Args)]
pub(crate) struct ExplainArgs {
    #[command(flatten)]
    input: CaptureArgs,
    /// Explain this frame, slow or not; frames count from 0
    #[arg(long, value_name = "N")]
    frame: Option<usize>,
    /// Explain the frames over this budget (144, 8ms), instead of those that stand out
    #[arg(long, value_parser = units::parse_budget)]
    budget: Option<u64>,
    /// The most hitches in the text; the worst are kept
    #[arg(long, value_name = "HITCHES", default_value_t = 20)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: ExplainArgs) -> anyhow::Result<()> {
    let (capture, selection) = args.input.open()?;
    if selection.threads.is_some() {
        bail!("a hitch is followed across threads; leave out --thread");
    }
    let ChosenTrack { track, left_out } = choose_track(&capture, &selection)?;
    let numbers = match args.frame {
        Some(number) if number >= track.frames.len() => {
            let frames = units::counted(track.frames.len() as u64, "frame");
            bail!("there is no frame {number}: the capture has {frames}, counted from 0");
        }
        Some(number) => number..number + 1,
        None => track.numbers_in(&selection.range),
    };
    let explainer = Explainer::new(&capture, &track, args.budget);
    let mut explanation = explainer.explain(numbers);
    if let Some(number) = args.frame {
        let episode = explanation.hitches.first().and_then(|it| it.episode);
        explanation.hitches = vec![Hitch {
            episode,
            ..explainer.explain_frame(number)
        }];
    }
    explanation.notes.extend(left_out);
    let caveats = caveats(&capture, &selection.range);
    (explanation.notes).extend(caveats.iter().map(ToString::to_string));
    if args.json {
        return print_json(&explanation);
    }
    let start = capture.range().start;
    print(|out| {
        if args.frame.is_none() {
            write_summary(&explanation, usize::MAX, out)?;
        }
        // The summary has the remedies of all but minor causes, so the hitches repeat none.
        let mut given = BTreeSet::new();
        if args.frame.is_none() {
            given.extend(
                explanation
                    .groups
                    .iter()
                    .filter_map(|it| it.remedy.as_deref()),
            );
        }
        let mut worst = Vec::from_iter(&explanation.hitches);
        worst.sort_by_key(|hitch| std::cmp::Reverse(hitch.excess()));
        worst.truncate(args.limit);
        worst.sort_by_key(|hitch| hitch.frame);
        for hitch in &worst {
            writeln!(out)?;
            write_hitch(hitch, start, &mut given, out)?;
        }
        if worst.len() < explanation.hitches.len() {
            writeln!(
                out,
                "\nThese are the worst {}; --limit shows more, and --frame N any one.",
                worst.len()
            )?;
        }
        (explanation.notes.iter()).try_for_each(|note| writeln!(out, "\nNote: {note}."))
    })
}

/// The best remedy, the hitches by cause, the episodes, the set-up, and what paces ordinary frames.
pub(crate) fn write_summary(
    explanation: &Explanation,
    limit: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    if explanation.frames == 0 {
        return writeln!(
            out,
            "No frames to explain; --frame-track takes them from a hooked function, a scope or a marker."
        );
    }
    let count = |count: usize, noun| units::counted(count as u64, noun);
    let (frames, track) = (
        count(explanation.frames, "frame"),
        printable(&explanation.track),
    );
    if let Some(best) = explanation.describe_best_remedy() {
        writeln!(out, "{}", printable(&best))?;
    }
    let mut given = BTreeSet::from_iter(explanation.best_remedy.iter().map(|it| &*it.remedy));
    match explanation.describe_findings() {
        None => writeln!(out, "No hitches in {frames} of {track}")?,
        Some(found) => {
            let lost = units::duration(explanation.lost_ns);
            writeln!(out, "{found} in {frames} of {track}, {lost} lost")?;
        }
    }
    let mut table = TextTable::new(&["", "", "<", "<"]);
    for group in explanation.groups.iter().take(limit) {
        let period = group.period_ns.map_or(String::new(), |ns| {
            format!(", every {}", units::duration(ns))
        });
        let (hitches, lost) = (
            count(group.frames.len(), "hitch"),
            units::duration(group.lost_ns),
        );
        table.row([
            hitches,
            lost,
            group.kind.label().to_owned(),
            format!("{}{period}", group.title),
        ]);
        if let Some(remedy) = group.remedy.as_deref().filter(|it| given.insert(it)) {
            table.row(["", "", "", &remedy_line(remedy)]);
        }
    }
    table.write(out)?;
    for episode in explanation.costliest_episodes(limit) {
        writeln!(out, "{}", episode.describe())?;
        write_causes(&episode.causes, &mut given, out)?;
    }
    for finding in &explanation.findings {
        writeln!(out, "Set-up: {}.", printable(&finding.summary))?;
        writeln!(out, "{}", printable(&remedy_line(&finding.remedy)))?;
    }
    for finding in &explanation.display {
        writeln!(
            out,
            "On screen ({}): {}.",
            finding.kind.label(),
            finding.summary
        )?;
        writeln!(out, "{}", remedy_line(&finding.remedy))?;
    }
    writeln!(out, "{}", explanation.describe_bound())
}

fn remedy_line(remedy: &str) -> String {
    format!("  remedy: {remedy}")
}

/// A line for each cause, and beneath it its source line, the threads that waited for it, and its
/// remedy unless that is among those already `given`.
fn write_causes<'a>(
    causes: &'a [Cause],
    given: &mut BTreeSet<&'a str>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut table = TextTable::new(&["", "<", "<"]);
    for (cause, details) in Cause::worth_showing(causes) {
        let excess = units::duration(cause.excess_ns);
        table.row([&excess, cause.kind.label(), &cause.verdict()]);
        details
            .iter()
            .for_each(|it| table.row(["", "", &format!("  {it}")]));
        if given.insert(&cause.remedy) {
            table.row(["", "", &remedy_line(&cause.remedy)]);
        }
    }
    table.write(out)
}

fn write_hitch<'a>(
    hitch: &'a Hitch,
    capture_start: Time,
    given: &mut BTreeSet<&'a str>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let [took, typical, at] = [
        hitch.duration_ns,
        hitch.typical_ns,
        hitch.start_ns.saturating_sub(capture_start),
    ]
    .map(units::duration);
    writeln!(
        out,
        "Frame {} took {took} (typical: {typical}), at {at}",
        hitch.frame
    )?;
    write_causes(&hitch.causes, given, out)?;
    if !hitch.breakdown.is_empty() {
        writeln!(out, "The whole frame, along its critical path:")?;
        let mut table = TextTable::new(&["", "<", "<"]);
        for part in &hitch.breakdown {
            table.row([
                &units::duration(part.duration_ns),
                part.kind.label(),
                &part.summary,
            ]);
        }
        table.write(out)?;
    }
    (hitch.caveats.iter()).try_for_each(|caveat| writeln!(out, "  caution: {}", printable(caveat)))
}

//! The report as one page. It has no script and loads nothing, and its policy forbids both.

use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::io;

use orbit_analysis::explain::{Cause, Hitch};
use orbit_analysis::{Selection, units};
use orbit_capture::Capture;

use super::graphs::{self, kind_label, text};
use super::subject::Report;

/// The file begins with this, by which it is known again.
pub(in crate::export) const START: &str = "<!DOCTYPE html>\n<!-- An Orbit report -->\n";
/// Hitches get their graphs until they fill this much, and then a line each until they fill the second.
const DETAILED_BYTES: usize = 1_200_000;
const LISTED_BYTES: usize = 1_450_000;
const MOST_CAUSES: usize = 40;
const MOST_EPISODES: usize = 10;

pub(in crate::export) fn write(
    capture: &Capture,
    selection: &Selection,
    out: &mut dyn io::Write,
) -> io::Result<()> {
    let mut page = String::new();
    write_page(&Report::new(capture, selection)?, &mut page).map_err(io::Error::other)?;
    out.write_all(page.as_bytes())
}

fn write_page(report: &Report<'_>, out: &mut String) -> fmt::Result {
    let (explanation, game) = (&report.explanation, text(report, report.game()));
    let hitches = HitchSections::new(report)?;
    writeln!(
        out,
        r#"{START}<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{game}: Orbit report</title><style>{}</style></head><body>
<h1>{game}</h1><p class="lead">{}</p>"#,
        include_str!("style.css"),
        report.headline()
    )?;
    if let Some(best) = explanation.describe_best_remedy() {
        writeln!(out, r#"<p class="remedy">{}</p>"#, advice(report, &best))?;
    }
    out.write_str(r#"<dl class="figures">"#)?;
    for (name, value) in report.figures() {
        write!(out, "<div><dt>{name}</dt><dd>{value}</dd></div>")?;
    }
    writeln!(out, "</dl>")?;
    graphs::frame_graph(report, &hitches.frames, out)?;
    let kinds = BTreeSet::from_iter(explanation.groups.iter().map(|it| it.kind));
    writeln!(
        out,
        "\n<p>{}</p>",
        String::from_iter(kinds.into_iter().map(kind_label))
    )?;
    writeln!(
        out,
        "<p>{}</p>",
        text(report, &explanation.describe_bound())
    )?;

    write_ranking(report, &hitches.frames, out)?;
    for (summary, remedy) in explanation.findings_with_remedies() {
        writeln!(
            out,
            r#"<h3>{}</h3><p class="remedy">{}</p>"#,
            text(report, summary),
            advice(report, remedy)
        )?;
    }
    for episode in explanation.costliest_episodes(MOST_EPISODES) {
        writeln!(out, "<h3>{}</h3>", episode.describe())?;
        write_causes(report, &episode.causes, out)?;
    }
    if !explanation.hitches.is_empty() {
        writeln!(
            out,
            "<h2>Hitches, the worst of each cause first</h2>\n{}",
            hitches.html
        )?;
    }
    if let more @ 1.. = explanation.hitches.len() - hitches.frames.len() {
        let more = units::counted(more as u64, "smaller hitch");
        writeln!(
            out,
            "<p>This page has no room for {more}. The ranking counts them.</p>"
        )?;
    }

    writeln!(out, "<h2>The machine</h2><table>")?;
    for (name, value) in report.machine() {
        writeln!(
            out,
            "<tr><th>{name}</th><td>{}</td></tr>",
            text(report, value)
        )?;
    }
    writeln!(out, "</table>")?;
    for note in &explanation.notes {
        writeln!(out, r#"<p class="weak">Note: {}.</p>"#, text(report, note))?;
    }
    writeln!(out, "</body></html>")
}

/// A remedy, with what it has between backticks set as code.
fn advice(report: &Report<'_>, remedy: &str) -> String {
    let remedy = text(report, remedy);
    let parts = remedy.split('`').enumerate();
    String::from_iter(parts.map(|(index, part)| match index % 2 {
        0 => part.to_owned(),
        _ => format!("<code>{part}</code>"),
    }))
}

/// `linked` are the hitches that have a section, the worst of each cause first.
fn write_ranking(report: &Report<'_>, linked: &[usize], out: &mut String) -> fmt::Result {
    let groups = &report.explanation.groups;
    if groups.is_empty() {
        return Ok(());
    }
    writeln!(
        out,
        r#"<h2>Causes, by time lost</h2><table id="causes"><tr><th>Lost</th><th>Hitches</th><th>Kind</th><th>Cause and remedy</th></tr>"#
    )?;
    for group in groups.iter().take(MOST_CAUSES) {
        let worst = linked
            .iter()
            .find(|it| group.frames.binary_search(it).is_ok());
        let link = worst.map(|frame| format!(r##" href="#frame-{frame}""##));
        let period = group
            .period_ns
            .map(|ns| format!(", every {}", units::duration(ns)));
        writeln!(
            out,
            r#"<tr><td>{}</td><td>{}</td><td>{}</td><td><a{}>{}</a>{}<div class="weak">{}</div></td></tr>"#,
            units::duration(group.lost_ns),
            units::count(group.frames.len() as u64),
            kind_label(group.kind),
            link.unwrap_or_default(),
            text(report, &group.title),
            period.unwrap_or_default(),
            advice(report, group.remedy.as_deref().unwrap_or_default()),
        )?;
    }
    writeln!(out, "</table>")?;
    match groups.len().checked_sub(MOST_CAUSES) {
        Some(more @ 1..) => writeln!(
            out,
            "<p>And {}.</p>",
            units::counted(more as u64, "smaller cause")
        ),
        _ => Ok(()),
    }
}

fn write_causes(report: &Report<'_>, causes: &[Cause], out: &mut String) -> fmt::Result {
    out.write_str("<table>")?;
    for (index, (cause, details)) in Cause::worth_showing(causes).take(4).enumerate() {
        let (excess, verdict) = (
            units::duration(cause.excess_ns),
            text(report, &cause.verdict()),
        );
        write!(
            out,
            "<tr><td>{excess}</td><td>{}</td><td>{verdict}",
            kind_label(cause.kind)
        )?;
        for detail in &details {
            write!(out, r#"<div class="weak">{}</div>"#, text(report, detail))?;
        }
        if index == 0 {
            write!(
                out,
                r#"<p class="remedy">{}</p>"#,
                advice(report, &cause.remedy)
            )?;
        }
        out.write_str("</td></tr>")?;
    }
    out.write_str("</table>")
}

/// As many hitches as the page has room for.
struct HitchSections {
    html: String,
    frames: Vec<usize>,
}

impl HitchSections {
    fn new(report: &Report<'_>) -> Result<Self, fmt::Error> {
        let mut sections = Self {
            html: String::new(),
            frames: Vec::new(),
        };
        for hitch in report.hitches_by_worth() {
            match sections.html.len() {
                ..DETAILED_BYTES => sections.add_in_detail(report, hitch)?,
                DETAILED_BYTES..LISTED_BYTES => {
                    let (number, heading) = (hitch.frame, Self::heading(report, hitch));
                    writeln!(sections.html, r#"<p id="frame-{number}">{heading}</p>"#)?;
                }
                _ => break,
            }
            sections.frames.push(hitch.frame);
        }
        Ok(sections)
    }

    fn heading(report: &Report<'_>, hitch: &Hitch) -> String {
        let title = hitch
            .causes
            .first()
            .map_or(String::new(), |it| text(report, &it.title));
        format!(
            r#"{}{} <span class="weak">{title}</span>"#,
            kind_label(hitch.kind()),
            report.describe(hitch)
        )
    }

    /// The anchor lies inside the folded part, which a browser then unfolds.
    fn add_in_detail(&mut self, report: &Report<'_>, hitch: &Hitch) -> fmt::Result {
        let (out, open) = (
            &mut self.html,
            if self.frames.is_empty() { " open" } else { "" },
        );
        let heading = Self::heading(report, hitch);
        write!(
            out,
            r#"<details{open}><summary>{heading}</summary><div id="frame-{}">"#,
            hitch.frame
        )?;
        write_causes(report, &hitch.causes, out)?;
        for caveat in &hitch.caveats {
            write!(
                out,
                r#"<p class="weak">Caution: {}.</p>"#,
                text(report, caveat)
            )?;
        }
        graphs::critical_path(report, hitch, out)?;
        graphs::flame_graph(report, hitch, out)?;
        writeln!(out, "</div></details>")
    }
}

//! The short form of the report, to paste into an issue.

use std::io::{self, Write};

use orbit_analysis::{Selection, units};
use orbit_capture::Capture;

use super::subject::Report;

/// The file begins with this, by which it is known again.
pub(in crate::export) const START: &str = "### Orbit report: ";
const MOST_CAUSES: usize = 5;
const MOST_HITCHES: usize = 3;

pub(in crate::export) fn write(
    capture: &Capture,
    selection: &Selection,
    out: &mut dyn Write,
) -> io::Result<()> {
    let report = Report::new(capture, selection)?;
    let explanation = &report.explanation;
    let (code, prose) = (
        |text: &str| code_span(&report.public(text)),
        |text: &str| escaped(&report.public(text)),
    );
    writeln!(out, "{START}{}\n", code(report.game()))?;
    writeln!(
        out,
        "**{}** {}\n",
        report.headline(),
        explanation.describe_bound()
    )?;
    let figures = report.figures().into_iter();
    writeln!(
        out,
        "{}",
        Vec::from_iter(figures.map(|(name, value)| format!("{name} {value}"))).join(" · ")
    )?;

    if !explanation.groups.is_empty() {
        writeln!(out, "\n**Causes, by time lost**\n")?;
    }
    for (group, rank) in explanation.groups.iter().zip(1..=MOST_CAUSES) {
        let (hitches, lost) = (
            units::counted(group.frames.len() as u64, "hitch"),
            units::duration(group.lost_ns),
        );
        writeln!(
            out,
            "{rank}. **{}**: {} ({hitches}, {lost})",
            group.kind.label(),
            code(&group.title)
        )?;
        (group.remedy.iter()).try_for_each(|it| writeln!(out, "   - Remedy: {}", prose(it)))?;
    }
    if let Some(more @ 1..) = explanation.groups.len().checked_sub(MOST_CAUSES) {
        writeln!(
            out,
            "\nAnd {}.",
            units::counted(more as u64, "smaller cause")
        )?;
    }

    let hitches = report.hitches_by_worth().into_iter().take(MOST_HITCHES);
    let hitches = hitches.map(|it| (report.describe(it), &it.causes));
    let episodes = explanation.costliest_episodes(MOST_HITCHES).into_iter();
    for (index, (what, causes)) in hitches
        .chain(episodes.map(|it| (it.describe(), &it.causes)))
        .enumerate()
    {
        writeln!(
            out,
            "{}- {what}",
            if index == 0 {
                "\n**The worst**\n\n"
            } else {
                ""
            }
        )?;
        if let Some(cause) = causes.first() {
            writeln!(
                out,
                "  - {} {}: {}",
                units::duration(cause.excess_ns),
                cause.kind.label(),
                code(&cause.verdict())
            )?;
            let place = cause.location.iter().map(|it| format!("at {it}"));
            let wait = cause.chain.last().map(|it| it.summary.clone());
            place
                .chain(wait)
                .try_for_each(|it| writeln!(out, "    - {}", code(&it)))?;
        }
    }
    for (summary, remedy) in explanation.findings_with_remedies() {
        writeln!(
            out,
            "\n**Finding:** {} Remedy: {}",
            code(summary),
            prose(remedy)
        )?;
    }
    let machine = Vec::from_iter(
        report
            .machine()
            .map(|(name, value)| format!("{name} {}", code(value))),
    );
    if !machine.is_empty() {
        writeln!(out, "\n**Machine:** {}", machine.join(", "))?;
    }
    (explanation.notes.iter()).try_for_each(|note| writeln!(out, "\nNote: {}.", prose(note)))
}

/// Nothing within a code span is markup, a link or a mention. `text` is on one line.
fn code_span(text: &str) -> String {
    let longest_run = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 || text.is_empty() {
        " "
    } else {
        ""
    };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// A sentence of ours, which may quote the game. Each word that could be markup becomes code.
fn escaped(sentence: &str) -> String {
    let is_plain = |word: &str| {
        let inner = word.trim_matches(['(', ')', ',', '.', ':', ';', '"']);
        inner
            .chars()
            .all(|it| it.is_alphanumeric() || "'-%".contains(it))
    };
    // A command between backticks stays in one piece.
    let mut is_in_command = false;
    let words = sentence.split(|it| {
        is_in_command ^= it == '`';
        it == ' ' && !is_in_command
    });
    let words = words.map(|word| match is_plain(word) {
        true => word.to_owned(),
        false => {
            let inner = word.trim_end_matches([',', '.', ':', ';']);
            code_span(inner.trim_matches('`')) + &word[inner.len()..]
        }
    });
    Vec::from_iter(words).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_become_markup() {
        assert_eq!(code_span("a``b <img> @ada"), "``` a``b <img> @ada ```");
        assert_eq!(
            escaped("Move load_map (it's slow), @ada: see [x](http://e.example)."),
            "Move `load_map` (it's slow), `@ada`: see `[x](http://e.example)`."
        );
        let command = "Run `orbit record --sudo`, or not.";
        assert_eq!(escaped(command), command);
        assert_eq!(escaped("a` <img> b"), "`` a` <img> b ``");
    }
}

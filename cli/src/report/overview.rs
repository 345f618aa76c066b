//! What was recorded, and what is missing from it.

use std::collections::BTreeMap;
use std::io::{self, Write};

use orbit_analysis::units::{self, printable};
use orbit_capture::Loss;
use serde_json::{Map, Value, json};

use super::{ReportRequest, members};
use crate::text::{self, TextTable};

/// The losses that touch the selection, summed by source and cause.
fn losses(request: &ReportRequest) -> Vec<Loss> {
    let range = &request.selection.range;
    let touching = request.capture.losses().iter();
    let mut sums: BTreeMap<_, Loss> = BTreeMap::new();
    for loss in touching.filter(|loss| loss.touches(range)) {
        let key = (loss.omitted, loss.source.label(), &loss.cause);
        let sum = sums.entry(key).or_insert_with(|| Loss {
            count: 0,
            tid: None,
            ..loss.clone()
        });
        sum.count = sum.count.saturating_add(loss.count);
        (sum.start, sum.end) = (sum.start.min(loss.start), sum.end.max(loss.end));
    }
    sums.into_values().collect()
}

fn lost_events(losses: &[Loss]) -> u64 {
    let lost = losses.iter().filter(|loss| !loss.omitted);
    lost.fold(0, |sum, loss| sum.saturating_add(loss.count))
}

pub(super) fn json(request: &ReportRequest) -> Map<String, Value> {
    let capture = request.capture;
    let losses = losses(request);
    let loss = |loss: &Loss| {
        json!({
            "source": loss.source,
            "cause": loss.cause,
            "count": loss.count,
            "start_ns": loss.start,
            "end_ns": loss.end,
            "omitted": loss.omitted,
        })
    };
    let recorded = |pid| capture.process(pid).is_some_and(|process| process.recorded);
    let processes = capture.processes().filter(|process| process.recorded);
    let range = capture.range();
    members(json!({
        "complete": capture.is_complete(),
        "start_ns": range.start,
        "duration_ns": range.end - range.start,
        "events": capture.event_count(),
        "lost_events": lost_events(&losses),
        "losses": Vec::from_iter(losses.iter().map(loss)),
        "notices": capture.notices(),
        "facts": capture.facts(),
        "processes": Vec::from_iter(processes.map(|it| json!({ "pid": it.pid, "name": it.name }))),
        "threads": Vec::from_iter(capture.threads().filter(|thread| recorded(thread.pid))),
    }))
}

pub(super) fn heading(request: &ReportRequest, out: &mut dyn Write) -> io::Result<()> {
    let capture = request.capture;
    let (whole, chosen) = (capture.range(), &request.selection.range);
    let length = units::duration(whole.end - whole.start);
    let events = units::counted(capture.event_count() as u64, "event");
    let torn = if capture.is_complete() {
        ""
    } else {
        ", cut short or damaged"
    };
    writeln!(out, "Capture: {length}, {events}{torn}")?;
    let mut table = TextTable::new(&["<", "<"]);
    for key in ["command", "gpu", "driver", "cpu"] {
        if let Some(value) = capture.facts().get(key) {
            table.row([key, value]);
        }
    }
    if chosen.start > whole.start || chosen.end < whole.end {
        let since_start =
            |time: u64| units::duration(time.clamp(whole.start, whole.end) - whole.start);
        table.row([
            "shown",
            &format!(
                "{} to {}",
                since_start(chosen.start),
                since_start(chosen.end)
            ),
        ]);
    }
    table.write(out)
}

pub(super) fn losses_and_notices(request: &ReportRequest, out: &mut dyn Write) -> io::Result<()> {
    let losses = losses(request);
    match lost_events(&losses) {
        0 => writeln!(out, "\nNo events lost")?,
        lost => writeln!(out, "\n{} lost", units::counted(lost, "event"))?,
    }
    let start = request.capture.range().start;
    let mut table = TextTable::new(&["", "<", "<"]);
    for loss in &losses {
        let [from, to] =
            [loss.start, loss.end].map(|time| units::duration(time.saturating_sub(start)));
        let fate = if loss.omitted { "left out" } else { "lost" };
        let why = format!("{}: {} (between {from} and {to})", loss.source, loss.cause);
        // A source that is turned off cannot count what it leaves out.
        let count = match loss.count {
            0 => "some".to_owned(),
            count => units::count(count),
        };
        table.row([&count, fate, &why]);
    }
    table.write(out)?;
    for notice in request.capture.notices() {
        writeln!(out, "  {}", printable(&text::notice(notice)))?;
    }
    Ok(())
}

//! `orbit report`. Each section prints itself as text and as JSON.

mod display;
mod frames;
mod kernel;
mod overview;
mod samples;
mod spans;

use std::io::{self, Write};

use orbit_analysis::caveats::Caveat;
use orbit_analysis::{Selection, units};
use orbit_capture::Capture;
use serde_json::{Map, Value};

pub(crate) use self::frames::headline;
use crate::input::CaptureArgs;
use crate::text::{print, print_json, say};

#[derive(clap::Args)]
pub(crate) struct ReportArgs {
    #[command(flatten)]
    input: CaptureArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Add the call tree from each thread's root
    #[arg(long)]
    top_down: bool,
    /// Add the call tree from the innermost functions
    #[arg(long)]
    bottom_up: bool,
    /// Weigh functions by the time that threads waited in them, instead of by CPU time
    #[arg(long)]
    waiting: bool,
    /// The time that a frame may take: a rate (144) or a time (8ms) [default: one refresh of the
    /// display, or 60Hz if that is unknown]
    #[arg(long, value_parser = units::parse_budget)]
    budget: Option<u64>,
    /// Leave loading screens and other episodes out of the frame statistics
    #[arg(long)]
    skip_episodes: bool,
    /// The most rows of each list in the text
    #[arg(long, value_name = "ROWS", default_value_t = 20)]
    limit: usize,
}

struct ReportRequest<'a> {
    capture: &'a Capture,
    selection: Selection,
    top_down: bool,
    bottom_up: bool,
    waiting: bool,
    budget: Option<u64>,
    skip_episodes: bool,
    limit: usize,
}

/// The members of a JSON object.
fn members(object: Value) -> Map<String, Value> {
    match object {
        Value::Object(members) => members,
        _ => Map::new(),
    }
}

/// A section that has something to say begins with a blank line.
fn text(request: &ReportRequest, out: &mut dyn Write) -> io::Result<()> {
    overview::heading(request, out)?;
    frames::text(request, out)?;
    spans::text(request, out)?;
    samples::text(request, out)?;
    kernel::text(request, out)?;
    overview::losses_and_notices(request, out)
}

pub(crate) fn run(args: ReportArgs) -> anyhow::Result<()> {
    let (capture, selection) = args.input.open()?;
    // The report lists the other caveats itself, as losses and notices.
    if !capture.is_complete() {
        say(format_args!("warning: {}", Caveat::Incomplete));
    }
    let request = ReportRequest {
        capture: &capture,
        selection,
        top_down: args.top_down,
        bottom_up: args.bottom_up,
        waiting: args.waiting,
        budget: args.budget,
        skip_episodes: args.skip_episodes,
        limit: args.limit,
    };
    if !args.json {
        return print(|out| text(&request, out));
    }
    let sections = [
        overview::json,
        frames::json,
        spans::json,
        samples::json,
        kernel::json,
    ];
    print_json(&Map::from_iter(
        sections.into_iter().flat_map(|section| section(&request)),
    ))
}

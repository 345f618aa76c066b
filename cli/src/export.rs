//! `orbit export`.

use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::bail;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use orbit_formats::tables::Table;

use crate::input::Input;
use crate::text::{print, say};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// One table
    Csv,
    /// Sampled stacks, for flame graph tools
    Folded,
    /// A capture, such as a range to share
    Orbitcap,
}

fn table_parser() -> impl TypedValueParser<Value = Table> {
    PossibleValuesParser::new(Table::ALL.iter().map(|table| table.name())).try_map(|name| {
        let mut tables = Table::ALL.iter().copied();
        tables
            .find(|table| table.name().eq_ignore_ascii_case(&name))
            .ok_or("no such table")
    })
}

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Input,
    #[arg(long, ignore_case = true)]
    format: Format,
    /// The table to write [default: frames]
    #[arg(long, ignore_case = true, value_parser = table_parser())]
    table: Option<Table>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    if args.table.is_some() && args.format != Format::Csv {
        bail!("this format has no tables; leave out --table");
    }
    if args.format == Format::Orbitcap && args.output.is_none() && io::stdout().is_terminal() {
        bail!("this format is not text; name a file with -o");
    }
    let identity = |path: &PathBuf| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    if (args.output.as_ref().and_then(identity))
        .is_some_and(|output| Some(output) == identity(&args.input.file))
    {
        bail!("-o names the capture itself, which would be lost; choose another file");
    }
    let (capture, selection) = args.input.open()?;
    if args.format == Format::Orbitcap && selection.threads.is_some() {
        bail!("a capture keeps all its threads; leave out --thread");
    }
    if capture.lost_events() > 0 {
        let lost = orbit_analysis::units::counted(capture.lost_events(), "event");
        say(format_args!(
            "warning: {lost} lost; `orbit report` says when and why"
        ));
    }
    let write = |out: &mut dyn Write| match args.format {
        Format::Csv => {
            let table = args.table.unwrap_or(Table::Frames);
            orbit_formats::csv::write(&capture, table, &selection, out)
        }
        Format::Folded => orbit_formats::folded::write(&capture, &selection, out),
        Format::Orbitcap => orbit_capture::copy(&capture, &selection.range, out),
    };
    match &args.output {
        Some(path) => Ok(orbit_control::write_file(path, write)?),
        None => print(write),
    }
}

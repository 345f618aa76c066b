//! `orbit export`.

use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::bail;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use orbit_files::kinds::ExportKind;
use orbit_formats::export::{ExportTable, Format};

use crate::input::CaptureArgs;
use crate::text::{print, say, say_where_kept};

/// Parses the name of one of `all`.
fn one_of<T: Copy + Send + Sync + 'static>(
    all: Vec<T>,
    value: fn(T) -> PossibleValue,
) -> impl TypedValueParser<Value = T> {
    let values = Vec::from_iter(all.iter().copied().map(value));
    PossibleValuesParser::new(values).try_map(move |name| {
        let mut all = all.iter().copied();
        all.find(|it| value(*it).matches(&name, true))
            .ok_or("there is none of that name")
    })
}

#[derive(clap::Args)]
pub(crate) struct ExportArgs {
    #[command(flatten)]
    input: CaptureArgs,
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = one_of(Format::ALL.to_vec(), |it| PossibleValue::new(it.name()).help(it.description())))]
    format: Format,
    /// The table to write [default: frames]
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = one_of(ExportTable::all(), |it| PossibleValue::new(it.name()).help(it.description())))]
    table: Option<ExportTable>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

pub(crate) fn run(args: ExportArgs) -> anyhow::Result<()> {
    if args.table.is_some() && !args.format.has_tables() {
        bail!("this format has no tables; leave out --table");
    }
    if !args.format.is_text() && args.output.is_none() && io::stdout().is_terminal() {
        bail!("this format is not text; name a file with -o");
    }
    let identity = |path: &PathBuf| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    if (args.output.as_ref().and_then(identity))
        .is_some_and(|output| Some(output) == identity(&args.input.file))
    {
        bail!("-o names the capture itself, which would be lost; choose another file");
    }
    if let Some(path) = &args.output {
        orbit_user::output::check_writable(path, &ExportKind(args.format))?;
    }
    let (capture, selection) = args.input.open()?;
    if args.format == Format::Orbitcap && selection.threads.is_some() {
        bail!("a capture keeps all its threads; leave out --thread");
    }
    if args.format.is_report() && selection.threads.is_some() {
        bail!("a report follows hitches across threads; leave out --thread");
    }
    let table = args.table.unwrap_or(ExportTable::Frames);
    for caveat in args.format.caveats(&capture, table, &selection) {
        say(format_args!("warning: {caveat}"));
    }
    let write = |out: &mut dyn Write| args.format.write(&capture, table, &selection, out);
    match &args.output {
        Some(path) => {
            let earlier = orbit_user::output::write_file(path, &ExportKind(args.format), write)?;
            say_where_kept(earlier.as_deref());
            Ok(())
        }
        None => print(write),
    }
}

//! `orbit unwind`.

use std::io::{self, Write};
use std::path::PathBuf;

use orbit_analysis::units::printable;
use orbit_annotate::symbols::{Unwound, unwind_snapshot};

use crate::symbols::SymbolLocations;
use crate::text::{TextTable, print, print_json, say};

#[derive(clap::Args)]
pub(crate) struct UnwindArgs {
    /// A folder with maps.txt, regs.txt, stack.data and the modules
    dir: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    locations: SymbolLocations,
}

pub(crate) fn run(args: UnwindArgs) -> anyhow::Result<()> {
    let unwound = unwind_snapshot(&args.dir, &args.locations.search()?)?;
    for warning in &unwound.warnings {
        say(format_args!("warning: {warning}"));
    }
    if args.json {
        print_json(&unwound)
    } else {
        print(|out| write(&unwound, out))
    }
}

fn write(unwound: &Unwound, out: &mut dyn Write) -> io::Result<()> {
    let mut table = TextTable::new(&["frame", "address", "<module", "<function"]);
    for (number, frame) in unwound.frames.iter().enumerate() {
        let mut place = frame
            .file
            .as_ref()
            .zip(frame.line)
            .map(|(file, line)| format!(" at {file}:{line}"));
        let inlined = frame.inlined.iter().map(|name| format!("{name} (inlined)"));
        for name in inlined.chain([frame.function.clone()]) {
            let name = name + &place.take().unwrap_or_default();
            table.row([
                number.to_string(),
                format!("{:#x}", frame.address),
                frame.module.clone(),
                name,
            ]);
        }
    }
    table.write(out)?;
    match &unwound.reason {
        Some(reason) => writeln!(
            out,
            "\nStopped early ({}) at the last frame: {}.",
            unwound.status,
            printable(reason)
        ),
        None => writeln!(out, "\nThe stack is complete."),
    }
}

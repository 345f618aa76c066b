//! `orbit symbols`.

use std::io::{self, Write};
use std::path::PathBuf;

use orbit_analysis::units::{counted, printable};
use orbit_annotate::symbols::{self, Coverage, Search};
use orbit_capture::Writer;
use orbit_files::{Document, Settings};
use orbit_user::{Dirs, Error};

use crate::text::{TextTable, print, print_json, say};

#[derive(clap::Args)]
pub(crate) struct SymbolLocations {
    /// Also look for binaries and debug files in this folder, or this file (repeatable)
    #[arg(long, value_name = "DIR")]
    symbols: Vec<PathBuf>,
}

impl SymbolLocations {
    /// These places, then the ones that the viewer remembers.
    pub(crate) fn search(&self) -> anyhow::Result<Search> {
        for location in &self.symbols {
            location
                .metadata()
                .map_err(|error| Error::reading(location, &error))?;
        }
        Ok(Search::from_env(
            [self.symbols.clone(), settings().capture.symbols].concat(),
        ))
    }
}

pub(crate) fn settings() -> Settings {
    let loaded = Settings::load(&Dirs::from_env());
    loaded
        .inspect_err(|error| say(format_args!("warning: {error}")))
        .unwrap_or_default()
}

#[derive(clap::Args)]
pub(crate) struct SymbolsArgs {
    /// A capture
    file: PathBuf,
    /// Look for symbols again, and save in the capture what they add. --symbols implies it
    #[arg(long)]
    add: bool,
    #[command(flatten)]
    locations: SymbolLocations,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: SymbolsArgs) -> anyhow::Result<()> {
    let mut document = Document::open(&args.file)?;
    if args.add || !args.locations.symbols.is_empty() {
        let search = args.locations.search()?.with_default_servers();
        let capture = document.capture.clone();
        let mut added = Vec::new();
        document.amend(|writer: &mut Writer| added = symbols::add(&capture, &search, writer))?;
        for refused in added.iter().flat_map(|added| &added.refused) {
            say(format_args!("warning: {refused}"));
        }
        let locations = added.iter().map(|added| added.locations as u64).sum();
        say(format_args!(
            "added names or lines for {}",
            counted(locations, "location")
        ));
    }
    let modules = symbols::coverage(&document.capture);
    if args.json {
        print_json(&serde_json::json!({ "modules": modules }))
    } else {
        print(|out| write(&modules, out))
    }
}

fn write(modules: &[Coverage], out: &mut dyn Write) -> io::Result<()> {
    let mut table = TextTable::new(&[
        "locations",
        "named",
        "with lines",
        "<module",
        "<symbols from",
    ]);
    for module in modules {
        let counts =
            [module.locations, module.named, module.with_lines].map(|count| count.to_string());
        table.row(counts.into_iter().chain([
            module.name.clone(),
            module.loaded_from.clone().unwrap_or_default(),
        ]));
    }
    table.write(out)?;
    for module in modules
        .iter()
        .filter(|module| module.named < module.locations && !module.tried.is_empty())
    {
        writeln!(out, "\nTried for {}:", printable(&module.name))?;
        module
            .tried
            .iter()
            .try_for_each(|place| writeln!(out, "  {}", printable(place)))?;
    }
    Ok(())
}

//! The `orbit` command: arguments and terminal output.

mod annotate;
mod compare;
mod connect;
mod doctor;
mod explain;
mod export;
mod generate;
mod input;
mod install;
mod record;
mod report;
mod serve;
mod symbols;
mod text;
mod unwind;
mod view;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const BAD_INPUT: u8 = 2;

/// A profiler for Linux games: why was this frame slow?
///
/// Without a command, it opens the viewer.
#[derive(Parser)]
#[command(name = "orbit", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    view: view::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Open the viewer
    View(view::Args),
    /// Start a program and record it, or record one that is running
    Record(Box<record::Args>),
    /// Print frame statistics, GPU passes, the hottest functions, calls and losses
    Report(report::Args),
    /// Say why each slow frame was slow
    Explain(explain::Args),
    /// Say what changed between runs, and whether it is more than noise
    Compare(compare::Args),
    /// Print a function's source and disassembly, with sample counts
    Annotate(annotate::Args),
    /// Write a capture, or one of its tables, in another format
    Export(export::Args),
    /// List the modules of a capture, and add symbols to it
    Symbols(symbols::Args),
    /// Unwind a saved stack snapshot
    Unwind(unwind::Args),
    /// Collect for a viewer or `record` that connects, also from another machine
    Serve(serve::Args),
    /// Install the Vulkan layer, for games that are started elsewhere
    Install(install::Args),
    /// Remove the Vulkan layer
    Uninstall(install::Args),
    /// Check what works on this machine
    Doctor(doctor::Args),
    /// Print the man page, or completions for a shell
    Generate(generate::Args),
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Record(args) => return record::run(*args),
        Command::Compare(args) => return compare::run(args),
        Command::Doctor(args) => return doctor::run(args),
        Command::View(args) => view::run(args)?,
        Command::Report(args) => report::run(args)?,
        Command::Export(args) => export::run(args)?,
        Command::Explain(args) => explain::run(args)?,
        Command::Annotate(args) => annotate::run(args)?,
        Command::Symbols(args) => symbols::run(args)?,
        Command::Unwind(args) => unwind::run(args)?,
        Command::Serve(args) => serve::run(args)?,
        Command::Generate(args) => generate::run(args, Cli::command())?,
        Command::Install(args) => install::install(args)?,
        Command::Uninstall(args) => install::uninstall(args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    if let Some(status) = orbit_service::client::relay_if_run_by_ssh() {
        return status;
    }
    let cli = Cli::parse();
    run(cli.command.unwrap_or(Command::View(cli.view))).unwrap_or_else(|error| {
        let io_error = error.downcast_ref::<io::Error>().map(io::Error::kind);
        // As in `orbit export … | head`: the reader has what it wanted.
        if io_error == Some(io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        text::say(format_args!("error: {error:#}"));
        ExitCode::from(BAD_INPUT)
    })
}

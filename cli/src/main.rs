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
mod mark;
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

use self::text::BAD_INPUT;

/// A profiler for Linux games: why was this frame slow?
///
/// Without a command, it opens the viewer.
#[derive(Parser)]
#[command(name = "orbit", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<OrbitCommand>,
    #[command(flatten)]
    view: view::ViewArgs,
}

#[derive(Subcommand)]
enum OrbitCommand {
    /// Open the viewer
    View(view::ViewArgs),
    /// Start a program and record it, or record one that is running
    Record(Box<record::RecordArgs>),
    /// Mark "that was a stutter" in your running recordings; for a desktop shortcut
    Mark,
    /// Print frame statistics, GPU passes, the hottest functions, calls and losses
    Report(report::ReportArgs),
    /// Say why each slow frame was slow
    Explain(explain::ExplainArgs),
    /// Say what changed between runs, and whether it is more than noise
    Compare(compare::CompareArgs),
    /// Print a function's source and disassembly, with sample counts
    Annotate(annotate::AnnotateArgs),
    /// Write a capture, or one of its tables, in another format
    Export(export::ExportArgs),
    /// List the modules of a capture, and add symbols to it
    Symbols(symbols::SymbolsArgs),
    /// Unwind a saved stack snapshot
    Unwind(unwind::UnwindArgs),
    /// Collect for a viewer or `record` that connects, also from another machine
    Serve(serve::ServeArgs),
    /// Install the Vulkan layer, for games that are started elsewhere
    Install(install::InstallArgs),
    /// Remove the Vulkan layer
    Uninstall(install::InstallArgs),
    /// Check what works on this machine
    Doctor(doctor::DoctorArgs),
    /// Print the man page, or completions for a shell
    Generate(generate::GenerateArgs),
}

fn run(command: OrbitCommand) -> anyhow::Result<ExitCode> {
    match command {
        OrbitCommand::Record(args) => return record::run(*args),
        OrbitCommand::Compare(args) => return compare::run(args),
        OrbitCommand::Doctor(args) => return doctor::run(args),
        OrbitCommand::View(args) => view::run(args)?,
        OrbitCommand::Mark => mark::run()?,
        OrbitCommand::Report(args) => report::run(args)?,
        OrbitCommand::Export(args) => export::run(args)?,
        OrbitCommand::Explain(args) => explain::run(args)?,
        OrbitCommand::Annotate(args) => annotate::run(args)?,
        OrbitCommand::Symbols(args) => symbols::run(args)?,
        OrbitCommand::Unwind(args) => unwind::run(args)?,
        OrbitCommand::Serve(args) => serve::run(args)?,
        OrbitCommand::Generate(args) => generate::run(args, Cli::command())?,
        OrbitCommand::Install(args) => install::install(args)?,
        OrbitCommand::Uninstall(args) => install::uninstall(args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    if let Some(status) = orbit_service::client::relay_if_run_by_ssh() {
        return status;
    }
    let cli = Cli::parse();
    run(cli.command.unwrap_or(OrbitCommand::View(cli.view))).unwrap_or_else(|error| {
        let io_error = error.downcast_ref::<io::Error>().map(io::Error::kind);
        // As in `orbit export … | head`: the reader has what it wanted.
        if io_error == Some(io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        text::say(format_args!("error: {error:#}"));
        ExitCode::from(BAD_INPUT)
    })
}

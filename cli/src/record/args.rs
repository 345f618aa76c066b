//! The arguments of `orbit record`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use orbit_analysis::units::{parse_bytes, parse_duration};
use orbit_control::hooks::{self, Hook, Method};
use orbit_control::{FlightOptions, Options, Unwind};
use orbit_files::presets::Preset;

#[derive(Clone, Copy, clap::ValueEnum)]
enum UnwindArg {
    /// By the unwind tables that all x86-64 code has
    Dwarf,
    /// By frame pointers: cheaper, if the game was built with them
    Fp,
}

fn parse_period(text: &str) -> Result<Duration, String> {
    let period = parse_duration(text)?;
    (period >= Duration::from_millis(1))
        .then_some(period)
        .ok_or("it must be at least 1ms".to_owned())
}

fn parse_percent(text: &str) -> Result<u32, &'static str> {
    let percent = text.trim().trim_end_matches('%').parse().ok();
    (percent.filter(|it| (1..=100).contains(it))).ok_or("give a whole number from 1 to 100")
}

/// The value of `ORBIT_OVERHEAD`, which stands in for `--overhead`.
fn overhead_from_environment() -> anyhow::Result<Option<u32>> {
    let percent = std::env::var("ORBIT_OVERHEAD")
        .ok()
        .map(|it| parse_percent(&it));
    (percent.transpose()).map_err(|remedy| anyhow::anyhow!("ORBIT_OVERHEAD is not valid; {remedy}"))
}

fn parse_variable(text: &str) -> Result<(OsString, OsString), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("write it as NAME=VALUE")
}

#[derive(clap::Args)]
#[command(
    after_help = "With no program, --pid or --name, it takes the one running game that has the layer on."
)]
pub(crate) struct RecordArgs {
    /// The program to start, with its arguments
    #[arg(value_name = "COMMAND", trailing_var_arg = true, conflicts_with_all = ["pid", "name"])]
    pub(super) command: Vec<OsString>,
    /// Record this running process
    #[arg(long, conflicts_with = "name")]
    pub(super) pid: Option<u32>,
    /// Record the process with this name, waiting for it if need be
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(super) name: Option<String>,
    /// The capture to write; an earlier one is kept as FILE.old [default: the program's name and the time]
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,
    /// Stop recording after this long (10s, 2min); a program that Orbit started runs on, and is waited for
    #[arg(long, value_name = "TIME", value_parser = parse_period)]
    pub(super) duration: Option<Duration>,
    /// When the recording is over, end the program that Orbit started, with SIGTERM
    #[arg(long, requires = "command", conflicts_with_all = ["leave_running", "pid", "name"])]
    pub(super) quit: bool,
    /// When the recording is over, exit at once: neither wait for the program nor pass a signal on to it
    #[arg(long)]
    pub(super) leave_running: bool,

    /// Start the program in this folder
    #[arg(long, value_name = "DIR", requires = "command")]
    pub(super) directory: Option<PathBuf>,
    /// Set a variable for the program (repeatable)
    #[arg(long, value_name = "NAME=VALUE", requires = "command", value_parser = parse_variable)]
    pub(super) env: Vec<(OsString, OsString)>,

    /// Keep only this much (10s) around each hitch, each `orbit mark` and the end, and all frame times
    #[arg(long, value_name = "TIME", value_parser = parse_period)]
    pub(super) flight_recorder: Option<Duration>,
    /// The most that the flight recorder's windows may take
    #[arg(long, value_name = "SIZE", default_value = "1GB", value_parser = parse_bytes)]
    #[arg(requires = "flight_recorder")]
    disk_budget: u64,
    /// Under Steam and without -o, delete the oldest captures that the flight recorder named, beyond this
    #[arg(long, value_name = "SIZE", default_value = "5GB", value_parser = parse_bytes)]
    #[arg(requires = "flight_recorder")]
    pub(super) folder_budget: u64,

    /// Beyond this percentage of a core, thin what is recorded of ordinary frames; 100 never thins [default: 4, and 1 for the flight recorder]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    overhead: Option<u32>,

    /// Samples a second; 0 turns sampling off
    #[arg(
        long,
        value_name = "HZ",
        default_value_t = 1000,
        help_heading = "Sampling"
    )]
    #[arg(value_parser = clap::value_parser!(u32).range(..=100_000))]
    frequency: u32,
    /// How to find a sample's callers
    #[arg(
        long,
        default_value = "dwarf",
        ignore_case = true,
        help_heading = "Sampling"
    )]
    unwind: UnwindArg,
    /// Bytes of stack to copy with each sample
    #[arg(long, value_name = "BYTES", help_heading = "Sampling")]
    #[arg(value_parser = clap::value_parser!(u32).range(64..=65_536))]
    stack_size: Option<u32>,
    /// Also look for symbols in this folder (repeatable)
    #[arg(long, value_name = "DIR", help_heading = "Sampling")]
    symbols: Vec<PathBuf>,
    /// Save stacks that could not be unwound in this folder, for `orbit unwind` and bug reports
    #[arg(long, value_name = "DIR", help_heading = "Sampling")]
    save_failed_unwinds: Option<PathBuf>,

    /// Time every call of this function; also `LIBRARY!FUNCTION`, and `*` (repeatable)
    #[arg(long, value_name = "FUNCTION", help_heading = "Hooks")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    hook: Vec<String>,
    /// `uprobes` or `user-space` [default: user-space, and as root uprobes where that cannot work]
    #[arg(long, value_name = "METHOD", help_heading = "Hooks")]
    hook_method: Option<Method>,
    /// Take frames from the starts of this function, scope or GPU marker (repeatable)
    #[arg(long, value_name = "FUNCTION", help_heading = "Hooks")]
    frame_track: Vec<String>,
    /// Use the hooks and frame tracks of this preset (repeatable)
    #[arg(long, value_name = "FILE", help_heading = "Hooks")]
    preset: Vec<PathBuf>,

    /// Time only this many levels of GPU markers
    #[arg(long, value_name = "N", help_heading = "Other sources")]
    marker_depth: Option<u32>,
    /// Record the memory use of the game, its cgroup and the system
    #[arg(long, help_heading = "Other sources")]
    memory: bool,
    /// How often to read memory use; implies --memory [default: 10ms]
    #[arg(long, value_name = "TIME", value_parser = parse_period, help_heading = "Other sources")]
    memory_period: Option<Duration>,
    /// Do not record the machine's state: clocks, pressure, other processes and the set-up
    #[arg(long, help_heading = "Other sources")]
    no_sensors: bool,
    /// Do not record when threads run, wait and wake
    #[arg(long, help_heading = "Other sources")]
    no_thread_states: bool,
    /// Do not record the stacks at which threads wait and wake others
    #[arg(long, help_heading = "Other sources")]
    no_wait_stacks: bool,
    /// Do not sample page faults
    #[arg(long, help_heading = "Other sources")]
    no_page_faults: bool,

    /// Do not bring the other machine's modules into the symbol cache afterwards
    #[arg(long, help_heading = crate::connect::HEADING)]
    pub(super) no_fetch: bool,
    #[command(flatten)]
    pub(super) connection: crate::connect::ConnectionArgs,
}

impl RecordArgs {
    pub(super) fn options(&self) -> anyhow::Result<Options> {
        let mut symbols = Vec::new();
        for path in &self.symbols {
            symbols.push(
                path.canonicalize()
                    .map_err(|error| orbit_user::Error::reading(path, &error))?,
            );
        }
        let preset = Preset::load_all(&self.preset)?;
        let typed = self.hook.iter().map(|name| Hook::parse(name));
        let mut hooks =
            hooks::HookOptions::new(typed.chain(preset.hooks()).collect(), self.hook_method);
        let mut frame_tracks = preset.frame_tracks();
        for name in &self.frame_track {
            hooks.add_frame_track(name);
            if !frame_tracks.contains(name) {
                frame_tracks.push(name.clone());
            }
        }
        let defaults = Options::default();
        Ok(Options {
            frequency: self.frequency,
            unwind: match self.unwind {
                UnwindArg::Dwarf => Unwind::Dwarf,
                UnwindArg::Fp => Unwind::FramePointers,
            },
            stack_size: self.stack_size,
            save_failed_unwinds: self
                .save_failed_unwinds
                .as_ref()
                .map(std::path::absolute)
                .transpose()?,
            symbols,
            hooks,
            frame_tracks,
            marker_depth: self.marker_depth,
            memory: self.memory || self.memory_period.is_some(),
            memory_period: self.memory_period.unwrap_or(defaults.memory_period),
            sensors: !self.no_sensors,
            thread_states: !self.no_thread_states,
            wait_stacks: !self.no_wait_stacks && !self.no_thread_states,
            page_faults: !self.no_page_faults,
            overhead: self.overhead.or(overhead_from_environment()?),
            flight_recorder: self.flight_recorder.map(|window| FlightOptions {
                window,
                disk_budget: self.disk_budget,
            }),
        })
    }
}

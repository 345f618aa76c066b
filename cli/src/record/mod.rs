//! `orbit record`. It writes nothing to standard output, which is the game's.

mod args;
mod fetch;
mod signals;
mod status_line;
mod subject;
mod summary;

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use orbit_capture::Capture;
use orbit_control::{Machine, Options, Recording, RecordingOutcome, RecordingRequest};
use orbit_files::Document;
use orbit_launch::LaunchedProgram;
use orbit_recorder::EndReason;
use orbit_user::Dirs;

use self::signals::Signals;
use self::status_line::StatusLine;
use crate::BAD_INPUT;
use crate::text::say;

pub(crate) use self::args::Args;
pub(crate) use self::signals::is_ignored;

const POLL: Duration = Duration::from_millis(20);
/// How long a program that was asked to quit is waited for.
const PATIENCE: Duration = Duration::from_secs(10);
/// A larger capture would take too long, and too much memory, to read back at the end.
const MOST_EVENTS_TO_SUMMARIZE: u64 = 50_000_000;

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = args.options()?;
    let dirs = Dirs::from_env();
    let machine = args.connection.machine(&dirs)?;
    let status = record(&args, options, &machine, &dirs);
    machine.disconnect();
    status
}

fn record(
    args: &Args,
    options: Options,
    machine: &Machine,
    dirs: &Dirs,
) -> anyhow::Result<ExitCode> {
    let signals = Signals::catch()?;
    let subject = subject::choose(args, machine, &signals)?;
    let (name, locations) = (machine.name_of(&subject), options.symbols.clone());
    let request = RecordingRequest {
        output: choose_output(args, &name, dirs)?,
        subject,
        options,
        duration: args.duration,
        live: false,
    };
    let recording = Recording::start(request, machine, dirs, || {}, || signals.is_pending())?;
    let (path, program) = (recording.path().to_owned(), recording.program().cloned());
    say(format_args!(
        "recording {name} to {}; Ctrl-C stops",
        path.display()
    ));

    let mut line = StatusLine::new();
    let mut signal = None;
    while !recording.has_ended() && signal.is_none() {
        line.update(&recording.status());
        sleep(POLL);
        signal = signals.take();
        if signals.wants_save() {
            recording.save_window();
        }
    }
    line.clear();
    if let Some(program) = program
        .as_ref()
        .filter(|_| !args.leave_running && signal.is_some_and(signals::came_from_terminal))
    {
        program.pass_on_ctrl_c();
    }
    if machine.service().is_some() {
        wait_for_the_rest(&recording, &signals);
    }
    let outcome = recording.finish();
    line.tell_notices(&outcome.status);

    let failed = matches!(outcome.end, EndReason::Failed(_));
    if let EndReason::Failed(error) = &outcome.end {
        say(format_args!(
            "error: {error}\n       the recording has stopped; the game runs on, and what was written can be read"
        ));
    }
    let status = program.and_then(|program| match &outcome.end {
        EndReason::Failed(_) => wait_out(&program, &signals),
        _ => wind_down(&program, signal, args.leave_running),
    });
    if !failed {
        let capture = read_back(&path, &outcome);
        summary::print(&path, &outcome, capture.as_ref());
        if let Some(capture) = capture.filter(|_| !machine.is_this_one() && !args.no_fetch) {
            fetch::modules(capture, machine, locations, &signals);
        }
    }
    Ok(match status {
        None | Some(0) if failed => ExitCode::from(BAD_INPUT),
        status => ExitCode::from(status.unwrap_or(0)),
    })
}

/// Stops a recording through a service, whose link may be slow or dead.
fn wait_for_the_rest(recording: &Recording, signals: &Signals) {
    recording.stop();
    let asked = Instant::now();
    while !recording.has_ended() && asked.elapsed() < Duration::from_secs(2) {
        sleep(POLL);
    }
    // `timeout`, for one, sends its signal twice.
    signals.take();
    if !recording.has_ended() {
        say("waiting for the rest of the capture; Ctrl-C makes do with what has arrived");
    }
    while !recording.has_ended() {
        signals.take().inspect(|_| recording.abandon());
        sleep(POLL);
    }
}

fn choose_output(args: &Args, name: &str, dirs: &Dirs) -> anyhow::Result<PathBuf> {
    // Steam starts us in the game's folder, where nobody would look.
    let under_steam = ["SteamAppId", "SteamGameId"]
        .iter()
        .any(|key| std::env::var_os(key).is_some());
    Ok(match &args.output {
        Some(path) => path.clone(),
        None if under_steam => orbit_files::library::new_capture(dirs, name)?,
        None => orbit_files::library::capture_name(Path::new(""), name),
    })
}

/// The status that a shell would give for the program.
fn shell_status(program: &LaunchedProgram) -> Option<u8> {
    let status = program.status()?;
    Some(
        status
            .code()
            .or(status.signal().map(|signal| 128 + signal))? as u8,
    )
}

/// Stays for as long as the game does, since a launcher takes our exit for the game's.
fn wait_out(program: &LaunchedProgram, signals: &Signals) -> Option<u8> {
    while !program.has_exited() {
        if let Some(signal) = signals.take() {
            signals::came_from_terminal(signal).then(|| program.pass_on_ctrl_c());
            return wind_down(program, Some(signal), false);
        }
        sleep(POLL);
    }
    shell_status(program)
}

/// Ends a launched program as the recording was ended. Dying of that request is not a failure.
fn wind_down(program: &LaunchedProgram, signal: Option<i32>, leave_running: bool) -> Option<u8> {
    let mut request = signal;
    if !program.has_exited() && !leave_running {
        let signal = *request.get_or_insert(libc::SIGTERM);
        if !signals::came_from_terminal(signal) {
            program.signal(signal);
        }
        let asked = Instant::now();
        while !program.has_exited() && asked.elapsed() < PATIENCE {
            sleep(POLL);
        }
    }
    if !program.has_exited() {
        say(format_args!(
            "the program is still running, as process {}",
            program.pid()
        ));
    }
    shell_status(program)
        .filter(|status| request.is_none_or(|signal| i32::from(*status) != 128 + signal))
}

fn read_back(path: &Path, outcome: &RecordingOutcome) -> Option<Capture> {
    let is_small = outcome.status.events_in_file <= MOST_EVENTS_TO_SUMMARIZE && path.is_file();
    Some(is_small.then(|| Document::open(path))?.ok()?.capture)
}

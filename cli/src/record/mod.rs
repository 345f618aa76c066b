//! `orbit record`. It writes nothing to standard output, which is the game's.

mod args;
mod fetch;
mod signals;
mod status_line;
mod subject;
mod summary;
mod supervisor;

use std::path::Path;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use orbit_capture::Capture;
use orbit_control::{CapturePath, Machine, Options, Recording, RecordingOutcome, RecordingRequest};
use orbit_files::kinds::CAPTURE;
use orbit_files::{Document, automatic, library};
use orbit_recorder::EndReason;
use orbit_user::Dirs;
use orbit_user::output::check_writable;

use self::signals::{CaughtSignals, POLL};
use self::status_line::StatusLine;
use self::supervisor::ProgramSupervisor;
use crate::text::{BAD_INPUT, say, say_where_kept};

pub(crate) use self::args::RecordArgs;

/// A larger capture would take too long, and too much memory, to read back at the end.
const MOST_EVENTS_TO_SUMMARIZE: u64 = 50_000_000;

pub(crate) fn run(args: RecordArgs) -> anyhow::Result<ExitCode> {
    let options = args.options()?;
    // Before a login, or the wait for `--name`.
    if let Some(path) = &args.output {
        check_writable(path, &CAPTURE)?;
    }
    let dirs = Dirs::from_env();
    let machine = args.connection.machine(&dirs)?;
    let status = record(&args, options, &machine, &dirs);
    machine.disconnect();
    status
}

fn record(
    args: &RecordArgs,
    options: Options,
    machine: &Machine,
    dirs: &Dirs,
) -> anyhow::Result<ExitCode> {
    let signals = CaughtSignals::catch()?;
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
    say_where_kept(recording.earlier_capture());
    say(format_args!(
        "recording {name} to {}; Ctrl-C stops",
        path.display()
    ));

    let is_automatic = args.flight_recorder.is_some()
        && args.output.is_none()
        && path.parent() == Some(&dirs.captures());
    if is_automatic {
        for old in automatic::add(dirs, &path, args.folder_budget) {
            say(format_args!(
                "deleted {}, to keep within --folder-budget",
                old.display()
            ));
        }
    }

    let mut line = StatusLine::new();
    let mut signal = None;
    while !recording.has_ended() && signal.is_none() {
        line.update(&recording.status());
        sleep(POLL);
        signal = signals.take();
        if signals.wants_save() {
            recording.save_window();
            if is_automatic {
                automatic::keep(dirs, &path);
            }
        }
    }
    line.clear();
    let mut program = program.map(|program| ProgramSupervisor::new(program, args, &signals));
    if let (Some(program), Some(signal)) = (&mut program, signal) {
        program.note_signal(signal);
    }
    if machine.service().is_some() {
        wait_for_the_rest(&recording, &signals);
    }
    let outcome = recording.finish();
    line.tell_notices(&outcome.status);

    let failed = matches!(outcome.end, EndReason::Failed(_));
    if let EndReason::Failed(error) = &outcome.end {
        let game = if args.quit {
            ""
        } else {
            "the game runs on, and "
        };
        say(format_args!(
            "error: {error}\n       the recording has stopped; {game}what was written can be read"
        ));
    }
    // A program that is ending prints its last lines before the summary. One that runs on may take
    // hours, so the summary does not wait for it.
    if let Some(program) = &mut program {
        program.end_if_asked();
    }
    let capture = (!failed).then(|| read_back(&path, &outcome)).flatten();
    if !failed {
        summary::print(&path, &outcome, capture.as_ref());
    }
    // Under Steam nobody sees the terminal.
    if let Some(capture) = capture.as_ref().filter(|_| is_under_steam()) {
        summary::leave_report(&path, capture);
    }
    // Only the fetch needs it, so its memory is not held while the game runs on.
    let capture = capture.filter(|_| !machine.is_this_one() && !args.no_fetch);
    let status = program.and_then(ProgramSupervisor::wait);
    if let Some(capture) = capture {
        fetch::modules(capture, machine, locations, &signals);
    }
    Ok(match status {
        None | Some(0) if failed => ExitCode::from(BAD_INPUT),
        status => ExitCode::from(status.unwrap_or(0)),
    })
}

/// Stops a recording through a service, whose link may be slow or dead.
fn wait_for_the_rest(recording: &Recording, signals: &CaughtSignals) {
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

fn is_under_steam() -> bool {
    ["SteamAppId", "SteamGameId"]
        .iter()
        .any(|key| std::env::var_os(key).is_some())
}

fn choose_output(args: &RecordArgs, name: &str, dirs: &Dirs) -> anyhow::Result<CapturePath> {
    Ok(match &args.output {
        Some(path) => CapturePath::Given(path.clone()),
        // Steam starts us in the game's folder, where nobody would look.
        None if is_under_steam() => CapturePath::Suggested(library::new_capture(dirs, name)?),
        None => CapturePath::Suggested(library::capture_name(Path::new(""), name)),
    })
}

fn read_back(path: &Path, outcome: &RecordingOutcome) -> Option<Capture> {
    let is_small = outcome.status.events_in_file <= MOST_EVENTS_TO_SUMMARIZE && path.is_file();
    Some(is_small.then(|| Document::open(path))?.ok()?.capture)
}

//! `orbit record`. It writes nothing to standard output, which is the game's.

mod args;
mod signals;
mod status_line;

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::bail;
use orbit_analysis::frames::{DEFAULT_BUDGET, FrameStats, frame_tracks};
use orbit_analysis::hitches;
use orbit_analysis::units::{self, printable};
use orbit_control::{
    Dirs, Document, End, Launch, Outcome, Program, Recording, Request, Subject, processes,
};

pub(crate) use self::args::Args;
use self::signals::Signals;
use self::status_line::StatusLine;
use crate::BAD_INPUT;
use crate::text::{duration_or_unknown, say};

const POLL: Duration = Duration::from_millis(20);
/// How long a program that was asked to quit is waited for.
const PATIENCE: Duration = Duration::from_secs(10);
/// A larger capture would take too long, and too much memory, to read back at the end.
const MOST_EVENTS_TO_SUMMARIZE: u64 = 50_000_000;

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = args.options()?;
    let signals = Signals::catch()?;
    let dirs = Dirs::from_env();
    let subject = choose_subject(&args, &signals)?;
    let name = subject.name();
    let request = Request {
        output: choose_output(&args, &name, &dirs)?,
        subject,
        options,
        duration: args.duration,
        live: false,
    };
    let recording = Recording::start(request, &dirs, || {})?;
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
    let outcome = recording.finish();
    line.tell_notices(&outcome.status);

    let failed = matches!(outcome.end, End::Failed(_));
    if let End::Failed(error) = &outcome.end {
        say(format_args!(
            "error: {error}\n       the recording has stopped; the game runs on, and what was written can be read"
        ));
    }
    let status = program.and_then(|program| match &outcome.end {
        End::Failed(_) => wait_out(&program, &signals),
        _ => wind_down(&program, signal, args.leave_running),
    });
    if !failed {
        summarize(&path, &outcome);
    }
    Ok(match status {
        None | Some(0) if failed => ExitCode::from(BAD_INPUT),
        status => ExitCode::from(status.unwrap_or(0)),
    })
}

fn choose_subject(args: &Args, signals: &Signals) -> anyhow::Result<Subject> {
    if let [program, arguments @ ..] = &args.command[..] {
        return Ok(Subject::Launch(Launch {
            program: program.clone(),
            arguments: arguments.to_vec(),
            ..Launch::default()
        }));
    }
    let candidates = match (args.pid, &args.name) {
        (Some(pid), _) => vec![pid],
        (None, Some(name)) => wait_for(name, signals)?,
        (None, None) => processes::games().iter().map(|game| game.pid).collect(),
    };
    match candidates[..] {
        [pid] => Ok(Subject::Attach(pid)),
        [] => bail!(
            "no running game has the layer on; start one with `orbit record -- COMMAND`, or run \
             `orbit install` once and start it with ENABLE_ORBIT_VULKAN_LAYER=1"
        ),
        _ => {
            let line = |pid: &u32| {
                format!(
                    "\n  orbit record --pid {pid:<8} # {}",
                    printable(&Subject::Attach(*pid).name())
                )
            };
            bail!(
                "there are several; choose one:{}",
                String::from_iter(candidates.iter().map(line))
            )
        }
    }
}

fn wait_for(name: &str, signals: &Signals) -> anyhow::Result<Vec<u32>> {
    let mut found = processes::named(name);
    if found.is_empty() {
        say(format_args!(
            "waiting for a process called {name}; Ctrl-C gives up"
        ));
    }
    while found.is_empty() {
        if signals.take().is_some() {
            bail!("no process called {name} appeared; `ps -e` lists the names");
        }
        sleep(5 * POLL);
        found = processes::named(name);
    }
    Ok(found)
}

fn choose_output(args: &Args, name: &str, dirs: &Dirs) -> anyhow::Result<PathBuf> {
    // Steam starts us in the game's folder, where nobody would look.
    let under_steam = ["SteamAppId", "SteamGameId"]
        .iter()
        .any(|key| std::env::var_os(key).is_some());
    Ok(match &args.output {
        Some(path) => path.clone(),
        None if under_steam => dirs.new_capture(name)?,
        None => orbit_control::capture_name(Path::new(""), name),
    })
}

/// The status that a shell would give for the program.
fn shell_status(program: &Program) -> Option<u8> {
    let status = program.status()?;
    Some(
        status
            .code()
            .or(status.signal().map(|signal| 128 + signal))? as u8,
    )
}

/// Stays for as long as the game does, since a launcher takes our exit for the game's.
fn wait_out(program: &Program, signals: &Signals) -> Option<u8> {
    while !program.has_exited() {
        if let Some(signal) = signals.take() {
            return wind_down(program, Some(signal), false);
        }
        sleep(POLL);
    }
    shell_status(program)
}

/// Ends a launched program as the recording was ended. Dying of that request is not a failure.
fn wind_down(program: &Program, signal: Option<i32>, leave_running: bool) -> Option<u8> {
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

fn summarize(path: &Path, outcome: &Outcome) {
    let status = &outcome.status;
    let (size, lost) = (
        units::bytes(status.bytes),
        units::counted(status.lost_events, "event"),
    );
    let length = units::duration(status.elapsed.as_nanos() as u64);
    say(format_args!(
        "saved {} ({length}, {size}, {lost} lost)",
        path.display()
    ));
    if status.events_in_file > MOST_EVENTS_TO_SUMMARIZE || !path.is_file() {
        return;
    }
    let Ok(Document { capture, .. }) = Document::open(path) else {
        return;
    };
    let tracks = frame_tracks(&capture);
    for name in capture.frame_tracks() {
        if !tracks.iter().any(|track| track.name == *name) {
            say(format_args!(
                "warning: no hooked function, scope or marker called `{name}` ran, so it gives no frames"
            ));
        }
    }
    for track in &tracks {
        let stats = FrameStats::of(&track.frames, DEFAULT_BUDGET);
        let [median, p99, max] =
            [stats.p50_ns, stats.p99_ns, stats.max_ns].map(duration_or_unknown);
        let headline = crate::report::headline(&track.name, &stats);
        say(format_args!(
            "{headline}; median {median}, p99 {p99}, maximum {max}"
        ));
    }
    let Some(track) = tracks
        .first()
        .filter(|it| it.frames.len() >= hitches::FEWEST_FRAMES)
    else {
        return;
    };
    let explanation = hitches::explain(&capture, track, 0..track.frames.len(), None);
    let mut summary = Vec::new();
    if crate::explain::write_summary(&explanation, 5, &mut summary).is_ok() {
        say(String::from_utf8_lossy(&summary));
    }
    if !explanation.hitches.is_empty() {
        say(format_args!(
            "`orbit explain {}` has the details",
            path.display()
        ));
    }
}

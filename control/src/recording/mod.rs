//! One recording, from the launch or attach to the closed file.

mod flight;
mod lifetime;
mod output;
mod pump;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::Sender;
use orbit_capture::{Capture, Notice};
use orbit_collector::rings::Handover;
use orbit_collector::{Session, Target, hooks};

use self::lifetime::{Lifetime, Root};
use self::output::Reserved;
use self::pump::{Pump, Shared};
use crate::error::cause;
use crate::install::Unpacked;
use crate::launch::Held;
use crate::{Dirs, Document, Error, Launch, Options, Program, Result, processes};

/// What to record.
#[derive(Clone, Debug)]
pub enum Subject {
    Launch(Launch),
    Attach(u32),
}

impl Subject {
    /// What to call its capture.
    pub fn name(&self) -> String {
        match self {
            Self::Launch(launch) => launch.name(),
            Self::Attach(pid) => processes::name_of(*pid).unwrap_or_else(|| pid.to_string()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub subject: Subject,
    pub options: Options,
    pub output: PathBuf,
    /// It stops by itself after this long.
    pub duration: Option<Duration>,
    /// Whether to keep the capture in memory too, for [`Recording::snapshot`].
    pub live: bool,
}

/// How a recording is going.
#[derive(Clone, Debug, Default)]
pub struct Status {
    pub elapsed: Duration,
    pub presents: u64,
    pub events: u64,
    /// Fewer than `events` with a flight recorder.
    pub events_in_file: u64,
    pub lost_events: u64,
    /// The size of the file.
    pub bytes: u64,
    /// All so far, oldest first.
    pub notices: Vec<Notice>,
}

/// Why a recording ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Stopped,
    TimeUp,
    /// The recorded program exited.
    Exited,
    /// What was written before this is still readable.
    Failed(Error),
}

pub struct Outcome {
    pub end: End,
    pub status: Status,
    /// The whole capture, if the recording was live to its end.
    pub document: Option<Document>,
}

/// A recording in progress. Dropping it stops it and closes its file; the game runs on.
pub struct Recording {
    path: PathBuf,
    program: Option<Program>,
    shared: Arc<Shared>,
    stop: Option<Sender<()>>,
    thread: Option<JoinHandle<Outcome>>,
}

impl Recording {
    /// Returns once it is recording, which can take a moment if there are hooks to place. `wake` is
    /// called, from another thread, whenever there is news.
    pub fn start(request: Request, dirs: &Dirs, wake: impl Fn() + Send + 'static) -> Result<Self> {
        let reserved = Reserved::new(&request.output)?;
        let (session, root) = match &request.subject {
            Subject::Launch(launch) => start_launched(launch, request.options.clone(), dirs)?,
            Subject::Attach(pid) => {
                let process = processes::check(*pid)?;
                let session = start_session(Target::Running(*pid), request.options.clone(), None)?;
                (session, Root::Attached(process))
            }
        };
        let program = match &root {
            Root::Launched(program) => Some(program.clone()),
            Root::Attached(_) => None,
        };
        let pump = Pump::new(&session, reserved.publish()?, &request, Box::new(wake));
        let shared = pump.shared();
        let (stop, stopped) = crossbeam_channel::bounded(0);
        let run = move || pump.run(session, Lifetime::new(root), request.duration, &stopped);
        let thread = (thread::Builder::new().name("orbit write".into()).spawn(run))
            .map_err(|error| Error::new(format!("cannot start a thread: {}", cause(&error))))?;
        dirs.remember(&request.output);
        Ok(Self {
            path: request.output,
            program,
            shared,
            stop: Some(stop),
            thread: Some(thread),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The program, if it was launched for this recording.
    pub fn program(&self) -> Option<&Program> {
        self.program.as_ref()
    }

    pub fn status(&self) -> Status {
        self.shared.status()
    }

    /// The capture so far, if the recording is live. It is the same `Arc` until there is news.
    pub fn snapshot(&self) -> Arc<Capture> {
        self.shared.snapshot()
    }

    /// Asks a flight recorder to save its window.
    pub fn save_window(&self) {
        self.shared.request_save();
    }

    /// Asks it to end, without waiting.
    pub fn stop(&mut self) {
        self.stop = None;
    }

    /// Whether [`Self::finish`] would return at once.
    pub fn has_ended(&self) -> bool {
        self.shared.has_ended()
    }

    /// Stops it, and waits until its file is closed.
    pub fn finish(mut self) -> Outcome {
        self.join().unwrap_or_else(|| Outcome {
            end: End::Failed(Error::new(
                "the recorder stopped on an internal error; please report this",
            )),
            status: self.status(),
            document: None,
        })
    }

    fn join(&mut self) -> Option<Outcome> {
        self.stop();
        self.thread.take()?.join().ok()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.join();
    }
}

fn start_session(target: Target, options: Options, handover: Option<Handover>) -> Result<Session> {
    if let Some(folder) = &options.save_failed_unwinds {
        crate::user::as_caller(|| std::fs::create_dir_all(folder))
            .map_err(|error| Error::writing(folder, &error))?;
    }
    Session::start(target, options, handover, None, orbit_embedded::INSTRUMENT).map_err(Error::new)
}

fn start_launched(launch: &Launch, mut options: Options, dirs: &Dirs) -> Result<(Session, Root)> {
    let libraries = Unpacked::new(dirs)?;
    let handover = Handover::listen(&options).map_err(|error| {
        Error::new(format!(
            "cannot open a socket for the game: {}",
            cause(&error)
        ))
    })?;
    let mut command = launch.command(&libraries, dirs);
    command.envs(handover.environment());
    hooks::prepare_launch(&mut options.hooks, &mut command, &libraries.instrument())
        .map_err(Error::new)?;
    orbit_collector::scopes::prepare_launch(&mut command, &libraries.instrument());
    let held = Held::fork(launch, command)?;
    let session = start_session(Target::Held(held.program.pid()), options, Some(handover))?;
    let program = held.release(launch)?;
    session.describe_target(&launch.command_line());
    Ok((session, Root::Launched(program)))
}

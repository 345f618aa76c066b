//! Starts the collector on this machine, for a program that it launches or for a running one.

use std::io::PipeWriter;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;
use orbit_capture::secrets;
use orbit_collector::rings::Handover;
use orbit_collector::{Options, Session, Target, hooks, opengl};
use orbit_launch::install::UnpackedLibraries;
use orbit_launch::{GameId, HeldChild, Launch, LaunchedProgram};
use orbit_symbols::peer::Client;
use orbit_user::{Dirs, Error, Result, as_caller};

use crate::lifetime::{RecordingLifetime, RootProcess};
use crate::processes;
use crate::streamer::{ChunkSink, ChunkStreamer, EndReason, RecorderCommand};

/// What to record.
#[derive(Clone, Debug)]
pub enum RecordingSubject {
    Launch(Launch),
    Attach(u32),
}

/// What differs when the recording is for a service's client.
#[derive(Default)]
pub struct ClientOptions {
    pub client: Option<Arc<dyn Client>>,
    /// Pipes for a launched program's output and errors. With them it gets no input, and a session
    /// of its own, so that signals to our process group do not reach it.
    pub streams: Option<[PipeWriter; 2]>,
}

/// The running sources of one recording.
pub struct Recorder {
    session: Session,
    root: RootProcess,
    options: Options,
}

impl Recorder {
    pub fn start(
        subject: &RecordingSubject,
        mut options: Options,
        for_client: ClientOptions,
        dirs: &Dirs,
    ) -> Result<Self> {
        if let Some(folder) = &options.save_failed_unwinds {
            as_caller(|| std::fs::create_dir_all(folder))
                .map_err(|error| Error::writing(folder, &error))?;
        }
        let (session, root) = match subject {
            RecordingSubject::Launch(launch) => {
                start_launched(launch, options.clone(), for_client, dirs)?
            }
            RecordingSubject::Attach(pid) => {
                let process = processes::check(*pid)?;
                opengl::prepare_attach(*pid, &mut options);
                let session =
                    start_session(Target::Running(*pid), options.clone(), None, for_client)?;
                (session, RootProcess::Attached(process))
            }
        };
        let game = match subject {
            RecordingSubject::Launch(launch) => GameId::of_launch(launch),
            RecordingSubject::Attach(pid) => GameId::of_process(*pid),
        };
        session.writer().lock().fact(GameId::FACT, game.as_str());
        Ok(Self {
            session,
            root,
            options,
        })
    }

    /// The program, if it was launched.
    pub fn program(&self) -> Option<&LaunchedProgram> {
        match &self.root {
            RootProcess::Launched(program) => Some(program),
            RootProcess::Attached(_) => None,
        }
    }

    /// Feeds `sink` until the recording is over and the hooks are removed.
    pub fn run(
        self,
        sink: &mut dyn ChunkSink,
        live: bool,
        duration: Option<Duration>,
        commands: &Receiver<RecorderCommand>,
    ) -> EndReason {
        let streamer = ChunkStreamer::new(&self.session, &self.options, live, sink);
        streamer.run(
            self.session,
            RecordingLifetime::new(self.root),
            duration,
            commands,
        )
    }
}

fn start_session(
    target: Target,
    options: Options,
    handover: Option<Handover>,
    for_client: ClientOptions,
) -> Result<Session> {
    Session::start(
        target,
        options,
        handover,
        for_client.client,
        orbit_embedded::INSTRUMENT,
    )
    .map_err(Error::new)
}

fn start_launched(
    launch: &Launch,
    mut options: Options,
    mut for_client: ClientOptions,
    dirs: &Dirs,
) -> Result<(Session, RootProcess)> {
    let libraries = UnpackedLibraries::new(dirs)?;
    let mut handover = Handover::listen(&options)
        .map_err(|error| Error::failed("open a socket for the game", &error))?;
    // Where the folder takes no socket, a game without the network is still found through `/proc`.
    let _ = as_caller(|| handover.listen_in(&libraries.folder));
    let mut command = launch.command(&libraries, dirs);
    command.envs(handover.environment());
    if let Some(streams) = for_client.streams.take() {
        orbit_launch::detach(&mut command, streams);
    }
    hooks::prepare_launch(&mut options.hooks, &mut command, &libraries.instrument())
        .map_err(Error::new)?;
    orbit_collector::scopes::prepare_launch(&mut command, &libraries.instrument());
    if launch.variable(opengl::DISABLE).is_none() {
        opengl::prepare_launch(&mut command, &libraries.opengl()).map_err(Error::new)?;
    }
    orbit_collector::runtimes::prepare_launch(&options, &mut command, |it| launch.variable(it));
    let held = HeldChild::fork(launch, command, handover.environment())?;
    let session = start_session(
        Target::Held(held.program.pid()),
        options,
        Some(handover),
        for_client,
    )?;
    let program = held.release(launch)?;
    session.describe_target(&secrets::command_line(launch.words()));
    Ok((session, RootProcess::Launched(program)))
}

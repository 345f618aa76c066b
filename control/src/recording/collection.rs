//! Starts the collector on this machine, for a program that it launches or for a running one.

use std::io::PipeWriter;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;
use orbit_collector::rings::Handover;
use orbit_collector::{Session, Target, hooks};
use orbit_symbols::peer::Client;

use super::lifetime::{Lifetime, Root};
use super::pump::Pump;
use super::{End, Order, Sink, Subject};
use crate::install::Unpacked;
use crate::launch::Held;
use crate::{Dirs, Error, Launch, Options, Program, Result, processes};

/// What differs when the recording is for a service's client.
#[derive(Default)]
pub(crate) struct Setting {
    pub(crate) client: Option<Arc<dyn Client>>,
    /// A launched program's output and error. It then gets no input, and none of our signals.
    pub(crate) streams: Option<[PipeWriter; 2]>,
}

/// The running sources of one recording.
pub(crate) struct Collection {
    session: Session,
    root: Root,
    options: Options,
}

impl Collection {
    pub(crate) fn start(
        subject: &Subject,
        options: Options,
        setting: Setting,
        dirs: &Dirs,
    ) -> Result<Self> {
        if let Some(folder) = &options.save_failed_unwinds {
            crate::user::as_caller(|| std::fs::create_dir_all(folder))
                .map_err(|error| Error::writing(folder, &error))?;
        }
        let (session, root) = match subject {
            Subject::Launch(launch) => start_launched(launch, options.clone(), setting, dirs)?,
            Subject::Attach(pid) => {
                let process = processes::check(*pid)?;
                let session = start_session(Target::Running(*pid), options.clone(), None, setting)?;
                (session, Root::Attached(process))
            }
        };
        Ok(Self {
            session,
            root,
            options,
        })
    }

    /// The program, if it was launched.
    pub(crate) fn program(&self) -> Option<&Program> {
        match &self.root {
            Root::Launched(program) => Some(program),
            Root::Attached(_) => None,
        }
    }

    /// Feeds `sink` until the recording is over, and the game is as it was before.
    pub(crate) fn run(
        self,
        sink: &mut dyn Sink,
        live: bool,
        duration: Option<Duration>,
        orders: &Receiver<Order>,
    ) -> End {
        let pump = Pump::new(&self.session, &self.options, live, sink);
        pump.run(self.session, Lifetime::new(self.root), duration, orders)
    }
}

fn start_session(
    target: Target,
    options: Options,
    handover: Option<Handover>,
    setting: Setting,
) -> Result<Session> {
    Session::start(
        target,
        options,
        handover,
        setting.client,
        orbit_embedded::INSTRUMENT,
    )
    .map_err(Error::new)
}

fn start_launched(
    launch: &Launch,
    mut options: Options,
    mut setting: Setting,
    dirs: &Dirs,
) -> Result<(Session, Root)> {
    let libraries = Unpacked::new(dirs)?;
    let handover = Handover::listen(&options)
        .map_err(|error| Error::failed("open a socket for the game", &error))?;
    let mut command = launch.command(&libraries, dirs);
    command.envs(handover.environment());
    if let Some(streams) = setting.streams.take() {
        crate::launch::detach(&mut command, streams);
    }
    hooks::prepare_launch(&mut options.hooks, &mut command, &libraries.instrument())
        .map_err(Error::new)?;
    orbit_collector::scopes::prepare_launch(&mut command, &libraries.instrument());
    let held = Held::fork(launch, command)?;
    let session = start_session(
        Target::Held(held.program.pid()),
        options,
        Some(handover),
        setting,
    )?;
    let program = held.release(launch)?;
    session.describe_target(&launch.command_line());
    Ok((session, Root::Launched(program)))
}

//! One recording, from the launch or attach to the closed file.
//!
//! ```text
//! here:       Collection ─► Pump ──────────────────────► Keeper ─► file, live view
//! elsewhere:  Collection ─► Pump ─► service ═► client ─► Keeper
//! ```

mod collection;
mod flight;
mod keeper;
mod lifetime;
mod output;
mod pump;
mod relay;
mod remote;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;
use orbit_capture::{Capture, Notice};
use serde::{Deserialize, Serialize};

pub(crate) use self::collection::{Collection, Setting};
use self::keeper::{Keeper, Shared};
use self::output::Reserved;
pub(crate) use self::pump::{Order, Sink, Tally};
use crate::error::spawn;
use crate::{Dirs, Document, Error, Launch, Machine, Options, Program, Result};

/// What to record.
#[derive(Clone, Debug)]
pub enum Subject {
    Launch(Launch),
    Attach(u32),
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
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

/// What is left of starting a recording, wherever it runs.
struct Started {
    program: Option<Program>,
    order: Box<dyn Fn(Order) + Send>,
    /// Feeds the keeper until the recording is over.
    run: Box<dyn FnOnce(Keeper) -> Outcome + Send>,
}

/// A recording in progress. Dropping it stops it and closes its file; the game runs on.
pub struct Recording {
    path: PathBuf,
    program: Option<Program>,
    shared: Arc<Shared>,
    order: Box<dyn Fn(Order) + Send>,
    outcome: Receiver<Outcome>,
}

impl Recording {
    /// Returns once `machine` is recording, which can take a moment if there are hooks to place.
    /// `wake` is called, from another thread, whenever there is news. `is_cancelled` ends the wait
    /// for a service.
    pub fn start(
        request: Request,
        machine: &Machine,
        dirs: &Dirs,
        wake: impl Fn() + Send + Sync + 'static,
        is_cancelled: impl Fn() -> bool + Sync,
    ) -> Result<Self> {
        let reserved = Reserved::new(&request.output)?;
        let Started {
            program,
            order,
            run,
        } = match machine.client() {
            Some(client) => remote::start(&request, client, &is_cancelled)?,
            None => start_here(&request, dirs)?,
        };
        let shared = Shared::new(wake);
        let keeper = Keeper::new(reserved.publish()?, request.live, shared.clone());
        let (report, outcome) = crossbeam_channel::bounded(1);
        let ending = shared.clone().end_on_drop();
        spawn("orbit write", move || {
            let _ending = ending;
            let _ = report.send(run(keeper));
        })?;
        dirs.remember(&request.output);
        Ok(Self {
            path: request.output,
            program,
            shared,
            order,
            outcome,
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
        (self.order)(Order::SaveWindow);
    }

    /// Asks it to end, without waiting.
    pub fn stop(&self) {
        (self.order)(Order::Stop);
    }

    /// Ends it with what has arrived, instead of waiting for a service to send the rest.
    pub fn abandon(&self) {
        (self.order)(Order::Abandon);
    }

    /// Whether [`Self::finish`] would return at once.
    pub fn has_ended(&self) -> bool {
        self.shared.has_ended()
    }

    /// Stops it, and waits until its file is closed.
    pub fn finish(self) -> Outcome {
        self.join().unwrap_or_else(|| Outcome {
            end: End::Failed(Error::new(
                "the recorder stopped on an internal error; please report this",
            )),
            status: self.status(),
            document: None,
        })
    }

    fn join(&self) -> Option<Outcome> {
        self.stop();
        self.outcome.recv().ok()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.join();
    }
}

fn start_here(request: &Request, dirs: &Dirs) -> Result<Started> {
    let options = request.options.clone();
    let collection = Collection::start(&request.subject, options, Setting::default(), dirs)?;
    let (orders, obeyed) = crossbeam_channel::unbounded();
    let (duration, live) = (request.duration, request.live);
    Ok(Started {
        program: collection.program().cloned(),
        order: Box::new(move |order| _ = orders.send(order)),
        run: Box::new(move |mut keeper| {
            let end = collection.run(&mut keeper, live, duration, &obeyed);
            keeper.finish(end)
        }),
    })
}

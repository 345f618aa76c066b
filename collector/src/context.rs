//! What the sources of one recording share.

use std::collections::BTreeSet;
use std::sync::Arc;

use orbit_capture::{Level, SharedWriter};
use orbit_symbols::Search;
use parking_lot::RwLock;

use crate::Options;
use crate::sightings::{SightedBy, SightingBroadcast, SightingInbox};

/// The process that is recorded, with its descendants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Forked, and held before `exec` until every source has started.
    Held(u32),
    Running(u32),
}

impl Target {
    pub fn pid(self) -> u32 {
        let (Self::Held(pid) | Self::Running(pid)) = self;
        pid
    }
}

/// Why a recording cannot start at all. A source that is merely unavailable leaves a notice.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(pub String);

impl StartError {
    pub(crate) fn new(cause: impl std::fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) writer: SharedWriter,
    pub(crate) options: Arc<Options>,
    pub(crate) target: Target,
    /// Where symbols are looked for.
    pub(crate) search: Search,
    /// The bytes of `libOrbitInstrument.so`.
    pub(crate) instrument: &'static [u8],
    pub(crate) feeds: crate::calls::CallFeeds,
    pub(crate) hooks: Arc<crate::hook_state::HookState>,
    pub(crate) pace: Arc<crate::pace::FramePace>,
    pub(crate) stack_timers: Arc<crate::stack_timers::StackTimerHandoff>,
    recorded: Arc<RwLock<BTreeSet<u32>>>,
    sightings: Arc<SightingBroadcast>,
}

impl Context {
    pub(crate) fn new(target: Target, options: Options, instrument: &'static [u8]) -> Self {
        Self {
            writer: SharedWriter::new(),
            search: Search::from_env(options.symbols.clone()),
            options: Arc::new(options),
            target,
            instrument,
            feeds: Default::default(),
            hooks: Default::default(),
            pace: Arc::default(),
            stack_timers: Arc::default(),
            recorded: Arc::new(RwLock::new(BTreeSet::from([target.pid()]))),
            sightings: Arc::default(),
        }
    }

    /// Notes that perf has reported a process of the recording. Any source may say so first.
    pub(crate) fn add_process(&self, pid: u32) {
        self.recorded.write().insert(pid);
    }

    /// Notes a process of the recording that was found without perf, so that each source can
    /// attach to it if it has not inherited that source's events.
    pub(crate) fn process_sighted(&self, pid: u32, sighted_by: SightedBy) {
        self.add_process(pid);
        self.sightings.send(pid, sighted_by);
    }

    /// The sightings from now on.
    pub(crate) fn sightings(&self) -> SightingInbox {
        self.sightings.subscribe()
    }

    /// The processes of the recording so far, including those that have exited.
    pub(crate) fn processes(&self) -> BTreeSet<u32> {
        self.recorded.read().clone()
    }

    /// Tells the user once, in the terminal, the capture and the viewer. It locks the writer.
    pub(crate) fn notice(&self, level: Level, source: &str, message: &str) {
        self.writer.lock().notice(level, source, message);
    }
}

//! Attaches a session to the processes of the recording that did not inherit its events.

use orbit_capture::{Level, Time};
use orbit_process::ProcessDir;
use rustc_hash::FxHashMap;

use super::{PerfError, PerfSession, SOURCE};
use crate::Context;
use crate::sightings::{SightedBy, Sighting, SightingInbox};

pub(crate) struct LateAttacher {
    context: Context,
    sightings: SightingInbox,
    refusals: FxHashMap<u32, AttachRefusal>,
    has_attached: bool,
}

struct AttachRefusal {
    error: PerfError,
    /// The process's, while it could still be read.
    name: String,
    is_reported: bool,
}

impl LateAttacher {
    pub(crate) fn new(context: &Context) -> Self {
        Self {
            context: context.clone(),
            sightings: context.sightings(),
            refusals: FxHashMap::default(),
            has_attached: false,
        }
    }

    /// Returns the processes that it has attached `session` to. `read_until` is how far that
    /// session has been drained.
    pub(crate) fn attach(&mut self, session: &mut PerfSession, read_until: Time) -> Vec<u32> {
        let mut attached = Vec::new();
        while let Some(sighting @ Sighting { pid, .. }) = self.sightings.next(read_until) {
            if session.covers(pid) || !self.is_worth_trying(sighting) {
                continue;
            }
            match session.attach(pid) {
                Ok(shortfalls) => {
                    self.refusals.remove(&pid);
                    attached.push(pid);
                    for shortfall in shortfalls {
                        let message = format!("{shortfall}; {}", shortfall.remedy());
                        self.context.notice(Level::Warning, SOURCE, &message);
                    }
                }
                Err(error) => self.refused(sighting, error),
            }
        }
        if !attached.is_empty() && !std::mem::replace(&mut self.has_attached, true) {
            let message = "a process was started behind a privileged program or from outside the \
                           recorded ones, so its samples and thread states begin when it was found";
            self.context.notice(Level::Info, SOURCE, message);
        }
        attached
    }

    /// Reports the processes that stayed out of reach.
    pub(crate) fn finish(self) {
        // Once the game behind a privileged wrapper is recorded, the wrapper matters little.
        let level = match self.has_attached {
            true => Level::Info,
            false => Level::Warning,
        };
        for refusal in self.refusals.values().filter(|it| !it.is_reported) {
            refusal.report(level, &self.context);
        }
    }

    /// A wrapper such as gamescope is sighted at every scan, and refuses for as long as it runs.
    fn is_worth_trying(
        &self,
        Sighting {
            pid, sighted_by, ..
        }: Sighting,
    ) -> bool {
        match self.refusals.get(&pid).map(|refusal| &refusal.error) {
            None => true,
            _ if sighted_by == SightedBy::Ring => true,
            // It may have run an ordinary program since. Reading this link takes the same right.
            Some(PerfError::NotOurs(_) | PerfError::Gone(_)) => {
                ProcessDir::new(pid).executable().is_ok()
            }
            Some(_) => false,
        }
    }

    fn refused(
        &mut self,
        Sighting {
            pid, sighted_by, ..
        }: Sighting,
        error: PerfError,
    ) {
        let has_exited = matches!(error, PerfError::Gone(_));
        let mut refusal = AttachRefusal {
            error,
            name: ProcessDir::new(pid).program_name().unwrap_or_default(),
            is_reported: has_exited,
        };
        if sighted_by == SightedBy::Ring && !has_exited {
            refusal.report(Level::Warning, &self.context);
            refusal.is_reported = true;
        }
        self.refusals.insert(pid, refusal);
    }
}

impl AttachRefusal {
    /// Each source that is refused gives the same notice, so the user sees it once.
    fn report(&self, level: Level, context: &Context) {
        let Self { error, name, .. } = self;
        let remedy = error.remedy();
        let message = format!("{name} has no samples or thread states: {error}; {remedy}");
        context.notice(level, SOURCE, &message);
    }
}
